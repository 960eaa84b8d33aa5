"""Compilation of functions with numba."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable

from bnspark.jit.cache import KernelCache


def compile_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Return `function` as a kernel that releases the GIL. Its first call loads or compiles it."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(function, **options)
    # The code of these decorators holds the options of the kernel's callees.
    decorators = (compile_subroutine, compile_inlined, compile_merged, compile_reduction)
    compiled._cache = KernelCache(function.__name__, (compiled, *(item.__code__ for item in decorators)))
    return cast(Function, compiled)


def compile_nonallocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return a kernel without reference counting. `function` must neither allocate nor return arrays."""
    return compile_kernel(function, _nrt=False)


def compile_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels. Omitting the Python entry point halves the compile time."""
    return cast(Function, register_jitable(error_model="numpy", _nrt=False, no_cfunc_wrapper=True)(function))


def compile_inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_subroutine`, but always inlined. A call would copy a named-tuple argument's arrays."""
    options = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, register_jitable(**options)(function))


def compile_merged[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_inlined`, for a large function with one caller. It is compiled only as part of that."""
    return cast(Function, numba.njit(function, inline="always"))


def compile_reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_inlined`, but sums may be reordered, without which a loop over them is not vectorized."""
    options = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, register_jitable(fastmath={"reassoc"}, **options)(function))


def to_read_only(array: np.ndarray) -> np.ndarray:
    """Arrow's memory is read-only. Passing every input that way avoids a second compilation of a kernel."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
