"""The names of calendar variables, and what a setting means when it names their source column."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product

import pyarrow as pa

from bnspark.core.variables import CALENDAR_PARTS, ColumnEncoding
from bnspark.preprocessing.dates.timestamps import is_date_type
from bnspark.settings import LearnSettings
from bnspark.sources.schemas import is_text

_PAIR_SETTINGS = ("require_arc", "forbid_arc", "require_link", "forbid_link")


def create_calendar_names(schema: pa.Schema, settings: LearnSettings) -> dict[str, tuple[str, str]]:
    """Return the source column and the part of each calendar variable that the table may have, by name.

    The name is SOURCE_PART, with a numeric suffix if a column or a latent variable has it in any case.
    """
    used_names = {name.casefold() for name in (*schema.names, *dict(settings.latent))}
    names = {}
    for field in sorted(schema, key=lambda field: field.name):
        for part in CALENDAR_PARTS if is_date_type(field.type) or is_text(field.type) else ():
            name, suffix = f"{field.name}_{part}", 1
            while name.casefold() in used_names:
                suffix += 1
                name = f"{field.name}_{part}_{suffix}"
            used_names.add(name.casefold())
            names[name] = field.name, part
    return names


def group_calendar_variables(columns: Iterable[ColumnEncoding]) -> dict[str, list[str]]:
    """Return the names of the calendar variables by source. A column of dates that is ignored has none."""
    groups: dict[str, list[str]] = {}
    for column in columns:
        if column.source_column is not None:
            groups.setdefault(column.source_column, []).append(column.name)
        elif column.calendar_constants:
            groups.setdefault(column.name, [])
    return groups


def expand_pairs(
    pairs: Iterable[tuple[str, str]], groups: Mapping[str, Sequence[str]]
) -> tuple[tuple[str, str], ...]:
    """Return `pairs`, in which each source column stands for all of its calendar variables."""
    expanded = (product(*(groups.get(name, [name]) for name in pair)) for pair in pairs)
    return tuple((first, second) for first, second in chain.from_iterable(expanded) if first != second)


def expand_constraints(settings: LearnSettings, groups: Mapping[str, Sequence[str]]) -> LearnSettings:
    """Return `settings` with calendar variables instead of their source in all prior knowledge.

    A calendar variable that `tiers` or `order` names keeps its own position.
    """

    def expand_names(names: Sequence[str], listed: Collection[str]) -> tuple[str, ...]:
        expanded = (
            [part for part in groups[name] if part not in listed] if name in groups else [name]
            for name in names
        )
        return tuple(chain.from_iterable(expanded))

    tiered_names = set(chain.from_iterable(settings.tiers))
    return replace(
        settings,
        tiers=tuple(expand_names(tier, tiered_names) for tier in settings.tiers),
        order=expand_names(settings.order, settings.order),
        **{name: expand_pairs(getattr(settings, name), groups) for name in _PAIR_SETTINGS},  # type: ignore[arg-type]
    )
