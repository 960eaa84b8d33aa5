"""Posteriors of the unknown cells of many rows: draws, expected counts and marginals.

A row is solved exactly if its factors fit the arena and, under structured CPDs, cost about as much as
sampling or less. Any other row is handled by Gibbs sampling.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bnspark.core.missingness import AugmentedNetwork
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.row_gibbs import SamplingNetwork, allocate_chain, pack_sampling_network, run_gibbs
from bnspark.inference.row_layout import (
    NO_COST_LIMIT,
    CostLimit,
    Workspace,
    allocate_workspace,
    get_padded_length,
    pack_network,
)
from bnspark.inference.row_posteriors import accumulate_expected_counts, accumulate_marginals
from bnspark.inference.row_sampling import MAX_COMPLETIONS, Completions, draw_completions
from bnspark.inference.row_values import NO_VALUES

ARENA_CELLS = 1 << 15  # A larger row costs more to solve exactly than to sample.
BURN_IN_SWEEPS = 8
_MARGINAL_SWEEPS = 512
# A sweep over structured CPDs costs far more than one over tables, and mixes faster, since they are smooth.
_STRUCTURED_BURN_IN_SWEEPS = 2
_STRUCTURED_MARGINAL_SWEEPS = 48
_EXTRA_COST_PER_SWEEP = 1 << 12  # By which elimination may exceed sampling.
_MAX_CHAINS = 64  # For one weighted row.


@dataclass(frozen=True)
class IncompleteRows:
    codes: np.ndarray  # int16 [variable, row]; negative where unknown
    weights: np.ndarray  # int64 [row]
    interventions: np.ndarray  # int16 [row]: the variable that was set, or -1
    seeds: np.ndarray  # uint64 [row]; advanced by each draw
    values: np.ndarray = field(
        default_factory=lambda: NO_VALUES
    )  # [numeric variable, row]; NaN where unknown

    def select_rows(self, indices: np.ndarray) -> "IncompleteRows":
        """Return a copy of the rows at `indices`."""
        codes = self.codes.take(indices, axis=1)
        values = self.values.take(indices, axis=1) if len(self.values) else NO_VALUES
        return IncompleteRows(
            codes, self.weights[indices], self.interventions[indices], self.seeds[indices], values
        )


def compute_max_completions(rows: IncompleteRows, cardinalities: tuple[int, ...]) -> int:
    """Return an upper bound on the number of distinct completions that `draw` gives for `rows`."""
    weighted = np.flatnonzero(rows.weights > 1)
    bits = np.log2(cardinalities[: len(rows.codes)]) @ (rows.codes[:, weighted] < 0)
    combinations = np.rint(np.exp2(np.minimum(bits, np.log2(MAX_COMPLETIONS)))).astype(np.int64)
    return len(rows.weights) + int((np.minimum(rows.weights[weighted], combinations) - 1).sum())


class RowCompleter:
    """Picklable, and safe to share between threads.

    `zero_probability` replaces each probability of zero. The default `burn_in_sweeps` of a sampled draw
    suit learning, which draws every row several times. With `columns`, Gaussian CPDs read the rows' `values`.
    """

    def __init__(
        self,
        network: AugmentedNetwork,
        arena_cells: int = ARENA_CELLS,
        zero_probability: float = 0.0,
        burn_in_sweeps: int | None = None,
        columns: Sequence[ColumnEncoding] = (),
    ) -> None:
        self._network, self._cardinalities, self._columns = network, network.cardinalities, columns
        self._packed = pack_network(network.parents, network.cpds, zero_probability, columns)
        self._arena_cells = max(arena_cells, 1)
        is_tabular = self._packed.cpds is None
        self._burn_in_sweeps = burn_in_sweeps or (
            BURN_IN_SWEEPS if is_tabular else _STRUCTURED_BURN_IN_SWEEPS
        )
        self._marginal_sweeps = _MARGINAL_SWEEPS if is_tabular else _STRUCTURED_MARGINAL_SWEEPS

    def draw(self, rows: IncompleteRows) -> Completions:
        """Return completions of every possible row, whose weights sum to the row's."""
        exact, log_likelihoods = self._draw_exactly(rows)
        if not len(large := np.flatnonzero(np.isnan(log_likelihoods))):
            return exact
        chains, sources = _split_into_chains(rows, large)
        sampled = Completions(self._draw_by_gibbs(chains).codes, chains.weights, sources)
        return Completions(*(np.concatenate(pair, axis=-1) for pair in zip(exact, sampled, strict=True)))

    def add_expected_counts(
        self, rows: IncompleteRows, counts: np.ndarray, scale: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add the expected counts of all tables, in units of 1 / `scale`, to the flat int64 `counts`.

        Return each row's log-likelihood, and the indices of the rows that were sampled. For those, the
        log-likelihood is that of a completion.
        """
        log_likelihoods = self._count_exactly(rows, counts, scale)
        if len(large := np.flatnonzero(np.isnan(log_likelihoods))):
            chains, sources = _split_into_chains(rows, large)
            completed = self._draw_by_gibbs(chains)
            terms = self._count_exactly(completed, counts, scale) * chains.weights
            log_likelihoods[large] = np.bincount(sources, terms)[large] / rows.weights[large]
        return log_likelihoods, large

    def compute_marginals(self, rows: IncompleteRows) -> list[np.ndarray]:
        """Return each variable's posterior [unknown cell, state], which is zero in an impossible row."""
        sizes = np.where(rows.codes < 0, np.array(self._cardinalities)[:, None], 0)
        starts = np.cumsum(sizes).reshape(sizes.shape) - sizes
        marginals = np.zeros(int(sizes.sum()))
        workspace, log_likelihoods = (
            self._allocate_workspace(rows, self._marginal_sweeps),
            np.empty(len(rows.weights)),
        )
        accumulate_marginals(
            self._packed, workspace, rows.codes, rows.interventions, starts, marginals, log_likelihoods
        )
        if len(large := np.flatnonzero(np.isnan(log_likelihoods))):
            chains, chain_starts = rows.select_rows(large), starts.take(large, axis=1)
            self._run_gibbs(chains, BURN_IN_SWEEPS, self._marginal_sweeps, chain_starts, marginals)
        parts = np.split(marginals, np.cumsum(sizes.sum(axis=1))[:-1])
        tables = [part.reshape(-1, size) for part, size in zip(parts, self._cardinalities, strict=True)]
        return [table / np.maximum(table.sum(axis=1, keepdims=True), 1e-300) for table in tables]

    def _allocate_workspace(self, rows: IncompleteRows, sweep_count: int) -> Workspace:
        """Return a workspace that rejects the rows for which `sweep_count` Gibbs sweeps are much cheaper."""
        cost_limit = CostLimit(sweep_count * _EXTRA_COST_PER_SWEEP, sweep_count)
        return allocate_workspace(
            self._packed,
            self._arena_cells,
            NO_COST_LIMIT if self._packed.cpds is None else cost_limit,
            needs_likelihood=False,
            values=rows.values,
        )

    def _draw_exactly(self, rows: IncompleteRows) -> tuple[Completions, np.ndarray]:
        capacity = compute_max_completions(rows, self._cardinalities)
        codes = np.empty((len(rows.codes), get_padded_length(capacity)), np.int16)
        output = Completions(codes, np.empty(capacity, np.int64), np.empty(capacity, np.int64))
        workspace, log_likelihoods = (
            self._allocate_workspace(rows, self._burn_in_sweeps),
            np.empty(len(rows.weights)),
        )
        count = draw_completions(
            self._packed, workspace, rows.codes, rows.interventions, rows.weights, rows.seeds,
            output, log_likelihoods,
        )  # fmt: skip
        return Completions(*(array[..., :count] for array in output)), log_likelihoods

    def _count_exactly(self, rows: IncompleteRows, counts: np.ndarray, scale: int) -> np.ndarray:
        workspace, log_likelihoods = (
            allocate_workspace(self._packed, self._arena_cells),
            np.empty(len(rows.weights)),
        )
        accumulate_expected_counts(
            self._packed,
            workspace,
            rows.codes,
            rows.interventions,
            rows.weights * scale,
            counts,
            log_likelihoods,
        )
        return log_likelihoods

    def _draw_by_gibbs(self, chains: IncompleteRows) -> IncompleteRows:
        """Return `chains` with the cells that they have after the burn-in."""
        completed = replace(chains, codes=chains.codes.copy())
        self._run_gibbs(completed, self._burn_in_sweeps, 0, np.empty((0, 0), np.int64), np.empty(0))
        return completed

    def _run_gibbs(
        self,
        rows: IncompleteRows,
        burn_in_sweeps: int,
        sweep_count: int,
        starts: np.ndarray,
        marginals: np.ndarray,
    ) -> None:
        network = self._sampling_network
        run_gibbs(
            network, allocate_chain(network, rows.values), rows.codes, rows.interventions, rows.seeds,
            burn_in_sweeps, sweep_count, starts, marginals,
        )  # fmt: skip

    @cached_property
    def _sampling_network(self) -> SamplingNetwork:
        network = self._network
        return pack_sampling_network(
            network.parents, network.cpds, self._packed.zero_probability, self._columns
        )


def _split_into_chains(rows: IncompleteRows, indices: np.ndarray) -> tuple[IncompleteRows, np.ndarray]:
    """Divide the weight of each selected row among independent chains. Also return each chain's row."""
    chain_counts = np.minimum(rows.weights[indices], _MAX_CHAINS)
    sources, totals = np.repeat(indices, chain_counts), np.repeat(chain_counts, chain_counts)
    ranks = np.arange(len(sources)) - np.repeat(np.cumsum(chain_counts) - chain_counts, chain_counts)
    chains = rows.select_rows(sources)
    weights = chains.weights // totals + (ranks < chains.weights % totals)
    return replace(chains, weights=weights, seeds=chains.seeds + ranks.astype(np.uint64)), sources
