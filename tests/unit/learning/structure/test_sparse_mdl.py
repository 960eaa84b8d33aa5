import math
from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest

from bnspark.learning.structure.scores.sparse_mdl import compute_regret
from bnspark.statistics.requests import pad_lists
from bnspark.statistics.scheduler import run_task
from tests.support.graphs import create_scorer, create_statistics, learn_from_codes


def score_families(codes, families, **settings):
    statistics = create_statistics(codes)
    return run_task(
        statistics, create_scorer(statistics, **settings).score_families(pad_lists(families), "test")
    )


def draw_noisy_sum(row_count, cardinality, seed=0):
    """Return two independent variables, their noisy sum, and two variables that depend on one addend each."""
    random = np.random.default_rng(seed)
    first, second = random.integers(cardinality, size=(2, row_count))
    total = first + second + random.integers(2, size=row_count)
    children = [
        (3 * parent // cardinality + (random.random(row_count) < 0.2)) % 3 for parent in (first, second)
    ]
    return np.column_stack([first, second, total, *children])


def compute_code_length(codes):
    """Return f(S) in bits for the columns of `codes`, with exact integer combinatorics."""
    row_count, cell_count = len(codes), int((codes.max(axis=0) + 1).prod())
    counts = list(Counter(map(tuple, codes.tolist())).values())
    entropy = -sum(count * math.log(count / row_count) for count in counts)
    bic = (cell_count - 1) * math.log(row_count) / 2
    nml = min(bic, compute_regret(np.array(cell_count), row_count))
    choices = cell_count * math.comb(cell_count, len(counts)) * math.comb(row_count - 1, len(counts) - 1)
    sequences = math.factorial(row_count) // math.prod(map(math.factorial, counts))
    sparse = min(nml, math.log(choices * sequences) - entropy)
    bic_weight, nml_weight = min(128 / cell_count, 1), min(512 / cell_count, 1) ** 0.25
    penalty = bic_weight * bic + (1 - bic_weight) * (nml_weight * nml + (1 - nml_weight) * sparse)
    return (entropy + penalty) / math.log(2)


@pytest.mark.parametrize(("row_count", "cardinality"), [(3_000, 6), (3_000, 25), (20_000, 4)])
def test_score_is_the_difference_of_two_code_lengths(row_count, cardinality):
    codes = draw_noisy_sum(row_count, cardinality)
    families = [(2, 0), (2, 0, 1), (0, 2, 1), (3, 2, 4, 0), (1, 0, 2, 3, 4)]
    expected = [
        compute_code_length(codes[:, family])
        - compute_code_length(codes[:, family[1:]])
        + (len(family) - 1) * math.log2(5)
        for family in families
    ]
    np.testing.assert_allclose(score_families(codes, families), expected, rtol=1e-9)


def test_regret_approximates_the_sum_over_all_samples():
    row_count = 40
    total = sum(
        math.factorial(row_count) * math.prod((n / row_count) ** n / math.factorial(n) for n in counts)
        for head in product(range(row_count + 1), repeat=3)
        if (counts := (*head, row_count - sum(head)))[-1] >= 0
    )
    assert compute_regret(np.array(4), row_count) == pytest.approx(math.log(total), abs=0.1)


def test_equivalent_graphs_have_equal_scores():
    codes = draw_noisy_sum(3_000, 25)
    totals = [score_families(codes, [(a,), (b, a), (c, a, b)]).sum() for a, b, c in permutations(range(3))]
    np.testing.assert_allclose(totals, totals[0], rtol=1e-12)


def test_small_tables_and_other_scores_ignore_cpd():
    codes = draw_noisy_sum(1_000, 4)
    for families, score in ([(2, 0, 1), (3, 0), (4,)], "mdl"), ([(2, 0, 1, 3, 4)], "bic"):
        np.testing.assert_array_equal(
            score_families(codes, families, score=score),
            score_families(codes, families, score=score, cpd="table"),
        )


@pytest.mark.parametrize("algorithm", ["hybrid", "classic"])
def test_search_finds_parents_that_a_dense_table_cannot_afford(algorithm):
    codes = draw_noisy_sum(20_000, 25)
    parents = learn_from_codes(codes, algorithm=algorithm).parents
    assert parents[2] == (0, 1) and sum(map(len, parents)) == 4
    assert learn_from_codes(codes, algorithm=algorithm, cpd="table").parents[2] != (0, 1)


@pytest.mark.parametrize("row_count", [30, 300, 3_000])
def test_independent_variables_with_many_states_get_no_arcs(row_count):
    random = np.random.default_rng(row_count)
    columns = [random.zipf(1.2 + index / 8, row_count).clip(max=60) for index in range(8)]
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns])
    assert not any(learn_from_codes(codes).parents)
