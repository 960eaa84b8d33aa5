"""The value counts of a column in bounded memory. Merging sketches is associative and commutative."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from bnspark.preprocessing.profiling.histogram import (
    EXACT,
    MAX_BUCKETS,
    assign_buckets,
    compute_hyperloglog_registers,
    estimate_distinct_count,
)
from bnspark.preprocessing.profiling.resolution import find_resolution

MAX_DISTINCT_STRINGS = 50_000
MAX_STRING_BYTES = 16 << 20
MAX_NON_NUMERIC_VALUES = 5  # A numeric column may hold this many distinct strings, at any frequency.


@dataclass(frozen=True)
class ColumnSketch:
    """All counts are sums of row weights."""

    missing_count: int = 0
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0))  # Distinct and unordered.
    number_counts: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    digits: int = EXACT  # Significant digits. Below EXACT, `numbers` are the lower bounds of buckets.
    registers: np.ndarray | None = None  # HyperLogLog registers, if the numbers are bucketed integers.
    # None once MAX_DISTINCT_STRINGS or MAX_STRING_BYTES is exceeded.
    string_counts: dict[str, int] | None = field(default_factory=dict)
    decimal_marks: frozenset[str] = frozenset()  # See `find_decimal_marks`.
    non_numeric_sample: frozenset[str] = frozenset()  # A few strings that are not numbers in any format.
    units: frozenset[str] = frozenset()  # See `find_units`. Empty if there are no formatted numbers.
    rounded_counts: np.ndarray | None = None  # The weight above each bucket's lower bound. None if exact.
    refinement_depth: int = 0  # See refinement.py.
    # For each exact number parsed from strings: bit i is set if it was written with i decimal places.
    scale_masks: np.ndarray | None = None
    extent: tuple[float, float] = (np.inf, -np.inf)  # The smallest and the largest finite number, unrounded.
    resolution: float = 0.0  # Of the numbers before bucketing, unless `is_exact`. See resolution.py.
    unbinned: "ColumnSketch | None" = None  # The numbers themselves, if `numbers` stand for given bins.
    max_buckets: int = MAX_BUCKETS
    sentinel_counts: dict[str, int] = field(default_factory=dict)  # Set after merging; see sentinels.py.

    @property
    def is_exact(self) -> bool:
        return self.digits == EXACT

    @property
    def numeric_row_count(self) -> int:
        return int(self.number_counts.sum())

    @property
    def is_integer(self) -> bool:
        """Whether all numbers are integers."""
        if self.is_exact:
            return bool((self.numbers == np.floor(self.numbers)).all())
        return self.registers is not None

    @property
    def distinct_number_count(self) -> float:
        """Exact without buckets, an estimate for bucketed integers, and otherwise a lower bound."""
        return len(self.numbers) if self.registers is None else estimate_distinct_count(self.registers)

    def merge(self, other: "ColumnSketch") -> "ColumnSketch":
        """Return the sketch of the rows of both sketches."""
        all_numbers = np.concatenate([self.numbers, other.numbers])
        all_counts = np.concatenate([self.number_counts, other.number_counts])
        depth = max(self.refinement_depth, other.refinement_depth)
        max_buckets = min(self.max_buckets, other.max_buckets)
        numbers, codes, digits = assign_buckets(
            all_numbers, min(self.digits, other.digits), depth, max_buckets
        )
        counts = np.zeros(len(numbers) + 1, np.int64)
        np.add.at(counts, codes, all_counts)
        rounded_counts = scale_masks = None
        if digits != EXACT:
            all_rounded = _concatenate_optional((self, self.rounded_counts), (other, other.rounded_counts))
            is_lower_bound = numbers[codes - 1] == all_numbers
            rounded_counts = np.zeros(len(numbers), np.int64)
            np.add.at(rounded_counts, codes - 1, np.where(is_lower_bound, all_rounded, all_counts))
        elif self.scale_masks is not None or other.scale_masks is not None:
            all_masks = _concatenate_optional((self, self.scale_masks), (other, other.scale_masks))
            scale_masks = combine_masks(codes, all_masks, len(numbers))
        return ColumnSketch(
            missing_count=self.missing_count + other.missing_count,
            numbers=numbers,
            number_counts=counts[1:],
            digits=digits,
            registers=None if digits == EXACT else _merge_registers(self, other),
            string_counts=_merge_string_counts(self.string_counts, other.string_counts),
            decimal_marks=self.decimal_marks | other.decimal_marks,
            non_numeric_sample=truncate_sample(self.non_numeric_sample | other.non_numeric_sample),
            units=self.units | other.units,
            rounded_counts=rounded_counts,
            refinement_depth=depth,
            scale_masks=scale_masks,
            max_buckets=max_buckets,
            resolution=0.0 if digits == EXACT else _merge_resolutions(self, other),
            unbinned=(
                self.unbinned.merge(other.unbinned)
                if self.unbinned and other.unbinned
                else self.unbinned or other.unbinned
            ),
            extent=(min(self.extent[0], other.extent[0]), max(self.extent[1], other.extent[1])),
        )


def combine_masks(codes: np.ndarray, masks: np.ndarray, number_count: int) -> np.ndarray:
    """Return the bitwise OR of the `masks` of each number. `codes` start at 1, and 0 is not a number."""
    combined = np.zeros(number_count + 1, np.int64)
    np.bitwise_or.at(combined, codes, masks)
    return combined[1:]


def truncate_sample(strings: Iterable[str]) -> frozenset[str]:
    """Return the smallest `strings`, enough to tell whether there are more than MAX_NON_NUMERIC_VALUES."""
    return frozenset(sorted(strings)[: MAX_NON_NUMERIC_VALUES + 1])


def _concatenate_optional(*parts: tuple[ColumnSketch, np.ndarray | None]) -> np.ndarray:
    """Concatenate arrays that are parallel to each sketch's `numbers`. None is treated as zeros."""
    return np.concatenate(
        [np.zeros(len(sketch.numbers), np.int64) if values is None else values for sketch, values in parts]
    )


def _merge_resolutions(*sketches: ColumnSketch) -> float:
    if not all(sketch.is_exact or sketch.resolution for sketch in sketches):
        return 0.0
    return find_resolution(
        np.concatenate([sketch.numbers if sketch.is_exact else [sketch.resolution] for sketch in sketches])
    )


def _merge_registers(*sketches: ColumnSketch) -> np.ndarray | None:
    first, second = (
        compute_hyperloglog_registers(sketch.numbers) if sketch.is_exact else sketch.registers
        for sketch in sketches
    )
    return None if first is None or second is None else np.maximum(first, second)


def _merge_string_counts(
    first: dict[str, int] | None, second: dict[str, int] | None
) -> dict[str, int] | None:
    if first is None or second is None:
        return None
    merged = Counter(first)
    merged.update(second)
    is_too_large = len(merged) > MAX_DISTINCT_STRINGS or len("".join(merged).encode()) > MAX_STRING_BYTES
    return None if is_too_large else merged
