"""The in-memory result of a learning run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnspark.core.diagram import DecisionProblem
from bnspark.core.dynamics import Dynamics
from bnspark.core.graph.records import (
    AbsentLink,
    Arc,
    ArcProbability,
    Discrepancy,
    Independence,
    Parents,
    TraceStage,
)
from bnspark.core.missingness import MissingnessMechanism
from bnspark.core.network import Network
from bnspark.core.sufficient_statistics import FamilyStatistics
from bnspark.core.variables import ColumnEncoding


class TabularApproximation(NamedTuple):
    """A small table that stands in for a CPD that does not expand within `max_cells`."""

    parents: tuple[int, ...]  # A subset of the variable's parents, in the same order.
    table: np.ndarray


@dataclass(frozen=True, eq=False)
class Result:
    """A network with its metadata. A network file provides only `network`, `columns` and `arcs`."""

    network: Network
    columns: tuple[
        ColumnEncoding, ...
    ]  # One for each input column, in the input's order, then the latent variables.
    arcs: tuple[Arc, ...]
    counts: tuple[np.ndarray, ...] | None = None  # int64, shaped like the tables of `tabular_network`
    independences: Sequence[Independence] = ()
    absent_links: tuple[AbsentLink, ...] = ()
    arc_probabilities: tuple[ArcProbability, ...] | None = None  # With `posterior_samples`.
    trace: tuple[TraceStage, ...] = ()
    missingness: tuple[MissingnessMechanism, ...] = ()  # For the variables that had unknown values.
    approximations: Mapping[int, TabularApproximation] = field(default_factory=dict)  # By variable.
    # The model check: the pairs that the network misrepresents, largest first. None if it was not checked.
    discrepancies: tuple[Discrepancy, ...] | None = None
    # For each variable but the target, int64 [its state, the target's state] of the rows that hold both.
    target_counts: Mapping[int, np.ndarray] = field(default_factory=dict)
    # The time axis of a dynamic network, whose `arcs` are only those into the current step.
    dynamics: Dynamics | None = None
    # By variable, what `update` needs beyond `counts`. See core/sufficient_statistics.py.
    statistics: Mapping[int, FamilyStatistics] = field(default_factory=dict)
    # JSON values: rows, engine, passes, tables, score, description_length, cut_short, input,
    # settings, versions, notes (a list of sentences) and holdout (the evaluation, or None).
    manifest: dict[str, Any] = field(default_factory=dict)
    source_uri: str | None = None  # Where the model was loaded from. No output may replace it.
    decision_problem: DecisionProblem | None = None  # The decisions and utilities of an influence diagram.

    @property
    def table_parents(self) -> Parents:
        """The parents of each variable in `tabular_network`, which are the leading axes of `counts`."""
        return tuple(
            self.approximations[child].parents if child in self.approximations else family
            for child, family in enumerate(self.network.parents)
        )

    @cached_property
    def tabular_network(self) -> Network:
        """The network with every CPD as a table: exact, except for the variables in `approximations`."""
        network = self.network
        tables = (
            self.approximations[child].table if child in self.approximations else cpd.to_table()
            for child, cpd in enumerate(network.cpds)
        )
        return Network.from_tables(network.names, network.states, self.table_parents, tables)

    @property
    def variables(self) -> tuple[ColumnEncoding, ...]:
        """The columns that are in the network, in the network's order."""
        by_name = {column.name: column for column in self.columns}
        return tuple(by_name[name] for name in self.network.names)
