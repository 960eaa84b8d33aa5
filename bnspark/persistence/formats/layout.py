"""Node positions, for the formats of graphical editors."""

from bnspark.core.graph.dag import sort_topologically
from bnspark.core.graph.records import Parents


def compute_grid_positions(graph: Parents) -> dict[int, tuple[int, int]]:
    """Return the row and the column of each node, in topological order. A node is below all its parents."""
    positions: dict[int, tuple[int, int]] = {}
    row_lengths = [0] * len(graph)
    for child in sort_topologically(graph):
        row = 1 + max((positions[parent][0] for parent in graph[child]), default=-1)
        positions[child] = row, row_lengths[row]
        row_lengths[row] += 1
    return positions
