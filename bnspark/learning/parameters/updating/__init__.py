"""Add new rows to the CPDs of a network, under its graph and its encoding. `pipeline.py` shows the steps."""
