"""A digest of everything that numba compiles into a kernel.

numba's own cache is invalidated only when the kernel's file changes, although the machine code includes the
functions that it calls and the constants that it reads. This digest covers those too. It is computed from the
loaded code, so it reads no file and does not depend on where the package is installed.
"""

import hashlib
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np

_PACKAGE = __name__.partition(".")[0]


def compute_fingerprint(value: Any) -> str:
    """Return a digest of `value`: a kernel, a numba type, a constant, or a tuple of these."""
    return hashlib.sha256(repr(list(_tokenize_value(value, (), set()))).encode()).hexdigest()[:32]


def _tokenize_value(value: Any, names: tuple[str, ...], visited: set[Any]) -> Iterator[Any]:
    """Yield tokens that cover what numba compiles from `value`, with the same repr in every process.

    `names` are the global and attribute names in the function that refers to `value`.
    """
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        children: Any = (value.py_func, repr(value.targetoptions))
    elif isinstance(value, numba.core.extending._Intrinsic):
        children = (value._defn,)
    elif isinstance(value, FunctionType) and _is_in_package(value.__module__) and value not in visited:
        visited.add(value)
        names = _list_names(value.__code__)
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        references = (*closure, *map(value.__globals__.get, names))
        # Loading the machine code imports the function's module.
        children = (value.__module__, value.__code__, value.__defaults__, *references)
    elif isinstance(value, ModuleType) and _is_in_package(value.__name__) and (value, names) not in visited:
        visited.add((value, names))
        children = tuple(map(vars(value).get, names))
    elif isinstance(value, CodeType):
        children = (value.co_code, value.co_names, value.co_varnames, value.co_consts)
    elif isinstance(value, np.ndarray):
        children = (str(value.dtype), value.shape, value.tobytes())
    elif isinstance(value, numba.types.BaseTuple):
        # The machine code's metadata refers to the class of a named tuple by its module and name.
        tuple_class = getattr(value, "instance_class", tuple)
        children = (tuple_class.__module__, tuple_class, *cast(Any, value).types)
    elif isinstance(value, numba.types.Type):
        children = (value.name,)
    elif isinstance(value, tuple):
        children = (getattr(value, "_fields", None), *value)
    elif callable(value) or isinstance(value, ModuleType):  # A named tuple class has `_fields`.
        children = (getattr(value, "__name__", None), getattr(value, "_fields", None))
    else:
        yield sorted(map(repr, value)) if isinstance(value, frozenset) else value
        return
    yield len(children)
    for child in children:
        yield from _tokenize_value(child, names, visited)


def _list_names(code: CodeType) -> tuple[str, ...]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return sum(map(_list_names, nested), code.co_names)


def _is_in_package(module_name: str) -> bool:
    return module_name.partition(".")[0] == _PACKAGE
