"""Small runs that together call every kernel, with the argument types that real tables give it.

`python -m bnspark.precompilation.workloads NAME` runs one, and prints the names of its kernels' files.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

import bnspark
from bnspark.core.cpds.structured import StructuredCPD
from bnspark.core.missingness import augment_network
from bnspark.datasets import simulate_readings
from bnspark.engines.spark.string_packing import StringPacking
from bnspark.engines.spark.warmup import initialize_numba
from bnspark.inference.compiled_states import draw_states
from bnspark.inference.row_completion import IncompleteRows, RowCompleter
from bnspark.inference.row_families import FamilyScorer
from bnspark.jit.cache import used_file_names
from bnspark.learning.cpds.tree_growing import grow_tree
from bnspark.learning.structure.search.candidate_pool import compute_regrets
from bnspark.preprocessing.profiling.histogram import round_down
from bnspark.statistics import requests
from bnspark.statistics.block_statistics import create_statistics_from_codes

_learn = partial(bnspark.learn, engine="local", quiet=True)
_learn_series = partial(_learn, time_column="time", entity_column="machine")


def _simulate_table() -> pd.DataFrame:
    return simulate_readings(20, 100).drop(columns=["time", "machine"])


def _simulate_numbers(row_count: int, column_count: int) -> pd.DataFrame:
    numbers = np.random.default_rng(0).normal(size=(row_count, column_count)).cumsum(axis=1)
    return pd.DataFrame(numbers).add_prefix("x")


def _remove_cells(table: pd.DataFrame, fraction: float) -> pd.DataFrame:
    return table.mask(np.random.default_rng(0).random(table.shape) < fraction)


def _use_model(model: bnspark.Model, table: pd.DataFrame, target: str) -> None:
    for rows in (table.dropna()[:50], _remove_cells(table[:50], 0.5)):
        model.predict(rows, target=target, quiet=True)
        model.evaluate(rows, target=target, quiet=True)
        model.impute(rows, quiet=True)
        model.impute(rows, draw=True, quiet=True)
        model.attribute(rows, target=target, quiet=True)
    model.sample(50, quiet=True)
    model.update(table, quiet=True)
    model.query(target, {"shutdown": "yes"})
    # An arena of one cell makes this network take the path of one that is too dense to eliminate.
    completer = RowCompleter(augment_network(model.network, ()), arena_cells=1)
    codes = np.full((len(model.variables), 1), -1, np.int16)
    empty_row = IncompleteRows(codes, np.ones(1, np.int64), np.full(1, -1, np.int16), np.zeros(1, np.uint64))
    completer.compute_marginals(empty_row)
    for cpd in model.network.cpds:
        if isinstance(cpd, StructuredCPD):
            parent_states = tuple(np.zeros((len(cpd.shape) - 1, 1), np.int64))
            FamilyScorer(cpd).compute_probabilities(
                parent_states, draw_states(cpd, parent_states, np.zeros(1))
            )


def use_mixed_networks() -> None:
    table = _simulate_table()
    _use_model(_learn(table, target="fault"), table, "fault")
    _use_model(_learn(table, target="oil_celsius"), table, "oil_celsius")


def use_tabular_networks() -> None:
    table = _simulate_table()
    _use_model(_learn(table, cpd="table", numeric="bins"), table, "fault")


def learn_structures() -> None:
    table = _simulate_table().dropna()
    _learn(table, numeric="bins", bootstrap=2, noisy_or="shutdown")
    _learn(table, algorithm="classic")
    _learn(_simulate_numbers(200, 13).gt(0), posterior_samples=10)
    _learn(_simulate_numbers(70_000, 3).astype({"x0": np.float32}))
    _learn(_remove_cells(_simulate_numbers(500, 3), 0.1))
    grow_tree(np.arange(8).reshape(2, 2, 2), np.zeros(2, bool), np.ones(2))
    round_down(np.ones(1), 1)
    compute_regrets(requests.pad_lists([(0,), (1, 0)]), np.zeros(2), [0, 1])


def use_series() -> None:
    series = simulate_readings(4, 100)
    discrete = series[["machine", "time", "coolant", "fault", "shutdown"]]
    _learn_series(discrete).forecast(discrete, target="fault", horizon=1, quiet=True)
    _learn_series(discrete, latent="hidden=2").smooth(discrete, target="hidden", quiet=True)
    numeric = series[["machine", "time", "load_percent", "oil_celsius"]]
    _learn_series(numeric, latent="hidden=continuous").smooth(numeric, target="hidden", quiet=True)
    _learn_series(series, event_column="fault")


def count_tables() -> None:
    cardinalities = [2, 3, 100, 100]
    codes = np.random.default_rng(0).integers(cardinalities, size=(1000, 4))
    batch = requests.RequestBatch.from_variable_lists([(0, 1), (2, 3), (2, 3, 0), (2, 3, 1), (3, 2)])
    requests.count_tables(create_statistics_from_codes(codes, cardinalities), batch, "count")


def run_spark_worker() -> None:
    initialize_numba()
    packing = StringPacking.from_columns(["a", "b"], [True, True])
    packing.unpack_batch(pa.record_batch({"packed": [b"a\xffb\xff_______"]}))


# In this order, two processes seldom compile the same kernel at the same time.
WORKLOADS = {
    workload.__name__: workload
    for workload in (
        learn_structures,
        use_series,
        use_mixed_networks,
        use_tabular_networks,
        run_spark_worker,
        count_tables,
    )
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    WORKLOADS[sys.argv[1]]()
    print(*used_file_names)
