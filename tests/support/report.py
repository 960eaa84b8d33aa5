"""Result fixtures for the report tests, and a parser for the page's data."""

import json
import re
import zlib
from base64 import b64decode
from dataclasses import replace

import numpy as np

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import AdditiveCPD, Term
from bnspark.core.cpds.tabular import TabularCPD
from bnspark.core.network import Network
from bnspark.persistence.loading import create_result

SPECIAL_NAMES = (
    "</script><img src=x>",
    '"',
    r"\N",
    "{{x}}",
    "a:b",
    "色泽",
    "ends in \\",
    "&amp; &nbsp; &x;",
    "<!-- insert script -->",
    "<b>bold</b>",
    "it's $(true)",
    "__proto__",
    "%1",
    "R&D &; --> ]]>",
    "a -> b; }",
)


def build_random_result(parents, sizes=2, names=None, states=None, seed=0):
    """Return a result with random CPTs and no counts, like one loaded from a network file."""
    random = np.random.default_rng(seed)
    sizes = [sizes] * len(parents) if isinstance(sizes, int) else sizes
    names = names or [f"v{index}" for index in range(len(parents))]
    states = states or [[f"s{state}" for state in range(size)] for size in sizes]
    cpts = [
        random.dirichlet(np.ones(len(labels)), [len(states[parent]) for parent in family])
        for labels, family in zip(states, parents, strict=True)
    ]
    return create_result(
        Network.from_tables(tuple(names), tuple(map(tuple, states)), tuple(map(tuple, parents)), tuple(cpts))
    )


def build_result(parents, cpds, names=None):
    """Return a result for `cpds`, which may be arrays. Every arc has a different strength."""
    cpds = tuple(
        TabularCPD(np.array(cpd, float)) if isinstance(cpd, list | np.ndarray) else cpd for cpd in cpds
    )
    names = tuple(names or (f"v{index}" for index in range(len(parents))))
    states = tuple(tuple(f"s{state}" for state in range(cpd.shape[-1])) for cpd in cpds)
    result = create_result(Network(names, states, tuple(map(tuple, parents)), cpds))
    strengths = np.random.default_rng(0).permutation(len(result.arcs)) + 1.0
    arcs = (replace(arc, strength=float(bits)) for arc, bits in zip(result.arcs, strengths, strict=True))
    return replace(result, arcs=tuple(arcs))


def build_term(axes, values):
    """Return the term with a leaf for each joint state of `axes`, which are the leading axes of `values`."""
    values = np.array(values, float)
    tree = DecisionTree.from_groups(axes, [np.arange(size) for size in values.shape[:-1]])
    return Term(tree, values.reshape(-1, values.shape[-1]))


def build_dense_result(cardinalities, max_parents, scale=0.5, seed=0):
    """Return a network of additive CPDs, with the `max_parents` preceding variables as parents."""
    random, parents, cpds = np.random.default_rng(seed), [], []
    for child, cardinality in enumerate(cardinalities):
        parents.append(range(max(child - max_parents, 0), child))
        shape = [cardinalities[parent] for parent in parents[-1]]
        scopes = [(), *((axis,) for axis in range(len(shape))), *[(0, 1)] * (len(shape) > 1)]
        terms = (
            build_term(axes, random.normal(0, scale, [*(shape[axis] for axis in axes), cardinality]))
            for axes in scopes
        )
        cpds.append(AdditiveCPD((*shape, cardinality), tuple(terms)))
    return build_result(parents, cpds)


def append_dense_component(result):
    """Return `result` with 25 further variables, unrelated to the others, that force the page to sample."""
    network, count = result.network, len(result.network.names)
    widest = build_dense_result([2] * 25, 24).network.cpds[-1]
    component = build_result([()] * 24 + [range(24)], [[0.5, 0.5]] * 24 + [widest]).network
    combined = Network(
        (*network.names, *(f"extra {name}" for name in component.names)),
        (*network.states, *component.states),
        (*network.parents, *(tuple(parent + count for parent in family) for family in component.parents)),
        (*network.cpds, *component.cpds),
    )
    return replace(create_result(combined), manifest=result.manifest, target_counts=result.target_counts)


def compute_joint(network):
    """Return the joint distribution by brute force, with an axis for each variable."""
    grids = np.indices(network.cardinalities, sparse=True)
    joint = np.ones(network.cardinalities)
    for child, (family, cpd) in enumerate(zip(network.parents, network.cpds, strict=True)):
        joint = joint * cpd.to_table()[tuple(grids[member] for member in (*family, child))]
    return joint


def compute_marginals(joint, likelihoods):
    """Return each variable's posterior, given a likelihood vector for some axes of `joint`."""
    for axis, likelihood in likelihoods.items():
        joint = joint * np.reshape(likelihood, [-1 if other == axis else 1 for other in range(joint.ndim)])
    return [np.einsum(joint, range(joint.ndim), [axis]) / joint.sum() for axis in range(joint.ndim)]


def set_target(result, name, row_count=1000, **manifest):
    """Return `result` with the manifest of a run that had the target `name`."""
    return replace(result, manifest={"settings": {"target": name}, "rows": row_count, **manifest})


def build_chain(length):
    return [()] + [(index,) for index in range(length - 1)]


def build_special_name_result():
    """Return a chain whose names and states all need escaping in HTML, DOT or a shell."""
    return build_random_result(
        build_chain(len(SPECIAL_NAMES)), names=SPECIAL_NAMES, states=[SPECIAL_NAMES] * len(SPECIAL_NAMES)
    )


def parse_page_content(page):
    """Return the JSON data embedded in `page`, with its arrays decoded."""
    content = json.loads(
        re.search(r'<script type="application/json" id="data">(.*?)</script>', page.decode())[1]
    )
    buffer = zlib.decompress(b64decode(content["arrays"]["deflated"]))
    index = content["arrays"]["index"].items()
    return content | {
        "arrays": {
            name: np.frombuffer(buffer, data_type, length, offset)
            for name, (data_type, offset, length) in index
        }
    }
