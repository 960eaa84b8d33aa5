"""Map cell values to state codes, by the same rules in training, prediction, evaluation and queries."""

import re
import warnings
from abc import ABC, abstractmethod
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Final
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from bnspark.core.variables import MISSING, UNSEEN, ColumnEncoding, MissingValuePolicy, VariableType
from bnspark.errors import PACKAGE_PREFIX, AnswerWarning, DataError, SettingsError, format_unknown_name
from bnspark.preprocessing.parsing.numbers import (
    AmbiguousDecimalError,
    find_decimal_marks,
    mark_missing_numbers,
    parse_numbers,
    resolve_decimal_mark,
    strip_number_formatting,
    strip_zero_padding,
    to_string_array,
)
from bnspark.preprocessing.parsing.sentinels import select_sentinels
from bnspark.preprocessing.parsing.values import extract_values, get_unsupported_type
from bnspark.settings import ReadSettings
from bnspark.sources.text.strings import normalize_string

_BOOLEAN_LABELS = ("true", "false")
_UNSIGNED_EXPONENT = re.compile(r"-?\d+[eE]\d+")
_UNICODE_FORMS: Final = ("NFC", "NFD")  # Composed and decomposed accents.


class ColumnEncoder(ABC):
    """Maps the values of a column to int32 codes: a state index, MISSING or UNSEEN.

    The base class matches labels and missing values. A subclass defines how numbers map to states.
    Use `get_encoder` to obtain an instance.
    """

    def __init__(self, encoding: ColumnEncoding) -> None:
        self.encoding = encoding
        self.variable = encoding.to_variable()
        self.missing_code = MISSING
        if self.variable.missing_value_policy is MissingValuePolicy.STATE:
            assert encoding.missing_state is not None
            self.missing_code = encoding.missing_state
        self.unseen_code = UNSEEN
        self._label_codes = {label: state for state, label in enumerate(encoding.states)}
        if encoding.infrequent_state is not None:
            self._label_codes |= dict.fromkeys(encoding.infrequent_values, encoding.infrequent_state)
            if encoding.encoding_version >= 2:
                self.unseen_code = encoding.infrequent_state
        null_codes = dict.fromkeys(encoding.null_values, self.missing_code)
        self._string_codes = _add_label_variants(self._label_codes) | null_codes

    @property
    @abstractmethod
    def has_numeric_states(self) -> bool:
        """Whether any number maps to a state."""

    @abstractmethod
    def _find_number_states(self, numbers: np.ndarray) -> np.ndarray:
        """Return the state of each number, or UNSEEN. The result for NaN is arbitrary."""

    def _normalize_numeric_strings(self, strings: pa.Array) -> pa.Array:
        # In a column that was trained on plain numbers, 5% could be 5 or 0.05.
        return strip_number_formatting(strings, drop_units=self.encoding.decimal is not None)

    def _format_scalar(self, value: object) -> str:
        return str(value)

    def encode_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """Return the code of each float. NaN is a missing value, and an unknown number is UNSEEN."""
        is_missing = mark_missing_numbers(numbers, self.encoding.null_values)
        return np.where(is_missing, self.missing_code, self._find_number_states(numbers)).astype(np.int32)

    def encode_labels(self, labels: list[str | None]) -> np.ndarray:
        """Return the code of each string, without parsing numbers. An unknown string is UNSEEN."""
        codes = self._string_codes
        return np.array(
            [self.missing_code if label is None else codes.get(label, UNSEEN) for label in labels], np.int32
        )

    def encode_array(
        self, cells: pa.Array, decimal: str | None = None, null_values: tuple[str, ...] = ()
    ) -> np.ndarray:
        """Return the code of each cell of any Arrow type. An unknown value gets `unseen_code`.

        `decimal` overrides the stored decimal mark, and `null_values` add to the stored sentinels.
        Raises DataError for a nested type, invalid UTF-8 or an ambiguous decimal mark.
        """
        name = self.variable.name
        if get_unsupported_type(cells.type) == "nested":
            raise DataError(f"Column '{name}' has a nested type, but the model expects scalar values.")
        column = extract_values(name, cells)
        if isinstance(column.values, pa.Array):
            codes = self._encode_strings(column.values, decimal, null_values)
        else:
            codes = self.encode_numbers(column.values)
            if null_values:
                codes[mark_missing_numbers(column.values, null_values)] = self.missing_code
        if self.unseen_code != UNSEEN:
            codes[codes == UNSEEN] = self.unseen_code
        return column.expand_to_rows(codes, self.missing_code)

    def read_numbers(self, cells: pa.Array, decimal: str | None = None) -> np.ndarray:
        """Return the number in each cell, or NaN for a label. Sentinels that are numbers are not removed."""
        column = extract_values(self.variable.name, cells)
        if not isinstance(column.values, pa.Array):
            return column.expand_to_rows(column.values, np.nan)
        numbers = np.full(len(column.values), np.nan)
        if len(unmatched := np.flatnonzero(self.encode_labels(column.values.to_pylist()) == UNSEEN)):
            numbers[unmatched] = self._parse_numbers(column.values.take(unmatched), decimal)
        return column.expand_to_rows(numbers, np.nan)

    def encode_scalar(self, value: object) -> int:
        """Return the code of a state label or a cell value. An unknown value is UNSEEN.

        Raises SettingsError if a comma in `value` is ambiguous.
        """
        if isinstance(value, str) and value in self.variable.states:
            return self.variable.states.index(value)
        if value is None or (isinstance(value, float) and np.isnan(value)):
            return self.missing_code
        try:
            return int(self._encode_strings(to_string_array([self._format_scalar(value)]), None, ())[0])
        except AmbiguousDecimalError:
            raise SettingsError(
                f"In the value '{value}' for '{self.variable.name}', the comma may mark decimals or "
                "thousands. Write it without the comma."
            ) from None

    def _encode_strings(
        self, strings: pa.Array, decimal: str | None, null_values: tuple[str, ...]
    ) -> np.ndarray:
        """Match labels first, then parse the remaining strings as numbers, then apply the sentinels."""
        labels = strings.to_pylist()
        codes = self.encode_labels(labels)
        if self.encoding.encoding_version >= 2:  # A model learned from a text format has normalized states.
            for index in np.flatnonzero(codes == UNSEEN).tolist():
                if not labels[index].isascii():
                    codes[index] = self._string_codes.get(normalize_string(labels[index]), UNSEEN)
        numbers = np.full(len(labels), np.nan)
        unmatched = np.flatnonzero(codes == UNSEEN)
        if len(unmatched) and not self.encoding.verbatim and self.has_numeric_states:
            numbers[unmatched] = self._parse_numbers(strings.take(unmatched), decimal)
            codes = np.where(np.isnan(numbers), codes, self.encode_numbers(numbers))
        if null_values:
            is_null = np.array([label in null_values for label in labels], bool)
            is_null |= mark_missing_numbers(numbers, null_values) & ~np.isnan(numbers)
            codes[is_null] = self.missing_code
        elif self.encoding.default_markers:
            unseen_indices = np.flatnonzero(codes == UNSEEN)
            null_indices = [index for index in unseen_indices if labels[index] in self._unseen_sentinels]
            codes[null_indices] = self.missing_code
        return codes

    def _parse_numbers(self, strings: pa.Array, decimal: str | None) -> np.ndarray:
        strings = self._normalize_numeric_strings(strings)
        if decimal is not None:
            return parse_numbers(strings, decimal)
        encoding = self.encoding
        marks = find_decimal_marks(strings) - {"short"}
        if marks >= {".", ","} and encoding.decimal and encoding.encoding_version >= 2:
            # As in training, both marks may occur if no value depends on the choice.
            numbers = parse_numbers(strings, ".")
            if np.array_equal(numbers, parse_numbers(strings, ","), equal_nan=True):
                return numbers
        return parse_numbers(strings, resolve_decimal_mark(encoding.name, marks, encoding.decimal))

    @cached_property
    def _unseen_sentinels(self) -> frozenset[str]:
        """The default sentinels that are not values of the column."""
        encoding, labels = self.encoding, self._label_codes.keys()
        special_states = (encoding.infrequent_state, encoding.missing_state)
        special_labels = {encoding.states[state] for state in special_states if state is not None}
        return frozenset(select_sentinels(labels - special_labels)).difference(labels)


class CategoricalEncoder(ColumnEncoder):
    """A number maps to the state whose label has the same numeric value."""

    def __init__(self, encoding: ColumnEncoding) -> None:
        super().__init__(encoding)
        numbers = parse_numbers(to_string_array(list(self._label_codes)))
        order = np.argsort(numbers, kind="stable")[: np.count_nonzero(~np.isnan(numbers))]
        # The final NaN is the search result for any number above the largest label.
        self._sorted_numbers = np.append(numbers[order], np.nan)
        states = np.array(list(self._label_codes.values()), np.int32)
        self._number_states = np.append(states[order], np.int32(UNSEEN))

    @property
    def has_numeric_states(self) -> bool:
        return len(self._sorted_numbers) > 1

    def _find_number_states(self, numbers: np.ndarray) -> np.ndarray:
        indices = np.searchsorted(self._sorted_numbers, numbers)
        return np.where(self._sorted_numbers[indices] == numbers, self._number_states[indices], UNSEEN)


class BinnedEncoder(ColumnEncoder):
    """A number maps to the bin that contains it. The first and last bins are unbounded."""

    @property
    def has_numeric_states(self) -> bool:
        return True

    def _find_number_states(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.encoding.edges, numbers, "right")

    def _normalize_numeric_strings(self, strings: pa.Array) -> pa.Array:
        strings = super()._normalize_numeric_strings(strings)
        return strip_zero_padding(strings) if self.encoding.encoding_version >= 2 else strings

    def _format_scalar(self, value: object) -> str:
        # In a query 1e9 is a number, although in a table it could be a code.
        is_exponent = isinstance(value, str) and _UNSIGNED_EXPONENT.fullmatch(value)
        return str(float(str(value)) if is_exponent else value)


_ENCODER_TYPES: Final[dict[VariableType, type[ColumnEncoder]]] = {
    VariableType.CATEGORICAL: CategoricalEncoder,
    VariableType.DISCRETIZED: BinnedEncoder,
    VariableType.CONTINUOUS: BinnedEncoder,
}


@lru_cache(maxsize=16_384)
def get_encoder(encoding: ColumnEncoding) -> ColumnEncoder:
    """Return the encoder for the variable type of `encoding`. Encoders are cached in each process."""
    return _ENCODER_TYPES[encoding.to_variable().variable_type](encoding)


def encode_column(column: ColumnEncoding, values: pa.Array, settings: ReadSettings) -> np.ndarray:
    """Return the state index, MISSING or UNSEEN for each cell. See `ColumnEncoder.encode_array`."""
    null_values = () if column.source_column else settings.null_values  # They apply to the source's cells.
    return get_encoder(column).encode_array(values, settings.decimal, null_values)


def encode_value(column: ColumnEncoding, value: object) -> int:
    """Return the state index of a label or a cell value.

    An unknown value maps to the infrequent category with an AnswerWarning, if the column accepts unseen
    values. Otherwise it raises SettingsError. Both messages quote states of `column`.
    """
    encoder = get_encoder(column)
    state = encoder.encode_scalar(value)
    if state == UNSEEN and encoder.unseen_code != UNSEEN:
        _warn_unknown_value(column, value, encoder.unseen_code)
        return encoder.unseen_code
    if state < 0:
        raise SettingsError(format_unknown_name(f"state of '{column.name}':", value, column.states))
    return state


def _warn_unknown_value(column: ColumnEncoding, value: object, substitute_state: int) -> None:
    labels = {
        label.casefold(): label
        for state, label in enumerate(column.states)
        if state not in (column.infrequent_state, column.missing_state)
    }
    message = f"Unknown value '{value}' for '{column.name}' is read as '{column.states[substitute_state]}'."
    if matches := get_close_matches(str(value).casefold(), labels, n=1, cutoff=0):
        message += f" The nearest state is '{labels[matches[0]]}'."
    warnings.warn(message, AnswerWarning, skip_file_prefixes=(PACKAGE_PREFIX,))


def _add_label_variants(label_codes: dict[str, int]) -> dict[str, int]:
    """Return `label_codes` with the equivalent forms of each label. Exact labels take precedence."""
    codes = dict(label_codes)
    for label, state in label_codes.items():
        for form in () if label.isascii() else _UNICODE_FORMS:
            codes.setdefault(normalize(form, label), state)
        codes.setdefault(normalize_string(label), state)  # The form in which the text readers return it.
        if label.lower() in _BOOLEAN_LABELS:  # Parquet gives true, pandas writes True and R writes TRUE.
            for variant in (label.lower(), label.title(), label.upper()):
                codes.setdefault(variant, state)
    return codes
