"""Describe a fitted family: its terms, its arcs with their delays, and the origins of its events."""

import math
from collections.abc import Iterator

import numpy as np

from bnspark.core.events import ANY_TYPE, IntensityTerm, TermKind, TriggerArc
from bnspark.temporal.events.design import Design, Window
from bnspark.temporal.events.selection import Family, FamilySearch

_DELAY_LEVELS = (0.05, 0.5, 0.95)


def compute_coefficients(design: Design, family: Family) -> np.ndarray:
    """Return the coefficient of the constant, and then that of each window."""
    exposures = [design.entity_ticks, *(design.get_exposure(window) or math.inf for window in family.windows)]
    return np.asarray(family.fit.counts / exposures)


def list_terms(design: Design, family: Family, edges: np.ndarray) -> Iterator[IntensityTerm]:
    constant, *coefficients = compute_coefficients(design, family).tolist()
    yield IntensityTerm(design.target, TermKind.CONSTANT, ANY_TYPE, False, 0, 0, constant)
    for window, coefficient in sorted(zip(family.windows, coefficients, strict=True)):
        kind, delays = TermKind.RATE, (0, 0)
        if window.first != design.rate_feature:
            kind = TermKind.ACTIVITY if design.get_source(window) is None else TermKind.TRIGGER
            delays = int(edges[window.first - 1]) + 1 if window.first else 0, int(edges[window.last])
        if (pool := window.channel - 2 * design.type_count) >= 0:
            is_related, source = pool, ANY_TYPE
            delays = min(max(delays[0], 1), delays[1]), delays[1]  # The order within a tick is not stored.
        else:
            is_related, source = divmod(window.channel, design.type_count)
        yield IntensityTerm(design.target, kind, source, bool(is_related), *delays, coefficient)


def compute_attributed_fraction(design: Design, family: Family, source: int | None) -> float:
    """Return the fraction of the events that `source` explains. None is the background."""
    sources = [None, *map(design.get_source, family.windows)]
    return float(family.fit.counts @ [other == source for other in sources] / family.fit.counts.sum())


def describe_arc(
    search: FamilySearch, family: Family, source: int, source_count: float, resolution: float
) -> TriggerArc:
    """Return the arc from `source`, which has `source_count` events. Its direction counts as compelled."""
    design = search.design
    strength = search.compute_strength(family, source) / math.log(2)
    terms: list[tuple[Window, float, float]] = [
        term
        for term in zip(
            family.windows, family.fit.counts[1:], compute_coefficients(design, family)[1:], strict=True
        )
        if design.get_source(term[0]) == source
    ]
    delays, weights = [], []
    for window, _, coefficient in terms:
        rows, values = design.get_entries(window)
        delays.append(values)
        weights.append(design.weights[rows] * coefficient / family.fit.intensities[rows])
    if not any(map(np.any, weights)):
        return TriggerArc(source, design.target, True, strength)
    quantiles = np.quantile(
        np.concatenate(delays), _DELAY_LEVELS, weights=np.concatenate(weights), method="inverted_cdf"
    )
    lower, median, upper = (float(f"{ticks * resolution:.7g}") for ticks in quantiles.tolist())
    count = sum(count for _, count, _ in terms)
    return TriggerArc(
        source,
        design.target,
        True,
        strength,
        lag=math.ceil(median),
        delay=median,
        delay_lower=lower,
        delay_upper=upper,
        branching_ratio=float(count / source_count),
        attributed_fraction=compute_attributed_fraction(design, family, source),
        related_fraction=float(sum(count for window, count, _ in terms if window.channel != source) / count),
    )
