"""The hybrid algorithm for tables with linear Gaussian variables."""

from dataclasses import dataclass

import numpy as np

from bnspark.core.graph.dag import sort_topologically
from bnspark.core.graph.records import Parents
from bnspark.learning.continuous.grow_shrink import LinearProblem
from bnspark.learning.continuous.linear_orders import OrderSearch
from bnspark.learning.continuous.linear_scores import RIDGE
from bnspark.learning.continuous.regression import FIRST_WIDTH, PREDICTOR_START
from bnspark.learning.continuous.sample_model import SampleModel
from bnspark.learning.continuous.sample_scores import MISFIT_BITS_PER_ARC
from bnspark.learning.continuous.scorer import MixedScorer
from bnspark.learning.structure.families import to_families
from bnspark.learning.structure.independence_tests.pairwise_tests import PairwiseTests
from bnspark.learning.structure.learners import HybridLearner
from bnspark.learning.structure.scores.family_scorer import FamilyScorer
from bnspark.learning.structure.search.hill_climbing import run_hill_climbing
from bnspark.learning.structure.search.ordering_search import MAX_EXACT_VARIABLES
from bnspark.learning.structure.search_context import SearchContext
from bnspark.learning.structure.trace import Stage, Trace
from bnspark.statistics.scheduler import Task

_MAX_PARENTS = 64
_REQUIRED_BITS = 100  # Per row. It outweighs any gain.
# The search ends after this many perturbations without an improvement, or after a multiple of it in all.
_STALL_STEPS, _MAX_STALL_MULTIPLE = 300, 10
_SAMPLE_STALL_STEPS = 60


@dataclass(frozen=True)
class LinearHybridLearner(HybridLearner):
    """`HybridLearner`, whose search over orders selects the parents of linear variables on demand."""

    def refine_graph(
        self, scorer: FamilyScorer, pairwise: PairwiseTests, graph: Parents, trace: Trace
    ) -> Task[Parents]:
        assert isinstance(scorer, MixedScorer)
        model, context = scorer.model, scorer.context
        if model.linear:
            linear, arc_bits = model.linear, sum(scorer.penalty)
            costs = arc_bits if linear.inflation is None else arc_bits * linear.inflation
            problem = _create_problem(
                context, linear.variables, *linear.get_covariances(model.replicate), costs
            )
            graph, step_count = yield from _optimize_graph(
                scorer, graph, linear.variables, problem, self.effort
            )
            if len(linear.variables) == len(graph):
                yield from trace.record_graph(Stage.ORDERING_SEARCH, scorer, graph, f"{step_count} steps.")
                graph = yield from run_hill_climbing(scorer, pairwise, graph)
                yield from trace.record_graph(Stage.HILL_CLIMBING, scorer, graph)
                return graph
        others = np.flatnonzero(~model.is_linear[:-1]).tolist()
        if model.sample_model and context.is_measurement[others].sum() > MAX_EXACT_VARIABLES:
            # If the variables are nearly linear, this start is much better than hill climbing's.
            graph = yield from run_hill_climbing(scorer, pairwise, graph)
            problem = _create_sample_problem(scorer, model.sample_model, others)
            graph, _ = yield from _optimize_graph(scorer, graph, others, problem, _SAMPLE_STALL_STEPS)
        return (yield from super().refine_graph(scorer, pairwise, graph, trace))


def _optimize_graph(
    scorer: MixedScorer, graph: Parents, variables: list[int], problem: LinearProblem, stall_limit: int | None
) -> Task[tuple[Parents, int]]:
    """Return `graph` with the best families found among `variables` if they cost less, and the steps."""
    context, indices = scorer.context, {variable: index for index, variable in enumerate(variables)}
    if context.has_timed_out():
        return graph, 0
    order = [indices[variable] for variable in sort_topologically(graph) if variable in indices]
    stall_limit = stall_limit or min(_STALL_STEPS, len(variables) ** 2)
    max_parents = min(context.constraints.max_parents, _MAX_PARENTS)
    generator, step_count = np.random.default_rng(0), 0
    for start in order, _order_by_residual_variance(problem.covariances[0]):
        search = OrderSearch(problem, start, max_parents, context.tolerance)
        stall_count, step_limit = 0, step_count + _MAX_STALL_MULTIPLE * stall_limit
        while stall_count < stall_limit and step_count < step_limit and not context.has_timed_out():
            stall_count = 0 if search.perturb_order(generator) else stall_count + 1
            step_count += 1
        families = list(graph)
        for child, parents in zip(variables, search.graph, strict=True):
            families[child] = tuple(variables[parent] for parent in parents)
        if context.constraints.find_violation(families) is None:
            old = yield from scorer.compute_costs(to_families(graph), "the graph")
            new = yield from scorer.compute_costs(to_families(families), "the graph")
            graph = tuple(families) if (new - old).sum() < -context.tolerance else graph
    return graph, step_count


def _create_sample_problem(scorer: MixedScorer, model: SampleModel, variables: list[int]) -> LinearProblem:
    """Return the problem in which each variable is its first predictor, with costs scaled to all rows."""
    context, has_predictor = scorer.context, model.layout[variables, FIRST_WIDTH] > 0
    columns = model.layout[variables, PREDICTOR_START] * has_predictor
    covariance = model.get_covariance()[np.ix_(columns, columns)] * np.outer(has_predictor, has_predictor)
    np.fill_diagonal(covariance, 1 + RIDGE)
    arc_bits = context.row_count * (sum(scorer.penalty) / model.sample.effective_count + MISFIT_BITS_PER_ARC)
    matrix_indices, row_counts = (
        np.zeros(len(variables), np.int64),
        np.full(len(variables), float(context.row_count)),
    )
    return _create_problem(context, variables, covariance[None], matrix_indices, row_counts, arc_bits)


def _create_problem(
    context: SearchContext,
    variables: list[int],
    covariances: np.ndarray,
    matrix_indices: np.ndarray,
    row_counts: np.ndarray,
    arc_bits: np.ndarray | float,
) -> LinearProblem:
    pairs = np.stack(np.meshgrid(variables, variables, indexing="ij"), axis=-1).reshape(-1, 2)
    costs = arc_bits + context.compute_arc_penalty(pairs).reshape(len(variables), -1)
    thresholds = -np.expm1(-2 * np.log(2) * costs / np.maximum(row_counts, 1)[:, None])
    selection = np.ix_(variables, variables)
    is_required = context.required_edges[selection]
    costs[is_required] -= _REQUIRED_BITS * context.row_count
    thresholds[is_required] = -1
    thresholds[~context.candidate_arcs[selection]] = 2
    return LinearProblem(covariances, matrix_indices, row_counts, costs, thresholds)


def _order_by_residual_variance(covariance: np.ndarray) -> list[int]:
    """Start at the most correlated variable, and append the one that the earlier ones predict best."""
    factor, variances = np.zeros_like(covariance), covariance.diagonal().copy()
    order = [int(np.abs(np.tril(covariance, -1)).max(axis=0).argmax())]
    for index in range(len(covariance) - 1):
        pivot = order[-1]
        factor[index] = covariance[pivot] - factor[:index, pivot] @ factor[:index]
        factor[index] /= np.sqrt(max(variances[pivot], 1e-9))
        variances -= factor[index] ** 2
        variances[pivot] = np.inf
        order.append(int(variances.argmin()))
    return order
