"""Validation of flags, file values and keyword arguments into a settings object."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from bnspark.errors import SettingsError, format_unknown_name
from bnspark.settings.definitions import RunSettings
from bnspark.settings.parsers import Option

_SEARCH_SETTINGS = (
    "algorithm",
    "alpha",
    "epsilon",
    "order",
    "effort",
    "time_limit",
    "min_strength",
    "bootstrap",
    "posterior_samples",
)
_DISABLED_WHEN_FALSY = ("bootstrap", "posterior_samples", "min_strength", "order")


def format_flag(name: str) -> str:
    """Return the command-line flag of the setting `name`."""
    return "--" + name.replace("_", "-")


def get_options(settings_type: type) -> dict[str, Option]:
    """Return the `Option` of each field of `settings_type`, by name."""
    return {field.name: field.metadata["option"] for field in fields(settings_type)}


def resolve_settings[Settings](settings_type: type[Settings], *layers: Mapping[str, Any]) -> Settings:
    """Return the settings in `layers`. Later layers override earlier layers, and None values are ignored.

    Raises SettingsError for an unknown name, an invalid value or an invalid combination.
    """
    options = get_options(settings_type)
    values = {}
    for layer in layers:
        for key, value in layer.items():
            name = str(key).replace("-", "_")
            if name != key and name in layer:
                raise SettingsError(f"The setting '{name}' is given twice, also as '{key}'.")
            if name not in options:
                raise SettingsError(format_unknown_name("setting", key, options))
            try:
                if value is not None:
                    values[name] = options[name].parse(value)
            except ValueError as error:
                raise SettingsError(f"`{name}` {error}") from None
    settings = settings_type(**values)
    if isinstance(settings, RunSettings):
        explicit_names = frozenset(
            name for name, value in values.items() if value or name not in _DISABLED_WHEN_FALSY
        )
        object.__setattr__(settings, "explicit_names", explicit_names)
        _check_combinations(settings)
    return settings


def get_non_default_values(settings: RunSettings) -> dict[str, Any]:
    """Return the values that differ from their defaults, by name."""
    defaults = asdict(type(settings)())
    return {name: value for name, value in asdict(settings).items() if value != defaults[name]}


def _check_combinations(settings: RunSettings) -> None:
    """Raise SettingsError if settings conflict, or if one makes another ineffective."""
    explicit_names = settings.explicit_names
    exclusive_pairs = [("master", "remote"), ("alpha", "epsilon"), ("structure", "start_from")]
    for first, second in exclusive_pairs + [("structure", name) for name in _SEARCH_SETTINGS]:
        if first in explicit_names and second in explicit_names:
            raise SettingsError(f"`{first}` and `{second}` cannot be used together.")
    for name in ("master", "remote", "where"):
        if name in explicit_names and settings.engine == "local":
            raise SettingsError(f'`{name}` needs Spark, so it cannot be used with `engine="local"`.')
    if "missing_as_state" in explicit_names and getattr(settings, "missing", None) == "state":
        raise SettingsError(
            '`missing_as_state` has no effect with `missing="state"`, which covers all columns.'
        )
    for name in ("entity_column", "max_lag", "time_step"):
        if name in explicit_names and "time_column" not in explicit_names:
            raise SettingsError(f"`{name}` needs `time_column`, the column that orders the rows in time.")
    if "max_delay" in explicit_names and "event_column" not in explicit_names:
        raise SettingsError("`max_delay` needs `event_column`. For a table of readings, set `max_lag`.")
    if "holdout_by" in explicit_names and "holdout" not in explicit_names:
        raise SettingsError("`holdout_by` needs `holdout`, the fraction of the rows to hold out.")
