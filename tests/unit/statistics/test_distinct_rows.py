import operator
from dataclasses import replace

import numpy as np
import pytest

from bnspark.statistics import distinct_rows
from bnspark.statistics.block_statistics import count_stored_rows, create_statistics_from_codes
from bnspark.statistics.distinct_rows import merge_equal_rows
from bnspark.statistics.requests import RequestBatch, RowSelection, count_tables

CARDINALITIES = [1, 2, 3, 5, 70, 300] * 4  # A row takes two words.


@pytest.fixture(autouse=True)
def merge_small_tables(monkeypatch):
    monkeypatch.setattr(distinct_rows, "_MIN_WORK", 0)


def draw_repeated_rows(generator, distinct_count, row_count):
    distinct = generator.integers(CARDINALITIES, size=(distinct_count, len(CARDINALITIES)))
    return distinct[
        generator.choice(distinct_count, row_count, p=generator.dirichlet([0.3] * distinct_count))
    ]


def count_stored(statistics):
    return statistics.blocks.aggregate_items(count_stored_rows, operator.add, "rows")


@pytest.mark.parametrize("seed", range(8))
def test_merged_rows_give_the_counts_of_numpy(seed):
    generator = np.random.default_rng(seed)
    codes = draw_repeated_rows(generator, [1, 30, 2000, 2000][seed % 4], 20_000)
    weights = generator.integers(1, 1000, len(codes)) if seed % 2 else np.ones(len(codes), np.int64)
    experiment = generator.integers(-1, 2, len(codes)) if seed > 3 else np.full(len(codes), -1)
    statistics = create_statistics_from_codes(
        codes, CARDINALITIES, weights=weights if seed % 2 else None, experiment=experiment, block_rows=1000
    )
    tables = [generator.permutation(len(CARDINALITIES))[:2].tolist() for _ in range(30)]
    with merge_equal_rows(statistics) as merged:
        assert count_stored(merged) == len(np.unique(np.column_stack([codes, experiment]), axis=0))
        actual = count_tables(
            merged, RequestBatch.from_variable_lists(tables, RowSelection(frozenset({1}))), ""
        )
    for table, counts in zip(tables, actual, strict=True):
        expected = np.zeros_like(counts)
        np.add.at(expected, tuple(codes[:, table].T), weights * (experiment != 1))
        assert np.array_equal(counts, expected)
    assert statistics.pass_count == 1


def test_half_samples_divide_merged_rows_whatever_the_layout():
    codes, totals = draw_repeated_rows(np.random.default_rng(0), 50, 40_000), []
    for rows, block_rows in (codes, 1000), (codes[::-1], 30_000):
        with merge_equal_rows(
            create_statistics_from_codes(rows, CARDINALITIES, block_rows=block_rows)
        ) as merged:
            batches = (RequestBatch.from_variable_lists([[0]], RowSelection(replicate=n)) for n in range(50))
            totals.append([count_tables(merged, batch, "")[0].item() for batch in batches])
    assert totals[0] == totals[1]
    assert np.mean(totals[0]) == pytest.approx(20_000, abs=50)
    assert np.std(totals[0]) == pytest.approx(100, rel=0.3)  # That of a binomial distribution.


def test_distinct_rows_and_rows_in_units_are_not_merged():
    generator = np.random.default_rng(0)
    distinct = create_statistics_from_codes(generator.integers(CARDINALITIES, size=(5000, 24)), CARDINALITIES)
    in_units = create_statistics_from_codes(draw_repeated_rows(generator, 5, 5000), CARDINALITIES)
    in_units.blocks = in_units.blocks.map_items(lambda block: replace(block, units=np.arange(5000) % 7))
    for statistics in distinct, in_units:
        with merge_equal_rows(statistics) as merged:
            assert merged is statistics
