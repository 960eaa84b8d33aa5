"""Fractional weights, as of a survey. They say how much a row counts relative to the others.

They are scaled so that they add up to Kish's effective sample size, (Σ w)² / Σ w². An unweighted table of
that many rows would be as informative, so scores and tests keep their meaning at any scale of the weights.
"""

import math
import operator
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np
import pyarrow as pa

from bnspark.core.execution import Chunk, InputTable
from bnspark.preprocessing.parsing.weights import SamplingWeightColumn, read_weights

_MANTISSA_BITS = 16  # Of the sums here. They only set the scale.
# The mean weight gets as many bits, within this range, as keep the total within _TOTAL_BITS.
_WEIGHT_BITS, _TOTAL_BITS = (8, 20), 36

type _Sums = Counter[str | tuple[int, int]]  # Row counts by name, and Σ mantissa^power by (power, exponent).


def resolve_weight_column(table: InputTable, name: str | None, decimal: str | None) -> str | None:
    """Return `name`, as a `SamplingWeightColumn` if a weight is fractional.

    Unless the column's type is an integer type, this scans it. Raises DataError for an invalid weight.
    """
    if name is None or name not in table.schema.names or pa.types.is_integer(table.schema.field(name).type):
        return name
    sums = table.aggregate_chunks(
        [name], partial(_sum_weights, name, decimal), operator.add, "sum the weights"
    )
    if not sums["fractional"]:
        return name
    total, squares = (
        sum(
            count * Fraction(2) ** (power * key[1])
            for key, count in sums.items()
            if isinstance(key, tuple) and key[0] == power
        )
        for power in (1, 2)
    )
    mean_bits = min(max(_TOTAL_BITS - sums["rows"].bit_length(), _WEIGHT_BITS[0]), _WEIGHT_BITS[1])
    exponent = mean_bits - math.frexp(total / sums["rows"])[1]
    return SamplingWeightColumn.from_scale(name, exponent, float(squares / total * Fraction(2) ** exponent))


def _sum_weights(name: str, decimal: str | None, chunks: Iterator[Chunk]) -> _Sums:
    """The sums are exact integers, so they do not depend on the partitioning."""
    sums: _Sums = Counter()
    for chunk in chunks:
        weights = read_weights(name, chunk.batch.column(0), decimal)
        fractions, exponents = np.frexp(weights[weights > 0])
        mantissas = np.rint(np.ldexp(fractions, _MANTISSA_BITS)).astype(np.int64)
        sums.update({"rows": len(mantissas), "fractional": int((weights != np.floor(weights)).sum())})
        for exponent in np.unique(exponents).tolist():
            for power in (1, 2):
                sums[power, exponent - _MANTISSA_BITS] += int(
                    (mantissas[exponents == exponent] ** power).sum()
                )
    return sums
