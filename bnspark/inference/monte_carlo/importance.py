"""Importance sampling whose proposal is adapted to the evidence, in the manner of EPIS-BN and AIS-BN."""

from collections.abc import Iterable, Mapping

import numpy as np

from bnspark.core.graph.dag import Graph
from bnspark.inference.evidence import Evidence
from bnspark.inference.factors import compute_log_sum_exp
from bnspark.inference.monte_carlo.nodes import DiscreteNode, Node, Rows, enumerate_states

_LOOKAHEAD_ROWS = 16
_MIN_RELATIVE_MESSAGE = 0.1  # A message estimated from few rows must not rule out a state.
_PILOT_ROWS = 2048
_MAX_PILOT_ROUNDS = 8
_MIN_ADAPTATION_SIZE = 128  # The effective sample size to which the weights of a pilot round are tempered.
SUFFICIENT_EFFICIENCY = 0.4
_MIN_ROUND_GAIN = 1.25
_MIN_RESAMPLED_ROWS = 128
_COPIES_PER_EFFECTIVE_ROW = 2.5


class ImportanceSampler:
    """Draws weighted rows from `nodes`, which are in topological order."""

    def __init__(self, nodes: Mapping[int, Node], children: Graph, evidence: Evidence) -> None:
        self.nodes = nodes
        self.evidence = evidence
        self.variable_count = len(children)
        self.children = {
            variable: [nodes[child] for child in children[variable] if child in nodes] for variable in nodes
        }
        # The variables that have evidence at or below them. Only they contribute to the weights.
        self.weighted: set[int] = set()
        for variable, node in reversed(list(nodes.items())):
            has_evidence = variable in evidence.hard or variable in evidence.soft
            if has_evidence or (node.is_latent and self.list_weighted_children(variable)):
                self.weighted.add(variable)
        self.adaptable = [
            node
            for variable, node in nodes.items()
            if node.is_latent and self.list_weighted_children(variable)
        ]

    def list_weighted_children(self, variable: int) -> list[Node]:
        return [child for child in self.children[variable] if child.variable in self.weighted]

    def has_drawn_value(self, variable: int) -> bool:
        """Return whether the sampler draws the variable's value as well as its state."""
        node = self.nodes.get(variable)
        if node is None or not node.is_latent:
            return False
        return not isinstance(node, DiscreteNode) or node.bin_values is not None

    def draw_rows(self, row_count: int, generator: np.random.Generator) -> tuple[Rows, np.ndarray]:
        """Draw the `weighted` variables. The exponentials of the log-weights have the mean P(evidence)."""
        values = {variable: np.full(row_count, value) for variable, value in self.evidence.values.items()}
        rows = Rows(np.zeros((self.variable_count, row_count), np.int32), values)
        for variable, state in (*self.evidence.hard.items(), *self.evidence.interventions.items()):
            rows.states[variable] = state
        log_weights = np.zeros(row_count)
        for variable, node in self.nodes.items():
            if variable in self.weighted:
                log_weights += node.sample_variable(rows, generator)
        return rows, log_weights

    def complete_rows(self, rows: Rows, generator: np.random.Generator) -> None:
        """Draw the variables that `draw_rows` leaves out, in place."""
        for variable, node in self.nodes.items():
            if variable not in self.weighted:
                node.sample_variable(rows, generator)

    def compute_log_weights(self, rows: Rows) -> np.ndarray:
        """Return the log-weights that `draw_rows` would give to `rows`."""
        scores = (self.nodes[variable].score_rows(rows)[1] for variable in sorted(self.weighted))
        return sum(scores, np.zeros(rows.row_count))

    def fit_proposal(self, generator: np.random.Generator) -> float:
        """Pass the evidence upward, then refine the proposal on pilot samples while that pays.

        Returns the effective fraction of the first pilot sample, which tells how far the proposal has moved.
        """
        if not self.adaptable:
            return 1.0
        self.propagate_lookahead(generator)
        sizes = [0.0]
        for _ in range(_MAX_PILOT_ROUNDS):
            rows, log_weights = self.draw_rows(_PILOT_ROWS, generator)
            sizes.append(compute_effective_size(log_weights))
            if sizes[-1] > SUFFICIENT_EFFICIENCY * _PILOT_ROWS:
                break
            if sizes[-1]:
                weights = _compute_tempered_weights(log_weights)
                for node in self.adaptable:
                    node.fit_proposal(rows, weights)
            if _MIN_ADAPTATION_SIZE < sizes[-1] < _MIN_ROUND_GAIN * sizes[-2]:
                break
        return sizes[1] / _PILOT_ROWS

    def compute_log_blanket(self, node: DiscreteNode, rows: Rows) -> np.ndarray:
        """Return log P(state of `node`, the rest of the row) as [row, state], up to a constant per row."""
        with np.errstate(divide="ignore"):
            log_joint = np.log(node.compute_probabilities(rows) * node.likelihood)
        if children := self.children[node.variable]:
            alternatives = enumerate_states(node, rows)
            log_joint += sum_log_factors(children, alternatives).reshape(log_joint.shape)
        return log_joint

    def propagate_lookahead(self, generator: np.random.Generator) -> None:
        """Set each tilt to the product of the children's messages, with their other parents sampled."""
        rows, _ = self.draw_rows(_LOOKAHEAD_ROWS, generator)
        for node in reversed(self.adaptable):
            if not isinstance(node, DiscreteNode):
                continue
            alternatives, prior = enumerate_states(node, rows), node.compute_probabilities(rows).mean(axis=0)
            log_tilt = np.zeros(len(prior))
            for child in self.list_weighted_children(node.variable):
                log_message = compute_log_sum_exp(
                    child.compute_log_lookahead(alternatives).reshape(-1, len(prior))
                )
                if log_message.max() > -np.inf:
                    message = np.exp(log_message - log_message.max())
                    log_tilt += np.log(message + _MIN_RELATIVE_MESSAGE * max(prior @ message, 1e-9))
            node.tilt = np.exp(np.maximum(log_tilt - log_tilt.max(), -200))


def sum_log_factors(nodes: Iterable[Node], rows: Rows) -> np.ndarray:
    return sum((node.compute_log_factors(rows) for node in nodes), np.zeros(rows.row_count))


def compute_effective_size(log_weights: np.ndarray) -> float:
    """Return Kish's effective sample size, which is 0 if every weight is."""
    if log_weights.max() == -np.inf:
        return 0.0
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights**2).sum())


def resample_rows(log_weights: np.ndarray, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and the log-weights of a smaller, equivalent sample, by systematic resampling.

    Rows of negligible weight are then never completed, and a heavy row is completed several times.
    """
    size = compute_effective_size(log_weights)
    count = max(_MIN_RESAMPLED_ROWS, int(_COPIES_PER_EFFECTIVE_ROW * size))
    if count >= len(log_weights):
        return np.arange(len(log_weights)), log_weights
    if not size:
        return np.zeros(1, int), log_weights[:1]
    cumulative = np.exp(log_weights - log_weights.max()).cumsum()
    indices = np.searchsorted(
        cumulative, (np.arange(1, count + 1) - generator.random()) / count * cumulative[-1]
    )
    return indices, np.full(count, log_weights.max() + np.log(cumulative[-1] / count))


def _compute_tempered_weights(log_weights: np.ndarray) -> np.ndarray:
    """Return the normalized weights, to a power at which the effective size suffices for adaptation."""
    power = 1.0
    while power > 1e-9 and compute_effective_size(power * log_weights) < _MIN_ADAPTATION_SIZE:
        power *= 0.8
    weights = np.exp(power * (log_weights - log_weights.max()))
    return weights / weights.sum()
