"""What an influence diagram adds to a network: decisions and utilities.

A decision is a variable of the network, with no parents and a uniform CPD. Its information arcs are stored
here, and so are the utilities, which are not variables.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnspark.core.graph.records import Parents


class Utility(NamedTuple):
    name: str
    parents: tuple[int, ...]
    table: np.ndarray  # float64, with one axis for each parent


@dataclass(frozen=True, eq=False)
class DecisionProblem:
    """The decisions and the utilities over a network. The total utility is the sum of `utilities`."""

    decisions: Mapping[int, tuple[int, ...]]  # For each decision, the variables that are observed before it.
    utilities: tuple[Utility, ...]


def add_information_arcs(parents: Parents, decisions: Mapping[int, tuple[int, ...]]) -> Parents:
    """Return the graph in which the parents of each of `decisions` are the variables that it observes."""
    return tuple(decisions.get(variable, family) for variable, family in enumerate(parents))
