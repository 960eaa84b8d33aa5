"""Add new rows to a model, on Spark. The options are those of `bnspark update`.

spark-submit [Spark's options] jobs/update.py MODEL INPUT --output DIR [options]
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
    sys.exit(run_on_spark("update", sys.argv[1:]))
