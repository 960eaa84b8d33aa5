"""Packs string columns into one column, because Spark's transfer to Python has a fixed cost for each cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numba.cpython.unsafe.numbers import trailing_zeros

from bnspark.errors import create_utf8_error
from bnspark.jit import compile_nonallocating_kernel

# Neither byte occurs in UTF-8, so no string needs escaping.
_SEPARATOR, _NULL = 0xFF, 0xFE
_PADDING = "_" * 7  # Follows a row's last separator, so that the kernel can load eight bytes at any cell.
_NULL_WORD, _EMPTY_WORD = np.uint64(_SEPARATOR << 8 | _NULL), np.uint64(_SEPARATOR)
_LOW_BITS, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_ROW_PADDING = 16  # Columns a power of two apart in memory would compete for the same cache lines.
_SMALL_DICTIONARY_SIZE = 1001  # Tried first: clearing buffers for larger ones takes longer than encoding.
_MAX_GROUP_SIZE = 64  # The packed column of one batch must stay under Arrow's limit of 2 GB.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio.


@dataclass(frozen=True)
class StringPacking:
    """`groups[i]` lists the indices in `names` of the columns that transferred column `i` contains."""

    names: Sequence[str]
    groups: Sequence[Sequence[int]]

    @classmethod
    def from_columns(cls, names: Sequence[str], is_packable: Sequence[bool]) -> Self:
        indices = [index for index, packable in enumerate(is_packable) if packable]
        groups = [
            indices[start : start + _MAX_GROUP_SIZE] for start in range(0, len(indices), _MAX_GROUP_SIZE)
        ]
        return cls(names, [*groups, *([index] for index, packable in enumerate(is_packable) if not packable)])

    def build_expressions(self, column_expressions: Sequence[str]) -> list[str]:
        """Return the SQL expression of each transferred column, given that of each column in `names`."""
        return [_build_concatenation([column_expressions[index] for index in group]) for group in self.groups]

    def unpack_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return the columns in `names`, from a batch that starts with the transferred columns."""
        columns: dict[int, pa.Array] = {}
        for group, packed in zip(self.groups, batch.columns, strict=False):
            names = [self.names[index] for index in group]
            arrays = _unpack_column(packed, names) if len(group) > 1 else [packed]
            columns.update(zip(group, arrays, strict=True))
        ordered = [columns[index] for index in range(len(self.names))]
        return pa.record_batch(ordered, list(self.names)) if ordered else batch.select([])


class _DictionaryBuffers(NamedTuple):
    """The outputs and scratch arrays of `_encode_cells`. The first axis of each is the column."""

    codes: np.ndarray  # [column, row]
    is_valid: np.ndarray  # [column, row]
    dictionary_sizes: np.ndarray  # [column]
    spans: np.ndarray  # [column, code]: the start and stop offsets of the value's first occurrence.
    suffixes: np.ndarray  # [column, code]: the value's last, partial word, with its separator.
    hash_table: np.ndarray  # [column, slot]: code + 1, or 0 if the slot is empty.


def _build_concatenation(expressions: list[str]) -> str:
    if len(expressions) == 1:
        return expressions[0]
    separator, null = (f"CAST(X'{byte:X}' AS STRING)" for byte in (_SEPARATOR, _NULL))
    # The cast removes the collation, which may differ between columns.
    arguments = ", ".join(f"coalesce(CAST({expression} AS STRING), {null})" for expression in expressions)
    return f"concat_ws({separator}, {arguments}, '{_PADDING}')"


def _allocate_buffers(column_count: int, row_count: int, capacity: int) -> _DictionaryBuffers:
    shape = column_count, row_count + _ROW_PADDING
    return _DictionaryBuffers(
        codes=np.empty(shape, np.int32),
        is_valid=np.ones(shape, bool),
        dictionary_sizes=np.zeros(column_count, np.int64),
        spans=np.empty((column_count, capacity, 2), np.int64),
        suffixes=np.empty((column_count, capacity), np.uint64),
        hash_table=np.zeros((column_count, 2 << capacity.bit_length()), np.int32),
    )


def _unpack_column(packed: pa.Array, names: list[str]) -> list[pa.Array]:
    """Return the columns in `packed`. Dictionary encoding copies only the distinct values."""
    packed = packed.cast(pa.large_binary())
    row_count, (_, offset_buffer, content) = len(packed), packed.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, row_count + 1, 8 * packed.offset).copy()
    # `words[i]` is the eight bytes from offset `i`.
    words = np.ndarray(len(content) - 7, "<u8", memoryview(content).toreadonly(), strides=(1,))
    for capacity in (_SMALL_DICTIONARY_SIZE, row_count):
        buffers = _allocate_buffers(len(names), row_count, capacity)
        if _encode_cells(words, offsets, buffers):
            break
    else:
        raise create_utf8_error(f"One of the columns {', '.join(map(repr, names))}")
    columns = []
    for codes, is_valid, size, spans in zip(*buffers[:4], strict=True):
        # With the spans as offsets, even elements are the values and odd elements the bytes between them.
        interleaved = _wrap_buffers(pa.large_string(), 2 * size - 1, None, spans[:size], content)
        even_indices = _wrap_buffers(pa.int64(), size, None, np.arange(0, 2 * size, 2))
        dictionary = interleaved.take(even_indices).cast(pa.string())
        validity_bitmap = None if is_valid.all() else np.packbits(is_valid, bitorder="little")
        indices = _wrap_buffers(pa.int32(), row_count, validity_bitmap, codes)
        column = pa.DictionaryArray.from_arrays(indices, dictionary, safe=False)
        # High-cardinality dictionaries would be slow to merge, and could exceed 2 GB.
        columns.append(column.dictionary_decode() if 2 * size > row_count else column)
    return columns


def _wrap_buffers(data_type: pa.DataType, length: int, *buffers: object) -> pa.Array:
    arrow_buffers = [None if buffer is None else pa.py_buffer(buffer) for buffer in buffers]
    return pa.Array.from_buffers(data_type, length, arrow_buffers)


@compile_nonallocating_kernel
def _encode_cells(words: np.ndarray, offsets: np.ndarray, buffers: _DictionaryBuffers) -> bool:
    """Fill `buffers`. Return False if a dictionary is full, or a row has more cells than there are columns.

    Cells are read by words, so that no branch depends on the length of a short string.
    """
    codes, is_valid, dictionary_sizes, spans, suffixes, hash_table = buffers
    slot_mask = hash_table.shape[1] - 1
    for row in range(len(offsets) - 1):
        position = offsets[row]
        for column in range(len(codes)):
            start, hash_value = position, np.uint64(0)
            while True:
                word = words[np.uint64(position)]
                separator_bits = (~word - _LOW_BITS) & word & _HIGH_BITS  # The lowest marks the first 0xFF.
                if separator_bits:
                    break
                hash_value, position = (hash_value ^ word) * _HASH_MULTIPLIER, position + 8
                hash_value ^= hash_value >> np.uint64(32)
            suffix, prefix_length = (
                word & (separator_bits ^ (separator_bits - np.uint64(1))),
                position - start,
            )
            position += np.int64(trailing_zeros(separator_bits)) >> 3  # type: ignore[call-arg]
            length = position - start
            if suffix == _NULL_WORD and prefix_length == 0:
                is_valid[column, row], length, suffix = False, 0, _EMPTY_WORD
            hash_value = (hash_value ^ suffix ^ suffix >> np.uint64(32)) * _HASH_MULTIPLIER
            slot = np.int64(hash_value >> np.uint64(32)) & slot_mask
            while True:  # Linear probing.
                code = hash_table[column, np.uint64(slot)] - 1
                if code < 0:
                    break
                entry = np.uint64(code)
                entry_start = spans[column, entry, 0]
                is_equal = (
                    suffixes[column, entry] == suffix and spans[column, entry, 1] - entry_start == length
                )
                index = 0
                while is_equal and index < prefix_length:
                    is_equal = words[np.uint64(entry_start + index)] == words[np.uint64(start + index)]
                    index += 8
                if is_equal:
                    break
                slot = (slot + 1) & slot_mask
            if code < 0:
                code = dictionary_sizes[column]
                if code == suffixes.shape[1]:
                    return False
                spans[column, code, 0], spans[column, code, 1] = start, start + length
                suffixes[column, code] = suffix
                hash_table[column, slot] = dictionary_sizes[column] = code + 1
            codes[column, row], position = code, position + 1
        if position + len(_PADDING) != offsets[row + 1]:
            return False
    return True
