"""Decompression and decoding of text files, and their division into blocks and splits of complete rows."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import pyarrow as pa

from bnspark.errors import DataError
from bnspark.settings.definitions import MAX_CELL_BYTES
from bnspark.sources.files import FileSplit
from bnspark.sources.listing import DataFile

HEAD_BYTES = 1 << 20
BLOCK_BYTES = 1 << 24
SPLIT_BYTES = 1 << 27
_WINDOW_BYTES = 2 * MAX_CELL_BYTES + (1 << 18)  # Longer than a cell even if each character is escaped.
_MAX_ROW_BYTES = 1 << 28
_REQUEST_BYTES = 1 << 22
_BYTES_PER_CELL = 4
_COMPRESSION_RATIO = 6
_ENCODING_HINT = "Set `encoding`, for example to cp1252, gbk or utf-16."
_LZ4_FRAME_MAGIC = b"\x04\x22\x4d\x18"
_PADDING_AND_ESCAPES = str.maketrans("", "", ' \t\n\\"')  # Characters that a reader may rewrite.

# Given bytes from an arbitrary file position, returns an offset at which a row certainly starts, or None.
type RowStartFinder = Callable[[bytes], int | None]


def open_decompressed(file: DataFile, content: pa.NativeFile, span: range | None = None) -> pa.NativeFile:
    """Return a decompressed stream over `content` or its `span`. Closing it leaves `content` open."""
    if not content.seekable():
        return content  # Spark streams a large file, and has decompressed it.
    if file.compression == "lz4" and content.read_at(len(_LZ4_FRAME_MAGIC), 0) != _LZ4_FRAME_MAGIC:
        raise DataError(
            f"{file.path} is not in the LZ4 frame format. Spark and Hadoop write another format under that "
            "suffix: pass a DataFrame from spark.read, or compress the file with gzip or bzip2."
        )
    stream = content.get_stream(*((span.start, len(span)) if span else (0, content.size())))
    if file.filesystem:  # Each read is a request.
        stream = pa.BufferedInputStream(stream, _REQUEST_BYTES)
    return pa.CompressedInputStream(stream, file.compression) if file.compression else stream


def create_encoding_error(
    path: str, encoding: str, error: UnicodeError, hint: str = _ENCODING_HINT
) -> DataError:
    detail = (
        f" (bytes {error.object[error.start : error.end].hex(' ')})"
        if isinstance(error, UnicodeDecodeError)
        else ""
    )
    return DataError(f"{path} is not valid {encoding}{detail}. {hint}")


@contextmanager
def open_text(
    file: DataFile, content: pa.NativeFile, encoding: str, span: range | None, hint: str = _ENCODING_HINT
) -> Iterator[io.TextIOWrapper]:
    """Open `content` as text with universal newlines. Raises DataError, with `hint`, if decoding fails."""
    try:
        yield io.TextIOWrapper(
            open_decompressed(file, content, span), "utf-8-sig" if encoding == "utf-8" else encoding
        )
    except UnicodeError as error:
        raise create_encoding_error(file.path, encoding, error, hint) from None


def read_blocks(text: io.TextIOWrapper, find_row_start: RowStartFinder, path: str) -> Iterator[bytes]:
    """Yield the remainder of `text` as UTF-8 blocks of complete rows. Raises DataError for a long row."""
    block = b""
    while characters := text.read(BLOCK_BYTES):
        block += characters.encode()
        window_start = max(len(block) - _WINDOW_BYTES, 0)
        if len(characters) == BLOCK_BYTES and (row_offset := find_row_start(block[window_start:])):
            yield block[: window_start + row_offset]
            block = block[window_start + row_offset :]
        if len(block) > _MAX_ROW_BYTES:
            raise DataError(
                f"{path} has a row of over {_MAX_ROW_BYTES:,} bytes; a cell's limit is {MAX_CELL_BYTES:,}."
            )
    if block:
        yield block


def create_file_split(file: DataFile) -> FileSplit:
    """Return a split that covers all of `file`."""
    return FileSplit(file, file.size * (_COMPRESSION_RATIO if file.compression else 1) // _BYTES_PER_CELL)


def split_file(file: DataFile, content: pa.NativeFile, find_row_start: RowStartFinder) -> list[FileSplit]:
    """Return splits of about SPLIT_BYTES at row boundaries, or one split if `file` is small or compressed."""
    if file.compression or file.size < 2 * SPLIT_BYTES or not content.seekable():
        return [create_file_split(file)]
    boundaries = {0, file.size}
    for offset in range(SPLIT_BYTES, file.size - SPLIT_BYTES // 2, SPLIT_BYTES):
        if row_offset := find_row_start(content.read_at(_WINDOW_BYTES, offset)):
            boundaries.add(offset + row_offset)
    return [
        FileSplit(file, (stop - start) // _BYTES_PER_CELL, range(start, stop))
        for start, stop in pairwise(sorted(boundaries))
    ]


def locate_row(file: DataFile, content: pa.NativeFile, encoding: str, row: str) -> str:
    """Return the location of `row` for an error message. Rereads the file to find the line number."""
    if content.seekable():
        first_line = row.split("\n")[0].translate(_PADDING_AND_ESCAPES)
        with open_text(file, content, encoding, None) as text:
            for line_number, line in enumerate(text, 1):
                if line.translate(_PADDING_AND_ESCAPES) == first_line:
                    return f"Line {line_number:,} of {file.path}"
    return f"A line of {file.path}"
