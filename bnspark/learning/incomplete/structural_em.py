"""Stochastic structural EM (Friedman, 1997).

A round draws every missing cell from its posterior under the current network, changes the graph on the
completed rows, and fits the new graph's parameters by exact EM. Rounds change the graph by hill climbing,
which is cheap. Once that has converged, the configured learner runs on the completed rows, as it would on a
complete table.

The rounds run on samples of growing size and last on all rows, so that few of them cost a full pass.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bnspark.core.graph.dag import list_arcs
from bnspark.core.graph.records import LearnedStructure, Parents, TraceStage
from bnspark.core.missingness import AugmentedNetwork
from bnspark.learning.incomplete.arc_screening import screen_arcs
from bnspark.learning.incomplete.missingness_search import fit_augmented_network, learn_indicator_parents
from bnspark.learning.parameters.em import fit_parameters
from bnspark.learning.structure.config import StructureConfig
from bnspark.learning.structure.learners import ClassicLearner
from bnspark.learning.structure.pipeline import run_structure_learning
from bnspark.learning.structure.scores.count_scores import MDLConfig
from bnspark.learning.structure.scores.local_score import LocalScore
from bnspark.logging import log_step
from bnspark.statistics.incomplete.provider import CompletedStatistics, IncompleteStatistics, PassCost
from bnspark.statistics.requests import StatisticsProvider

ROUND_SMOOTHING = 1.0
_FIRST_SAMPLE_ROWS = (1 << 14, 1 << 17)  # The first sample is collected to the driver.
_FIRST_SAMPLE_CELLS = 1 << 24
_MAX_SAMPLE_GROWTH = 10
_AIC_ROW_COUNT = 8  # About e², where MDL charges one nat for each parameter.
# The share of the links that may change in a round that counts as converged.
_HILL_CLIMBING_TOLERANCE, _LEARNER_TOLERANCE = 0.05, 0.1


@dataclass(frozen=True)
class RoundBudget:
    max_rounds: int  # Of hill climbing, before each run of the learner.
    max_learner_runs: int
    max_iterations: int  # Of parameter EM, in each round.


@dataclass(frozen=True)
class SamplePlan:
    row_count: float
    budget: RoundBudget


def plan_samples(statistics: IncompleteStatistics) -> list[SamplePlan]:
    """Return the samples to run rounds on, in ascending size. The last one is the whole table."""
    first_budget, row_count = RoundBudget(4, 3, 4), statistics.row_count
    first_size = int(np.clip(_FIRST_SAMPLE_CELLS // len(statistics.stored_counts), *_FIRST_SAMPLE_ROWS))
    if row_count <= 2 * first_size:
        return [SamplePlan(row_count, first_budget)]
    step_count = math.ceil(math.log(row_count / first_size, _MAX_SAMPLE_GROWTH))
    sizes = np.geomspace(first_size, row_count, step_count + 1)[1:-1].tolist()
    return [
        SamplePlan(first_size, first_budget),
        *(SamplePlan(size, RoundBudget(3, 0, 1)) for size in sizes),
        SamplePlan(row_count, RoundBudget(3, 2, 1)),
    ]


@dataclass(frozen=True)
class _RoundScore(MDLConfig):
    """The score of the rounds: MDL with AIC's penalty for each parameter.

    Drawn cells follow the current graph, so they dilute every dependence that it lacks. Under MDL's penalty,
    a weak arc that the complete table would support could never enter, nor a wrong direction be corrected.
    The penalty for each arc remains, and keeps chance arcs out of a wide table.
    """

    def create_score(self, row_count: int, variable_count: int) -> LocalScore:
        return super().create_score(min(row_count, _AIC_ROW_COUNT), variable_count)


@dataclass
class _Progress:
    """The state of the rounds on one sample."""

    budget: RoundBudget
    is_last: bool
    climb_count: int = 0  # Since the learner last ran.
    learned: list[AugmentedNetwork] = field(default_factory=list)  # The result of each run of the learner.
    is_done: bool = False


@dataclass
class StructuralEM:
    """The state of one run."""

    names: Sequence[str]
    config: StructureConfig
    given: Parents | None  # The fixed graph, or the learner's initial graph.
    deadline: float = math.inf  # By time.monotonic.
    stages: list[TraceStage] = field(default_factory=list)
    structure: LearnedStructure | None = None  # From the learner's last run.
    is_converged: bool = True
    round_count: int = 0
    # The links that the learner found in rows that were drawn without them.
    verified_links: set[frozenset[int]] = field(default_factory=set)

    def run_rounds(
        self,
        statistics: IncompleteStatistics,
        network: AugmentedNetwork,
        budget: RoundBudget,
        *,
        is_last: bool,
    ) -> AugmentedNetwork:
        """Run rounds until the graph converges. With `is_last`, `structure` is then the run's result."""
        progress = _Progress(budget, is_last)
        while not progress.is_done:
            self.round_count += 1
            log_step(f"structural EM round {self.round_count}, on {statistics.row_count:,} rows")
            previous_graph, previous_structure = network.graph, self.structure
            with statistics.usage.measure() as cost:
                with statistics.complete_rows(network, self.round_count) as completed:
                    network = self._update_graph(completed, network, progress, statistics.unknown_variables)
                if not (progress.is_done and is_last):
                    network = fit_parameters(
                        statistics, network, ROUND_SMOOTHING, budget.max_iterations
                    ).network
            if progress.is_done and is_last and self.structure:  # The last search has stages of its own.
                cost.exclude_stages(self.structure.trace)
            step = "Hill climbing" if self.structure is previous_structure else "The learner"
            changed_count = len(_get_links(network.graph) ^ _get_links(previous_graph))
            note = f"{step} changed {changed_count:,} links, on {statistics.row_count:,} rows."
            self.record_stage(f"structural EM round {self.round_count}", network, cost, note)
        return network

    def search_graph(
        self, statistics: StatisticsProvider, start: Parents | None, **changes: Any
    ) -> LearnedStructure:
        """Run structure learning in the time that is left, with `changes` to the configuration."""
        remaining = None if self.deadline == math.inf else max(self.deadline - time.monotonic(), 1e-9)
        config = replace(
            replace(self.config, time_limit=remaining, replicate_count=0, posterior_sample_count=0), **changes
        )
        return run_structure_learning(statistics, self.names, config, start)

    def record_stage(self, name: str, network: AugmentedNetwork, cost: PassCost, note: str) -> None:
        arc_count = len(list_arcs(network.graph))
        self.stages.append(TraceStage(name, arc_count, None, cost.tables, cost.passes, cost.seconds, note))

    def _is_out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def _update_graph(
        self,
        completed: CompletedStatistics,
        network: AugmentedNetwork,
        progress: _Progress,
        unknown: set[int],
    ) -> AugmentedNetwork:
        """Return the next network, with tables from the completed rows, and update `progress`."""
        graph = network.graph
        if not self.config.fixed_structure:
            changes = {"learner": ClassicLearner(), "score": _RoundScore(), "min_strength": 0.0}
            graph = self.search_graph(completed.variables, graph, **changes).parents
            graph = screen_arcs(completed, graph, unknown, self.verified_links)
        indicator_parents = learn_indicator_parents(completed)
        climbed = AugmentedNetwork((*graph, *indicator_parents), (), completed.indicated)  # Only its arcs.
        # Surplus arcs do not bias the draws, so only additions count.
        is_stable = _compute_added_share(climbed, network, unknown) <= _HILL_CLIMBING_TOLERANCE
        progress.climb_count += 1
        progress.is_done = (
            is_stable or progress.climb_count >= progress.budget.max_rounds or self._is_out_of_time()
        )
        if not (progress.is_done and progress.budget.max_learner_runs):
            return fit_augmented_network(completed, graph, indicator_parents)

        start = graph if self._is_out_of_time() else self.given  # Without time, a learner returns its start.
        self.structure = self.search_graph(completed.variables, start)
        self.verified_links |= _get_links(self.structure.parents) - _get_links(network.graph)
        learned = fit_augmented_network(completed, self.structure.parents, indicator_parents)
        is_confirmed = any(
            _compute_added_share(learned, other, unknown) + _compute_added_share(other, learned, unknown)
            <= _LEARNER_TOLERANCE
            for other in (network, *progress.learned[-1:])
        )
        progress.learned.append(learned)
        progress.climb_count, self.is_converged = 0, is_stable or is_confirmed
        is_exhausted = len(progress.learned) == progress.budget.max_learner_runs or self._is_out_of_time()
        progress.is_done = (is_stable and is_confirmed) or is_exhausted
        counts = {name: getattr(self.config, name) for name in ("replicate_count", "posterior_sample_count")}
        if progress.is_done and progress.is_last and any(counts.values()):
            self.structure = self.search_graph(completed.variables, start, **counts)
            return fit_augmented_network(completed, self.structure.parents, indicator_parents)
        return learned


def _get_links(graph: Parents) -> set[frozenset[int]]:
    return set(map(frozenset, list_arcs(graph)))


def _compute_added_share(network: AugmentedNetwork, other: AugmentedNetwork, unknown: set[int]) -> float:
    """Return the share of the links of `network` that `other` lacks and that affect the draws.

    A link affects the draws if its family holds one of the `unknown` variables.
    """

    def collect_links(source: AugmentedNetwork, affecting_only: bool) -> set[frozenset[int]]:
        nodes = (*range(source.variable_count), *(~variable for variable in source.indicated))
        return {
            frozenset((nodes[parent], nodes[child]))
            for child, family in enumerate(source.parents)
            if not (affecting_only and unknown.isdisjoint((*family, child)))
            for parent in family
        }

    added = collect_links(network, True) - collect_links(other, False)
    return len(added) / max(len(list_arcs(network.graph)), network.variable_count)
