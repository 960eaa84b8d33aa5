"""Compile the kernels into the package: `python -m bnspark.precompilation`.

A kernel is compiled for the argument types that it is called with, so this runs small workloads that use
every feature. Kernels that the package already has are not compiled again.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from bnspark.jit.cache import PRECOMPILED_DIRECTORY
from bnspark.jit.targets import Target, get_compilation_target, get_portable_target
from bnspark.precompilation.workloads import WORKLOADS, count_tables


def _run_workload(name: str, target: Target) -> list[str]:
    """Run a workload in a new process, since numba's target is fixed at import. Return the kernels' files."""
    variables = {
        "NUMBA_CACHE_DIR": str(PRECOMPILED_DIRECTORY.parent),
        "NUMBA_CPU_NAME": target.cpu_name,
        "NUMBA_CPU_FEATURES": target.features,
    }
    command = [sys.executable, "-m", "bnspark.precompilation.workloads", name]
    return subprocess.check_output(command, env=os.environ | variables, text=True).split()


def main() -> None:
    jobs = [(name, get_portable_target()) for name in WORKLOADS]
    # Counting gains from instructions that the portable target lacks, such as those of AVX-512.
    jobs.append((count_tables.__name__, get_compilation_target()))
    with ThreadPoolExecutor(os.process_cpu_count()) as executor:
        file_names = set().union(*executor.map(_run_workload, *zip(*jobs, strict=True)))
    for path in PRECOMPILED_DIRECTORY.iterdir():
        if path.name not in file_names:
            path.unlink()
    print(f"{len(file_names)} compiled kernels are in {PRECOMPILED_DIRECTORY}.")


if __name__ == "__main__":
    main()
