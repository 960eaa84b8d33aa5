"""Small models with continuous variables, built from their parameters."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from bnspark import Model
from bnspark.core.bin_values import get_bin_values
from bnspark.core.cpds.continuous import LinearGaussianForm
from bnspark.core.cpds.gaussian import GaussianCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.network import Network
from bnspark.core.variables import ColumnEncoding
from bnspark.persistence.loading import create_result

EDGES = (-2.0, -1.0, 0.0, 1.0, 2.0)


def create_numeric_column(name, edges=EDGES, **fields):
    labels = (
        f"<{edges[0]:g}",
        *(f"[{low:g}, {high:g})" for low, high in pairwise(edges)),
        f">={edges[-1]:g}",
    )
    fields = {"source_type": "double", "is_continuous": True, **fields}
    return ColumnEncoding(name, labels, "binned", edges=edges, **fields)


def build_model(columns, parents, cpds):
    names, states = zip(*((column.name, column.states) for column in columns), strict=True)
    result = create_result(Network(names, states, tuple(map(tuple, parents)), tuple(cpds)))
    return Model(replace(result, columns=tuple(columns)))


def create_linear_cpd(parent_columns, intercepts, slopes, variances):
    """The categorical parents index the parameters, and the numeric ones have slopes."""
    discrete = tuple(axis for axis, column in enumerate(parent_columns) if not column.edges)
    continuous = tuple(axis for axis, column in enumerate(parent_columns) if column.edges)
    form = LinearGaussianForm(
        discrete, continuous, *(np.array(x, float) for x in (intercepts, slopes, variances))
    )
    bins = (get_bin_values(parent_columns[axis]) for axis in continuous)
    moments = [np.column_stack([values.means, values.variances]) for values in bins]
    return GaussianCPD.from_linear_form(
        [len(column.states) for column in parent_columns], EDGES, form, moments
    )


def create_gaussian_model(seed, variable_count):
    """Return a random linear Gaussian model of x0, x1, ..., with its joint mean and covariance."""
    random = np.random.default_rng(seed)
    columns = [create_numeric_column(f"x{variable}") for variable in range(variable_count)]
    parents = [
        sorted(random.choice(child, min(child, 2), replace=False).tolist()) for child in range(variable_count)
    ]
    intercepts, variances = random.normal(size=variable_count), random.uniform(0.3, 1.5, variable_count)
    slopes, cpds = np.zeros((variable_count, variable_count)), []
    for child, family in enumerate(parents):
        slopes[child, family] = random.uniform(-1, 1, len(family))
        parent_columns = [columns[parent] for parent in family]
        cpds.append(
            create_linear_cpd(parent_columns, intercepts[child], slopes[child, family], variances[child])
        )
    transfer = np.linalg.inv(np.eye(variable_count) - slopes)
    return build_model(columns, parents, cpds), transfer @ intercepts, transfer * variances @ transfer.T


def create_mixture_model():
    """P(group) = (0.3, 0.7), x ~ N(-1, 1) or N(1, 0.25), y = 1 + (2 or -1) x + N(0, 1), and a flag."""
    group, flag = ColumnEncoding("group", ("a", "b")), ColumnEncoding("flag", ("no", "yes"))
    x, y = create_numeric_column("x"), create_numeric_column("y")
    cpds = [
        TabularCPD(np.array([0.3, 0.7])),
        create_linear_cpd([group], [-1, 1], [[], []], [1, 0.25]),
        create_linear_cpd([group, x], [1, 1], [[2], [-1]], [1, 1]),
        TabularCPD(np.array([[0.9, 0.1], [0.4, 0.6]])),
    ]
    return build_model([group, x, y, flag], [(), (0,), (0, 1), (0,)], cpds)


def create_age_model(**fields):
    """Integer ages are uniform within 0-19, 20-59 and 60-79, with probabilities 0.2, 0.5 and 0.3."""
    distribution = {"resolution": 1.0, "segment_knots": (-0.5, 79.5), "segment_weights": (800.0,)}
    age = create_numeric_column("age", (20.0, 60.0), source_type="int64", **distribution, **fields)
    columns = [age, ColumnEncoding("ill", ("no", "yes")), ColumnEncoding("children", ("0", "1", "2", "3"))]
    tables = [[0.2, 0.5, 0.3], [[0.9, 0.1], [0.8, 0.2], [0.5, 0.5]], [0.4, 0.3, 0.2, 0.1]]
    return build_model(columns, [(), (0,), ()], [TabularCPD(np.array(table)) for table in tables])
