"""Compare the pair tables that a network implies with those that were counted.

The implied tables are counted in a seeded sample from the network, with cells missing as its missingness
model says. Both tables of a pair cover the rows in which both cells are observed and nothing was intervened
on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from bnspark.core.graph.dag import get_children
from bnspark.core.graph.records import Discrepancy, Parents
from bnspark.core.missingness import MissingnessMechanism, augment_network, to_network
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.value_sampling import SampledRows, ValueSampler
from bnspark.statistics.block_statistics import create_statistics_from_codes
from bnspark.statistics.requests import RequestBatch, RowSelection, StatisticsProvider

MIN_DIVERGENCE = 5e-4  # Nats per row. A smaller difference between two tables does not matter.
MAX_DISCREPANCIES = 1_000
_MAX_CELLS = 1 << 21  # Beyond this, each variable is paired only with the nearest ones in the graph.
_SAMPLE_ROWS, _SAMPLE_CELLS = (1 << 13, 1 << 17), 1 << 22
_FALSE_ALARM_RATE = 0.001  # Over all pairs.


@dataclass(frozen=True, eq=False)
class PairTables:
    """The contingency tables of some pairs, concatenated."""

    pairs: np.ndarray  # int32 [pair, 2]: the lower index first, in lexicographic order
    stored_cardinalities: np.ndarray  # With the code of a missing cell.
    cardinalities: np.ndarray
    cells: np.ndarray  # Zero where a cell of the pair is missing.

    @classmethod
    def count(
        cls, statistics: StatisticsProvider, pairs: np.ndarray, cardinalities: Sequence[int]
    ) -> "PairTables":
        batch = RequestBatch(pairs, np.zeros(len(pairs), np.int32), (RowSelection(statistics.intervened),))
        cells = [counts.cells for counts in statistics.count_batch(batch, "checking the pair tables")]
        tables = cls(
            pairs,
            np.array(statistics.cardinalities),
            np.array(cardinalities),
            np.concatenate(cells, dtype=float),
        )
        if tuple(cardinalities) != statistics.cardinalities:
            limits = tables.cardinalities[pairs][tables.cell_pairs]
            tables.cells[(np.column_stack(tables.cell_states) >= limits).any(axis=1)] = 0
        return tables

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.stored_cardinalities[self.pairs].prod(axis=1)))

    @cached_property
    def cell_pairs(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.pairs)), np.diff(self.offsets))

    @cached_property
    def cell_states(self) -> tuple[np.ndarray, np.ndarray]:
        positions = np.arange(len(self.cells)) - self.offsets[self.cell_pairs]
        return np.divmod(positions, self.stored_cardinalities[self.pairs[self.cell_pairs, 1]])

    def sum_by_pair(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.offsets[:-1], dtype=float)

    def get_table(self, index: int) -> np.ndarray:
        pair = self.pairs[index]
        table = self.cells[self.offsets[index] : self.offsets[index + 1]].reshape(
            self.stored_cardinalities[pair]
        )
        return table[: self.cardinalities[pair[0]], : self.cardinalities[pair[1]]]

    def find_pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the index of each pair of variables, in either order, or -1 if it was not counted."""
        keys = np.minimum(first, second) * len(self.cardinalities) + np.maximum(first, second)
        indices = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        is_stored = np.maximum(first, second) < len(self.cardinalities)
        return np.where(is_stored & (self._keys[indices] == keys), indices, -1)

    def compute_associations(self) -> np.ndarray:
        """Return each pair's mutual information, less its bias, as a fraction of the smaller entropy."""
        entropies = [entropy for entropy, _ in self._margins]
        return self.information / self.row_counts / np.maximum(np.minimum(*entropies), 1e-9)

    @cached_property
    def row_counts(self) -> np.ndarray:
        """[pair]: the total of its table, or 1 if that is empty."""
        return np.maximum(self.sum_by_pair(self.cells), 1)

    @cached_property
    def degrees_of_freedom(self) -> np.ndarray:
        """[pair]: those of independence, over the occupied cells."""
        return (self.sum_by_pair(self.cells > 0) - sum(count for _, count in self._margins) + 1).clip(0)

    @cached_property
    def information(self) -> np.ndarray:
        """[pair]: the mutual information less its bias, in nats over all rows."""
        joint = np.log(self.row_counts) - self.sum_by_pair(_n_log_n(self.cells)) / self.row_counts
        per_row = sum(entropy for entropy, _ in self._margins) - joint
        return per_row * self.row_counts - self.degrees_of_freedom / 2

    @cached_property
    def is_independent(self) -> np.ndarray:
        """[pair]: `information` is within about three standard errors of zero."""
        return self.information < 3 * np.sqrt(self.degrees_of_freedom / 2) + 2

    @cached_property
    def _keys(self) -> np.ndarray:
        return self.pairs[:, 0] * np.int64(len(self.cardinalities)) + self.pairs[:, 1]

    @cached_property
    def _margins(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each axis, the entropy and the number of occupied states in each pair's table."""
        margins = []
        for axis, states in enumerate(self.cell_states):
            starts = np.append(0, np.cumsum(self.stored_cardinalities[self.pairs[:, axis]]))
            counts = np.bincount(starts[self.cell_pairs] + states, self.cells)
            n_log_n = np.add.reduceat(_n_log_n(counts), starts[:-1])
            occupied_counts = np.add.reduceat(counts > 0, starts[:-1], dtype=float)
            margins.append((np.log(self.row_counts) - n_log_n / self.row_counts, occupied_counts))
        return margins


@dataclass(frozen=True, eq=False)
class GivenRows:
    """Complete training rows in random order. A sample takes `variables` from them, and draws the others."""

    variables: frozenset[int]
    rows: SampledRows


@dataclass(frozen=True, eq=False)
class NetworkSample:
    codes: np.ndarray  # [variable, row]
    is_observed: np.ndarray  # False where the missingness model hides a cell for a reason.


@dataclass(frozen=True, eq=False)
class ModelCheck:
    observed: PairTables
    implied: PairTables
    failed: np.ndarray  # The indices of the pairs that differ significantly and by MIN_DIVERGENCE.
    divergences: np.ndarray  # [pair], in nats per row
    scores: np.ndarray  # [pair]: the test statistic, as a standard normal variable

    @cached_property
    def implied_information(self) -> np.ndarray:
        """[pair]: the implied `PairTables.information`, scaled to the number of counted rows."""
        return self.implied.information * self.observed.row_counts / self.implied.row_counts

    def list_discrepancies(self, target: int | None) -> tuple[Discrepancy, ...]:
        """Return the largest discrepancies, in descending order. `target` is always y."""
        # A pair with a constant only repeats the other variable's marginal.
        failed = self.failed[(self.observed.cardinalities[self.observed.pairs[self.failed]] > 1).all(axis=1)]
        largest = failed[np.argsort(-self.divergences[failed], kind="stable")[:MAX_DISCREPANCIES]]
        records = [self._describe_pair(index, target) for index in largest]
        return tuple(sorted(records, key=lambda record: -record.distance))

    def _describe_pair(self, index: int, target: int | None) -> Discrepancy:
        (x, y), counted, drawn = (
            self.observed.pairs[index].tolist(),
            self.observed.get_table(index),
            self.implied.get_table(index),
        )
        if x == target:
            x, y, counted, drawn = y, x, counted.T, drawn.T
        totals = counted.sum(), drawn.sum()
        variances = counted / totals[0] ** 2 + drawn / totals[1] ** 2
        distance = np.sqrt(((counted / totals[0] - drawn / totals[1]) ** 2 - variances).clip(0)).sum() / 2
        observed, implied = (table / table.sum(axis=1, keepdims=True).clip(1) for table in (counted, drawn))
        row_counts = counted.sum(axis=1)
        x_state, y_state = np.unravel_index(
            (np.abs(observed - implied) * row_counts[:, None]).argmax(), counted.shape
        )
        rates = float(observed[x_state, y_state]), float(implied[x_state, y_state])
        return Discrepancy(
            x, y, float(distance), int(x_state), int(y_state), int(row_counts[x_state]), *rates
        )


def select_pairs(graph: Parents, cardinalities: Sequence[int], target: int | None) -> np.ndarray:
    """Return all pairs if their tables fit the budget, and otherwise the target's and the nearest ones."""
    sizes = np.array(cardinalities, np.int64)
    if (sizes.sum() ** 2 - sizes @ sizes) // 2 <= _MAX_CELLS:
        return np.column_stack(np.triu_indices(len(graph), 1)).astype(np.int32)
    neighbors = [(*parents, *children) for parents, children in zip(graph, get_children(graph), strict=True)]
    pairs = {(min(v, target), max(v, target)) for v in range(len(graph)) if target not in (None, v)}  # type: ignore[type-var]
    for variable, cardinality in enumerate(cardinalities):
        queue, visited, capacity = [variable], {variable}, _MAX_CELLS // len(graph)
        for other in queue:
            if other != variable and (capacity := capacity - cardinality * cardinalities[other]) >= 0:
                pairs.add((min(variable, other), max(variable, other)))
            if capacity < 0:
                break
            queue += [neighbor for neighbor in neighbors[other] if neighbor not in visited]
            visited.update(neighbors[other])
    return np.array(sorted(pairs), np.int32).reshape(-1, 2)


def check_network(
    network: Network,
    variables: Sequence[ColumnEncoding],
    mechanisms: Sequence[MissingnessMechanism],
    observed: PairTables,
    given: GivenRows | None = None,
) -> ModelCheck:
    """Test each pair by the two-sample chi-squared statistic."""
    row_counts = observed.sum_by_pair(observed.cells)
    drawn = draw_sample(network, variables, mechanisms, row_counts.max(), given)
    codes = drawn.codes
    if mechanisms:  # A variable's cardinality is the code of a missing cell.
        codes = np.where(drawn.is_observed, codes, np.array(network.cardinalities, np.int32)[:, None])
    sample = create_statistics_from_codes(
        codes[: len(observed.cardinalities)].T, observed.stored_cardinalities.tolist()
    )
    sample.is_logged = False
    implied = PairTables.count(sample, observed.pairs, observed.cardinalities.tolist())
    row_counts, sample_counts = row_counts.clip(1), observed.sum_by_pair(implied.cells).clip(1)
    ratios = (sample_counts / row_counts)[observed.cell_pairs]
    totals = observed.cells + implied.cells
    statistics = observed.sum_by_pair(
        (observed.cells * ratios - implied.cells) ** 2 / (ratios * totals.clip(1))
    )
    degrees = (observed.sum_by_pair(totals > 0) - 1).clip(1)
    divergences = (statistics - degrees) * (1 / row_counts + 1 / sample_counts) / 2
    # The cube root of a chi-squared variable is nearly normal (Wilson and Hilferty, 1931).
    scores = (np.cbrt(statistics / degrees) - 1) / np.sqrt(2 / (9 * degrees)) + np.sqrt(2 / (9 * degrees))
    is_significant = scores > -NormalDist().inv_cdf(_FALSE_ALARM_RATE / len(scores))
    return ModelCheck(
        observed,
        implied,
        np.flatnonzero(is_significant & (divergences > MIN_DIVERGENCE)),
        divergences,
        scores,
    )


def draw_sample(
    network: Network,
    variables: Sequence[ColumnEncoding],
    mechanisms: Sequence[MissingnessMechanism],
    row_count: float,
    given: GivenRows | None = None,
) -> NetworkSample:
    """Return enough rows to compare with a table of `row_count` rows."""
    variable_count, augmented = len(network.names), augment_network(network, mechanisms)
    sample_size = int(np.clip(min(4 * row_count, _SAMPLE_CELLS // variable_count), *_SAMPLE_ROWS))
    indicators = [ColumnEncoding("indicator")] * len(augmented.indicated)
    sampler = ValueSampler(to_network(augmented, network), [*variables, *indicators])
    rows = SampledRows(np.zeros((len(augmented.parents), sample_size), np.int32), {})
    for variable in given.variables if given else ():
        assert given is not None
        rows.states[variable] = np.resize(given.rows.states[variable], sample_size)
        if variable in given.rows.values:
            rows.values[variable] = np.resize(given.rows.values[variable], sample_size)
    sampler.complete_rows(rows, np.random.default_rng(0), given.variables if given else ())
    codes = rows.states
    is_observed = np.ones((variable_count, sample_size), bool)
    is_observed[list(augmented.indicated)] = codes[variable_count:] == 0
    return NetworkSample(codes[:variable_count], is_observed)


def _n_log_n(counts: np.ndarray) -> np.ndarray:
    return counts * np.log(np.maximum(counts, 1))
