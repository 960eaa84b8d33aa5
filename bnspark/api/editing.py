"""Edits of one family. Each returns a new result, and leaves the given one as it is."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from bnspark.api.building import LinearGaussianCPD, TableCPD, check_acyclic, convert_cpd
from bnspark.api.training import has_ordered_states
from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.graph.dag import list_arcs
from bnspark.core.graph.equivalence import find_compelled_arcs
from bnspark.core.graph.records import Arc
from bnspark.core.result import Result
from bnspark.core.sufficient_statistics import OBSERVED_ROWS, STATE_GROUPS
from bnspark.errors import SettingsError, format_unknown_name
from bnspark.inference.automatic import AutomaticInference
from bnspark.inference.evidence import Evidence
from bnspark.inference.value_sampling import ValueSampler
from bnspark.learning.parameters.parent_changes import add_parent, remove_parent
from bnspark.learning.parameters.shrinkage import normalize_rows
from bnspark.learning.parameters.updating.config import UpdateConfig
from bnspark.learning.parameters.updating.count_families import get_state_groups
from bnspark.learning.parameters.updating.pipeline import update_parameters
from bnspark.persistence.approximation import SampledApproximations
from bnspark.persistence.gaussian_bins import fit_bins
from bnspark.preprocessing.masking import count_state_rows
from bnspark.settings.definitions import MAX_TABLE_CELLS
from bnspark.settings.inference import QUERY_MEGABYTES
from bnspark.statistics.encoded_rows import cache_on_driver, open_encoded_rows

_SAMPLE_ROWS, _SAMPLE_CELLS = 1 << 17, 1 << 25
_MIN_WEIGHT = 1e-100  # Gives an impossible joint state of the remaining parents the unweighted mean.


def add_arc(result: Result, source: str, target: str) -> Result:
    """See `Model.with_arc`."""
    network, parent, child = result.network, _find_variable(result, source), _find_variable(result, target)
    cpd, column = network.cpds[child], result.variables[parent]
    if parent in network.parents[child]:
        raise SettingsError(f"The model has the arc {source} -> {target} already.")
    if isinstance(cpd, TabularCPD) and (cell_count := prod(cpd.shape) * len(column.states)) > MAX_TABLE_CELLS:
        raise SettingsError(
            f"The table of '{target}' would have {cell_count:,} cells (limit: {MAX_TABLE_CELLS:,})."
        )
    *groups, child_groups = get_state_groups(result, child)
    groups += [np.arange(len(column.states)), child_groups]
    family, description = (*network.parents[child], parent), f"added the arc {source} -> {target}"
    return _replace_family(result, child, family, add_parent(cpd, column), groups, description)


def remove_arc(result: Result, source: str, target: str) -> Result:
    """See `Model.without_arc`."""
    network, parent, child = result.network, _find_variable(result, source), _find_variable(result, target)
    if parent not in network.parents[child]:
        raise SettingsError(f"The model has no arc {source} -> {target}.")
    old_family, old_cpd, groups = network.parents[child], network.cpds[child], get_state_groups(result, child)
    axis = old_family.index(parent)
    family, description = old_family[:axis] + old_family[axis + 1 :], f"removed the arc {source} -> {target}"
    del groups[axis]
    if isinstance(old_cpd, TabularCPD):
        engine = AutomaticInference(network, result.variables, QUERY_MEGABYTES)
        weights = engine.compute_posterior(old_family, Evidence())[..., None] + _MIN_WEIGHT
        cpd: ConditionalDistribution = TabularCPD(normalize_rows((weights * old_cpd.table).sum(axis=axis)))
    else:
        reduced = _replace_family(result, child, family, remove_parent(old_cpd, axis), groups, description)
        cpd = _fit_to_sample(reduced, child, result)
    return _replace_family(result, child, family, cpd, groups, description)


def set_cpd(result: Result, variable: str, cpd: TableCPD | LinearGaussianCPD) -> Result:
    """See `Model.with_cpd`."""
    child = _find_variable(result, variable)
    family, distribution = convert_cpd(cpd, child, result.variables)
    edited = _replace_family(result, child, family, distribution, (), f"set the CPD of {variable}")
    return fit_bins(edited)


def _find_variable(result: Result, name: str) -> int:
    if name not in result.network.names:
        raise SettingsError(format_unknown_name("variable", name, result.network.names))
    return result.network.names.index(name)


def _fit_to_sample(reduced: Result, child: int, original: Result) -> ConditionalDistribution:
    """Return the CPD of `child` in `reduced`, fitted to a sample from `original`."""
    network, variables = original.network, original.variables
    row_count = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(variables))
    sample = ValueSampler(network, variables).sample_rows(row_count, np.random.default_rng(0))
    config = UpdateConfig([child], 0.0, 0.0, list(map(has_ordered_states, variables)))
    with open_encoded_rows(cache_on_driver(sample.states, sample.values), network.cardinalities) as rows:
        rows.stored.is_logged = False
        return update_parameters(replace(reduced, missingness=()), rows, config).network.cpds[child]


def _replace_family(
    result: Result,
    child: int,
    family: tuple[int, ...],
    cpd: ConditionalDistribution,
    groups: Sequence[np.ndarray],
    description: str,
) -> Result:
    """`groups` are the states that a refit of a table or a tree merges."""
    old, problem = result.network, result.decision_problem
    if problem and (child in problem.decisions or set(family) != set(old.parents[child])):
        raise SettingsError(
            "In an influence diagram, only the CPD of a chance variable can be set, with the same parents. "
            "Edit the network first, and then add the decisions."
        )
    network = replace(
        old,
        parents=(*old.parents[:child], family, *old.parents[child + 1 :]),
        cpds=(*old.cpds[:child], cpd, *old.cpds[child + 1 :]),
    )
    check_acyclic(network.names, network.parents)
    _check_time_order(result, child, family)
    known = {other: result.approximations[other] for other in result.approximations if other != child}
    statistics = {other: dict(arrays) for other, arrays in result.statistics.items() if other != child}
    if result.counts is not None:  # Masking still needs to know which states are rare.
        for variable, counts in enumerate(count_state_rows(result)):
            statistics.setdefault(variable, {})[OBSERVED_ROWS] = counts
    if any(states.max() + 1 < len(states) for states in groups):
        statistics.setdefault(child, {})[STATE_GROUPS] = np.concatenate(groups)
    manifest = result.manifest | {
        "edits": [*result.manifest.get("edits", ()), description],
        "notes": [*result.manifest.get("notes", ()), f"Edited: {description}."],
        "description_length": None,
        "holdout": None,
    }
    edited = replace(
        result,
        network=network,
        approximations=SampledApproximations(network, known) or {},
        statistics=statistics,
        discrepancies=None,
        manifest=manifest,
    )
    if set(family) != set(old.parents[child]):
        edited = _update_arcs(edited)
    return replace(edited, counts=_align_counts(result, edited, child))


def _check_time_order(result: Result, child: int, family: Sequence[int]) -> None:
    columns = result.variables
    static_names = result.dynamics.static_variables if result.dynamics else ()
    for parent in map(columns.__getitem__, family):
        is_later = parent.lag < columns[child].lag or columns[child].name in static_names
        if is_later and parent.name not in static_names:
            raise SettingsError(f"The arc {parent.name} -> {columns[child].name} would point back in time.")


def _update_arcs(result: Result) -> Result:
    """Remaining arcs keep their strengths. The records about pairs that are now linked are dropped."""
    parents, columns = result.network.parents, result.variables
    compelled, old_arcs = find_compelled_arcs(parents), {(arc.source, arc.target): arc for arc in result.arcs}
    pairs = [pair for pair in list_arcs(parents) if not columns[pair[1]].lag]
    links = set(map(frozenset, pairs))
    return replace(
        result,
        arcs=tuple(
            replace(
                old_arcs.get(pair, Arc(*pair, False)),
                compelled=pair in compelled or bool(columns[pair[0]].lag),
            )
            for pair in pairs
        ),
        independences=tuple(item for item in result.independences if {item.x, item.y} not in links),
        absent_links=tuple(item for item in result.absent_links if {item.source, item.target} not in links),
    )


def _align_counts(result: Result, edited: Result, child: int) -> tuple[np.ndarray, ...] | None:
    """Sum the child's counts to its new table. They are zero if no table counted the new parents."""
    if result.counts is None:
        return None
    old, new = ([*item.table_parents[child], child] for item in (result, edited))
    if set(new) <= set(old):
        table = np.einsum(result.counts[child], list(range(len(old))), list(map(old.index, new)), order="C")
    else:
        table = np.zeros([edited.network.cardinalities[member] for member in new], np.int64)
    return (*result.counts[:child], np.ascontiguousarray(table), *result.counts[child + 1 :])
