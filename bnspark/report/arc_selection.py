"""The arcs that a drawing of a dense graph shows. All of them would be illegible and slow to lay out."""

from collections.abc import Sequence

from bnspark.core.graph.records import Arc

MAX_SPARSE_ARCS = 50  # A graph is dense if it exceeds both limits.
MAX_SPARSE_ARCS_PER_VARIABLE = 2
DRAWN_ARCS_PER_VARIABLE = 1.5


def is_dense(variable_count: int, arc_count: int) -> bool:
    """Whether a graph of this size has too many arcs to draw."""
    return arc_count > max(MAX_SPARSE_ARCS, MAX_SPARSE_ARCS_PER_VARIABLE * variable_count)


def select_strongest_arcs(arcs: Sequence[Arc], center: int | None = None) -> list[int]:
    """Return ascending indices into `arcs`: DRAWN_ARCS_PER_VARIABLE for each variable that they link.

    The priority is: each variable's strongest arc, the arcs of `center`, then the others by strength.
    """
    ranked = sorted(range(len(arcs)), key=lambda index: -(arcs[index].strength or 0))
    strongest: dict[int, int] = {}
    for index in ranked:
        strongest.setdefault(arcs[index].source, index)
        strongest.setdefault(arcs[index].target, index)
    required = set(strongest.values())
    ranked.sort(
        key=lambda index: (index not in required, center not in (arcs[index].source, arcs[index].target))
    )
    return sorted(ranked[: int(DRAWN_ARCS_PER_VARIABLE * len(strongest))])
