"""Estimate the effect of a treatment, on Spark. The options are those of `bnspark effect`.

spark-submit [Spark's options] jobs/effect.py MODEL INPUT --treatment COLUMN ... --json [options]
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
    sys.exit(run_on_spark("effect", sys.argv[1:]))
