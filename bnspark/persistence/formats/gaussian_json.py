"""Linear Gaussian networks in JSON, the form of pgmpy's `LinearGaussianBayesianNetwork.save`.

    {"nodes": [...], "arcs": [[source, target], ...], "cpds": {node: {
        "coefficients": {"(Intercept)": [number], parent: [number]}, "variance": [number], "parents": [...]}}}

The further key `bnspark` holds the column encodings that do not follow from the network.
"""

import json
import re
from dataclasses import replace
from typing import Any

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.network import list_named_arcs
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import SettingsError, format_unknown_name
from bnspark.persistence.formats.assembly import check_acyclic, reject_duplicates
from bnspark.persistence.formats.base import NetworkFile, NetworkFormat
from bnspark.persistence.formats.declarations import NetworkFormatError
from bnspark.persistence.formats.encoding_property import (
    ENCODING_KEY,
    apply_encoding_record,
    to_encoding_record,
)
from bnspark.persistence.linear_gaussian import (
    LinearEquation,
    build_network,
    derive_encodings,
    extract_equations,
)

_INTERCEPT = "(Intercept)"


class GaussianJsonFormat(NetworkFormat):
    name = "JSON"
    suffixes = (".json",)

    def matches_content(self, text: str) -> bool:
        return re.match(r"\s*+\{", text) is not None and '"cpds"' in text

    def has_syntax_for(self, cpd: ConditionalDistribution) -> bool:
        return True  # `write` rejects a network that has any other CPD.

    def read(self, text: str) -> NetworkFile:
        document = _parse_document(text)
        names = tuple(document["nodes"])
        indices = {name: index for index, name in enumerate(names)}
        for name in document["cpds"]:
            _get_index(indices, name, "'cpds'")
        equations = [_parse_equation(name, document["cpds"].get(name), indices) for name in names]
        check_acyclic(names, tuple(equation.parents for equation in equations))
        arcs = {(names[parent], name) for name in names for parent in equations[indices[name]].parents}
        _check_arcs(document.get("arcs"), arcs)
        try:
            derived = derive_encodings(names, equations)
        except ValueError as error:
            raise NetworkFormatError(str(error)) from None
        columns = tuple(_restore_encoding(column, document.get(ENCODING_KEY, {})) for column in derived)
        return NetworkFile(build_network(columns, equations), columns)

    def write(self, content: NetworkFile) -> str:
        network, names = content.network, content.network.names
        try:
            equations = extract_equations(network)
            if _INTERCEPT in names:
                raise ValueError(f"a variable is named {_INTERCEPT}")
            derived = derive_encodings(names, equations)
        except ValueError as error:
            raise SettingsError(
                f"A .json file holds only a linear Gaussian network, but {str(error).rstrip('.')}. "
                'Export to .bif, or learn from numeric columns with `numeric="gaussian"`.'
            ) from None
        cpds = {
            name: {
                "coefficients": {_INTERCEPT: [equation.intercept]}
                | {
                    names[parent]: [slope]
                    for parent, slope in zip(equation.parents, equation.slopes, strict=True)
                },
                "variance": [equation.variance],
                "parents": [names[parent] for parent in equation.parents],
            }
            for name, equation in zip(names, equations, strict=True)
        }
        document: dict[str, Any] = {"nodes": names, "arcs": sorted(list_named_arcs(network)), "cpds": cpds}
        if records := {
            column.name: to_encoding_record(column, ColumnEncoding(column.name))
            for column, default in zip(content.columns, derived, strict=True)
            if to_encoding_record(column, default)
        }:
            document[ENCODING_KEY] = records
        return json.dumps(document, indent=2) + "\n"


def _parse_document(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NetworkFormatError(f"it is not valid JSON ({error}).") from None
    if not isinstance(document, dict) or not isinstance(document.get("cpds"), dict):
        raise NetworkFormatError("expected a linear Gaussian network, with the keys nodes, arcs and cpds.")
    if not _is_name_list(document.get("nodes")) or not document["nodes"]:
        raise NetworkFormatError("'nodes' must be a non-empty list of names.")
    reject_duplicates("it declares the variable", document["nodes"])
    return document


def _is_name_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _get_index(indices: dict[str, int], name: str, location: str) -> int:
    if name not in indices:
        raise NetworkFormatError(f"in {location}: {format_unknown_name('variable', name, indices)}")
    return indices[name]


def _parse_equation(name: str, entry: Any, indices: dict[str, int]) -> LinearEquation:
    if not isinstance(entry, dict) or not isinstance(coefficients := entry.get("coefficients"), dict):
        raise NetworkFormatError(
            f"'{name}' has no CPD with coefficients. Every node must be linear Gaussian."
        )
    parent_names = entry.get("parents", [key for key in coefficients if key != _INTERCEPT])
    if not _is_name_list(parent_names):
        raise NetworkFormatError(f"the parents of '{name}' must be a list of names.")
    reject_duplicates(f"'{name}' lists the parent", parent_names)
    parents = tuple(_get_index(indices, parent, f"the parents of '{name}'") for parent in parent_names)
    if sorted(coefficients) != sorted([_INTERCEPT, *parent_names]):
        raise NetworkFormatError(f"'{name}' must have one coefficient for {_INTERCEPT} and for each parent.")
    intercept, *slopes = (
        _parse_number(coefficients[key], f"the coefficient '{key}' of '{name}'")
        for key in (_INTERCEPT, *parent_names)
    )
    if (variance := _parse_number(entry.get("variance"), f"the variance of '{name}'")) <= 0:
        raise NetworkFormatError(f"the variance of '{name}' is {variance:g}, expected a positive number.")
    return LinearEquation(parents, intercept, tuple(slopes), variance)


def _parse_number(value: Any, subject: str) -> float:
    """Accept a number, or a list of one as R writes it."""
    number = value[0] if isinstance(value, list) and len(value) == 1 else value
    if type(number) not in (int, float) or not abs(number) < 1e300:
        raise NetworkFormatError(f"{subject} must be one finite number.")
    return float(number)


def _check_arcs(listed: Any, arcs: set[tuple[str, str]]) -> None:
    if listed is None:
        return
    if not isinstance(listed, list) or not all(_is_name_list(arc) and len(arc) == 2 for arc in listed):
        raise NetworkFormatError("'arcs' must be a list of pairs of names.")
    if differences := sorted(arcs.symmetric_difference(map(tuple, listed))):
        source, target = differences[0]
        raise NetworkFormatError(f"'arcs' and the parents in 'cpds' disagree on {source} -> {target}.")


def _restore_encoding(derived: ColumnEncoding, records: Any) -> ColumnEncoding:
    try:
        if derived.name not in records:
            return derived
        column = apply_encoding_record(ColumnEncoding(derived.name), records[derived.name])
        if column.edges and len(column.states) == len(column.edges) + 1:
            return replace(column, name=derived.name)
    except (ValueError, TypeError, OverflowError):
        pass
    raise NetworkFormatError(
        f"the encoding of '{derived.name}' under the key '{ENCODING_KEY}' is invalid. Remove that key."
    )
