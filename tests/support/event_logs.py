"""Simulated event logs whose triggers are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd

COLUMNS = {"event_column": "type", "time_column": "time", "entity_column": "device", "quiet": True}
DAY = 86_400


class Effect(NamedTuple):
    """Each source event triggers a Poisson number of target events, after a gamma-distributed delay."""

    source: str
    target: str
    branching_ratio: float
    mean_delay: float
    shape: float = 1.0
    crosses: bool = False  # The target is on the other device of the pair (0, 1), (2, 3), ...


def simulate_log(
    root_counts,
    effects=(),
    *,
    seed=0,
    device_count=50,
    duration=30 * DAY,
    spread=0.0,
    burst_count=0,
    decimals=0,
):
    """Return shuffled events with the columns type, time, device, id, trigger (-1 for none) and root.

    `spread` is the deviation of the devices' log rates, of which a part is common to all types. In each of
    `burst_count` bursts, every type has one further event on average, on one device and within ten minutes.
    """
    generator = np.random.default_rng(seed)
    common_rates = generator.normal(size=device_count)
    burst_devices = generator.integers(device_count, size=burst_count)
    burst_times = generator.uniform(0, duration, burst_count)
    parts = []
    for name, count in root_counts.items():
        rates = np.exp(spread * (0.8 * common_rates + 0.6 * generator.normal(size=device_count)))
        bursts = np.repeat(np.arange(burst_count), generator.poisson(1, burst_count))
        times = burst_times[bursts] + generator.uniform(0, 600, len(bursts))
        times = np.append(times, generator.uniform(0, duration, count))
        devices = np.append(
            burst_devices[bursts], generator.choice(device_count, count, p=rates / rates.sum())
        )
        parts.append(pd.DataFrame({"type": name, "time": times, "device": devices}))
    generation = pd.concat(parts, ignore_index=True)
    generations = [generation := generation.assign(id=generation.index, trigger=-1, root=generation.index)]
    while len(generation) and effects:
        generation = pd.concat([_draw_triggered_events(generation, effect, generator) for effect in effects])
        generation["id"] = sum(map(len, generations)) + np.arange(len(generation))
        generations.append(generation := generation.reset_index(drop=True))
    log = pd.concat(generations).query("time < @duration")
    times = np.floor(log["time"]).astype(int) if decimals == 0 else log["time"].round(decimals)
    return log.assign(time=times).sample(frac=1, random_state=seed).reset_index(drop=True)


def _draw_triggered_events(events, effect, generator):
    sources = events[events["type"] == effect.source]
    sources = sources.loc[sources.index.repeat(generator.poisson(effect.branching_ratio, len(sources)))]
    return sources.assign(
        type=effect.target,
        time=sources["time"] + generator.gamma(effect.shape, effect.mean_delay / effect.shape, len(sources)),
        device=sources["device"] ^ int(effect.crosses),
        trigger=sources["id"],
    )


def draw_effects(type_count, arc_count, seed, delays=(2, 600), self_excitation=0.3):
    """Return the effects of a random acyclic graph over t0, t1, ..., with self-excitation of every type."""
    generator = np.random.default_rng(seed)
    names = [f"t{index}" for index in generator.permutation(type_count)]
    pairs = generator.permutation(np.column_stack(np.triu_indices(type_count, 1)))[:arc_count]
    effects = [(names[x], names[y], generator.uniform(0.05, 0.5)) for x, y in pairs]
    effects += [(name, name, self_excitation) for name in names]
    return [
        Effect(*effect, np.exp(generator.uniform(*np.log(delays))), generator.choice([1, 4, 25]))
        for effect in effects
    ]


def list_arcs(effects):
    return {(effect.source, effect.target) for effect in effects if effect.source != effect.target}
