"""Choose the method of inference for each row: variable elimination, integration or sampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
import pyarrow as pa

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.structured import Link, StructuredCPD
from bnspark.core.graph.dag import get_children, sort_topologically
from bnspark.core.missingness import augment_network, to_network
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.core.variables import MISSING, ColumnEncoding
from bnspark.inference import row_joints
from bnspark.inference.elimination_order import MemoryLimitError
from bnspark.inference.evidence import Evidence
from bnspark.inference.row_components import NONE
from bnspark.inference.row_configurations import Request
from bnspark.inference.row_gibbs import SamplingNetwork, pack_sampling_network
from bnspark.inference.row_integration import (
    COMMON_TERM,
    EXTRA_LINE_COUNT,
    LOWER,
    TARGET_MEAN,
    integrate_rows,
)
from bnspark.inference.row_layout import NO_COST_LIMIT, CostLimit, PackedNetwork, is_expanded, pack_network
from bnspark.inference.row_values import find_gaussian_cpds, list_numeric_variables
from bnspark.inference.variable_elimination import VariableElimination

_ARENA_CELLS_PER_MEGABYTE = (1 << 20) // 16  # Each cell has a value and an index.
_MAX_COST = 1 << 22  # Of eliminating a row under structured CPDs. Sampling it takes about as long.
# A table whose columns allow fewer than _EFFORT_ROWS distinct rows gets more effort for each.
_EFFORT_ROWS = 1 << 9
_MAX_EFFORT = 16.0
_MAX_CACHED_ROWS = 1 << 15


@dataclass(frozen=True)
class EncodedRows:
    codes: np.ndarray  # int32 [variable, row]; negative where unknown
    values: np.ndarray  # [index in `list_numeric_variables`, row]; NaN where unknown
    is_present: np.ndarray  # [variable]: whether the table has the column. False for indicators.

    def select_rows(self, indices: np.ndarray) -> "EncodedRows":
        return EncodedRows(
            self.codes.take(indices, axis=1), self.values.take(indices, axis=1), self.is_present
        )


class RowSolver:
    """Picklable, and safe to share between threads.

    `columns` encode the network's first variables, and are needed only if one is continuous.
    `zero_probability` replaces each probability of zero.
    """

    def __init__(
        self,
        network: Network,
        megabytes: float,
        columns: Sequence[ColumnEncoding] = (),
        zero_probability: float = 0.0,
    ) -> None:
        self.network, self.megabytes, self.columns = network, megabytes, columns
        self.zero_probability = zero_probability
        self.numeric_variables = list_numeric_variables(columns)
        self.gaussians = find_gaussian_cpds(network.cpds, columns)
        self.is_tabular = not self.gaussians and all(map(is_expanded, network.cpds))
        self._readers: dict[int, list[int]] = {}  # The children that read each variable's number.
        for child, cpd in self.gaussians.items():
            for parent in {network.parents[child][axis] for axis in cpd.value_axes}.intersection(
                self.numeric_variables
            ):
                self._readers.setdefault(parent, []).append(child)
        self._cached_results: dict[tuple[object, ...], np.ndarray] = {}
        self._oversized_patterns: set[tuple[int | None, bytes]] = set()

    def is_integrated(self, variable: int) -> bool:
        """Return whether a CPD involves the number of `variable`, and not only its bin."""
        return variable in self.gaussians or variable in self._readers

    @cached_property
    def is_positive(self) -> bool:
        """Whether no CPD has a probability of zero, so that every row is possible."""
        return bool(self.zero_probability) or all(map(_has_no_zeros, self.network.cpds))

    def remove_column(self, rows: EncodedRows, variable: int) -> EncodedRows:
        """Return a copy of `rows` without the column of `variable`."""
        hidden = EncodedRows(rows.codes.copy(), rows.values.copy(), rows.is_present.copy())
        hidden.codes[variable], hidden.is_present[variable] = MISSING, False
        if variable in self.numeric_variables:
            hidden.values[self.numeric_variables.index(variable)] = np.nan
        return hidden

    def compute_prior(self, variable: int) -> np.ndarray:
        """Return the probability of each state of `variable`, given no evidence."""
        count = len(self.network.names)
        values = np.full((len(self.numeric_variables), 1), np.nan)
        empty_row = EncodedRows(np.full((count, 1), MISSING, np.int32), values, np.zeros(count, bool))
        return np.exp(self.compute_results(empty_row, variable)[:COMMON_TERM, 0])

    def compute_results(
        self,
        rows: EncodedRows,
        target: int | None,
        needs_likelihood: bool = True,
        levels: Sequence[float] | np.ndarray = (0.5, 0.5),
    ) -> np.ndarray:
        """Return [line, row]: log P(target state, observed cells) less the common term, then extra lines.

        See row_integration.py for those. The target must be unknown in `rows`. A continuous one gets its
        quantiles at `levels`, which is a pair or [2, row]. Without `needs_likelihood`, only the cells that
        affect the target are solved. The common term is then arbitrary, but -inf implies an impossible row.
        """
        row_levels = np.broadcast_to(np.reshape(levels, (2, -1)), (2, rows.codes.shape[1]))
        solved = rows if self.gaussians else EncodedRows(rows.codes, rows.values[:0], rows.is_present)
        if np.ndim(levels) > 1 and target is not None and self.is_integrated(target):
            results = self._solve_rows(solved, target, needs_likelihood, row_levels, 1.0)
        else:
            results = self._solve_distinct_rows(solved, target, needs_likelihood, row_levels)
        if target is None or target in self.gaussians or target not in self.numeric_variables:
            return results
        column = self.columns[target]
        if self.is_integrated(target):
            results[LOWER:] = get_bin_values(column).round_values(results[LOWER:])
        else:
            log_joints = results[: len(column.edges) + 1]
            weights = np.exp(log_joints - log_joints.max(axis=0, initial=-1e300))
            results[TARGET_MEAN:] = summarize_bins(weights, column, row_levels)
        return results

    def _solve_distinct_rows(
        self, rows: EncodedRows, target: int | None, needs_likelihood: bool, levels: np.ndarray
    ) -> np.ndarray:
        """Deduplicate the rows if many columns are absent, since rows are then expensive and often equal."""
        effort = self._compute_effort(rows)
        observed = np.flatnonzero(rows.codes.max(axis=1, initial=MISSING) >= 0)
        is_mostly_observed = len(rows.codes) - len(observed) <= max(1, len(rows.codes) // 4)
        if not rows.codes.shape[1] or is_mostly_observed:
            return self._solve_rows(rows, target, needs_likelihood, levels, effort)
        distinct_indices, inverse = _find_distinct_rows(rows, observed)
        distinct, levels = rows.select_rows(distinct_indices), levels[:, : len(distinct_indices)]
        return self._solve_rows(distinct, target, needs_likelihood, levels, effort)[:, inverse]

    def _compute_effort(self, rows: EncodedRows) -> float:
        """Depend on the table's columns only, so that a row's answer is the same in any chunk."""
        if len(rows.values) and rows.is_present[self.numeric_variables].any():
            return 1.0
        present = np.flatnonzero(rows.is_present).tolist()
        combination_count = prod(len(self.network.states[variable]) + 1 for variable in present)
        return min(max(_EFFORT_ROWS / combination_count, 1.0), _MAX_EFFORT)

    def _solve_rows(
        self, rows: EncodedRows, target: int | None, needs_likelihood: bool, levels: np.ndarray, effort: float
    ) -> np.ndarray:
        cardinality = 1 if target is None else len(self.network.states[target])
        results = np.zeros((cardinality + EXTRA_LINE_COUNT, rows.codes.shape[1]))
        is_pending = self._find_integrated_rows(rows.codes, target)
        if not is_pending.any():
            results[: cardinality + 1] = self._run_elimination(rows, target, needs_likelihood, effort)
        elif len(indices := np.flatnonzero(~is_pending)):
            eliminated = self._run_elimination(rows.select_rows(indices), target, needs_likelihood, effort)
            results[: cardinality + 1, indices] = eliminated
        if len(indices := np.flatnonzero(is_pending | np.isnan(results[COMMON_TERM]))):
            request = self._create_request(target, needs_likelihood, effort)
            integrated = self._run_integration(rows.select_rows(indices), request, levels[:, indices])
            if len(indices) == results.shape[1]:
                return integrated
            results[:, indices] = integrated
        return results

    def _create_request(self, target: int | None, needs_likelihood: bool, effort: float) -> Request:
        if target is None:
            return Request(NONE, False, needs_likelihood, effort, np.zeros(1))
        state_values = np.zeros(len(self.network.states[target]))
        if target in self.numeric_variables and self.columns[target].is_continuous:
            means = get_bin_values(self.columns[target]).means
            state_values[: len(means)] = means - np.median(means)
        return Request(target, self.is_integrated(target), needs_likelihood, effort, state_values)

    def _run_integration(self, rows: EncodedRows, request: Request, levels: np.ndarray) -> np.ndarray:
        """Cache the results of rows without numbers, since every chunk of a narrow table repeats them."""
        cache, network = self._cached_results, self._sampling_network
        if len(cache) > _MAX_CACHED_ROWS or not np.isnan(rows.values).all() or np.ptp(levels, axis=1).any():
            return integrate_rows(network, rows.codes, rows.values, request, levels)
        prefix = (request.target, request.needs_likelihood, request.effort, *levels[:, 0].tolist())
        keys = [(prefix, row.tobytes()) for row in rows.codes.T]
        if len(indices := np.flatnonzero([key not in cache for key in keys])):
            new = rows.select_rows(indices)
            results = integrate_rows(network, new.codes, new.values, request, levels[:, indices])
            cache.update(zip((keys[index] for index in indices), results.T, strict=True))
        return np.array([cache[key] for key in keys]).T

    def _find_integrated_rows(self, codes: np.ndarray, target: int | None) -> np.ndarray:
        """Return the mask of the rows in which a CPD that matters reads an unknown number."""
        mask = np.full(codes.shape[1], target is not None and self.is_integrated(target))
        if mask.all() or not self._readers or codes[list(self._readers)].min() >= 0:
            return mask
        is_relevant, children = codes >= 0, get_children(self.network.parents)
        is_relevant[[] if target is None else target] = True
        for variable in sort_topologically(self.network.parents)[::-1]:
            is_relevant[variable] |= is_relevant[list(children[variable])].any(axis=0)
        for variable, readers in self._readers.items():
            mask |= (codes[variable] < 0) & is_relevant[readers].any(axis=0)
        return mask

    def _run_elimination(
        self, rows: EncodedRows, target: int | None, needs_likelihood: bool, effort: float
    ) -> np.ndarray:
        """Use the compiled kernel. For tables, plan an elimination for the rows that exceed its arena."""
        arena_cells = max(1, min(row_joints.ARENA_CELLS, int(self.megabytes * _ARENA_CELLS_PER_MEGABYTE)))
        cost_limit = NO_COST_LIMIT if self.is_tabular else CostLimit(_MAX_COST * effort)
        terms = row_joints.compute_log_joints(
            self._packed_network, rows.codes, target, arena_cells, cost_limit, needs_likelihood, rows.values
        )
        for row in (
            np.flatnonzero(np.isnan(terms[-1])) if self.is_tabular and not self.zero_probability else ()
        ):
            codes = rows.codes[:, row]
            if (pattern := (target, (codes < 0).tobytes())) not in self._oversized_patterns:
                evidence = Evidence(
                    {variable: code for variable, code in enumerate(codes.tolist()) if code >= 0}
                )
                try:
                    terms[:, row] = (
                        *self._engine.compute_log_joint([] if target is None else [target], evidence).flat,
                        0.0,
                    )
                except MemoryLimitError:
                    self._oversized_patterns.add(pattern)
        return terms

    @cached_property
    def _engine(self) -> VariableElimination:
        return VariableElimination(self.network, self.megabytes)

    @cached_property
    def _packed_network(self) -> PackedNetwork:
        columns = self.columns if self.gaussians else ()
        return pack_network(self.network.parents, self.network.cpds, self.zero_probability, columns)

    @cached_property
    def _sampling_network(self) -> SamplingNetwork:
        columns = self.columns if self.gaussians else ()
        return pack_sampling_network(self.network.parents, self.network.cpds, self.zero_probability, columns)


def create_solver(result: Result, megabytes: float) -> tuple[RowSolver, tuple[int, ...]]:
    """Return the solver of a model with its missingness indicators, and the variable of each indicator."""
    augmented = augment_network(result.network, result.missingness)
    return RowSolver(to_network(augmented, result.network), megabytes, result.variables), augmented.indicated


def _has_no_zeros(cpd: ConditionalDistribution) -> bool:
    if not isinstance(cpd, StructuredCPD):
        return bool(cpd.to_table().all())
    if cpd.link is Link.IDENTITY:
        return all((term.values > 0).all() for term in cpd.terms)
    return cpd.link is not Link.CUMULATIVE and all(np.isfinite(term.values).all() for term in cpd.terms)


def _find_distinct_rows(rows: EncodedRows, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of one row of each content, and each row's position among those."""
    keys = np.ascontiguousarray(rows.codes[observed if len(observed) else [0]].T)
    if len(numbers := rows.values[~np.isnan(rows.values).all(axis=1)]):
        keys = np.hstack([keys, np.ascontiguousarray(numbers.T).view(np.int32)])
    as_bytes = pa.Array.from_buffers(pa.binary(keys.shape[1] * 4), len(keys), [None, pa.py_buffer(keys)])
    encoded = as_bytes.dictionary_encode()
    inverse = encoded.indices.to_numpy()
    distinct_indices = np.empty(len(encoded.dictionary), np.int64)
    distinct_indices[inverse] = np.arange(len(inverse))
    return distinct_indices, inverse


def summarize_bins(weights: np.ndarray, column: ColumnEncoding, levels: np.ndarray) -> np.ndarray:
    """Return [3, row]: the mean and the quantiles at `levels` [2, row], given `weights` [bin, row]."""
    bin_values, row_indices = get_bin_values(column), np.arange(weights.shape[1])
    cumulative = weights.cumsum(axis=0)
    totals = np.maximum(cumulative[-1], 1e-300)
    # A matrix product could round a row differently depending on its position.
    lines = [sum(mean * line for mean, line in zip(bin_values.means, weights, strict=True)) / totals]
    for thresholds in levels * totals:
        bins = (cumulative[:-1] <= thresholds).sum(axis=0)
        excess = (cumulative[bins, row_indices] - thresholds) / np.maximum(weights[bins, row_indices], 1e-300)
        lines.append(bin_values.compute_quantiles(bins, 1 - excess))
    return np.array(lines)
