"""Networks that are written in code: `build`, and the CPDs that it and `Model.with_cpd` take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.graph.dag import find_cycle
from bnspark.core.graph.records import Parents
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding, Treatment
from bnspark.errors import SettingsError, format_unknown_name
from bnspark.persistence.gaussian_bins import create_gaussian_cpd, fit_bins
from bnspark.persistence.loading import create_result

if TYPE_CHECKING:
    from bnspark.api.model import Model

# An array with a leading axis for each parent, or a mapping from each parent state, or tuple of them.
type ByParentStates = ArrayLike | Mapping[Any, Any]

_SUM_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class TableCPD:
    """A conditional probability table.

    Args:
        states: The labels of the variable's states.
        probabilities: For each joint state of `parents`, the probability of each of `states`. It is an array
            with an axis for each parent and then one for `states`, or a dict whose keys are states of the one
            parent, or tuples with a state of each.
        parents: The names of the parents.
    """

    states: Sequence[Any]
    probabilities: ByParentStates
    parents: Sequence[str] | str = ()


@dataclass(frozen=True, eq=False)
class LinearGaussianCPD:
    """value ~ Normal(intercept + Σ slope × parent, deviation²).

    Args:
        intercept: The mean if every continuous parent is 0.
        slopes: The coefficient of each continuous parent, by name.
        deviation: The standard deviation of the noise.
        parents: The names of the discrete parents. The intercept, each slope and the deviation are numbers,
            or have an entry for each joint state of these, as `TableCPD.probabilities` does.
    """

    intercept: ByParentStates = 0.0
    slopes: Mapping[str, ByParentStates] = field(default_factory=dict)
    deviation: ByParentStates = 1.0
    parents: Sequence[str] | str = ()


def build(cpds: Mapping[str, TableCPD | LinearGaussianCPD]) -> "Model":
    """Build a model from a CPD for each variable. The parents in the CPDs define the graph.

    Args:
        cpds: The CPDs by the name of their variable, in any order.

    Returns:
        The model. It has no counts, like one from a network file.

    Raises:
        SettingsError: A parent is unknown, the arcs form a cycle, or a CPD is invalid.
    """
    from bnspark.api.model import Model

    if not isinstance(cpds, Mapping) or not cpds:
        raise SettingsError("`cpds` must be a dict with a CPD for each variable's name, and at least one.")
    columns = tuple(_create_column(str(name), cpd) for name, cpd in cpds.items())
    parents, distributions = zip(
        *(convert_cpd(cpd, child, columns) for child, cpd in enumerate(cpds.values())), strict=True
    )
    names = tuple(column.name for column in columns)
    check_acyclic(names, parents)
    for name, cpd in zip(names, cpds.values(), strict=True):
        for parent in _list_names(cpd.parents):
            if columns[names.index(parent)].edges:
                raise SettingsError(
                    f"`parents` of '{name}' names the continuous variable '{parent}', which only the "
                    "`slopes` of a LinearGaussianCPD may do."
                )
    network = Network(names, tuple(column.states for column in columns), parents, distributions)
    return Model(fit_bins(create_result(network, columns)))


def convert_cpd(
    cpd: TableCPD | LinearGaussianCPD, child: int, columns: Sequence[ColumnEncoding]
) -> tuple[tuple[int, ...], ConditionalDistribution]:
    """Return the parents and the distribution of `cpd`. Raises SettingsError if it does not fit `columns`."""
    column, indices = columns[child], {column.name: index for index, column in enumerate(columns)}
    _check_type(column.name, cpd)
    discrete_names = _list_names(cpd.parents)
    names = [*discrete_names, *_list_names(cpd.slopes if isinstance(cpd, LinearGaussianCPD) else ())]
    for name in names:
        if name not in indices:
            raise SettingsError(
                f"In the CPD of '{column.name}': {format_unknown_name('parent', name, indices)}"
            )
        if names.count(name) > 1:
            raise SettingsError(f"The CPD of '{column.name}' names the parent '{name}' twice.")
    family = [columns[indices[name]] for name in names]
    distribution = (
        _convert_table(cpd, column, family)
        if isinstance(cpd, TableCPD)
        else _convert_gaussian(cpd, column, family, len(discrete_names))
    )
    return tuple(map(indices.__getitem__, names)), distribution


def check_acyclic(names: Sequence[str], parents: Parents) -> None:
    """Raise SettingsError if the graph has a directed cycle."""
    if cycle := find_cycle(parents):
        path = " -> ".join(names[member] for member in [*dict.fromkeys(cycle), cycle[0]])
        raise SettingsError(f"The arcs form a cycle: {path}.")


def _check_type(name: str, cpd: object) -> None:
    if not isinstance(cpd, TableCPD | LinearGaussianCPD):
        raise SettingsError(
            f"The CPD of '{name}' must be a bnspark.TableCPD or a bnspark.LinearGaussianCPD, "
            f"not a {type(cpd).__name__}."
        )


def _create_column(name: str, cpd: TableCPD | LinearGaussianCPD) -> ColumnEncoding:
    """A continuous variable gets two provisional bins, which `fit_bins` replaces."""
    _check_type(name, cpd)
    if isinstance(cpd, LinearGaussianCPD):
        return ColumnEncoding(name, ("<0", ">=0"), Treatment.BINNED, edges=(0.0,), is_continuous=True)
    labels = tuple(map(_format_label, cpd.states))
    if isinstance(cpd.states, str) or not labels or len(set(labels)) < len(labels):
        raise SettingsError(f"`states` of '{name}' must be a list of distinct labels, not {cpd.states!r}.")
    source_type = {"b": "bool", "i": "int64"}.get(np.array(list(cpd.states)).dtype.kind, "string")
    return ColumnEncoding(name, labels, source_type=source_type)


def _list_names(names: Sequence[str] | Mapping[str, Any] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _format_label(state: object) -> str:
    return str(state).lower() if isinstance(state, bool | np.bool_) else str(state)


def _convert_table(cpd: TableCPD, column: ColumnEncoding, parents: Sequence[ColumnEncoding]) -> TabularCPD:
    labels, subject = list(map(_format_label, cpd.states)), f"`probabilities` of '{column.name}'"
    if sorted(labels) != sorted(column.states):
        raise SettingsError(f"`states` of '{column.name}' must be its states in the model, `Model.states`.")
    table = _read_array(subject, cpd.probabilities, parents, (len(labels),))
    totals = table.sum(axis=-1, keepdims=True)
    if (table < 0).any():
        raise SettingsError(f"{subject} must not be negative.")
    if (errors := abs(totals - 1)).max() > _SUM_TOLERANCE:
        raise SettingsError(
            f"{subject} must sum to 1 along the last axis, which is that of `states`, but one sum is "
            f"{totals.flat[errors.argmax()]:g}."
        )
    return TabularCPD(np.ascontiguousarray((table / totals)[..., list(map(labels.index, column.states))]))


def _convert_gaussian(
    cpd: LinearGaussianCPD, column: ColumnEncoding, parents: Sequence[ColumnEncoding], discrete_count: int
) -> GaussianCPD:
    for member in (column, *parents[discrete_count:]):
        if not member.is_measurement:
            raise SettingsError(
                f"The LinearGaussianCPD of '{column.name}' needs '{member.name}' to be continuous. A "
                "discrete variable takes a TableCPD, and as a parent belongs in `parents`, not in `slopes`."
            )
    arguments = [("intercept", cpd.intercept), ("deviation", cpd.deviation)]
    intercepts, deviations, *slopes = (
        _read_array(f"`{name}` of '{column.name}'", value, parents[:discrete_count], ())
        for name, value in [*arguments, *(("slopes", slope) for slope in cpd.slopes.values())]
    )
    if (deviations <= 0).any():
        raise SettingsError(f"`deviation` of '{column.name}' must be above 0.")
    stacked = np.moveaxis(np.reshape(slopes, (len(slopes), *intercepts.shape)), 0, -1)
    axes = tuple(range(len(parents)))
    form = LinearGaussianForm(
        axes[:discrete_count], axes[discrete_count:], intercepts, stacked, deviations**2
    )
    return create_gaussian_cpd(form, column, parents)


def _read_array(
    subject: str, value: ByParentStates, parents: Sequence[ColumnEncoding], entry_shape: tuple[int, ...]
) -> np.ndarray:
    """Return an axis for each of `parents`, then `entry_shape`. A single number applies to every entry."""
    shape = (*(len(parent.states) for parent in parents), *entry_shape)
    is_mapping = isinstance(value, Mapping)
    entries = _order_entries(subject, value, parents) if isinstance(value, Mapping) else value
    try:
        array = np.array(entries, float)
    except (TypeError, ValueError):
        raise SettingsError(f"{subject} must be numbers in an array of shape {shape}.") from None
    if is_mapping and array.shape[1:] == entry_shape:
        array = array.reshape(shape)
    if array.shape != shape and (array.ndim or entry_shape):
        raise SettingsError(f"{subject} has shape {array.shape}, expected {shape}.")
    if not np.isfinite(array).all():
        raise SettingsError(f"{subject} must be finite.")
    return np.broadcast_to(array, shape).copy()


def _order_entries(subject: str, entries: Mapping[Any, Any], parents: Sequence[ColumnEncoding]) -> list[Any]:
    by_labels = {
        tuple(map(_format_label, key if isinstance(key, tuple) else (key,))): entry
        for key, entry in entries.items()
    }
    ordered = []
    for labels in product(*(parent.states for parent in parents)):
        if labels not in by_labels:
            raise SettingsError(f"{subject} has no entry for the parent states {labels}.")
        ordered.append(by_labels.pop(labels))
    if by_labels:
        raise SettingsError(
            f"{subject} has an entry for {next(iter(by_labels))}, which are no parent states."
        )
    return ordered
