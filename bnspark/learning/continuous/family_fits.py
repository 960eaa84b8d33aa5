"""Fits of single families to the sampled rows, which are more exact than the scores from a covariance matrix.

A numeric child may gain interactions, a variance that depends on the parents, and a residual that is not
normal. A discrete child gets a multinomial logistic regression, and so does the event that a numeric child
has its spike's value. Each addition must pay for its parameters.
"""

import math
from collections.abc import Sequence
from copy import copy
from itertools import combinations
from typing import Self

import numpy as np

from bnspark.learning.continuous.regression import PREDICTOR_START, solve_normal_equations
from bnspark.learning.continuous.sample_scores import MIN_NONLINEAR_RESIDUAL, SampleScores
from bnspark.learning.continuous.shapes import compute_negentropy, get_normal_scores

_MAX_JOINT_STATES = 32
_MAX_INTERACTIONS = 64
_MIN_ROWS_PER_PREDICTOR = 10
_NEWTON_ROWS = 4096
_MAX_NEWTON_STEPS = 8


class AdditiveFit:
    """The least-squares fit of a child on its parents' predictors, at the level that costs least."""

    def __init__(self, scores: SampleScores, child: int, parents: Sequence[int]) -> None:
        self.scores, self.child, self.parents, self.row_count = scores, child, parents, scores.row_count
        model, self._rows = scores.model, slice(None) if scores.mask.all() else scores.mask
        self.costs = scores.compute_additive_costs(np.array([[child, *parents]]))[0]  # [level, response]
        self.level = int(self.costs.min(axis=1).argmin())
        self.widths = [model.features[parent].widths[self.level] for parent in parents]
        blocks = [
            model.features[parent].predictors[:width]
            for parent, width in zip(parents, self.widths, strict=True)
        ]
        self.design = self.select_rows(np.concatenate(blocks))
        starts = model.layout[list(parents), PREDICTOR_START]
        columns = np.concatenate(
            [start + np.arange(width) for start, width in zip(starts, self.widths, strict=True)]
        )
        self.covariance = scores.covariance[np.ix_(columns, columns)]

    def restrict_rows(self, mask: np.ndarray) -> Self:
        """Return the fit to those of its rows that are in `mask`, which covers the sample."""
        fit, design = copy(self), self.design.compress(mask[self._rows], axis=1)
        fit._rows, fit.row_count = (
            self.scores.mask & mask,
            self.row_count * design.shape[1] / self.design.shape[1],
        )
        fit.design = design - design.sum(axis=1, keepdims=True) / max(design.shape[1], 1)
        fit.covariance = (fit.design @ fit.design.T).astype(float) / max(design.shape[1], 1)
        fit.covariance += 1e-4 * np.eye(len(design))  # It covers single-precision error.
        return fit

    def select_rows(self, features: np.ndarray) -> np.ndarray:
        """Return the `features` [feature, row] in the rows of the fit, with mean 0."""
        if isinstance(self._rows, slice):
            return features
        selected = features.compress(self._rows, axis=1)
        return selected - selected.mean(axis=1, keepdims=True)

    def compute_coefficients(self, responses: np.ndarray) -> np.ndarray:
        """Return the coefficients [predictor, response]."""
        products = (self.design @ responses.T).astype(float) / responses.shape[1]
        return solve_normal_equations(self.covariance, products).astype(np.float32)

    def compute_components(self, coefficients: np.ndarray) -> list[np.ndarray]:
        """Return each parent's share of the fitted values of one response."""
        bounds = np.cumsum(self.widths)[:-1]
        return list(map(np.matmul, np.split(coefficients, bounds), np.split(self.design, bounds)))

    def select_response(self) -> tuple[int, np.ndarray, np.ndarray]:
        """Return the best response given the shape of its residuals, with its coefficients and residuals."""
        responses, row_count = (
            self.select_rows(self.scores.model.features[self.child].responses),
            self.scores.row_count,
        )
        coefficients = self.compute_coefficients(responses)
        residuals = responses - coefficients.T @ self.design
        costs = self.costs[self.level, : len(responses)].copy()
        for index, values in enumerate(residuals):
            if values.var() > MIN_NONLINEAR_RESIDUAL:
                costs[index] -= row_count * compute_negentropy(values, row_count) / math.log(2)
        best = int(costs.argmin())
        return best, coefficients[:, best], residuals[best]


def compute_verified_cost(scores: SampleScores, child: int, parents: Sequence[int]) -> float:
    """Return the cost of the best regression of `child`, on the scale of `SampleScores`, or infinity."""
    fit = AdditiveFit(scores, child, parents)
    if np.isinf(fit.costs.min()) or not len(fit.design):
        return float(fit.costs.min())
    if child not in scores.model.table.measurements:
        return _fit_classes(fit, scores.model.states[child])
    if (spike_rows := scores.model.features[child].spike_rows) is not None:
        return _fit_classes(fit, spike_rows) + _fit_other_rows(fit.restrict_rows(~spike_rows))
    response, coefficients, residuals = fit.select_response()
    return float(fit.costs[fit.level, response]) + _refine_regression(fit, coefficients, residuals)


def _fit_other_rows(fit: AdditiveFit) -> float:
    """Return the cost of the rows outside the child's spike, by a regression of their normal scores."""
    if fit.row_count < _MIN_ROWS_PER_PREDICTOR * len(fit.design):
        return 0.0
    response = np.empty((1, fit.design.shape[1]), np.float32)
    order = np.argsort(fit.select_rows(fit.scores.model.features[fit.child].responses)[0])
    response[0, order] = get_normal_scores(len(order))
    coefficients = fit.compute_coefficients(response)[:, 0]
    residuals = response[0] - coefficients @ fit.design
    cost = fit.row_count * math.log2(max(residuals.var() / response.var(), MIN_NONLINEAR_RESIDUAL)) / 2
    cost += fit.scores.penalty.per_parameter * len(fit.design)
    return min(cost + _refine_regression(fit, coefficients, residuals), 0.0)


def _refine_regression(fit: AdditiveFit, coefficients: np.ndarray, residuals: np.ndarray) -> float:
    """Return the change in cost from interactions, a varying deviation and the shape of the noise."""
    cost, scores = 0.0, fit.scores
    if residuals.var() <= MIN_NONLINEAR_RESIDUAL:
        return cost
    bits_per_nat, per_parameter = fit.row_count / math.log(2), scores.penalty.per_parameter
    factor = _create_joint_indicators(fit)
    interactions = _create_interactions(fit, fit.compute_components(coefficients), factor)
    interactions = _filter_features(fit, interactions, residuals)
    if len(interactions):
        reduced = residuals - _compute_projection(np.concatenate([fit.design, interactions]), residuals)
        share = max(reduced.var(), MIN_NONLINEAR_RESIDUAL) / residuals.var()
        if (change := bits_per_nat * math.log(share) / 2 + per_parameter * len(interactions)) < 0:
            cost, residuals = cost + change, reduced

    changes = [-bits_per_nat * compute_negentropy(residuals, fit.row_count)]
    numeric = [parent for parent in fit.parents if parent in scores.model.table.measurements]
    predictors = [fit.select_rows(scores.model.features[parent].predictors[:4]) for parent in numeric]
    magnitudes = np.log(np.abs(residuals) + np.float32(0.05) * residuals.std())
    design = _filter_features(fit, np.concatenate([factor, *predictors]), magnitudes - magnitudes.mean())
    if len(design):
        log_scales = _compute_projection(design, magnitudes - magnitudes.mean())
        ratios = np.abs(residuals) * np.exp(-log_scales)
        log_scales += _compute_projection(design, np.minimum(ratios / ratios.mean() - 1, 6))
        standardized = residuals * np.exp(-log_scales)
        nats = log_scales.mean() + math.log(standardized.std() / residuals.std())
        nats -= compute_negentropy(standardized, fit.row_count)
        changes.append(bits_per_nat * float(nats) + per_parameter * len(design))
    return cost + min(changes)


def _create_joint_indicators(fit: AdditiveFit) -> np.ndarray:
    """Return features for the joint states of the discrete parents, or their main effects if too many."""
    model = fit.scores.model
    features = fit.design[:0]
    for parent in fit.parents:
        if parent not in model.table.measurements:
            indicators = fit.select_rows(model.features[parent].predictors)
            is_joint = (len(features) + 1) * (len(indicators) + 1) <= _MAX_JOINT_STATES
            products = _multiply_pairs(features if is_joint else features[:0], indicators)
            features = np.concatenate([features, indicators, products])
    return features


def _create_interactions(fit: AdditiveFit, components: list[np.ndarray], factor: np.ndarray) -> np.ndarray:
    """Return products of pairs of numeric parents, and of each with the discrete parents' `factor`."""
    model, summaries = fit.scores.model, []
    for parent, component, width in zip(fit.parents, components, fit.widths, strict=True):
        if parent in model.table.measurements:
            line = fit.select_rows(model.features[parent].predictors[:1])
            summaries.append(np.vstack([line, component / (component.std() or 1)]) if width > 1 else line)
    interactions = [factor[: len(factor) * (len(fit.parents) - len(summaries) > 1)]]
    for first, second in combinations([factor, *summaries], 2):
        if sum(map(len, interactions)) + len(first) * len(second) <= _MAX_INTERACTIONS:
            interactions.append(_multiply_pairs(first, second))
    return np.concatenate(interactions)


def _multiply_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    products = (first[:, None] * second).reshape(-1, first.shape[1])
    products -= products.mean(axis=1, keepdims=True)
    return products


def _filter_features(fit: AdditiveFit, features: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Return `features` if one of them correlates with `response` beyond its penalty, and otherwise none."""
    squares = np.maximum(np.einsum("ij,ij->i", features, features) * (response @ response), 1e-30)
    bits = fit.row_count * (features @ response) ** 2 / squares / (2 * math.log(2))
    return features if bits.max(initial=0) > 2 * fit.scores.penalty.per_parameter else features[:0]


def _compute_projection(design: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Return the least-squares fit of a response with mean 0. The ridge covers single-precision error."""
    gram = (design @ design.T).astype(float)
    gram[np.diag_indices_from(gram)] += 1e-5 * gram.diagonal() + 1e-9
    return np.linalg.solve(gram, design @ response).astype(np.float32) @ design


def _fit_classes(fit: AdditiveFit, states: np.ndarray) -> float:
    scores = fit.scores
    _, classes, counts = np.unique(states[scores.mask], return_inverse=True, return_counts=True)
    shares = counts / counts.sum()
    entropy = -float(shares @ np.log(shares))
    design = np.vstack([np.ones(len(classes), np.float32), fit.design])
    loss = _fit_softmax(design, classes, shares, 0.5 / scores.row_count) if len(counts) > 1 else 0.0
    cost = scores.row_count * (loss - entropy) / math.log(2)
    cost += scores.penalty.per_parameter * len(fit.design) * (len(counts) - 1)
    return cost + len(fit.parents) * (scores.penalty.per_arc + scores.misfit_cost)


def _fit_softmax(design: np.ndarray, classes: np.ndarray, shares: np.ndarray, tolerance: float) -> float:
    """Return the log-loss in nats after Newton steps, whose Hessian comes from the first rows."""
    free_count, (width, row_count) = len(shares) - 1, design.shape
    targets = (classes == np.arange(1, len(shares))[:, None]).astype(np.float32)
    target_products = (targets @ design.T).astype(float) / row_count

    def evaluate(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = weights.astype(np.float32) @ design
        shift = np.maximum(logits.max(axis=0), 0)
        exponentials = np.exp(np.maximum(logits - shift, -60))
        totals = exponentials.sum(axis=0) + np.exp(np.maximum(-shift, -60))
        normalizer = (np.log(totals) + shift).mean(dtype=float)
        return float(normalizer - np.vdot(weights, target_products)), exponentials / totals

    weights = np.zeros((free_count, width))
    weights[:, 0] = np.log(shares[1:] / shares[0])
    loss, probabilities = evaluate(weights)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient = target_products - probabilities @ design.T / row_count
        step = np.linalg.solve(_estimate_hessian(design, probabilities), gradient.ravel()).reshape(
            weights.shape
        )
        for _ in range(4):
            new_loss, new_probabilities = evaluate(weights + step)
            if new_loss < loss:
                break
            step /= 3
        improvement = loss - new_loss
        if improvement > 0:
            weights, loss, probabilities = weights + step, new_loss, new_probabilities
        if improvement < 20 * tolerance:
            break
    return loss


def _estimate_hessian(design: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the Hessian of the log-loss on the first rows, with a ridge for rare features."""
    design, probabilities = design[:, :_NEWTON_ROWS], probabilities[:, :_NEWTON_ROWS]
    width, row_count = design.shape
    weighted = (probabilities[:, None] * design).reshape(-1, row_count)
    hessian = -(weighted @ weighted.T).astype(float)
    for index, block in enumerate(np.split(weighted @ design.T, len(probabilities))):
        hessian[index * width : (index + 1) * width, index * width : (index + 1) * width] += block
    return (hessian + np.eye(len(hessian))) / row_count
