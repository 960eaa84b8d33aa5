"""Assign a role to each input column from the schema and the settings, before any scan."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pyarrow as pa

from bnspark.core.dynamics import strip_lag
from bnspark.core.variables import ENCODING_VERSION, ColumnEncoding, Treatment
from bnspark.errors import DataError, SettingsError, format_unknown_name
from bnspark.preprocessing.dates.calendar_names import create_calendar_names
from bnspark.preprocessing.parsing.values import get_unsupported_type
from bnspark.settings import LearnSettings
from bnspark.sources.categories import get_declared_categories

_UNSUPPORTED_TYPE_REASONS = {
    "nested": "nested values; flatten the column to use it",
    "binary": "raw bytes; cast the column to text to use it",
    "timestamp": "dates or timestamps",
}
_METADATA_ROLES = {
    "weight": Treatment.WEIGHT,
    "experiment": Treatment.EXPERIMENT,
    "time_column": Treatment.TIME,
    "entity_column": Treatment.ENTITY,
}
_MAX_LISTED_REASONS = 8


@dataclass(frozen=True)
class ColumnRoles:
    """The result of `assign_roles`."""

    columns: tuple[ColumnEncoding, ...]  # An unfitted encoding for each input column.
    candidates: tuple[str, ...]  # The columns that may become variables, in canonical (sorted) order.
    required: frozenset[str]  # The columns that the settings name, which are never ignored.
    # The columns that the schema or the settings declare categorical, with their categories if ordered.
    categorical: Mapping[str, tuple[str, ...]]
    # For each candidate that may hold dates: the part of each selected calendar variable, by its name.
    calendar_names: Mapping[str, Mapping[str, str]]

    @property
    def possible_variables(self) -> list[str]:
        """The candidates, then the calendar variables that the settings name."""
        return [*self.candidates, *sorted(self.required.difference(self.candidates))]


def assign_roles(
    schema: pa.Schema,
    settings: LearnSettings,
    constrained_names: Collection[str],
    latent_names: Collection[str] = (),
    is_csv: bool = False,
) -> ColumnRoles:
    """Return the role of each column. `constrained_names` occur in prior knowledge or a fixed structure.

    The target and the constraints may also name `latent_names`, which are not columns.
    Raises SettingsError for unknown or conflicting column names, and DataError if no column is usable.
    """
    names_by_setting = {
        "target": [name for name in [settings.target] if name is not None and name not in latent_names],
        "categorical": list(settings.categorical),
        "bins": [name for name, _ in settings.bins],
        "order": [name for name in settings.order if name not in latent_names],
        "missing_as_state": list(settings.missing_as_state),
    }
    metadata_roles = _assign_metadata_roles(settings)
    calendar = create_calendar_names(schema, settings)
    if settings.time_column is not None:
        constrained_names = [strip_lag(name, schema.names) for name in constrained_names]
    required = set(constrained_names).difference(latent_names).union(*names_by_setting.values())
    for name in sorted({*required, *metadata_roles, *settings.columns, *settings.exclude}):
        if name not in schema.names and (name not in calendar or name in metadata_roles):
            raise SettingsError(format_unknown_name("column", name, schema.names))
    _check_disjoint(categorical=settings.categorical, bins=names_by_setting["bins"])
    _check_disjoint(columns=settings.columns, exclude=settings.exclude)

    # The target is selected even if `columns` omits it.
    selected = {*settings.columns, *names_by_setting["target"]} if settings.columns else set(schema.names)
    removed = {*settings.exclude, *metadata_roles}
    plain_columns = removed.union(*(names_by_setting[name] for name in ("target", "categorical", "bins")))
    calendar_names = _select_calendar_names(calendar, selected, removed, plain_columns)
    selected = (selected - calendar.keys() - removed).union(calendar_names, *calendar_names.values())
    if unselected := required.union(calendar.keys() & settings.columns) - selected:
        raise _create_unselected_error(min(unselected), names_by_setting, metadata_roles)
    required |= selected & set(settings.columns)

    fixed_treatments = dict.fromkeys(set(schema.names) - selected, (Treatment.EXCLUDED, "not selected"))
    fixed_treatments |= dict.fromkeys(settings.exclude, (Treatment.EXCLUDED, "excluded by name"))
    fixed_treatments |= {name: (role, f"named as the {role} column") for name, role in metadata_roles.items()}
    named = required | metadata_roles.keys() | calendar_names.keys()
    columns = tuple(
        _create_unfitted_encoding(
            field, fixed_treatments.get(field.name), field.name in named, settings.null_values, is_csv
        )
        for field in schema
    )
    check_any_used(columns)
    categorical: dict[str, tuple[str, ...]] = dict.fromkeys(settings.categorical, ())
    for field in schema:
        categories = None if field.name in names_by_setting["bins"] else get_declared_categories(field)
        if categories is not None:
            categorical[field.name] = categories
    candidates = tuple(sorted(column.name for column in columns if column.is_used))
    return ColumnRoles(columns, candidates, frozenset(required), categorical, calendar_names)


def _assign_metadata_roles(settings: LearnSettings) -> dict[str, Treatment]:
    """Return the role of each column that describes the rows, as opposed to being a variable."""
    keywords: dict[str, str] = {}
    for keyword in _METADATA_ROLES:
        if (name := getattr(settings, keyword)) is not None and keywords.setdefault(name, keyword) != keyword:
            raise SettingsError(f"`{keywords[name]}` and `{keyword}` cannot name the same column.")
    return {name: _METADATA_ROLES[keyword] for name, keyword in keywords.items()}


def _select_calendar_names(
    calendar: Mapping[str, tuple[str, str]], selected: set[str], removed: set[str], plain_columns: set[str]
) -> dict[str, dict[str, str]]:
    """Selecting a source selects all its calendar variables. `plain_columns` are not sources."""
    names: dict[str, dict[str, str]] = {}
    for name, (source, part) in calendar.items():
        if (name in selected or source in selected) and name not in removed and source not in plain_columns:
            names.setdefault(source, {})[name] = part
    return names


def check_any_used(columns: Collection[ColumnEncoding]) -> None:
    """Raise DataError, with the reasons, if none of `columns` is used."""
    if not any(column.is_used for column in columns):
        listed = list(columns)[:_MAX_LISTED_REASONS]
        reasons = "; ".join(f"'{column.name}': {column.reason}" for column in listed)
        raise DataError(f"The table has no usable column. {reasons}. Name a column in `columns` to keep it.")


def _check_disjoint(**names_by_setting: Collection[str]) -> None:
    (first, first_names), (second, second_names) = names_by_setting.items()
    if common := set(first_names) & set(second_names):
        raise SettingsError(f"Column '{min(common)}' is named in both `{first}` and `{second}`.")


def _create_unselected_error(
    name: str, names_by_setting: Mapping[str, Collection[str]], metadata_roles: Mapping[str, Treatment]
) -> SettingsError:
    source = next(
        (f"`{setting}`" for setting, names in names_by_setting.items() if name in names),
        "prior knowledge or the graph",
    )
    conflict = "`columns` or `exclude` leaves it out"
    if name in metadata_roles:
        conflict = f"it is the {metadata_roles[name]} column"
    return SettingsError(f"Column '{name}' is named by {source}, but {conflict}.")


def _create_unfitted_encoding(
    field: pa.Field,
    fixed_treatment: tuple[Treatment, str] | None,
    is_named: bool,
    null_values: tuple[str, ...],
    is_csv: bool,
) -> ColumnEncoding:
    """`fixed_treatment` is the treatment and the reason, if the settings determine them."""
    unsupported_type = get_unsupported_type(field.type)
    if is_named and unsupported_type in ("nested", "binary"):
        raise DataError(
            f"Column '{field.name}' is named in the settings, but it holds "
            f"{_UNSUPPORTED_TYPE_REASONS[unsupported_type]}."
        )
    treatment, reason = Treatment.CATEGORICAL, ""
    if fixed_treatment:
        treatment, reason = fixed_treatment
    elif unsupported_type and not is_named:
        treatment, reason = Treatment.IGNORED, _UNSUPPORTED_TYPE_REASONS[unsupported_type]
    return ColumnEncoding(
        field.name,
        treatment=treatment,
        reason=reason,
        null_values=null_values,
        source_type=str(field.type),
        default_markers=not null_values,
        encoding_version=ENCODING_VERSION,
        is_csv=is_csv,
    )
