"""The CPD of a variable that gains or loses a parent, before it is fitted to any rows."""

from dataclasses import replace

import numpy as np

from bnspark.core.cpds.base import ConditionalDistribution
from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.gaussian import Effect, GaussianCPD
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.cpds.piecewise_linear import IDENTITY
from bnspark.core.cpds.structured import AdditiveCPD, Term, TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.variables import ColumnEncoding
from bnspark.learning.continuous.cpd_fitting import compute_state_moments

_MAX_REGRESSION_GROUPS = 1 << 12


def add_parent(cpd: ConditionalDistribution, parent: ColumnEncoding) -> ConditionalDistribution:
    """Return the same distribution, with a last parent that has parameters but as yet no effect."""
    axis, states = len(cpd.shape) - 1, np.arange(len(parent.states))
    shape, tree = (*cpd.shape[:-1], len(states), cpd.shape[-1]), DecisionTree.from_groups([axis], [states])
    if isinstance(cpd, TreeCPD):
        return replace(cpd, cardinalities=shape)
    if isinstance(cpd, AdditiveCPD | NoisyMaxCPD):
        return replace(cpd, cardinalities=shape, terms=(*cpd.terms, Term(tree, np.zeros(shape[-2:]))))
    if not isinstance(cpd, GaussianCPD):
        return TabularCPD(np.repeat(cpd.to_table()[..., None, :], len(states), axis=-2))
    terms, effects = list(cpd.state_terms), list(cpd.effects)
    if parent.is_measurement:
        effects.append(Effect(axis, IDENTITY, compute_state_moments(parent, IDENTITY), np.zeros(())))
    elif len(terms) == 1 and len(terms[0].values) * len(states) <= _MAX_REGRESSION_GROUPS:
        groups = terms[0].tree.to_groups() | {axis: states}
        tree = DecisionTree.from_groups(list(groups), list(groups.values()))
        terms = [Term(tree, terms[0].values.repeat(len(states), axis=0))]
    else:
        terms.append(Term(tree, np.zeros((len(states), 2))))
    return _set_parts(cpd, shape, terms, effects)


def remove_parent(cpd: ConditionalDistribution, axis: int) -> ConditionalDistribution:
    """Return a CPD of the same form without the parent at `axis`. Its parameters are only starting values."""
    shape = cpd.shape[:axis] + cpd.shape[axis + 1 :]
    if isinstance(cpd, TreeCPD):
        leaf = cpd.terms[0].values.mean(axis=0, keepdims=True)
        return TreeCPD(shape, (Term(DecisionTree.from_groups([], []), leaf),))
    if isinstance(cpd, AdditiveCPD | NoisyMaxCPD):
        terms = [_remove_axis(term, axis) for term in cpd.terms if term.tree.scope != (axis,)]
        return replace(cpd, cardinalities=shape, terms=tuple(terms))
    if not isinstance(cpd, GaussianCPD):
        return TabularCPD(cpd.to_table().mean(axis=axis))
    noise, *others = cpd.state_terms
    terms = [
        _remove_axis(term, axis) for term in (noise, *others) if term is noise or term.tree.scope != (axis,)
    ]
    effects = [
        effect._replace(
            axis=effect.axis - (effect.axis > axis),
            slopes=np.array(
                effect.slopes.mean(axis=tuple(np.flatnonzero(np.equal(effect.condition_axes, axis))))
            ),
            condition_axes=tuple(other - (other > axis) for other in effect.condition_axes if other != axis),
        )
        for effect in cpd.effects
        if effect.axis != axis
    ]
    return _set_parts(cpd, shape, terms, effects)


def _remove_axis(term: Term, axis: int) -> Term:
    """Average the values over the groups of `axis`, and renumber the later axes."""
    groups = term.tree.to_groups()
    values = term.values.reshape(*(int(states.max()) + 1 for states in groups.values()), -1)
    if axis in groups:
        values = values.mean(axis=list(groups).index(axis))
        del groups[axis]
    tree = DecisionTree.from_groups([other - (other > axis) for other in groups], list(groups.values()))
    return Term(tree, values.reshape(-1, values.shape[-1]))


def _set_parts(
    cpd: GaussianCPD, shape: tuple[int, ...], terms: list[Term], effects: list[Effect]
) -> GaussianCPD:
    all_terms = (*terms, *(effect.to_term() for effect in effects))
    return replace(cpd, cardinalities=shape, terms=all_terms, effects=tuple(effects))
