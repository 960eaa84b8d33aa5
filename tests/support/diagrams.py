"""Seeded influence diagrams, and their solution by enumerating every strategy."""

from itertools import product
from math import prod

import numpy as np

import bnspark
from bnspark.core.diagram import add_information_arcs
from bnspark.core.graph.dag import find_ancestors


def create_oil_diagram():
    """Raiffa's oil wildcatter. Testing and then drilling unless the result is diffuse is worth 22.5."""
    seismic = {"dry": [0.1, 0.3, 0.6], "wet": [0.3, 0.4, 0.3], "soaking": [0.5, 0.4, 0.1]}
    return (
        bnspark.InfluenceDiagram()
        .add_decision("drill", ["yes", "no"], observed=["result"])
        .add_decision("test", ["yes", "no"])
        .add_chance("oil", seismic, [0.5, 0.3, 0.2])
        .add_chance(
            "result",
            ["closed", "open", "diffuse"],
            lambda test, oil: seismic[oil] if test == "yes" else [1 / 3] * 3,
            parents=["test", "oil"],
        )
        .add_utility("fee", {"yes": -10, "no": 0}, parents="test")
        .add_utility("revenue", [[-70, 50, 200], [0, 0, 0]], parents=["drill", "oil"])
    )


def create_random_diagram(
    seed, chance_count=4, decision_count=2, max_cardinality=2, max_observed=2, is_regular=False
):
    """With `is_regular`, each decision observes the earlier ones and is a parent of a utility.

    pyAgrum 3.3 returns suboptimal policies for some other diagrams.
    """
    random = np.random.default_rng(seed)
    names = [f"c{index}" for index in range(chance_count)] + [f"d{index}" for index in range(decision_count)]
    names = random.permutation(names).tolist()
    sizes = {name: int(random.integers(2, max_cardinality + 1)) for name in names}
    diagram = bnspark.InfluenceDiagram()

    def draw_parents(candidates, min_count, max_count):
        return random.permutation(candidates)[: random.integers(min_count, max_count + 1)].tolist()

    for index in random.permutation(len(names)):
        name = names[index]
        states = [f"s{state}" for state in range(sizes[name])]
        if name.startswith("d"):
            earlier = [other for other in names[:index] if is_regular and other.startswith("d")]
            diagram.add_decision(name, states, draw_parents(names[:index], 0, max_observed) + earlier)
            continue
        parents = draw_parents(names[:index], 1, 2)
        table = random.dirichlet([0.7] * len(states), [sizes[parent] for parent in parents])
        table[table < 0.03] = 0
        diagram.add_chance(name, states, table / table.sum(axis=-1, keepdims=True), parents)
    for index in range(3):
        parents = draw_parents(names, 1, 3)
        if is_regular:
            parents = list(dict.fromkeys([*parents, f"d{index % decision_count}"]))
        diagram.add_utility(f"u{index}", random.normal(0, 50, [sizes[name] for name in parents]), parents)
    return diagram.to_model()


def get_information(model, limited_memory=False):
    """Return what each decision knows, by index."""
    decisions = model.result.decision_problem.decisions
    graph = add_information_arcs(model.network.parents, decisions)
    information = {}
    for decision in decisions:
        members = {decision} if limited_memory else find_ancestors(graph, [decision]) & decisions.keys()
        information[decision] = sorted(members.union(*(graph[member] for member in members)) - {decision})
    return information


def _tabulate_outcomes(model, given):
    """Return every joint state, its probability apart from the decisions, and its total utility."""
    network, problem = model.network, model.result.decision_problem
    states = np.indices(network.cardinalities).reshape(len(network.names), -1)
    weights, utilities = np.ones(states.shape[1]), np.zeros(states.shape[1])
    for child, parents in enumerate(network.parents):
        if child not in problem.decisions:
            weights = weights * network.cpds[child].to_table()[tuple(states[[*parents, child]])]
    for name, state in given.items():
        weights = weights * (states[network.names.index(name)] == model.states[name].index(state))
    for _, parents, table in problem.utilities:
        utilities = utilities + table[tuple(states[list(parents)])]
    return states, weights, utilities


def enumerate_strategies(model, information, given=None):
    """Return the maximum expected utility. The best-informed decision is optimized for each situation."""
    states, weights, utilities = _tabulate_outcomes(model, given or {})
    sizes = model.network.cardinalities
    *enumerated, last = sorted(information, key=lambda decision: len(information[decision]))
    shapes = {decision: [sizes[variable] for variable in information[decision]] for decision in information}
    situations = {
        decision: np.ravel_multi_index([*states[observed], 0 * states[0]], [*shapes[decision], 1])
        for decision, observed in information.items()
    }
    best = -np.inf
    for policies in product(*(product(range(sizes[d]), repeat=prod(shapes[d])) for d in enumerated)):
        masses = weights.copy()
        for decision, policy in zip(enumerated, policies, strict=True):
            masses *= np.take(policy, situations[decision]) == states[decision]
        totals = np.zeros((prod(shapes[last]), sizes[last]))
        np.add.at(totals, (situations[last], states[last]), masses * utilities)
        best = max(best, totals.max(axis=1).sum() / (masses.sum() / sizes[last]))
    return best


def evaluate_policies(model, policies):
    """Return the expected utility of the rules that `Model.decide` returned."""
    states, weights, utilities = _tabulate_outcomes(model, {})
    labels = {
        name: np.take(model.states[name], row) for name, row in zip(model.variables, states, strict=True)
    }
    for decision, rules in policies.items():
        assignments = ({**rule["given"], decision: rule["choice"]} for rule in rules)
        weights = weights * sum(
            np.all([labels[name] == state for name, state in assignment.items()], axis=0)
            for assignment in assignments
        )
    return weights @ utilities
