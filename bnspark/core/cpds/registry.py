"""The kinds of CPD that results and network files can hold, and their restoration from stored arrays."""

from collections.abc import Mapping

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.cpds.structured import AdditiveCPD, Link, StructuredCPD, Term, TreeCPD
from bnspark.errors import DataError

TABLE_KIND = ConditionalDistribution.kind  # Stored as cells, so it is not in the registry.
# To add a kind, implement `to_arrays` and `from_arrays`, and register the class under its `kind`.
CPD_KINDS: dict[str, type[ConditionalDistribution]] = {
    cpd_type.kind: cpd_type for cpd_type in (TreeCPD, AdditiveCPD, NoisyMaxCPD, GaussianCPD)
}

_TOLERANCE = 1e-6


def restore_cpd(
    name: str, kind: str, shape: tuple[int, ...], arrays: Mapping[str, np.ndarray]
) -> ConditionalDistribution:
    """Return the CPD of the variable `name` from the output of its `to_arrays`.

    Raises DataError if `kind` is not registered, and ValueError if `arrays` are not a valid CPD of `shape`.
    """
    if kind not in CPD_KINDS:
        raise DataError(
            f"The CPD of '{name}' is of the unknown kind '{kind}'. Upgrade bnspark, or register the class "
            "that wrote it in `CPD_KINDS`."
        )
    try:
        cpd = CPD_KINDS[kind].from_arrays(shape, arrays)
        if tuple(cpd.shape) != shape:
            raise ValueError(f"its shape is {cpd.shape}, expected {shape}")
        if isinstance(cpd, StructuredCPD):
            check_structure(cpd)
            _check_round_trip(cpd.to_arrays(), arrays)
    except KeyError as error:
        raise ValueError(f"the CPD of '{name}' lacks the array {error}") from None
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"the CPD of '{name}' is invalid: {error}") from None
    return cpd


def check_structure(cpd: StructuredCPD) -> None:
    """Raise ValueError unless every index of `cpd` is in bounds and its values define distributions.

    Compiled kernels index these arrays without bounds checks.
    """
    if not cpd.terms:
        raise ValueError("it has no terms")
    for term in cpd.terms:
        _check_indices(term, cpd.shape[:-1], 2 if cpd.link is Link.NORMAL else cpd.shape[-1])
    if not _has_valid_values(cpd):
        raise ValueError("its values do not define a distribution")


def _check_round_trip(restored: Mapping[str, np.ndarray], stored: Mapping[str, np.ndarray]) -> None:
    for name, array in restored.items():
        if name in stored and not np.array_equal(array, stored[name]):
            raise ValueError(f"the array '{name}' conflicts with the others")


def _check_indices(term: Term, parent_cardinalities: tuple[int, ...], width: int) -> None:
    tree, values = term
    if values.dtype != np.float64 or values.shape[1:] != (width,) or not len(values):
        raise ValueError(f"a term has values of shape {values.shape}, expected {width} floats for each leaf")
    if ((tree.axes < 0) | (tree.axes >= len(parent_cardinalities))).any():
        raise ValueError("a tree tests a parent that does not exist")
    branch_counts = np.array(parent_cardinalities, np.intp)[tree.axes]
    nodes = np.repeat(np.arange(len(tree.axes)), branch_counts)
    if len(nodes) != len(tree.branches) or not np.array_equal(np.diff(tree.offsets), branch_counts):
        raise ValueError("a tree does not have one branch for each state")
    is_later_node = (tree.branches > nodes) & (tree.branches < len(tree.axes))
    if not np.where(tree.branches < 0, ~tree.branches < len(values), is_later_node).all():
        raise ValueError("a branch leads to neither a later node nor a leaf")


def _has_valid_values(cpd: StructuredCPD) -> bool:
    values = np.concatenate([term.values for term in cpd.terms])
    match cpd.link:
        case Link.IDENTITY:
            totals = [term.values.sum(axis=1) for term in cpd.terms]
            extremes = np.array([sum(map(np.min, totals)), sum(map(np.max, totals))])
            return bool((values >= 0).all() and (abs(extremes - 1) < _TOLERANCE).all())
        case Link.SOFTMAX:
            return bool(np.isfinite(values).all())
        case Link.CUMULATIVE:
            states = list(range(cpd.shape[-1]))
            order = cpd.thresholds.tolist() or states
            if sorted(order) != states:
                return False
            values = values[:, np.array(order, np.intp)]
            is_ascending = (values[:, :-1] <= values[:, 1:] + _TOLERANCE).all()
            return bool(is_ascending and (abs(values[:, -1]) < _TOLERANCE).all())
        case Link.NORMAL:
            return bool(
                np.isfinite(values).all()
                and sum(term.values[:, 1].min() for term in cpd.terms) > 0
                and cpd.thresholds.shape == (cpd.shape[-1] - 1,)
                and not np.isnan(cpd.thresholds).any()
                and (cpd.thresholds[:-1] <= cpd.thresholds[1:]).all()
            )
