"""Simulated tables for trying bnspark."""

import numpy as np
import pandas as pd

_MODELS = np.array(["compact", "standard", "heavy"])
_FAULTS = np.array(["none", "overheating", "bearing"])
_MISSING_FRACTION = 0.02


def simulate_readings(machine_count: int = 100, hour_count: int = 500, seed: int = 0) -> pd.DataFrame:
    """Simulate the hourly readings of a plant's machines.

    The load and low coolant heat the oil, and the load and the machine's model raise the vibration. Hot oil
    or strong vibration causes a fault one hour later, and a fault often shuts the machine down. Each of the
    two sensors misses 2% of its readings.

    Args:
        machine_count: The number of machines.
        hour_count: The number of rows for each machine.
        seed: The random seed.

    Returns:
        The columns `machine`, `time`, `model`, `load_percent`, `coolant`, `oil_celsius`, `vibration_mm_s`,
        `fault` and `shutdown`.
    """
    random = np.random.default_rng(seed)
    models = random.integers(0, len(_MODELS), machine_count)
    load, oil, vibration = (np.full(machine_count, mean) for mean in (60.0, 64.0, 4.0))
    is_low, steps = np.zeros(machine_count, bool), []
    for _ in range(hour_count):
        logits = np.stack([0 * oil, 0.35 * (oil - 82), 3.5 * (vibration - 6)])
        faults = (logits + random.gumbel(size=logits.shape)).argmax(axis=0)
        load = 60 + 0.7 * (load - 60) + random.normal(0, 8, machine_count)
        is_low = random.random(machine_count) < np.where(is_low, 0.9, 0.01)
        oil = 17 + 0.6 * oil + 0.14 * load + 6 * is_low + random.normal(0, 1.5, machine_count)
        vibration = 0.5 + 0.5 * vibration + 0.02 * load + 0.3 * models + random.normal(0, 0.35, machine_count)
        is_shut_down = random.random(machine_count) < np.where(faults > 0, 0.6, 0.005)
        steps.append((load, is_low, oil, vibration, faults, is_shut_down))
    load, is_low, oil, vibration, faults, is_shut_down = map(np.concatenate, zip(*steps, strict=True))
    oil, vibration = np.where(random.random((2, len(oil))) < _MISSING_FRACTION, np.nan, [oil, vibration])
    return pd.DataFrame(
        {
            "machine": np.tile([f"M{number:03}" for number in range(1, machine_count + 1)], hour_count),
            "time": pd.date_range("2026-01-01", periods=hour_count, freq="h").repeat(machine_count),
            "model": np.tile(_MODELS[models], hour_count),
            "load_percent": load.round(1),
            "coolant": np.where(is_low, "low", "normal"),
            "oil_celsius": oil.round(1),
            "vibration_mm_s": vibration.round(2),
            "fault": _FAULTS[faults],
            "shutdown": np.where(is_shut_down, "yes", "no"),
        }
    )
