"""The entries of a pyspark.ml feature vector as columns, which is how a network sees them."""

from collections.abc import Collection, Sequence

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame

from bnspark.errors import DataError, SettingsError, format_unknown_name
from bnspark.prediction.predictor import find_unused_name
from bnspark.settings.definitions import MAX_COLUMNS


def get_column(frame: DataFrame, name: str) -> Column:
    """Return the column `name`, which may contain dots."""
    return frame[f"`{name.replace('`', '``')}`"]


def has_vector(frame: DataFrame, name: str) -> bool:
    return name in frame.columns and isinstance(frame.schema[name].dataType, VectorUDT)


def is_nominal(frame: DataFrame, name: str) -> bool:
    """Return whether the column `name` holds category indices, as from a StringIndexer."""
    return name in frame.columns and frame.schema[name].metadata.get("ml_attr", {}).get("type") == "nominal"


def read_attributes(
    frame: DataFrame, vector_name: str, skipped_names: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return the name of each entry of a vector column, and the names of the nominal entries.

    An entry without an ML attribute is named after its index. One with any of `skipped_names` gets "".
    Raises SettingsError if the column is no vector, and DataError if it has no usable size.
    """
    if vector_name not in frame.columns:
        raise SettingsError(format_unknown_name("`featuresCol` column", vector_name, frame.columns))
    if not has_vector(frame, vector_name):
        raise SettingsError(
            f"The `featuresCol` column '{vector_name}' must hold vectors, as from a VectorAssembler."
        )
    metadata, column = frame.schema[vector_name].metadata.get("ml_attr", {}), get_column(frame, vector_name)
    size = metadata.get("num_attrs")
    if size is None:
        first = frame.where(column.isNotNull()).select(vector_to_array(column)).first()
        size = len(first[0]) if first else 0
    if not 0 < size <= MAX_COLUMNS:
        raise DataError(
            f"The vectors in '{vector_name}' have {size:,} entries, expected 1 to {MAX_COLUMNS:,}."
        )
    groups = metadata.get("attrs", {})
    given = {entry["idx"]: entry.get("name") for entries in groups.values() for entry in entries}
    names: list[str] = []
    for index in range(size):
        name = given.get(index) or f"{vector_name}_{index}"
        names.append("" if name in skipped_names else find_unused_name(name, [*names, *skipped_names]))
    return names, [names[entry["idx"]] for entry in groups.get("nominal", ()) if names[entry["idx"]]]


def expand_vector(
    frame: DataFrame, vector_name: str, names: Sequence[str], retained: Sequence[str]
) -> DataFrame:
    """Return the `retained` columns of `frame`, and a column for each entry whose name is not ""."""
    array_name = find_unused_name("entries", frame.columns)  # Its own column, so that it is computed once.
    frame = frame.withColumn(array_name, vector_to_array(get_column(frame, vector_name)))
    entries = (frame[array_name][index].alias(name) for index, name in enumerate(names) if name)
    return frame.select(*(get_column(frame, name) for name in retained), *entries)
