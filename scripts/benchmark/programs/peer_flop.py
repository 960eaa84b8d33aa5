"""peer_flop.py PARQUET: learn a linear Gaussian network with FLOP, and print its arcs as JSON."""

import json
import sys

import numpy as np
import pyarrow.parquet as pq
from flopsearch import flop
from peer_learn import orient_without_colliders

if __name__ == "__main__":
    frame = pq.read_table(sys.argv[1]).to_pandas()
    names, matrix = list(frame.columns), flop(frame.to_numpy(), 2.0, restarts=50)
    # The CPDAG has 1 for an arc, and 2 in both directions for an undirected edge.
    directed, undirected = (
        [(names[source], names[target]) for source, target in np.argwhere(mask)]
        for mask in (matrix == 1, np.triu(matrix == 2))
    )
    print(json.dumps({"arcs": directed + orient_without_colliders(undirected)}))
