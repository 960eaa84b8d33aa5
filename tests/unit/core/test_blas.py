import numpy  # noqa: F401 (It loads BLAS.)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bnspark.core.blas import limit_blas_threads


def get_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def use_two_threads(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    with threadpool_limits(2, "blas"):
        if get_thread_counts() != {2}:
            pytest.skip("The thread count of this BLAS cannot be set.")
        yield


def test_last_of_overlapping_calls_restores_the_thread_count():
    first, second = limit_blas_threads(), limit_blas_threads()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert get_thread_counts() == {1}
    second.__exit__(None, None, None)
    assert get_thread_counts() == {2}


def test_environment_variable_takes_precedence(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with limit_blas_threads():
        assert get_thread_counts() == {2}
