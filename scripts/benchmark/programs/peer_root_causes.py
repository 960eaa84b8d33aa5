"""peer_root_causes.py NETWORK TRAINING ROWS TARGET ROW_COUNT: print DoWhy's causes and rate as JSON.

DoWhy gets the true graph and linear mechanisms. The rate excludes fitting.
"""

import json
import sys
import time
from pathlib import Path

import networkx as nx
import pandas as pd
from dowhy import gcm

if __name__ == "__main__":
    network, training, rows, target, row_count = sys.argv[1:]
    gcm.config.disable_progress_bars()
    gcm.config.set_default_n_jobs(1)  # Worker processes cost more than they save on a few rows.
    gcm.util.general.set_random_seed(0)
    graph = nx.DiGraph(json.loads(Path(network).read_text())["arcs"])
    model = gcm.InvertibleStructuralCausalModel(graph)
    for node, parent_count in graph.in_degree:
        regression = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
        model.set_causal_mechanism(node, regression if parent_count else gcm.EmpiricalDistribution())
    gcm.fit(model, pd.read_parquet(training))
    anomalies = pd.read_parquet(rows).head(int(row_count))
    start_time = time.perf_counter()
    scores = pd.DataFrame(gcm.attribute_anomalies(model, target, anomalies))
    rate = len(anomalies) / (time.perf_counter() - start_time)
    print(json.dumps({"causes": scores.idxmax(axis=1).tolist(), "rate": rate}))
