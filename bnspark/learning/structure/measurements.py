"""The interface through which a search scores and tests variables by their values instead of their bins."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:
    from bnspark.learning.structure.scores.family_scorer import FamilyScorer
    from bnspark.learning.structure.scores.local_score import LocalScore
    from bnspark.learning.structure.search_context import SearchContext


class MeasurementModel(Protocol):
    """Handles each family and test that includes one of `variables`.

    A search gives these variables the cardinality 1, since they add no axis to a contingency table.
    """

    @property
    def variables(self) -> frozenset[int]:
        """The measurements."""

    def create_scorer(self, context: SearchContext, score: LocalScore | None) -> FamilyScorer:
        """Return a scorer of all families."""

    def compute_test_statistics(self, tests: np.ndarray) -> np.ndarray:
        """Return [3, test]: the chi-squared statistic, degrees of freedom and rows of each (Z..., X, Y)."""

    def create_replicate(self, replicate: int) -> MeasurementModel:
        """Return the model whose scores are perturbed for this bootstrap replicate."""
