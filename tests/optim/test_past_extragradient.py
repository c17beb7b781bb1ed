import numpy as np
import pytest
from numpy.testing import assert_allclose

import optim


def test_each_step_takes_one_gradient_at_a_point_reached_with_the_last():
    asked = []

    def gradient(w):
        asked.append(float(w[0]))
        return w

    path = optim.trajectory(optim.PastExtragradient(optim.SGD(0.1)), gradient, np.ones(1), steps=3)
    assert_allclose(asked, [1, 0.9 - 0.1 * 1, 0.82 - 0.1 * 0.8])
    assert_allclose(np.ravel(path), [1, 0.9, 0.82, 0.746])


@pytest.mark.parametrize("rule", ["SGD", "Adam"])
def test_it_follows_a_pytorch_loop_that_extrapolates_before_clearing_the_gradient(torch, rule):
    batches = np.random.default_rng(0).normal(size=(12, 3))
    w = torch.ones(3, dtype=torch.float64, requires_grad=True)
    theirs, ours = getattr(torch.optim, rule)([w], lr=0.1), optim.PastExtragradient(getattr(optim, rule)(0.1))
    state = ours.init(np.ones(3))
    for batch in batches:
        start = w.detach().clone()
        theirs.step()
        theirs.zero_grad()
        ((w - torch.tensor(batch)) ** 2 / 2).sum().backward()
        w.data.copy_(start)
        theirs.step()
        state = ours.step(state, lambda w, batch=batch: w - batch)
    assert_allclose(state.weights, w.detach().numpy())
