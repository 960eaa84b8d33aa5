"""Run BLAS on one thread. Its idle threads busy-wait, and compete with those that run the passes."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock


class _SharedLimit:
    """The limit applies to the whole process, so the last of any concurrent calls removes it."""

    def __init__(self) -> None:
        self._lock, self._user_count, self._exit_stack = Lock(), 0, ExitStack()

    @contextmanager
    def limit_threads(self) -> Iterator[None]:
        """Limit the loaded BLAS libraries to one thread, unless `OPENBLAS_NUM_THREADS` is set."""
        with self._lock:
            if not self._user_count and "OPENBLAS_NUM_THREADS" not in os.environ:
                from threadpoolctl import threadpool_limits  # The command sets the variable instead.

                self._exit_stack.enter_context(threadpool_limits(1, "blas"))
            self._user_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._user_count -= 1
                if not self._user_count:
                    self._exit_stack.close()


limit_blas_threads = _SharedLimit().limit_threads
