"""Detect interventional queries on a learned network whose graph or tables may misstate an effect."""

from collections.abc import Collection

from bnspark.core.graph.dag import find_ancestors, get_children
from bnspark.core.result import Result
from bnspark.core.variables import Treatment

_MANY_PARENTS = 5  # A table over so many parents is sparse, and the search avoids it by reversing arcs.
_ADVICE = "To estimate the effect from the rows, with an interval, use `bnspark effect` or `Model.effect`."


def has_learned_graph(result: Result) -> bool:
    """Return whether the graph came from a search, and not from a file, `structure`, code or an edit."""
    settings = result.manifest.get("settings")
    return bool(settings and settings.get("structure") is None and not result.manifest.get("edits"))


def describe_intervention_risk(
    result: Result, intervened: Collection[int], targets: Collection[int]
) -> str | None:
    """Return a warning about P(`targets` | do(`intervened`)), or None."""
    if not has_learned_graph(result):
        return None
    network = result.network
    children = get_children(network.parents)
    misfit = {variable for pair in result.discrepancies or () for variable in (pair.x, pair.y)}
    skeleton = [(*parents, *more) for parents, more in zip(network.parents, children, strict=True)]
    for variable in sorted(intervened):
        if find_ancestors(skeleton, [variable]).isdisjoint(set(targets).difference(intervened)):
            continue
        is_dense = any(
            network.cpds[other].kind == "additive"
            or len(network.parents[other]) >= _MANY_PARENTS
            or other in misfit
            for other in (variable, *skeleton[variable])
        )
        if is_dense and _has_learned_direction(result, variable, skeleton[variable]):
            return (
                f"This answer relies on the learned directions of the arcs at '{network.names[variable]}', "
                "which are unreliable where variables have many causes. Learn with `tiers` to settle them. "
                f"{_ADVICE}"
            )
        for other in find_ancestors(network.parents, targets) & find_ancestors(children, [variable]) - {
            variable
        }:
            parent_count = len(network.parents[other]) + len(network.parents[variable])
            if network.cpds[other].kind in ("table", "tree") and parent_count >= 2 * _MANY_PARENTS - 2:
                return (
                    f"This answer relies on a sparse table for '{network.names[other]}', which may leave "
                    f"part of the confounding of '{network.names[variable]}' in it. {_ADVICE}"
                )
    return None


def _has_learned_direction(result: Result, variable: int, neighbors: Collection[int]) -> bool:
    from bnspark.prediction.causal_knowledge import CausalKnowledge  # It imports Arrow.

    if any(column.treatment == Treatment.EXPERIMENT for column in result.columns):
        return False
    allowed_arcs = CausalKnowledge.from_result(result).allowed_arcs
    return any(allowed_arcs[variable, other] and allowed_arcs[other, variable] for other in neighbors)
