"""Seeded networks with structured CPDs, and random queries on them."""

import numpy as np

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.noisy_max import NoisyMaxCPD
from bnspark.core.cpds.structured import AdditiveCPD, Term, TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.network import Network
from bnspark.inference.evidence import Evidence


def build_network(parents, cpds):
    states = tuple(tuple(f"s{state}" for state in range(cpd.shape[-1])) for cpd in cpds)
    names = tuple(f"v{variable}" for variable in range(len(cpds)))
    return Network(names, states, tuple(map(tuple, parents)), tuple(cpds))


def create_term(shape, axes, create_values):
    tree = DecisionTree.from_groups(axes, [np.arange(shape[axis]) for axis in axes])
    return Term(tree, create_values(int(np.prod([shape[axis] for axis in axes]))))


def create_additive_cpd(random, shape, scale=1.0):
    axes = range(len(shape) - 1)
    scopes = [[], *([axis] for axis in axes), *([axis - 1, axis] for axis in axes[1::3])]

    def create_values(leaf_count):
        return random.normal(0, scale, (leaf_count, shape[-1]))

    return AdditiveCPD(shape, tuple(create_term(shape, scope, create_values) for scope in scopes))


def create_noisy_max_cpd(random, shape):
    order = random.permutation(shape[-1])
    concentrations = np.where(np.arange(shape[-1]) == order[0], 6, 1)
    effects = [random.dirichlet(concentrations, cardinality) for cardinality in shape[:-1]]
    return NoisyMaxCPD.from_effects(random.dirichlet(concentrations), effects, order.tolist())


def create_tree_cpd(random, shape):
    """Return a tree whose branches lead to random later nodes or leaves, so that paths can merge."""
    axes = random.integers(len(shape) - 1, size=5) if len(shape) > 1 else np.empty(0, int)
    branches = [
        random.choice([*range(node + 1, 5), -1, -2, -3], shape[axis]) for node, axis in enumerate(axes)
    ]
    offsets = np.cumsum([0, *map(len, branches)], dtype=np.int32)
    tree = DecisionTree(axes.astype(np.int32), offsets, np.concatenate([[], *branches]).astype(np.int32))
    return TreeCPD(shape, (Term(tree, random.dirichlet(np.ones(shape[-1]), 3)),))


def create_tabular_cpd(random, shape):
    return TabularCPD(random.dirichlet(np.ones(shape[-1]), shape[:-1]))


ALL_CPD_FACTORIES = (create_additive_cpd, create_noisy_max_cpd, create_tree_cpd, create_tabular_cpd)


def create_structured_network(
    seed, variable_count=7, max_parents=4, cardinalities=(2, 2, 3, 4), factories=ALL_CPD_FACTORIES
):
    random = np.random.default_rng(seed)
    sampled_cardinalities, order = (
        random.choice(cardinalities, variable_count),
        random.permutation(variable_count),
    )
    parents, cpds = [()] * variable_count, [None] * variable_count
    for index, child in enumerate(order):
        parents[child] = random.choice(order[:index], min(index, max_parents), replace=False).tolist()
        shape = tuple(sampled_cardinalities[[*parents[child], child]].tolist())
        cpds[child] = factories[random.integers(len(factories))](random, shape)
    return build_network(parents, cpds)


def create_noisy_or_network(priors, strengths, leak):
    """Return independent binary causes, and as the last variable their noisy-OR."""
    effects = [np.array([[1, 0], [1 - strength, strength]]) for strength in strengths]
    cpds = [TabularCPD(np.array([1 - prior, prior])) for prior in priors]
    cpds.append(NoisyMaxCPD.from_effects(np.array([1 - leak, leak]), effects))
    return build_network([*[()] * len(priors), range(len(priors))], cpds)


def create_random_evidence(seed, network):
    random, hard, soft, interventions = np.random.default_rng([seed, 2]), {}, {}, {}
    for variable, cardinality in enumerate(network.cardinalities):
        draw = random.random()
        if draw < 0.35:
            (hard if draw < 0.27 else interventions)[variable] = int(random.integers(cardinality))
        elif draw < 0.45:
            soft[variable] = random.random(cardinality)
    return Evidence(hard, soft, interventions)


def enable_chains(monkeypatch):
    """Make every importance sample look degenerate: one row holds all of the weight."""

    def sample_rows(self, sampler, min_rows):
        self.log_weights = np.append(0.0, np.full(min_rows, -np.inf))

    monkeypatch.setattr("bnspark.inference.monte_carlo.estimation.Estimation._sample_rows", sample_rows)
