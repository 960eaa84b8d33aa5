"""The page's data for an event log, which has event types in the place of variables, and no states."""

from typing import Any

import numpy as np

from bnspark.core.events import EventResult
from bnspark.report.arrays import pack_arrays


def serialize_event_log(result: EventResult) -> dict[str, Any]:
    """Return the keys that describe the variables of a network, without states, and `eventLog`."""
    events, type_count = result.events, len(result.network.names)
    return {
        "states": [[]] * type_count,
        "edges": [[]] * type_count,
        "resolutions": [None] * type_count,
        "hasAllCpds": False,
        "arrays": pack_arrays({"rowCounts": np.zeros(type_count, np.uint32)}),
        "eventLog": {
            "unitColumn": None if events.log_format.has_timestamps else events.log_format.time_column,
            "counts": list(map(int, events.event_counts)),
            "rootFractions": list(map(float, events.root_fractions)),
            "repeatFractions": list(map(float, events.repeat_fractions)),
        },
    }


def serialize_triggers(result: EventResult) -> list[dict[str, Any]]:
    """Return the further fields of each arc. `delays` has the 5%, 50% and 95% quantiles."""
    return [
        {
            "delays": (delays := [arc.delay_lower, arc.delay, arc.delay_upper]),
            "delayLabels": list(map(result.events.format_delay, delays)),
            "branchingRatio": arc.branching_ratio,
            "attributedFraction": arc.attributed_fraction,
            "relatedFraction": arc.related_fraction,
        }
        for arc in result.arcs
    ]
