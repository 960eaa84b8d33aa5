"""The `StructureLearner` interface, the built-in algorithms and their registry."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

from bnspark.core.graph.dag import list_arcs
from bnspark.core.graph.records import Parents
from bnspark.learning.structure.constraints.enforcement import enforce_constraints
from bnspark.learning.structure.constraints.prior_knowledge import StructureConstraints
from bnspark.learning.structure.families import to_families
from bnspark.learning.structure.independence_tests.g_test import DEFAULT_ALPHA, IndependenceTester
from bnspark.learning.structure.independence_tests.pairwise_tests import PairwiseTests, run_pairwise_tests
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search import ordering_search, pc
from bnspark.learning.structure.search.duplicate_variables import merge_duplicate_arcs
from bnspark.learning.structure.search.hill_climbing import delete_redundant_arcs, run_hill_climbing
from bnspark.learning.structure.search.k2 import derive_order, run_k2
from bnspark.learning.structure.search.skeleton_search import Skeleton
from bnspark.learning.structure.search.trees import add_tree, build_naive_bayes
from bnspark.learning.structure.search_context import SearchContext
from bnspark.learning.structure.trace import Stage, Trace
from bnspark.statistics.scheduler import Task

type LearnedGraph = tuple[Parents, Skeleton | None]  # The skeleton is None if no independence tests ran.


class StructureLearner(Protocol):
    """A frozen dataclass whose fields are the algorithm's parameters.

    Each field receives the setting of the same name; a field without a default makes that setting mandatory.
    Bootstrap replicates share one instance across threads, so `learn` must not store state in it.
    """

    # Whether `learn` returns early once `scorer.context.has_timed_out()`. Enables `time_limit`.
    interruptible: ClassVar[bool] = False
    # Whether `learn` starts from `scorer.context.initial_graph`. Enables `start_from`.
    supports_warm_start: ClassVar[bool] = False
    # Whether the selection of CPDs may change the graph. False keeps a shape such as a tree.
    allows_arc_changes: ClassVar[bool] = False

    def check_constraints(self, constraints: StructureConstraints) -> None:
        """Raise SettingsError if the algorithm cannot run under `constraints`. Called before any scan."""
        return None

    def learn(self, scorer: FamilyScorer, trace: Trace) -> Task[LearnedGraph]:
        """Return a DAG that satisfies `scorer.context.constraints`, and the skeleton or None."""


def learn_graph(learner: StructureLearner, scorer: FamilyScorer, trace: Trace) -> Task[LearnedGraph]:
    """Run `learner`, then apply the time limit's fallback and `min_strength`."""
    graph, skeleton = yield from learner.learn(scorer, trace)
    if learner.interruptible and scorer.context.has_timed_out():
        graph = yield from _select_graph_or_forest(scorer, graph, trace)
    if scorer.context.min_strength:
        graph = yield from delete_redundant_arcs(scorer, graph)
        yield from trace.record_graph(Stage.WEAK_ARC_DELETION, scorer, graph)
    return graph, skeleton


def learn_replicate(learner: StructureLearner, scorer: FamilyScorer, trace: Trace) -> Task[Parents]:
    """Return the graph of a bootstrap replicate, which runs the same search as the full data."""
    return (yield from learn_graph(learner, scorer, trace))[0]


class _TwoPhaseLearner(StructureLearner):
    """Builds an initial DAG by the PC algorithm or from a warm start, then refines it by score."""

    interruptible: ClassVar[bool] = True
    allows_arc_changes: ClassVar[bool] = True

    def create_tester(self, scorer: FamilyScorer) -> IndependenceTester:
        return IndependenceTester(scorer)

    def should_run_pc(self, context: SearchContext) -> bool:
        """Return whether the PC algorithm must run before `refine_graph`."""
        return context.initial_graph is None

    def learn(self, scorer: FamilyScorer, trace: Trace) -> Task[LearnedGraph]:
        context = scorer.context
        tester, skeleton = self.create_tester(scorer), None
        runs_pc = self.should_run_pc(context)
        if runs_pc:
            trace.record_stage(
                Stage.COMPLETE_GRAPH, context.variable_count * (context.variable_count - 1) // 2
            )
        pairwise = yield from run_pairwise_tests(context, tester)
        if runs_pc:
            skeleton = yield from pc.learn_skeleton(context, tester, pairwise, trace)
            graph = yield from pc.orient_skeleton(scorer, tester, skeleton, trace)
        else:
            arcs = [
                (source, target)
                for source, target in list_arcs(context.initial_graph or ())
                if context.candidate_arcs[target, source]
            ]
            graph = enforce_constraints(
                context.constraints, sorted(arcs, key=lambda arc: pairwise.association[arc])
            )
            yield from trace.record_graph(Stage.INITIAL_GRAPH, scorer, graph)
        return (yield from self.refine_graph(scorer, pairwise, graph, trace)), skeleton

    @abstractmethod
    def refine_graph(
        self, scorer: FamilyScorer, pairwise: PairwiseTests, graph: Parents, trace: Trace
    ) -> Task[Parents]:
        """Return the final DAG, given the initial DAG `graph`."""


@dataclass(frozen=True)
class ClassicLearner(_TwoPhaseLearner):
    """The PC algorithm, followed by hill climbing."""

    alpha: float = DEFAULT_ALPHA
    epsilon: float | None = None

    def create_tester(self, scorer: FamilyScorer) -> IndependenceTester:
        return IndependenceTester(scorer, self.alpha, self.epsilon)

    def refine_graph(
        self, scorer: FamilyScorer, pairwise: PairwiseTests, graph: Parents, trace: Trace
    ) -> Task[Parents]:
        graph = yield from run_hill_climbing(scorer, pairwise, graph)
        yield from trace.record_graph(Stage.HILL_CLIMBING, scorer, graph)
        return graph


@dataclass(frozen=True)
class HybridLearner(ClassicLearner):
    """`ClassicLearner`, followed by ordering-based search with `effort` iterations in each round."""

    supports_warm_start: ClassVar[bool] = True

    effort: int | None = None

    def learn(self, scorer: FamilyScorer, trace: Trace) -> Task[LearnedGraph]:
        scorer.track_new_families()
        return super().learn(scorer, trace)

    def refine_graph(
        self, scorer: FamilyScorer, pairwise: PairwiseTests, graph: Parents, trace: Trace
    ) -> Task[Parents]:
        graph = yield from super().refine_graph(scorer, pairwise, graph, trace)
        if not scorer.context.has_timed_out():
            graph, note = yield from ordering_search.run_ordering_search(scorer, pairwise, graph, self.effort)
            if scorer.context.initial_graph is None:
                graph = yield from merge_duplicate_arcs(scorer, pairwise, graph)
            yield from trace.record_graph(Stage.ORDERING_SEARCH, scorer, graph, note)
        return graph


@dataclass(frozen=True)
class K2Learner(_TwoPhaseLearner):
    """The K2 algorithm. If `order` is incomplete, the PC algorithm's DAG completes it."""

    order: tuple[str, ...] = ()

    def should_run_pc(self, context: SearchContext) -> bool:
        return super().should_run_pc(context) and len(self.order) < context.variable_count

    def refine_graph(
        self, scorer: FamilyScorer, pairwise: PairwiseTests, graph: Parents, trace: Trace
    ) -> Task[Parents]:
        graph = yield from run_k2(scorer, pairwise, derive_order(scorer.context, graph, self.order))
        yield from trace.record_graph(Stage.K2, scorer, graph)
        return graph


@dataclass(frozen=True)
class ChowLiuLearner(StructureLearner):
    """The maximum-likelihood tree, rooted at `target` if that is a variable."""

    target: str | None = None

    def learn(self, scorer: FamilyScorer, trace: Trace) -> Task[LearnedGraph]:
        names = scorer.context.constraints.names
        root = names.index(self.target) if self.target in names else None
        graph = yield from add_tree(scorer, ((),) * len(names), root)
        yield from trace.record_graph(Stage.CHOW_LIU, scorer, graph)
        return graph, None


@dataclass(frozen=True)
class NaiveBayesLearner(StructureLearner):
    """Naive Bayes: `target` is a parent of every other variable."""

    name: ClassVar[str] = "naive-bayes"
    adds_tree: ClassVar[bool] = False

    target: str

    def check_constraints(self, constraints: StructureConstraints) -> None:
        constraints.check_class_variable(self.target, self.name)

    def learn(self, scorer: FamilyScorer, trace: Trace) -> Task[LearnedGraph]:
        target = scorer.context.constraints.names.index(self.target)
        graph = build_naive_bayes(scorer.context, target)
        if self.adds_tree:
            graph = yield from add_tree(scorer, graph, target)
        yield from trace.record_graph(Stage.TAN if self.adds_tree else Stage.NAIVE_BAYES, scorer, graph)
        return graph, None


@dataclass(frozen=True)
class TreeAugmentedLearner(NaiveBayesLearner):
    """Tree-augmented naive Bayes (TAN)."""

    name: ClassVar[str] = "tan"
    adds_tree: ClassVar[bool] = True


# Keyed by the value of the setting `algorithm`.
STRUCTURE_LEARNERS: dict[str, type[StructureLearner]] = {
    "hybrid": HybridLearner,
    "classic": ClassicLearner,
    "k2": K2Learner,
    "chow-liu": ChowLiuLearner,
    "naive-bayes": NaiveBayesLearner,
    "tan": TreeAugmentedLearner,
}


def _select_graph_or_forest(scorer: FamilyScorer, graph: Parents, trace: Trace) -> Task[Parents]:
    """Return the best forest if it scores better than the unfinished `graph`, and otherwise `graph`.

    A partially pruned graph can be worse than the empty graph. The pairwise tables are already scored, so the
    forest needs no pass.
    """
    forest = yield from add_tree(scorer, ((),) * len(graph), None, by_score=True)
    costs = yield from scorer.compute_costs(to_families(forest), "the best forest")
    if costs.sum() >= (yield from scorer.compute_costs(to_families(graph), "the graph")).sum():
        return graph
    yield from trace.record_graph(Stage.BEST_FOREST, scorer, forest, "Better than the unfinished graph.")
    return forest
