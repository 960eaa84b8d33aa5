"""The record of each stage's result and cost."""

import time
from enum import StrEnum

from bnspark.core.graph.records import Parents, TraceStage
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.statistics.requests import StatisticsProvider
from bnspark.statistics.scheduler import Task


class Stage(StrEnum):
    """The built-in stages. The values are stored in trace.parquet and must not change."""

    COMPLETE_GRAPH = "3.1 complete graph"
    MARGINAL_TESTS = "3.2 prune: pairs"
    FIRST_ORDER_TESTS = "3.2 prune: given single neighbours"
    SECOND_ORDER_TESTS = "3.2 prune: given pairs of neighbours"
    HIGHER_ORDER_TESTS = "3.2 prune: given whole neighbourhoods"
    LIMIT_ENFORCEMENT = "meet the limits"
    V_STRUCTURES = "3.3 colliders"
    MEEK_RULES = "3.4-3.5 propagate directions"
    REMAINING_EDGES = "3.6 remaining directions"
    INITIAL_GRAPH = "starting graph"
    HILL_CLIMBING = "3.7-3.8 add and delete arcs"
    ORDERING_SEARCH = "search over orders"
    VERIFICATION = "verify numeric families"
    CONTINUOUS_CPDS = "fit continuous distributions"
    K2 = "k2"
    CHOW_LIU = "chow-liu"
    NAIVE_BAYES = "naive-bayes"
    TAN = "tan"
    BEST_FOREST = "best forest"
    WEAK_ARC_DELETION = "delete weak arcs"
    ARC_STRENGTHS = "strengths"
    FIXED_STRUCTURE = "given structure"
    BOOTSTRAP = "bootstrap"
    POSTERIOR = "posterior of the arcs"
    MODEL_CHECK = "model check"
    CPD_SELECTION = "select CPDs"
    FAMILY_COUNTS = "count families"


class Trace:
    """Collects consecutive stages, each with the tables, passes and seconds since the previous one."""

    def __init__(self, statistics: StatisticsProvider) -> None:
        self.stages: list[TraceStage] = []
        self._statistics = statistics
        self._totals = self._read_totals()

    def record_stage(
        self, stage: str, arc_count: int | None, description_length: float | None = None, note: str = ""
    ) -> None:
        """End the current stage. `stage` is a `Stage`, or any name that a custom learner chooses."""
        previous, self._totals = self._totals, self._read_totals()
        table_count, pass_count, seconds = (
            end - start for end, start in zip(self._totals, previous, strict=True)
        )
        self.stages.append(
            TraceStage(
                str(stage), arc_count, description_length, int(table_count), int(pass_count), seconds, note
            )
        )

    def record_graph(self, stage: str, scorer: FamilyScorer, graph: Parents, note: str = "") -> Task[None]:
        """End the current stage, with the arc count and description length of `graph`."""
        description_length = yield from scorer.compute_description_length(graph)
        self.record_stage(stage, sum(map(len, graph)), description_length, note)

    def _read_totals(self) -> tuple[float, ...]:
        return self._statistics.table_count, self._statistics.pass_count, time.perf_counter()
