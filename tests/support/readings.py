"""The true graph of `simulate_readings`."""

READINGS_ARCS = {
    ("load_percent", "load_percent", 1),
    ("coolant", "coolant", 1),
    ("load_percent", "oil_celsius", 0),
    ("coolant", "oil_celsius", 0),
    ("oil_celsius", "oil_celsius", 1),
    ("load_percent", "vibration_mm_s", 0),
    ("model", "vibration_mm_s", 0),
    ("vibration_mm_s", "vibration_mm_s", 1),
    ("oil_celsius", "fault", 1),
    ("vibration_mm_s", "fault", 1),
    ("fault", "shutdown", 0),
}


def list_lagged_arcs(model):
    return set(model.edges[["source", "target", "lag"]].itertuples(index=False, name=None))
