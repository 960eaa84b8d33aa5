"""Greedy elimination orders, which determine the time and memory of exact inference."""

from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import heapify, heappop, heappush
from math import inf, prod

from bnspark.errors import BnsparkError

# A variable, its neighbours when it is eliminated, and whether its states are processed one at a time.
type EliminationStep = tuple[int, set[int], bool]
type _Graph = dict[int, set[int]]

CELLS_PER_MEGABYTE = (1 << 20) // 8
_MAX_UNSLICED_CELLS = 1 << 20  # A larger product is computed one state at a time.
_MIN_FILL_THRESHOLD_CELLS = 10_000  # Below this mean step size, min-fill takes more time than it saves.


class MemoryLimitError(BnsparkError):
    """Exact inference would exceed its memory limit."""


def find_elimination_order(
    scopes: Iterable[Sequence[int]],
    targets: Collection[int],
    cardinalities: Sequence[int],
    megabytes: float,
    reserved_cells: int = 0,
) -> list[EliminationStep]:
    """Return steps that eliminate every variable in `scopes` except `targets`.

    Uses the min-weight heuristic, and also tries weighted min-fill if that order is expensive.
    Raises MemoryLimitError if the order needs more than `megabytes`, less `reserved_cells`.
    """
    graph: _Graph = {}
    for scope in scopes:
        for variable in scope:
            if variable in graph:
                graph[variable].update(scope)
            else:
                graph[variable] = set(scope)
    for variable, neighbours in graph.items():
        neighbours.remove(variable)
    get_cardinality = cardinalities.__getitem__
    capacity = megabytes * CELLS_PER_MEGABYTE - min(
        reserved_cells + 2 * prod(map(get_cardinality, targets)), 1 << 62
    )

    def compute_weight(graph: _Graph, variable: int) -> int:
        return prod(map(get_cardinality, graph[variable]))

    def compute_weighted_fill(graph: _Graph, variable: int) -> int:
        neighbours = graph[variable]
        return sum(
            cardinalities[other]
            * (sum(map(get_cardinality, neighbours - graph[other])) - cardinalities[other])
            for other in neighbours
        )

    steps, total_cells = _order_greedily(graph, targets, get_cardinality, compute_weight, capacity)
    if total_cells > _MIN_FILL_THRESHOLD_CELLS * len(graph):
        min_fill_plan = _order_greedily(graph, targets, get_cardinality, compute_weighted_fill, capacity)
        steps, total_cells = min((steps, total_cells), min_fill_plan, key=lambda plan: plan[1])
    if total_cells == inf or capacity < 0:
        raise MemoryLimitError(f"Exact inference would need more than {megabytes:g} MB.")
    return steps


def _order_greedily(
    initial_graph: _Graph,
    targets: Collection[int],
    get_cardinality: Callable[[int], int],
    compute_cost: Callable[[_Graph, int], int],
    capacity: float,
) -> tuple[list[EliminationStep], float]:
    """Repeatedly eliminate the variable of lowest cost.

    Returns the steps and the total size of their products, which is inf if memory exceeds `capacity` cells.
    """
    graph = {variable: neighbours.copy() for variable, neighbours in initial_graph.items()}
    costs = {variable: compute_cost(graph, variable) for variable in graph if variable not in targets}
    queue = [(cost, variable) for variable, cost in costs.items()]
    heapify(queue)
    steps, total_cells = [], 0
    while costs:
        cost, variable = heappop(queue)
        if costs.get(variable) != cost:  # A stale queue entry.
            continue
        del costs[variable]
        neighbours = graph.pop(variable)
        message_cells = prod(map(get_cardinality, neighbours))
        product_cells = message_cells * get_cardinality(variable)
        is_sliced = product_cells > _MAX_UNSLICED_CELLS
        # Every message may stay in memory until the end, and computing a product needs two tables.
        capacity -= message_cells if message_cells < capacity else inf
        if 2 * (message_cells if is_sliced else product_cells) > capacity:
            return [], inf
        total_cells += product_cells
        steps.append((variable, neighbours, is_sliced))
        for neighbour in neighbours:
            adjacent = graph[neighbour]
            adjacent |= neighbours
            adjacent.remove(neighbour)
            adjacent.remove(variable)
        for neighbour in neighbours:
            if neighbour in costs and (cost := compute_cost(graph, neighbour)) != costs[neighbour]:
                costs[neighbour] = cost
                heappush(queue, (cost, neighbour))
    return steps, total_cells
