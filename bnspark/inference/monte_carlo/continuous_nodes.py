"""The samplers of variables with continuous CPDs."""

import math
from dataclasses import dataclass

import numpy as np

from bnspark.core.cpds.base import compute_log
from bnspark.core.cpds.continuous import ContinuousDistribution, ValueDistribution
from bnspark.inference.evidence import Interval
from bnspark.inference.monte_carlo.nodes import Node, Rows

_LEVEL_MARGIN = 2.0**-53  # The quantiles at 0 and 1 are infinite.
_MAX_SHARE = 0.8  # The rest covers modes that the fit has missed.
_MIN_SHARE = 0.05
_EM_ITERATIONS = 8


@dataclass
class ContinuousNode(Node):
    """A variable whose value is observed. The subclasses draw it."""

    variable: int
    cpd: ContinuousDistribution
    parents: tuple[int, ...]
    boundaries: np.ndarray

    def __post_init__(self) -> None:
        self.is_latent = type(self) is not ContinuousNode

    def sample_variable(self, rows: Rows, generator: np.random.Generator) -> np.ndarray | float:
        return self.compute_log_factors(rows)

    def score_rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        log_factors = self.compute_log_factors(rows)
        return log_factors, log_factors

    def compute_log_factors(self, rows: Rows) -> np.ndarray:
        return self._condition_on_parents(rows).compute_log_density(rows.values[self.variable])

    def compute_log_lookahead(self, rows: Rows) -> np.ndarray:
        return self.compute_log_factors(rows)

    def fit_proposal(self, rows: Rows, weights: np.ndarray) -> None:
        """The proposal has no parameters."""

    def _condition_on_parents(self, rows: Rows) -> ValueDistribution:
        states = [rows.states[parent] for parent in self.parents]
        return self.cpd.condition_on(states, list(map(rows.values.get, self.parents)))

    def _store_values(self, rows: Rows, values: np.ndarray) -> None:
        rows.values[self.variable] = values
        rows.states[self.variable] = np.searchsorted(self.boundaries, values, "right")


@dataclass
class TruncatedNode(ContinuousNode):
    """A variable with a range or soft evidence. The proposal is its CPD, truncated to `interval`."""

    interval: Interval
    log_likelihood: np.ndarray  # [state]

    def sample_variable(self, rows: Rows, generator: np.random.Generator) -> np.ndarray:
        distribution = self._condition_on_parents(rows)
        lower, upper = map(distribution.compute_cumulative, self.interval)
        levels = lower + (upper - lower) * generator.random(rows.row_count)
        values = distribution.compute_quantile(levels.clip(np.finfo(float).tiny, 1 - _LEVEL_MARGIN))
        self._store_values(rows, values.clip(self.interval.lower, np.nextafter(self.interval.upper, -np.inf)))
        return compute_log(upper - lower) + self.log_likelihood[rows.states[self.variable]]

    def score_rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        log_likelihoods = self.log_likelihood[rows.states[self.variable]]
        return self.compute_log_factors(rows), self.compute_log_lookahead(rows) + log_likelihoods

    def compute_log_factors(self, rows: Rows) -> np.ndarray:
        return super().compute_log_factors(rows) + self.log_likelihood[rows.states[self.variable]]

    def compute_log_lookahead(self, rows: Rows) -> np.ndarray:
        lower, upper = map(self._condition_on_parents(rows).compute_cumulative, self.interval)
        return np.broadcast_to(compute_log(upper - lower), rows.row_count)


@dataclass
class FreeNode(ContinuousNode):
    """A variable without evidence. The proposal mixes its CPD with a `share` of a logistic distribution.

    That distribution is fitted to the posterior, which can be much narrower than the CPD.
    """

    share: float = 0.0
    location: float = 0.0
    scale: float = 1.0

    def sample_variable(self, rows: Rows, generator: np.random.Generator) -> np.ndarray | float:
        distribution = self._condition_on_parents(rows)
        values = distribution.compute_quantile(np.maximum(generator.random(rows.row_count), _LEVEL_MARGIN))
        if not self.share:
            self._store_values(rows, values)
            return 0.0
        is_replaced = generator.random(rows.row_count) < self.share
        values[is_replaced] = generator.logistic(self.location, self.scale, is_replaced.sum())
        self._store_values(rows, values)
        return self._compute_log_ratios(distribution.compute_log_density(values), values)

    def score_rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        log_factors = self.compute_log_factors(rows)
        return log_factors, self._compute_log_ratios(log_factors, rows.values[self.variable])

    def compute_log_lookahead(self, rows: Rows) -> np.ndarray:
        return np.zeros(rows.row_count)

    def fit_proposal(self, rows: Rows, weights: np.ndarray) -> None:
        """Fit the mixture by expectation maximization, and keep it if its gain exceeds the noise."""
        values, log_densities = rows.values[self.variable], self.compute_log_factors(rows)
        memberships, previous = weights / 2, (self.share, self.location, self.scale)
        for _ in range(_EM_ITERATIONS):
            self.share = min(float(memberships.sum()), _MAX_SHARE)
            if self.share < _MIN_SHARE:
                break
            self.location = float(np.average(values, weights=memberships))
            variance = np.average((values - self.location) ** 2, weights=memberships)
            self.scale = math.sqrt(3 * variance) / math.pi
            if not self.scale > 0:
                self.share, self.location, self.scale = previous
                return
            log_ratios = self._compute_log_ratios(log_densities, values)
            memberships = weights * (1 - (1 - self.share) * np.exp(log_ratios)).clip(0)
        gain = -weights @ self._compute_log_ratios(log_densities, values)
        if self.share < _MIN_SHARE or gain < 4 * (weights @ weights):
            self.share = 0.0

    def _compute_log_ratios(self, log_densities: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return log(p / q)."""
        if not self.share:
            return np.zeros(len(values))
        distances = np.abs(values - self.location) / self.scale
        log_logistic = -distances - 2 * np.log1p(np.exp(-distances)) - math.log(self.scale)
        return -np.logaddexp(math.log1p(-self.share), math.log(self.share) + log_logistic - log_densities)
