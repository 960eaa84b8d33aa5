"""The requests and the results of inference over series."""

from dataclasses import dataclass

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.continuous import ValueDistribution
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.row_solver import summarize_bins
from bnspark.settings.inference import INTERVAL_LEVEL
from bnspark.settings.temporal import SAMPLE_COUNT
from bnspark.temporal.template import Template
from bnspark.temporal.timeline import Timeline

MEAN, DEVIATION, LOWER, UPPER = range(4)  # The lines of `Marginals.summaries`.
_BISECTION_COUNT = 40


@dataclass(frozen=True)
class Request:
    is_smoothing: bool = False  # Whether the later steps are evidence as well.
    needs_likelihood: bool = False
    is_drawing: bool = False  # Whether each marginal is a point mass at a draw from the joint posterior.
    interval_level: float = INTERVAL_LEVEL
    sample_count: int = SAMPLE_COUNT
    seed: int = 0

    @property
    def levels(self) -> tuple[float, float]:
        return (1 - self.interval_level) / 2, (1 + self.interval_level) / 2


class Marginals:
    """The posterior of one variable at each of the ascending `positions`. It is NaN until it is stored."""

    def __init__(self, column: ColumnEncoding, positions: np.ndarray) -> None:
        self.column, self.positions = column, positions
        self.probabilities = np.full((len(positions), len(column.states)), np.nan)
        self.summaries = np.zeros((4, len(positions)))  # Only of a continuous variable.
        self.standard_errors = np.zeros((2, len(positions)))  # The largest of a probability; of the mean.
        self.is_sampled = np.zeros(len(positions), bool)

    def store_points(self, positions: np.ndarray, states: np.ndarray, values: np.ndarray) -> None:
        """Store point masses."""
        indices = np.searchsorted(self.positions, positions)
        self.probabilities[indices] = states[:, None] == np.arange(len(self.column.states))
        self.summaries[:, indices] = values, np.zeros(len(values)), values, values

    def store_states(self, positions: np.ndarray, probabilities: np.ndarray, request: Request) -> None:
        """Store `probabilities` [position, state]. Values follow the column's distribution in each bin."""
        indices = np.searchsorted(self.positions, positions)
        self.probabilities[indices] = probabilities
        if self.column.is_continuous:
            bins = get_bin_values(self.column)
            weights = probabilities[:, : len(bins.means)].T
            mean, lower, upper = summarize_bins(weights, self.column, np.array(request.levels)[:, None])
            squares = bins.variances[:, None] + (bins.means[:, None] - mean) ** 2
            variance = (weights * squares).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
            self.summaries[:, indices] = mean, np.sqrt(variance), lower, upper

    def store_mixtures(
        self,
        positions: np.ndarray,
        parts: ValueDistribution,
        weights: np.ndarray,
        counts: np.ndarray,
        request: Request,
    ) -> None:
        """Store mixtures. Each position has `counts` consecutive `parts`, whose `weights` sum to 1."""
        indices, starts = np.searchsorted(self.positions, positions), np.cumsum(counts) - counts

        def compute_average(terms: np.ndarray) -> np.ndarray:
            return np.add.reduceat(weights * terms, starts)

        def find_quantile(level: float) -> np.ndarray:
            quantiles = np.broadcast_to(parts.compute_quantile(level), weights.shape)
            low, high = np.minimum.reduceat(quantiles, starts), np.maximum.reduceat(quantiles, starts)
            for _ in range(_BISECTION_COUNT * (len(weights) > len(counts))):
                middle = (low + high) / 2
                is_below = compute_average(parts.compute_cumulative(np.repeat(middle, counts))) < level
                low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
            return (low + high) / 2

        cumulative = [
            compute_average(parts.compute_cumulative(end)) for end in get_bin_values(self.column).boundaries
        ]
        bounds = np.array([np.zeros(len(counts)), *cumulative, np.ones(len(counts))])
        self.probabilities[indices] = np.diff(bounds, axis=0).T.clip(0)
        means, variances = parts.compute_moments()
        mean = compute_average(means)
        deviation = np.sqrt(compute_average(variances + (means - np.repeat(mean, counts)) ** 2))
        self.summaries[:, indices] = mean, deviation, *map(find_quantile, request.levels)

    def copy_from(self, other: "Marginals", indices: np.ndarray, other_indices: np.ndarray | slice) -> None:
        """Replace the posteriors at `indices` by those of `other` at `other_indices`."""
        self.probabilities[indices] = other.probabilities[other_indices]
        self.summaries[:, indices] = other.summaries[:, other_indices]
        self.standard_errors[:, indices] = other.standard_errors[:, other_indices]
        self.is_sampled[indices] = other.is_sampled[other_indices]


class Posteriors:
    """The marginals of the requested variables, and log P(observed cells | earlier steps) by position."""

    def __init__(self, template: Template, timeline: Timeline, is_requested: dict[int, np.ndarray]) -> None:
        self.log_likelihoods, self.likelihood_errors = np.zeros((2, len(timeline)))
        self.marginals: dict[int, Marginals] = {}
        for variable, mask in is_requested.items():
            self.marginals[variable] = Marginals(template.variables[variable], np.flatnonzero(mask))
            observed = np.flatnonzero(mask & (timeline.codes[variable] >= 0))
            self.marginals[variable].store_points(
                observed, timeline.codes[variable, observed], timeline.get_values(variable, observed)
            )
