"""Installations of bnspark outside the checkout."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import bnspark
from tests.support.jobs import (
    ROOT,
    WITHOUT_EM,
    build_environment_variables,
    build_submit_command,
    read_network_summary,
    run_command,
)
from tests.support.readings import READINGS_ARCS, list_lagged_arcs

pytestmark = pytest.mark.slow


def create_repository_copy(directory):
    """Copy the working tree to a new git repository in `directory`, and return `directory`."""
    for name in run_command(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).splitlines():
        if (ROOT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message", "The checkout"]):
        run_command("git", *command, cwd=directory)
    return directory


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_job_and_readme_examples_outside_checkout(
    source, dist_directory, input_directory, expected, tmp_path
):
    if source == "wheel":
        location = next(dist_directory.glob("*.whl")).as_uri()
    else:
        location = f"git+{create_repository_copy(tmp_path / 'repository').as_uri()}"
    environment = tmp_path / "environment"
    run_command(sys.executable, "-m", "venv", "--without-pip", environment)
    install = ["pip", "install", "-p", environment, "-c", "constraints.txt", f"bnspark[spark] @ {location}"]
    run_command(
        "bash", "-c", 'source scripts/setup.sh && create_venv && run_uv "$@"', "-", *install, cwd=ROOT
    )
    options = {"cwd": tmp_path, "env": build_environment_variables(environment)}

    assert str(environment) in run_command(
        "python", "-c", "import bnspark; print(bnspark.__file__)", **options
    )
    run_command(
        *build_submit_command(
            "learn_network.py", input_directory, *WITHOUT_EM, "--output", "model", environment=environment
        ),
        **options,
    )
    assert read_network_summary(tmp_path / "model") == expected
    assert (tmp_path / "model/report.html").exists()
    assert "bearing" in run_command("bnspark", "query", "model", "fault", **options)

    examples = dict(re.findall(r"```(python|bash)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    commands = [line for line in examples["bash"].splitlines() if line.startswith("bnspark")]
    options["cwd"] = tmp_path / "examples"
    options["cwd"].mkdir()
    assert "oil_celsius" in run_command("python", "-c", examples["python"], **options)
    assert "overheating" in run_command("bash", "-ec", "\n".join(commands), **options)
    shutil.rmtree(environment)


def test_job_runs_with_read_only_installation_and_home(dist_directory, input_directory, expected, tmp_path):
    install = tmp_path / "install"
    install.mkdir()
    run_command("tar", "-xf", dist_directory / "bnspark-env.tar.gz", "-C", install)
    run_command("chmod", "-R", "a-w", install)
    # File permissions apply to root only without the CAP_DAC_OVERRIDE capability.
    drop_privileges = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (
        os.geteuid() == 0
    )
    python = install / "bin/python"
    environment = build_environment_variables(
        HOME=install, XDG_CACHE_HOME=install / ".cache", PYSPARK_PYTHON=python
    )
    environment.pop("NUMBA_CACHE_DIR", None)
    options = {"cwd": install, "env": environment}
    try:
        assert "Permission denied" in run_command(*drop_privileges, "touch", "probe", status=1, **options)
        assert Path(run_command(python, "-c", "import os; print(os.__file__)").strip()).is_relative_to(
            install
        )
        run_command(
            *drop_privileges,
            *build_submit_command(
                "learn_network.py", input_directory, *WITHOUT_EM, "--output", tmp_path / "model"
            ),
            **options,
        )
        error_output = run_command(
            *drop_privileges,
            python,
            "-m",
            "bnspark",
            "learn",
            input_directory,
            "--output",
            "model",
            status=2,
            **options,
        )
    finally:
        run_command("chmod", "-R", "u+w", install)
        shutil.rmtree(install)
    assert read_network_summary(tmp_path / "model") == expected
    assert "Permission denied" in error_output and "bnspark [" not in error_output


def test_demo_recovers_simulated_arcs(tmp_path):
    clone = create_repository_copy(tmp_path / "clone")
    assert "Strongest arcs" in run_command(clone / "scripts/demo.sh", cwd=tmp_path)
    assert list_lagged_arcs(bnspark.load(clone / "out/model")) == READINGS_ARCS
    shutil.rmtree(clone)
