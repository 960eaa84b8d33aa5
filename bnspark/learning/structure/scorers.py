"""The choice of the scorer for a search."""

from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.scores.local_score import LocalScore
from bnspark.learning.structure.search_context import SearchContext


def create_scorer(context: SearchContext, score: LocalScore | None = None) -> FamilyScorer:
    """Return a scorer with an empty cache, under `score` or else that of `context`."""
    if context.measurements is None:
        return FamilyScorer(context, score)
    return context.measurements.create_scorer(context, score)
