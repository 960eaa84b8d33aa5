"""Convert the columns of an effect to numbers: covariates, subgroups, the treatment and the outcome."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bnspark.core.bin_values import get_bin_values
from bnspark.core.variables import MISSING, UNSEEN, ColumnEncoding
from bnspark.errors import SettingsError
from bnspark.inference.evidence import Interval
from bnspark.preprocessing.encoders import encode_column, get_encoder
from bnspark.preprocessing.query_encoding import QueryEncoder, is_scalar
from bnspark.preprocessing.query_ranges import parse_finite_number
from bnspark.settings import ReadSettings

_MAX_NUMBER = 1e100  # The square of a larger number could overflow.


@dataclass(frozen=True, eq=False)
class _ColumnReader:
    column: ColumnEncoding
    settings: ReadSettings

    @property
    def name(self) -> str:
        return self.column.name

    def read_codes(self, batch: pa.RecordBatch) -> np.ndarray:
        return encode_column(self.column, batch[self.name], self.settings)


class StateReader(_ColumnReader):
    """Gives the index of the state. Values that training never saw share one more index."""

    def read_line(self, batch: pa.RecordBatch) -> np.ndarray:
        codes = self.read_codes(batch)
        line = np.where(codes == UNSEEN, len(self.column.states), codes).astype(np.float32)
        line[codes == MISSING] = np.nan
        return line


@dataclass(frozen=True, eq=False)
class NumberReader(_ColumnReader):
    """Gives (number - `origin`) / `unit` for a binned column. A bin's label stands for the bin's mean."""

    origin: float = 0.0
    unit: float = 1.0

    def read_line(self, batch: pa.RecordBatch) -> np.ndarray:
        codes = self.read_codes(batch)
        numbers = get_encoder(self.column).read_numbers(batch[self.name], self.settings.decimal)
        is_in_bin = (codes >= 0) & (codes <= len(self.column.edges))
        numbers = np.where(is_in_bin, numbers, np.nan)
        if (is_label := is_in_bin & np.isnan(numbers)).any():
            numbers[is_label] = get_bin_values(self.column).means[codes[is_label]]
        return np.where(abs(numbers) < _MAX_NUMBER, (numbers - self.origin) / self.unit, np.nan)


@dataclass(frozen=True, eq=False)
class MappingReader(_ColumnReader):
    """Gives the entry of `state_values` for the state, and NaN for an unknown cell."""

    state_values: np.ndarray
    unseen_value: float = np.nan

    def read_line(self, batch: pa.RecordBatch) -> np.ndarray:
        return np.append(self.state_values, [self.unseen_value, np.nan])[self.read_codes(batch)]


@dataclass(frozen=True, eq=False)
class RangeReader(_ColumnReader):
    """Gives 1 for a number in `positive` and 0 for one in `negative`, which by default is any other."""

    positive: Interval
    negative: Interval | None = None

    def read_line(self, batch: pa.RecordBatch) -> np.ndarray:
        numbers = NumberReader(self.column, self.settings).read_line(batch)
        line = np.full(len(numbers), np.nan, np.float32)
        for value, (lower, upper) in enumerate([self.negative or Interval(-np.inf, np.inf), self.positive]):
            line[(lower <= numbers) & (numbers < upper)] = value
        return line


type Reader = StateReader | NumberReader | MappingReader | RangeReader


def create_covariate_reader(column: ColumnEncoding, settings: ReadSettings) -> Reader:
    return NumberReader(column, settings) if column.edges else StateReader(column, settings)


def create_treatment_reader(
    encoder: QueryEncoder, variable: int, control: object, treated: object, settings: ReadSettings
) -> Reader:
    """Return the reader that gives 0 for `control` and 1 for `treated`. Raises SettingsError.

    For two numbers of a binned column it is a `NumberReader`. Any other gives NaN for the remaining values.
    """
    column = encoder.columns[variable]
    first, second = (_parse_condition(encoder, variable, value) for value in (control, treated))
    match first, second:
        case float(), float() if first != second:
            return NumberReader(column, settings, first, second - first)
        case Interval(), Interval() if first.upper <= second.lower or second.upper <= first.lower:
            return RangeReader(column, settings, second, first)
        case np.ndarray(), np.ndarray() if not (first & second).any():
            return MappingReader(column, settings, np.where(first | second, second, np.nan))
    if type(first) is not type(second):
        raise SettingsError(
            f"`control` and `treated` must be two numbers, two ranges or two states of '{column.name}', "
            f"not {control!r} and {treated!r}. For one value beside a range, write a range such as '<=0'."
        )
    raise SettingsError(
        f"`control` ({control!r}) and `treated` ({treated!r}) must be different states of '{column.name}', "
        "with no value in common."
    )


def create_outcome_reader(
    encoder: QueryEncoder, variable: int, state: object, settings: ReadSettings
) -> tuple[Reader, object]:
    """Return the reader of the outcome, and the state whose probability it measures, or None for a mean.

    If `state` is None, numbers give their mean, and two labels give the second. Raises SettingsError.
    """
    column = encoder.columns[variable]
    is_missing = np.arange(len(column.states)) == column.missing_state
    if state is None:
        if column.edges:
            return NumberReader(column, settings), None
        labels = [label for label, flag in zip(column.states, is_missing, strict=True) if not flag]
        numbers = np.array(list(map(parse_finite_number, column.states)))
        if not np.isnan(numbers[~is_missing]).any() and set(numbers[~is_missing]) != {0, 1}:
            return MappingReader(column, settings, numbers), None
        if len(labels) != 2:
            raise SettingsError(
                f"`outcome` must name a state of '{column.name}', which has {len(labels)} that are not all "
                f"numbers. Write it as '{column.name}=STATE'."
            )
        state = labels[1]
    condition = _parse_condition(encoder, variable, state)
    if isinstance(condition, float):
        condition = Interval(condition, np.nextafter(condition, np.inf))
    if isinstance(condition, Interval):
        return RangeReader(column, settings, condition), state
    values = np.where(is_missing & ~condition, np.nan, condition)
    return MappingReader(column, settings, values, unseen_value=0.0), state


def _parse_condition(encoder: QueryEncoder, variable: int, value: object) -> float | Interval | np.ndarray:
    """Return a number or a range of a binned column, and otherwise a boolean for each state."""
    column = encoder.columns[variable]
    if isinstance(value, list | tuple):
        value = set(value)
    evidence, missing = encoder.encode_evidence({column.name: value}, None)
    if missing or not (is_scalar(value) or isinstance(value, set | frozenset)):
        raise SettingsError(f"Expected a state, a value or a range of '{column.name}', not {value!r}.")
    if variable in evidence.values:
        return float(evidence.values[variable])
    if variable in evidence.ranges:
        return evidence.ranges[variable]
    if variable in evidence.soft:
        return evidence.soft[variable] > 0.5
    state = evidence.hard[variable]
    if column.edges and state <= len(column.edges):
        return Interval(*(-np.inf, *column.edges, np.inf)[state : state + 2])
    return np.arange(len(column.states)) == state
