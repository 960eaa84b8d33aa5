"""The jobs on Spark 3.5, over Spark Connect, and through a filesystem that is not file:."""

import json
import signal

import numpy as np
import pandas as pd
import pytest

import bnspark
from bnspark.cli.job import run_on_spark
from tests.support.jobs import (
    ROOT,
    WITHOUT_EM,
    build_environment_variables,
    build_submit_command,
    ensure_environment,
    is_alive,
    list_process_tree,
    read_network_summary,
    read_until,
    run_command,
    start_process,
    wait_until,
)


def assert_predictions_match_local_engine(output, model, input_directory):
    expected = bnspark.load(model).predict(pd.read_parquet(input_directory), "fault")
    actual = pd.read_parquet(output).sort_values("row")
    assert actual.row.tolist() == expected.row.tolist()
    assert actual.prediction.tolist() == expected.prediction.tolist()
    probabilities = ([dict(cell)["bearing"] for cell in frame.probabilities] for frame in (actual, expected))
    np.testing.assert_allclose(*probabilities, rtol=1e-12)


@pytest.mark.parametrize("engine", [["--engine", "local"], ["--engine=local"]])
def test_job_rejects_local_engine(engine, capsys):
    assert run_on_spark("learn", ["rows.parquet", "--output", "model", *engine]) == 2
    assert "always runs on Spark" in capsys.readouterr().err


@pytest.mark.slow
def test_jobs_run_on_spark_3_5(input_directory, expected_with_em, tmp_path):
    environment = ensure_environment("spark35")
    options = {
        "cwd": tmp_path,
        "env": build_environment_variables(
            environment, PYTHONPATH=ROOT, NUMBA_CACHE_DIR=tmp_path / "kernels"
        ),
    }
    run_command(
        *build_submit_command(
            "learn_network.py", input_directory, "--output", "model", environment=environment
        ),
        **options,
    )
    run_command(
        *build_submit_command(
            "predict.py",
            "model",
            input_directory,
            "--target",
            "fault",
            "--output",
            "out",
            environment=environment,
        ),
        **options,
    )
    assert read_network_summary(tmp_path / "model") == expected_with_em
    assert "3.5." in str(json.loads((tmp_path / "model/manifest.json").read_text())["versions"])
    assert_predictions_match_local_engine(tmp_path / "out", tmp_path / "model", input_directory)


LARGE_CACHE = """
import operator, os
from pyspark.sql import SparkSession
from bnspark.engines.spark.engine import SparkTable
from bnspark.engines.spark.inputs import DataFrameInput

spark = SparkSession.builder.getOrCreate()
table = SparkTable(DataFrameInput(spark.range(0, 1, 1, 1)))
dataset = table.cache_chunks(["id"], lambda chunk: os.urandom(600 << 20))
for items in (dataset, dataset.map_items(lambda item: item[1:])):
    print("bytes", items.aggregate_items(lambda items: sum(map(len, items)), operator.add, "measure"))
"""


@pytest.mark.slow
def test_partition_larger_than_heap_is_cached(tmp_path):
    (tmp_path / "job.py").write_text(LARGE_CACHE)
    program, *arguments = build_submit_command(tmp_path / "job.py")
    output = run_command(
        program, "--driver-memory", "512m", *arguments, cwd=tmp_path, env=build_environment_variables()
    )
    assert f"bytes {600 << 20}\nbytes {(600 << 20) - 1}\n" in output


@pytest.mark.slow
def test_learn_and_predict_over_spark_connect(connect_server, input_directory, expected_with_em, tmp_path):
    options = {"cwd": tmp_path, "env": build_environment_variables()}
    job = [ROOT / "jobs/learn_network.py", input_directory, "--output", "model"]
    run_command("spark-submit", "--remote", connect_server, *job, **options)
    remote = ["--remote", f"{connect_server}/;user_agent=hunter2"]
    output = run_command(
        "bnspark",
        "predict",
        "model",
        input_directory,
        "--target",
        "fault",
        "--output",
        "out",
        *remote,
        **options,
    )
    assert read_network_summary(tmp_path / "model") == expected_with_em
    assert_predictions_match_local_engine(tmp_path / "out", tmp_path / "model", input_directory)
    assert "hunter2" not in output


@pytest.mark.slow
def test_jobs_read_and_write_through_hadoop_filesystem(input_directory, expected, tmp_path):
    mounts = {"rows": input_directory, "models": tmp_path}
    conf = {
        f"spark.hadoop.fs.viewfs.mounttable.lake.link./{name}": path.as_uri() for name, path in mounts.items()
    }
    options = {"cwd": tmp_path, "env": build_environment_variables()}
    (tmp_path / "settings.toml").write_text("smoothing = 7")
    root_uri = "viewfs://lake"

    learn_arguments = [
        f"{root_uri}/rows",
        "--output",
        f"{root_uri}/models/model",
        "--config",
        f"{root_uri}/models/settings.toml",
    ]
    run_command(
        *build_submit_command("learn_network.py", *learn_arguments, *WITHOUT_EM, conf=conf), **options
    )
    assert read_network_summary(tmp_path / "model") == expected
    manifest = json.loads((tmp_path / "model/manifest.json").read_text())
    assert (manifest["engine"], manifest["settings"]["smoothing"]) == ("spark", 7)

    # Paths without a scheme resolve against the default filesystem, like HDFS on YARN.
    conf["spark.hadoop.fs.defaultFS"] = root_uri
    predict_arguments = ["/models/model", "/rows", "--target", "fault", "--output", "/models/out"]
    run_command(*build_submit_command("predict.py", *predict_arguments, conf=conf), **options)
    assert_predictions_match_local_engine(tmp_path / "out", tmp_path / "model", input_directory)


@pytest.mark.slow
def test_sigterm_to_command_stops_spark_and_leaves_no_files(input_directory, tmp_path):
    command = [
        "bnspark",
        "learn",
        input_directory,
        "--output",
        "model",
        "--master",
        "local[2]",
        "--bootstrap",
        1000,
    ]
    with start_process(*command, cwd=tmp_path, env=build_environment_variables()) as job:
        read_until(job, "pass 2")
        process_tree = list_process_tree(job)
        job.send_signal(signal.SIGTERM)
        output = job.communicate()[0]
    wait_until(lambda: not any(map(is_alive, process_tree)))
    assert job.returncode in (128 + signal.SIGTERM, -signal.SIGTERM)
    assert "Traceback" not in output and not list(tmp_path.iterdir())
