"""The variables of a run that get a noisy-MAX CPD: those of the settings, and those of a given network."""

from collections.abc import Sequence

from bnspark.api.initial_structure import InitialStructure
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.errors import SettingsError, format_unknown_name
from bnspark.settings import LearnSettings


def find_noisy_variables(
    settings: LearnSettings, initial: InitialStructure | None, variables: Sequence[ColumnEncoding]
) -> list[int]:
    """Return the ascending indices into `variables`. Raises SettingsError if a named one is unsuitable.

    A noisy-MAX node of the network in `structure` keeps that form, unless `cpd` is "table".
    """
    indices = {column.name: index for index, column in enumerate(variables)}
    has_latents = any(column.treatment == Treatment.LATENT for column in variables)
    for keyword, names in (("noisy_or", settings.noisy_or), ("noisy_max", settings.noisy_max)):
        for name in names:
            if name not in indices:
                raise SettingsError(
                    f"`{keyword}` is invalid. {format_unknown_name('variable', name, indices)}"
                )
            if has_latents:
                raise SettingsError(f"`{keyword}` cannot be used in a network with latent variables.")
            _check_states(keyword, variables[indices[name]])
    selected = {*settings.noisy_or, *settings.noisy_max}
    if initial and settings.structure and settings.cpd == "auto" and not has_latents:
        selected.update(initial.noisy_max_names)
    return sorted(indices[name] for name in selected if name in indices)


def _check_states(keyword: str, column: ColumnEncoding) -> None:
    subject = f"`{keyword}` names '{column.name}', which"
    if column.missing_state is not None:
        raise SettingsError(
            f"{subject} has the state '{column.states[column.missing_state]}' for missing values. That state "
            'has no severity. Use `missing="auto"` without `missing_as_state`, or fill the column.'
        )
    if keyword == "noisy_or" and len(column.states) > 2:
        raise SettingsError(
            f"{subject} has {len(column.states):,} states, expected 2. Use `noisy_max` for it."
        )
