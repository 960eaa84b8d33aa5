"""Fit the continuous CPDs of a graph to all rows, and compare each with a table over bins as densities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bnspark.core.bin_values import BinValues, get_bin_values
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.gaussian import Effect, GaussianCPD, compute_normal_bin_moments
from bnspark.core.cpds.piecewise_linear import IDENTITY, PiecewiseLinear, round_knots
from bnspark.core.cpds.structured import Term
from bnspark.core.cpds.transformed_normal import TransformedNormal
from bnspark.core.graph.records import Parents
from bnspark.core.parallel import map_parallel
from bnspark.core.sufficient_statistics import MOMENT_FIELDS
from bnspark.core.variables import ColumnEncoding
from bnspark.learning.continuous.conditional_regression import (
    ConditionalRegression,
    fit_conditional_regression,
)
from bnspark.learning.continuous.designs import FamilyDesign, select_design
from bnspark.learning.continuous.linear_scores import LinearScores
from bnspark.learning.continuous.regression import Penalty
from bnspark.learning.continuous.sample_model import NumericTable, SampleModel
from bnspark.learning.continuous.sample_scores import MAX_CONDITION_STATES, SampleScores, score_complete_rows
from bnspark.learning.continuous.shapes import compute_negentropy, fit_normalizing_map
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.structure.scores.local_score import LocalScore
from bnspark.statistics.moments import Feature, Moments
from bnspark.statistics.requests import RowSelection, pad_lists
from bnspark.statistics.value_sample import RowSample

_BIN_LEVELS = (np.arange(32) + 0.5) / 32
_MIN_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False)
class ContinuousFitter:
    table: NumericTable
    score: LocalScore
    max_cells: int
    is_forced: bool  # Whether every measurement gets a conditional linear Gaussian CPD.
    sample: RowSample | None
    linear: LinearScores | None = None
    sample_model: SampleModel | None = None  # Of all variables, if no cell is missing.
    is_series: bool = False

    @property
    def bits_per_parameter(self) -> float:
        return Penalty.from_score(self.score, self.table.row_count).per_parameter

    def fit_families(self, graph: Parents) -> dict[int, FittedFamily]:
        """Return the family of each variable that a continuous CPD describes best."""
        children = sorted(self.table.measurements)
        designs = map_parallel(lambda child: self._select_design(child, graph[child]), children)
        moments = self._compute_moments([design for design in designs if design])
        families = map_parallel(lambda item: self._fit_family(*item), list(moments.items()))
        return {design.child: family for design, family in zip(moments, families, strict=True) if family}

    def _select_design(self, child: int, parents: tuple[int, ...]) -> FamilyDesign | None:
        table = self.table
        conditions = tuple(parent for parent in parents if parent not in table.measurements)
        is_latent = max(parents, default=0) >= len(table.columns)
        if is_latent or math.prod(table.cardinalities[list(conditions)].tolist()) > MAX_CONDITION_STATES:
            return None
        if self.is_forced or self.sample is None or self._is_linear(child, *parents):
            numeric = (child, *(parent for parent in parents if parent in table.measurements))
            return FamilyDesign(parents, tuple(map(Feature, numeric)), conditions)
        if model := self.sample_model:
            scores: SampleScores | None = SampleScores.from_model(model, self.score, child)
        else:
            scores = score_complete_rows(table, self.sample, (child, *parents), self.score)
        return select_design(scores, child, parents) if scores else None

    def _is_linear(self, *variables: int) -> bool:
        return self.linear is not None and bool(self.linear.is_linear[list(variables)].all())

    def _compute_moments(self, designs: list[FamilyDesign]) -> dict[FamilyDesign, Moments]:
        members = {design: [variable for variable, _ in design.features] for design in designs}
        linear = [design for design in designs if not design.scores and self._is_linear(*members[design])]
        moments = []
        if self.linear:
            moments = self.linear.get_family_moments(
                [(members[design], design.conditions) for design in linear]
            )
        others, statistics = [design for design in designs if design not in linear], self.table.statistics
        requests = [
            statistics.create_request(
                design.features, design.conditions, RowSelection(self.table.intervened & {design.child})
            )
            for design in others
        ]
        moments += statistics.compute_moments(requests, "continuous distributions")
        return dict(zip((*linear, *others), moments, strict=True))

    def _fit_family(self, design: FamilyDesign, moments: Moments) -> FittedFamily | None:
        shape = self.table.cardinalities[list(design.conditions)].tolist()
        regression = fit_conditional_regression(
            moments, shape, None if self.is_forced else self.bits_per_parameter
        )
        cpd, scores = self._create_cpd(design, moments, regression), design.scores
        bins, pooled = get_bin_values(self.table.columns[design.child]), moments.merge_groups()
        if not pooled.counts[0]:
            return None
        # The function of each effect has its center subtracted.
        centers = np.append(moments.centers[0], np.zeros(len(cpd.effects)))
        statistics = dict(zip(MOMENT_FIELDS, moments._replace(centers=centers), strict=True))
        if (
            scores is None or not design.parents
        ):  # The child is normal, which saves the parameters of its bins.
            marginal = fit_conditional_regression(pooled.select_features(np.zeros(1, int)), (), None)
            saving = (regression.log_likelihood - marginal.log_likelihood) / math.log(2)
            saving += self.bits_per_parameter * (len(bins.lows) - 1 - regression.parameter_count)
            return FittedFamily(design.parents, cpd, saving, statistics=statistics)

        cpd, gain = self._fit_residual_shape(design, scores, cpd)
        functions = (cpd.transform, cpd.residual_map, *(effect.function for effect in cpd.effects))
        parameter_count = (
            regression.parameter_count + sum(not function.is_linear for function in functions) * 6
        )
        cost = self.bits_per_parameter * (parameter_count - len(bins.edges)) - scores.row_count * gain
        family = pad_lists([(design.child, *design.parents)])
        table_cost = scores.compute_table_costs(family, np.array([np.inf]))[0]
        table_cost -= len(design.parents) * (scores.penalty.per_arc + scores.misfit_cost)
        if cost >= table_cost and math.prod(self.table.cardinalities[family[0]].tolist()) <= self.max_cells:
            return None
        saving = pooled.counts[0] * gain - self.bits_per_parameter * (parameter_count - len(bins.edges))
        return FittedFamily(design.parents, cpd, float(saving), statistics=statistics)

    def _create_cpd(
        self, design: FamilyDesign, moments: Moments, regression: ConditionalRegression
    ) -> GaussianCPD:
        columns, shape = self.table.columns, self.table.cardinalities[list(design.conditions)].tolist()
        axes = tuple(map(design.parents.index, design.conditions))
        groups = [self.table.statistics.state_groups[v][: len(columns[v].states)] for v in design.conditions]
        noise = np.column_stack([regression.intercepts + moments.centers[0], regression.variances])
        effects = []
        for index, (parent, function) in enumerate(design.features[1:], 1):
            center, slopes = moments.centers[index], regression.slopes[:, index - 1]
            # A line starts at the center, so that a large mean does not cancel against the intercept.
            knots = (
                np.array([center, center + max(abs(center), 1)]) if function is IDENTITY else function.knots
            )
            centered = PiecewiseLinear(knots, (knots if function is IDENTITY else function.values) - center)
            effect = Effect(
                design.parents.index(parent), centered, self._compute_state_moments(parent, centered)
            )
            if len(slopes) == 1:
                effects.append(effect._replace(slopes=np.array(slopes[0])))
            else:
                effects.append(
                    effect._replace(slopes=slopes.reshape(shape)[np.ix_(*groups)], condition_axes=axes)
                )
        return GaussianCPD.from_parts(
            [len(columns[parent].states) for parent in design.parents],
            get_bin_values(columns[design.child]).boundaries.tolist(),
            [Term(DecisionTree.from_groups(axes, groups), noise)],
            effects,
            design.features[0].function,
        )

    def _compute_state_moments(self, parent: int, function: PiecewiseLinear) -> np.ndarray:
        """Return the mean and the variance of `function` within each bin of `parent`."""
        bins = get_bin_values(self.table.columns[parent])
        if function.is_linear and self.linear and self._is_linear(parent) and not self.is_forced:
            total, index = self.linear.total, self.linear.variables.index(parent)
            mean, deviation = total.centers[index] + total.means[0, index], self.linear.scales[parent]
            means, variances = compute_normal_bin_moments(bins.boundaries.tolist(), mean, deviation).T
            return np.column_stack([function(means), variances * function.slopes[0] ** 2])
        return compute_state_moments(self.table.columns[parent], function)

    def _fit_residual_shape(
        self, design: FamilyDesign, scores: SampleScores, cpd: GaussianCPD
    ) -> tuple[GaussianCPD, float]:
        """Return `cpd` with the shape of its residuals, and its saving over the bins in bits per row."""
        cells = {v: scores.model.sample.cells[v][scores.mask] for v in (design.child, *design.parents)}
        states = [self._find_fine_states(parent, cells) for parent in design.parents]
        distribution = cpd.condition_on(states, [cells[parent] for parent in design.parents])
        bins, values = get_bin_values(self.table.columns[design.child]), cells[design.child]
        unrounded = values + bins.resolution * np.random.default_rng(0).uniform(-0.5, 0.5, len(values))
        residuals = (cpd.transform(unrounded) - distribution.location) / distribution.scale
        if residuals.std() > 0.1 and compute_negentropy(residuals, scores.row_count):
            cpd = replace(
                cpd, residual_map=round_knots(fit_normalizing_map(residuals, scores.row_count) or IDENTITY)
            )
            distribution = replace(distribution, residual_map=cpd.residual_map)
        gains = _compute_log_densities(distribution, values, bins.resolution)
        gains -= self.table.compute_marginal_log_densities(design.child, values)
        gain = float(gains.mean())
        # A table also gains from the values that are common within a bin, which improves no forecast.
        if self.is_series and len(bins.edges):
            gain = max(gain, _compute_bin_gain(distribution, values, bins))
        return cpd, gain / math.log(2)

    def _find_fine_states(self, variable: int, cells: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return a state of each row's coarse state. A continuous CPD reads no more of a known value."""
        if variable in self.table.measurements:
            return np.zeros(len(cells[variable]), np.intp)
        groups = self.table.statistics.state_groups[variable]
        return np.searchsorted(groups[groups >= 0], cells[variable])


def compute_state_moments(column: ColumnEncoding, function: PiecewiseLinear) -> np.ndarray:
    """Return the mean and the variance of `function` within each bin, under the column's stored values."""
    bins = get_bin_values(column)
    if function.is_linear:
        return np.column_stack([function(bins.means), bins.variances * function.slopes[0] ** 2])
    values = function(bins.compute_quantiles(np.arange(len(bins.edges) + 1)[:, None], _BIN_LEVELS))
    return np.column_stack([values.mean(axis=1), values.var(axis=1)])


def _compute_log_densities(
    distribution: TransformedNormal, values: np.ndarray, resolution: float
) -> np.ndarray:
    """Return log-densities on the scale of `BinValues`: a rounded value stands for its interval."""
    if not resolution:
        return np.maximum(distribution.compute_log_density(values), np.log(_MIN_PROBABILITY / values.std()))
    upper, lower = (distribution.compute_cumulative(values + side * resolution / 2) for side in (1, -1))
    return np.log(np.maximum(upper - lower, _MIN_PROBABILITY) / resolution)


def _compute_bin_gain(distribution: TransformedNormal, values: np.ndarray, bins: BinValues) -> float:
    """Return the nats per row that `distribution` saves on the bins of `values`, against the marginal."""
    states = bins.find_bins(values)
    upper, lower = (
        distribution.compute_cumulative(bins.boundaries.take(states - side, mode="clip")) for side in (0, 1)
    )
    probabilities = np.where(states < len(bins.edges), upper, 1) - np.where(states > 0, lower, 0)
    shares = bins.bin_weights / bins.bin_weights.sum()
    return float(np.log(np.maximum(probabilities, _MIN_PROBABILITY) / shares[states]).mean())
