"""Bootstrap frequencies: how often each edge and direction would be learned from another sample.

Scoring resampled rows adds about one more unit of G² for each degree of freedom, which favours large tables.
A replicate instead splits the rows at random into halves A and B, and scores each family as

    score(all rows) + score(A) - score(B)

The halves are exchangeable, so the perturbation has mean zero for any score and table size. To first order
it has the variance and the covariances that the scores have between independent samples. A replicate searches
from the beginning and does not use the final graph.
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

from bnspark import logging
from bnspark.core.graph.dag import list_arcs
from bnspark.core.graph.records import AbsentLink, Parents
from bnspark.learning.structure.constraints.prior_knowledge import Pair
from bnspark.learning.structure.learners import StructureLearner, learn_replicate
from bnspark.learning.structure.scorers import create_scorer
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search_context import SearchContext
from bnspark.learning.structure.trace import Trace
from bnspark.statistics.requests import StatisticsProvider
from bnspark.statistics.scheduler import run_replicates

_MAX_PAIRS_IN_MEMORY = 500_000  # Summed over concurrent replicates.
_MAX_BATCH_SIZE = 200
_MAX_BATCH_SIZE_WITH_DEADLINE = 10  # A batch that times out is discarded.


@dataclass
class BootstrapArcCounts:
    """Arc counts over replicates.

    A compelled arc counts twice. A reversible arc counts once in each direction.
    """

    replicate_count: int = 0
    counts: Counter[Pair] = field(default_factory=Counter)

    def add_graph(self, context: SearchContext, graph: Parents) -> None:
        compelled = context.find_compelled_arcs(graph)
        for arc in list_arcs(graph):
            self.counts.update([arc, arc if arc in compelled else (arc[1], arc[0])])
        self.replicate_count += 1

    def get_frequencies(self, source: int, target: int) -> tuple[float, float, float]:
        """Return the frequencies of the edge, of `source` → `target`, and of the reverse arc."""
        forward = self.counts[source, target]
        backward = self.counts[target, source]
        total = 2 * self.replicate_count
        return (forward + backward) / total, forward / total, backward / total

    def list_absent_links(self, graph: Parents) -> tuple[AbsentLink, ...]:
        """Return the edges missing from `graph`, most frequent first, each in its more frequent direction."""
        absent_links = [
            AbsentLink(x, y, *self.get_frequencies(x, y))
            for (x, y), count in self.counts.items()
            if x not in graph[y] and y not in graph[x] and (count, y) > (self.counts[y, x], x)
        ]
        return tuple(sorted(absent_links, key=lambda link: (-link.link_frequency, link.source, link.target)))


def run_bootstrap(
    statistics: StatisticsProvider, context: SearchContext, learner: StructureLearner, replicate_count: int
) -> BootstrapArcCounts:
    """Return the arc counts of the replicates that finished before the deadline."""
    arc_counts = BootstrapArcCounts()
    max_batch_size = _MAX_BATCH_SIZE_WITH_DEADLINE if math.isfinite(context.deadline) else _MAX_BATCH_SIZE
    batch_size = min(max(_MAX_PAIRS_IN_MEMORY // context.variable_count**2, 1), max_batch_size)
    with logging.track_progress("bootstrap replicates", replicate_count) as advance:
        for start in range(0, replicate_count, batch_size):
            if context.has_timed_out():
                break
            replicates = range(start, min(start + batch_size, replicate_count))
            tasks = {
                replicate: learn_replicate(
                    learner, _create_replicate_scorer(context, replicate), Trace(statistics)
                )
                for replicate in replicates
            }
            graphs = run_replicates(statistics, tasks)
            if not context.has_timed_out():
                for graph in graphs:
                    arc_counts.add_graph(context, graph)
            advance(len(graphs))
    return arc_counts


def _create_replicate_scorer(context: SearchContext, replicate: int) -> FamilyScorer:
    """The scheduler delivers the halves of the count tables. Measurements need to know the replicate."""
    if context.measurements is not None:
        context = replace(context, measurements=context.measurements.create_replicate(replicate))
    return create_scorer(context)
