"""The equivalent graphs that differ in the parents of a treatment, as in IDA (Maathuis et al., 2009)."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from bnspark.core.graph.dag import build_parents, find_ancestors, list_arcs
from bnspark.core.graph.equivalence import PartiallyDirectedGraph
from bnspark.core.graph.records import Parents
from bnspark.prediction.causal_knowledge import CausalKnowledge

type Pair = tuple[int, int]

MAX_ORIENTATIONS = 128


def list_orientations(
    parents: Parents, compelled: Collection[Pair], knowledge: CausalKnowledge, treatment: int, outcome: int
) -> list[Parents]:
    """Return one equivalent DAG for each possible parent set of `treatment`, up to MAX_ORIENTATIONS.

    No DAG in the result makes `outcome` an ancestor of `treatment`, so the result may be empty.
    """
    arcs = list_arcs(parents)
    known = [arc for pair in arcs for arc in (pair, pair[::-1]) if not knowledge.allowed_arcs[arc[::-1]]]
    fixed = [*sorted(compelled), *(arc for arc in known if knowledge.allowed_arcs[arc])]
    graphs = _enumerate_extensions(parents, fixed, treatment, outcome)
    return list(islice(graphs, MAX_ORIENTATIONS))


def _enumerate_extensions(
    parents: Parents, fixed: Sequence[Pair], treatment: int, outcome: int
) -> Iterator[Parents]:
    """The Meek rules are complete, so both directions of an edge that they leave open occur in some DAG."""
    graph = PartiallyDirectedGraph(len(parents), list_arcs(parents))
    for arc in fixed:
        graph.orient_edge(*arc)
    graph.apply_meek_rules()
    if not graph.can_orient(treatment, outcome):
        return
    if graph.undirected[treatment]:
        neighbor = min(graph.undirected[treatment])
        for arc in (neighbor, treatment), (treatment, neighbor):
            yield from _enumerate_extensions(parents, [*graph.list_arcs(), arc], treatment, outcome)
        return
    # These directions do not change the effect. Those toward `outcome` keep it below `treatment`.
    for arc in [
        *((neighbor, outcome) for neighbor in sorted(graph.undirected[outcome])),
        *list_arcs(parents),
    ]:
        if graph.orient_edge(*arc):
            graph.apply_meek_rules()
    extension = build_parents(len(parents), graph.list_arcs())
    if outcome not in find_ancestors(extension, [treatment]):
        yield extension
