"""call_python_api.py CALL SOURCE KEYWORDS: call one function or method of bnspark's Python API.

KEYWORDS is JSON. Its `model` is loaded and receives the call. SOURCE selects how `data` is passed: as a
`path`, a `pandas` DataFrame, a `spark` DataFrame with a row filter, or a number, for a Spark DataFrame with
that partition count.
"""

import json
import sys
from typing import Any

import bnspark


def open_input(source: str, path: str) -> Any:
    if source == "pandas":
        import pandas as pd

        return pd.read_parquet(path)
    if source == "spark" or source.isdigit():
        from pyspark.sql import SparkSession

        frame = SparkSession.builder.getOrCreate().read.parquet(path)
        if source.isdigit():
            return frame.repartition(int(source))
        return frame.where(frame[0] != "a state that no row has")
    return path


if __name__ == "__main__":
    call, source, keywords = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
    if "data" in keywords:
        keywords["data"] = open_input(source, keywords["data"])
    receiver = bnspark.load(keywords.pop("model")) if "model" in keywords else bnspark
    getattr(receiver, call)(**keywords)
