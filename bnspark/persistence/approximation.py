"""Tabular approximations for a network that has no counts, estimated from a seeded sample of it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from math import log, prod

import numpy as np

from bnspark.core.cpds.registry import TABLE_KIND
from bnspark.core.events import EventResult
from bnspark.core.network import Network
from bnspark.core.result import Result, TabularApproximation
from bnspark.settings import LearnSettings

MAX_TABLE_PARENTS = 31  # NumPy's limit on axes.
_SAMPLE_ROWS = 20_000
_MAX_APPROXIMATION_CELLS = 1 << 14
_MIN_ROWS_PER_CONFIGURATION = 20  # On average.
_PRIOR_ROWS = 1.0  # The weight of the estimate that lacks the last parent.
_MAX_LISTED_NAMES = 10


class SampledApproximations(Mapping[int, TabularApproximation]):
    """The `known` approximations, and one for each further CPD that does not expand within `max_cells`.

    They are computed on first access, so that loading a network for inference does not sample it.
    """

    def __init__(
        self,
        network: Network,
        known: Mapping[int, TabularApproximation],
        max_cells: int = LearnSettings.max_cells,
    ) -> None:
        self._network, self._known, self._max_cells = network, known, max_cells
        self._tables: dict[int, TabularApproximation] = {}
        self._variables = dict.fromkeys(
            child
            for child, cpd in enumerate(network.cpds)
            if child in known
            or (
                cpd.kind != TABLE_KIND and (prod(cpd.shape) > max_cells or cpd.shape[MAX_TABLE_PARENTS + 1 :])
            )
        )

    def __iter__(self) -> Iterator[int]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __contains__(self, child: object) -> bool:
        return child in self._variables

    def __getitem__(self, child: int) -> TabularApproximation:
        if child in self._known:
            return self._known[child]
        if child in self._variables and child not in self._tables:
            self._tables[child] = estimate_approximation(self._network, child, self._sample, self._max_cells)
        return self._tables[child]

    @cached_property
    def _sample(self) -> np.ndarray:
        from bnspark.inference.forward_sampling import draw_samples

        codes = draw_samples(self._network, _SAMPLE_ROWS, seed=0).T
        return codes.astype(np.min_scalar_type(max(self._network.cardinalities)))


def complete_approximations(result: Result) -> Result:
    """Return `result` with an approximation for every CPD that is too large to expand.

    A result with counts is returned unchanged, since its tables have the shapes of the counts.
    """
    if result.counts is not None or isinstance(result, EventResult):
        return result
    approximations = SampledApproximations(result.network, result.approximations)
    return replace(result, approximations=approximations) if approximations else result


def estimate_approximation(
    network: Network, child: int, codes: np.ndarray, max_cells: int
) -> TabularApproximation:
    """Return P(`child` | its most informative parents), averaged over the rows of `codes` [variable, row].

    Parents are added greedily. Each row contributes the CPD's whole distribution instead of a sampled state.
    """
    family, cardinalities, row_count = network.parents[child], network.cardinalities, codes.shape[1]
    distributions = network.cpds[child].compute_probabilities([codes[parent] for parent in family])
    probabilities = np.ascontiguousarray(np.broadcast_to(distributions, (row_count, cardinalities[child])).T)
    max_configurations = min(
        min(max_cells, _MAX_APPROXIMATION_CELLS) // cardinalities[child],
        row_count // _MIN_ROWS_PER_CONFIGURATION,
    )

    def sum_rows(configurations: np.ndarray, configuration_count: int) -> np.ndarray:
        return np.stack(
            [np.bincount(configurations, row, configuration_count) for row in probabilities], axis=1
        )

    configurations, selected = np.zeros(row_count, np.intp), []
    table = probabilities.mean(axis=1)[None]
    entropy = _compute_entropy(sum_rows(configurations, 1))
    while True:
        candidates = {
            parent: sum_rows(configurations * size + codes[parent], len(table) * size)
            for parent in family
            if parent not in selected
            and len(table) < len(table) * (size := cardinalities[parent]) <= max_configurations
        }
        # The gain is divided by the growth of the table, so that a parent with many states is not preferred.
        gains = {
            parent: (entropy - _compute_entropy(counts)) / log(cardinalities[parent])
            for parent, counts in candidates.items()
        }
        if max(gains.values(), default=0) < 1e-6:
            break
        best = max(gains, key=gains.__getitem__)
        selected.append(best)
        configurations = configurations * cardinalities[best] + codes[best]
        entropy = _compute_entropy(candidates[best])
        table = candidates[best] + _PRIOR_ROWS * table.repeat(cardinalities[best], axis=0)
        table /= table.sum(axis=1, keepdims=True)
    parents = tuple(parent for parent in family if parent in selected)
    table = table.reshape([cardinalities[member] for member in (*selected, child)])
    return TabularApproximation(
        parents, table.transpose([*map(selected.index, parents), len(parents)]).copy()
    )


def describe_approximations(names: list[str]) -> str:
    """Return the start of a sentence that names the variables whose tables are approximations."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    listing = ", ".join(f"'{name}'" for name in names[:_MAX_LISTED_NAMES])
    listing += f" and {omitted_count:,} more" * (omitted_count > 0)
    return f"The tables of these variables are approximations over fewer parents: {listing}."


def _compute_entropy(counts: np.ndarray) -> float:
    """Return the row count times the conditional entropy in nats, for `counts` [configuration, state]."""
    totals = np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)
    is_positive = counts > 0
    return -float(counts[is_positive] @ np.log(counts[is_positive] / totals[is_positive]))
