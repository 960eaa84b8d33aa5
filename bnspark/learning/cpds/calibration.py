"""Repair the rates of the target that the network implies for single states of other variables.

A target's CPD can predict each row well while P(target | state) misses the observed rate, because many weak
dependences among its parents were left out, all in the same direction. Offsets in the target's CPD remove the
part of each miss that exceeds chance, by iterative proportional fitting on a sample from the network.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np

from bnspark.core.cpds.base import compute_log
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import AdditiveCPD, Term
from bnspark.learning.cpds.fitted_family import FittedFamily
from bnspark.learning.cpds.model_check import NetworkSample

MAX_CLASSES = 16
_MIN_STATE_ROWS, _MIN_OBSERVED_FRACTION = 100, 0.9
# A variable is repaired if a rate is further than the first of these from the observed one. Its rates then
# move to within the second. Each is a difference of probabilities plus a number of standard errors.
_TRIGGER, _GOAL = (0.007, 2.25), (0.005, 1.5)
_SWEEP_COUNT, _STEP_SIZE = 8, 0.9


def calibrate_target(
    family: FittedFamily,
    sample: NetworkSample,
    target_counts: Mapping[int, np.ndarray],
    allowed_parents: Collection[int],
    max_parents: int,
) -> FittedFamily:
    """Return the additive `family` of a target without children, with offsets for the states that need them.

    `sample.is_observed` must mark the cells that `target_counts` would count.
    """
    assert isinstance(family.cpd, AdditiveCPD)
    # [class, row]
    odds = np.array(
        family.cpd.compute_probabilities([sample.codes[parent] for parent in family.parents]).T, order="C"
    )
    offsets: dict[int, np.ndarray] = {}
    row_count = max(counts.sum() for counts in target_counts.values())
    for _ in range(_SWEEP_COUNT):
        for variable in sorted(allowed_parents):
            counts, codes = target_counts[variable], sample.codes[variable]
            states = np.where(sample.is_observed[variable], codes, len(counts))
            implied = np.column_stack([np.bincount(states, line, len(counts) + 1)[:-1] for line in odds])
            if counts.sum() < _MIN_OBSERVED_FRACTION * row_count:
                # The rows that have this variable may differ from the rest, which no offset should imitate.
                implied *= (
                    counts.sum(axis=0) / implied.sum(axis=0).clip(1) * (implied.sum() / counts.sum().clip(1))
                )
            is_new = variable not in offsets
            steps = _compute_steps(counts, implied, _TRIGGER if is_new else _GOAL)
            if not steps.any() or len({*family.parents, *offsets, variable}) > max_parents:
                continue
            steps = _compute_steps(counts, implied, _GOAL)
            offsets[variable] = offsets.get(variable, 0) + steps
            odds *= np.exp(steps.T)[:, codes]
            odds /= odds.sum(axis=0)
        if not offsets:
            return family
    return _add_offsets(family, offsets, target_counts)


def _compute_steps(counts: np.ndarray, implied: np.ndarray, tolerance: tuple[float, float]) -> np.ndarray:
    """Return the logits [state, class] that bring the `implied` counts within `tolerance` of `counts`."""
    row_counts, sample_counts = (table.sum(axis=1, keepdims=True).clip(1) for table in (counts, implied))
    observed, rates = counts / row_counts, (implied / sample_counts).clip(1e-9)
    margins = tolerance[0] + tolerance[1] * np.sqrt(observed * (1 - observed) / row_counts)
    steps = compute_log(rates.clip(observed - margins, observed + margins) / rates).clip(-1, 1)
    return _STEP_SIZE * steps * (row_counts >= _MIN_STATE_ROWS) * (sample_counts >= _MIN_STATE_ROWS / 10)


def _add_offsets(
    family: FittedFamily, offsets: Mapping[int, np.ndarray], target_counts: Mapping[int, np.ndarray]
) -> FittedFamily:
    assert isinstance(family.cpd, AdditiveCPD)
    parents = sorted({*family.parents, *offsets})
    axes = np.searchsorted(parents, family.parents).astype(np.int32)
    main_effects = dict(offsets)
    terms = []
    for tree, values in family.cpd.terms:
        if len(tree.axes) == 1 and (parent := family.parents[tree.axes[0]]) in main_effects:
            values = values + main_effects.pop(parent)
        terms.append(Term(DecisionTree(axes[tree.axes], tree.offsets, tree.branches), values))
    for parent, values in main_effects.items():
        terms.append(
            Term(DecisionTree.from_groups([parents.index(parent)], [np.arange(len(values))]), values)
        )
    # A new parent's strength is the information that its offsets add, to second order.
    strengths = {
        parent: float((target_counts[parent] * values**2).sum()) / (2 * math.log(2))
        for parent, values in offsets.items()
    } | dict(zip(family.parents, family.strengths, strict=True))
    shape = (*(len(target_counts[parent]) for parent in parents), family.cpd.shape[-1])
    return FittedFamily(
        tuple(parents),
        AdditiveCPD(shape, tuple(terms)),
        family.saving,
        tuple(map(strengths.__getitem__, parents)),
    )
