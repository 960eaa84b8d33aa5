"""Scan a chunk: each column becomes a sketch, and bit-packed codes into a chunk-local dictionary."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnspark.core.execution import Chunk
from bnspark.core.shuffle import take_rows
from bnspark.preprocessing.holdout import HoldoutSplitter
from bnspark.preprocessing.parsing.number_formats import compute_scale_bits
from bnspark.preprocessing.parsing.numbers import (
    find_decimal_marks,
    find_units,
    mark_missing_numbers,
    mark_numbers,
    parse_numbers,
    strip_number_formatting,
    strip_zero_padding,
)
from bnspark.preprocessing.parsing.values import extract_values, fill_nulls
from bnspark.preprocessing.parsing.weights import get_weight_unit, parse_weights
from bnspark.preprocessing.profiling.chunks import ScannedChunk, ScannedColumn
from bnspark.preprocessing.profiling.code_arrays import count_codes, count_rounded_rows
from bnspark.preprocessing.profiling.histogram import (
    EXACT,
    MAX_BUCKETS,
    MAX_COARSE_BUCKETS,
    assign_buckets,
    compute_hyperloglog_registers,
)
from bnspark.preprocessing.profiling.refinement import Refinement, round_outside_heavy_buckets
from bnspark.preprocessing.profiling.resolution import find_resolution
from bnspark.preprocessing.profiling.sketch import (
    MAX_DISTINCT_STRINGS,
    MAX_NON_NUMERIC_VALUES,
    MAX_STRING_BYTES,
    ColumnSketch,
    combine_masks,
    truncate_sample,
)
from bnspark.preprocessing.series.detection import select_first_rows
from bnspark.preprocessing.series.time_parsing import TimeReader
from bnspark.statistics.counts.bit_planes import to_bit_planes
from bnspark.statistics.counts.plane_codes import (
    MAX_MATCHED_CODES,
    count_plane_codes,
    translate_codes,
    translate_planes,
)

# The exact values that one process or Spark task caches. Beyond it, a pass over values reads the table again.
MAX_CACHED_VALUE_BYTES = 384 << 20
_MANY_BUCKETS, _MAX_COMBINED_CHUNKS = 8_000, 12
_PROBE_SIZE = 64  # This many distinct strings are enough to recognize most non-numeric columns.


@dataclass(frozen=True)
class ParseOptions:
    """How to parse a column."""

    name: str
    decimal: str | None = None
    edges: tuple[float, ...] = ()  # Bin edges known before the scan, which then bins numbers directly.
    detect_formats: bool = False  # Whether to record the number formats, in case a second scan is needed.
    formatted: bool = False  # Whether $5, (5) and 1 234 are numbers.
    zero_padded: bool = False  # Whether 0930 is a number.
    verbatim: bool = False  # Whether no string is parsed as a number, so that 1.1 and 1.10 differ.
    refinements: tuple[Refinement, ...] = ()
    is_derived: bool = False  # Whether the numbers come from timestamps, so that `null_values` do not apply.


@dataclass
class ChunkScanner:
    """Converts a `Chunk` that holds `required_columns`, in that order, to a `ScannedChunk`."""

    column_options: tuple[ParseOptions, ...]
    null_values: tuple[str, ...]
    weight: str | None
    decimal: str | None
    splitter: HoldoutSplitter | None
    is_csv: bool
    time_reader: TimeReader | None = None
    value_bytes: int = 0  # The remaining budget for `ScannedColumn.values`.
    value_columns: frozenset[str] = frozenset()  # They keep their values regardless of the budget.
    coarse_columns: frozenset[str] = frozenset()  # They get at most MAX_COARSE_BUCKETS buckets.
    unprofiled_columns: frozenset[str] = frozenset()  # They get values, and neither a sketch nor codes.
    # Caches by column name. What they record about one chunk also holds for the complete column.
    _digits: dict[str, int] = field(default_factory=dict)
    _earlier_buckets: dict[str, tuple[np.ndarray, int]] = field(default_factory=dict)  # With a chunk count.
    _high_cardinality_columns: dict[str, ScannedColumn] = field(default_factory=dict)
    _non_numeric_samples: dict[str, frozenset[str]] = field(default_factory=dict)

    @property
    def required_columns(self) -> list[str]:
        """The columns of `column_options`, then the weight column, then any others that are read."""
        names = [options.name for options in self.column_options]
        names += [] if self.weight is None else [self.weight]
        others = [*(self.splitter.required_columns if self.splitter else ())]
        others += self.time_reader.columns if self.time_reader else []
        return names + [name for name in dict.fromkeys(others) if name not in names]

    def __call__(self, chunk: Chunk) -> ScannedChunk:
        batch, weights, held_out, held_out_weights = chunk.batch, None, None, None
        if self.weight is not None:
            weights = parse_weights(self.weight, batch.column(len(self.column_options)), self.decimal)
        # A sampling weight belongs to one row: the hold-out does not divide it, and sketches count the rows.
        has_sampling_weights = get_weight_unit(self.weight) != 1
        if self.splitter is not None:
            total_weights = np.ones(len(batch), np.int64) if weights is None else weights
            parts = total_weights.clip(1) if has_sampling_weights else 1
            drawn_weights = self.splitter.draw_held_out_weights(chunk, total_weights // parts) * parts
            held_out, held_out_weights = batch.filter(drawn_weights > 0), drawn_weights[drawn_weights > 0]
            weights = total_weights - drawn_weights
        if weights is not None and not weights.all():
            batch, weights = batch.filter(weights > 0), weights[weights > 0]
        if self.weight is None:
            weights = held_out_weights = None
        columns = tuple(
            self._scan_column(options, batch.column(index), None if has_sampling_weights else weights)
            for index, options in enumerate(self.column_options)
        )
        readings = first_rows = None
        if self.time_reader is not None:  # A series is evaluated from the table, with its earlier rows.
            readings = self.time_reader.read_entities(batch), self.time_reader.read_times(batch)
            held_out = held_out and take_rows(held_out, np.zeros(1))
        elif chunk.key == 0:
            first_rows = select_first_rows(chunk.batch.select(range(len(columns))))
        return ScannedChunk(
            chunk.key, len(batch), columns, weights, held_out, held_out_weights, readings, first_rows
        )

    def _scan_column(
        self, options: ParseOptions, cells: pa.Array, weights: np.ndarray | None
    ) -> ScannedColumn:
        if options.name in self._high_cardinality_columns:
            return self._high_cardinality_columns[options.name]
        column = extract_values(options.name, cells)
        numbers = self._read_numbers(options, column.values)
        if options.name in self.unprofiled_columns:
            return ScannedColumn(ColumnSketch(), None, column.expand_to_rows(numbers, np.nan))
        if isinstance(column.values, pa.Array):
            assert column.indices is not None
            sketch, planes = self._scan_strings(options, column.values, column.indices, numbers, weights)
        else:
            sketch, codes = self._profile_numbers(options, column.expand_to_rows(numbers, np.nan), weights)
            planes = to_bit_planes(codes, 1 + len(sketch.numbers))
        if planes is None:
            return self._create_high_cardinality_column(options, sketch)
        if sketch.is_exact and not (options.edges or options.refinements):
            return ScannedColumn(sketch, planes)
        if options.name not in self.value_columns and self.value_bytes < 8 * len(cells):
            return ScannedColumn(sketch, planes, is_lossy=True)
        self.value_bytes -= 8 * len(cells)
        return ScannedColumn(sketch, planes, column.expand_to_rows(numbers, np.nan))

    def _scan_strings(
        self,
        options: ParseOptions,
        dictionary: pa.Array,
        indices: np.ndarray,
        numbers: np.ndarray,
        weights: np.ndarray | None,
    ) -> tuple[ColumnSketch, np.ndarray | None]:
        """Return the sketch, and the planes of the local codes unless there are too many distinct strings."""
        index_count = len(dictionary) + 1  # The last index is that of a null.
        index_planes = to_bit_planes(indices, index_count) if index_count <= MAX_MATCHED_CODES else None
        if index_planes is None or weights is not None:
            counts = count_codes(indices, weights, index_count)
        else:
            counts = count_plane_codes(index_planes, len(indices), index_count)
        sketch, lookup = self._profile_strings(options, dictionary, numbers, counts[:-1])
        sketch = replace(sketch, missing_count=sketch.missing_count + int(counts[-1]))
        if sketch.string_counts is None:
            return sketch, None
        lookup, code_count = (
            np.append(lookup, np.int32(0)),
            1 + len(sketch.numbers) + len(sketch.string_counts),
        )
        if index_planes is None:
            return sketch, to_bit_planes(translate_codes(indices, lookup), code_count)
        return sketch, translate_planes(index_planes, lookup, code_count)

    def _read_numbers(self, options: ParseOptions, values: pa.Array | np.ndarray) -> np.ndarray:
        """Return each of `values` as a number, or as NaN if it is missing or no number."""
        if not isinstance(values, pa.Array):
            numbers = values
        elif self.null_values:
            is_null = pc.is_in(values, pa.array(self.null_values)).to_numpy(zero_copy_only=False)
            numbers = np.where(is_null, np.nan, _parse_strings(options, values))
        else:
            numbers = _parse_strings(options, values)
        if self.null_values and not options.is_derived:
            numbers = np.where(mark_missing_numbers(numbers, self.null_values), np.nan, numbers)
        return numbers

    def _create_high_cardinality_column(self, options: ParseOptions, sketch: ColumnSketch) -> ScannedColumn:
        """Keep only the number formats. Later chunks are skipped unless the strings may be numbers."""
        formats = ColumnSketch(
            string_counts=None,
            decimal_marks=sketch.decimal_marks,
            non_numeric_sample=sketch.non_numeric_sample,
            units=sketch.units,
        )
        column = ScannedColumn(formats, None)
        if not options.detect_formats or len(sketch.non_numeric_sample) > MAX_NON_NUMERIC_VALUES:
            self._high_cardinality_columns[options.name] = column
        return column

    def _profile_numbers(
        self, options: ParseOptions, numbers: np.ndarray, weights: np.ndarray | None
    ) -> tuple[ColumnSketch, np.ndarray]:
        """Return the sketch and the local code of each number. NaN counts as a missing value."""
        if len(numbers) <= _PROBE_SIZE and not options.edges and np.isnan(numbers).all():  # Only labels.
            missing_count = len(numbers) if weights is None else int(weights.sum())
            return ColumnSketch(missing_count), np.zeros(len(numbers), np.int32)
        raw_numbers, unbinned = numbers, None
        if edges := options.edges:
            # The suffix gives this sketch its own entry in `_digits`.
            unbinned, _ = self._profile_numbers(ParseOptions(f"{options.name}\0"), numbers, weights)
            bin_bounds = np.array([-np.inf, *edges])[np.searchsorted(edges, numbers, "right")]
            numbers = np.where(np.isnan(numbers), np.nan, bin_bounds)
        if depth := len(options.refinements):
            numbers = round_outside_heavy_buckets(numbers, options.refinements)
        max_buckets = MAX_COARSE_BUCKETS if options.name in self.coarse_columns else MAX_BUCKETS
        max_digits = self._digits.get(options.name, EXACT)
        lower_bounds, codes, digits = assign_buckets(numbers, max_digits, depth, max_buckets)
        self._record_digits(options, lower_bounds, digits)
        counts = count_codes(codes, weights, len(lower_bounds) + 1)
        sketch = ColumnSketch(int(counts[0]), lower_bounds, counts[1:], digits, refinement_depth=depth)
        is_rounded = bool(digits != EXACT or edges or depth)
        extent = _find_extent(raw_numbers if is_rounded else lower_bounds)
        sketch = replace(sketch, extent=extent, unbinned=unbinned, max_buckets=max_buckets)
        if digits == EXACT:
            return sketch, codes
        rounded_counts = count_rounded_rows(numbers, codes, weights, lower_bounds, counts[1:])
        registers = compute_hyperloglog_registers(numbers)
        resolution = find_resolution(raw_numbers)
        return replace(
            sketch, registers=registers, rounded_counts=rounded_counts, resolution=resolution
        ), codes

    def _record_digits(self, options: ParseOptions, lower_bounds: np.ndarray, digits: int) -> None:
        """Buckets cost more than rows, so later chunks use the digits that the first few need together."""
        earlier, chunk_count = self._earlier_buckets.get(options.name, (lower_bounds[:0], 0))
        if digits != EXACT and len(lower_bounds) > _MANY_BUCKETS and chunk_count < _MAX_COMBINED_CHUNKS:
            combined, _, digits = assign_buckets(
                np.append(earlier, lower_bounds), digits, len(options.refinements)
            )
            self._earlier_buckets[options.name] = combined, chunk_count + 1
        self._digits[options.name] = min(digits, self._digits.get(options.name, EXACT))

    def _profile_strings(
        self, options: ParseOptions, dictionary: pa.Array, numbers: np.ndarray, counts: np.ndarray
    ) -> tuple[ColumnSketch, np.ndarray]:
        """Return the sketch and the local code of each entry of `dictionary`, whose weights are `counts`."""
        lengths = fill_nulls(pc.binary_length(dictionary), -1)
        is_present = (counts > 0) & (lengths >= 0)
        if self.null_values:
            is_present &= ~pc.is_in(dictionary, pa.array(self.null_values)).to_numpy(zero_copy_only=False)
        numbers = np.where(is_present, numbers, np.nan)
        sketch, codes = self._profile_numbers(options, numbers, counts)
        is_plain = not (options.edges or options.formatted or options.decimal == ",")
        if sketch.is_exact and len(sketch.numbers) and is_plain:
            masks = combine_masks(codes, compute_scale_bits(dictionary, lengths), len(sketch.numbers))
            sketch = replace(sketch, scale_masks=masks)
        string_indices = np.flatnonzero(is_present & np.isnan(numbers))
        unparsed = _select_entries(dictionary, string_indices)
        if options.detect_formats and (self.is_csv or len(unparsed)):
            # Outside CSV, 1.234 always has a decimal point, so plain numbers are no evidence of the mark.
            parsed = dictionary[:0]
            if self.is_csv:
                parsed = _select_entries(dictionary, np.flatnonzero(~np.isnan(numbers)))
            sketch = self._detect_formats(options, sketch, parsed, unparsed)
        if (
            len(unparsed) > MAX_DISTINCT_STRINGS
            or lengths[string_indices].sum(dtype=np.int64) > MAX_STRING_BYTES
        ):
            return replace(sketch, string_counts=None), codes
        strings = unparsed.to_pylist()
        string_counts: dict[str, int] = {}  # An Arrow dictionary may contain duplicates.
        for string, count in zip(strings, counts[string_indices].tolist(), strict=True):
            string_counts[string] = string_counts.get(string, 0) + count
        string_codes = {string: code for code, string in enumerate(string_counts, 1 + len(sketch.numbers))}
        codes[string_indices] = [string_codes[string] for string in strings]
        missing_count = sketch.missing_count - sum(string_counts.values())
        return replace(sketch, missing_count=missing_count, string_counts=string_counts), codes

    def _detect_formats(
        self, options: ParseOptions, sketch: ColumnSketch, parsed: pa.Array, unparsed: pa.Array
    ) -> ColumnSketch:
        """Return `sketch` with the decimal marks, units and non-numeric sample of these strings."""
        known_sample = self._non_numeric_samples.get(options.name, frozenset())
        if len(known_sample) > MAX_NON_NUMERIC_VALUES:
            return replace(sketch, non_numeric_sample=known_sample)
        sample = unparsed[:_PROBE_SIZE].to_pylist()
        if len(unparsed) > _PROBE_SIZE or not known_sample.issuperset(sample):
            for strings in (unparsed[:_PROBE_SIZE], unparsed):
                stripped = strip_number_formatting(strings)
                non_numeric = strings.filter(pc.invert(mark_numbers(stripped)))
                sample = non_numeric[: MAX_NON_NUMERIC_VALUES + 1].to_pylist()
                if len(sample) > MAX_NON_NUMERIC_VALUES:
                    break
            else:
                sketch = replace(sketch, units=find_units(unparsed.filter(pc.not_equal(stripped, unparsed))))
                parsed = pa.concat_arrays([parsed, stripped])
            self._non_numeric_samples[options.name] = truncate_sample(known_sample.union(sample))
        if len(parsed) and options.decimal is None and len(sample) <= MAX_NON_NUMERIC_VALUES:
            sketch = replace(sketch, decimal_marks=find_decimal_marks(parsed))
        return replace(sketch, non_numeric_sample=truncate_sample(sample))


def _find_extent(numbers: np.ndarray) -> tuple[float, float]:
    """Return the smallest and the largest finite number."""
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    if low == -np.inf or high == np.inf:
        return _find_extent(numbers[np.isfinite(numbers)])
    return float(low), float(high)


def _parse_strings(options: ParseOptions, strings: pa.Array) -> np.ndarray:
    if options.verbatim:
        return np.full(len(strings), np.nan)
    if options.zero_padded:
        strings = strip_zero_padding(strings)
    return parse_numbers(strip_number_formatting(strings) if options.formatted else strings, options.decimal)


def _select_entries(strings: pa.Array, indices: np.ndarray) -> pa.Array:
    """Like `strings.take(indices)` for ascending, distinct `indices`, but without importing pandas."""
    if len(indices) == len(strings):
        return strings
    return strings.take(pa.Array.from_buffers(pa.int64(), len(indices), [None, pa.py_buffer(indices)]))
