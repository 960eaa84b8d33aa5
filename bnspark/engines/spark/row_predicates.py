"""Evaluates simple Spark SQL conditions with Arrow, with Spark's results, so that Arrow can decode the rows.

A condition is supported if it combines comparisons of a column and a literal with AND, OR and NOT.
"""

import math
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bnspark.engines.spark.private_api import Expression

# By Spark's names, which include any collation. Arrow compares strings by their bytes.
_COLUMN_TYPES = {
    "string": pa.string(), "boolean": pa.bool_(), "date": pa.date32(),
    "tinyint": pa.int8(), "smallint": pa.int16(), "int": pa.int32(), "bigint": pa.int64(),
    "float": pa.float32(), "double": pa.float64(),
    "timestamp": pa.timestamp("us", "UTC"), "timestamp_ntz": pa.timestamp("us"),
}  # fmt: skip
_CONNECTIVES = {"And": pc.and_kleene, "Or": pc.or_kleene, "Not": pc.invert}
_NULL_TESTS = {"IsNull": pc.is_null, "IsNotNull": pc.is_valid}
_STRING_TESTS = {"StartsWith": pc.starts_with, "EndsWith": pc.ends_with, "Contains": pc.match_substring}
# In Spark, NaN is greater than every number. In Arrow, every comparison with it is false.
_COMPARISONS = {
    "EqualTo": pc.equal,
    "LessThan": pc.less,
    "LessThanOrEqual": pc.less_equal,
    "GreaterThan": lambda values, literal: pc.invert(pc.less_equal(values, literal)),
    "GreaterThanOrEqual": lambda values, literal: pc.invert(pc.less(values, literal)),
}


@dataclass(frozen=True)
class RowPredicate:
    """A connective of `operands`, or a test of the column `field` against `literals`."""

    operator: str  # The name of Spark's expression class.
    operands: tuple["RowPredicate", ...] = ()
    field: pa.Field = None
    literals: tuple[Any, ...] = ()  # A date is a number of days, and a timestamp one of microseconds.

    def list_fields(self) -> list[pa.Field]:
        """Return the columns that the predicate reads, each once."""
        nested = (field for operand in self.operands for field in operand.list_fields())
        return list(dict.fromkeys(nested)) if self.operands else [self.field]

    def evaluate(self, batch: pa.RecordBatch) -> pa.BooleanArray:
        """Return true, false or null for each row of `batch`."""
        if self.operands:
            return _CONNECTIVES[self.operator](*(operand.evaluate(batch) for operand in self.operands))
        column = batch.column(self.field.name)
        if self.operator in _NULL_TESTS:
            return _NULL_TESTS[self.operator](column)
        if isinstance(column, pa.DictionaryArray):
            return self._test_values(column.dictionary).take(column.indices)
        return self._test_values(column)

    def _test_values(self, values: pa.Array) -> pa.BooleanArray:
        if self.operator in _STRING_TESTS:
            return _STRING_TESTS[self.operator](values, self.literals[0])
        if self.operator == "In":
            return pc.if_else(values.is_valid(), pc.is_in(values, pa.array(self.literals, values.type)), None)
        return _COMPARISONS[self.operator](values, pa.scalar(self.literals[0], values.type))

    def can_match(self, schema: pa.Schema, statistics: dict[str, pq.Statistics]) -> bool:
        """Return False if `statistics`, of a row group of `schema`, prove that no row is selected."""
        if self.operands:
            matches = (operand.can_match(schema, statistics) for operand in self.operands)
            return self.operator == "Not" or (all if self.operator == "And" else any)(matches)
        bounds = statistics.get(self.field.name)
        if (
            not (bounds and bounds.has_min_max and self.operator in (*_COMPARISONS, "In"))
            or schema.field(self.field.name).type != self.field.type
            or pa.types.is_floating(self.field.type)  # The bounds omit NaN.
        ):
            return True
        literals = [value.encode() if isinstance(value, str) else value for value in self.literals]
        return any(
            (self.operator.startswith("Greater") or bounds.min_raw <= literal)
            and (self.operator.startswith("Less") or literal <= bounds.max_raw)
            for literal in literals
        )


def convert_condition(condition: Expression) -> RowPredicate | None:
    """Return the predicate that is equivalent to `condition`, or None if there is none."""
    if condition.operator in _CONNECTIVES:
        operands = tuple(filter(None, map(convert_condition, condition.children)))
        return (
            RowPredicate(condition.operator, operands) if len(operands) == len(condition.children) else None
        )
    if condition.operator == "AttributeReference":
        return RowPredicate("EqualTo", (), pa.field(condition.value, pa.bool_()), (True,))
    if condition.operator not in (*_NULL_TESTS, *_STRING_TESTS, *_COMPARISONS, "In"):
        return None
    column, *literals = condition.children
    if column.operator != "AttributeReference" or column.type_name not in _COLUMN_TYPES:
        return None
    data_type = _COLUMN_TYPES[column.type_name]
    if condition.operator == "In" and pa.types.is_floating(data_type):  # Arrow's sets tell -0.0 from 0.0.
        return None
    if not all(_is_plain_literal(literal, column.type_name) for literal in literals):
        return None
    values = tuple(literal.value for literal in literals)
    return RowPredicate(condition.operator, (), pa.field(column.value, data_type), values)


def _is_plain_literal(expression: Expression, type_name: str) -> bool:
    value = expression.value
    return (
        (expression.operator, expression.type_name) == ("Literal", type_name)
        and value is not None
        and not (isinstance(value, float) and math.isnan(value))
        and not (isinstance(value, str) and "\N{REPLACEMENT CHARACTER}" in value)  # It may not be UTF-8.
    )
