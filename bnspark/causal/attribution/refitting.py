"""Refit one CPD to rows in memory, with its present parameters as the prior.

Where the rows say nothing, as for a parent state that only the other table has, the CPD stays as it is.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr
from scipy.special import softmax

from bnspark.causal.attribution.families import Family
from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.gaussian import Effect, GaussianCPD, create_table_term
from bnspark.core.cpds.structured import AdditiveCPD, StructuredCPD, Term, TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.inference.value_sampling import SampledRows
from bnspark.learning.parameters.shrinkage import normalize_rows

_MAX_TABLE_CELLS = 1 << 12
_MIN_PROBABILITY = 1e-6
_PRIOR_ROWS = 2.0
_INTERCEPT_PRIOR_ROWS, _INTERCEPT_STEPS = 1e-3, 3
_SWEEP_BUDGET, _MAX_SWEEPS = 1 << 23, 4  # The budget is in rows times states times terms.


def generalize_family(family: Family, cardinalities: Sequence[int]) -> Family:
    """Return `family` with a table, an additive CPD or a Gaussian CPD, over `cardinalities` [variable].

    These may have one more state than the model, for its unseen values.
    """
    cpd, shape = family.cpd, tuple(cardinalities[variable] for variable in family.variables)
    groups = [np.arange(new) % old for new, old in zip(shape, cpd.shape, strict=True)]
    extended = [axis for axis, size in enumerate(shape[:-1]) if size > cpd.shape[axis]]
    if family.gaussian:
        return replace(family, cpd=_extend_gaussian(family.gaussian, shape, groups, extended))
    if not isinstance(cpd, StructuredCPD) or math.prod(shape) <= _MAX_TABLE_CELLS:
        table = np.maximum(cpd.to_table()[np.ix_(*groups)], _MIN_PROBABILITY)
        table[..., cpd.shape[-1] :] = _MIN_PROBABILITY
        return replace(family, cpd=TabularCPD(normalize_rows(table)))
    terms = list(cpd.terms)
    if isinstance(cpd, TreeCPD):
        terms = [Term(tree, np.log(np.maximum(values, _MIN_PROBABILITY))) for tree, values in terms]
    elif not isinstance(cpd, AdditiveCPD):
        terms, extended = [], list(range(len(shape) - 1))
    terms = [
        Term(DecisionTree.from_groups([], []), np.zeros((1, shape[-1]))),
        *(Term(tree.split_states(groups), values[:, groups[-1]]) for tree, values in terms),
        *(
            Term(
                DecisionTree.from_groups([axis], [np.arange(shape[axis])]), np.zeros((shape[axis], shape[-1]))
            )
            for axis in extended
        ),
    ]
    return replace(family, cpd=AdditiveCPD(shape, tuple(terms)))


def refit_family(family: Family, rows: SampledRows, max_sweeps: int = _MAX_SWEEPS) -> Family:
    """Return a family from `generalize_family`, refitted to the complete `rows`.

    `max_sweeps` limits the updates of each term of an additive CPD.
    """
    cpd: ConditionalDistribution
    if family.gaussian:
        cpd = _refit_gaussian(family, family.gaussian, rows)
    elif isinstance(family.cpd, AdditiveCPD):
        cpd = _refit_additive(
            family.cpd, family.get_parent_states(rows), rows.states[family.child], max_sweeps
        )
    else:
        cpd = _refit_table(family.cpd.to_table(), rows.states[list(family.variables)])
    return replace(family, cpd=cpd)


def _refit_table(table: np.ndarray, states: np.ndarray) -> TabularCPD:
    """The prior first takes the child's marginal from the rows, which matters if most cells have few rows."""
    cells = np.ravel_multi_index(tuple(states), table.shape)
    counts = np.bincount(cells, minlength=table.size).reshape(-1, table.shape[-1])
    prior, totals = table.reshape(counts.shape), counts.sum(axis=1, keepdims=True)
    for _ in range(_INTERCEPT_STEPS):
        observed, expected = (cells.sum(axis=0) + _INTERCEPT_PRIOR_ROWS for cells in (counts, totals * prior))
        prior = np.where(totals > 0, normalize_rows(prior * observed / expected), prior)
    return TabularCPD(normalize_rows(counts + _PRIOR_ROWS * prior).reshape(table.shape))


def _refit_additive(
    cpd: AdditiveCPD, parent_states: Sequence[np.ndarray], states: np.ndarray, max_sweeps: int
) -> AdditiveCPD:
    """Use iterative proportional fitting. Term 0 is the intercept."""
    row_count, cardinality = len(states), cpd.shape[-1]
    leaves = [np.broadcast_to(term.tree.find_leaves(parent_states), row_count) for term in cpd.terms]
    logits = [term.values.copy() for term in cpd.terms]
    total = np.zeros((row_count, cardinality), np.float32)
    for values, indices in zip(logits, leaves, strict=True):
        total += values.astype(np.float32).take(indices, axis=0)
    weights = np.maximum(softmax(total, axis=1), np.float32(1e-30))
    sweep_count = min(max(_SWEEP_BUDGET // (weights.size * len(leaves)), 1), max_sweeps)
    for term in [0] * _INTERCEPT_STEPS + [*range(1, len(leaves)), 0] * sweep_count:
        values, indices = logits[term], leaves[term]
        observed = np.bincount(indices * cardinality + states, minlength=values.size).reshape(values.shape)
        scales = 1 / np.einsum("rs->r", weights)
        expected = _create_indicators(indices, len(values), scales).T @ weights
        prior = _PRIOR_ROWS if term else _INTERCEPT_PRIOR_ROWS
        ratios = (observed + prior) / (expected + prior)
        values += np.log(ratios)
        weights *= ratios.astype(np.float32).take(indices, axis=0)
    return replace(cpd, terms=tuple(map(Term, (term.tree for term in cpd.terms), logits)))


def _create_indicators(indices: np.ndarray, width: int, entries: np.ndarray) -> sparse.csr_array:
    """Return the matrix [row, `width`] that has each row's entry in the column of its index."""
    indices = np.broadcast_to(indices, len(entries)).copy()
    return sparse.csr_array((entries, indices, np.arange(len(entries) + 1)), (len(entries), width))


def _extend_gaussian(
    cpd: GaussianCPD, shape: tuple[int, ...], groups: Sequence[np.ndarray], extended: Sequence[int]
) -> GaussianCPD:
    terms = [
        create_table_term((), np.zeros(2)),
        *(Term(tree.split_states(groups), values) for tree, values in cpd.state_terms),
        *(create_table_term([axis], np.zeros((shape[axis], 2))) for axis in extended),
    ]
    effects = [
        effect._replace(
            slopes=np.asarray(effect.slopes[np.ix_(*(groups[axis] for axis in effect.condition_axes))])
        )
        for effect in cpd.effects
    ]
    # Each slope that depends on states needs an intercept that depends on the same states.
    terms += [
        create_table_term(effect.condition_axes, np.zeros((*effect.slopes.shape, 2)))
        for effect in effects
        if effect.condition_axes
    ]
    return _replace_parts(replace(cpd, cardinalities=shape), terms, effects)


def _refit_gaussian(family: Family, cpd: GaussianCPD, rows: SampledRows) -> GaussianCPD:
    """Use a ridge regression of the residuals on the leaves and the effects. Term 0 is the intercept."""
    distribution, states = family.condition_on_parents(rows), family.get_parent_states(rows)
    residuals = (cpd.transform(rows.values[family.child]) - distribution.location) / distribution.scale
    weights = np.broadcast_to(distribution.scale.mean() / distribution.scale, len(residuals))
    blocks = [
        _create_indicators(tree.find_leaves(states), len(values), weights) for tree, values in cpd.state_terms
    ]
    moments = []
    for effect in cpd.effects:
        addends = effect.function(rows.values[family.parents[effect.axis]])
        addends = np.where(np.isnan(addends), effect.state_moments[states[effect.axis], 0], addends)
        mean, deviation = (
            addends.mean(),
            math.hypot(addends.std(), effect.state_moments[:, 0].std() / 100) or 1,
        )
        cells = np.ravel_multi_index([states[axis] for axis in effect.condition_axes], effect.slopes.shape)
        blocks.append(_create_indicators(cells, effect.slopes.size, weights * (addends - mean) / deviation))
        moments.append((mean, deviation))
    intercept_scale = math.sqrt(_PRIOR_ROWS / _INTERCEPT_PRIOR_ROWS)  # It weakens the intercept's prior.
    blocks[0] = blocks[0] * intercept_scale
    design = sparse.hstack(blocks, "csr")
    solution = lsmr(design, residuals, math.sqrt(_PRIOR_ROWS), 1e-8, 1e-8, maxiter=4 * design.shape[1] + 20)[
        0
    ]
    errors = residuals - design @ solution
    variance_ratio = (np.square(errors).sum() + _PRIOR_ROWS) / (len(errors) + _PRIOR_ROWS)
    steps = np.split(
        solution * distribution.scale.mean(), np.cumsum([block.shape[1] for block in blocks])[:-1]
    )
    steps[0] *= intercept_scale
    terms = [
        Term(tree, np.column_stack([values[:, 0] + step, values[:, 1] * variance_ratio]))
        for (tree, values), step in zip(cpd.state_terms, steps, strict=False)
    ]
    intercepts = iter(terms[len(terms) - sum(bool(effect.condition_axes) for effect in cpd.effects) :])
    effects = []
    for effect, step, (mean, deviation) in zip(cpd.effects, steps[len(terms) :], moments, strict=True):
        (next(intercepts) if effect.condition_axes else terms[0]).values[:, 0] -= step * mean / deviation
        slopes = effect.slopes + step.reshape(effect.slopes.shape) / deviation
        effects.append(effect._replace(slopes=np.asarray(slopes)))
    return _replace_parts(cpd, terms, effects)


def _replace_parts(cpd: GaussianCPD, state_terms: Sequence[Term], effects: Sequence[Effect]) -> GaussianCPD:
    return replace(cpd, terms=(*state_terms, *map(Effect.to_term, effects)), effects=tuple(effects))
