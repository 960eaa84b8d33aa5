"""The interface of inference engines."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from math import log
from typing import NamedTuple, Self

import numpy as np

from bnspark.core.network import Network
from bnspark.errors import BnsparkError
from bnspark.inference.evidence import Evidence


class Posterior(NamedTuple):
    """A joint distribution, with one axis for each target."""

    probabilities: np.ndarray
    standard_error: np.ndarray | None = None  # None if the probabilities are exact.
    replicates: np.ndarray | None = None  # Of an estimate: `probabilities` without each part of the sample.
    summary: np.ndarray | None = None  # Of one continuous variable. See `summaries`.
    summary_error: np.ndarray | None = None


class NoClosedFormError(BnsparkError):
    """The query depends on continuous CPDs or evidence that exact inference cannot handle."""


def compute_jackknife_error(replicates: np.ndarray) -> np.ndarray:
    """Return the standard error of an estimate, given its value without each replicate on the first axis."""
    return np.sqrt((len(replicates) - 1) * replicates.var(axis=0))


class InferenceEngine(ABC):
    """Answers probabilistic queries on one network. Variables and states are indices.

    Methods that condition on evidence raise ImpossibleEvidenceError if it has probability zero. An engine
    with a memory limit raises MemoryLimitError for a query that exceeds it.
    """

    def __init__(self, network: Network) -> None:
        self.network = network

    @abstractmethod
    def with_network(self, network: Network) -> Self:
        """Return an engine with the same settings for `network`."""

    @abstractmethod
    def compute_posteriors(self, groups: Sequence[Sequence[int]], evidence: Evidence) -> Iterable[Posterior]:
        """Return P(group | `evidence`) for each group of distinct variables. The result may be lazy."""

    @abstractmethod
    def compute_log_joint(self, targets: Sequence[int], evidence: Evidence) -> np.ndarray:
        """Return log P(`targets`, `evidence`), for targets that have no evidence."""

    def compute_posterior(self, targets: Sequence[int], evidence: Evidence) -> np.ndarray:
        """Return P(`targets` | `evidence`), with one axis for each target. One target gives a marginal."""
        (posterior,) = self.compute_posteriors([targets], evidence)
        return posterior.probabilities

    def compute_log_evidence(self, evidence: Evidence) -> float:
        """Return log P(`evidence`), which is -inf for impossible evidence."""
        return float(self.compute_log_joint((), evidence))

    def find_map_assignment(
        self, evidence: Evidence, targets: Sequence[int] | None = None
    ) -> tuple[dict[int, int], float]:
        """Return the most probable joint state of `targets`, and its log-probability given `evidence`.

        Other variables are summed out (marginal MAP). `targets` defaults to all unassigned variables.
        """
        if targets is None:
            targets = evidence.list_unassigned(len(self.network.names))
        table = self.compute_posterior(targets, evidence)
        states = map(int, np.unravel_index(table.argmax(), table.shape))
        return dict(zip(targets, states, strict=True)), log(table.max())

    def compute_row_log_joints(self, codes: np.ndarray, target: int | None) -> np.ndarray:
        """Return log P(state of `target`, observed cells) for each row, as [state + 1, row].

        `codes` is int32 [variable, row], negative where unobserved, as `target` must be. With no target there
        is one state. The last line of the result is a term that must be added to every state's line: keeping
        it separate stops cells that are independent of the target from affecting its posterior by rounding.
        """
        state_count = 1 if target is None else len(self.network.states[target])
        terms = np.zeros((state_count + 1, codes.shape[1]))
        for row, row_codes in enumerate(codes.T):
            terms[:-1, row] = self._compute_row_log_joint(row_codes, target)
        return terms

    def _compute_row_log_joint(self, row_codes: np.ndarray, target: int | None) -> np.ndarray:
        observed = {variable: code for variable, code in enumerate(row_codes.tolist()) if code >= 0}
        return self.compute_log_joint([] if target is None else [target], Evidence(observed))
