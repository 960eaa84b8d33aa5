"""Conditional independence tests: the G² test, or a threshold on the mutual information I(X;Y|Z)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri

from bnspark.jit import compile_kernel, compile_subroutine
from bnspark.learning.structure.families import count_members, get_last_two
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.table_axes import arrange_axes
from bnspark.statistics.hash_table import hash_children, hash_variable_sets, mark_first_occurrences
from bnspark.statistics.requests import stack_padded
from bnspark.statistics.scheduler import Halves, StatisticsRequest, Task

DEFAULT_ALPHA = 0.001
# A conditional test with fewer rows per degree of freedom is inconclusive.
MIN_ROWS_PER_DEGREE_OF_FREEDOM = 5

TEST_RESULT_DTYPE = np.dtype(
    [
        ("information", np.float64),  # Bits.
        ("statistic", np.float64),
        ("degrees_of_freedom", np.int64),
        ("nonzero_cell_count", np.int64),
        ("p_value", np.float64),
        ("conclusive", np.bool_),
        ("independent", np.bool_),
    ]
)


@dataclass(frozen=True)
class IndependenceTester:
    scorer: FamilyScorer  # Caches the scores of each tested table, so that later steps do not count it again.
    alpha: float = DEFAULT_ALPHA
    epsilon: float | None = None  # A threshold in bits that replaces the G² test.

    def run_tests(self, tests: np.ndarray, purpose: str) -> Task[np.ndarray]:
        """Return a TEST_RESULT_DTYPE record for each test (Z..., X, Y).

        A test excludes the data rows in which X or Y was intervened on.
        """
        context = self.scorer.context
        if context.measurements is None:
            return (yield from self._run_table_tests(tests, purpose))
        results, has_values = (
            np.zeros(len(tests), TEST_RESULT_DTYPE),
            context.is_measurement[tests].any(axis=1),
        )
        results[~has_values] = yield from self._run_table_tests(tests[~has_values], purpose)
        statistic, dof, row_counts = context.measurements.compute_test_statistics(tests[has_values])
        results[has_values] = self._create_results(statistic, dof, row_counts, dof > 0)
        return results

    def compute_critical_value(self, dof: np.ndarray) -> np.ndarray:
        """Return the G² above which a test with at most `dof` degrees of freedom finds a dependence."""
        if self.epsilon is None:
            return chdtri(np.maximum(dof, 1), self.alpha)
        return np.full(len(dof), self.epsilon * 2 * math.log(2) * self.scorer.context.row_count)

    def _run_table_tests(self, tests: np.ndarray, purpose: str) -> Task[np.ndarray]:
        context = self.scorer.context
        x, y = get_last_two(tests)
        x_cardinality, y_cardinality = context.cardinalities[x], context.cardinalities[y]
        statistic, dof, row_counts, nonzero_counts = (
            np.zeros(len(tests)),
            *np.zeros((3, len(tests)), np.int64),
        )
        excluded_interventions = np.sort(
            np.column_stack([context.intervention_index[x], context.intervention_index[y]]), axis=1
        )

        # Tests over the same variables share one table, and read it along different axes.
        keys = hash_variable_sets(tests, context.variable_count) + hash_children(
            excluded_interventions, context.variable_count
        ).sum(axis=1)
        distinct = np.flatnonzero(mark_first_occurrences(keys))
        key_order = np.argsort(keys[distinct])
        table_indices = key_order[np.searchsorted(keys[distinct][key_order], keys)]
        tables = arrange_axes(context, stack_padded([tests[distinct]]))
        table_exclusions = excluded_interventions[distinct]

        def process_counts(
            table_slice: slice, cells: np.ndarray, offsets: np.ndarray, halves: Halves
        ) -> None:
            self.scorer.cache_table_scores(
                tables[table_slice], table_exclusions[table_slice], cells, offsets, halves
            )
            test_indices = np.flatnonzero(
                (table_indices >= table_slice.start) & (table_indices < table_slice.stop)
            )
            table = table_indices[test_indices]
            table_nonzero_counts = np.add.reduceat(
                cells[offsets[0] : offsets[-1]] > 0, offsets[:-1] - offsets[0]
            )
            nonzero_counts[test_indices] = table_nonzero_counts[table - table_slice.start]
            axes = np.column_stack([(tables[table] == v[test_indices, None]).argmax(axis=1) for v in (x, y)])
            layout = context.cardinalities[tables[table]], axes, offsets[table - table_slice.start]
            statistic[test_indices], dof[test_indices], row_counts[test_indices] = _compute_g_squared(
                cells, *layout
            )
            if halves is not None:
                first_half, second_half = (_compute_g_squared(half, *layout)[0] for half in halves)
                statistic[test_indices] += (first_half - second_half) * _compute_noise_scale(
                    statistic[test_indices], dof[test_indices]
                )

        if len(tests):
            yield StatisticsRequest(purpose, tables, table_exclusions, process_counts)
        has_enough_rows = row_counts >= compute_min_row_count(
            context.count_cells(tests), x_cardinality, y_cardinality
        )
        # Zero degrees of freedom mean that Z determines X or Y.
        is_conclusive = (count_members(tests) == 2) | (has_enough_rows & (dof > 0))
        results = self._create_results(statistic, dof, row_counts, is_conclusive)
        results["nonzero_cell_count"] = nonzero_counts
        return results

    def _create_results(
        self, statistic: np.ndarray, dof: np.ndarray, row_counts: np.ndarray, is_conclusive: np.ndarray
    ) -> np.ndarray:
        results = np.zeros(len(statistic), TEST_RESULT_DTYPE)
        results["statistic"] = statistic.clip(0)
        results["degrees_of_freedom"] = dof
        results["information"] = results["statistic"] / (2 * math.log(2) * np.maximum(row_counts, 1))
        results["p_value"] = _compute_tail_probability(statistic, dof)
        results["conclusive"] = is_conclusive
        if self.epsilon is None:
            results["independent"] = results["conclusive"] & (results["p_value"] > self.alpha)
        else:
            results["independent"] = results["conclusive"] & (results["information"] <= self.epsilon)
        return results


def compute_p_value(counts: np.ndarray) -> float:
    """Run the G² test on one table with the axes (Z..., X, Y)."""
    shapes, axes = np.array([counts.shape]), np.array([[counts.ndim - 2, counts.ndim - 1]])
    statistic, dof, _ = _compute_g_squared(counts.flatten(), shapes, axes, np.zeros(1, np.int64))
    return float(_compute_tail_probability(statistic, dof)[0])


def _compute_tail_probability(statistic: np.ndarray, dof: np.ndarray) -> np.ndarray:
    return np.where(dof > 0, chdtrc(np.maximum(dof, 1), statistic.clip(0)), 1)


def compute_min_row_count(
    cell_counts: np.ndarray, x_cardinality: np.ndarray, y_cardinality: np.ndarray
) -> np.ndarray:
    """Return the row count that each conditional test needs to be conclusive."""
    return (
        MIN_ROWS_PER_DEGREE_OF_FREEDOM
        * cell_counts
        / (x_cardinality * y_cardinality)
        * (x_cardinality - 1)
        * (y_cardinality - 1)
    )


def _compute_noise_scale(statistic: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """Return the factor on the difference in G² between two half-samples, whose variance is 4·G².

    Between independent samples, G² with d degrees of freedom has variance 4·E[G²] - 2d, and E[G²] >= d.
    """
    return np.sqrt(1 - dof / (2 * np.maximum(statistic, dof).clip(1)))


def _compute_g_squared(
    cells: np.ndarray, shapes: np.ndarray, axes: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the statistic, the degrees of freedom and the row count of each test."""
    statistic, dof, row_counts = np.zeros(len(starts)), *np.zeros((2, len(starts)), np.int64)
    _accumulate_g_squared(shapes, axes, cells, starts, statistic, dof, row_counts)
    return statistic, dof, row_counts


@compile_kernel
def _accumulate_g_squared(
    shapes: np.ndarray,
    axes: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    statistic: np.ndarray,
    dof: np.ndarray,
    row_counts: np.ndarray,
) -> None:
    """Accumulate G² = 2 Σ N_xyz ln(N_xyz N_z / N_xz N_yz) for each test.

    Each stratum z adds (observed states of X - 1)(observed states of Y - 1) degrees of freedom.
    """
    margins = np.empty(2, np.int64)
    for test in range(len(starts)):
        # X and Y are interchangeable, so X is the earlier axis, and the table is [·, x, ·, y, ·].
        x_axis, y_axis = min(axes[test, 0], axes[test, 1]), max(axes[test, 0], axes[test, 1])
        x_cardinality, y_cardinality = shapes[test, x_axis], shapes[test, y_axis]
        cell_count = x_stride = y_stride = 1
        for axis in range(shapes.shape[1] - 1, -1, -1):
            x_stride = cell_count if axis == x_axis else x_stride
            y_stride = cell_count if axis == y_axis else y_stride
            cell_count *= shapes[test, axis]
        if x_cardinality + y_cardinality > len(margins):
            margins = np.empty(x_cardinality + y_cardinality, np.int64)
        for outer in range(starts[test], starts[test] + cell_count, x_stride * x_cardinality):
            for middle in range(outer, outer + x_stride, y_stride * y_cardinality):
                for offset in range(middle, middle + y_stride):
                    log_ratio, stratum_dof, row_count = _compute_stratum_statistic(
                        cells, offset, x_cardinality, x_stride, y_cardinality, y_stride, margins
                    )
                    statistic[test] += 2 * log_ratio
                    dof[test] += stratum_dof
                    row_counts[test] += row_count


@compile_subroutine
def _compute_stratum_statistic(
    cells: np.ndarray,
    offset: int,
    x_cardinality: int,
    x_stride: int,
    y_cardinality: int,
    y_stride: int,
    margins: np.ndarray,
) -> tuple[float, int, int]:
    """Return G² / 2, the degrees of freedom and the row count of the stratum that starts at `offset`."""
    for state in range(x_cardinality + y_cardinality):
        margins[state] = 0
    row_count = x_observed = y_observed = 0
    for x in range(x_cardinality):
        for y in range(y_cardinality):
            count = cells[offset + x * x_stride + y * y_stride]
            if count:
                x_observed += margins[x] == 0
                y_observed += margins[x_cardinality + y] == 0
                margins[x] += count
                margins[x_cardinality + y] += count
                row_count += count
    if x_observed < 2 or y_observed < 2:
        return 0.0, 0, row_count
    log_ratio = 0.0
    for x in range(x_cardinality):
        for y in range(y_cardinality):
            count = cells[offset + x * x_stride + y * y_stride]
            if count:
                log_ratio += count * math.log(
                    float(count) * row_count / (float(margins[x]) * margins[x_cardinality + y])
                )
    return log_ratio, (x_observed - 1) * (y_observed - 1), row_count
