"""The records of the arcs, after the selection of CPDs has changed some families."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist

from bnspark.core.graph.dag import list_arcs
from bnspark.core.graph.equivalence import find_compelled_arcs
from bnspark.core.graph.records import AbsentLink, Arc, LearnedStructure
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.structure.constraints.prior_knowledge import Pair, StructureConstraints


def update_structure(
    structure: LearnedStructure,
    families: Sequence[FittedFamily],
    constraints: StructureConstraints,
    intervened: frozenset[int],
) -> LearnedStructure:
    """Return `structure` with the arcs of `families`.

    `compelled` comes from the equivalence class of the new graph, whatever the kinds of its CPDs.
    """
    graph = tuple(family.parents for family in families)
    if graph == structure.parents and not any(family.strengths for family in families):
        return structure
    pairs, naming_cost = list_arcs(graph), math.log2(len(graph))
    compelled = find_compelled_arcs(graph, constraints.select_irreversible_arcs(pairs), intervened)
    strengths = {(arc.source, arc.target): arc.strength or 0.0 for arc in structure.arcs}
    for child, family in enumerate(families):
        strengths |= {
            (parent, child): strength - naming_cost
            for parent, strength in zip(family.parents, family.strengths, strict=False)
        }
    frequencies = {}
    links: list[Arc | AbsentLink] = [*structure.arcs, *structure.absent_links]
    for link in links if structure.bootstrap_replicates else ():
        frequencies[link.source, link.target] = link.direction_frequency or 0.0
        frequencies[link.target, link.source] = link.reverse_frequency or 0.0
    arcs = [Arc(*pair, pair in compelled, strengths[pair]) for pair in pairs]
    if not structure.bootstrap_replicates:
        return replace(structure, parents=graph, arcs=tuple(arcs))
    absent_links = [
        AbsentLink(link.source, link.target, *_get_frequencies(frequencies, link.source, link.target))
        for link in links
        if link.source not in graph[link.target] and link.target not in graph[link.source]
    ]
    arcs = [_add_frequencies(arc, frequencies, bool(families[arc.target].strengths)) for arc in arcs]
    absent_links.sort(key=lambda link: (-link.link_frequency, link.source, link.target))
    return replace(structure, parents=graph, arcs=tuple(arcs), absent_links=tuple(absent_links))


def _get_frequencies(
    frequencies: Mapping[Pair, float], source: int, target: int
) -> tuple[float, float, float]:
    forward, backward = frequencies.get((source, target), 0.0), frequencies.get((target, source), 0.0)
    return forward + backward, forward, backward


def _add_frequencies(arc: Arc, frequencies: Mapping[Pair, float], is_refitted: bool) -> Arc:
    """The replicates search over tables only, so they miss a link that only another CPD can afford.

    Between samples, a gain of G nats has a variance of about 2G. The probability that it stays above the
    arc's cost stands in for those replicates, and favours neither direction.
    """
    link, forward, backward = _get_frequencies(frequencies, arc.source, arc.target)
    if is_refitted:
        gain = max(arc.strength or 0.0, 0.0) * math.log(2)
        surplus = max(NormalDist().cdf(gain / math.sqrt(2 * gain + 16)) - link, 0.0)
        link, forward, backward = link + surplus, forward + surplus / 2, backward + surplus / 2
    return replace(arc, link_frequency=link, direction_frequency=forward, reverse_frequency=backward)
