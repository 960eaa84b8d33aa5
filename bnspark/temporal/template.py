"""A dynamic network as the families that each step of a series repeats."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.base import ConditionalDistribution, ParentStates, StateSampler, compute_log
from bnspark.core.cpds.continuous import ContinuousDistribution, LinearGaussianForm, ParentValues
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.dynamics import Dynamics, find_current_variables
from bnspark.core.graph.dag import sort_topologically
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.errors import SettingsError, format_unknown_name
from bnspark.inference.ancestral_sampling import create_state_sampler

MAX_HOLE_CELLS = 2_000  # After a longer hole, a series starts again from the initial network.
_MAX_TABLE_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Family:
    """A CPD, with each parent as a variable and the number of steps by which it precedes the child."""

    variable: int
    column: ColumnEncoding
    parents: tuple[tuple[int, int], ...]
    cpd: ConditionalDistribution
    rank: int  # In a topological order of the families of one step.
    is_copy: bool = False  # Whether it repeats the previous state of a static variable.

    @property
    def density(self) -> ContinuousDistribution | None:
        """The CPD, if it is a distribution of the value and not only of the bin."""
        return self.cpd if isinstance(self.cpd, ContinuousDistribution) else None

    @cached_property
    def linear_form(self) -> LinearGaussianForm | None:
        return self.density.to_linear_form() if self.density else None

    @cached_property
    def discrete_cpd(self) -> ConditionalDistribution:
        """The CPD over states, as a table if that is small. A lookup is much faster than a sum of terms."""
        return TabularCPD(self.cpd.to_table()) if prod(self.cpd.shape) <= _MAX_TABLE_CELLS else self.cpd

    @cached_property
    def state_sampler(self) -> StateSampler:
        return create_state_sampler(self.discrete_cpd)

    def compute_log_likelihood(
        self, parent_states: ParentStates, parent_values: ParentValues, states: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the log-probability of `states`, or for a continuous column the log-density of `values`."""
        if self.is_copy:
            return np.zeros(states.shape)
        if self.density:
            return self.density.condition_on(parent_states, parent_values).compute_log_density(values)
        if isinstance(self.discrete_cpd, TabularCPD):
            probabilities = self.discrete_cpd.table[(*parent_states, states)]
        else:
            shape = np.broadcast_shapes(states.shape, *map(np.shape, parent_states))
            table = np.broadcast_to(
                self.cpd.compute_probabilities(parent_states), (*shape, self.cpd.shape[-1])
            )
            probabilities = np.take_along_axis(table, np.broadcast_to(states, shape)[..., None], -1)[..., 0]
        if not self.column.is_continuous:
            return compute_log(probabilities)
        within_bin = get_bin_values(self.column).compute_log_densities(values)
        return compute_log(probabilities) + np.nan_to_num(within_bin)


class Template:
    """The variables of one step, and their families at each age: the number of earlier steps in the series.

    The lagged copies give the families of the first `max_lag` steps. A static variable has its own CPD at age
    0 and is copied from then on, so that every parent is at most `max_lag` steps away.
    """

    def __init__(self, result: Result) -> None:
        self.dynamics = get_dynamics(result)
        network, columns = result.network, result.variables
        self.max_lag = self.dynamics.max_lag
        current_indices = [index for index, column in enumerate(columns) if not column.lag]
        self.variables = tuple(columns[index] for index in current_indices)
        self.names = [column.name for column in self.variables]
        self.is_static = np.isin(self.names, self.dynamics.static_variables)
        variables = [current_indices.index(current) for current in find_current_variables(columns)]
        ranks = np.argsort(sort_topologically(network.parents)).tolist()
        self.families: list[Family] = []
        self.family_indices = np.zeros((self.max_lag + 1, len(self.variables)), np.intp)  # [age, variable]
        for index, (variable, column) in enumerate(zip(variables, columns, strict=True)):
            parents = tuple(
                (variables[parent], max(columns[parent].lag - column.lag, 0))
                for parent in network.parents[index]
            )
            family = Family(variable, self.variables[variable], parents, network.cpds[index], ranks[index])
            if self.is_static[variable]:
                self._add_family(family, 0)
                identity = TabularCPD(np.eye(len(column.states)))
                copy = Family(variable, column, ((variable, 1),), identity, family.rank, is_copy=True)
                self._add_family(copy, slice(1, None))
            else:
                self._add_family(family, self.max_lag - column.lag)

    def get_variable(self, name: str) -> int:
        """Return the index of a variable of the current step. Raises SettingsError for any other name."""
        if name not in self.names:
            raise SettingsError(format_unknown_name("target", name, self.names))
        return self.names.index(name)

    def _add_family(self, family: Family, ages: int | slice) -> None:
        self.family_indices[ages, family.variable] = len(self.families)
        self.families.append(family)


def get_dynamics(result: Result) -> Dynamics:
    """Return the time axis of `result`. Raises SettingsError if it has none."""
    if result.dynamics is None:
        raise SettingsError(
            "This model is not a dynamic network. Learn one from readings with `time_column`."
        )
    return result.dynamics


def group_indices(keys: np.ndarray) -> Sequence[np.ndarray]:
    """Return the indices of each distinct integer in `keys`, in ascending order of both."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
