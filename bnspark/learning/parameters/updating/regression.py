"""A Gaussian CPD with tables and splines as its terms, as a continuous target has. It has no moments.

The change of its weights is a ridge regression of the new rows' residuals, pooled with a residual of zero in
the stand-in for the old rows. As in learning, a sample represents a large table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from bnspark.core.cpds.gaussian import Effect, GaussianCPD
from bnspark.core.cpds.piecewise_linear import PiecewiseLinear
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.learning.continuous.cpd_fitting import compute_state_moments
from bnspark.learning.parameters.updating.old_rows import OldRows
from bnspark.statistics.encoded_rows import EncodedRowStatistics
from bnspark.statistics.value_sample import SampleRequest
from bnspark.statistics.values import run_reducers

_SAMPLE_ROWS, _SAMPLE_CELLS = (1 << 14, 1 << 17), 1 << 22
_FREE_PENALTY = 1e-9  # For the intercept and the slopes.
_MAX_PENALTY, _MAX_ITERATIONS = 1e4, 500


def update_regression(
    result: Result, child: int, rows: EncodedRowStatistics, old: OldRows
) -> GaussianCPD | None:
    """Return the CPD of `child`, or None if no new row has its whole family."""
    cpd, parents, variables = result.network.cpds[child], result.network.parents[child], result.variables
    assert isinstance(cpd, GaussianCPD)
    states, values, new_weight = _sample_new_rows(variables, (*parents, child), rows)
    if not len(states[child]):
        return None
    new_rows = [states[parent] for parent in parents], list(map(values.get, parents))
    residuals = cpd.transform(values[child]) - cpd.condition_on(*new_rows).location
    new_design = _build_design(cpd, *new_rows, len(residuals))
    old_states = [old.sample.states[parent] for parent in parents]
    old_design = _build_design(
        cpd, old_states, list(map(old.sample.values.get, parents)), old.sample.states.shape[1]
    )
    old_weight = old.row_count / old_design.shape[0]

    gram = new_weight * new_design.T @ new_design + old_weight * old_design.T @ old_design
    gram = sparse.csr_array(gram + sparse.diags_array(_estimate_penalties(cpd)))
    changes, _ = cg(
        gram,
        new_weight * new_design.T @ residuals,
        rtol=1e-8,
        maxiter=_MAX_ITERATIONS,
        M=sparse.diags_array(1 / gram.diagonal()),
    )

    # The first term holds the variances, and its columns follow the intercept's.
    variances, leaves = cpd.terms[0].values[:, 1], slice(1, 1 + len(cpd.terms[0].values))
    new_leaves, old_leaves = new_weight * new_design[:, leaves].T, old_weight * old_design[:, leaves].T
    old_counts, new_counts = old_leaves.sum(axis=1), new_leaves.sum(axis=1)
    old_counts += old_counts + new_counts < 2  # The old variance serves a leaf that has too few rows.
    squares = old_counts * variances + old_leaves @ (old_design @ changes) ** 2
    squares += new_leaves @ (residuals - new_design @ changes) ** 2
    variances = np.maximum(squares / (old_counts + new_counts), 1e-9 * variances)
    return _apply_changes(cpd, changes, variances, [variables[parent] for parent in parents])


def _sample_new_rows(
    variables: Sequence[ColumnEncoding], family: Sequence[int], rows: EncodedRowStatistics
) -> tuple[Mapping[int, np.ndarray], Mapping[int, np.ndarray], float]:
    """Return the states and the values in the sampled rows that have `family`, and the weight of each row."""
    groups = [
        None if column.is_measurement else np.append(np.arange(len(column.states)), -1)
        for column in variables
    ]
    request = SampleRequest(groups, int(np.clip(_SAMPLE_CELLS // len(variables), *_SAMPLE_ROWS)))
    sample = request.to_sample(run_reducers(rows, [request], "sample for a regression")[0], rows)
    is_usable = np.isfinite(sample.cells[list(family)]).all(axis=0) & (sample.experiment != family[-1])
    cells = sample.select_rows(is_usable).cells
    values = {member: cells[member] for member in family if groups[member] is None}
    states = {
        member: np.searchsorted(variables[member].edges, cells[member], "right")
        if member in values
        else cells[member].astype(np.intp)
        for member in family
    }
    return states, values, rows.row_count / sample.row_count


def _is_spline(effect: Effect) -> bool:
    return not (effect.function.is_linear or effect.condition_axes)


def _build_design(
    cpd: GaussianCPD, states: Sequence[np.ndarray], values: Sequence[np.ndarray | None], row_count: int
) -> sparse.csr_array:
    """Return a column for the intercept, each leaf, each knot of a spline and each other slope."""
    rows = np.arange(row_count)

    def create_block(columns: np.ndarray, entries: np.ndarray | float, width: int) -> sparse.csr_array:
        indices = rows, np.broadcast_to(columns, row_count)
        return sparse.csr_array((np.broadcast_to(entries, row_count), indices), (row_count, width))

    blocks = [create_block(np.array(0), 1.0, 1)]
    blocks += [create_block(tree.find_leaves(states), 1.0, len(leaves)) for tree, leaves in cpd.state_terms]
    for effect in cpd.effects:
        points, knots = np.asarray(values[effect.axis]), effect.function.knots
        if _is_spline(effect):
            lower = np.searchsorted(knots[1:-1], points, "right")
            fractions = (points - knots[lower]) / np.diff(knots)[lower]
            blocks.append(
                create_block(lower, 1 - fractions, len(knots))
                + create_block(lower + 1, fractions, len(knots))
            )
        else:
            cells = np.arange(effect.slopes.size).reshape(effect.slopes.shape)
            indices = cells[tuple(states[axis] for axis in effect.condition_axes)]
            blocks.append(create_block(indices, effect.function(points), cells.size))
    return sparse.hstack(blocks, format="csr")


def _estimate_penalties(cpd: GaussianCPD) -> np.ndarray:
    """Return the noise variance over the variance of each term's weights. A new term of zeros gets 1."""
    noise = cpd.terms[0].values[:, 1].mean()

    def estimate_penalty(weights: np.ndarray) -> np.ndarray:
        return np.full(len(weights), min(noise / weights.var(), _MAX_PENALTY) if weights.var() else 1.0)

    penalties = [
        np.array([_FREE_PENALTY]),
        *(estimate_penalty(term.values[:, 0]) for term in cpd.state_terms),
    ]
    for effect in cpd.effects:
        penalties.append(
            estimate_penalty(effect.slopes * effect.function.values)
            if _is_spline(effect)
            else np.full(effect.slopes.size, _FREE_PENALTY)
        )
    return np.concatenate(penalties)


def _apply_changes(
    cpd: GaussianCPD, changes: np.ndarray, variances: np.ndarray, parents: Sequence[ColumnEncoding]
) -> GaussianCPD:
    widths = [1, *(len(term.values) for term in cpd.state_terms)]
    widths += [len(e.function.knots) if _is_spline(e) else e.slopes.size for e in cpd.effects]
    intercept, *parts = np.split(changes, np.cumsum(widths)[:-1])
    terms = [
        term._replace(values=term.values + np.outer(part, [1, 0]))
        for term, part in zip(cpd.state_terms, parts, strict=False)
    ]
    terms[0] = terms[0]._replace(values=np.column_stack([terms[0].values[:, 0] + intercept, variances]))
    effects = []
    for effect, part in zip(cpd.effects, parts[len(terms) :], strict=True):
        if _is_spline(effect):
            function = PiecewiseLinear(effect.function.knots, effect.slopes * effect.function.values + part)
            effects.append(
                Effect(effect.axis, function, compute_state_moments(parents[effect.axis], function))
            )
        else:
            effects.append(
                effect._replace(slopes=np.array(effect.slopes + part.reshape(effect.slopes.shape)))
            )
    return replace(cpd, terms=(*terms, *(effect.to_term() for effect in effects)), effects=tuple(effects))
