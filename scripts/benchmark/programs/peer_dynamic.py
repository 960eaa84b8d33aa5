"""peer_dynamic.py PEER PARQUET MAX_LAG: learn a dynamic network, and print its arcs as JSON.

The table has the columns `machine` and `time`, and series of equal length.
"""

import json
import sys
import tempfile

import numpy as np
import pyarrow.parquet as pq


def learn_with_pyagrum(series: np.ndarray, names: list[str], max_lag: int) -> list[tuple[str, str, int]]:
    """KTBNLearner reads one CSV file for each series."""
    from pyagrum import BayesNet, RangeVariable
    from pyagrum.ktbn import KTBNLearner

    schema = BayesNet()
    for name, max_state in zip(names, series.max(axis=(0, 1)).tolist(), strict=True):
        schema.add(RangeVariable(name, "", 0, max_state))
    with tempfile.TemporaryDirectory() as directory:
        header = ",".join(names).encode() + b"\n"
        for index, states in enumerate(series, 1):
            characters = np.full((len(states), 2 * len(names)), ord(","), np.uint8)
            characters[:, ::2], characters[:, -1] = states + ord("0"), ord("\n")
            with open(f"{directory}/series{index}.csv", "wb") as file:
                file.write(header + characters.tobytes())
        learner = KTBNLearner(directory, "series", len(series), max_lag + 1, schema)
        learner.useScoreBIC().useGreedyHillClimbing().useSmoothingPrior(1e-3)
        arcs = learner.learnKTBN().arcs()
    return [(source, target, end - start) for (source, start), (target, end) in arcs if end == max_lag]


def learn_with_tigramite(series: np.ndarray, names: list[str], max_lag: int) -> list[tuple[str, str, int]]:
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.gsquared import Gsquared
    from tigramite.pcmci import PCMCI

    frame = DataFrame(series.astype(np.int32), analysis_mode="multiple", var_names=names)
    graph = PCMCI(frame, Gsquared()).run_pcmciplus(tau_max=max_lag)["graph"]
    is_arc = (graph != "") & (graph != "<--")
    return [(names[source], names[target], lag) for source, target, lag in np.argwhere(is_arc).tolist()]


if __name__ == "__main__":
    peer, path, max_lag = sys.argv[1:]
    table = pq.read_table(path).sort_by([("machine", "ascending"), ("time", "ascending")])
    names = table.drop_columns(["machine", "time"]).column_names
    states = np.column_stack([table[name].to_numpy() for name in names])
    series = states.reshape(len(table["machine"].unique()), -1, len(names))
    learn = {"pyagrum": learn_with_pyagrum, "tigramite": learn_with_tigramite}[peer]
    print(json.dumps({"arcs": learn(series, names, int(max_lag))}))
