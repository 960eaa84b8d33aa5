"""The features, exposures and fits of event logs, against brute force over every tick."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.optimize import minimize

from bnspark.core.events import HISTORY_LENGTH
from bnspark.settings import ReadSettings
from bnspark.temporal.events import layout
from bnspark.temporal.events.blocks import create_block
from bnspark.temporal.events.exposure import Strata, create_delay_edges
from bnspark.temporal.events.fitting import fit_added_column, fit_intensity
from bnspark.temporal.events.reading import profile_log
from bnspark.temporal.events.relations import find_related_entities
from bnspark.temporal.events.statistics import StatisticsCollector
from tests.support.engines import open_table

TICK_COUNT, MAX_DELAY, PRIOR_TICKS = 300, 90, 20.0
EDGES = create_delay_edges(MAX_DELAY)
STRATA = Strata((0, 170, TICK_COUNT))


def draw_rows(seed):
    generator = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "type": generator.choice(2, 260, p=[0.8, 0.2]),
            "time": [0, TICK_COUNT - 1, *generator.integers(TICK_COUNT, size=258)],
            "device": generator.choice(3, 260, p=[0.7, 0.2, 0.1]),
        }
    )
    return rows.drop_duplicates()


def collect_statistics(rows):
    """The devices 0 and 1 are related."""
    with open_table(rows) as table:
        log = profile_log(table, "type", "time", "device", ReadSettings())
        pair = log.reader.time_reader.read_entities(pa.record_batch({"device": [0, 1]}))
        plan = layout.plan_layout(log, pair[None], MAX_DELAY)
        blocks = plan.shuffle_table(table).cache_groups(lambda group: create_block(plan, group)[0])
        return StatisticsCollector(plan, EDGES, STRATA, PRIOR_TICKS).collect_statistics(blocks), plan


def compute_features(events, device, tick):
    """Return [channel, feature] by the definition."""
    features = np.zeros((4, len(EDGES) + 1))
    for channel, (sender, source) in enumerate(product([device, 1 - device], range(2))):
        ticks = sorted(time for kind, time, owner in events if (kind, owner) == (source, sender))
        earlier = [time for time in ticks if time < tick]
        features[channel, 0], features[channel, -1] = tick in ticks, len(earlier) / (tick + PRIOR_TICKS)
        for time in earlier[-HISTORY_LENGTH:]:
            if tick - time <= MAX_DELAY:
                features[channel, np.searchsorted(EDGES, tick - time)] += 1
    return features


@pytest.mark.parametrize("block_events", [1_000, 40])
@pytest.mark.parametrize("seed", range(2))
def test_statistics_equal_brute_force(seed, block_events, monkeypatch):
    monkeypatch.setattr(layout, "BLOCK_EVENTS", block_events)
    rows = draw_rows(seed)
    events, (statistics, plan) = rows.to_numpy().tolist(), collect_statistics(rows)
    assert plan.has_slices == (block_events == 40)
    expected = np.array(
        [sum(compute_features(events, device, tick) for device in range(3)) for tick in range(TICK_COUNT)]
    )
    expected = np.add.reduceat(expected, [0, 170])
    np.testing.assert_array_equal(statistics.exposures[..., :-1], expected[..., :-1])
    assert statistics.entity_ticks.tolist() == [3 * 170, 3 * 130]
    if not plan.has_slices:  # A rate starts again in each slice.
        np.testing.assert_allclose(statistics.exposures[..., -1], expected[..., -1], rtol=1e-3)
    for target, sample in enumerate(statistics.samples):
        totals = sum(
            compute_features(events, device, tick) for kind, tick, device in events if kind == target
        )
        totals[target::2, 0] = 0  # No type explains itself within a tick.
        counts = np.bincount(sample.cells, minlength=totals.size).reshape(totals.shape)
        np.testing.assert_array_equal(counts[:, :-1], totals[:, :-1])


def compute_loss(columns, weights, counts):
    return counts.sum() - weights @ np.log(counts @ columns) - 0.5 * np.log(counts[0])


@pytest.mark.parametrize("seed", range(5))
def test_fit_intensity_matches_a_general_optimizer(seed):
    generator = np.random.default_rng(seed)
    columns = generator.exponential(size=(6, 200)) * (generator.random((6, 200)) < 0.3)
    columns[0], columns[5] = 0.2, columns[5] / 100
    weights = generator.integers(1, 4, 200).astype(float)
    reference = minimize(partial(compute_loss, columns, weights), np.full(6, 50.0), bounds=[(1e-9, None)] * 6)
    fit = fit_intensity(columns, weights, np.ones(6))
    assert fit.log_likelihood == pytest.approx(-reference.fun, abs=0.01)
    assert fit.counts[5] == 0


def test_fit_added_column_solves_equal_ratios():
    # 10 log(1 + count / 2) - count is largest at count = 8.
    assert fit_added_column(np.full(10, 0.5), np.ones(10)) == pytest.approx((8, 10 * np.log(5) - 8))


def test_find_related_entities_finds_only_the_coinciding_pair():
    generator = np.random.default_rng(0)
    # All entities are busiest at the start.
    entities, ticks = generator.integers(200, size=5_000), generator.exponential(1e6, 5_000).astype(int)
    shared_ticks = ticks[entities == 3]
    entities, ticks = np.append(entities, np.full(len(shared_ticks), 7)), np.append(ticks, shared_ticks + 2)
    assert find_related_entities(entities, ticks).tolist() == [[3, 7]]
