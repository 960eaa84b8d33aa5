"""The properties of a variable whose CPD is not a table.

`bnspark_cpd` holds the exact CPD, and a checksum of the table that other tools read. If the table has been
edited, it takes precedence. `bnspark_approximation` tells a reader that the table is not exact.
"""

import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.registry import restore_cpd
from bnspark.core.variables import ColumnEncoding
from bnspark.persistence.formats.declarations import DeclaredVariable
from bnspark.persistence.formats.properties import (
    create_property_error,
    decode_record,
    encode_record,
    find_property,
)

APPROXIMATION_KEY = "bnspark_approximation"
_CPD_KEY = "bnspark_cpd"
_FLOAT_TYPE = "<f8"


def format_cpd_properties(
    cpd: ConditionalDistribution, parent_names: Sequence[str], table: np.ndarray, is_approximate: bool
) -> dict[str, str]:
    """Return the properties of a variable with `cpd`, for which the file declares `table`."""
    record = {
        "kind": cpd.kind,
        "parents": parent_names,
        "checksum": _compute_checksum(table),
        "arrays": {name: _encode_array(array) for name, array in cpd.to_arrays().items()},
    }
    notice = f"tabular approximation over {table.ndim - 1} of {len(parent_names)} parents"
    return ({APPROXIMATION_KEY: notice} if is_approximate else {}) | {_CPD_KEY: encode_record(record)}


def restore_exact_cpd(
    variable: DeclaredVariable,
    table_parents: Sequence[int],
    cells: np.ndarray,
    indices: Mapping[str, int],
    columns: Sequence[ColumnEncoding],
) -> tuple[tuple[int, ...], ConditionalDistribution] | None:
    """Return the parents and the CPD in the property of `variable`, whose declared table has `cells`.

    `indices` maps the declared names to variables. Returns None if there is no such property or if the table
    was edited. Raises NetworkFormatError if the property is invalid.
    """
    if (value := find_property(variable, _CPD_KEY)) is None:
        return None
    try:
        record = decode_record(value)
        if record["checksum"] != _compute_checksum(cells):
            return None
        parents = tuple(indices[name] for name in record["parents"])
        is_subsequence = [parent for parent in parents if parent in table_parents] == list(table_parents)
        if len(set(parents)) == len(parents) and is_subsequence:
            shape = tuple(len(columns[member].states) for member in (*parents, indices[variable.name]))
            arrays = {name: _decode_array(array) for name, array in record["arrays"].items()}
            return parents, restore_cpd(variable.name, record["kind"], shape, arrays)
    except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
        pass
    raise create_property_error(variable, _CPD_KEY, "the table")


def _compute_checksum(table: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(table + 0.0, _FLOAT_TYPE).data)  # Adding zero turns -0.0 into 0.0.


def _encode_array(array: np.ndarray) -> Any:
    """Return floats in Base64, which is exact and half as long as decimals, and integers as a list."""
    if array.dtype.kind == "f":
        return urlsafe_b64encode(array.astype(_FLOAT_TYPE).tobytes()).decode()
    return array.tolist()


def _decode_array(value: Any) -> np.ndarray:
    if isinstance(value, str):
        return np.frombuffer(urlsafe_b64decode(value), _FLOAT_TYPE).astype(np.float64)
    return np.array(value, np.int64).ravel()
