"""The model classes that EM fits. Their parameters are unconstrained arrays, so that EM can extrapolate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnspark.temporal.state_space.kernels import (
    INITIAL,
    MOMENT_COUNT,
    TRANSITION,
    MarkovParameters,
    run_baum_welch,
    run_scalar_smoother,
)
from bnspark.temporal.state_space.readings import Readings, ReadingSummary

_PSEUDO_COUNT = 0.01
# The initial distribution shrinks toward that of all steps, as if this many series had started from it.
_INITIAL_PRIOR_WEIGHT = 10.0
_MIN_VARIANCE = 1e-9  # Of a standardized value.
_PERTURBATION_SHAPE = 2.0  # Of the gamma variates that scale a marginal.


class Link(NamedTuple):
    """What a variable gains from its parent, in nats, and the parameters that the arc adds."""

    gain: float
    parameter_count: int


@dataclass(frozen=True, eq=False)
class StateSpaceModel(ABC):
    cardinalities: Sequence[int]  # Of the observed variables.
    measurements: Sequence[int]  # The variable of each column of `Readings.scores`.
    resolutions: np.ndarray  # [measurement]: the step to which it is rounded, standardized.
    children: frozenset[int]  # The variables that depend on the state. The others are left out.

    @abstractmethod
    def draw_parameters(self, summary: ReadingSummary, random: np.random.Generator) -> np.ndarray:
        """Return a random start."""

    @abstractmethod
    def compute_statistics(self, parameters: np.ndarray, readings: Readings) -> np.ndarray:
        """The E-step. Return the statistics, times FIXED_POINT_SCALE."""

    @abstractmethod
    def maximize_likelihood(self, statistics: np.ndarray) -> np.ndarray:
        """The M-step. Return the parameters."""

    @abstractmethod
    def compute_links(self, statistics: np.ndarray) -> tuple[Link, dict[int, Link]]:
        """Return the link from the previous state, and that to each of `children`."""

    @property
    def min_variances(self) -> np.ndarray:
        """[measurement]. They keep a state from collapsing on a repeated value."""
        return np.maximum(self.resolutions**2 / 12, _MIN_VARIANCE)


@dataclass(frozen=True, eq=False)
class HiddenMarkovModel(StateSpaceModel):
    """The parameters have the layout of the statistics, with logarithms of probabilities and of variances."""

    state_count: int

    @cached_property
    def _bounds(self) -> np.ndarray:
        """The first row of each variable's table, then that of the measurements."""
        return TRANSITION + self.state_count + np.cumsum([0, *self.cardinalities])

    def get_transition(self, rows: np.ndarray) -> np.ndarray:
        """Return [previous state, state] of the parameters or the statistics `rows`."""
        return rows[TRANSITION : self._bounds[0]]

    def get_table(self, rows: np.ndarray, variable: int) -> np.ndarray:
        """Return [state, state of `variable`]."""
        return rows[self._bounds[variable] : self._bounds[variable + 1]].T

    def get_normals(self, rows: np.ndarray) -> np.ndarray:
        """Return [3, measurement, state]. The parameters are: unused, the mean and the log-variance."""
        return rows[self._bounds[-1] :].reshape(-1, 3, self.state_count).transpose(1, 0, 2)

    def draw_parameters(self, summary: ReadingSummary, random: np.random.Generator) -> np.ndarray:
        count, sample = self.state_count, summary.sample
        parameters = np.zeros((self._bounds[-1] + 3 * len(self.measurements), count))
        persistence = random.choice([0.0, 4.0, 4.0]) * count * np.eye(count)
        self.get_transition(parameters)[:] = np.log(
            random.gamma(_PERTURBATION_SHAPE, size=(count, count)) + persistence
        )
        for variable, counts in enumerate(summary.state_counts):
            factors = random.gamma(_PERTURBATION_SHAPE, size=(count, len(counts)))
            self.get_table(parameters, variable)[:] = np.log((counts + 1) * factors)
        distances = np.ones(len(sample.scores))
        for state in range(count):  # As in k-means++, each mean is a step that is far from the earlier means.
            step = random.choice(len(distances), p=distances / distances.sum())
            self.get_normals(parameters)[1, :, state] = mean = np.nan_to_num(sample.scores[step])
            squares = np.nansum((sample.scores - mean) ** 2, axis=1) + _MIN_VARIANCE
            distances = np.minimum(distances, squares) if state else squares
        self.get_normals(parameters)[2] = -math.log(count)
        return parameters

    def compute_statistics(self, parameters: np.ndarray, readings: Readings) -> np.ndarray:
        log_tables = np.zeros(parameters.shape)
        for variable in self.children.difference(self.measurements):
            self.get_table(log_tables, variable)[:] = _normalize_logs(self.get_table(parameters, variable))
        _, means, log_variances = self.get_normals(parameters)
        normals = np.stack([-(log_variances + math.log(math.tau)) / 2, means, np.exp(-log_variances) / 2], 1)
        normals[~np.isin(self.measurements, list(self.children))] = 0
        model = MarkovParameters(
            np.exp(_normalize_logs(parameters[INITIAL])),
            np.exp(_normalize_logs(self.get_transition(parameters))),
            self._bounds - self._bounds[0],
            log_tables[self._bounds[0] : self._bounds[-1]],
            np.ascontiguousarray(normals),
        )
        work, totals = (
            np.empty((2, np.diff(readings.bounds).max(), self.state_count)),
            np.zeros(parameters.shape),
        )
        run_baum_welch(readings, model, work, np.zeros(parameters.shape), totals)
        return totals

    def maximize_likelihood(self, statistics: np.ndarray) -> np.ndarray:
        parameters = np.log(statistics.clip(0) + _PSEUDO_COUNT)
        occupancy = statistics[INITIAL : self._bounds[0]].sum(axis=0) + _PSEUDO_COUNT
        parameters[INITIAL] = np.log(
            statistics[INITIAL] + _INITIAL_PRIOR_WEIGHT * occupancy / occupancy.sum()
        )
        for variable in self.measurements:
            self.get_table(parameters, variable)[:] = 0
        means, variances = self._fit_normals(self.get_normals(statistics))
        self.get_normals(parameters)[:] = np.zeros(means.shape), means, np.log(variances)
        parameters[0] = 0
        return parameters

    def compute_links(self, statistics: np.ndarray) -> tuple[Link, dict[int, Link]]:
        links = {
            variable: _compute_table_link(self.get_table(statistics, variable)) for variable in self.children
        }
        moments = self.get_normals(statistics)
        ratios = self._fit_normals(moments.sum(axis=2, keepdims=True))[1] / self._fit_normals(moments)[1]
        for variable, gain in zip(
            self.measurements, (moments[0] * np.log(ratios)).sum(axis=1) / 2, strict=True
        ):
            if variable in links:
                links[variable] = Link(float(gain), 2 * (self.state_count - 1))
        return _compute_table_link(self.get_transition(statistics)), links

    def _fit_normals(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and the variances. A state without steps gets the standard normal."""
        counts = moments[0] + _MIN_VARIANCE
        means = moments[1] / counts
        return means, np.maximum(
            (moments[2] + _MIN_VARIANCE) / counts - means**2, self.min_variances[:, None]
        )


@dataclass(frozen=True, eq=False)
class LinearModel(StateSpaceModel):
    """The parameters have a row for each row of the statistics: the intercept, slope and log-variance."""

    def draw_parameters(self, summary: ReadingSummary, random: np.random.Generator) -> np.ndarray:
        parameters, persistence = (
            np.zeros((TRANSITION + 1 + len(self.measurements), 3)),
            random.uniform(0.5, 1),
        )
        parameters[TRANSITION, 1:] = persistence, math.log(1 - persistence**2)
        parameters[TRANSITION + 1 :, 1] = random.normal(size=len(self.measurements))
        parameters[TRANSITION + 1 :, 2] = random.uniform(-3, 0, len(self.measurements))
        return parameters

    def compute_statistics(self, parameters: np.ndarray, readings: Readings) -> np.ndarray:
        equations = np.column_stack([parameters[:, :2], np.exp(parameters[:, 2])])
        equations[TRANSITION + 1 :, 2][~np.isin(self.measurements, list(self.children))] = np.inf
        totals, work = np.zeros((len(equations), MOMENT_COUNT)), np.empty((2, np.diff(readings.bounds).max()))
        run_scalar_smoother(readings, equations, work, np.zeros(totals.shape), totals)
        return totals

    def maximize_likelihood(self, statistics: np.ndarray) -> np.ndarray:
        moments, pooled = statistics.copy(), statistics[INITIAL] + statistics[TRANSITION]
        moments[INITIAL, [0, 3, 4]] += _INITIAL_PRIOR_WEIGHT * pooled[[0, 3, 4]] / pooled[0]
        intercepts, slopes, variances = self._fit_lines(moments)
        return np.column_stack([intercepts, slopes, np.log(variances)])

    def compute_links(self, statistics: np.ndarray) -> tuple[Link, dict[int, Link]]:
        marginal_variances = self._fit_lines(statistics * [1, 0, 0, 1, 1, 0])[2]
        gains = statistics[:, 0] * np.log(marginal_variances / self._fit_lines(statistics)[2]) / 2
        links = zip(self.measurements, gains[TRANSITION + 1 :].tolist(), strict=True)
        return Link(float(gains[TRANSITION]), 1), {
            variable: Link(gain, 1) for variable, gain in links if variable in self.children
        }

    def _fit_lines(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the intercept, the slope and the residual variance of y on x, for each row of `moments`."""
        x, x_square, y, y_square, product = moments.T[1:] / moments[:, 0].clip(_MIN_VARIANCE)
        slopes = (product - x * y) / (x_square - x * x).clip(_MIN_VARIANCE)
        minimums = np.append([_MIN_VARIANCE] * (TRANSITION + 1), self.min_variances)
        return y - slopes * x, slopes, np.maximum(y_square - y * y - slopes * (product - x * y), minimums)


def _normalize_logs(logs: np.ndarray) -> np.ndarray:
    return logs - np.logaddexp.reduce(logs, axis=-1, keepdims=True)


def _compute_table_link(counts: np.ndarray) -> Link:
    counts = counts + _MIN_VARIANCE
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / counts.sum()
    return Link(float((counts * np.log(counts / expected)).sum()), (len(counts) - 1) * (counts.shape[1] - 1))
