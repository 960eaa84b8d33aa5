"""Convert a network whose variables are named as in `x[t-1]` to a dynamic network."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.continuous import ContinuousDistribution
from bnspark.core.dynamics import Dynamics, create_lagged_copy, format_lagged_name, parse_lagged_name
from bnspark.core.graph.records import Arc
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.errors import SettingsError, format_unknown_name
from bnspark.persistence.gaussian_bins import create_gaussian_cpd
from bnspark.persistence.loading import create_result
from bnspark.settings import LearnSettings

type _Key = tuple[str, int]  # A variable and its lag.
type _Family = tuple[
    int, tuple[_Key, ...]
]  # The variable of the given network that has the CPD; the parents.


def create_dynamic_result(
    result: Result,
    settings: LearnSettings,
    has_timestamps: bool,
    static: Collection[str],
    latent: Collection[str],
) -> Result:
    """Return `result` with the time axis in `settings`. See `Model.to_dynamic`."""
    if settings.time_column is None:
        raise SettingsError("`time_column` must name a column.")
    names = result.network.names
    for name in {settings.time_column, settings.entity_column}.intersection(names):
        raise SettingsError(f"'{name}' is a variable, so it cannot be the time or the entity column.")
    current_names = [name for name in names if not _split_name(name)[1]]
    for name in sorted({*static, *latent, *(_split_name(name)[0] for name in names)} - set(current_names)):
        raise SettingsError(format_unknown_name("variable of the current step", name, current_names))
    if not (max_lag := max(_split_name(name)[1] for name in names)):
        raise SettingsError(
            f"The network has no lagged variable, such as '{format_lagged_name(names[0], 1)}'."
        )
    columns = (
        replace(column, treatment=Treatment.LATENT) if column.name in latent else column
        for column in result.columns
    )
    step = settings.time_step or 1.0
    dynamics = Dynamics(settings.time_column, settings.entity_column, max_lag, step, has_timestamps)
    return add_dynamics(
        replace(result, columns=tuple(columns)), replace(dynamics, static_variables=tuple(static))
    )


def add_dynamics(result: Result, dynamics: Dynamics) -> Result:
    """Return `result` with each variable at each lag. A copy that it lacks repeats the next step's CPD.

    Raises SettingsError if that CPD reads beyond `max_lag`, or if the network is not one over time.
    """
    families, given = _list_families(result.network, dynamics), result.variables
    current = {column.name: column for column in given}
    columns = {
        (name, lag): create_lagged_copy(current[name], lag) if lag else current[name]
        for name, lag in families
    }
    indices = {key: index for index, key in enumerate(families)}
    network = Network(
        tuple(column.name for column in columns.values()),
        tuple(column.states for column in columns.values()),
        tuple(tuple(map(indices.__getitem__, parents)) for _, parents in families.values()),
        tuple(_convert_cpd(result, key, family, columns) for key, family in families.items()),
    )
    keys, renumbered = list(map(_split_name, result.network.names)), []
    for arc in result.arcs:
        if not (target := keys[arc.target])[1]:
            is_compelled = arc.compelled or bool(keys[arc.source][1])
            renumbered.append(Arc(indices[keys[arc.source]], indices[target], is_compelled, arc.strength))
    current_columns = (
        column for column in result.columns if not (column.is_used and _split_name(column.name)[1])
    )
    return replace(
        create_result(network, (*current_columns, *(column for column in columns.values() if column.lag))),
        arcs=tuple(renumbered),
        counts=result.counts and tuple(result.counts[source] for source, _ in families.values()),
        dynamics=dynamics,
    )


def _split_name(name: str) -> _Key:
    parsed = parse_lagged_name(name)
    return parsed if parsed and parsed[1] else (name, 0)


def _list_families(network: Network, dynamics: Dynamics) -> dict[_Key, _Family]:
    keys, static = list(map(_split_name, network.names)), dynamics.static_variables
    families = {
        key: (index, tuple(keys[parent] for parent in network.parents[index]))
        for index, key in enumerate(keys)
    }
    for (name, lag), (index, parents) in families.items():
        dynamic_lags = [parent_lag for parent, parent_lag in parents if parent not in static]
        if name in static and (lag or dynamic_lags):
            raise SettingsError(
                f"'{name}' is static, so it can have no lagged copy, and only static parents."
            )
        if min(dynamic_lags, default=lag) < lag:
            raise SettingsError(f"'{network.names[index]}' has a parent in a later step.")
    for lag in range(1, dynamics.max_lag + 1):
        for name, _ in (
            key for key in keys if not key[1] and key[0] not in static and (key[0], lag) not in families
        ):
            index, parents = families[name, lag - 1]
            shifted = tuple((parent, parent_lag + (parent not in static)) for parent, parent_lag in parents)
            if any(parent_lag > dynamics.max_lag for _, parent_lag in shifted):
                raise SettingsError(
                    f"The start of a series needs a CPD for '{format_lagged_name(name, lag)}'."
                )
            families[name, lag] = index, shifted
    return families


def _convert_cpd(
    result: Result, key: _Key, family: _Family, columns: Mapping[_Key, ColumnEncoding]
) -> ConditionalDistribution:
    """Return the CPD of `family` over the states of the current step, which every copy shares."""
    (index, parents), network = family, result.network
    cpd, members = network.cpds[index], [columns[member] for member in (*parents, key)]
    given_states = [network.states[member] for member in (*network.parents[index], index)]
    changed = [axis for axis, column in enumerate(members) if column.states != given_states[axis]]
    if not changed:
        return cpd
    form = cpd.to_linear_form() if isinstance(cpd, ContinuousDistribution) else None
    if (
        form is None
        or set(changed) & set(form.discrete_axes)
        or not all(members[axis].is_measurement for axis in changed)
    ):
        column = members[changed[0]]
        raise SettingsError(f"'{column.name}' must have the same states as '{column.current_variable}'.")
    return create_gaussian_cpd(form, members[-1], members[:-1])
