"""One score for all families of a table that has numeric measurements.

| Family                                    | Scored by                          | On         |
| discrete variables only                   | `FamilyScorer`                     | all rows   |
| jointly normal, or linear by the settings | `LinearScores`                     | all rows   |
| any other                                 | `SampleScores` and `family_fits`   | the sample |

A cost on the sample is scaled to all rows together with its penalty. More rows then add no arc for misfit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from bnspark.core.graph.dag import Graph
from bnspark.core.parallel import map_parallel
from bnspark.learning.continuous import sample_tests
from bnspark.learning.continuous.family_fits import compute_verified_cost
from bnspark.learning.continuous.linear_scores import LinearScores
from bnspark.learning.continuous.regression import Penalty
from bnspark.learning.continuous.sample_model import NumericTable, SampleModel
from bnspark.learning.continuous.sample_scores import MAX_CONDITION_STATES, SampleScores
from bnspark.learning.structure.families import count_members
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.scores.local_score import LocalScore
from bnspark.learning.structure.search_context import SearchContext
from bnspark.statistics.hash_table import HashTable, hash_families
from bnspark.statistics.requests import PAD, stack_padded
from bnspark.statistics.scheduler import Task

# The score of a measurement without parents, per row. Searches expect a score to bound any gain.
_PARENTLESS_BITS = 32


@dataclass(frozen=True, eq=False)
class MixedModel:
    """The `MeasurementModel` of a complete table, or of an incomplete one that is all linear."""

    table: NumericTable
    linear: LinearScores | None
    sample_model: SampleModel | None  # None if all variables are linear.
    is_forced: (
        bool  # Whether a linear variable conditions on its discrete parents, and has no discrete child.
    )
    has_additive_classes: bool  # Whether a discrete child can get an additive CPD.
    replicate: int | None = None
    verified_costs: dict[int, float] = field(default_factory=dict)  # By family hash. Replicates share it.

    @property
    def variables(self) -> frozenset[int]:
        return self.table.measurements

    @cached_property
    def is_linear(self) -> np.ndarray:
        """bool [variable], then False for PAD."""
        return self.linear.is_linear if self.linear else np.zeros(len(self.table.columns) + 1, bool)

    def create_scorer(self, context: SearchContext, score: LocalScore | None) -> "MixedScorer":
        return MixedScorer(context, score, self)

    def create_replicate(self, replicate: int) -> Self:
        if self.linear:
            self.linear.register_replicate(replicate)
        return replace(self, replicate=replicate)

    def compute_test_statistics(self, tests: np.ndarray) -> np.ndarray:
        results, is_linear = np.zeros((3, len(tests))), (self.is_linear[tests] | (tests == PAD)).all(axis=1)
        if self.linear and is_linear.any():
            results[:, is_linear] = self.linear.compute_test_statistics(tests[is_linear])
        if self.sample_model and not is_linear.all():
            results[:, ~is_linear] = sample_tests.compute_test_statistics(
                self.sample_model, tests[~is_linear]
            )
        return results


class MixedScorer(FamilyScorer):
    """Scores the families that have a measurement, and leaves the others to `FamilyScorer`."""

    def __init__(self, context: SearchContext, score: LocalScore | None, model: MixedModel) -> None:
        super().__init__(context, score)
        self.model, self.penalty = model, Penalty.from_score(self.score, context.row_count)
        self._sample_scores: dict[tuple[int, int | None], SampleScores] = {}
        self._corrections = HashTable()  # The verified score of a family minus its cached one.
        self._parentless_score = _PARENTLESS_BITS * float(context.row_count)
        parentless = context.parentless_families[context.is_measurement[:-1]]
        self._add_scores(parentless, np.full(len(parentless), self._parentless_score))
        # The description length of each measurement without parents.
        self._baselines = np.zeros(context.variable_count)
        for variable in model.variables:
            if not model.is_linear[variable]:
                self._baselines[variable] = context.row_count * self._estimate_entropy(variable)
        if model.linear:
            linear = context.parentless_families[model.linear.variables]
            self._baselines[linear[:, 0]] = model.linear.compute_scores(linear, self.penalty, model.replicate)

    def score_families(self, families: np.ndarray, purpose: str) -> Task[np.ndarray]:
        unscored = self.select_unscored(families)
        has_values = self.context.is_measurement[unscored].any(axis=1)
        mixed = stack_padded([unscored[has_values]])
        exact = self._select_exact_parents(mixed)
        discrete = exact[~self.context.is_measurement[exact[:, 0]]]
        yield from super().score_families(
            stack_padded([unscored[~has_values], discrete, discrete[:, :1]]), purpose
        )
        if len(mixed):
            self._add_scores(mixed, self._compute_scores(mixed, verifies=False))
        return self.get_cached_scores(families) + np.nan_to_num(self.get_corrections(families))

    def compute_description_length(self, graph: Graph) -> Task[float]:
        total = yield from super().compute_description_length(graph)
        return math.fsum([total, *self._baselines, -self._parentless_score * len(self.model.variables)])

    def get_corrections(self, families: np.ndarray) -> np.ndarray:
        """Return what verification added to each score: 0 if it is exact, and NaN if it is not verified."""
        corrections = self._corrections.get(hash_families(families, self.context.variable_count))
        is_exact = count_members(self._select_exact_parents(families)) == count_members(families)
        return np.where(is_exact | self.model.is_linear[families[:, 0]], 0, corrections)

    def verify_families(self, families: np.ndarray) -> Task[None]:
        """Replace the scores of `families` by those of fits to the sampled rows."""
        yield from self.score_families(families, "verifying families")
        pending = families[np.isnan(self.get_corrections(families))]
        if len(pending):
            corrections = self._compute_scores(pending, verifies=True) - self.get_cached_scores(pending)
            self._corrections.add(hash_families(pending, self.context.variable_count), corrections)

    def _add_scores(self, families: np.ndarray, scores: np.ndarray) -> None:
        is_new = self._score_cache.add(hash_families(families, self.context.variable_count), scores)
        if self._tracks_new_families:
            self._new_families.append(families[is_new])

    def _select_exact_parents(self, families: np.ndarray) -> np.ndarray:
        """Return `families` with only the parents that are scored with the child on all rows."""
        is_discrete, is_linear = ~self.context.is_measurement[families], self.model.is_linear[families]
        is_exact = (is_discrete[:, :1] & is_discrete) | (
            is_linear[:, :1] & (is_linear | self.model.is_forced)
        )
        is_exact &= families != PAD
        is_exact[:, 0] = True
        order = np.argsort(~is_exact, axis=1, kind="stable")
        return np.take_along_axis(np.where(is_exact, families, PAD), order, axis=1)

    def _compute_scores(self, families: np.ndarray, verifies: bool) -> np.ndarray:
        """The discrete families within `families` must be scored already."""
        model, child, exact = self.model, families[:, 0], self._select_exact_parents(families)
        scores, is_linear = self.get_cached_scores(exact), model.is_linear[child]
        if model.linear and is_linear.any():
            scores[is_linear] = self._compute_linear_scores(model.linear, exact[is_linear])
        if len(inexact := np.flatnonzero(count_members(exact) < count_members(families))):
            costs, exact_costs = (
                self._compute_sample_costs(rows[inexact], verifies) for rows in (families, exact)
            )
            # A gain is measured on the sample alone, since its noise would not cancel against all rows.
            is_relative = is_linear[inexact] | (costs >= exact_costs)
            parentless = self.get_cached_scores(families[inexact, :1])
            with np.errstate(invalid="ignore"):
                scores[inexact] = np.where(
                    is_relative, scores[inexact] + costs - exact_costs, parentless + costs
                )
            if model.is_forced:  # A discrete child of a measurement is allowed only by prior knowledge.
                is_reversible = self.context.candidate_arcs[families[inexact], child[inexact, None]]
                scores[inexact[(is_reversible & model.is_linear[families[inexact]]).any(axis=1)]] = np.inf
        # A family that no CPD represents gets a score that falls with each parent that is removed.
        return np.where(np.isfinite(scores), scores, self._parentless_score * count_members(families))

    def _compute_linear_scores(self, linear: LinearScores, families: np.ndarray) -> np.ndarray:
        scores, condition_states = np.full(len(families), np.inf), self.context.count_cells(families)
        is_small = condition_states <= min(MAX_CONDITION_STATES, max(self.context.row_count, 100))
        scores[is_small] = linear.compute_scores(families[is_small], self.penalty, self.model.replicate)
        return scores - self._baselines[families[:, 0]] + self._parentless_score

    def _compute_sample_costs(self, families: np.ndarray, verifies: bool) -> np.ndarray:
        """Return the costs of `SampleScores`, scaled to all rows."""
        costs, max_cells = np.zeros(len(families)), self.context.constraints.max_cells
        for subject, indices in self._group_by_subject(families):
            batch, scores = families[indices], self._get_sample_scores(subject, None)
            batch_costs = scores.compute_costs(batch, max_cells)
            if verifies:
                batch_costs = self._verify_costs(scores, batch, batch_costs)
            if self.model.replicate is not None:
                first, second = (
                    self._get_sample_scores(subject, half).compute_costs(batch, max_cells) for half in (0, 1)
                )
                is_finite = np.isfinite(first + second)
                batch_costs[is_finite] += first[is_finite] - second[is_finite]
            costs[indices] = batch_costs * self.context.row_count / scores.model.sample.effective_count
        return costs

    def _verify_costs(self, scores: SampleScores, families: np.ndarray, costs: np.ndarray) -> np.ndarray:
        verified, cache = costs.copy(), self.model.verified_costs
        indices = np.flatnonzero((count_members(families) > 1) & np.isfinite(costs))
        keys = hash_families(families[indices], self.context.variable_count).tolist()
        pending = {key: families[index] for index, key in zip(indices, keys, strict=True) if key not in cache}
        cache |= zip(pending, map_parallel(partial(_verify_family, scores), [*pending.values()]), strict=True)
        verified[indices] = [cache[key] for key in keys]
        verified[indices] = np.minimum(verified[indices], scores.compute_grouped_costs(families[indices]))
        verified[indices] = np.minimum(
            verified[indices], scores.compute_table_costs(families[indices], verified[indices])
        )
        return verified

    def _group_by_subject(self, families: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each intervened child, or PAD for all others, with the indices of its families."""
        subjects = self.context.intervention_index[families[:, 0]]
        for subject in np.unique(subjects).tolist():
            yield subject, np.flatnonzero(subjects == subject)

    def _get_sample_scores(self, subject: int, half: int | None) -> SampleScores:
        if (subject, half) not in self._sample_scores:
            model, replicate = self.model.sample_model, self.model.replicate
            assert model is not None
            mask, covariance = model.select_rows(subject), model.get_covariance(subject)
            if half is not None and replicate is not None:
                generator = np.random.default_rng([model.table.statistics.seed, replicate // 2])
                mask = mask & (generator.integers(2, size=len(mask)) == (half + replicate) % 2)
                covariance = model.compute_covariance(mask)
            scores = SampleScores(model, self.score, self.model.has_additive_classes, mask, covariance)
            self._sample_scores[subject, half] = scores
        return self._sample_scores[subject, half]

    def _estimate_entropy(self, variable: int) -> float:
        """Return the bits per row of a measurement under its bins and the distribution within them."""
        assert self.model.sample_model is not None
        values = self.model.sample_model.sample.cells[variable][:4096]
        return -float(self.model.table.compute_marginal_log_densities(variable, values).mean()) / math.log(2)


def _verify_family(scores: SampleScores, family: np.ndarray) -> float:
    child, *parents = family[family != PAD].tolist()
    return compute_verified_cost(scores, child, sorted(parents))
