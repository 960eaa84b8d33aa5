"""The latent variables of a run: those of the `latent` setting, and those of a given network."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from bnspark.api.initial_structure import InitialStructure
from bnspark.core.graph.records import Parents
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.errors import SettingsError
from bnspark.settings import LearnSettings
from bnspark.settings.definitions import MAX_TABLE_CELLS

_NUMBERED_TYPE = "int64"  # The `source_type` of a latent variable whose states are 0, 1, ...
_INAPPLICABLE_SETTINGS = (
    *("weight", "experiment", "algorithm", "bootstrap", "structure", "start_from"),
    *("require_arc", "require_link", "noisy_or", "noisy_max", "posterior_samples"),
)


def collect_latent_columns(
    settings: LearnSettings, initial: InitialStructure | None, column_names: Collection[str]
) -> tuple[ColumnEncoding, ...]:
    """Return the latent variables by name. One that is `auto` or `continuous` has no states yet.

    Raises SettingsError if `latent` names a column of the table, or conflicts with another setting.
    """
    if settings.latent and settings.time_column is not None:
        _check_state_settings(settings)
    latents = {}
    folded_names = {name.casefold() for name in column_names}
    given = initial.variables if initial and settings.structure else ()
    # With no column in common, or one that differs only in case, the table is more likely the wrong one.
    for column in given if any(column.name in column_names for column in given) else ():
        if column.states and column.name.casefold() not in folded_names:
            reason = "a variable of the given network that has no column"
            latents[column.name] = replace(column, treatment=Treatment.LATENT, reason=reason)
    for name, cardinality in settings.latent:
        if name.casefold() in folded_names:
            raise SettingsError(
                f"`latent` names '{name}', which is a column of the table. Choose another name."
            )
        if cardinality == "continuous" and settings.time_column is None:
            raise SettingsError(f"`latent` makes '{name}' continuous, which needs `time_column`.")
        reason = "unobserved" + "; the score selects its cardinality" * (cardinality == "auto")
        column = ColumnEncoding(name, treatment=Treatment.LATENT, reason=reason, source_type=_NUMBERED_TYPE)
        latents[name] = column if isinstance(cardinality, str) else assign_state_numbers(column, cardinality)
    return tuple(latents[name] for name in sorted(latents))


def _check_state_settings(settings: LearnSettings) -> None:
    """Raise SettingsError for a setting that a model with a latent state over time cannot honor."""
    if len(settings.latent) > 1:
        raise SettingsError("With `time_column`, `latent` takes one variable. Give that one more states.")
    defaults = LearnSettings()
    for name in _INAPPLICABLE_SETTINGS:
        if getattr(settings, name) != getattr(defaults, name):
            raise SettingsError(
                f"`{name}` does not apply with both `latent` and `time_column`, which prescribe the model."
            )


def assign_state_numbers(column: ColumnEncoding, cardinality: int) -> ColumnEncoding:
    """Return `column` with the states 0, 1, ..., unless it has states already."""
    return column if column.states else replace(column, states=tuple(map(str, range(cardinality))))


def align_given_tables(
    network: Network, variables: Sequence[ColumnEncoding], parents: Parents
) -> list[np.ndarray | None]:
    """Return the tables of `network` in the order of `variables` and of their states.

    An entry is None if the network lacks the variable, or one of the states in its family, or if the
    table would be too large.
    """
    indices = {name: index for index, name in enumerate(network.names)}
    selections: list[list[int] | None] = []
    for column in variables:
        labels = network.states[indices[column.name]] if column.name in indices else ()
        is_known = bool(column.states) and set(column.states) <= set(labels)
        selections.append([labels.index(state) for state in column.states] if is_known else None)
    tables: list[np.ndarray | None] = []
    for child, family in enumerate(parents):
        members = (*family, child)
        selected = [states for member in members if (states := selections[member]) is not None]
        if len(selected) < len(members) or prod(map(len, selected)) > MAX_TABLE_CELLS:
            tables.append(None)
            continue
        given = [indices[variables[member].name] for member in members]
        grids = dict(zip(given[:-1], np.ix_(*selected[:-1]), strict=True))
        parent_states = [grids[parent] for parent in network.parents[given[-1]]]
        probabilities = network.cpds[given[-1]].compute_probabilities(parent_states)[..., selected[-1]]
        tables.append(np.broadcast_to(probabilities, tuple(map(len, selected))).copy())
    return tables
