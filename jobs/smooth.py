"""Smooth a variable over each series, on Spark. The options are those of `bnspark smooth`.

spark-submit [Spark's options] jobs/smooth.py MODEL INPUT --target COLUMN --output PATH [options]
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
    sys.exit(run_on_spark("smooth", sys.argv[1:]))
