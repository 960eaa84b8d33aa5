"""The result of fitting one kind of CPD to one variable."""

from dataclasses import dataclass, field

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.sufficient_statistics import FamilyStatistics


@dataclass(frozen=True, eq=False)
class FittedFamily:
    """A candidate for a variable's parents and CPD.

    `saving` makes candidates of any kind and resolution comparable. It is the description length of the
    variable without parents, minus that under `cpd` with its parameters, in bits. It excludes the cost of
    naming the parents.
    """

    parents: tuple[int, ...]  # Ascending.
    cpd: ConditionalDistribution
    saving: float
    strengths: tuple[float, ...] = ()  # The bits due to each parent. Empty if the structure search has them.
    statistics: FamilyStatistics = field(default_factory=dict)  # What `cpd` was fitted to.
