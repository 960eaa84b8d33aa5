"""Small hand-built networks with Gaussian CPDs, for the tests of prediction."""

import numpy as np

from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.cpds.gaussian import GaussianCPD, compute_normal_bin_moments
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding

EDGES = np.linspace(-4, 4, 9)
BIN_COUNT = len(EDGES) + 1
BIN_MOMENTS = compute_normal_bin_moments(EDGES, 0, 2)


def create_column(name, offset=0.0, **fields):
    states, edges = tuple(f"bin {index}" for index in range(BIN_COUNT)), tuple((EDGES + offset).tolist())
    return ColumnEncoding(
        name, states, "binned", edges=edges, source_type="double", is_continuous=True, **fields
    )


def create_linear_cpd(intercepts, slopes, variances, offset=0.0):
    """Return a CPD whose first parent is discrete if `intercepts` is a list. The others are continuous."""
    shape, slopes = np.shape(intercepts), np.array(slopes, float)
    axes = tuple(range(len(shape), len(shape) + slopes.shape[-1]))
    form = LinearGaussianForm(
        (0,) * len(shape), axes, np.array(intercepts, float), slopes, np.array(variances, float)
    )
    moments = [BIN_MOMENTS + np.array([offset, 0])] * len(axes)
    return GaussianCPD.from_linear_form((*shape, *[BIN_COUNT] * len(axes)), EDGES + offset, form, moments)


def create_network(columns, parents, cpds):
    return Network(
        tuple(column.name for column in columns),
        tuple(column.states for column in columns),
        parents,
        tuple(cpds),
    )


def encode_numbers(numbers, offset=0.0):
    return np.where(np.isnan(numbers), -1, np.searchsorted(EDGES + offset, numbers, "right")).astype(np.int32)
