"""Mask rare event types in the files that are meant for distribution."""

from dataclasses import replace
from typing import Any

from bnspark.core.events import EventGraph, EventResult
from bnspark.core.variables import MIN_VALUE_ROWS
from bnspark.preprocessing.masking import MASK, MIN_TABLE_ROWS

# The settings whose values are event types.
TYPE_SETTINGS = ("require_arc", "forbid_arc", "require_link", "forbid_link", "tiers", "order")


def mask_rare_types(result: EventResult) -> EventResult:
    """Return `result` with a placeholder for each type that has fewer than MIN_VALUE_ROWS events."""
    model, manifest = result.events, dict(result.manifest)
    if sum(model.event_counts) + (manifest.get("holdout") or {}).get("rows", 0) < MIN_TABLE_ROWS:
        return result
    counts = zip(model.type_names, model.event_counts, strict=True)
    rare = [name for name, count in counts if count < MIN_VALUE_ROWS]
    placeholders = {name: f"(rare {number})" for number, name in enumerate(rare, 1)}
    names = tuple(placeholders.get(name, name) for name in model.type_names)

    def mask_names(value: Any) -> Any:
        return list(map(mask_names, value)) if isinstance(value, list) else placeholders.get(value, value)

    if settings := manifest.get("settings"):
        settings = settings | {name: mask_names(settings.get(name)) for name in TYPE_SETTINGS}
        # The condition may name entities or rare types.
        manifest["settings"] = settings | {"where": settings.get("where") and MASK}
    network, model = EventGraph(names, result.network.parents), replace(model, type_names=names)
    return replace(result, network=network, events=model, manifest=manifest)
