"""Conversion between a network and the equations of a linear Gaussian one, which has no bins."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.continuous import ContinuousDistribution, LinearGaussianForm
from bnspark.core.cpds.gaussian import GaussianCPD, compute_normal_bin_moments
from bnspark.core.graph.dag import sort_topologically
from bnspark.core.network import Network
from bnspark.core.variables import ENCODING_VERSION, ColumnEncoding, Treatment

_BIN_COUNT = 20
_KNOT_SCORES = np.linspace(-5, 5, 81).tolist()  # The standard scores of a marginal's segment knots.
_NOMINAL_ROW_COUNT = 1e9  # The total weight of these segments.
_SIGNIFICANT_DIGITS = 15  # Further digits are rounding errors of `to_linear_form`.


class LinearEquation(NamedTuple):
    """value ~ Normal(intercept + Σ slope × parent's value, variance)"""

    parents: tuple[int, ...]
    intercept: float
    slopes: tuple[float, ...]
    variance: float


def extract_equations(network: Network) -> list[LinearEquation]:
    """Return the equation of each variable. Raises ValueError, which names the variable, if one has none."""
    equations = []
    for name, parents, cpd in zip(network.names, network.parents, network.cpds, strict=True):
        if not isinstance(cpd, ContinuousDistribution):
            raise ValueError(f"'{name}' has a discrete CPD")
        if (form := cpd.to_linear_form()) is None:
            raise ValueError(f"the CPD of '{name}' is not linear with normal residuals")
        if form.discrete_axes:
            raise ValueError(
                f"'{name}' depends on the states of '{network.names[parents[form.discrete_axes[0]]]}'"
            )
        slopes = dict(zip(form.continuous_axes, form.slopes.tolist(), strict=True))
        variance, intercept = float(form.variances), float(form.intercepts)
        is_zero = abs(intercept) < 10.0**-_SIGNIFICANT_DIGITS * math.sqrt(variance)
        numbers = (
            0.0 if is_zero else intercept,
            variance,
            *(slopes.get(axis, 0.0) for axis in range(len(parents))),
        )
        intercept, variance, *rounded_slopes = (
            float(f"{number:.{_SIGNIFICANT_DIGITS}g}") for number in numbers
        )
        equations.append(LinearEquation(parents, intercept, tuple(rounded_slopes), variance))
    return equations


def derive_encodings(names: Sequence[str], equations: Sequence[LinearEquation]) -> list[ColumnEncoding]:
    """Return a continuous column for each variable, with bins of about equal marginal probability.

    Raises ValueError if a marginal cannot be divided within the range and the precision of floats.
    """
    from bnspark.preprocessing.discretization import format_bin_labels

    columns = []
    for name, (mean, deviation) in zip(names, _compute_marginals(equations), strict=True):
        if not 1e-13 * abs(mean) < deviation < 1e150:
            raise ValueError(
                f"'{name}' has mean {mean:g} and deviation {deviation:g}, which is out of range."
            )
        marginal = NormalDist(mean, deviation)
        digits = 2 - math.floor(math.log10(4 * deviation))  # The narrowest bin spans at least three steps.
        edges = tuple(round(edge, digits) + 0.0 for edge in marginal.quantiles(_BIN_COUNT))
        knots = tuple(round(mean + score * deviation, digits) + 0.0 for score in _KNOT_SCORES)
        levels = [marginal.cdf(knot) for knot in knots]
        columns.append(
            ColumnEncoding(
                name,
                format_bin_labels(edges),
                Treatment.BINNED,
                edges=edges,
                source_type="double",
                default_markers=True,
                encoding_version=ENCODING_VERSION,
                is_continuous=True,
                segment_knots=knots,
                segment_weights=tuple(
                    float(round((high - low) * _NOMINAL_ROW_COUNT)) for low, high in pairwise(levels)
                ),
            )
        )
    return columns


def build_network(columns: Sequence[ColumnEncoding], equations: Sequence[LinearEquation]) -> Network:
    """Return the network of `equations`, whose states are the bins of `columns`."""
    boundaries = [get_bin_values(column).boundaries.tolist() for column in columns]
    moments = [
        compute_normal_bin_moments(edges, *marginal)
        for edges, marginal in zip(boundaries, _compute_marginals(equations), strict=True)
    ]
    cpds = []
    for edges, (parents, intercept, slopes, variance) in zip(boundaries, equations, strict=True):
        form = LinearGaussianForm(
            (), tuple(range(len(parents))), *map(np.array, (intercept, slopes, variance))
        )
        cardinalities = [len(columns[parent].states) for parent in parents]
        cpds.append(
            GaussianCPD.from_linear_form(cardinalities, edges, form, [moments[parent] for parent in parents])
        )
    names, states = tuple(column.name for column in columns), tuple(column.states for column in columns)
    return Network(names, states, tuple(equation.parents for equation in equations), tuple(cpds))


@np.errstate(over="ignore", invalid="ignore")
def _compute_marginals(equations: Sequence[LinearEquation]) -> list[tuple[float, float]]:
    """Return the mean and the standard deviation of each variable."""
    means = np.zeros(len(equations))
    loadings = np.zeros((len(equations),) * 2)  # [variable, independent standard normal noise]
    for child in sort_topologically(tuple(equation.parents for equation in equations)):
        parents, intercept, slopes, variance = equations[child]
        means[child] = intercept + np.array(slopes) @ means[list(parents)]
        loadings[child] = np.array(slopes) @ loadings[list(parents)]
        loadings[child, child] = math.sqrt(variance)
    return list(zip(means.tolist(), np.linalg.norm(loadings, axis=1).tolist(), strict=True))
