"""Choose the parents and the CPD of each variable that fails the model check.

The search runs on a sample on the driver, where its many passes are cheap. A few passes over all rows then
fit the weights, and add the terms that only more rows can support.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bnspark.core.graph.dag import find_cycle
from bnspark.core.network import Network
from bnspark.learning.cpds.additive_model import fit_weights, measure_entropies
from bnspark.learning.cpds.config import CPDConfig
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.model_check import ModelCheck
from bnspark.learning.cpds.reversals import (
    Reversals,
    detach_children,
    find_reversals,
    list_reversible_children,
    remove_arcs,
)
from bnspark.learning.cpds.search_space import SearchSpace
from bnspark.learning.cpds.table_candidates import TableCandidates
from bnspark.learning.cpds.target_selection import select_target_model
from bnspark.learning.cpds.term_columns import TermColumns
from bnspark.learning.cpds.term_search import PASSES_PER_FIT, TermSearch
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.row_sample import collect_sample
from bnspark.statistics.values import ValueSource

_SAMPLE_ROWS = 1 << 15  # For the variables other than the target.
_SAMPLE_SHORTFALL = 1.05  # An additive model is not expected to gain more than this factor from all rows.
_MIN_ADVANTAGE = 2.0  # Nats by which a candidate must beat the simpler one, besides the minimum gain per row.


@dataclass(eq=False)
class CPDSelection:
    """`families` holds the best table, tree or continuous CPD of each variable. Additive models compete with
    them. The union of both kinds' arcs is acyclic.
    """

    space: SearchSpace
    families: list[FittedFamily]
    is_ordered: Sequence[bool]
    smoothing: float | None
    continuous: set[int]  # The variables whose family has a continuous CPD.
    search: TermSearch = field(init=False)
    _preferred: set[int] = field(default_factory=set)  # Their additive models are selected in any case.

    @classmethod
    def from_check(
        cls,
        config: CPDConfig,
        families: Sequence[FittedFamily],
        continuous: set[int],
        marginals: Sequence[np.ndarray],
        check: ModelCheck,
    ) -> "CPDSelection":
        associations: list[dict[int, float]] = [{} for _ in families]
        for (x, y), association in zip(
            check.observed.pairs.tolist(), check.observed.compute_associations().tolist(), strict=True
        ):
            associations[x][y] = associations[y][x] = association
        allowed_arcs = config.constraints.allowed_arcs.copy()
        for child in config.settled:  # Its arcs cannot be reversed.
            allowed_arcs[child, list(families[child].parents)] = False
        space = SearchSpace(
            TermColumns.from_marginals(marginals, config.is_ordered, config.coarse_states),
            marginals,
            replace(config.constraints, allowed_arcs=allowed_arcs),
            associations,
            config.fixed_graph or tuple(family.parents for family in families),
            None if config.target in continuous else config.target,
            config.min_strength,
            config.deadline,
        )
        return cls(space, list(families), config.is_ordered, config.smoothing, continuous)

    def __post_init__(self) -> None:
        self.search = TermSearch(self.space, self.space.table_graph)

    def regress_target(self, config: CPDConfig, network: Network, values: ValueSource) -> list[int]:
        """Make a continuous target a sink if a regression predicts it better. Return its former children."""
        from bnspark.learning.cpds.target_regression import regress_target  # Imports SciPy's solvers.

        target, graph = config.target, self.search.graph
        assert target is not None
        children = list_reversible_children(graph, target, self.space.constraints)
        graph = remove_arcs(graph, {target: children})
        family = regress_target(
            replace(self.space, target=target), graph, target, network, config.variables, values
        )
        if family is None:
            return []
        self.families[target], self.continuous = family, {target, *self.continuous.difference(children)}
        graph = (*graph[:target], family.parents, *graph[target + 1 :])
        self.search = TermSearch(replace(self.space, target=None), graph)
        self.search.forbid_children(target)
        self.space = self.search.space
        return children

    def search_terms(
        self, sample: BlockStatistics, network: Network, check: ModelCheck, children: Collection[int]
    ) -> None:
        """Grow models for `children`, and for any variable that loses a parent.

        `network` has the current `families`, and `sample` is on the driver.
        """
        small_sample = collect_sample(sample, _SAMPLE_ROWS)
        changed: list[int] = []
        if (target := self.space.target) is not None and len(self.space.marginals[target]) > 1:
            self.search, has_new_parents, changed = select_target_model(
                self.search, (small_sample, sample), network, check, self.continuous, children
            )
            self.space = self.search.space
            if has_new_parents:
                self._preferred.add(target)
        fixed = {*self.continuous, *self._preferred}
        reversals = find_reversals(self.search.graph, check, self.space.constraints, fixed, children)
        for hub in reversals:  # A target's model is grown again with its new parents.
            self.search.models.pop(hub, None)
        changed += self._reverse_arcs(small_sample, reversals, check)
        self.continuous -= set(changed)
        self.search.grow_models(small_sample, {*children, *changed})

    def list_additive_families(self) -> list[FittedFamily]:
        """Return `families` with the additive model of each variable that has one and is not continuous."""
        models = {child: model for child, model in self.search.models.items() if child not in self.continuous}
        return [
            self.search.create_family(models[v]) if v in models else family
            for v, family in enumerate(self.families)
        ]

    def fit_cpds(self, statistics: BlockStatistics) -> None:
        """Fit the tables and trees, and the additive models that may still beat them, to all rows."""
        search, row_count = self.search, statistics.row_count
        self._fit_tables(statistics)
        for child, model in list(search.models.items()):
            max_bits = (
                (model.entropy - model.tables.loss / max(model.tables.row_count, 1)) * row_count / math.log(2)
            )
            if max_bits * _SAMPLE_SHORTFALL < self.families[child].saving and not self._is_forced(child):
                del search.models[child]
        models = list(search.models.values())
        sampled = [model for model in models if row_count > 2 * model.sample_row_count]
        if self.space.has_timed_out():
            sampled = []
        measure_entropies(statistics, models)
        fit_weights(statistics, models, PASSES_PER_FIT + 1)
        search.run_rounds(statistics, sampled, 1, PASSES_PER_FIT, has_interactions=False)

    def _fit_tables(self, statistics: BlockStatistics) -> None:
        """Update `families`, with a variable's present parents or the strongest of its additive model."""
        search, candidates = self.search, self._create_candidates(statistics)
        graph = {child: search.graph[child] for child in search.models if child not in self.continuous}
        for child, family in candidates.fit_families(self._select_countable(graph)).items():
            self.families[child] = family
        gains = {
            child: search.compute_parent_gains(model)
            for child, model in search.models.items()
            if model.parents and not self._is_forced(child)
        }
        for child, family in candidates.fit_strongest_parents(gains).items():
            if self._is_better(child, family, self.families[child], statistics.row_count):
                scale = statistics.row_count / search.models[child].sample_row_count / math.log(2)
                self.families[child] = replace(
                    family, strengths=tuple(gains[child][v] * scale for v in family.parents)
                )
        search.graph = tuple(
            tuple(sorted({*parents, *family.parents}))
            for parents, family in zip(search.graph, self.families, strict=True)
        )

    def _is_forced(self, child: int) -> bool:
        """Return whether `child` takes its additive model in any case."""
        required = set(self.search.graph[child]).intersection(
            self.space.constraints.required_neighbors[child]
        )
        return child in self._preferred or not required.issubset(self.families[child].parents)

    def select_families(self) -> list[FittedFamily]:
        """Return each variable's best candidate."""
        selected = list(self.families)
        for child, model in self.search.models.items():
            family = self.search.create_family(model)
            # With one parent, an additive model is only a table with another prior.
            is_better = len(family.parents) > 1 and self._is_better(
                child, family, selected[child], model.tables.row_count
            )
            if is_better or self._is_forced(child):
                selected[child] = family
        return selected

    def _select_countable(self, graph: dict[int, tuple[int, ...]]) -> dict[int, tuple[int, ...]]:
        """Omit the given families that exceed `max_cells`. Only an additive model can hold those."""
        sizes = [self.space.columns.cardinalities[column] for column in self.space.columns.table_columns]
        return {
            child: parents
            for child, parents in graph.items()
            if math.prod(sizes[v] for v in (*parents, child)) <= self.space.constraints.max_cells
        }

    def _create_candidates(self, statistics: BlockStatistics) -> TableCandidates:
        return TableCandidates(self.space, statistics, self.is_ordered, self.smoothing)

    def _compute_net_saving(self, child: int, family: FittedFamily, row_count: int) -> float:
        arc_costs = (self.space.compute_arc_cost(parent, child, row_count) for parent in family.parents)
        return family.saving * math.log(2) - sum(arc_costs)

    def _is_better(self, child: int, family: FittedFamily, other: FittedFamily, row_count: int) -> bool:
        required = set(other.parents).intersection(self.space.constraints.required_neighbors[child])
        advantage = self._compute_net_saving(child, family, row_count) - self._compute_net_saving(
            child, other, row_count
        )
        return (
            required <= set(family.parents)
            and advantage > _MIN_ADVANTAGE + self.space.get_min_gain(child) * row_count
        )

    def _reverse_arcs(self, sample: BlockStatistics, reversals: Reversals, check: ModelCheck) -> list[int]:
        """Apply the `reversals` that shorten the description. Return the variables that they involve."""
        if not reversals or self.space.has_timed_out():
            return []
        searched = self.search.graph
        detached = detach_children(searched, reversals, check, self.space.constraints)
        # A parent that a child lost may take it as its own parent instead.
        groups = {
            hub: {hub, *children}.union(*(set(searched[child]) - set(detached[child]) for child in children))
            - self.continuous
            - self._preferred
            for hub, children in reversals.items()
        }
        involved = sorted(set().union(*groups.values()))
        outcomes = []
        for graph in (searched, detached):
            search = TermSearch(self.space, graph, dict(self.search.models))
            search.grow_models(sample, reversals)  # First, or their children would take them back.
            search.grow_models(sample, involved)
            tables = self._create_candidates(sample).fit_families({child: graph[child] for child in involved})
            savings = {
                child: max(
                    self._compute_net_saving(child, family, sample.row_count)
                    for family in (tables[child], search.create_family(search.models[child]))
                )
                for child in involved
            }
            outcomes.append((search, savings))
        (_, savings), (reversed_search, reversed_savings) = outcomes
        changed: list[int] = []
        for hub, children in reversals.items():
            advantage = sum(reversed_savings[variable] - savings[variable] for variable in groups[hub])
            graph = detach_children(self.search.graph, {hub: children}, check, self.space.constraints)
            models = self.search.models | {v: reversed_search.models[v] for v in groups[hub]}
            if (
                advantage > _MIN_ADVANTAGE
                and find_cycle(TermSearch(self.space, graph, models).list_parents()) is None
            ):
                self.search = TermSearch(self.space, graph, models)
                changed += groups[hub]
        return changed
