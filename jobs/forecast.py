"""Forecast a variable for each entity, on Spark. The options are those of `bnspark forecast`.

spark-submit [Spark options] jobs/forecast.py MODEL INPUT --target COLUMN --horizon N --output PATH [options]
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
    sys.exit(run_on_spark("forecast", sys.argv[1:]))
