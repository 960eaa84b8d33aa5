"""Evidence and interventions, by variable index."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, isfinite
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from bnspark.errors import DataError

if TYPE_CHECKING:
    from bnspark.core.bin_values import BinValues


class Interval(NamedTuple):
    """The values from `lower` up to, but excluding, `upper`, before they are rounded to any resolution."""

    lower: float
    upper: float

    @classmethod
    def from_bins(cls, boundaries: np.ndarray, likelihood: np.ndarray) -> Self:
        """Return the smallest interval that contains the bins of positive `likelihood`."""
        bounds, bins = [-inf, *boundaries.tolist(), inf], np.flatnonzero(likelihood)
        return cls(bounds[bins[0]], bounds[bins[-1] + 1])

    def compute_bin_levels(self, bin_values: "BinValues") -> np.ndarray:
        """Return P(value < `lower` | bin) and P(value < `upper` | bin), as [2, bin]."""
        bins = np.arange(len(bin_values.edges) + 1)
        return np.array(
            [
                bin_values.compute_cdf(bins, end, inclusive=False)
                if isfinite(end)
                else np.full(len(bins), end > 0)
                for end in self
            ],
            float,
        )


UNBOUNDED = Interval(-inf, inf)


@dataclass(frozen=True)
class Evidence:
    """The conditions of a query. A variable occurs in at most one of the first three mappings.

    Those describe the conditions at the resolution of bins. `values` and `ranges` refine them for engines
    that handle continuous CPDs.
    """

    hard: Mapping[int, int] = field(default_factory=dict)  # The observed state.
    soft: Mapping[int, np.ndarray] = field(default_factory=dict)  # A likelihood for each state, at most 1.
    interventions: Mapping[int, int] = field(default_factory=dict)  # The state set by the do-operator.
    values: Mapping[int, float] = field(default_factory=dict)  # Of variables in `hard` or `interventions`.
    ranges: Mapping[int, Interval] = field(default_factory=dict)  # Of variables in `soft`.

    def get_likelihood(self, variable: int, cardinality: int) -> np.ndarray:
        """Return the likelihood of the variable's hard or soft evidence in each of its states."""
        if variable in self.hard:
            return (np.arange(cardinality) == self.hard[variable]).astype(float)
        return self.soft[variable] if variable in self.soft else np.ones(cardinality)

    def list_unassigned(self, variable_count: int) -> list[int]:
        """Return the variables that have neither hard evidence nor an intervention, in ascending order."""
        assigned = {*self.hard, *self.interventions}
        return [variable for variable in range(variable_count) if variable not in assigned]


class ImpossibleEvidenceError(DataError):
    """The evidence has probability zero, so no posterior is defined."""

    def __init__(self, message: str = "The evidence has probability zero under this model.") -> None:
        super().__init__(message)
