"""Random networks with structured CPDs, for the tests of the row kernels."""

from dataclasses import dataclass

import numpy as np

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import AdditiveCPD, Link, StructuredCPD, Term, TreeCPD
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.network import Network
from bnspark.inference.row_inference import RowScorer
from bnspark.inference.row_solver import EncodedRows, RowSolver


@dataclass(frozen=True, eq=False)
class CumulativeCPD(StructuredCPD):
    link = Link.CUMULATIVE


@dataclass(frozen=True, eq=False)
class NormalCPD(StructuredCPD):
    link = Link.NORMAL


def create_tree(axes, shape):
    """Return a tree with a leaf for each joint state of `axes`, and the number of leaves."""
    tree = DecisionTree.from_groups(axes, [np.arange(shape[axis]) for axis in axes])
    return tree, int(np.prod([shape[axis] for axis in axes]))


def create_cpd(kind, shape, random, scale=1.0):
    parent_count, cardinality = len(shape) - 1, shape[-1]
    pairs = [random.permutation(parent_count)[:2].tolist() for _ in range(2 * (parent_count > 1))]
    trees = [create_tree(axes, shape) for axes in ([], *([axis] for axis in range(parent_count)), *pairs)]

    def create_terms(draw_values):
        return tuple(Term(tree, draw_values(leaf_count)) for tree, leaf_count in trees)

    def draw_distributions(size):
        return random.dirichlet(np.full(cardinality, 2.0), size)

    match kind:
        case "table":
            return TabularCPD(draw_distributions(shape[:-1]))
        case "tree":
            return TreeCPD(shape, create_terms(draw_distributions)[-1:])
        case "cumulative":
            return CumulativeCPD(shape, create_terms(lambda size: np.log(draw_distributions(size).cumsum(1))))
        case "normal":
            terms = create_terms(lambda size: random.uniform([-1, 0.2], [1, 1], (size, 2)))
            return NormalCPD(shape, terms, np.linspace(-1, 1, cardinality - 1))
    terms = create_terms(lambda size: random.normal(0, scale, (size, cardinality)))
    if kind == "extreme":  # The terms cancel, but the product of their exponentials would underflow.
        offsets = np.linspace(0, 900, cardinality)[None]
        terms += (Term(trees[0][0], offsets), Term(trees[0][0], -offsets))
    return AdditiveCPD(shape, terms)


def create_structured_network(
    seed, cardinalities=(2, 3, 4, 2, 3, 2, 3), max_parents=4, kinds=None, scale=1.0
):
    random = np.random.default_rng(seed)
    kinds = kinds or ["additive", "tree", "additive", "cumulative", "normal", "table", "extreme"]
    order = random.permutation(len(cardinalities)).tolist()
    parents = tuple(
        tuple(random.permutation(order[: order.index(child)])[:max_parents].tolist())
        for child in range(len(order))
    )
    cpds = tuple(
        create_cpd(
            kinds[(seed + child) % len(kinds)],
            tuple(cardinalities[v] for v in (*family, child)),
            random,
            scale,
        )
        for child, family in enumerate(parents)
    )
    states = tuple(tuple(f"s{state}" for state in range(size)) for size in cardinalities)
    return Network(tuple(f"v{index}" for index in range(len(order))), states, parents, cpds)


def enumerate_joint(network):
    """Return the joint distribution, from the expanded tables."""
    operands = []
    for child, (family, cpd) in enumerate(zip(network.parents, network.cpds, strict=True)):
        operands += [cpd.to_table(), [*family, child]]
    return np.einsum(*operands, range(len(network.cpds)))


def draw_masked_codes(network, row_count, missing_fractions, seed):
    """Return int32 [variable, row] from the network, with -1 for a fraction of the cells."""
    random, pending = np.random.default_rng(seed), list(range(len(network.cpds)))
    codes = np.full((len(pending), row_count), -1, np.int32)
    for child in pending:
        parent_states = codes[list(network.parents[child])]
        if (parent_states < 0).any():
            pending.append(child)
            continue
        cumulative = network.cpds[child].compute_probabilities(list(parent_states)).cumsum(axis=-1)
        codes[child] = (random.random((row_count, 1)) > cumulative[..., :-1]).sum(axis=1)
    return np.where(random.random(codes.shape) < missing_fractions, np.int32(-1), codes)


def score_rows(network, target, codes, megabytes=100, columns=(), values=None):
    """Return the scores of rows from a table that has the columns in which some cell is observed."""
    values = np.empty((0, codes.shape[1])) if values is None else values
    rows = EncodedRows(codes, values, (codes >= 0).any(axis=1))
    return RowScorer(RowSolver(network, megabytes, columns), target).score(rows)
