import math
import os
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import attacks
from minigrad import models
from minigrad.processes import Helpers
from minigrad.threads import chunks, run_all

pytestmark = pytest.mark.host_only


@given(st.integers(0, 20_000), st.integers(1, 200_000), st.floats(1, 64))
def test_chunks_cover_each_input_once(count, features, growth):
    parts = chunks(np.broadcast_to(0, (count, features)), growth)
    assert [i for part in parts for i in range(count)[part]] == list(range(count))
    assert count == 0 or all(part.stop > part.start for part in parts)


def test_blas_gets_its_threads_back_even_after_an_error():
    def blas_threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]}

    with threadpool_limits(2):
        before = blas_threads()
        assert all(inside <= {1} for inside in run_all(blas_threads, [0, 1]))
        with pytest.raises(ZeroDivisionError):
            run_all(lambda i: 1 / i, [0, 1])
        assert blas_threads() == before


def test_chunks_may_split_again_without_deadlock():
    assert run_all(lambda i: run_all(lambda j: 10 * i + j, [0, 1]), [1, 2, 3]) == [[10, 11], [20, 21], [30, 31]]


@pytest.fixture
def helpers():
    """With one helper ready, however many cores there are."""
    helpers = Helpers()
    with threadpool_limits(2):
        for _ in range(300):
            if len(set(helpers.run_all(lambda _: time.sleep(0.1) or os.getpid(), [0, 1]))) == 2:
                break
        else:
            pytest.skip("BLAS here does not run on two threads")
        yield helpers
    helpers.stop()


def test_helpers_return_results_and_errors(helpers):
    assert helpers.run_all(math.sqrt, [1, 4, 9]) == [1, 2, 3]
    for items in ([1, -1], [-1, 1]):
        with pytest.raises(ValueError):
            helpers.run_all(math.sqrt, items)
        assert helpers.run_all(math.sqrt, [16, 25]) == [4, 5]


def test_the_work_of_a_helper_that_dies_is_still_done(helpers):
    main = os.getpid()
    assert helpers.run_all(lambda i: i if os.getpid() == main else os._exit(1), [1, 2]) == [1, 2]
    assert helpers.run_all(math.sqrt, [1, 4]) == [1, 2]


def test_an_attack_gives_the_same_bits_with_helpers(helpers, digits, monkeypatch):
    monkeypatch.setattr(attacks.task, "helpers", helpers)
    x, y, model = digits.test.x[:100], digits.test.y[:100], models.small_cnn(rng=0, device="cpu")
    shared = attacks.square(model, x, y, 0.1, 20, mask=x > 0, start=x[::-1], rng=0)
    with threadpool_limits(1):
        assert np.array_equal(shared, attacks.square(model, x, y, 0.1, 20, mask=x > 0, start=x[::-1], rng=0))
