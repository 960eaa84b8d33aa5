"""The reader of Weka's ARFF files, with dense or sparse rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import pyarrow as pa
import pyarrow.compute as pc

from bnspark.errors import DataError
from bnspark.sources.files import FileLayout, FileReader, FileSplit
from bnspark.sources.listing import DataFile
from bnspark.sources.schemas import check_names
from bnspark.sources.text.arff_header import (
    QUOTED,
    Attribute,
    read_attributes,
    split_on_whitespace,
    split_values,
    strip_comment,
    unquote_value,
)
from bnspark.sources.text.lines import open_text
from bnspark.sources.text.strings import normalize_strings

_BATCH_CELLS = 1 << 20
_MAX_EXACT_INTEGER = 2**53
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)$"
_SPARSE_ENTRY = re.compile(rf"\s*+([0-9]{{1,9}})\s++({QUOTED}|[^,]++)\s*+(?:,|$)")
_WEIGHT = re.compile(r"(?<=.)\{\s*([-+.\deE]+)\s*\}$")


@dataclass(frozen=True)
class ArffReader(FileReader):
    encoding: str

    def inspect(self, file: DataFile, content: pa.NativeFile) -> FileLayout:
        """Reads every row, because ARFF does not distinguish integers from other numbers."""
        fractional_names, cell_count = set(), 0
        for batch in self._read_batches(file, content):
            cell_count += batch.num_rows * batch.num_columns
            numeric_names = [field.name for field in batch.schema if field.type == pa.float64()]
            fractional_names |= {name for name in numeric_names if not _has_only_integers(batch[name])}
        integer_names = set(numeric_names) - fractional_names
        fields = [
            field.with_type(pa.int64()) if field.name in integer_names else field for field in batch.schema
        ]
        return FileLayout(pa.schema(fields), [FileSplit(file, cell_count)])

    def read(self, split: FileSplit, content: pa.NativeFile, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        return (batch for batch in self._read_batches(split.file, content) if batch.num_rows)

    def _read_batches(self, file: DataFile, content: pa.NativeFile) -> Iterator[pa.RecordBatch]:
        """Yield an empty batch, which has the schema, and then the rows."""
        with open_text(file, content, self.encoding, None) as text:
            lines = enumerate(text, 1)
            attributes = read_attributes(lines, file.path)
            schema = pa.schema([attribute.field for attribute in attributes])
            check_names(schema.names, f"The header of {file.path}")
            yield pa.RecordBatch.from_pylist([], schema)
            defaults = [attribute.sparse_default for attribute in attributes]
            rows = ((number, row) for number, line in lines if (row := strip_comment(line)))
            for block in batched(rows, _BATCH_CELLS // len(attributes) + 1, strict=False):
                line_numbers = [number for number, _ in block]
                cells = zip(
                    *(_parse_row(row, defaults, number, file.path) for number, row in block), strict=True
                )
                columns = [
                    _convert_column(texts, attribute, line_numbers, file.path)
                    for texts, attribute in zip(cells, attributes, strict=True)
                ]
                yield pa.RecordBatch.from_arrays(columns, schema=schema)


def _has_only_integers(numbers: pa.Array) -> bool:
    is_integer = pc.and_(
        pc.equal(pc.trunc(numbers), numbers), pc.less(pc.abs(numbers), float(_MAX_EXACT_INTEGER))
    )
    return not is_integer.false_count


def _parse_row(text: str, defaults: Sequence[str], line_number: int, path: str) -> list[str]:
    if text.endswith("}") and (weight := _WEIGHT.search(text)):
        if not re.fullmatch(r"1(\.0*)?", weight[1]):
            raise DataError(
                f"Line {line_number:,} of {path} has an instance weight. "
                "Store the weights in a numeric attribute, and name it in `weight`."
            )
        text = text[: weight.start()].rstrip().removesuffix(",").rstrip()
    if text.startswith("{"):
        return _parse_sparse_row(text, defaults, f"Line {line_number:,} of {path}")
    if len(values := split_values(text)) == len(defaults):
        return values
    if len(separated := split_on_whitespace(text)) == len(defaults) and ",," not in text:
        return separated
    raise DataError(
        f"Line {line_number:,} of {path} has {len(values)} value{'s' * (len(values) != 1)}, "
        f"expected {len(defaults)}."
    )


def _parse_sparse_row(text: str, defaults: Sequence[str], location: str) -> list[str]:
    values, entries = list(defaults), text[1:-1]
    if not text.endswith("}") or _SPARSE_ENTRY.sub("", entries).strip():
        raise DataError(f"{location} is not a sparse row of the form {{INDEX VALUE, ...}}.")
    for index, value in _SPARSE_ENTRY.findall(entries):
        if int(index) >= len(values):
            raise DataError(f"{location} has the index {index}, expected 0 to {len(values) - 1}.")
        values[int(index)] = unquote_value(value)
    return values


def _convert_column(
    texts: Sequence[str], attribute: Attribute, line_numbers: Sequence[int], path: str
) -> pa.Array:
    """Return `texts` in the type of `attribute`. Raises DataError for a value that it does not allow."""
    strings = normalize_strings(pa.array(texts, pa.string()))
    column = strings = pc.if_else(pc.equal(strings, "?"), None, strings)
    data_type, expected = attribute.field.type, "one of its declared values"
    if attribute.categories:
        column = pc.if_else(pc.is_in(strings, pa.array(attribute.categories)), strings, None)
    elif attribute.date_format:
        import pandas as pd

        times = pd.to_datetime(strings.to_pandas(), format=attribute.date_format, errors="coerce", utc=True)
        column, expected = pa.array(times).cast(data_type, safe=False), "a date in its declared format"
    elif data_type == pa.float64():
        column = pc.if_else(pc.match_substring_regex(strings, _NUMBER), strings, None).cast(data_type)
        expected = "a number"
    if column.null_count > strings.null_count:
        row_index = pc.index(pc.and_(column.is_null(), strings.is_valid()), True).as_py()
        raise DataError(
            f"Line {line_numbers[row_index]:,} of {path} has a value of '{attribute.field.name}' "
            f"that is not {expected}."
        )
    return column
