"""Add root causes and contributions to a table, on Spark. The options are those of `bnspark attribute`.

spark-submit [Spark's options] jobs/attribute.py MODEL INPUT --output PATH [options]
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
    sys.exit(run_on_spark("attribute", sys.argv[1:]))
