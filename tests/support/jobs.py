"""Subprocess helpers for the slow tests. Servers bind to loopback, and processes are killed by id."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

import bnspark

ROOT = Path(__file__).parents[2]
MACHINES = ROOT / "scripts/example/machines.bif"
CURRENT_ENVIRONMENT = Path(sys.prefix)
TIMEOUT_SECONDS = 600  # Only reached by a test that hangs.
# For tests of deployment and faults. EM, the default for missing values, takes about four times the passes.
WITHOUT_EM = ("--missing", "state")

# Short-lived JVMs on few cores start faster without the optimising compiler.
_FAST_STARTUP_JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def run_command(*command, status=0, **options):
    """Run `command`, assert that it exits with `status`, and return its stdout and stderr combined."""
    with start_process(*command, **options) as process:
        output = process.communicate(timeout=TIMEOUT_SECONDS)[0]
    assert process.returncode == status, output[-6000:]
    return output


@contextmanager
def start_process(*command, **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, command)), text=True, **(streams | options)) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for member in list_process_tree(process):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def list_process_tree(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def read_until(process, expected_text):
    output = ""
    for line in process.stdout:
        output += line
        if expected_text in line:
            return
    raise AssertionError(f"The process exited without printing {expected_text!r}:\n{output[-6000:]}")


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@cache
def ensure_environment(name):
    """Create or update the environment `name` of scripts/environment.sh, and return its path."""
    return Path(run_command(ROOT / "scripts/environment.sh", name).splitlines()[-1])


def get_spark_home(environment=CURRENT_ENVIRONMENT):
    return next(environment.glob("lib/python*/site-packages/pyspark"))


def build_environment_variables(environment=CURRENT_ENVIRONMENT, **overrides):
    """Return environment variables that activate the Python `environment` and its Spark installation."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYSPARK", "SPARK", "PYTHONPATH"))
    }
    return inherited | {
        "PATH": f"{environment / 'bin'}:{os.environ['PATH']}",
        "SPARK_HOME": str(get_spark_home(environment)),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "JAVA_TOOL_OPTIONS": _FAST_STARTUP_JVM_OPTIONS,
        **{name: str(value) for name, value in overrides.items()},
    }


def build_submit_command(job, *arguments, master="local[2]", conf=(), environment=CURRENT_ENVIRONMENT):
    """Return the spark-submit command for the file `job` in jobs/."""
    return [
        *(get_spark_home(environment) / "bin/spark-submit", "--master", master),
        *("--properties-file", ROOT / "conf/spark-local.conf"),
        *("--driver-java-options", f"-Dlog4j2.configurationFile={ROOT / 'conf/log4j2.properties'}"),
        *(argument for name, value in dict(conf).items() for argument in ("--conf", f"{name}={value}")),
        *(ROOT / "jobs" / job, *arguments),
    ]


@contextmanager
def run_connect_server(directory):
    """Run a Spark Connect server on loopback in the new `directory`, and yield its URL."""
    port = find_free_port()
    command = [
        *(get_spark_home() / "bin/spark-submit", "--master", "local[2]"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *("--properties-file", ROOT / "conf/spark-local.conf"),
        *("--conf", "spark.connect.grpc.binding.address=127.0.0.1"),
        *("--conf", f"spark.connect.grpc.binding.port={port}"),
    ]
    directory.mkdir()
    options = {
        "env": build_environment_variables(PYSPARK_PYTHON=sys.executable, PYTHONPATH=ROOT),
        "cwd": directory,
    }
    with start_process(*command, "spark-internal", stdout=subprocess.DEVNULL, **options) as server:
        wait_until(lambda: is_listening(port) or server.poll() is not None)
        yield f"sc://127.0.0.1:{port}"


def read_network_summary(directory):
    """Return the variable names, states, parents and counts of the result in `directory`."""
    result = bnspark.load(directory).result
    network = result.network
    return network.names, network.states, network.parents, [table.tolist() for table in result.counts]
