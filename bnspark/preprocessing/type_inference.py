"""Infer the semantic type of a column from its sketch: measurement, code, ID, free text or timestamp."""

import re
from collections import Counter

import numpy as np

from bnspark.preprocessing.profiling.sketch import MAX_DISTINCT_STRINGS, MAX_NON_NUMERIC_VALUES, ColumnSketch

# A numeric column with at most this many distinct values is categorical.
MAX_CATEGORICAL_INTEGERS = 30
_MAX_CATEGORICAL_FLOATS = 10
MAX_NON_NUMERIC_FRACTION = 0.01
HIGH_CARDINALITY = 100
_ID_DISTINCT_FRACTION = 0.6
_MIN_ID_ROW_COUNT = 10
_MIN_LONG_ID = 10**8
_MIN_RETAINED_FRACTION = 0.25

_DIGIT_CODE = re.compile(r"0\d[\d.]*|-?\d{16,}")
_CENSORED_VALUE = re.compile(r"[<>≤≥]=? ?-?[\d.,]+")  # A reading beyond a detection limit, such as <0.5.
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}年\d\d?月\d\d?日"
    rf"|(?:[A-Z][a-z]+, )?(?:\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )(?:\d\d){{1,2}}"
)
_TIMESTAMP = re.compile(rf"(?:{_DATE})(?:(?:T|,? )\d\d?:\d\d.*)?")
_NAME_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_JOINED_ID = re.compile("(?:account|client|cust|customer|device|item|order|patient|product|session|user)id")
_CODE_WORDS = {"id", "nbr", "key", "code", "zip", "zipcode", "postcode", "uuid", "guid", "sku", "编号"}
_CODE_WORDS |= {"icd", "fips", "plz", "postal", "postalcode", "zcta"}


def split_name(name: str) -> list[str]:
    """Return the words of a column name, in lower case and without digits."""
    return [word.lower() for word in _NAME_PARTS.findall(name)]


def has_code_name(name: str) -> bool:
    """Return whether `name` is typical of an identifier: customer_id, PassengerId, fault code."""
    words = split_name(name)
    if not words:
        return False
    if len(words) > 1 and words[-1] in ("no", "number"):
        return True
    return words[-1] in _CODE_WORDS or words[0] == "id" or bool(_JOINED_ID.fullmatch(words[-1]))


def has_numeric_codes(name: str, sketch: ColumnSketch) -> bool:
    """Return whether `name` marks the numbers as codes.

    Non-integers need an unambiguous name: icd9_code, but not mach_number.
    """
    if not has_code_name(name):
        return False
    if sketch.is_integer:
        return True
    last_word = split_name(name)[-1]
    is_repeated = len(sketch.numbers) <= _ID_DISTINCT_FRACTION * sketch.numeric_row_count
    return sketch.is_exact and last_word in _CODE_WORDS and (is_repeated or last_word in ("code", "icd"))


def is_numeric(sketch: ColumnSketch) -> bool:
    """Return whether the column holds numbers.

    Strings are allowed in a small fraction of the rows, or as a few distinct values that are not
    digit codes such as 007.
    """
    counts = sketch.string_counts
    if counts is None or not len(sketch.numbers):
        return False
    if sum(counts.values()) <= MAX_NON_NUMERIC_FRACTION * sketch.numeric_row_count:
        return True
    has_digit_codes = any(_DIGIT_CODE.fullmatch(value) for value in counts)
    non_numeric_count = sum(not _CENSORED_VALUE.fullmatch(value) for value in counts)
    return non_numeric_count <= MAX_NON_NUMERIC_VALUES and not has_digit_codes


def has_few_numbers(sketch: ColumnSketch) -> bool:
    """Return whether each distinct number can be a state: there are few, and they repeat."""
    limit = MAX_CATEGORICAL_INTEGERS if sketch.is_integer else _MAX_CATEGORICAL_FLOATS
    limit = min(limit, max(5, sketch.numeric_row_count // 2))
    return sketch.is_exact and np.isfinite(sketch.numbers).sum() <= limit


def count_case_variants(sketch: ColumnSketch) -> int:
    """Return the number of distinct strings that differ from another only in letter case."""
    group_sizes = Counter(map(str.lower, sketch.string_counts or ()))
    return sum(size for size in group_sizes.values() if size > 1)


def is_timestamp_text(value: str) -> bool:
    """Return whether `value` has the form of a date, with or without a time."""
    return _TIMESTAMP.fullmatch(value) is not None


def has_timestamps(sketch: ColumnSketch) -> bool:
    """Return whether nearly all distinct values have the form of a date, apart from a few sentinels."""
    if sketch.string_counts is None:
        return 2 * sum(map(is_timestamp_text, sketch.non_numeric_sample)) > len(sketch.non_numeric_sample)
    if not sketch.is_exact or is_numeric(sketch):
        return False
    timestamp_count = sum(map(is_timestamp_text, sketch.string_counts))
    other_count = (
        len(sketch.string_counts) + len(sketch.numbers) - min(timestamp_count, MAX_NON_NUMERIC_VALUES)
    )
    return timestamp_count >= 0.9 * (other_count + 1)


def get_ignore_reason(
    name: str, sketch: ColumnSketch, max_states: int = HIGH_CARDINALITY, is_categorical: bool = False
) -> str | None:
    """Return why the column should not be a variable, or None. `is_categorical` rules out a measurement."""
    counts = sketch.string_counts
    if has_timestamps(sketch):
        return "dates or timestamps"
    if counts is None:
        return f"an ID or free text: more than {MAX_DISTINCT_STRINGS:,} distinct values, or very long ones"
    if is_numeric(sketch) and not is_categorical:
        reason = _explain_numeric_id(name, sketch)
        if reason or not has_numeric_codes(name, sketch):
            return reason
        return _explain_low_coverage(sketch, max_states)
    if not sketch.is_exact:
        return "an ID: too many distinct codes"
    distinct_count = len(counts) + len(sketch.numbers)
    row_count = sum(counts.values()) + sketch.numeric_row_count
    if distinct_count == row_count >= _MIN_ID_ROW_COUNT or (
        distinct_count > HIGH_CARDINALITY and distinct_count > _ID_DISTINCT_FRACTION * row_count
    ):
        is_free_text = sum(value.count(" ") >= 2 for value in counts) > len(counts) / 2
        column_type = "free text" if is_free_text else "an ID"
        return f"{column_type}: {distinct_count:,} distinct values in {row_count:,} non-missing rows"
    return _explain_low_coverage(sketch, max_states)


def _explain_low_coverage(sketch: ColumnSketch, max_states: int) -> str | None:
    """A column whose rows would mostly be in the infrequent category identifies rows or small groups."""
    counts = sorted([*(sketch.string_counts or {}).values(), *sketch.number_counts.tolist()], reverse=True)
    retained_count = max(max_states, HIGH_CARDINALITY) - 1
    retained_row_count, row_count = sum(counts[:retained_count]), sum(counts)
    if retained_row_count >= _MIN_RETAINED_FRACTION * row_count:
        return None
    return (
        f"an ID: the {retained_count:,} most frequent of {len(counts):,} distinct values "
        f"cover only {retained_row_count / row_count:.0%} of the non-missing rows"
    )


def _explain_numeric_id(name: str, sketch: ColumnSketch) -> str | None:
    row_count, distinct_count = sketch.numeric_row_count, sketch.distinct_number_count
    if not sketch.is_integer or row_count < _MIN_ID_ROW_COUNT:
        return None
    is_unique = distinct_count >= row_count * (1 if sketch.is_exact else 0.96)
    if has_code_name(name) and (
        is_unique or not sketch.is_exact or distinct_count > max(HIGH_CARDINALITY, row_count / 5)
    ):
        return "an ID: named as one, with few rows per value"
    if not is_unique:
        return None
    # Measurements in such a narrow range would repeat by chance, so the column is a sequence number.
    minimum, maximum = sketch.numbers.min(), sketch.numbers.max()
    if maximum - minimum + 1 <= row_count * min(max(row_count / 30, 1.3), np.inf if sketch.is_exact else 8):
        return "an ID: integers that never repeat"
    lengths = {len(str(int(bound))) for bound in (minimum, maximum) if np.isfinite(bound)}
    if row_count >= HIGH_CARDINALITY and len(lengths) == 1 and minimum >= _MIN_LONG_ID:
        return "an ID or a timestamp: long integers of equal length that never repeat"
    return None
