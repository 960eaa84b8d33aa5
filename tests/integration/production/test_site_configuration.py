"""The site's Spark configuration and Hive metastore apply to sessions that bnspark starts."""

import os
import re
import sys

import pytest

import bnspark
from tests.support.engines import write_input
from tests.support.jobs import (
    CURRENT_ENVIRONMENT,
    ROOT,
    build_environment_variables,
    build_submit_command,
    ensure_environment,
    run_command,
)

pytestmark = pytest.mark.slow

CREATE_TABLE = "CREATE TABLE sales STORED AS PARQUET AS SELECT id % 2 AS a, id % 3 AS b FROM range(60)"
# These tests cover reading, so they select the algorithm that needs the fewest passes and compiled kernels.
LEARN_OPTIONS = ("--algorithm", "chow-liu")
HIVE_SITE = """<configuration><property>
<name>javax.jdo.option.ConnectionURL</name><value>jdbc:derby:{}</value>
</property></configuration>"""
READ_HIVE_TABLE = """
from pyspark.sql import SparkSession
from tests.support.engines import collect_rows, open_table

spark = SparkSession.builder.enableHiveSupport().getOrCreate()
spark.sql(
    "CREATE EXTERNAL TABLE events (color STRING, n BIGINT) PARTITIONED BY (day INT) "
    "STORED AS PARQUET LOCATION 'viewfs://lake/data'"
)
spark.catalog.recoverPartitions("events")
with open_table("events", spark, where="day = 2 and n < 5") as table:
    print(type(table.scan_columns(["color"])[0]).__name__, collect_rows(table))
"""
PRINT_CATALOG = """
from bnspark.settings import RunSettings
from bnspark.engines.spark.session import open_session

with open_session(RunSettings(master="local[1]")) as spark:
    print("rows", spark.read.parquet({path!r}).where("a = 1").count())
    print("catalog", spark.conf.get("spark.sql.catalogImplementation"))
"""


@pytest.fixture(scope="module", params=["spark4", "spark35"])
def environment(request):
    return CURRENT_ENVIRONMENT if request.param == "spark4" else ensure_environment("spark35")


@pytest.fixture(scope="module")
def site(environment, tmp_path_factory):
    """A configuration directory whose hive-site.xml names a metastore that spark-sql created beside it."""
    directory = tmp_path_factory.mktemp("site")
    command = ["spark-sql", "--master", "local[1]", "--properties-file", ROOT / "conf/spark-local.conf"]
    run_command(*command, "-e", CREATE_TABLE, cwd=directory, env=build_environment_variables(environment))
    (directory / "conf").mkdir()
    (directory / "conf/hive-site.xml").write_text(HIVE_SITE.format(directory / "metastore_db"))
    return directory


def test_job_reads_table_of_configured_metastore(environment, site, tmp_path):
    command = build_submit_command(
        "learn_network.py", "default.sales", "--output", "model", environment=environment
    )
    run_command(
        *command,
        *LEARN_OPTIONS,
        cwd=tmp_path,
        env=build_environment_variables(environment, PYTHONPATH=ROOT, SPARK_CONF_DIR=site / "conf"),
    )
    assert [counts.sum() for counts in bnspark.load(tmp_path / "model").result.counts] == [60, 60]


def test_arrow_decodes_partitions_of_hive_table_on_hadoop(environment, tmp_path):
    for day in (1, 2):
        write_input(tmp_path / f"lake/day={day}/p.parquet", {"Color": ["red", "blue"], "N": [day, 5]})
    (tmp_path / "job.py").write_text(READ_HIVE_TABLE)
    conf = {"spark.hadoop.fs.viewfs.mounttable.lake.link./data": (tmp_path / "lake").as_uri()}
    output = run_command(
        *build_submit_command(tmp_path / "job.py", conf=conf, environment=environment),
        cwd=tmp_path,
        env=build_environment_variables(environment, PYTHONPATH=ROOT),
    )
    assert "ByteRangeSource [{'color': 'red', 'n': 2, 'day': 2}]" in output


def test_command_reads_table_of_embedded_metastore(environment, site, tmp_path):
    command = ["python", "-m", "bnspark", "learn", "sales", "--output", tmp_path / "model"]
    run_command(
        *command, *LEARN_OPTIONS, cwd=site, env=build_environment_variables(environment, PYTHONPATH=ROOT)
    )
    assert [counts.sum() for counts in bnspark.load(tmp_path / "model").result.counts] == [60, 60]


@pytest.mark.parametrize(
    ("defaults", "expected"), [("", "hive"), ("spark.sql.catalogImplementation in-memory", "in-memory")]
)
def test_site_catalog_applies_and_files_need_no_metastore(environment, site, tmp_path, defaults, expected):
    (tmp_path / "hive-site.xml").write_text(HIVE_SITE.format(site / "metastore_db"))
    (tmp_path / "spark-defaults.conf").write_text(defaults)
    program = PRINT_CATALOG.format(path=str(site / "spark-warehouse/sales"))
    shell_variables = build_environment_variables(environment, PYTHONPATH=ROOT, SPARK_CONF_DIR=tmp_path)
    output = run_command("python", "-c", program, cwd=tmp_path, env=shell_variables)
    assert f"rows 30\ncatalog {expected}\n" in output
    assert sorted(os.listdir(tmp_path)) == ["hive-site.xml", "spark-defaults.conf"]  # No derby.log.


def test_table_lookup_without_metastore_creates_no_files(tmp_path):
    command = [sys.executable, "-m", "bnspark", "learn", "sales", "--output", "model"]
    assert "catalog" in run_command(
        *command, status=3, cwd=tmp_path, env=build_environment_variables(PYTHONPATH=ROOT)
    )
    assert not os.listdir(tmp_path)


def test_documented_options_keep_site_defaults(environment, tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.site.value 7\nspark.driver.memory 1g\n")
    (tmp_path / "job.py").write_text(
        "from pyspark import SparkContext\n"
        "conf = SparkContext().getConf()\n"
        "print('values', conf.get('spark.site.value'), conf.get('spark.driver.memory'))"
    )
    pattern = (
        r"--load-spark-defaults --properties-file \S+"
        if environment == CURRENT_ENVIRONMENT
        else r"\$\(sed .*"
    )
    options = re.search(pattern, (ROOT / "conf/spark-local.conf").read_text())[0]
    command = f"spark-submit --master local {options} {tmp_path / 'job.py'}"
    output = run_command(
        "bash", "-c", command, cwd=ROOT, env=build_environment_variables(environment, SPARK_CONF_DIR=tmp_path)
    )
    assert "values 7 2g" in output
