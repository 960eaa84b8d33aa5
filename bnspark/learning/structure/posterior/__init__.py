"""The posterior probability of each arc, where a DAG has the weight 2^-score. `pipeline.py` has the steps."""
