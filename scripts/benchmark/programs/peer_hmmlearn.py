"""peer_hmmlearn.py PARQUET STATES [MODEL_JSON]: fit or apply a Gaussian hidden Markov model with hmmlearn.

Prints the log-likelihood as JSON. With a model, also prints the posteriors of the first series.
"""

import json
import sys

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM

if __name__ == "__main__":
    frame = pd.read_parquet(sys.argv[1]).sort_values(["machine", "time"])
    values, lengths = (
        frame.drop(columns=["machine", "time"]).to_numpy(),
        frame.groupby("machine").size().values,
    )
    model = GaussianHMM(int(sys.argv[2]), n_iter=200, implementation="scaling", random_state=0)
    outputs = {}
    if sys.argv[3:]:
        for name, value in json.loads(sys.argv[3]).items():
            setattr(model, name, np.array(value))
        series = values[: lengths[0]]
        outputs["smooth"] = model.predict_proba(series).tolist()
        outputs["filter"] = [
            model.predict_proba(series[: end + 1])[-1].tolist() for end in range(len(series))
        ]
    else:
        model.fit(values, lengths)
    print(json.dumps({"log_likelihood": model.score(values, lengths), **outputs}))
