"""The DAGs that describe the same distribution as a learned network, with their CPDs.

Reversals of covered arcs reach every DAG of an equivalence class (Chickering, 1995). The class is a product:
each connected set of reversible arcs is oriented independently of the others.
"""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from bnspark.causal.attribution.families import Family
from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.graph.dag import build_parents, find_ancestors
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding

_MAX_GRAPHS = 512  # For one component. The enumeration is breadth-first, so it keeps the nearest graphs.
_MAX_TABLE_CELLS = 1 << 16


@dataclass(frozen=True, eq=False)
class ChainComponent:
    """Variables that reversible arcs connect. Graph 0 is the model's own."""

    families: tuple[Family, ...]  # The distinct families of all graphs.
    graphs: np.ndarray  # [graph, member]: an index into `families`

    @property
    def members(self) -> list[int]:
        return [family.child for family in self.get_families(0)]

    def get_families(self, graph: int) -> list[Family]:
        return [self.families[index] for index in self.graphs[graph]]


def list_reversible_links(result: Result) -> set[frozenset[int]]:
    """Return the arcs whose direction learning left open. The directions of a given graph are trusted."""
    settings = result.manifest.get("settings")
    if settings is None or settings.get("structure"):
        return set()
    return {frozenset((arc.source, arc.target)) for arc in result.arcs if not arc.compelled}


def list_components(families: Sequence[Family], links: Set[frozenset[int]]) -> list[ChainComponent]:
    """Partition the variables by the reversible `links`, and enumerate the graphs of each part."""
    neighbors = build_parents(len(families), [arc for x, y in links for arc in ((x, y), (y, x))])
    parts = {tuple(sorted(find_ancestors(neighbors, [family.child]))) for family in families}
    columns = [family.column for family in families]
    return [
        _enumerate_graphs([families[member] for member in part], links, columns) for part in sorted(parts)
    ]


def _enumerate_graphs(
    initial: list[Family], links: Set[frozenset[int]], columns: Sequence[ColumnEncoding]
) -> ChainComponent:
    families = list(initial)
    indices = {(family.child, family.parents): index for index, family in enumerate(families)}
    graphs = [tuple(range(len(families)))]
    visited = set(graphs)
    reversals: dict[tuple[int, int], dict[int, int]] = {}  # The families that replace two families.
    for graph in graphs:
        for pair in _find_covered_arcs(graph, families, links):
            if pair not in reversals:
                reversals[pair] = {}
                reversed_pair = _reverse_arc(families[pair[0]], families[pair[1]], columns)
                for index, family in zip(pair, reversed_pair, strict=False):
                    reversals[pair][index] = indices.setdefault((family.child, family.parents), len(families))
                    if len(indices) > len(families):
                        families.append(family)
            neighbor = tuple(reversals[pair].get(index, index) for index in graph)
            if neighbor not in visited and len(graphs) < _MAX_GRAPHS:
                visited.add(neighbor)
                graphs.append(neighbor)
    used, positions = np.unique(graphs, return_inverse=True)
    return ChainComponent(tuple(families[index] for index in used), positions)


def _find_covered_arcs(
    graph: Sequence[int], families: Sequence[Family], links: Set[frozenset[int]]
) -> Iterator[tuple[int, int]]:
    """Yield the families of x and y for each reversible arc x → y where y's other parents are those of x."""
    by_child = {families[index].child: index for index in graph}
    for index in graph:
        family = families[index]
        for parent in family.parents:
            is_reversible = frozenset((parent, family.child)) in links
            if is_reversible and set(families[by_child[parent]].variables) == set(family.parents):
                yield by_child[parent], index


def _reverse_arc(source: Family, target: Family, columns: Sequence[ColumnEncoding]) -> tuple[Family, ...]:
    """Return both families after the reversal, or none if their kinds of CPD cannot express it."""
    if source.gaussian and target.gaussian:
        return _reverse_linear_arc(source, target, columns)
    if source.gaussian or target.gaussian or math.prod(target.cpd.shape) > _MAX_TABLE_CELLS:
        return ()
    shared, x, y = sorted(source.parents), source.child, target.child
    joint = _align_table(source, [*shared, x])[..., None] * _align_table(target, [*shared, x, y]) + 1e-300
    parents = sorted([*shared, y])
    marginal = joint.sum(axis=-2)
    conditional = (joint / marginal[..., None, :]).transpose([*map([*shared, x, y].index, [*parents, x])])
    return (
        replace(source, parents=tuple(parents), cpd=TabularCPD(np.ascontiguousarray(conditional))),
        replace(target, parents=tuple(shared), cpd=TabularCPD(marginal)),
    )


def _align_table(family: Family, variables: Sequence[int]) -> np.ndarray:
    return family.cpd.to_table().transpose([*map(family.variables.index, variables)])


def _reverse_linear_arc(
    source: Family, target: Family, columns: Sequence[ColumnEncoding]
) -> tuple[Family, ...]:
    assert source.gaussian and target.gaussian
    x, y = source.gaussian.to_linear_form(), target.gaussian.to_linear_form()
    if x is None or y is None:
        return ()
    discrete, shared = ([source.parents[axis] for axis in axes] for axes in x[:2])
    y_discrete, y_continuous = ([target.parents[axis] for axis in axes] for axes in y[:2])
    if discrete != y_discrete or sorted([*shared, source.child]) != y_continuous:
        return ()
    position = y_continuous.index(source.child)
    slope = y.slopes[..., position]
    intercepts = y.intercepts + slope * x.intercepts
    slopes = np.delete(y.slopes, position, axis=-1) + slope[..., None] * x.slopes
    variances = y.variances + slope**2 * x.variances
    gain = np.asarray(slope * x.variances / variances)  # The regression of x on y, given the shared parents.
    conditional = (
        x.intercepts - gain * intercepts,
        np.concatenate([x.slopes - gain[..., None] * slopes, gain[..., None]], axis=-1),
        x.variances * y.variances / variances,
    )
    return (
        _create_linear_family(source, discrete, [*shared, target.child], conditional, columns),
        _create_linear_family(target, discrete, shared, (intercepts, slopes, variances), columns),
    )


def _create_linear_family(
    family: Family,
    discrete: Sequence[int],
    continuous: Sequence[int],
    parameters: tuple[np.ndarray, np.ndarray, np.ndarray],
    columns: Sequence[ColumnEncoding],
) -> Family:
    """`parameters` are the intercepts, the slopes in the order of `continuous`, and the variances."""
    (intercepts, slopes, variances), parents = map(np.asarray, parameters), sorted({*discrete, *continuous})
    ordered = sorted(continuous)
    form = LinearGaussianForm(
        tuple(map(parents.index, discrete)),
        tuple(map(parents.index, ordered)),
        intercepts,
        slopes.take(np.argsort(continuous), axis=-1),
        variances,
    )
    moments = []
    for column in (columns[parent] for parent in ordered):
        bins = get_bin_values(column)
        padding = (0, len(column.states) - len(bins.means)), (0, 0)
        moments.append(np.pad(np.column_stack([bins.means, bins.variances]), padding, "mean"))
    cardinalities = [len(columns[parent].states) for parent in parents]
    cpd = GaussianCPD.from_linear_form(cardinalities, family.column.edges, form, moments)
    return replace(family, parents=tuple(parents), cpd=cpd)
