"""The kernels' machine code on disk: precompiled in the package, or cached for the user.

A file's name is a digest of the kernel, its argument types, the compiler's version and the target processor.
Stale code, or code for another processor, is therefore never found, and processes can share a directory.
"""

import os
import pickle
import pkgutil
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from bnspark.jit.fingerprint import compute_fingerprint
from bnspark.jit.targets import Target, get_compilation_target, get_portable_target

_PRECOMPILED_ROOT = "precompiled"
_SUBDIRECTORY = f"bnspark-{sys.implementation.cache_tag}"
PRECOMPILED_DIRECTORY = Path(__file__).parent / _PRECOMPILED_ROOT / _SUBDIRECTORY

used_file_names: set[str] = set()  # The files that this process has loaded or saved.


class KernelCache(NullCache):
    """numba's cache interface for one kernel. `dependencies` must determine its machine code."""

    def __init__(self, name: str, dependencies: tuple[Any, ...]) -> None:
        self._name, self._dependencies = name, dependencies

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        stem = self._compute_stem(signature)
        for suffix in _list_target_suffixes():
            if (content := _read_machine_code(stem + suffix)) is not None:
                # numba's cache calls `context.refresh()`, whose imports only the compiler needs.
                rtsys.initialize(context)
                used_file_names.add(stem + suffix)
                return CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # The code holds addresses of this process.
            return
        file_name = self._compute_stem(signature) + _list_target_suffixes()[0]
        used_file_names.add(file_name)
        with suppress(OSError, RuntimeError):  # Otherwise each process compiles the kernel.
            path = _get_cache_directory() / file_name
            temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.write_bytes(serialize.dumps(result._reduce()))
            os.replace(temporary_path, path)

    def _compute_stem(self, signature: Any) -> str:
        compiler = (
            numba.__version__,
            llvmlite.__version__,
            np.__version__.split(".")[:2],
            numba.config.BOUNDSCHECK,  # type: ignore[attr-defined]
        )
        return f"{self._name}-{compute_fingerprint((self._dependencies, signature, compiler))}"


@cache
def _list_target_suffixes() -> list[str]:
    """Return the file name suffixes of the code that this process can run, the most specific first."""
    return [_format_suffix(target) for target in (get_compilation_target(), get_portable_target())]


def _format_suffix(target: Target) -> str:
    platform = (llvmlite.binding.get_process_triple(), getattr(sys, "abiflags", ""))
    return f"-{compute_fingerprint((platform, target))[:16]}.kernel"


def _get_cache_directory() -> Path:
    """Raises RuntimeError for a user without a home directory."""
    root = numba.config.CACHE_DIR or user_cache_dir("numba", False)  # type: ignore[attr-defined]
    return Path(root, _SUBDIRECTORY).expanduser()


def _read_machine_code(file_name: str) -> bytes | None:
    with suppress(OSError):  # pkgutil also reads from a zipped package.
        return pkgutil.get_data(__package__, f"{_PRECOMPILED_ROOT}/{_SUBDIRECTORY}/{file_name}")
    with suppress(OSError, RuntimeError):
        return (_get_cache_directory() / file_name).read_bytes()
    return None
