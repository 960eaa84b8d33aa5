"""The terms of the structured CPDs, which the page evaluates without expanding them."""

import numpy as np

from bnspark.core.cpds.structured import Link, StructuredCPD
from bnspark.core.network import Network
from bnspark.core.result import Result

MAX_PAGE_WEIGHTS = 8_000_000  # Above this total, the largest CPDs are omitted.
MAX_FLOAT64_WEIGHTS = 1_000  # The weights of a larger CPD are packed as float32.


def list_omitted_cpds(network: Network) -> set[int]:
    """Return the variables whose structured CPDs do not fit in MAX_PAGE_WEIGHTS, smallest CPDs first."""
    sizes = {
        variable: sum(term.values.size for term in cpd.terms)
        for variable, cpd in enumerate(network.cpds)
        if isinstance(cpd, StructuredCPD)
    }
    variables = sorted(sizes, key=sizes.__getitem__)
    totals = np.cumsum([sizes[variable] for variable in variables])
    return {variable for variable, total in zip(variables, totals, strict=True) if total > MAX_PAGE_WEIGHTS}


def build_term_arrays(result: Result) -> dict[str, np.ndarray]:
    """Return the arrays of `StructuredCPD.to_arrays` as "variable/name", and each tree's `leaf_rows`."""
    arrays: dict[str, np.ndarray] = {}
    omitted = list_omitted_cpds(result.network)
    table_parents = result.table_parents if result.counts else ()  # Without counts, these would be sampled.
    for variable, cpd in enumerate(result.network.cpds):
        if not isinstance(cpd, StructuredCPD) or variable in omitted:
            continue
        cpd_arrays = StructuredCPD.to_arrays(cpd)  # A subclass may store other parameters instead.
        for name in ("node_counts", "leaf_counts", "axes", "branches"):
            cpd_arrays[name] = cpd_arrays[name].astype(np.int32)
        # A mean can exceed its deviation by more than the precision of float32.
        if cpd_arrays["values"].size > MAX_FLOAT64_WEIGHTS and cpd.link is not Link.NORMAL:
            cpd_arrays["values"] = cpd_arrays["values"].astype(np.float32)
        if cpd.link is Link.IDENTITY and result.counts:
            axes = [result.network.parents[variable].index(parent) for parent in table_parents[variable]]
            if set(cpd.terms[0].tree.scope) <= set(axes):
                cpd_arrays["leaf_rows"] = _count_leaf_rows(cpd, axes, result.counts[variable])
        arrays |= {f"{variable}/{name}": array for name, array in cpd_arrays.items()}
    return arrays


def _count_leaf_rows(cpd: StructuredCPD, axes: list[int], counts: np.ndarray) -> np.ndarray:
    """Return the row count of each leaf. The leading axes of `counts` are the CPD's parents `axes`."""
    tree, values = cpd.terms[0]
    totals = counts.sum(axis=-1)
    states: dict[int, np.ndarray] = dict(zip(axes, np.indices(totals.shape, sparse=True), strict=True))
    leaves = tree.find_leaves([states.get(axis, np.zeros((), int)) for axis in range(len(cpd.shape) - 1)])
    return np.bincount(np.broadcast_to(leaves, totals.shape).ravel(), totals.ravel(), len(values))
