"""A regression of a continuous target on all other variables, for a network that predicts it poorly."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.gaussian import Effect, GaussianCPD
from bnspark.core.cpds.piecewise_linear import IDENTITY, PiecewiseLinear, round_knots
from bnspark.core.cpds.structured import Term
from bnspark.core.graph.dag import Reachability, get_markov_blanket
from bnspark.core.graph.records import Parents
from bnspark.core.network import Network
from bnspark.core.variables import MISSING, ColumnEncoding
from bnspark.inference.row_inference import RowScorer
from bnspark.inference.row_solver import EncodedRows, RowSolver
from bnspark.inference.row_values import list_numeric_variables
from bnspark.learning.continuous.cpd_fitting import compute_state_moments
from bnspark.learning.continuous.shapes import compute_negentropy, fit_normalizing_map
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.regression_terms import StepwiseRegression, TermKey
from bnspark.learning.cpds.search_space import SearchSpace
from bnspark.settings.inference import ROW_MEGABYTES
from bnspark.statistics.value_sample import SampleRequest
from bnspark.statistics.values import ValueSource, run_reducers

_SAMPLE_ROWS, _SAMPLE_CELLS = (1 << 14, 1 << 17), 1 << 22
_MIN_ROWS, _COMPARED_ROWS = 200, 4_000
_MAX_ERROR_RATIO = 0.98  # The regression's mean squared error, relative to the network's.
_MAX_KNOTS = 12
_PRIOR_ROWS = 30  # With the overall variance, in each group that has its own.


def regress_target(
    space: SearchSpace,
    graph: Parents,
    target: int,
    network: Network,
    variables: Sequence[ColumnEncoding],
    source: ValueSource,
) -> FittedFamily | None:
    """Return the target's family if it predicts better than `network`. It adds no cycle to `graph`."""
    codes, values = _draw_rows(source, variables, target)
    if codes.shape[1] < _MIN_ROWS or target not in values or not 0 < values[target].std() < math.inf:
        return None
    paths, allowed_arcs = Reachability(graph), space.constraints.allowed_arcs
    candidates = [v for v in range(len(graph)) if allowed_arcs[v, target] and not paths.has_path(target, v)]
    scales = {v: (np.nanmean(line), np.nanstd(line)) for v, line in values.items() if np.isfinite(line).any()}
    scales = {v: scale for v, scale in scales.items() if 0 < scale[1] < math.inf}
    standardized = {v: (values[v] - center) / deviation for v, (center, deviation) in scales.items()}
    knots = {
        v: (_select_knots(variables[v]) - center) / deviation for v, (center, deviation) in scales.items()
    }
    regression = StepwiseRegression(
        space, target, candidates, standardized[target], codes, standardized, knots
    )
    regression.select_terms()
    residuals = regression.estimate_new_residuals() * scales[target][1]
    blanket = sorted(get_markov_blanket(network.parents, target))
    compared = np.flatnonzero((codes[blanket] >= 0).all(axis=0))[:_COMPARED_ROWS]
    if len(compared) >= _MIN_ROWS:
        error = np.mean(residuals[compared] ** 2)
        compared_values = {variable: line[compared] for variable, line in values.items()}
        network_error = _compute_squared_error(
            network, variables, target, codes[:, compared], compared_values
        )
        if error > _MAX_ERROR_RATIO * network_error:
            return None
    gains = regression.compute_parent_gains()
    parents = tuple(
        sorted(gains.keys() | set(graph[target]).intersection(space.constraints.required_neighbors[target]))
    )
    cpd, log_densities = _create_cpd(regression, parents, variables, scales)
    bins = get_bin_values(variables[target])
    log_densities -= np.log(bins.bin_weights / bins.bin_weights.sum())[
        codes[target]
    ] + bins.compute_log_densities(values[target])
    bits = source.row_count / len(residuals) / math.log(2)
    strengths = tuple(gains.get(parent, 0.0) * bits for parent in parents)
    return FittedFamily(parents, cpd, float(log_densities.sum()) * bits, strengths)


def _select_knots(column: ColumnEncoding) -> np.ndarray:
    """Return some of the bin edges, which are no single row's value."""
    return np.unique(np.quantile(column.edges, np.linspace(0, 1, _MAX_KNOTS), method="nearest"))


def _draw_rows(
    source: ValueSource, variables: Sequence[ColumnEncoding], target: int
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Return the codes [variable, row] and the continuous values of rows in which the target is observed."""
    groups = [
        None
        if column.is_measurement and variable in source.extents
        else np.append(np.arange(len(column.states)), -1)
        for variable, column in enumerate(variables)
    ]
    request = SampleRequest(groups, int(np.clip(_SAMPLE_CELLS // len(variables), *_SAMPLE_ROWS)))
    sample = request.to_sample(run_reducers(source, [request], "sample for the target")[0], source)
    cells = sample.select_rows(np.isfinite(sample.cells[target]) & (sample.experiment != target)).cells
    values = {variable: cells[variable] for variable, states in enumerate(groups) if states is None}
    states = [
        np.searchsorted(variables[v].edges, line, "right") if v in values else line
        for v, line in enumerate(cells)
    ]
    return np.where(np.isnan(cells), MISSING, states).astype(np.int32), values


def _compute_squared_error(
    network: Network,
    variables: Sequence[ColumnEncoding],
    target: int,
    codes: np.ndarray,
    values: dict[int, np.ndarray],
) -> float:
    """Only cells outside the target's Markov blanket may be missing. Filling them spares summing them out."""
    numbers = [
        np.nan_to_num(values[variable], nan=get_bin_values(variables[variable]).means[0])
        if variable in values
        else np.full(codes.shape[1], np.nan)
        for variable in list_numeric_variables(variables)
    ]
    rows = EncodedRows(np.ascontiguousarray(codes.clip(0)), np.array(numbers), np.ones(len(codes), bool))
    means = RowScorer(RowSolver(network, ROW_MEGABYTES, variables), target).predict_target(rows).estimates[0]
    return float(np.mean((means - values[target]) ** 2))


def _create_cpd(
    regression: StepwiseRegression,
    parents: Sequence[int],
    variables: Sequence[ColumnEncoding],
    scales: dict[int, tuple[float, float]],
) -> tuple[GaussianCPD, np.ndarray]:
    """Return the CPD in the variables' own units, and its log-density in each sampled row."""
    columns, (center, deviation) = regression.space.columns, scales[regression.child]
    noise, variances = _fit_noise(regression, parents)
    noise = noise._replace(
        values=noise.values * deviation**2 + [center + deviation * regression.intercept, 0]
    )
    terms = [
        Term(columns.create_tree(key.columns, parents), np.outer(weights[:-1], [deviation, 0]))
        for key, weights in regression.weights.items()
        if key.form == "table"
    ]
    effects = []
    for parent in sorted({key.columns[0] for key in regression.weights if key.form != "table"}):
        function = _create_effect(regression, parent, *scales[parent])
        function = replace(function, values=function.values * deviation)
        effects.append(
            Effect(parents.index(parent), function, compute_state_moments(variables[parent], function))
        )
    bins, row_count = get_bin_values(variables[regression.child]), len(variances)
    rounding = bins.resolution / deviation * np.random.default_rng(0).uniform(-0.5, 0.5, row_count)
    residuals, residual_map = (regression.estimate_new_residuals() + rounding) / np.sqrt(variances), IDENTITY
    if compute_negentropy(residuals, row_count):
        residual_map = round_knots(fit_normalizing_map(residuals, row_count) or IDENTITY)
    cardinalities = [len(variables[parent].states) for parent in parents]
    cpd = GaussianCPD.from_parts(
        cardinalities, bins.boundaries.tolist(), [noise, *terms], effects, residual_map=residual_map
    )
    slopes = residual_map.compute_derivative(residuals) / np.sqrt(2 * np.pi * variances) / deviation
    return cpd, np.log(slopes) - residual_map(residuals) ** 2 / 2


def _create_effect(
    regression: StepwiseRegression, parent: int, center: float, deviation: float
) -> PiecewiseLinear:
    """Return the line plus the spline of `parent`. Beyond the outer knots only the line continues."""
    slope = regression.weights.get(TermKey("line", (parent,)), np.zeros(1))[0]
    knots, heights = np.array([0.0, 1.0]), np.zeros(2)
    if (spline := regression.weights.get(TermKey("spline", (parent,)))) is not None:
        inner = regression.knots[parent]
        knots, heights = np.array([inner[0] - 1, *inner, inner[-1] + 1]), np.pad(spline[:-1], 1, "edge")
    return PiecewiseLinear(center + deviation * knots, slope * knots + heights)


def _fit_noise(regression: StepwiseRegression, parents: Sequence[int]) -> tuple[Term, np.ndarray]:
    """Return the variance as a term, and in each row. It depends on the one parent that explains it best."""
    squares, columns = regression.estimate_new_residuals() ** 2, regression.space.columns
    overall = max(squares.mean(), 1e-9)
    best = Term(DecisionTree.from_groups([], []), np.array([[0, overall]])), np.full(len(squares), overall)
    # Heavy tails make differences of variance look more significant than they are.
    best_cost = len(squares) * math.log(overall) / 2
    cost_per_group = math.log(len(squares)) / 2 * max(np.var(squares) / (2 * overall**2), 1)
    for parent in parents:
        column, codes = columns.coarse_columns[parent], regression.codes[parent]
        group_count = columns.cardinalities[column]
        groups = np.where(codes < 0, group_count, columns.columns[column][1][codes])
        totals, counts = (np.bincount(groups, weights, group_count + 1) for weights in (squares, None))
        variances = (totals + _PRIOR_ROWS * overall) / (counts + _PRIOR_ROWS)
        if (cost := float(counts @ np.log(variances)) / 2 + group_count * cost_per_group) < best_cost:
            term = Term(columns.create_tree((column,), parents), np.outer(variances[:-1], [0, 1]))
            best, best_cost = (term, variances[groups]), cost
    return best
