"""A variable with its parents and its CPD, evaluated on rows that hold states and values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.transformed_normal import TransformedNormal
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.row_families import FamilyScorer
from bnspark.inference.row_inference import UNSEEN_PROBABILITY
from bnspark.inference.row_solver import EncodedRows
from bnspark.inference.value_sampling import SampledRows


@dataclass(frozen=True, eq=False)
class Family:
    child: int
    parents: tuple[int, ...]
    cpd: ConditionalDistribution
    column: ColumnEncoding  # Of the child.

    @property
    def variables(self) -> tuple[int, ...]:
        return (*self.parents, self.child)

    @property
    def gaussian(self) -> GaussianCPD | None:
        """The CPD if it describes the child's value, and otherwise None."""
        return self.cpd if isinstance(self.cpd, GaussianCPD) and self.column.is_continuous else None

    def get_parent_states(self, rows: SampledRows) -> list[np.ndarray]:
        return [rows.states[parent] for parent in self.parents]

    def condition_on_parents(self, rows: SampledRows) -> TransformedNormal:
        """Return the distribution of a Gaussian child in each row. Every parent must have a state."""
        assert self.gaussian is not None
        values = list(map(rows.values.get, self.parents))
        return self.gaussian.condition_on(self.get_parent_states(rows), values)

    def compute_probabilities(self, rows: SampledRows) -> np.ndarray:
        """Return the probability of the child's state in each row. Every member must have a state."""
        return self._scorer.compute_probabilities(self.get_parent_states(rows), rows.states[self.child])

    def compute_log_likelihoods(self, rows: SampledRows) -> np.ndarray:
        """Return the finite log-probability of the child's state, or the log-density of its value."""
        if self.gaussian is None:
            return np.log(np.maximum(self.compute_probabilities(rows), UNSEEN_PROBABILITY))
        return np.nan_to_num(self.condition_on_parents(rows).compute_log_density(rows.values[self.child]))

    @cached_property
    def _scorer(self) -> FamilyScorer:
        return FamilyScorer(self.cpd)


def list_families(network: Network, columns: Sequence[ColumnEncoding]) -> list[Family]:
    """Return the family of each variable of `network`."""
    return list(map(Family, range(len(columns)), network.parents, network.cpds, columns))


def index_values(rows: EncodedRows, numeric_variables: Sequence[int]) -> SampledRows:
    """Return a view of `rows` whose values are indexed by variable. Unknown states stay negative."""
    return SampledRows(rows.codes, dict(zip(numeric_variables, rows.values, strict=True)))


def select_rows(rows: SampledRows, indices: np.ndarray | slice) -> SampledRows:
    """Return the rows at `indices`, which are integers or a slice."""
    states = rows.states[:, indices] if isinstance(indices, slice) else rows.states.take(indices, axis=1)
    return SampledRows(states, {variable: values[indices] for variable, values in rows.values.items()})
