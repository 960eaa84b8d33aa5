"""Seeded rows from the posterior and from the prior of a network, with the values of continuous variables."""

import warnings
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning
from bnspark.inference.evidence import Evidence, ImpossibleEvidenceError
from bnspark.prediction.parameters.base import FamilyRows

if TYPE_CHECKING:
    from bnspark.inference.monte_carlo.nodes import Rows
    from bnspark.inference.monte_carlo.sampler_factory import SamplerFactory

_MIN_EFFECTIVE_SIZE = 150


class RowSampler:
    """Draws samples of `row_count` rows. It imports numba only when the first one is needed."""

    def __init__(self, network: Network, columns: Sequence[ColumnEncoding], row_count: int) -> None:
        self.network, self.columns, self.row_count = network, columns, row_count

    def draw_posterior(self, targets: Collection[int], evidence: Evidence) -> "tuple[Rows, np.ndarray]":
        """Return rows of the variables that are relevant to `targets`, and weights that sum to 1."""
        sampler, generator = self._factory.create_sampler(targets, evidence), np.random.default_rng(0)
        sampler.fit_proposal(generator)
        rows, log_weights = sampler.draw_rows(self.row_count, generator)
        sampler.complete_rows(rows, generator)
        if log_weights.max() == -np.inf:
            raise ImpossibleEvidenceError(
                f"None of {self.row_count:,} samples is consistent with the evidence."
            )
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        if (size := 1 / (weights @ weights)) < _MIN_EFFECTIVE_SIZE:
            message = (
                f"The evidence is so unlikely that the effective sample size is {size:.0f}. "
                "The dependence of the answer on the parameters is estimated poorly."
            )
            warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))
        return rows, weights

    def draw_prior_family(self, family: Sequence[int]) -> FamilyRows:
        """Return the members of `family` in rows without evidence."""
        return select_family(self._prior_rows, family)

    @cached_property
    def _factory(self) -> "SamplerFactory":
        from bnspark.inference.monte_carlo.sampler_factory import SamplerFactory

        return SamplerFactory(self.network, self.columns)

    @cached_property
    def _prior_rows(self) -> "Rows":
        sampler = self._factory.create_sampler(range(len(self.columns)), Evidence())
        generator = np.random.default_rng(1)
        rows, _ = sampler.draw_rows(self.row_count, generator)
        sampler.complete_rows(rows, generator)
        return rows


def select_family(rows: "Rows", family: Sequence[int]) -> FamilyRows:
    return FamilyRows(
        rows.states[list(family)], [rows.values.get(member) for member in family], is_sampled=True
    )
