import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optim
from optim.optimizer import Rule

pytestmark = pytest.mark.host_only

MANY = 1_000_003


def after_three_steps(optimizer, w):
    state = optimizer.init(w)
    for _ in range(3):
        state = optimizer.step(state, lambda w: w * w - 0.3)
    return optimizer.solution(state)


@pytest.mark.parametrize(
    "optimizer", [optim.SGD(0.1, 0.9, 0.1), optim.AdamW(0.1), optim.OGD(0.1), optim.ExtraAdam(0.1)]
)
def test_many_weights_move_as_a_few_of_them_would(optimizer):
    w = np.random.default_rng(0).random(MANY, np.float32)
    assert_array_equal(after_three_steps(optimizer, w)[::-997], after_three_steps(optimizer, w[::-997]))


def test_a_users_rule_sees_the_whole_gradient():
    class Normalized(Rule):
        lr = 0.1

        def direction(self, w, g, memory):
            return g / np.linalg.norm(g), memory

    assert_allclose(np.linalg.norm(after_three_steps(Normalized(), np.zeros(MANY))), 0.3)
