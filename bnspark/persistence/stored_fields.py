"""The stored name and Arrow type of every record field.

The names are part of the file format and never change. A renamed field changes only its `attribute` here.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

# "variable" is an index into the network's names in memory, and the name itself in a file.
type StoredType = Literal[
    "string", "float", "integer", "boolean", "strings", "floats", "variable", "variables"
]


class StoredField(NamedTuple):
    name: str  # The Parquet column or JSON key.
    attribute: str  # The attribute of the record in memory.
    data_type: StoredType


_ENDPOINT_FIELDS = (StoredField("source", "source", "variable"), StoredField("target", "target", "variable"))
_FREQUENCY_FIELDS = (
    StoredField("link_frequency", "link_frequency", "float"),
    StoredField("direction_frequency", "direction_frequency", "float"),
    StoredField("reverse_frequency", "reverse_frequency", "float"),
)
ARC_FIELDS = (
    *_ENDPOINT_FIELDS,
    StoredField("compelled", "compelled", "boolean"),
    StoredField("strength", "strength", "float"),
    *_FREQUENCY_FIELDS,
)
ABSENT_LINK_FIELDS = (*_ENDPOINT_FIELDS, *_FREQUENCY_FIELDS)
ARC_PROBABILITY_FIELDS = (
    *_ENDPOINT_FIELDS,
    StoredField("probability", "probability", "float"),
    StoredField("standard_error", "standard_error", "float"),
)
INDEPENDENCE_FIELDS = (
    StoredField("x", "x", "variable"),
    StoredField("y", "y", "variable"),
    StoredField("separating_set", "separating_set", "variables"),
    StoredField("information", "information", "float"),
    StoredField("statistic", "statistic", "float"),
    StoredField("degrees_of_freedom", "degrees_of_freedom", "integer"),
    StoredField("p_value", "p_value", "float"),
)
TRACE_FIELDS = (
    StoredField("stage", "stage", "string"),
    StoredField("arcs", "arcs", "integer"),
    StoredField("description_length", "description_length", "float"),
    StoredField("tables", "tables", "integer"),
    StoredField("passes", "passes", "integer"),
    StoredField("seconds", "seconds", "float"),
    StoredField("note", "note", "string"),
)
# Both variables.parquet and the `bnspark` property of network files use these names.
ENCODING_FIELDS = (
    StoredField("name", "name", "string"),
    StoredField("states", "states", "strings"),
    StoredField("treatment", "treatment", "string"),
    StoredField("reason", "reason", "string"),
    StoredField("edges", "edges", "floats"),
    StoredField("pooled", "infrequent_values", "strings"),
    StoredField("pool_state", "infrequent_state", "integer"),
    StoredField("gap_state", "missing_state", "integer"),
    StoredField("null_values", "null_values", "strings"),
    StoredField("decimal", "decimal", "string"),
    StoredField("source_type", "source_type", "string"),
    StoredField("verbatim", "verbatim", "boolean"),
    StoredField("default_markers", "default_markers", "boolean"),
    StoredField("encoding_version", "encoding_version", "integer"),
    StoredField("bin_quantiles", "bin_quantiles", "floats"),
    StoredField("is_continuous", "is_continuous", "boolean"),
    StoredField("resolution", "resolution", "float"),
    StoredField("segment_knots", "segment_knots", "floats"),
    StoredField("segment_weights", "segment_weights", "floats"),
    StoredField("point_values", "point_values", "floats"),
    StoredField("point_weights", "point_weights", "floats"),
    StoredField("pooled_counts", "infrequent_counts", "floats"),
    StoredField("is_csv", "is_csv", "boolean"),
    StoredField("source_column", "source_column", "string"),
    StoredField("calendar_part", "calendar_part", "string"),
    StoredField("date_order", "date_order", "string"),
    StoredField("calendar_constants", "calendar_constants", "floats"),
    StoredField("lag", "lag", "integer"),
    StoredField("current_variable", "current_variable", "string"),
)


def to_stored_values(record: object, fields: Sequence[StoredField]) -> dict[str, Any]:
    """Return the attributes of `record`, keyed by stored name."""
    return {field.name: getattr(record, field.attribute) for field in fields}


def from_stored_values(row: Mapping[str, Any], fields: Sequence[StoredField]) -> dict[str, Any]:
    """Return the values of `row`, keyed by attribute, with lists converted to tuples.

    Fields that an older file lacks are omitted, so they keep their defaults. Unknown keys are ignored.
    """
    values = {field.attribute: row[field.name] for field in fields if field.name in row}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
