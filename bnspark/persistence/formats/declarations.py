"""The unvalidated declarations of a network file. Every format parses into these types."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from bnspark.core.cpds.base import ConditionalDistribution


class NetworkFormatError(Exception):
    """An invalid network file. The reader prefixes the message with the file name."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {problem}" if line else problem)


class NodeType(Enum):
    CHANCE = auto()
    DECISION = auto()
    UTILITY = auto()


@dataclass(frozen=True)
class DeclaredVariable:
    """A variable, and the line of the file that declares it."""

    name: str
    states: tuple[str, ...]
    properties: tuple[str, ...]
    line: int | None = None
    node_type: NodeType = NodeType.CHANCE


class DeclaredRow(NamedTuple):
    """The probabilities for one parent configuration."""

    labels: Sequence[str]  # One state for each parent.
    numbers: Sequence[str]
    line: int | None


@dataclass(frozen=True)
class DeclaredTable:
    """A conditional probability table, as flat `entries` or as `rows`. The numbers are unparsed strings."""

    variable: str
    parents: tuple[str, ...]
    entries: Sequence[str] | None = None  # The complete table, with the last parent varying fastest.
    state_slowest: bool = False  # Whether the child's state varies slowest in `entries`, or fastest.
    rows: Sequence[DeclaredRow] = field(default_factory=list)
    default: Sequence[str] | None = None  # For the rows that are not listed.
    line: int | None = None
    cpd: ConditionalDistribution | None = None  # Instead of the numbers, if the format has syntax for it.


type Declarations = tuple[list[DeclaredVariable], list[DeclaredTable]]
