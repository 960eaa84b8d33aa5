"""The second phase of learning: check the network against the rows, and repair it with better CPDs."""

import math
import operator
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.graph.records import LearnedStructure, TraceStage
from bnspark.core.missingness import AugmentedNetwork, MissingnessMechanism, extract_mechanism
from bnspark.core.network import Network
from bnspark.core.result import Result, TabularApproximation
from bnspark.core.sufficient_statistics import GROUPED_COUNTS
from bnspark.inference.value_sampling import SampledRows
from bnspark.learning.cpds.arcs import update_structure
from bnspark.learning.cpds.calibration import MAX_CLASSES, calibrate_target
from bnspark.learning.cpds.complete_rows import CompleteRows
from bnspark.learning.cpds.config import CPDConfig
from bnspark.learning.cpds.count_cpds import fit_count_cpd
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.misfit import list_misfit_variables
from bnspark.learning.cpds.model_check import (
    GivenRows,
    ModelCheck,
    PairTables,
    check_network,
    draw_sample,
    select_pairs,
)
from bnspark.learning.cpds.refinement import refine_family, refine_mechanism
from bnspark.learning.cpds.tabulation import count_families, count_target_tables
from bnspark.learning.structure.trace import Stage, Trace
from bnspark.logging import log_step
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.grouping import group_states
from bnspark.statistics.requests import RequestBatch, count_tables
from bnspark.statistics.row_sample import decode_rows
from bnspark.statistics.values import ValueSource


@dataclass(eq=False)
class CPDLearner:
    """`structure`, `tables`, `counts` and `coarse_mechanisms` are the structure search's, over coarse states.

    `continuous` holds the families that it gave a continuous CPD. `stored` has the encoded rows.
    """

    config: CPDConfig
    structure: LearnedStructure
    tables: Sequence[np.ndarray]
    counts: Sequence[np.ndarray]
    coarse_mechanisms: Sequence[MissingnessMechanism]
    continuous: Mapping[int, FittedFamily]
    stored: BlockStatistics
    values: ValueSource
    rows: CompleteRows

    def learn_cpds(self) -> tuple[Result, LearnedStructure]:
        """Return the result without its columns and manifest, and the final structure."""
        trace = Trace(self.stored)
        families = selected = list(map(self._fit_searched_family, range(len(self.tables))))
        target_counts, check = self.target_counts, self._check_families(families, trace)
        stages, saving, rows = trace.stages, 0.0, None
        with ExitStack() as cleanup:
            if check and (
                children := list_misfit_variables(self.config, families, check, self.stored.row_count)
            ):
                selected, saving, rows = self._select_families(families, check, children, stages, cleanup)
            if self.config.noisy_variables or (
                len(families) > len(self.stored.cardinalities) and self._list_uncounted(selected)
            ):
                rows = rows or cleanup.enter_context(
                    self.rows.complete_rows(self._to_network(selected), self.mechanisms)
                )
            if rows and self.config.noisy_variables:
                selected, noisy_saving = self._fit_noisy_families(selected, rows, stages)
                saving += noisy_saving
            structure = update_structure(
                self.structure, selected, self.config.constraints, self.stored.intervened
            )
            structure = replace(structure, description_length=structure.description_length - saving)
            counts, approximations = self._count_families(selected, structure, rows or self.stored, stages)
        if any(map(operator.is_not, selected, families)):
            trace = Trace(self.stored)
            check = self._check_families(selected, trace)
            stages += trace.stages
        structure = replace(structure, trace=(*structure.trace, *stages))
        result = Result(
            network=self._to_network(selected),
            columns=(),
            arcs=structure.arcs,
            counts=counts,
            independences=structure.independences,
            absent_links=structure.absent_links,
            trace=structure.trace,
            missingness=self.mechanisms,
            approximations=approximations,
            discrepancies=check.list_discrepancies(self.config.target) if check else None,
            target_counts=target_counts,
            statistics={  # Counts over unmerged states are in `counts` already.
                child: family.statistics
                for child, family in enumerate(selected)
                if family.statistics.keys() - {GROUPED_COUNTS}
            },
        )
        return result, structure

    @cached_property
    def target_counts(self) -> dict[int, np.ndarray]:
        return count_target_tables(self.stored, self.config.cardinalities, self.config.target)

    @cached_property
    def _stored_counts(self) -> list[np.ndarray]:
        """The counts of each variable's states, and then of its missing cells if it has any."""
        batch = RequestBatch.from_families([()] * len(self.stored.cardinalities), self.stored.intervened)
        return count_tables(self.stored, batch, "single variables")

    @cached_property
    def marginals(self) -> list[np.ndarray]:
        return [
            table[:size] for table, size in zip(self._stored_counts, self.config.cardinalities, strict=False)
        ]

    @cached_property
    def mechanisms(self) -> tuple[MissingnessMechanism, ...]:
        if any(self.rows.has_missing_code) and not self.coarse_mechanisms:  # Gaussian EM learns none.
            return tuple(
                extract_mechanism(AugmentedNetwork((), ()), variable, self._stored_counts[variable])
                for variable in np.flatnonzero(self.rows.has_missing_code).tolist()
            )
        if all(map(self._has_searched_states, range(len(self.tables)))):
            return tuple(self.coarse_mechanisms)
        return tuple(
            refine_mechanism(mechanism, self.config.coarse_states, self.marginals[mechanism.variable])
            for mechanism in self.coarse_mechanisms
        )

    @cached_property
    def _observed_pairs(self) -> PairTables | None:
        """None if there is no pair to check. Latent variables come last, and have no stored column."""
        column_count, target = len(self.stored.cardinalities), self.config.target
        pairs = select_pairs(self.structure.parents, self.config.cardinalities, target)
        pairs = pairs[(pairs[:, 1] < column_count) & ~np.isin(pairs, list(self.config.settled)).all(axis=1)]
        pairs = pairs[~np.isin(pairs, list(self.config.constraints.conditioned)).all(axis=1)]
        return (
            PairTables.count(self.stored, pairs, self.config.cardinalities[:column_count])
            if len(pairs)
            else None
        )

    def _has_searched_states(self, variable: int) -> bool:
        groups = self.config.coarse_states[variable]
        return bool(groups[-1] + 1 == len(groups))

    def _fit_searched_family(self, child: int) -> FittedFamily:
        """Return the family of the structure search over the fine states, as a tree if that is shorter."""
        if child in self.continuous:
            return self.continuous[child]
        config, parents = self.config, self.structure.parents[child]
        statistics = {GROUPED_COUNTS: self.counts[child]}
        family = FittedFamily(parents, TabularCPD(self.tables[child]), 0.0, statistics=statistics)
        if config.is_selecting:
            is_ordered = [config.is_ordered[parent] for parent in parents]
            required = config.constraints.required_neighbors[child]
            best = fit_count_cpd(self.counts[child], parents, is_ordered, config.smoothing, required)
            is_same = best.parents == parents and isinstance(best.cpd, TabularCPD)
            family = replace(family, saving=best.saving) if is_same else best
        if all(map(self._has_searched_states, (*parents, child))):
            return family
        return refine_family(family, config.coarse_states, config.coarse_states[child], self.marginals[child])

    def _to_network(self, families: Sequence[FittedFamily]) -> Network:
        variables = self.config.variables
        return Network(
            tuple(column.name for column in variables),
            tuple(column.states for column in variables),
            tuple(family.parents for family in families),
            tuple(family.cpd for family in families),
        )

    def _get_given_rows(self, network: Network) -> GivenRows | None:
        """Return the rows of the conditioned variables, with any missing cells drawn under `network`."""
        if (rows := self.config.conditioned_rows) is None:
            return None
        if any(self.rows.has_missing_code):
            with self.rows.sample_rows(network, self.mechanisms) as sample:
                decoded = decode_rows(sample)
            order = np.random.default_rng(0).choice(
                len(decoded.weights), rows.states.shape[1], p=decoded.weights / decoded.weights.sum()
            )
            rows = SampledRows(decoded.codes[:, order], {})
        return GivenRows(self.config.constraints.conditioned, rows)

    def _check_families(self, families: Sequence[FittedFamily], trace: Trace) -> ModelCheck | None:
        network, check, note = self._to_network(families), None, ""
        if self._observed_pairs:
            given = self._get_given_rows(network)
            check = check_network(
                network, self.config.variables, self.mechanisms, self._observed_pairs, given
            )
            note = f"{len(check.failed):,} of {len(check.divergences):,} pair tables differ from the rows."
        trace.record_stage(Stage.MODEL_CHECK, sum(map(len, network.parents)), None, note)
        return check

    def _select_families(
        self,
        families: Sequence[FittedFamily],
        check: ModelCheck,
        children: set[int],
        stages: list[TraceStage],
        cleanup: ExitStack,
    ) -> tuple[list[FittedFamily], float, BlockStatistics]:
        """Return the best families, the bits that they save, and the rows that they were fitted to."""
        from bnspark.learning.cpds.selection import CPDSelection  # Complete categorical data seldom needs it.

        log_step(f"selecting the CPDs of {len(children):,} variables")
        selection = CPDSelection.from_check(
            self.config, families, set(self.continuous), self.marginals, check
        )
        network, columns, start_time = (
            self._to_network(families),
            selection.space.columns.columns,
            time.perf_counter(),
        )
        if (
            (target := self.config.target) is not None
            and target not in self.config.settled
            and self.config.variables[target].is_measurement
        ):
            children = children.union(selection.regress_target(self.config, network, self.values))
        if target in selection.continuous:  # Bins would predict its mean worse, whatever they save.
            children = children - {target}
        with (
            self.rows.sample_rows(network, self.mechanisms) as sample,
            group_states(sample, columns) as statistics,
        ):
            selection.search_terms(statistics, network, check, children)
        # Cells that were drawn from tables dilute what tables miss, so they are drawn again.
        network = self._to_network(selection.list_additive_families())
        rows = cleanup.enter_context(self.rows.complete_rows(network, self.mechanisms))
        trace = Trace(rows)
        with group_states(rows, columns) as statistics:
            selection.fit_cpds(statistics)
        selected = self._calibrate_target(selection.select_families())
        kinds = Counter(family.cpd.kind for family in selected)
        note = ", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items()))
        trace.record_stage(
            Stage.CPD_SELECTION, sum(len(family.parents) for family in selected), None, f"{note}."
        )
        stages.append(replace(trace.stages[0], seconds=time.perf_counter() - start_time))
        for child, (old, new) in enumerate(zip(families, selected, strict=True)):
            if (
                old.parents == new.parents
                and old.cpd.kind == new.cpd.kind == "table"
                and self._has_searched_states(child)
            ):
                selected[child] = old  # With missing cells, EM estimated it more exactly.
        naming_cost = math.log2(len(families))
        saving = math.fsum(
            new.saving - old.saving - naming_cost * (len(new.parents) - len(old.parents))
            for old, new in zip(families, selected, strict=True)
        )
        return selected, saving, rows

    def _fit_noisy_families(
        self, families: Sequence[FittedFamily], rows: BlockStatistics, stages: list[TraceStage]
    ) -> tuple[list[FittedFamily], float]:
        """Return `families` with the declared noisy-MAX CPDs, and the bits that these save."""
        from bnspark.learning.cpds.noisy_families import fit_noisy_families

        trace = Trace(rows)
        selected = fit_noisy_families(rows, families, self.structure.arcs, self.config)
        arc_count = sum(len(family.parents) for family in selected)
        trace.record_stage(Stage.CPD_SELECTION, arc_count, None, "The declared noisy-MAX CPDs.")
        stages += trace.stages
        saving = math.fsum(new.saving - old.saving for old, new in zip(families, selected, strict=True))
        return selected, saving if self.config.is_selecting else 0.0

    def _calibrate_target(self, families: list[FittedFamily]) -> list[FittedFamily]:
        config, target = self.config, self.config.target
        if (
            target is None
            or families[target].cpd.kind != "additive"
            or config.cardinalities[target] > MAX_CLASSES
            or any(target in family.parents for family in families)
        ):
            return families
        network = self._to_network(families)
        given = self._get_given_rows(network)
        sample = draw_sample(network, config.variables, self.mechanisms, self.stored.row_count, given)
        sample = replace(sample, is_observed=sample.is_observed & sample.is_observed[target])
        allowed_parents = np.flatnonzero(config.constraints.allowed_arcs[:, target]).tolist()
        families[target] = calibrate_target(
            families[target], sample, self.target_counts, allowed_parents, config.constraints.max_parents
        )
        return families

    def _count_families(
        self,
        families: Sequence[FittedFamily],
        structure: LearnedStructure,
        rows: BlockStatistics,
        stages: list[TraceStage],
    ) -> tuple[tuple[np.ndarray, ...], dict[int, TabularApproximation]]:
        if not (uncounted := self._list_uncounted(families)):
            return tuple(self.counts), {}
        trace = Trace(rows)
        counts, approximations = count_families(rows, uncounted, structure.arcs, self.config)
        trace.record_stage(Stage.FAMILY_COUNTS, len(structure.arcs), structure.description_length)
        stages += trace.stages
        return tuple(counts.get(child, table) for child, table in enumerate(self.counts)), approximations

    def _list_uncounted(self, families: Sequence[FittedFamily]) -> dict[int, FittedFamily]:
        return {
            child: family
            for child, family in enumerate(families)
            if (family.parents, family.cpd.shape) != (self.structure.parents[child], self.counts[child].shape)
        }
