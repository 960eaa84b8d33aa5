"""The choice between a table and a decision tree for one family, from its count table alone."""

from collections.abc import Collection, Sequence

import numpy as np

from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.sufficient_statistics import GROUPED_COUNTS
from bnspark.learning.cpds.evidence import compute_evidence, compute_max_saving
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.tree_fitting import build_tree_cpd, compute_tree_saving, list_tested_axes
from bnspark.learning.cpds.tree_growing import grow_tree
from bnspark.learning.parameters.estimation import estimate_probabilities

# A tree must save this much more than the table, which is simpler to read, to export and to query.
_MIN_GAIN_BITS, _MIN_GAIN_BITS_PER_ROW = 32.0, 0.002
# A table this small and this well filled is retained without a search, since a tree predicts no better.
_MAX_SMALL_PARAMETER_COUNT, _MIN_ROWS_PER_PARAMETER = 100, 40


def compute_table_saving(counts: np.ndarray) -> float:
    """Return the `FittedFamily.saving` of the table for `counts`, whose last axis is the child."""
    return compute_evidence(counts.reshape(-1, counts.shape[-1])).saving


def fit_count_cpd(
    counts: np.ndarray,
    parents: Sequence[int],
    is_ordered: Sequence[bool],
    smoothing: float | None,
    required: Collection[int] = (),
) -> FittedFamily:
    """Return the table or the decision tree that has the shorter description length.

    Args:
        counts: The family's counts, with an axis for each of `parents` and then the child's.
        parents: The parents' variable indices, ascending.
        is_ordered: For each parent, whether its states are ordered. A tree splits those at thresholds.
        smoothing: As in `estimate_probabilities`.
        required: The parents to retain even if the tree does not test them. It drops the others.
    """
    rows = counts.reshape(-1, counts.shape[-1])
    table_saving, prior = compute_evidence(rows)
    margin = _MIN_GAIN_BITS + _MIN_GAIN_BITS_PER_ROW * float(rows.sum())
    if not _is_small_and_filled(rows) and compute_max_saving(rows) > table_saving + margin:
        tree = grow_tree(counts, np.asarray(is_ordered), prior)
        tree_saving, tested = compute_tree_saving(tree), list_tested_axes(tree)
        if tree_saving > table_saving + margin:
            axes = [axis for axis, parent in enumerate(parents) if axis in tested or parent in required]
            reduced = counts.sum(axis=tuple(set(range(len(parents))) - set(axes)))
            parents, table_saving = [parents[axis] for axis in axes], compute_table_saving(reduced)
            if tested and tree_saving > table_saving + margin:
                cpd = build_tree_cpd(tree, counts.shape, axes, smoothing)
                return FittedFamily(tuple(parents), cpd, tree_saving, statistics={GROUPED_COUNTS: reduced})
            counts = reduced
    table = TabularCPD(estimate_probabilities(counts, smoothing))
    return FittedFamily(tuple(parents), table, table_saving, statistics={GROUPED_COUNTS: counts})


def _is_small_and_filled(rows: np.ndarray) -> bool:
    parameter_count = len(rows) * (rows.shape[1] - 1)
    return parameter_count <= min(_MAX_SMALL_PARAMETER_COUNT, rows.sum() / _MIN_ROWS_PER_PARAMETER)
