"""A histogram that does not depend on the partitioning.

Numbers are rounded down to the largest number of significant digits that leaves at most MAX_BUCKETS distinct
values. Coarser buckets are unions of finer ones, and a subset of the rows never needs fewer digits than all
rows do. The histograms of partitions therefore merge, in any order, to the histogram of the table.
"""

import math
from functools import lru_cache

import numpy as np

from bnspark.jit import compile_nonallocating_kernel, compile_subroutine, to_read_only

MAX_BUCKETS = 30_000
MAX_COARSE_BUCKETS = 6_000  # For a column whose bins only summarize a Gaussian CPD.
EXACT = 17  # The significant digits that identify any 64-bit float.
_DIGITS = (EXACT, 9, 7, 6, 5, 4, 3, 2, 1)
_REFINED_DIGITS = (EXACT, *range(15, 0, -1))
_POWERS_OF_TEN = np.array([float(10**power) for power in range(309)])
_REGISTER_BITS = 14
_MAX_CACHED_DIGITS = 9  # The steps of a bucket then fit 32 bits.
_CACHE_SIZE = 1 << 16
_BOUNDARY_MARGIN = 1e-5  # In steps. It exceeds the error of scaling a number by a rounded power of ten.


def assign_buckets(
    numbers: np.ndarray, digits: int = EXACT, depth: int = 0, max_buckets: int = MAX_BUCKETS
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the lower bound of each bucket, each number's bucket from 1 (0 for NaN), and the digits used.

    At most `digits` significant digits are used. Each of the `depth` levels of refinement allows
    MAX_BUCKETS more buckets.
    """
    candidates = _REFINED_DIGITS if depth else _DIGITS
    numbers = to_read_only(np.asarray(numbers, np.float64))
    codes = np.empty(len(numbers), np.int32)
    lower_bounds = np.empty(min(len(numbers), max_buckets + MAX_BUCKETS * depth))
    hash_table = np.empty(2 << len(lower_bounds).bit_length(), np.int32)
    cache = np.empty(_CACHE_SIZE if len(numbers) >= _CACHE_SIZE else 1, np.int64)
    for used_digits in candidates[candidates.index(digits) :]:
        tables = hash_table, cache, _get_binade_scales(used_digits)
        if (bucket_count := _assign_codes(numbers, used_digits, *tables, lower_bounds, codes)) >= 0:
            break
    return lower_bounds[:bucket_count].copy(), codes, used_digits


@lru_cache
def _get_binade_scales(digits: int) -> np.ndarray:
    """Return [biased binary exponent, 3]: the next power of ten, and the steps per unit below and from it.

    The scales are NaN for the numbers that must not be cached.
    """
    exponents = np.arange(2048) - 1023
    powers = np.clip(exponents * 78913 >> 18, -280, 280)
    scales = 10.0 ** (digits - 1 - powers[:, None] - np.arange(2))
    scales[(np.abs(exponents) > 900) | (digits > _MAX_CACHED_DIGITS)] = np.nan
    return np.column_stack([10.0 ** (powers + 1), scales])


@compile_subroutine
def _scale_number(number: float, power: int) -> float:
    """Return number × 10^power. Dividing by an exact power gives the float nearest to a short decimal."""
    return (
        number * _POWERS_OF_TEN[min(power, 308)] if power >= 0 else number / _POWERS_OF_TEN[min(-power, 308)]
    )


@compile_subroutine
def _get_last_digit_exponent(number: float, digits: int) -> int:
    """Return the power of ten of the last of `digits` significant digits."""
    magnitude = abs(number)
    # The binary exponent × log10(2), which is at most 1 below the decimal exponent.
    power = int(((np.float64(magnitude).view(np.int64) >> 52) - 1023) * 78913 >> 18)
    return power + (magnitude >= _scale_number(1.0, power + 1)) - digits + 1


@compile_subroutine
def _round_down(number: float, digits: int) -> float:
    if digits == EXACT or math.isinf(number):
        return number + 0.0  # Normalizes -0.0 to 0.0.
    if abs(number) < 1e-290:
        return 0.0 if number >= 0 else -1e-290
    exponent = _get_last_digit_exponent(number, digits)
    steps = np.rint(_scale_number(number, -exponent))
    return _scale_number(steps - (_scale_number(steps, exponent) > number), exponent)


@compile_subroutine
def _hash_number(number: float) -> np.uint64:
    bits = np.float64(number).view(np.uint64)
    bits = (bits ^ (bits >> np.uint64(33))) * np.uint64(0xFF51AFD7ED558CCD)
    return (bits ^ (bits >> np.uint64(33))) * np.uint64(0xC4CEB9FE1A85EC53)


@compile_nonallocating_kernel
def _assign_codes(
    numbers: np.ndarray,
    digits: int,
    hash_table: np.ndarray,
    cache: np.ndarray,
    binade_scales: np.ndarray,
    lower_bounds: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Number the buckets by first occurrence, with open addressing. Return the count, or -1 if full.

    Exact rounding is slow. A number that is not near a boundary is therefore looked up in a direct-mapped
    cache, by its decimal exponent and its steps. An entry holds that key above a code of 19 bits.
    """
    hash_table[:], cache[:] = 0, -1
    bucket_count, slot_mask, cache_mask = 0, len(hash_table) - 1, np.uint64(len(cache) - 1)
    for row in range(len(numbers)):
        number = numbers[row]
        binade = np.float64(number).view(np.uint64) >> np.uint64(52) & np.uint64(2047)
        decade = np.uint64(abs(number) >= binade_scales[binade, 0])
        scaled = number * binade_scales[binade, np.uint64(1) + decade]
        steps, key, entry_index = np.floor(scaled), -1, np.uint64(0)
        if abs(scaled - steps - 0.5) < 0.5 - _BOUNDARY_MARGIN:
            power = ((np.int64(binade) - 1023) * 78913 >> 18) + np.int64(decade) + 512
            key = int(power << 32 | np.int64(steps) + (1 << 31))
            entry_index = np.uint64(np.int64(steps) + power * 20_000) & cache_mask
            if cache[entry_index] >> 19 == key:
                codes[row] = cache[entry_index] & (1 << 19) - 1
                continue
        if math.isnan(number):
            codes[row] = 0
            continue
        lower_bound = _round_down(number, digits)
        slot = np.int64(_hash_number(lower_bound) >> np.uint64(40)) & slot_mask
        while hash_table[slot] and lower_bounds[hash_table[slot] - 1] != lower_bound:
            slot = (slot + 1) & slot_mask
        if not hash_table[slot]:
            if bucket_count == len(lower_bounds):
                return -1
            lower_bounds[bucket_count] = lower_bound
            bucket_count += 1
            hash_table[slot] = bucket_count
        codes[row] = hash_table[slot]
        cache[entry_index] = key << 19 | hash_table[slot]
    return bucket_count


def round_down(numbers: np.ndarray, digits: int) -> np.ndarray:
    """Return the lower bound of each number's bucket. NaN stays NaN."""
    rounded = numbers.astype(np.float64)
    _round_down_array(rounded, digits)
    return rounded


@compile_nonallocating_kernel
def _round_down_array(numbers: np.ndarray, digits: int) -> None:
    for row in range(len(numbers)):
        if not math.isnan(numbers[row]):
            numbers[row] = _round_down(numbers[row], digits)


def convert_to_shortest_doubles(widened_floats: np.ndarray) -> np.ndarray:
    """Return the shortest decimal that identifies each 32-bit float: 0.1, not 0.10000000149."""
    numbers = widened_floats.copy()
    _round_to_shortest(numbers)
    return numbers


@compile_nonallocating_kernel
def _round_to_shortest(numbers: np.ndarray) -> None:
    for row in range(len(numbers)):
        number = numbers[row]
        if number != 0 and math.isfinite(number):
            for digits in range(6, 10):
                exponent = _get_last_digit_exponent(number, digits)
                numbers[row] = _scale_number(np.rint(_scale_number(number, -exponent)), exponent)
                if np.float32(numbers[row]) == np.float32(number):
                    break


def compute_hyperloglog_registers(numbers: np.ndarray) -> np.ndarray | None:
    """Return HyperLogLog registers, which merge by maximum, or None unless all `numbers` are integers."""
    registers = np.zeros(1 << _REGISTER_BITS, np.uint8)
    return registers if _update_registers(to_read_only(np.asarray(numbers, np.float64)), registers) else None


@compile_nonallocating_kernel
def _update_registers(numbers: np.ndarray, registers: np.ndarray) -> bool:
    for number in numbers:
        if math.isfinite(number):
            if number != np.floor(number):
                return False
            bits = _hash_number(number + 0.0)
            rank_bits = float(np.int64(bits >> np.uint64(18)) & 0xFFFFFFFF)
            # The leading zeros of these 32 bits plus 1, read from the exponent of the float.
            rank = min(33, 1055 - (np.float64(rank_bits).view(np.int64) >> 52))
            index = bits >> np.uint64(64 - _REGISTER_BITS)
            registers[index] = max(registers[index], rank)
    return True


def estimate_distinct_count(registers: np.ndarray) -> float:
    """Return the HyperLogLog estimate, which is within about 1% for counts above MAX_BUCKETS."""
    size, zero_count = len(registers), int((registers == 0).sum())
    estimate = 0.7213 * size * size / np.exp2(-registers.astype(float)).sum()
    return size * math.log(size / zero_count) if estimate < 3 * size and zero_count else estimate
