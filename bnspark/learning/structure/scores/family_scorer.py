"""Cached family scores, so that each table is counted at most once."""

import math

import numpy as np

from bnspark.core.graph.dag import Graph
from bnspark.learning.structure.families import count_members, to_families
from bnspark.learning.structure.scores.local_score import LocalScore
from bnspark.learning.structure.search_context import SearchContext
from bnspark.learning.structure.table_axes import arrange_axes
from bnspark.statistics.hash_table import (
    HashTable,
    hash_children,
    hash_families,
    hash_variable_sets,
    mark_first_occurrences,
)
from bnspark.statistics.requests import PAD, stack_padded
from bnspark.statistics.scheduler import Halves, StatisticsRequest, Task


class FamilyScorer:
    """Scores families, and caches the score of every family that a counted table determines."""

    def __init__(self, context: SearchContext, score: LocalScore | None = None) -> None:
        self.context = context
        self.score = score or context.score
        self._score_cache = HashTable()
        self._new_families: list[np.ndarray] = []
        self._tracks_new_families = False

    def score_families(self, families: np.ndarray, purpose: str) -> Task[np.ndarray]:
        """Return the score of each family in bits. Uncached families are counted in one batch."""
        context = self.context
        keys = hash_families(families, context.variable_count)
        scores = self._score_cache.get(keys)
        uncached = families.compress(np.isnan(scores), axis=0)
        if len(uncached):
            # Parentless families are cheap, bound the gain from a parent, and would otherwise need a later
            # pass.
            uncached = stack_padded([uncached, self.select_unscored(context.parentless_families)])
            child_interventions = context.intervention_index[uncached[:, 0]]
            distinct = mark_first_occurrences(
                hash_variable_sets(uncached, context.variable_count)
                + hash_children(child_interventions, context.variable_count)
            )
            tables = arrange_axes(context, stack_padded([uncached[distinct]]))
            excluded_interventions = np.column_stack(
                [np.full(len(tables), PAD), child_interventions[distinct]]
            )

            def process_counts(
                table_slice: slice, cells: np.ndarray, offsets: np.ndarray, halves: Halves
            ) -> None:
                self.cache_table_scores(
                    tables[table_slice], excluded_interventions[table_slice], cells, offsets, halves
                )

            yield StatisticsRequest(purpose, tables, excluded_interventions, process_counts)
            scores = self._score_cache.get(keys)
        return scores

    def get_cached_scores(self, families: np.ndarray) -> np.ndarray:
        """Return the cached score of each family, or NaN if it is not cached."""
        return self._score_cache.get(hash_families(families, self.context.variable_count))

    def select_unscored(self, families: np.ndarray) -> np.ndarray:
        """Return the distinct families whose score is not cached."""
        uncached = families[np.isnan(self.get_cached_scores(families))]
        return uncached[mark_first_occurrences(hash_families(uncached, self.context.variable_count))]

    def compute_costs(self, families: np.ndarray, purpose: str) -> Task[np.ndarray]:
        """Return the search objective of each family: its score plus the arc penalty."""
        return (yield from self.score_families(families, purpose)) + self.context.compute_arc_penalty(
            families
        )

    def compute_description_length(self, graph: Graph) -> Task[float]:
        """Return the total score of `graph` in bits."""
        return math.fsum((yield from self.score_families(to_families(graph), "scoring the graph")))

    def cache_table_scores(
        self,
        tables: np.ndarray,
        excluded_interventions: np.ndarray,
        cells: np.ndarray,
        offsets: np.ndarray,
        halves: Halves,
    ) -> None:
        """Cache each table's score with each of its variables as the child.

        A table applies to a child only if it excludes exactly the rows in which that child was intervened on.
        """
        context = self.context
        shapes = context.cardinalities[tables]
        fits = self.score.compute_fits(shapes, cells, offsets)
        if halves is not None:
            fits += self.score.compute_fits(shapes, halves[0], offsets) - self.score.compute_fits(
                shapes, halves[1], offsets
            )
        cell_counts, arc_counts = np.diff(offsets), count_members(tables) - 1
        keys = hash_variable_sets(tables, context.variable_count)
        matches_child = (excluded_interventions[:, :1] == PAD) & (
            excluded_interventions[:, 1:] == context.intervention_index[tables]
        )
        table, axis = np.nonzero(matches_child & (tables != PAD))
        child = tables[table, axis]
        scores = fits[table, axis] + self.score.compute_penalty(
            cell_counts[table], context.cardinalities[child], arc_counts[table]
        )
        is_new = self._score_cache.add(keys[table] + hash_children(child, context.variable_count), scores)
        if self._tracks_new_families:
            families = tables[table[is_new]]
            families[np.arange(len(families)), axis[is_new]] = families[:, 0]
            families[:, 0] = child[is_new]
            self._new_families.append(families)

    def track_new_families(self) -> None:
        """Record the families scored from now on, for `pop_new_families`."""
        self._tracks_new_families = True

    def pop_new_families(self) -> list[np.ndarray]:
        """Return the families scored since the previous call."""
        families, self._new_families = self._new_families, []
        return families
