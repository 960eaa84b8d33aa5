"""Reading and writing a network file in any registered format."""

import gzip
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bnspark.core.diagram import DecisionProblem
from bnspark.core.network import Network
from bnspark.core.result import TabularApproximation
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import DataError, SettingsError
from bnspark.persistence.approximation import SampledApproximations
from bnspark.persistence.formats.base import NetworkFile
from bnspark.persistence.formats.declarations import NetworkFormatError
from bnspark.persistence.formats.decoding import check_encoding, decode_network_file, decompress_content
from bnspark.persistence.formats.registry import GZIP_SUFFIX, get_format_by_suffix

MAX_FILE_BYTES = 1 << 30


def read_network(name: str, content: bytes, encoding: str | None = None) -> Network:
    """Return only the network of `read_network_file`."""
    return read_network_file(name, content, encoding).network


def read_network_file(name: str, content: bytes, encoding: str | None = None) -> NetworkFile:
    """Return the network in `content`, with the column encoding of each variable.

    `encoding` applies to a file that is not UTF-8 and declares no encoding. Raises DataError if the file is
    invalid, and SettingsError if the format or `encoding` is unknown.
    """
    check_encoding(encoding)
    try:
        network_format, text = decode_network_file(
            name, decompress_content(content, MAX_FILE_BYTES), encoding
        )
        return network_format.read(text)
    except NetworkFormatError as error:
        raise DataError(f"Cannot read the network {name}: {error}") from None


def write_network(
    name: str,
    network: Network,
    columns: Sequence[ColumnEncoding] = (),
    approximations: Mapping[int, TabularApproximation] | None = None,
    decision_problem: DecisionProblem | None = None,
) -> bytes:
    """Return the file content for `network`, with the encodings in `columns` as variable properties.

    `approximations` stand in for the CPDs that are too large to expand, and are estimated by default. The
    suffix of `name` selects the format and compression. Raises SettingsError if it is unknown, or if the
    format cannot represent `network`.
    """
    by_name = {column.name: column for column in columns}
    variables = tuple(
        replace(by_name.get(variable, ColumnEncoding(variable)), states=states)
        for variable, states in zip(network.names, network.states, strict=True)
    )
    if approximations is None:
        approximations = SampledApproximations(network, {})
    network_format = get_format_by_suffix(name)
    if decision_problem is not None and not network_format.supports_diagrams:
        raise SettingsError(
            f"{network_format.name} cannot hold decisions and utilities. "
            "Export the diagram as .xmlbif, .xdsl or .net."
        )
    file = NetworkFile(network, variables, approximations, decision_problem=decision_problem)
    content = network_format.write(file).encode()
    return gzip.compress(content, compresslevel=6, mtime=0) if name.lower().endswith(GZIP_SUFFIX) else content
