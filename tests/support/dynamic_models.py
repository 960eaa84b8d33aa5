"""Hand-built dynamic models, and their exact posteriors by methods that share no code with bnspark's."""

import itertools

import numpy as np
import pandas as pd

from bnspark.api.model import Model
from bnspark.core.dynamics import Dynamics, create_lagged_copy, format_lagged_name
from bnspark.core.graph.records import Arc
from bnspark.core.network import Network
from bnspark.core.result import Result
from bnspark.core.variables import ColumnEncoding
from bnspark.persistence.linear_gaussian import LinearEquation, build_network, derive_encodings


def create_model(network, columns, max_lag, static=()):
    arcs = tuple(
        Arc(parent, child, True)
        for child, parents in enumerate(network.parents)
        for parent in parents
        if not columns[child].lag
    )
    dynamics = Dynamics("time", "machine", max_lag, 1.0, static_variables=static)
    return Model(Result(network, tuple(columns), arcs, dynamics=dynamics))


def list_window(names, max_lag, static=()):
    """Return each (name, lag) in a topological order."""
    return [(name, 0) for name in static] + [(name, lag) for lag in range(max_lag, -1, -1) for name in names]


def create_discrete_model(seed, cardinalities, max_lag=1, static=(), parent_count=2):
    """Return random tables over a random graph. Every variable that is not static depends on its past."""
    random = np.random.default_rng(seed)
    window = list_window([name for name in cardinalities if name not in static], max_lag, static)
    columns, parents, tables = [], [], []
    for index, (name, lag) in enumerate(window):
        column = ColumnEncoding(name, tuple(f"s{state}" for state in range(cardinalities[name])))
        columns.append(create_lagged_copy(column, lag) if lag else column)
        family = set(random.permutation(index)[:parent_count].tolist())
        family |= {window.index((name, lag + 1))} if (name, lag + 1) in window else set()
        parents.append(tuple(sorted(family)))
        shape = [cardinalities[window[parent][0]] for parent in parents[-1]]
        tables.append(random.dirichlet(np.full(cardinalities[name], 0.7), shape))
    names, states = zip(*((column.name, column.states) for column in columns), strict=True)
    return create_model(Network.from_tables(names, states, tuple(parents), tables), columns, max_lag, static)


def create_linear_model(equations, max_lag=1):
    """`equations` maps each (name, lag) to its intercept, its variance and its slopes by (name, lag)."""
    window = list(equations)
    linear = [
        LinearEquation(tuple(map(window.index, slopes)), intercept, tuple(slopes.values()), variance)
        for intercept, variance, slopes in equations.values()
    ]
    encodings = dict(zip(window, derive_encodings([name for name, _ in window], linear), strict=True))
    columns = [
        create_lagged_copy(encodings[name, 0], lag) if lag else encodings[name, 0] for name, lag in window
    ]
    assert [column.name for column in columns] == [format_lagged_name(*key) for key in window]
    return create_model(build_network(columns, linear), columns, max_lag)


def compute_joint(model, step_count):
    """Return the (name, step) of each axis, and the joint table of a series. A static variable has step 0."""
    result = model.result
    static, variables = result.dynamics.static_variables, result.variables

    def get_node(index, step):
        name = variables[index].current_variable or variables[index].name
        return name, 0 if name in static else step - variables[index].lag

    factors = {}
    for index, column in enumerate(variables):
        is_repeated = not column.lag and column.name not in static
        max_lag = result.dynamics.max_lag
        for step in range(max_lag, step_count) if is_repeated else [max_lag]:
            if get_node(index, step)[1] < step_count:
                scope = [get_node(member, step) for member in (*result.network.parents[index], index)]
                factors[scope[-1]] = scope, result.network.cpds[index].to_table()
    nodes = list(factors)
    operands = [(table, list(map(nodes.index, scope))) for scope, table in factors.values()]
    return nodes, np.einsum(*itertools.chain(*operands), range(len(nodes)))


def condition_joint(nodes, joint, target, evidence):
    """Return P(`target`, `evidence`), where `evidence` maps nodes to state labels."""
    operands = [joint, range(len(nodes))]
    for node, label in evidence.items():
        operands += [np.eye(joint.shape[nodes.index(node)])[int(label[1:])], [nodes.index(node)]]
    return np.einsum(*operands, [nodes.index(target)])


def read_evidence(model, rows):
    """Return the cells of one entity's `rows` by (name, step), for a series that starts at time 0."""
    static = model.result.dynamics.static_variables
    return {
        (name, 0 if name in static else row["time"]): value
        for row in rows.to_dict("records")
        for name, value in row.items()
        if name in model.variables and not pd.isna(value)
    }


def draw_history(model, seed, entity_count, step_count, missing_rate=0.3, hole_rate=0.2):
    """Return shuffled series that start at time 0, with missing cells, holes and different lengths."""
    random = np.random.default_rng(seed)
    rows = model.sample(entity_count * step_count, seed=seed, steps=step_count, quiet=True)
    for name in set(rows).intersection(model.variables):
        is_static = name in model.result.dynamics.static_variables
        keys = rows.machine if is_static else rows.index
        rows[name] = rows[name].mask(random.random(len(rows))[keys] < missing_rate)
    is_selected = (random.random(len(rows)) >= hole_rate) & (rows.time <= rows.machine % (2 * step_count))
    return rows[is_selected | (rows.time == 0)].sample(frac=1, random_state=seed)


def to_matrix(probabilities):
    return np.array([list(row.values()) for row in probabilities])


def run_kalman_smoother(transition, noise, emission, errors, initial_mean, initial_covariance, readings):
    """The textbook filter and Rauch-Tung-Striebel smoother. NaN in `readings` [step, sensor] is missing.

    Returns the filtered and the smoothed (means, covariances), and the log-likelihood of each step.
    """
    mean, covariance, filtered, predicted, log_likelihoods = initial_mean, initial_covariance, [], [], []
    for reading in readings:
        predicted.append((mean, covariance))
        is_read = ~np.isnan(reading)
        matrix, residual = emission[is_read], reading[is_read] - emission[is_read] @ mean
        innovation = matrix @ covariance @ matrix.T + np.diag(errors[is_read])
        gain = covariance @ matrix.T @ np.linalg.inv(innovation)
        distance = residual @ np.linalg.solve(innovation, residual)
        log_likelihoods.append(-(distance + np.linalg.slogdet(2 * np.pi * innovation)[1]) / 2)
        mean, covariance = mean + gain @ residual, covariance - gain @ matrix @ covariance
        filtered.append((mean, covariance))
        mean, covariance = transition @ mean, transition @ covariance @ transition.T + noise
    smoothed = [filtered[-1]]
    for (mean, covariance), (next_mean, next_covariance) in zip(
        filtered[-2::-1], predicted[:0:-1], strict=True
    ):
        gain = covariance @ transition.T @ np.linalg.inv(next_covariance)
        later_mean, later_covariance = smoothed[-1]
        correction = gain @ (later_covariance - next_covariance) @ gain.T
        smoothed.append((mean + gain @ (later_mean - next_mean), covariance + correction))
    estimates = (tuple(map(np.array, zip(*steps, strict=True))) for steps in (filtered, smoothed[::-1]))
    return *estimates, np.array(log_likelihoods)
