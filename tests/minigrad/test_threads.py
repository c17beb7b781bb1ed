import math
import multiprocessing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from minigrad.processes import helper_processes
from minigrad.threads import chunks, run_all


@given(st.integers(0, 20_000), st.integers(1, 200_000), st.floats(1, 64))
def test_chunks_cover_each_input_once(count, features, growth):
    parts = chunks(np.broadcast_to(0, (count, features)), growth)
    assert [i for part in parts for i in range(count)[part]] == list(range(count))
    assert count == 0 or all(part.stop > part.start for part in parts)


def test_blas_gets_its_threads_back_even_after_an_error():
    def blas_threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        before = blas_threads()
        assert all(inside <= {1} for inside in run_all(blas_threads, [0, 1]))
        with pytest.raises(ZeroDivisionError):
            run_all(lambda i: 1 / i, [0, 1])
        assert blas_threads() == before


def test_chunks_may_split_again_without_deadlock():
    assert run_all(lambda i: run_all(lambda j: 10 * i + j, [0, 1]), [1, 2, 3]) == [[10, 11], [20, 21], [30, 31]]


def test_a_helper_process_returns_results_and_errors():
    with helper_processes(2) as run:
        assert run(math.sqrt, [1, 4, 9]) == [1, 2, 3]
        with pytest.raises(ValueError):
            run(math.sqrt, [1, -1])
    assert not multiprocessing.active_children()


def test_the_work_of_a_dead_helper_is_still_done():
    with helper_processes(2) as run:
        for child in multiprocessing.active_children():
            child.terminate()
            child.join()
        assert run(math.sqrt, [1, 4]) == [1, 2]
