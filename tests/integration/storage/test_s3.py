"""Input, models and output on an S3 server, through pyarrow: in-process, on Spark and over Spark Connect."""

import gzip
import io
import json
import signal
import subprocess
import sys
import uuid
from contextlib import nullcontext
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyarrow import orc

import bnspark
from bnspark import DataError, SettingsError
from tests.support.delta import delete_rows, read_actions
from tests.support.engines import collect_rows, open_table, read_rows
from tests.support.jobs import (
    ROOT,
    build_environment_variables,
    build_submit_command,
    read_network_summary,
    run_command,
    run_connect_server,
)
from tests.support.s3 import ACCESS_KEY, REGION, SECRET_KEY

pytestmark = pytest.mark.slow

OPTIONS = {"cpd": "table", "quiet": True}
# Runs a command, and kills the process before the write, move or removal whose index is the first argument.
KILLED_COMMAND = """
import itertools, os, signal, sys
from bnspark.cli import run
from bnspark.storage.arrow import ArrowFileSystem

fatal_index, indices = int(sys.argv.pop(1)), itertools.count()
for name in ("open_output", "_rename_path", "remove_path"):
    def run_operation(*arguments, original=getattr(ArrowFileSystem, name)):
        if next(indices) == fatal_index:
            os.kill(os.getpid(), signal.SIGKILL)
        return original(*arguments)
    setattr(ArrowFileSystem, name, run_operation)
run()
"""


class Prefix:
    """A new key prefix in the server's bucket."""

    def __init__(self, client):
        self.client, self.path = client, f"bucket/{uuid.uuid4().hex}"
        self.uri = f"s3://{self.path}"

    def put_object(self, key, content):
        if isinstance(content, pa.Table):
            sink = pa.BufferOutputStream()
            (orc if key.endswith(".orc") else pq).write_table(content, sink)
            content = sink.getvalue()
        with self.client.open_output_stream(f"{self.path}/{key}", compression=None) as stream:
            stream.write(content)
        return f"{self.uri}/{key}"

    def upload_directory(self, directory, key):
        for file in directory.rglob("*"):
            if file.is_file():
                self.put_object(f"{key}/{file.relative_to(directory)}", file.read_bytes())
        return f"{self.uri}/{key}"

    def read_table(self, key):
        return pq.read_table(f"{self.path}/{key}", filesystem=self.client)


@pytest.fixture
def prefix(s3_server):
    return Prefix(s3_server.client)


def create_rows(row_count=2000):
    generator = np.random.default_rng(0)
    cause = generator.integers(0, 2, row_count)
    effect = cause ^ (generator.random(row_count) < 0.1)
    return pa.table({"cause": np.array(["no", "yes"])[cause], "effect": np.array(["off", "on"])[effect]})


def count_predictions(table):
    return (
        table.group_by(["cause", "effect", "prediction"])
        .aggregate([([], "count_all")])
        .sort_by([("cause", "ascending"), ("effect", "ascending")])
        .to_pylist()
    )


def test_every_format_is_read_in_process(prefix):
    table = pa.table({"a": ["x", "y"], "b": ["u", "v"]})
    workbook = io.BytesIO()
    table.to_pandas().to_excel(workbook, index=False)
    contents = {
        "t.xlsx": workbook.getvalue(),
        "t.parquet": table,
        "t.orc": table,
        "a b%20.csv": b"a,b\nx,u\ny,v\n",
        "t.csv.gz": gzip.compress(b"a,b\nx,u\ny,v\n"),
        "t.jsonl": "\n".join(map(json.dumps, table.to_pylist())).encode(),
        "t.arff": b"@relation t\n@attribute a {x,y}\n@attribute b {u,v}\n@data\nx,u\ny,v\n",
    }
    for key, content in contents.items():
        with open_table(prefix.put_object(key, content)) as source:
            assert (source.engine, collect_rows(source)) == ("local", table.to_pylist()), key


def test_discovery_rules_apply(prefix):
    for key, number in [("day=1/p.parquet", 1), ("day=2/p.parquet", 2), ("_temporary/p.parquet", -1)]:
        prefix.put_object(f"t/{key}", pa.table({"n": [number]}))
    prefix.put_object("t/_SUCCESS", b"")
    expected = [{"n": 1, "day": 1}, {"n": 2, "day": 2}]
    assert read_rows(f"{prefix.uri}/t/") == read_rows(f"{prefix.uri}/t/day=?/*.parquet") == expected
    assert read_rows(f"s3a://{prefix.path}/t", engine="local") == expected
    with pytest.raises(DataError, match="does not exist"):
        read_rows(f"{prefix.uri}/absent")
    prefix.put_object("t/.hoodie/hoodie.properties", b"x")
    with pytest.raises(DataError, match="Hudi"):
        read_rows(f"{prefix.uri}/t/day=1")


def test_object_that_changes_during_run_raises_data_error(prefix):
    with open_table(prefix.put_object("t.csv", b"a,b\nx,u\n")) as table:
        prefix.put_object("t.csv", b"a,b\nx,u\ny,v\n")
        with pytest.raises(DataError, match="changed during the run"):
            collect_rows(table)
        prefix.client.delete_file(f"{prefix.path}/t.csv")
        with pytest.raises(DataError, match="removed during the run"):
            collect_rows(table)


def test_learn_publish_overwrite_and_predict_in_process(prefix, tmp_path):
    rows, model_uri = prefix.put_object("rows/p.parquet", create_rows()), f"{prefix.uri}/model"
    config = prefix.put_object("settings.toml", b"smoothing = 7")
    bnspark.learn(create_rows(), tmp_path / "model", smoothing=7, **OPTIONS)
    bnspark.learn(create_rows(100), model_uri, **OPTIONS)
    with pytest.raises(SettingsError, match="overwrite"):
        bnspark.learn(rows, model_uri, **OPTIONS)
    with pytest.raises(SettingsError, match="lies inside the input"):
        bnspark.learn(f"{prefix.uri}/rows", f"{prefix.uri}/rows/model", **OPTIONS)
    bnspark.learn(rows, model_uri, config=config, overwrite=True, **OPTIONS)
    assert read_network_summary(model_uri) == read_network_summary(tmp_path / "model")

    model = bnspark.load(model_uri)
    assert (model.manifest["engine"], model.manifest["settings"]["smoothing"]) == ("local", 7)
    model.predict(create_rows(10), target="effect", output=f"{prefix.uri}/scored", quiet=True)
    model.predict(rows, target="effect", output=f"{prefix.uri}/scored", overwrite=True, quiet=True)
    expected = model.predict(create_rows(), target="effect", quiet=True)
    assert count_predictions(prefix.read_table("scored")) == count_predictions(expected)
    model.export(f"{prefix.uri}/network.bif", show_rare_values=True)
    assert bnspark.load(f"{prefix.uri}/network.bif").result.network.parents == model.result.network.parents


def test_credentials_in_uri_are_used_and_redacted(prefix, s3_server, tmp_path, monkeypatch):
    write_deltalake(tmp_path / "t", create_rows())
    prefix.upload_directory(tmp_path / "t", "t")
    options = f"endpoint_override={s3_server.endpoint.removeprefix('http://')}&scheme=http&region={REGION}"
    assert len(read_rows(f"{prefix.uri}/t@v0?{options}")) == 2000
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "incorrect")

    def build_uri(key, secret=SECRET_KEY):
        return f"s3://{ACCESS_KEY}:{secret}@{prefix.path}/{key}?{options}"

    bnspark.learn(build_uri("t"), build_uri("model"), **OPTIONS)
    manifest = bnspark.load(build_uri("model")).manifest
    assert manifest["rows"] == 2000 and SECRET_KEY not in json.dumps(manifest)
    for input_format in (None, "delta"):
        with pytest.raises(DataError, match="Cannot read") as raised:
            read_rows(build_uri("t", "hunter2"), format=input_format)
        assert "hunter2" not in str(raised.value)


def test_delta_table_is_read_in_process(prefix, tmp_path):
    rows = pa.table({"n": [1, 2, 3], "key": ["a b%"] * 3})
    configuration = {"delta.enableDeletionVectors": "true"}
    write_deltalake(tmp_path / "t", rows, partition_by=["key"], configuration=configuration)
    delete_rows(tmp_path / "t", read_actions(tmp_path / "t", "add")[0], [1])
    uri = prefix.upload_directory(tmp_path / "t", "a table")
    assert (
        read_rows(uri)
        == read_rows(uri.replace("s3:", "s3a:"), engine="local")
        == rows.take([0, 2]).to_pylist()
    )
    assert read_rows(f"{uri}@v0") == rows.to_pylist()


def run_until_killed(operation_index, *arguments):
    """Return whether the command was killed."""
    command = [
        sys.executable,
        "-c",
        KILLED_COMMAND,
        str(operation_index),
        *arguments,
        "--overwrite",
        "--quiet",
    ]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert process.returncode in (0, -signal.SIGKILL), process.stderr
    return process.returncode != 0


def test_killed_run_leaves_old_or_new_model(prefix):
    rows, row_counts = prefix.put_object("rows.parquet", create_rows()), []
    for index in count(1, 9):
        model_uri = f"{prefix.uri}/model{index}"
        bnspark.learn(create_rows(100), model_uri, **OPTIONS)
        if not run_until_killed(index, "learn", rows, "--output", model_uri, "--cpd", "table"):
            break
        model = bnspark.load(model_uri)
        row_counts.append(model.manifest["rows"])
        assert all(counts.sum() == row_counts[-1] for counts in model.result.counts)
        bnspark.learn(create_rows(300), model_uri, overwrite=True, **OPTIONS)
        assert bnspark.load(model_uri).manifest["rows"] == 300
    assert row_counts == sorted(row_counts) and set(row_counts) == {100, 2000}


def test_killed_run_leaves_old_or_new_rows(prefix):
    rows, model_uri = prefix.put_object("rows.parquet", create_rows()), f"{prefix.uri}/model"
    model, row_counts = bnspark.learn(rows, model_uri, **OPTIONS), []
    output = f"{prefix.uri}/scored"
    for index in count(3):
        model.predict(create_rows(10), target="effect", output=output, overwrite=True, quiet=True)
        if not run_until_killed(index, "predict", model_uri, rows, "--target", "effect", "--output", output):
            break
        row_counts.append(prefix.read_table("scored").num_rows)
    assert row_counts == sorted(row_counts) and set(row_counts) == {10, 2000}


@pytest.mark.parametrize("is_connect", [False, True], ids=["classic", "connect"])
def test_spark_without_s3_connector_uses_pyarrow(prefix, tmp_path, is_connect):
    rows = create_rows()
    write_deltalake(tmp_path / "t", rows, partition_by=["cause"])
    table_uri, model_uri = prefix.upload_directory(tmp_path / "t", "t"), f"{prefix.uri}/model"
    for index in range(2):
        extra_columns = {"tags": [[{"a": 1}]] * 1000, "time": pa.array([0] * 1000, pa.timestamp("us", "UTC"))}
        columns = rows.slice(1000 * index, 1000).to_pydict() | extra_columns
        prefix.put_object(f"rows/part={index}/p.parquet", pa.table(columns))
    expected = bnspark.learn(tmp_path / "t", tmp_path / "model", **OPTIONS)

    def run_job(job, *arguments):
        command = [sys.executable, ROOT / "jobs" / job, *arguments, "--remote", url] if url else None
        variables = build_environment_variables(PYSPARK_PYTHON=sys.executable, PYTHONPATH=ROOT)
        run_command(*(command or build_submit_command(job, *arguments)), cwd=tmp_path, env=variables)

    with run_connect_server(tmp_path / "server") if is_connect else nullcontext() as url:
        run_job("learn_network.py", table_uri, "--output", model_uri, "--cpd", "table")
        arguments = [
            model_uri,
            f"{prefix.uri}/rows",
            "--target",
            "effect",
            "--output",
            f"{prefix.uri}/scored",
        ]
        run_job("predict.py", *arguments, "--where", "part = 0")
        assert prefix.read_table("scored").num_rows == 1000
        arguments = [argument.replace("s3:", "s3a:") for argument in arguments]
        run_job("predict.py", *arguments, "--where", "cause != ''", "--overwrite")

    manifest, scored = bnspark.load(model_uri).manifest, prefix.read_table("scored")
    assert (manifest["engine"], manifest["input_snapshot"]) == ("spark", expected.manifest["input_snapshot"])
    assert read_network_summary(model_uri) == read_network_summary(tmp_path / "model")
    assert count_predictions(scored) == count_predictions(expected.predict(rows, target="effect", quiet=True))
    assert scored["tags"].to_pylist() == [[{"a": 1}]] * 2000
    assert scored["time"].cast(pa.int64()).unique().to_pylist() == [0]
