"""Jobs on a standalone cluster of two workers without bnspark installed, with faults injected in a pass."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import psutil
import pyarrow.parquet as pq
import pytest

from tests.support.jobs import (
    ROOT,
    WITHOUT_EM,
    build_environment_variables,
    build_submit_command,
    find_free_port,
    get_spark_home,
    is_alive,
    is_listening,
    list_process_tree,
    read_network_summary,
    read_until,
    run_command,
    start_process,
    wait_until,
)

pytestmark = pytest.mark.slow

SECOND_PASS_MESSAGE = "pass 2"
# For tests that do not cover packaging: executors use this Python and skip unpacking the archive.
PREINSTALLED_CONF = {"spark.archives": None, "spark.pyspark.python": sys.executable}


def fetch_json(port, path):
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/{path}") as response:
        return json.load(response)


class Cluster:
    def __init__(self, url, workers, archive):
        self.url, self.workers, self.archive = url, workers, archive

    def build_command(self, directory, input_directory, conf=()):
        """Return the learning job's command. It writes `events` and `model` in `directory`."""
        (directory / "events").mkdir()
        conf = {
            "spark.archives": f"{self.archive}#environment",
            "spark.pyspark.python": "./environment/bin/python",
            "spark.pyspark.driver.python": sys.executable,
            "spark.executor.memory": "600m",
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
            "spark.cores.max": 2,
            "spark.locality.wait": "60s",
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": directory / "events",
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
            **dict(conf),
        }
        conf = {name: value for name, value in conf.items() if value is not None}
        return build_submit_command(
            "learn_network.py",
            input_directory,
            *WITHOUT_EM,
            "--output",
            directory / "model",
            master=self.url,
            conf=conf,
        )

    def get_executors(self):
        children = (child for worker in self.workers for child in psutil.Process(worker.pid).children())
        commands = {child: child.cmdline() for child in children if is_alive(child)}
        return {
            arguments[arguments.index("--executor-id") + 1]: child for child, arguments in commands.items()
        }

    @contextmanager
    def suspend_during_pass(self, directory, input_directory, conf=()):
        """Yield the job's process and an executor that is suspended during a counting task."""
        port = find_free_port()
        ui_conf = {"spark.ui.enabled": "true", "spark.ui.port": port, "spark.ui.liveUpdate.period": 0}
        with start_process(
            *self.build_command(directory, input_directory, ui_conf | dict(conf)),
            env=build_environment_variables(),
            cwd=directory,
        ) as job:
            read_until(job, SECOND_PASS_MESSAGE)
            executors = self.get_executors()
            try:
                for executor in executors.values():
                    executor.suspend()
                blocked_id = wait_until(lambda: find_blocked_executor(port))
                for name in executors.keys() - {blocked_id}:
                    executors[name].resume()
                yield job, executors[blocked_id]
            finally:
                for executor in executors.values():
                    with suppress(psutil.NoSuchProcess):
                        executor.kill()


def find_blocked_executor(port):
    """Return the id of an executor with cached blocks and an active task, or None until the UI is stable."""
    api = f"api/v1/applications/{fetch_json(port, 'api/v1/applications')[0]['id']}/executors"

    def get_busy_executors():
        return {
            (executor["id"], executor["totalTasks"])
            for executor in fetch_json(port, api)
            if executor["activeTasks"] and executor["rddBlocks"]
        }

    before = get_busy_executors()
    time.sleep(1)
    return min(before)[0] if before and before == get_busy_executors() else None


@pytest.fixture(scope="module")
def cluster(dist_directory, tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("cluster"), find_free_port()
    url = f"spark://127.0.0.1:{port}"
    daemon_variables = build_environment_variables(SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false")
    daemon_variables["PATH"] = os.pathsep.join([os.path.dirname(shutil.which("java") or ""), os.defpath])
    with ExitStack() as stack:

        def start_daemon(class_name, *arguments):
            command = [
                get_spark_home() / "bin/spark-class",
                f"org.apache.spark.deploy.{class_name}",
                "--host",
                "127.0.0.1",
            ]
            return stack.enter_context(
                start_process(*command, *arguments, env=daemon_variables, stdout=subprocess.DEVNULL)
            )

        start_daemon("master.Master", "--port", port, "--webui-port", 0)
        wait_until(lambda: is_listening(port))
        worker_options = ["--cores", 1, "--memory", "1g", "--webui-port", 0]
        workers = [
            start_daemon("worker.Worker", *worker_options, "--work-dir", directory / name, url)
            for name in "ab"
        ]
        yield Cluster(url, workers, dist_directory / "bnspark-env.tar.gz")
    shutil.rmtree(directory, ignore_errors=True)


def read_events(directory, event_type):
    events = map(json.loads, next((directory / "events").glob("app-*")).read_text().splitlines())
    return [event for event in events if event["Event"] == f"SparkListener{event_type}"]


def test_cluster_with_packed_environment_matches_local_engine(cluster, input_directory, expected, tmp_path):
    speculation_conf = {
        "spark.speculation": "true",
        "spark.speculation.quantile": 0.1,
        "spark.speculation.multiplier": 0,
    }
    run_command(
        *cluster.build_command(tmp_path, input_directory, speculation_conf),
        env=build_environment_variables(),
        cwd=tmp_path,
    )
    assert read_network_summary(tmp_path / "model") == expected
    assert len({event["Task Info"]["Executor ID"] for event in read_events(tmp_path, "TaskEnd")}) == 2
    names = [
        event["Properties"].get("spark.job.description", "") for event in read_events(tmp_path, "JobStart")
    ]
    assert any("probabilities" in name for name in names)


def test_executor_loss_during_pass_preserves_counts(cluster, input_directory, expected, tmp_path):
    with cluster.suspend_during_pass(tmp_path, input_directory) as (job, executor):
        executor.kill()
        output = job.communicate()[0]
    assert job.returncode == 0, output
    assert "ExecutorLostFailure" in {
        event["Task End Reason"]["Reason"] for event in read_events(tmp_path, "TaskEnd")
    }
    assert read_network_summary(tmp_path / "model") == expected


def test_cache_spill_preserves_counts(cluster, input_directory, expected, tmp_path):
    conf = {"spark.memory.fraction": 0.0001, "spark.eventLog.logBlockUpdates.enabled": "true"}
    # Execution memory for the tasks.
    conf |= {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "256m"}
    run_command(
        *cluster.build_command(tmp_path, input_directory, conf),
        env=build_environment_variables(),
        cwd=tmp_path,
    )
    blocks = [event["Block Updated Info"] for event in read_events(tmp_path, "BlockUpdated")]
    cached = [block for block in blocks if block["Block ID"].startswith("rdd_")]
    on_disk = {block["Block ID"].split("_")[1] for block in cached if block["Disk Size"]}
    assert on_disk == {block["Block ID"].split("_")[1] for block in cached}
    assert len(on_disk) > 1  # The raw chunks are always on disk.
    assert read_network_summary(tmp_path / "model") == expected


def test_job_fails_when_input_changes_between_passes(cluster, input_directory, tmp_path):
    source = shutil.copytree(input_directory, tmp_path / "rows")
    write_options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    for file in source.iterdir():
        pq.write_table(pq.read_table(file), file, **write_options)
    with cluster.suspend_during_pass(tmp_path, source, PREINSTALLED_CONF) as (job, executor):
        # Reversing one column keeps each file's size, modification time, row count and marginals.
        for file in source.iterdir():
            before, table = file.stat(), pq.read_table(file)
            pq.write_table(table.set_column(0, table.field(0), table.column(0)[::-1]), file, **write_options)
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        executor.kill()
        output = job.communicate()[0]
    assert job.returncode == 3, output
    assert "changed" in output.partition("bnspark: error:")[2]
    assert not (tmp_path / "model").exists()


def test_sigterm_terminates_job_and_executors(cluster, input_directory, tmp_path):
    with cluster.suspend_during_pass(tmp_path, input_directory, PREINSTALLED_CONF) as (job, executor):
        process_tree = list_process_tree(job)
        job.send_signal(signal.SIGTERM)
        executor.resume()
        job.communicate()
        wait_until(lambda: not is_alive(executor))
    wait_until(lambda: not any(map(is_alive, process_tree)))
    assert job.returncode == 128 + signal.SIGTERM
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("problem", ["missing", "different"])
def test_missing_or_mismatched_executor_package_reports_single_error(
    problem, cluster, input_directory, tmp_path
):
    conf = {"spark.archives": None, "spark.pyspark.python": os.path.realpath(sys.executable)}
    if problem == "different":
        modified_package = shutil.copytree(ROOT / "bnspark", tmp_path / "other/bnspark")
        with (modified_package / "__init__.py").open("a") as file:
            file.write('__version__ = "9.8.7"\n')
        conf = PREINSTALLED_CONF | {"spark.executorEnv.PYTHONPATH": modified_package.parent}
    output = run_command(
        *cluster.build_command(tmp_path, input_directory, conf),
        status=1,
        env=build_environment_variables(),
        cwd=tmp_path,
    )
    assert output.count("bnspark: error:") == 1 and "--archives" in output
    assert ("9.8.7" in output) == (problem == "different")
    assert "Traceback" not in output
