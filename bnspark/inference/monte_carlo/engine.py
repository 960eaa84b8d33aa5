"""The inference engine that samples until the standard error of its answer is small."""

from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import Self

import numpy as np

from bnspark.core.cpds.base import compute_log
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.base import InferenceEngine, Posterior
from bnspark.inference.evidence import Evidence, ImpossibleEvidenceError
from bnspark.inference.monte_carlo.estimation import Estimation
from bnspark.inference.monte_carlo.sampler_factory import SamplerFactory


class MonteCarloInference(InferenceEngine):
    """Estimates queries on any CPDs. The same `seed` gives the same answers, whatever the thread count.

    With `columns`, continuous CPDs are sampled as values, and otherwise as bins. Without `sample_count`, it
    samples until every standard error is below 0.002, or for a few seconds.
    """

    def __init__(
        self,
        network: Network,
        columns: Sequence[ColumnEncoding] = (),
        seed: int = 0,
        sample_count: int | None = None,
    ) -> None:
        super().__init__(network)
        self.columns, self.seed, self.sample_count = columns, seed, sample_count

    def with_network(self, network: Network) -> Self:
        return type(self)(network, self.columns, self.seed, self.sample_count)

    @cached_property
    def factory(self) -> SamplerFactory:
        return SamplerFactory(self.network, self.columns)

    def compute_posteriors(self, groups: Sequence[Sequence[int]], evidence: Evidence) -> list[Posterior]:
        """Estimate all groups from the same samples."""
        estimation = Estimation(self.factory, groups, evidence, self.seed, self.sample_count)
        accumulator = estimation.accumulator
        if estimation.resolution == inf:
            raise ImpossibleEvidenceError(
                f"None of {len(estimation.log_weights):,} samples is consistent with the evidence: "
                "it has probability zero, or is too unlikely to be sampled."
            )
        posteriors = accumulator.estimate_posteriors(estimation.resolution)
        for index, group in enumerate(groups):
            if all(variable in evidence.hard or variable in evidence.interventions for variable in group):
                posteriors[index] = posteriors[index]._replace(
                    standard_error=np.zeros(accumulator.shapes[index])
                )
            if len(group) == 1 and group[0] in accumulator.values:
                summary, errors = accumulator.summarize_values(group[0], estimation.resolution)
                posteriors[index] = posteriors[index]._replace(summary=summary, summary_error=errors)
        return posteriors

    def compute_log_joint(self, targets: Sequence[int], evidence: Evidence) -> np.ndarray:
        log_evidence, _ = self.estimate_log_evidence(evidence)
        if log_evidence == -inf or not targets:
            return np.full([len(self.network.states[target]) for target in targets], log_evidence)
        return compute_log(self.compute_posterior(targets, evidence)) + log_evidence

    def estimate_log_evidence(self, evidence: Evidence) -> tuple[float, float]:
        """Return log P(`evidence`) and its standard error."""
        return Estimation(self.factory, [()], evidence, self.seed, self.sample_count).estimate_log_evidence()
