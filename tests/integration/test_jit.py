"""Precompiled kernels, and the cache across upgrades of a temporary package with a copy of bnspark.jit."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from numba import types

import bnspark
from bnspark import jit
from bnspark.datasets import simulate_readings
from bnspark.jit import targets
from bnspark.jit.cache import PRECOMPILED_DIRECTORY
from bnspark.jit.fingerprint import compute_fingerprint

SOURCES = {
    "__init__.py": "",
    "constants.py": "OFFSET = 100\nSCALE = 1\n",
    "callee.py": """
from typing import NamedTuple
from package import constants
from package.constants import OFFSET
from package.jit import compile_kernel, compile_subroutine

class Point(NamedTuple):
    x: int
    y: int

@compile_subroutine
def add_offset(value):
    return value + OFFSET

@compile_kernel
def transform_value(value):
    return add_offset(value * 2) * constants.SCALE
""",
    "caller.py": """
from package.callee import transform_value
from package.jit import compile_kernel

@compile_kernel
def compute_result(point):
    return transform_value(point.x)
""",
}
PROGRAM = """
from package import callee, caller
point_type = getattr(callee, "Point", None) or callee.Position
print(caller.compute_result(point_type(3, 4)), len(caller.compute_result.stats.cache_hits))
"""


def run_package(directory, sources, zipped):
    """Install `sources` and return the kernel's result and its number of cache hits, from a new process."""
    for path in Path(jit.__file__).parent.glob("*.py"):
        sources[f"jit/{path.name}"] = path.read_text().replace("bnspark", "package")
    for name, source in sources.items():
        (directory / "package" / name).write_text(source)
    if zipped:
        with zipfile.ZipFile(directory / "package.zip", "w") as archive:
            for path in (directory / "package").rglob("*.py"):
                archive.write(path, path.relative_to(directory))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | {
        "PYTHONPATH": str(directory / "package.zip" if zipped else directory),
        "XDG_CACHE_HOME": str(directory / "cache"),
    }
    output = subprocess.check_output([sys.executable, "-B", "-P", "-c", PROGRAM], env=environment, text=True)
    return tuple(map(int, output.split()))


@pytest.mark.slow
@pytest.mark.parametrize("zipped", [False, True])
def test_cache_is_reused_until_a_dependency_in_another_file_changes(tmp_path, zipped):
    (tmp_path / "package/jit").mkdir(parents=True)
    sources = dict(SOURCES)
    assert run_package(tmp_path, sources, zipped) == (106, 0)
    assert run_package(tmp_path, sources, zipped) == (106, 1)
    for name, old, new, expected in [
        ("callee.py", "value * 2", "value * 3", 109),
        ("constants.py", "OFFSET = 100", "OFFSET = 200", 209),
        ("constants.py", "SCALE = 1", "SCALE = 2", 418),
        ("callee.py", "x: int\n    y: int", "y: int\n    x: int", 424),
        ("callee.py", "class Point", "class Position", 424),
    ]:
        sources[name] = sources[name].replace(old, new)
        assert run_package(tmp_path, sources, zipped) == (expected, 0)
    assert run_package(tmp_path, sources, zipped) == (424, 1)


def test_fingerprint_distinguishes_argument_types_and_modules():
    vector = types.Array(types.int32, 1, "C")
    signatures = [
        (vector,),
        (vector.copy(readonly=True),),
        (vector.copy(ndim=2),),
        (types.int32,),
        (types.int64,),
    ]
    functions = [eval("lambda: 1", {"__name__": name}) for name in ("bnspark.first", "bnspark.second")]
    assert len(set(map(compute_fingerprint, [*signatures, *functions]))) == 7


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (f"{targets._X86_64_V3_FEATURES},+avx512f", "x86-64-v3"),
        (targets._X86_64_V3_FEATURES.replace("+avx2", "-avx2"), "older"),
    ],
)
def test_portable_target_needs_no_feature_that_the_processor_lacks(monkeypatch, features, expected):
    monkeypatch.setattr(targets.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(targets, "get_compilation_target", lambda: targets.Target("older", features))
    target = targets.get_portable_target()
    assert target.cpu_name == expected
    assert set(target.features.split(",")) <= set(features.split(","))


@pytest.mark.slow
def test_every_kernel_is_precompiled_and_commands_compile_nothing(tmp_path):
    subprocess.run([sys.executable, "-m", "bnspark.precompilation"], check=True)
    sources = "".join(path.read_text() for path in Path(bnspark.__file__).parent.rglob("*.py"))
    kernels = set(re.findall(r"^@compile_\w*kernel\ndef (\w+)", sources, re.MULTILINE))
    assert kernels == {path.name.split("-")[0] for path in PRECOMPILED_DIRECTORY.iterdir()}

    simulate_readings(30, 200, seed=1).to_csv(tmp_path / "rows.csv", index=False)
    for command in (
        "learn rows.csv --exclude machine --target fault --holdout 0.2 --output model",
        "predict model rows.csv --output predicted.parquet",
        "impute model rows.csv --output imputed.parquet",
    ):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        subprocess.run(
            [sys.executable, "-m", "bnspark", *command.split()], cwd=tmp_path, env=environment, check=True
        )
    assert not list(tmp_path.rglob("*.kernel"))
