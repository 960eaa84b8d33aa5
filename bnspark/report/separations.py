"""The separating set of each non-adjacent pair, in arrays that stay small for a million pairs."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from bnspark.core.graph.independences import IndependenceColumns
from bnspark.core.graph.records import Independence

MAX_TESTED_PAIRS = 10_000  # Pairs with test statistics in the page. Non-empty separating sets have priority.
MAX_SET_MEMBERS = 500_000  # The total size of all separating sets in the page.

_SET_OMITTED = 255


def build_separation_arrays(
    independences: Sequence[Independence], variable_count: int
) -> dict[str, np.ndarray]:
    """Return the page's arrays, in which the pair x < y has the index y (y - 1) / 2 + x.

    `separations` has a byte for each pair: 0 if no test separated it, else 1 + the size of its set.
    `separators` holds the sets in the order of the pairs. `tests` has four values for each of `testedPairs`.
    """
    if not independences:
        return {}
    columns = IndependenceColumns.from_records(independences)
    x, y, sizes = columns.x, columns.y, np.diff(columns.set_offsets)
    larger = np.maximum(x, y)
    pairs, first_indices = np.unique(larger * (larger - 1) // 2 + np.minimum(x, y), return_index=True)
    sizes = sizes[first_indices]
    is_included = (sizes == 0) | ((sizes < _SET_OMITTED - 1) & (np.cumsum(sizes) <= MAX_SET_MEMBERS))
    separations = np.zeros(variable_count * (variable_count - 1) // 2, np.uint8)
    separations[pairs] = np.where(is_included, sizes + 1, _SET_OMITTED)
    members = chain.from_iterable(
        independences[index].separating_set for index in first_indices[is_included & (sizes > 0)].tolist()
    )
    tested_indices = np.argsort(sizes == 0, kind="stable")[:MAX_TESTED_PAIRS]
    tests = [
        (
            independence.information,
            independence.statistic,
            independence.degrees_of_freedom,
            independence.p_value,
        )
        for independence in map(independences.__getitem__, first_indices[tested_indices].tolist())
    ]
    return {
        "separations": separations,
        "separators": np.fromiter(members, np.uint16),
        "testedPairs": pairs[tested_indices].astype(np.uint32),
        "tests": np.array(tests, np.float64),
    }
