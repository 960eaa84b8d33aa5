from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from bnspark.learning.structure import table_axes
from bnspark.statistics.requests import PAD, pad_lists
from bnspark.statistics.scheduler import run_task
from tests.support import graphs

CONTEXT = SimpleNamespace(row_count=10**6, variable_count=12)


def test_arrange_axes_permutes_each_table_and_retains_the_padding():
    rng = np.random.default_rng(0)
    tables = pad_lists(rng.permutation(12)[: rng.integers(1, 7)].tolist() for _ in range(300))
    arranged = table_axes.arrange_axes(CONTEXT, tables)
    assert np.array_equal(np.sort(arranged), np.sort(tables))
    assert np.array_equal(arranged == PAD, tables == PAD)


def test_arrange_axes_finds_the_shared_prefix_of_shuffled_tables():
    rng = np.random.default_rng(0)
    tables = pad_lists(rng.permutation([3, 7, 9, last]).tolist() for last in (0, 1, 5, 8, 11))
    arranged = table_axes.arrange_axes(CONTEXT, tables)
    assert arranged[:, 3].tolist() == [0, 1, 5, 8, 11]
    assert len(np.unique(arranged[:, :3], axis=0)) == 1


def test_scores_do_not_depend_on_the_axis_order(monkeypatch):
    monkeypatch.setattr(table_axes, "_MIN_ROW_COUNT", 0)
    rng = np.random.default_rng(0)
    codes = graphs.draw_rows(rng, graphs.generate_dag(rng, 6, 2), 1000)
    statistics, bic = graphs.create_statistics(codes), graphs.create_bic_function(codes)
    families = [rng.permutation(subset).tolist() for subset in combinations(range(6), 4)]
    scorer = graphs.create_scorer(statistics, score="bic")
    scores = run_task(statistics, scorer.score_families(pad_lists(families), "families"))
    assert scores == pytest.approx([bic(child, tuple(sorted(parents))) for child, *parents in families])
