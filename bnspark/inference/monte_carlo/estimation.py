"""The sampling of one query: adaptive importance sampling, checked or replaced by annealed chains."""

import warnings
from collections.abc import Sequence
from functools import partial
from math import ceil, hypot, inf, log, sqrt

import numpy as np

from bnspark.core.parallel import map_ordered
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning
from bnspark.inference.base import compute_jackknife_error
from bnspark.inference.evidence import Evidence
from bnspark.inference.factors import compute_log_sum_exp
from bnspark.inference.monte_carlo.accumulator import Batch, SampleAccumulator
from bnspark.inference.monte_carlo.chains import AnnealedChains
from bnspark.inference.monte_carlo.importance import (
    SUFFICIENT_EFFICIENCY,
    ImportanceSampler,
    compute_effective_size,
    resample_rows,
)
from bnspark.inference.monte_carlo.nodes import DiscreteNode, Rows
from bnspark.inference.monte_carlo.sampler_factory import SamplerFactory

TARGET_ERROR = 0.002

_BATCH_ROWS = 2048
_MIN_ROWS = 4 * _BATCH_ROWS
_DIAGNOSIS_ROWS = 16 * _BATCH_ROWS  # After these, importance sampling stops if its weights degenerate.
_MAX_ROWS = 512 * _BATCH_ROWS
_MAX_DRAWS = 1 << 23  # Rows × variables. It bounds the time on large networks.
_MIN_EFFECTIVE_SIZE = 150
_MAX_CONDITIONAL_COST = 3  # Of Rao-Blackwellization, relative to drawing the rows.
# A proposal that starts below this efficiency can adapt to one mode, if several findings conflict.
_MIN_TRUSTED_EFFICIENCY = 0.02
_MIN_CONFLICTING_FINDINGS = 3
_MAX_ROW_SHARE = 0.05  # A row that would hold more of the sample's weight is effectively never drawn.
_MIN_EFFECTIVE_CHAINS = 20
_SWEEP_COUNT = 30


class Estimation:
    """Fills `accumulator` for `groups`. The empty group asks for the probability of the evidence."""

    def __init__(
        self,
        factory: SamplerFactory,
        groups: Sequence[Sequence[int]],
        evidence: Evidence,
        seed: int,
        sample_count: int | None,
    ) -> None:
        self.factory, self.groups, self.seed, self.sample_count = factory, groups, seed, sample_count
        targets = {variable for group in groups for variable in group} or None
        self._create_sampler = partial(factory.create_sampler, targets, evidence)
        sampler = self._create_sampler()
        efficiency = sampler.fit_proposal(np.random.default_rng([seed, 0]))
        finding_count = len(sampler.nodes.keys() & {*evidence.hard, *evidence.soft})
        may_miss_modes = efficiency < _MIN_TRUSTED_EFFICIENCY and finding_count >= _MIN_CONFLICTING_FINDINGS
        self.accumulator = self._create_accumulator(sampler)
        self.log_weights = np.empty(0)  # Of the independent rows or chains in `accumulator`.
        # The error of a probability does not bound that of a mutual information or of P(evidence).
        needs_many_rows = may_miss_modes or any(len(group) != 1 for group in groups)
        self._sample_rows(sampler, _DIAGNOSIS_ROWS if needs_many_rows else _MIN_ROWS)
        size = compute_effective_size(self.log_weights)
        self.resolution = 1 / size if size else inf  # The probability that the sample could have missed.
        # An adapted proposal neglects the modes that its pilots missed.
        if efficiency < SUFFICIENT_EFFICIENCY:
            self.resolution = max(self.resolution, TARGET_ERROR / 2)
        is_degenerate = size < min(_MIN_EFFECTIVE_SIZE, len(self.log_weights) / 20)
        if size and (is_degenerate or may_miss_modes):
            self._run_chains(sampler, is_degenerate)

    def estimate_log_evidence(self) -> tuple[float, float]:
        """Return log P(evidence) and its standard error."""
        if not (size := compute_effective_size(self.log_weights)):
            return -inf, 0.0
        count = len(self.log_weights)
        return float(compute_log_sum_exp(self.log_weights)) - log(count), sqrt(max(1 / size - 1 / count, 0))

    def _sample_rows(self, sampler: ImportanceSampler, min_rows: int) -> None:
        """Draw batches in rounds, each sized by the error that the previous ones left."""
        conditioned = _select_conditioned_nodes(sampler, self.groups)

        def draw_batch(start: int) -> tuple[np.ndarray, Batch]:
            generator = np.random.default_rng([self.seed, 1, start])
            rows, log_weights = sampler.draw_rows(min(_BATCH_ROWS, stop - start), generator)
            indices, copy_log_weights = resample_rows(log_weights, generator)
            copies = rows.select_rows(indices) if len(indices) < rows.row_count else rows
            sampler.complete_rows(copies, generator)
            conditionals = _compute_conditionals(sampler, conditioned, copies)
            return log_weights, Batch(copies, copy_log_weights, indices / rows.row_count, conditionals)

        stop, parts = min(min_rows, self.sample_count or min_rows), []
        while len(self.log_weights) < stop:
            for log_weights, batch in map_ordered(
                draw_batch, range(len(self.log_weights), stop, _BATCH_ROWS)
            ):
                parts.append(log_weights)
                self.accumulator.add_batch(batch)
            self.log_weights = np.concatenate(parts)
            stop = self._count_required_rows(sampler)

    def _count_required_rows(self, sampler: ImportanceSampler) -> int:
        """Return the total row count after the next round. It stops growing when sampling should end."""
        row_count, size = len(self.log_weights), compute_effective_size(self.log_weights)
        completed_fraction = self.accumulator.row_count / row_count
        row_draws = (
            1 + len(sampler.weighted) + completed_fraction * (len(sampler.nodes) - len(sampler.weighted))
        )
        max_rows = self.sample_count or min(_MAX_ROWS, max(_DIAGNOSIS_ROWS, int(_MAX_DRAWS / row_draws)))
        if size and size * max_rows / row_count < _MIN_EFFECTIVE_SIZE:
            return min(_DIAGNOSIS_ROWS, max_rows)
        if self.sample_count or not size:
            return max_rows
        ratio = (self._find_max_error(1 / size) / TARGET_ERROR) ** 2
        batch_count = ceil(row_count * min(1.1 * ratio, 8) / _BATCH_ROWS) if ratio > 1 else 0
        return min(batch_count * _BATCH_ROWS, max_rows)

    def _run_chains(self, sampler: ImportanceSampler, is_degenerate: bool) -> None:
        """Estimate from annealed chains instead, unless they confirm that `sampler` reaches them."""
        generator, unadapted = np.random.default_rng([self.seed, 2]), self._create_sampler()
        unadapted.propagate_lookahead(generator)
        chains = AnnealedChains(unadapted, generator)
        chain_size = compute_effective_size(chains.log_weights) if chains.rows.row_count else 0.0
        if chain_size and not is_degenerate:
            log_shares = sampler.compute_log_weights(chains.rows) - compute_log_sum_exp(self.log_weights)
            chain_weights = np.exp(chains.log_weights - compute_log_sum_exp(chains.log_weights))
            missed = float(chain_weights @ (log_shares > log(_MAX_ROW_SHARE)))
            if missed < max(1 / chain_size, 2 * TARGET_ERROR):
                self.resolution = hypot(max(self.resolution, TARGET_ERROR), missed)
                return
        if chain_size > (compute_effective_size(self.log_weights) if is_degenerate else 0):
            self.accumulator, self.log_weights = self._create_accumulator(unadapted), chains.log_weights
            self.resolution, conditioned = 1 / chain_size, _select_conditioned_nodes(unadapted, self.groups)
            positions = np.arange(chains.rows.row_count) / chains.rows.row_count
            for _ in range(_SWEEP_COUNT):
                rows = chains.run_sweep()
                conditionals = _compute_conditionals(unadapted, conditioned, rows)
                self.accumulator.add_batch(Batch(rows, chains.log_weights, positions, conditionals))
        if (size := compute_effective_size(self.log_weights)) < _MIN_EFFECTIVE_CHAINS:
            message = (
                f"The evidence is so unlikely that the effective sample size is {size:.0f}. "
                "The estimate and its standard error are unreliable."
            )
            warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))

    def _create_accumulator(self, sampler: ImportanceSampler) -> SampleAccumulator:
        summarized = [
            group[0] for group in self.groups if len(group) == 1 and sampler.has_drawn_value(group[0])
        ]
        return SampleAccumulator(self.groups, self.factory.network.cardinalities, summarized)

    def _find_max_error(self, resolution: float) -> float:
        """For a continuous variable the cumulative probabilities count too, since they give the quantiles."""
        columns, errors = self.factory.columns, []
        for group, posterior in zip(
            self.groups, self.accumulator.estimate_posteriors(resolution), strict=True
        ):
            assert posterior.standard_error is not None and posterior.replicates is not None
            errors.append(posterior.standard_error.max())
            if len(group) == 1 and group[0] < len(columns) and columns[group[0]].is_continuous:
                errors.append(compute_jackknife_error(posterior.replicates.cumsum(axis=1)).max())
        return float(max(errors))


def _select_conditioned_nodes(
    sampler: ImportanceSampler, groups: Sequence[Sequence[int]]
) -> list[DiscreteNode]:
    """Return the groups' first variables for which Rao-Blackwellization costs less than it saves."""
    variables = sorted({group[0] for group in groups if group})
    budget = _MAX_CONDITIONAL_COST * len(sampler.nodes)
    return [
        node
        for node in map(sampler.nodes.get, variables)
        if isinstance(node, DiscreteNode)
        and node.is_latent
        and node.bin_values is None
        and len(variables) * len(node.likelihood) * len(sampler.children[node.variable]) <= budget
    ]


def _compute_conditionals(
    sampler: ImportanceSampler, nodes: list[DiscreteNode], rows: Rows
) -> dict[int, np.ndarray]:
    conditionals = {}
    for node in nodes:
        log_joint = np.ascontiguousarray(sampler.compute_log_blanket(node, rows).T)
        log_totals = np.maximum(compute_log_sum_exp(log_joint), np.finfo(float).min)
        conditionals[node.variable] = np.exp(log_joint - log_totals).T
    return conditionals
