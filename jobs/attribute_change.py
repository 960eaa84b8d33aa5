"""Explain the change between two tables, on Spark. The options are those of `bnspark attribute-change`.

spark-submit [Spark's options] jobs/attribute_change.py MODEL BEFORE AFTER --target COLUMN[=STATE] [options]
"""

import sys

try:
    from bnspark.cli.job import run_on_spark
except ModuleNotFoundError as error:
    sys.exit(
        f"bnspark: error: {error} in {sys.executable}. Set spark.pyspark.driver.python "
        "to an interpreter that has bnspark installed."
    )

if __name__ == "__main__":
    sys.exit(run_on_spark("attribute-change", sys.argv[1:]))
