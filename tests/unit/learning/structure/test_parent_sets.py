from types import SimpleNamespace

import numpy as np
import pytest

from bnspark.learning.structure.search import candidate_index
from bnspark.learning.structure.search.local_search import search_orders
from bnspark.learning.structure.search.parent_sets import CandidateParentSets
from bnspark.statistics.requests import PAD, pad_lists, stack_padded

CONTEXT = SimpleNamespace(tolerance=1e-9, has_timed_out=lambda: False)


def draw_families(rng, variable_count, family_count):
    """Return random families, including the parentless ones, and costs that tend to fall with their size."""
    rows = [[variable] for variable in range(variable_count)]
    rows += [rng.permutation(variable_count)[: rng.integers(2, 6)].tolist() for _ in range(family_count)]
    return pad_lists(rows), np.array([10 - len(row) + 2 * rng.random() for row in rows])


def list_families(families, costs):
    rows = zip(families.tolist(), costs.tolist(), strict=True)
    return [(row[0], frozenset(row[1:]) - {PAD}, cost) for row, cost in rows]


@pytest.mark.parametrize("variable_count", [8, 70])
def test_extension_retains_exactly_the_nondominated_families(variable_count):
    rng = np.random.default_rng(0)
    families, costs = draw_families(rng, variable_count, 1500)
    neighbors = [()] * variable_count
    checked = CandidateParentSets.from_families(families[:900], costs[:900], neighbors)
    actual = CandidateParentSets.from_families(
        stack_padded([families[900:], checked.families[checked.is_real]]),
        np.append(costs[900:], checked.costs[checked.is_real]),
        neighbors,
        checked_count=checked.is_real.sum(),
    )
    rows = list_families(families, costs)
    expected = {
        (child, parents, cost)
        for child, parents, cost in rows
        if not any(other[0] == child and other[1] <= parents and other[2] < cost for other in rows)
    }
    assert set(list_families(actual.families[actual.is_real], actual.costs[actual.is_real])) == expected


@pytest.mark.parametrize(("variable_count", "family_count"), [(5, 0), (10, 500), (80, 12_000)])
@pytest.mark.parametrize("has_required_edges", [False, True])
def test_masks_do_not_change_the_search(variable_count, family_count, has_required_edges, monkeypatch):
    rng = np.random.default_rng(1)
    neighbors = [(v ^ 1,) if has_required_edges and v < 4 else () for v in range(variable_count)]
    families, costs = draw_families(rng, variable_count, family_count)
    families, costs = stack_padded([families, pad_lists([(1, 0), (3, 2)])]), np.append(costs, [10, 10])
    parent_sets = CandidateParentSets.from_families(families, costs, neighbors)
    initial_order = rng.permutation(variable_count).tolist()

    def run_search():
        index = candidate_index.build_candidate_index(parent_sets)
        order, selected = search_orders(CONTEXT, index, initial_order, 50, 0)
        return order, selected.tolist()

    order, selected = run_search()
    predecessors = {variable: set(order[:position]) for position, variable in enumerate(order)}
    expected_costs = [np.inf] * variable_count
    for child, parents, cost in list_families(families, costs):
        if predecessors[child].intersection(neighbors[child]) <= parents <= predecessors[child]:
            expected_costs[child] = min(expected_costs[child], cost)
    assert parent_sets.costs[selected].tolist() == expected_costs
    monkeypatch.setattr(candidate_index, "MASK_BITS", 0)
    assert run_search() == (order, selected)
