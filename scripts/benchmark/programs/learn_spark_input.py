"""learn_spark_input.py SOURCE URI COLUMNS [OUTPUT]: learn from the Parquet files at URI through Spark SQL.

SOURCE is `table` to register them as the table `events` and learn from its partition `day = 2`, `register`
to only register them, or `join` to learn from their join with a small table, which keeps every row.
COLUMNS declares the stored columns of the table.
"""

import sys

from pyspark.sql import SparkSession

import bnspark

if __name__ == "__main__":
    source, uri, columns, *output = sys.argv[1:]
    spark = SparkSession.builder.getOrCreate()
    if source == "join":
        frame = spark.read.parquet(uri)
        excluded = spark.range(1).selectExpr(f"string(id) AS `{frame.columns[0]}`")
        bnspark.learn(frame.join(excluded, frame.columns[0], "left_anti"), output[0])
    else:
        spark.sql(
            f"CREATE TABLE events ({columns}, day INT) USING parquet PARTITIONED BY (day) LOCATION '{uri}'"
        )
        spark.catalog.recoverPartitions("events")
        if source == "table":
            bnspark.learn("events", output[0], spark=spark, where="day = 2", exclude=["day"])
