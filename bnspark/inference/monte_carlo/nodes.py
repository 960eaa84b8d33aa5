"""The variables of a query as samplers: each proposes its state given its parents, and weighs the result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnspark.core.bin_values import BinValues
from bnspark.core.cpds.base import compute_log
from bnspark.inference.evidence import UNBOUNDED, Interval
from bnspark.inference.monte_carlo.kernels import BLOCK_ROWS, draw_states, fill_distributions
from bnspark.inference.packed_cpds import PackedCPDs

_PRIOR_COUNT = 2.0  # In effective samples. It keeps the tilt of a state that was rarely drawn unchanged.
_MIN_RELATIVE_TILT = (
    0.03  # Every state keeps about this fraction of its probability, which bounds the weights.
)
_MIN_STATE_CHI_SQUARE = 9.0
_MIN_CHI_SQUARE_RATIO = 1.5


class Rows(NamedTuple):
    states: np.ndarray  # int32 [variable, row]
    values: dict[int, np.ndarray]  # float64 [row], for the variables whose values matter

    @property
    def row_count(self) -> int:
        return self.states.shape[1]

    def select_rows(self, indices: np.ndarray) -> "Rows":
        values = {variable: column[indices] for variable, column in self.values.items()}
        return Rows(self.states.take(indices, axis=1), values)


class Node(ABC):
    """With the CPD p, the likelihood of the evidence L and the proposal q: factor = p L, weight = p L / q."""

    variable: int
    is_latent: bool  # False if the evidence leaves nothing to draw.

    @abstractmethod
    def sample_variable(self, rows: Rows, generator: np.random.Generator) -> np.ndarray | float:
        """Replace the variable in `rows` by a draw from the proposal, and return the log-weights."""

    @abstractmethod
    def score_rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-factors and the log-weights of the variable as it is in `rows`."""

    @abstractmethod
    def compute_log_factors(self, rows: Rows) -> np.ndarray:
        """Return the log-factors of the variable as it is in `rows`."""

    @abstractmethod
    def compute_log_lookahead(self, rows: Rows) -> np.ndarray:
        """Estimate log P(the evidence at and below the variable | its parents), up to a constant."""

    @abstractmethod
    def fit_proposal(self, rows: Rows, weights: np.ndarray) -> None:
        """Move the proposal toward the distribution of `rows` under `weights`, which sum to 1."""


@dataclass
class DiscreteNode(Node):
    """The proposal is proportional to p × `likelihood` × `tilt`, which stands for the evidence below."""

    variable: int
    is_latent: bool
    cpds: PackedCPDs
    likelihood: np.ndarray  # [state]
    bin_values: BinValues | None = None  # If set, a value is drawn within the state's bin and `interval`.
    interval: Interval = UNBOUNDED
    tilt: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.tilt = np.ones(len(self.likelihood))

    def compute_probabilities(self, rows: Rows) -> np.ndarray:
        """Return P(state | parents) as [row, state]."""
        out = np.empty((rows.row_count, max(len(self.tilt), 2)))
        fill_distributions(self.cpds, self.variable, rows.states, np.empty(BLOCK_ROWS, np.int64), out)
        return np.ascontiguousarray(out[:, : len(self.tilt)])

    def sample_variable(self, rows: Rows, generator: np.random.Generator) -> np.ndarray | float:
        if not self.is_latent:
            return self.compute_log_factors(rows)
        states, totals, weights = (
            rows.states[self.variable],
            np.empty(rows.row_count),
            self.likelihood * self.tilt,
        )
        draw_states(self.compute_probabilities(rows), weights, generator.random(len(states)), states, totals)
        if self.bin_values is not None:
            rows.values[self.variable] = self._draw_values(self.bin_values, states, generator)
        return 0.0 if (weights == 1).all() else compute_log(totals / self.tilt[states])

    def score_rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        probabilities, states = self.compute_probabilities(rows), rows.states[self.variable]
        log_factors = self._select_log_factors(probabilities, states)
        if not self.is_latent:
            return log_factors, log_factors
        totals = np.einsum("rs,s", probabilities, self.likelihood * self.tilt)
        return log_factors, compute_log(totals / self.tilt[states])

    def compute_log_factors(self, rows: Rows) -> np.ndarray:
        return self._select_log_factors(self.compute_probabilities(rows), rows.states[self.variable])

    def compute_log_lookahead(self, rows: Rows) -> np.ndarray:
        return compute_log(np.einsum("rs,s", self.compute_probabilities(rows), self.likelihood * self.tilt))

    def fit_proposal(self, rows: Rows, weights: np.ndarray) -> None:
        """Take one step of iterative scaling, shrunk to nothing where the misfit is within its noise."""
        proposal = self.compute_probabilities(rows) * self.likelihood
        prior = np.einsum("r,rs", weights, proposal)
        proposal *= self.tilt
        proposal /= np.maximum(proposal.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        effective_size = 1 / (weights @ weights)
        observed = effective_size * np.bincount(rows.states[self.variable], weights, len(self.tilt))
        expected = effective_size * np.einsum("r,rs", weights, proposal)
        chi_squares = (observed - expected) ** 2 / (expected + 1) + 1e-9
        noise = _MIN_CHI_SQUARE_RATIO * (expected / (expected + 1)).sum()
        step = 1 - np.minimum(noise / chi_squares.sum(), _MIN_STATE_CHI_SQUARE / chi_squares).clip(0, 1)
        tilt = self.tilt * np.maximum((observed + _PRIOR_COUNT) / (expected + _PRIOR_COUNT), 0.1) ** step
        self.tilt = np.maximum(tilt, _MIN_RELATIVE_TILT * (prior @ tilt) / prior.sum())

    def _select_log_factors(self, probabilities: np.ndarray, states: np.ndarray) -> np.ndarray:
        cells = np.arange(0, probabilities.size, len(self.tilt)) + states
        return compute_log(probabilities.take(cells) * self.likelihood[states])

    def _draw_values(
        self, bin_values: BinValues, states: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        bins, levels = np.minimum(states, len(bin_values.edges)), generator.random(len(states))
        if self.interval != UNBOUNDED:
            lower, upper = self.interval.compute_bin_levels(bin_values)[:, bins]
            levels = lower + levels * (upper - lower)
        return np.where(bins == states, bin_values.compute_quantiles(bins, levels), np.nan)


def enumerate_states(node: DiscreteNode, rows: Rows) -> Rows:
    """Return each row once for each state of `node`, which changes fastest. Values become the bins' means."""
    cardinality = len(node.likelihood)
    repeated = rows.select_rows(np.repeat(np.arange(rows.row_count), cardinality))
    states = repeated.states[node.variable] = np.tile(np.arange(cardinality), rows.row_count)
    if node.bin_values is not None:
        repeated.values[node.variable] = np.append(node.bin_values.means, np.nan).take(states, mode="clip")
    return repeated
