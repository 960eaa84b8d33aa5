"""The benchmark cases, grouped by suite."""

from scripts.benchmark.suites import (
    accuracy,
    attribution,
    effects,
    event_logs,
    forecasting,
    local_structure,
    missing,
    numbers,
    real_data,
    real_tables,
    series,
    sizing,
    speed,
    updating,
    use,
    wide,
)

SUITES = {
    "speed": speed.CASES,
    "use": use.CASES,
    "accuracy": accuracy.CASES,
    "local-structure": local_structure.CASES,
    "real-data": real_data.CASES,
    "real-tables": real_tables.CASES,
    "missing": missing.CASES,
    "event-logs": event_logs.CASES,
    "numbers": numbers.CASES,
    "effects": effects.CASES,
    "forecasting": forecasting.CASES,
    "attribution": attribution.CASES,
    "series": series.CASES,
    "updating": updating.CASES,
    "wide": wide.CASES,
    "sizing": sizing.CASES,
}
