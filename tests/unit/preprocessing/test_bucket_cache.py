import numpy as np
import pytest

from bnspark.preprocessing.profiling.histogram import assign_buckets, round_down

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=70_000)
COLUMNS = {
    "around zero": NORMAL,
    "around a power of ten": NORMAL - 10,
    "large mean": NORMAL + 1e9,
    "on boundaries": (100 * NORMAL).round(3),
    "every magnitude": NORMAL * 10.0 ** RANDOM.integers(-320, 300, len(NORMAL)),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_cached_buckets_equal_exact_rounding(name):
    numbers = np.append(COLUMNS[name], [np.nan, np.inf, -np.inf, 0.0, -10.0])
    lower_bounds, codes, digits = assign_buckets(numbers)
    np.testing.assert_array_equal(np.append(np.nan, lower_bounds)[codes], round_down(numbers, digits))
    assert len(np.unique(lower_bounds)) == len(lower_bounds)
