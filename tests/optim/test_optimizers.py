import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import optim


def run(optimizer, state, steps, gradient=lambda w: w):
    for _ in range(steps):
        state = optimizer.step(state, gradient)
    return state


def lookahead(k=2, **inner):
    """On w²/2 from w = 1, its weights are 0.9, 0.905, 0.8145, 0.819025."""
    return optim.Lookahead(optim.SGD(0.1, **inner), k=k, alpha=0.5)


def resumed(tmp_path, steps, **inner):
    first = lookahead(**inner)
    optim.save_state(run(first, first.init(1.0), steps), tmp_path / "state")
    return lookahead(**inner), optim.load_state(tmp_path / "state")


def test_slow_weights_and_counter_survive_saving(tmp_path):
    assert_allclose(run(*resumed(tmp_path, 3), 1).weights, 0.819025)


def test_the_inner_state_survives_saving(tmp_path):
    assert_allclose(run(*resumed(tmp_path, 2, momentum=0.9), 2).weights, 0.5938)


def test_wrapper_and_inner_share_their_rate(tmp_path):
    optimizer, state = resumed(tmp_path, 2)
    optimizer.lr = 0.5
    assert_allclose(run(optimizer, state, 1).weights, 0.4525)
    assert optimizer.lr == optimizer.inner.lr == 0.5


def test_the_rate_can_be_read_and_halved():
    optimizer = lookahead()
    assert optimizer.lr == 0.1
    optimizer.lr /= 2
    assert_allclose(run(optimizer, optimizer.init(1.0), 1).weights, 0.95)


def test_the_solution_between_synchronisations_is_the_slow_weights():
    optimizer = lookahead()
    state = run(optimizer, optimizer.init(1.0), 3)
    assert_allclose([optimizer.slow_weights(state), optimizer.fast_weights(state)], [0.905, 0.8145])
    assert_allclose(run(optimizer, state, 1).weights, 0.819025)


def test_the_inner_rule_reads_the_fast_weights():
    optimizer = lookahead(k=3, weight_decay=1)
    assert_allclose(
        [run(optimizer, optimizer.init(1.0), n, np.zeros_like).weights for n in (1, 2, 3)], [0.9, 0.81, 0.8645]
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("Adam", {}),
        ("Adam", {"betas": (0.5, 0.9), "weight_decay": 0.1}),
        ("AdamW", {}),
    ],
)
def test_trajectories_agree_with_pytorch_under_one_cycle(torch, name, settings):
    start = np.array([1.0, -2.0, 0.3])
    w = torch.tensor(start)
    theirs = getattr(torch.optim, name)([w], lr=1, **settings)
    schedule = torch.optim.lr_scheduler.OneCycleLR(theirs, 0.05, total_steps=30, cycle_momentum=False)
    ours = getattr(optim, name)(optim.one_cycle(0.05, 30), **settings)
    state = ours.init(start)
    for _ in range(30):
        w.grad = w**3 - 1
        theirs.step()
        schedule.step()
        state = ours.step(state, lambda w: w**3 - 1)
        assert_allclose(state.weights, w, rtol=1e-12)


def test_schedules_by_hand():
    assert_allclose([optim.cosine(1, 10, 0.2)(t) for t in (0, 5, 10, 99)], [1, 0.6, 0.2, 0.2])
    assert_allclose([optim.step_decay(1, [2, 4])(t) for t in (1, 2, 4)], [1, 0.1, 0.01])
    assert all(0 < optim.one_cycle(1, steps)(t) <= 1 for steps in range(1, 6) for t in range(8))


def test_nested_weights_keep_their_layout_and_precision(tmp_path):
    weights = {"a": np.ones((2, 3), "f"), "b": (np.full(2, 2, "f"), np.float32(3))}
    optimizer = optim.Lookahead(optim.Adam(np.float64(0.1)), k=2)
    state = run(optimizer, optimizer.init(weights), 3)
    optim.save_state(state, tmp_path / "state")
    assert_array_equal(run(optimizer, optim.load_state(tmp_path / "state"), 4).vector, run(optimizer, state, 4).vector)
    assert (state.weights["a"].shape, state.weights["b"][1].shape, state.vector.dtype) == ((2, 3), (), np.float32)
    assert (weights["a"] == 1).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optim.SGD(-1), "learning rate"),
        (lambda: optim.SGD({"weight": 1}), "learning rate"),
        (lambda: optim.Adam(betas=(0.9, 1)), "β₂"),
        (lambda: optim.Lookahead(optim.SGD(1), k=0), "k to be"),
        (lambda: optim.Lookahead(optim.SGD(1), alpha=0), r"alpha to be a number in \(0, 1\]"),
        (lambda: optim.Lookahead(optim.SGD), "optimizer to wrap"),
        (lambda: optim.Adam().step(optim.SGD(1).init(1.0), abs), "Adam's init or step, got one of SGD"),
        (lambda: optim.SGD(1).step(optim.SGD(1).init(np.ones(2)), np.sum), r"shape \(2,\) like its weight"),
        (lambda: optim.SGD(1).step(optim.SGD(1).init(1.0), np.ones(1)), "a function from weights"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
