"""Start-up optimizations for a process that runs a single command. Start-up dominates on small tables."""

import atexit
import gc
import importlib.util
import os
import sys
from types import ModuleType


class _PandasImportBlocker:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def optimize_startup(*, uses_arrow: bool) -> None:
    """Tune the garbage collector and BLAS and, if `uses_arrow`, import pyarrow without pandas."""
    gc.set_threshold(200_000)  # Imports allocate many objects and no garbage.
    atexit.register(gc.freeze)  # Skips the collection at exit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads busy-wait.
    if uses_arrow:
        # Arrow imports pandas once, only to test for pandas input, which no command passes.
        # It retries the import if a conversion to pandas is requested.
        import numpy
        import pyarrow

        sys.meta_path.insert(0, finder := _PandasImportBlocker())
        try:
            pyarrow.array([])
        finally:
            sys.meta_path.remove(finder)
        for name in ("f2py", "testing"):  # SciPy imports every submodule of NumPy, and uses neither.
            _import_lazily(numpy, name)


def _import_lazily(package: ModuleType, name: str) -> None:
    spec = importlib.util.find_spec(f"{package.__name__}.{name}")
    if spec and spec.loader and spec.name not in sys.modules:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(package, name, module)
