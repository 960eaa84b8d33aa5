"""Stepwise selection of the parents and the terms of additive models.

A round screens the candidate terms of every model in one pass, adds the best that keep the graph acyclic,
refits the weights, and removes the terms and parents that do not pay for their description.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bnspark.core.graph.dag import Reachability
from bnspark.core.graph.records import Parents
from bnspark.learning.cpds.additive_model import AdditiveModel, fit_weights, measure_entropies
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.search_space import SearchSpace
from bnspark.learning.cpds.term_candidates import has_capacity, list_interactions, list_main_effects
from bnspark.statistics.block_statistics import BlockStatistics
from bnspark.statistics.residuals import Columns, sum_residuals

PASSES_PER_FIT = 5
_ROUNDS = 5
_VARIANCE_COST = 1.5  # Nats for the prior variance of a term.
_ENTRY_DISCOUNT = 0.5  # Screening underestimates a term that is correlated with those in the model.
_MAX_REDUNDANCY = 0.3  # Two variables that share more of their entropy do not enter in the same round.


class _Proposal(NamedTuple):
    gain: float
    child: int
    term: Columns
    variance: float


@dataclass(eq=False)
class TermSearch:
    """The additive models of some variables. `graph` holds the arcs that stay available to every variable."""

    space: SearchSpace
    graph: Parents
    models: dict[int, AdditiveModel] = field(default_factory=dict)
    _removed: set[tuple[int, Columns]] = field(default_factory=set)  # Not proposed again on the same rows.

    def grow_models(self, sample: BlockStatistics, children: Iterable[int]) -> None:
        """Add a model for each of `children` that has none and is not constant, and select its terms."""
        space = self.space
        models = [
            AdditiveModel.from_marginal(child, space.columns, space.marginals[child])
            for child in sorted(set(children) - self.models.keys())
            if len(space.marginals[child]) > 1
        ]
        for model in models:
            self.models[model.child], model.sample_row_count = model, sample.row_count
        measure_entropies(sample, models)
        self.run_rounds(sample, models, _ROUNDS, PASSES_PER_FIT)

    def forbid_children(self, variable: int) -> None:
        self.space = self.space.without_arcs(variable, slice(None))

    def create_family(self, model: AdditiveModel) -> FittedFamily:
        """Return `model` as a CPD over its parents and the required ones."""
        required = set(self.graph[model.child]).intersection(
            self.space.constraints.required_neighbors[model.child]
        )
        parents = tuple(sorted(model.parents | required))
        gains = self.compute_parent_gains(model) if model.parents else {}
        strengths = tuple(gains.get(parent, 0.0) / math.log(2) for parent in parents)
        saving = self.compute_saving(model) / math.log(2) if model.parents else 0.0
        return FittedFamily(parents, model.to_cpd(parents), saving, strengths)

    def run_rounds(
        self,
        statistics: BlockStatistics,
        models: Sequence[AdditiveModel],
        max_rounds: int,
        max_passes: int,
        *,
        has_interactions: bool = True,
    ) -> None:
        """Grow `models`, with at most `max_passes` for each fit. They are left fitted to `statistics`."""
        self._removed, growing, pruned = set(), list(models), set[int]()
        for _ in range(max_rounds):
            proposals = self._screen_candidates(statistics, growing, has_interactions)
            extended = self._add_best_terms(proposals, statistics.row_count)
            growing = [model for model in growing if model.child in extended]
            fit_weights(statistics, growing, max_passes)
            pruned = (pruned - extended) | self.prune_models(growing)
            if self.space.has_timed_out():
                break
        fit_weights(statistics, [model for model in models if model.child in pruned], max_passes // 2)

    def prune_models(self, models: Iterable[AdditiveModel]) -> set[int]:
        """Update the priors of fitted `models` and remove weak terms. Return the children that lost any."""
        pruned = set()
        for model in models:
            term_count = len(model.terms)
            model.update_variances()
            self._remove_weak_terms(model)
            if len(model.terms) < term_count:
                pruned.add(model.child)
        return pruned

    def compute_saving(self, model: AdditiveModel) -> float:
        """Return the nats that `model` saves, after the cost of naming its terms."""
        return model.compute_saving() - sum(self._compute_term_cost(model, term) for term in model.terms[1:])

    def compute_parent_gains(self, model: AdditiveModel) -> dict[int, float]:
        """Return for each parent the estimated nats that its terms save."""
        gains: dict[int, float] = defaultdict(float)
        for term, evidence in zip(model.terms, model.compute_evidences().tolist(), strict=True):
            for parent in self.space.columns.get_variables(term):
                gains[parent] += max(evidence - self._compute_term_cost(model, term), 0)
        return dict(gains)

    def _compute_term_cost(self, model: AdditiveModel, term: Columns) -> float:
        return _VARIANCE_COST + (len(term) - 1) * math.log(len(self.space.marginals))

    def list_parents(self) -> list[set[int]]:
        """Return the union of `graph` and the arcs of the models."""
        return [
            {*family, *(self.models[v].parents if v in self.models else ())}
            for v, family in enumerate(self.graph)
        ]

    def _screen_candidates(
        self, statistics: BlockStatistics, models: Sequence[AdditiveModel], has_interactions: bool
    ) -> list[_Proposal]:
        paths, row_count, candidates = Reachability(self.list_parents()), statistics.row_count, []
        for model in models:
            terms = list_main_effects(self.space, model, self.graph[model.child], paths)
            if has_interactions:
                terms += list_interactions(self.space, model, self.graph[model.child], row_count)
            candidates.append(
                [
                    term
                    for term in dict.fromkeys(terms)
                    if term not in model.terms and (model.child, term) not in self._removed
                ]
            )
        requests = [model.create_request(terms) for model, terms in zip(models, candidates, strict=True)]
        proposals = []
        for model, terms, tables in zip(
            models, candidates, sum_residuals(statistics, requests, "screening terms"), strict=True
        ):
            model.store_tables(tables)
            evidences, variances = model.screen_candidates(terms, tables) if terms else ((), ())
            min_gain = self.space.get_min_interaction_gain(model.child) * row_count
            for term, evidence, variance in zip(terms, evidences, variances, strict=True):
                if (gain := evidence - self._compute_term_cost(model, term)) > (len(term) > 1) * min_gain:
                    proposals.append(_Proposal(gain, model.child, term, variance))
        return proposals

    def _add_best_terms(self, proposals: list[_Proposal], row_count: int) -> set[int]:
        """Add the best proposals that each model has capacity for. Return the children that gained any."""
        space, paths = self.space, Reachability(self.list_parents())
        added: dict[int, list[_Proposal]] = {proposal.child: [] for proposal in proposals}
        parents = {child: self.models[child].parents for child in added}
        for proposal in sorted(proposals, key=lambda proposal: (-round(proposal.gain, 6), *proposal[1:3])):
            child, variables = proposal.child, space.columns.get_variables(proposal.term)
            new_parents = set(variables) - parents[child]
            cost = sum(space.compute_arc_cost(parent, child, row_count) for parent in new_parents)
            if (
                proposal.gain > _ENTRY_DISCOUNT * cost
                and has_capacity(space, self.models[child], [one.term for one in (*added[child], proposal)])
                and len(parents[child] | new_parents) <= space.constraints.max_parents
                and not any(paths.has_path(child, parent) for parent in new_parents)
                and not any(self._is_redundant(variables, other.term) for other in added[child])
            ):
                added[child].append(proposal)
                parents[child] |= new_parents
                for parent in new_parents:
                    paths.add_arc(parent, child)
        for child, selected in added.items():
            self.models[child].add_terms([one.term for one in selected], [one.variance for one in selected])
        return {child for child, selected in added.items() if selected}

    def _is_redundant(self, variables: Sequence[int], term: Columns) -> bool:
        """Return whether a term over `variables` may describe the same effect as `term`."""
        others, associations = self.space.columns.get_variables(term), self.space.associations
        return len(variables) == len(others) and all(
            any(
                other == variable or associations[variable].get(other, 0) > _MAX_REDUNDANCY
                for other in others
            )
            for variable in variables
        )

    def _remove_weak_terms(self, model: AdditiveModel) -> None:
        space, row_count = self.space, model.tables.row_count
        weak_parents = {
            parent
            for parent, gain in self.compute_parent_gains(model).items()
            if gain < space.compute_arc_cost(parent, model.child, row_count)
            and not space.constraints.is_edge_required(parent, model.child)
        }
        is_retained = np.array(
            [
                not term
                or (
                    evidence > self._compute_term_cost(model, term)
                    and weak_parents.isdisjoint(space.columns.get_variables(term))
                )
                for term, evidence in zip(model.terms, model.compute_evidences(), strict=True)
            ]
        )
        self._removed.update(
            (model.child, term) for term, flag in zip(model.terms, is_retained, strict=True) if not flag
        )
        model.retain_terms(is_retained)
