"""Synthetic results that populate every field, and helpers to compare results."""

from dataclasses import replace

import numpy as np

from bnspark.core.cpds.decision_tree import DecisionTree
from bnspark.core.cpds.structured import AdditiveCPD, Term, TreeCPD
from bnspark.core.cpds.tabular import to_tabular_cpds
from bnspark.core.graph.records import AbsentLink, Arc, Discrepancy, Independence, TraceStage
from bnspark.core.network import Network
from bnspark.core.result import Result, TabularApproximation
from bnspark.core.variables import ColumnEncoding
from bnspark.inference.forward_sampling import draw_samples
from bnspark.persistence.loading import create_result

SPECIAL_NAMES = ("a.b `c`", "色泽", '</script>\n"x"')


def build_synthetic_result(row_count=1):
    """Return a result whose tables all depend on `row_count`, so that a mixture of two is detectable."""
    states = (("< 1.5", "≥ 1.5", "(gap)"), ("青绿", "(other)"), ("", "a, b"))
    parents = ((), (2, 0), ())
    random = np.random.default_rng(row_count)
    counts = tuple(random.integers(1, 2**40, shape) for shape in [(3,), (2, 3, 2), (2,)])
    cpts = tuple(table / table.sum(-1, keepdims=True) for table in counts)
    columns = (
        ColumnEncoding(
            SPECIAL_NAMES[1],
            states[1],
            "pooled",
            f"{row_count} rare",
            infrequent_values=("x", "y"),
            infrequent_state=1,
        ),
        ColumnEncoding("id", (), "set aside", "an ID", source_type="int64"),
        ColumnEncoding(SPECIAL_NAMES[2], states[2]),
        ColumnEncoding(
            SPECIAL_NAMES[0],
            states[0],
            "binned",
            "",
            (1.5,),
            missing_state=2,
            null_values=("NA",),
            decimal=",",
        ),
    )
    return Result(
        Network.from_tables(SPECIAL_NAMES, states, parents, cpts),
        columns,
        arcs=(Arc(0, 1, True, float(row_count), 0.9, 0.6, 0.3), Arc(2, 1, False, 2.5, 1.0, 0.5, 0.5)),
        counts=counts,
        independences=(Independence(0, 2, (1,), 0.25, float(row_count), 2, 0.5),),
        absent_links=(AbsentLink(0, 2, 1 / row_count, 0.25, 0.0),),
        trace=(
            TraceStage("prune", None, None, row_count, 1, 0.5),
            TraceStage("refine", 2, 10.5, 7, 2, 0.25, "a note"),
        ),
        manifest={"rows": row_count, "engine": "local", "settings": {"bootstrap": 10}, "holdout": None},
    )


def build_structured_result(parent_count=30):
    """Return a result with roots, a tree CPD, and an additive CPD whose table is too large to expand."""
    random = np.random.default_rng(parent_count)
    roots = tuple(range(parent_count))
    tree_child, additive_child = parent_count, parent_count + 1
    names = (*(f"x{root}" for root in roots), "tree", "additive")
    states = (("a", "b", "c"),) * (parent_count + 1) + (("no", "yes"),)
    merged = DecisionTree.from_groups([0, 1], [np.array([0, 1, 1]), np.array([0, 0, 1])])
    tree = TreeCPD((3, 3, 3), (Term(merged, random.dirichlet(np.ones(3), 4)),))
    terms = [
        Term(DecisionTree.from_groups([root], [np.arange(3)]), random.normal(size=(3, 2)) / (1 + root))
        for root in roots
    ]
    additive = AdditiveCPD((*[3] * parent_count, 2), (*terms, Term(merged, random.normal(size=(4, 2)))))
    cpds = (*to_tabular_cpds(random.dirichlet(np.full(3, 9), parent_count)), tree, additive)
    network = Network(names, states, (*[()] * parent_count, (0, 1), roots), cpds)
    rows = draw_samples(network, 2000, seed=1)

    def count_rows(*variables):
        counts = np.zeros([len(states[variable]) for variable in variables], np.int64)
        np.add.at(counts, tuple(rows[:, variables].T), 1)
        return counts

    table_parents = (*network.parents[:-1], (0, 2))
    counts = tuple(count_rows(*family, child) for child, family in enumerate(table_parents))
    approximation = TabularApproximation((0, 2), counts[-1] / counts[-1].sum(axis=-1, keepdims=True))
    return replace(
        create_result(network),
        counts=counts,
        approximations={additive_child: approximation},
        discrepancies=(Discrepancy(1, tree_child, 0.05, 2, 1, 300, 0.5, 0.25),),
        target_counts={variable: count_rows(variable, additive_child) for variable in range(additive_child)},
        manifest={"rows": len(rows), "settings": {"target": "additive"}},
    )


def get_cpd_content(cpd):
    if cpd.kind == "table":
        return cpd.to_table().tolist()
    return cpd.kind, cpd.shape, {name: array.tolist() for name, array in cpd.to_arrays().items()}


def get_result_content(result):
    """Return the content of `result` as values that support ==."""
    network = result.network
    return {
        "network": (
            network.names,
            network.states,
            network.parents,
            [get_cpd_content(cpd) for cpd in network.cpds],
        ),
        "approximations": {
            child: (parents, table.tolist()) for child, (parents, table) in result.approximations.items()
        },
        "target_counts": {variable: table.tolist() for variable, table in result.target_counts.items()},
        "discrepancies": result.discrepancies,
        "counts": result.counts and [table.tolist() for table in result.counts],
        "records": (result.columns, result.arcs, result.independences, result.absent_links, result.trace),
        "manifest": {
            key: value
            for key, value in result.manifest.items()
            if key not in ("format_version", "run", "files", "tabular_approximations")
        },
    }


def read_directory_tree(directory):
    return {
        str(path.relative_to(directory)): path.is_file() and path.read_bytes()
        for path in directory.rglob("*")
    }
