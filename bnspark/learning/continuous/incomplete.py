"""Numeric variables with missing cells.

If the table is jointly normal, EM estimates its whole covariance matrix, and the search runs on that. Any
other table is searched over bins by structural EM. Regressions on the rows that have a whole family then
remove the arcs that only made up for what bins hide.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import chdtri

from bnspark.core.graph.records import Parents
from bnspark.core.parallel import map_parallel
from bnspark.learning.continuous.family_fits import compute_verified_cost
from bnspark.learning.continuous.linear_scores import RIDGE, LinearScores, MomentKey
from bnspark.learning.continuous.sample_model import NumericTable, SampleModel
from bnspark.learning.continuous.sample_scores import score_complete_rows
from bnspark.learning.continuous.sample_tests import find_gaussian_variables
from bnspark.learning.continuous.shapes import compute_negentropy
from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints
from bnspark.learning.structure.scores.local_score import LocalScore
from bnspark.statistics.incomplete.normal_moments import ExpectedMomentRequest
from bnspark.statistics.moments import Feature, Moments
from bnspark.statistics.requests import pad_lists
from bnspark.statistics.value_sample import RowSample

_MAX_SAMPLE_ITERATIONS, _MAX_PASSES = 60, 12
_TOLERANCE = 0.2  # Of the standard error of a correlation.
_MAX_NEGENTROPY = 0.05  # Of the observed values. Selective missingness distorts a normal column a little.
_CURVE_COUNT, _FAMILYWISE_ALPHA, _MAX_NONLINEAR_SHARE = 3, 1e-4, 0.001  # The share is of a residual variance.
MIN_COMPLETE_SHARE = 0.1  # Of the sample, for the test of a family's arcs.


class _IncompleteLinearScores(LinearScores):
    """Scores from the expected moments. The bootstrap draws half-samples from a Wishart distribution."""

    def compute_moments(self, needed: Mapping[MomentKey, Sequence[int]]) -> list[Moments]:
        factor, counts, halves = _compute_cholesky_factor(self.total.covariances[0]), self.total.counts, []
        for key in needed:
            generator = np.random.default_rng([self.statistics.seed, key.selection.replicate or 0])
            # Bartlett's decomposition.
            root = np.tril(generator.standard_normal(factor.shape), -1)
            root += np.diag(np.sqrt(generator.chisquare(np.maximum(counts[0] - np.arange(len(root)), 1))))
            covariance = (factor @ root) @ (factor @ root).T / counts[0]
            halves.append(self.total._replace(counts=counts / 2, covariances=covariance[None]))
        return halves


@dataclass
class _SampleBlock:
    """The sample as a `ValueBlock`."""

    cells: np.ndarray
    row_count: int
    key: int = 0
    weights: np.ndarray | None = None
    experiment: np.ndarray | None = None

    def read_values(self, variable: int) -> np.ndarray:
        return self.cells[variable]

    def read_codes(self, variable: int) -> np.ndarray:
        return self.cells[variable].astype(np.int32)


def fit_incomplete_normal(
    table: NumericTable, sample: RowSample, is_forced: bool, conditioned: Collection[int] = ()
) -> LinearScores | None:
    """Return the scores of a numeric table by EM, or None unless it is jointly normal or `is_forced`.

    The variables in `conditioned` may have any distribution, if the others are normal given them.
    """
    is_observed = ~np.isnan(sample.cells)
    observed = [cells[mask] for cells, mask in zip(sample.cells, is_observed, strict=True)]
    if table.intervened or not all(len(values) and np.ptp(values) for values in observed):
        return None
    if not (is_forced or conditioned) and any(
        _is_far_from_normal(table, variable, values) for variable, values in enumerate(observed)
    ):
        return None
    statistics, variables = table.statistics, range(len(observed))
    plain = statistics.create_request([Feature(variable) for variable in variables])
    centers = plain.scaling[0]
    means, variances = np.array([(values.mean(), values.var()) for values in observed]).T
    start = Moments(np.ones(1), (means - centers)[None], np.diag(variances)[None], centers)
    request = ExpectedMomentRequest(plain.features, plain.extents, plain.total_weight, model=start)

    block = _SampleBlock(sample.cells, sample.row_count)
    request = _run_em(
        request, lambda step: step.to_moments(step.add_block(None, block)), _MAX_SAMPLE_ITERATIONS
    )
    if not is_forced:
        completed = _draw_missing_cells(sample, request)
        if conditioned:
            if not _is_conditionally_normal(table, completed, is_observed, conditioned):
                return None
        elif len(find_gaussian_variables(SampleModel(table, completed, variables))) < len(variables):
            return None
    if sample.row_count < table.row_count or plain.has_sampling_weights:
        request = replace(request, row_count=plain.row_count)
        request = _run_em(
            request, lambda step: statistics.compute_moments([step], "expected moments")[0], _MAX_PASSES
        )

    scores = _IncompleteLinearScores(statistics, variables, table.intervened, request.model)
    # An arc is informed by the rows that have both ends, and less so by those that lack other parents.
    shares = is_observed.astype(np.float32) @ is_observed.T.astype(np.float32) / sample.row_count
    scores.inflation = 1 / (np.maximum(shares, 1e-9) * is_observed.mean() ** 3)
    return scores


def prune_binned_graph(
    table: NumericTable,
    sample: RowSample,
    graph: Parents,
    score: LocalScore,
    constraints: StructureConstraints,
) -> Parents:
    """Return `graph` without the arcs that a regression on the other parents' values makes redundant."""
    prune = partial(_prune_parents, table, sample, score, constraints)
    return tuple(map_parallel(prune, list(enumerate(graph))))


def _prune_parents(
    table: NumericTable,
    sample: RowSample,
    score: LocalScore,
    constraints: StructureConstraints,
    family: tuple[int, tuple[int, ...]],
) -> tuple[int, ...]:
    child, parents = family
    if max((child, *parents)) >= len(table.columns) or table.measurements.isdisjoint(parents):
        return parents
    scores = score_complete_rows(table, sample, (child, *parents), score)
    if scores is None or scores.mask.sum() < MIN_COMPLETE_SHARE * sample.row_count:
        return parents
    cost = compute_verified_cost(scores, child, parents)
    cost = min(cost, scores.compute_table_costs(pad_lists([(child, *parents)]), np.array([cost]))[0])
    while len(parents) > 1:
        subsets = [
            tuple(parent for parent in parents if parent != removed)
            for removed in parents
            if not constraints.is_edge_required(child, removed)
        ]
        costs = [compute_verified_cost(scores, child, subset) for subset in subsets]
        if min(costs, default=math.inf) >= min(cost, 0):
            break
        cost, parents = min(zip(costs, subsets, strict=True))
    return parents


def _is_far_from_normal(table: NumericTable, variable: int, values: np.ndarray) -> bool:
    rounding = table.columns[variable].resolution * np.random.default_rng(0).random(len(values))
    return compute_negentropy(values + rounding, len(values)) > _MAX_NEGENTROPY


def _is_conditionally_normal(
    table: NumericTable, completed: RowSample, is_observed: np.ndarray, conditioned: Collection[int]
) -> bool:
    """Return whether each other variable's linear residual is normal, and follows no curve of a variable."""
    cells = completed.cells - completed.cells.mean(axis=1, keepdims=True)
    cells /= cells.std(axis=1, keepdims=True)
    children = np.setdiff1d(range(len(cells)), list(conditioned))
    residuals = np.linalg.pinv(cells @ cells.T, hermitian=True)[children] @ cells
    residuals /= np.maximum(residuals.std(axis=1, keepdims=True), 1e-300)
    if any(
        compute_negentropy(values[is_observed[child]], is_observed[child].sum()) > _MAX_NEGENTROPY
        for child, values in zip(children, residuals, strict=True)
    ):
        return False
    max_statistic = chdtri(_CURVE_COUNT, _FAMILYWISE_ALPHA / (len(cells) * len(children)))
    max_share = max(max_statistic / completed.effective_count, _MAX_NONLINEAR_SHARE)
    for values in cells:
        bounded = np.arcsinh(values)
        basis, _ = np.linalg.qr(np.column_stack([bounded**0, values, bounded, bounded**2, np.abs(bounded)]))
        if (np.square(residuals @ basis[:, -_CURVE_COUNT:]).sum(axis=1) > max_share * len(values)).any():
            return False
    return True


def _run_em(
    request: ExpectedMomentRequest,
    compute_moments: Callable[[ExpectedMomentRequest], Moments],
    max_iterations: int,
) -> ExpectedMomentRequest:
    """Return the request whose model has converged, in the coordinates in which it is standard normal."""
    for _ in range(max_iterations):
        previous, request = request.model, replace(request, model=compute_moments(request))
        covariance = request.model.covariances[0]
        whitening = np.linalg.inv(_compute_cholesky_factor(covariance, 1e-4))
        change = np.abs(whitening @ (covariance - previous.covariances[0]) @ whitening.T).max()
        if change * math.sqrt(request.model.counts[0]) < _TOLERANCE:
            break
    return request


def _draw_missing_cells(sample: RowSample, request: ExpectedMomentRequest) -> RowSample:
    """A draw is the conditional mean, plus the error of that mean on a simulated row with the same mask."""
    model = request.model
    noise = _compute_cholesky_factor(model.covariances[0]) @ np.random.default_rng(0).standard_normal(
        sample.cells.shape
    )
    simulated = (model.centers + model.means[0])[:, None] + noise
    errors = simulated - request.fill_cells(np.where(np.isnan(sample.cells), np.nan, simulated))
    return replace(sample, cells=request.fill_cells(sample.cells) + errors)


def _compute_cholesky_factor(covariance: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
    return np.linalg.cholesky(covariance + ridge * np.diag(covariance.diagonal()))
