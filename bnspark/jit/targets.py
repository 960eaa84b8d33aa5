"""The processors that machine code is compiled for."""

import platform
from typing import NamedTuple

import numba
from llvmlite import binding
from numba.core.codegen import get_host_cpu_features

# The x86-64-v3 level of the psABI, in LLVM's names. Intel's Haswell and AMD's Zen are the first to have it.
_X86_64_V3_FEATURES = (
    "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3,+xsave"
)


class Target(NamedTuple):
    """A processor's name and instruction set extensions, as in NUMBA_CPU_NAME and NUMBA_CPU_FEATURES."""

    cpu_name: str
    features: str


def get_compilation_target() -> Target:
    """Return the target that this process compiles for: its own processor, unless numba is configured."""
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    return Target(
        binding.get_host_cpu_name() if name is None else name,
        get_host_cpu_features() if features is None else features,
    )


def get_portable_target() -> Target:
    """Return a target whose code runs on this processor and on most others of its architecture."""
    target = get_compilation_target()
    if numba.config.CPU_NAME is not None:  # type: ignore[attr-defined]
        return target
    if set(_X86_64_V3_FEATURES.split(",")) <= set(target.features.split(",")):
        return Target("x86-64-v3", _X86_64_V3_FEATURES)
    return Target("generic", "") if platform.machine() in ("aarch64", "arm64") else target
