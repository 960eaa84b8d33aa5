"""The interface of network file formats."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.diagram import DecisionProblem
from bnspark.core.network import Network
from bnspark.core.result import TabularApproximation
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import SettingsError


@dataclass(frozen=True, eq=False)
class NetworkFile:
    """The content of a network file."""

    network: Network
    columns: tuple[ColumnEncoding, ...]  # One for each variable.
    # The tables that stand in for CPDs that are too large to expand, by variable.
    approximations: Mapping[int, TabularApproximation] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()  # From reading.
    decision_problem: DecisionProblem | None = None  # Of an influence diagram.


class NetworkFormat(ABC):
    """One text format. Compression and decoding are shared by all formats.

    To add a format, subclass this or `TableFormat`, and list an instance in `registry.NETWORK_FORMATS`.
    Import a parser library inside the method that reads, so that detection and writing do not load it.
    """

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]  # In lower case, with the leading dot.
    is_writable: ClassVar[bool] = True  # Whether the format implements `write`.
    supports_diagrams: ClassVar[bool] = False  # Whether `write` stores decisions and utilities.

    @abstractmethod
    def matches_content(self, text: str) -> bool:
        """Return whether `text` starts like a file of this format."""

    @abstractmethod
    def read(self, text: str) -> NetworkFile:
        """Return the content of `text`. Raises NetworkFormatError if it is invalid."""

    def write(self, content: NetworkFile) -> str:
        """Return the file text of `content`. Raises SettingsError if the format cannot represent it."""
        raise SettingsError(f"{self.name} files are only read. Export the network as .net or .xdsl.")

    def has_syntax_for(self, cpd: ConditionalDistribution) -> bool:
        """Return whether the format represents `cpd` without expanding it to a table."""
        return False
