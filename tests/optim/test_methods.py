from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import defenses
import optim
from minigrad import nn

FIVE = [optim.SGD, optim.Adam, optim.OGD, optim.ExtraSGD, optim.ExtraAdam]
START = np.array([1.0, -2.0, 0.3])
BILINEAR = optim.game_field(lambda theta, phi: theta * phi)
WRAPPERS = {
    "alone": lambda inner: inner,
    "keep": lambda inner: optim.Lookahead(inner, 3),
    "reset": lambda inner: optim.Lookahead(inner, 3, inner_state="reset"),
    "average": lambda inner: optim.Lookahead(inner, 3, inner_state="average"),
    "alternating": lambda inner: optim.Averaged(optim.Lookahead(optim.Alternating(inner), 2)),
}


def gradient(w):
    return w**3 - 1


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("method", FIVE)
def test_every_method_minimises_and_resumes_exactly(tmp_path, method, wrap):
    optimizer, start = WRAPPERS[wrap](method(optim.cosine(0.3, 400))), (np.zeros(2), {"b": np.zeros((1, 2))})
    first, second = optim.minimize(optimizer, lambda w: ((w[0] - 1) ** 2 + (w[1]["b"] + 2) ** 2).sum(), start, 400)
    assert_allclose([first, second["b"][0]], [[1, 1], [-2, -2]], atol=0.15)

    states = list(optim.iterate(optimizer, BILINEAR, (1.0, 2.0), 9))
    optim.save_state(states[4], tmp_path / "state")
    state = optim.load_state(tmp_path / "state")
    for _ in range(5):
        state = optimizer.step(state, BILINEAR)
    assert_array_equal([state.weights, optimizer.solution(state)], [states[9].weights, optimizer.solution(states[9])])


@pytest.mark.parametrize("method", FIVE)
def test_inside_lookahead_it_is_the_same_method(method):
    asked = [], []
    for points, optimizer in zip(asked, (method(0.1), optim.Lookahead(method(0.1), k=4, alpha=1)), strict=True):
        optim.trajectory(optimizer, lambda w, seen=points: seen.append(w) or gradient(w), START, 10)
    assert_allclose(*asked, rtol=1e-10)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (optim.SGD(0.05, 0.9), lambda optax: optax.sgd(0.05, 0.9)),
        (optim.Adam(0.05), lambda optax: optax.adam(0.05)),
        (optim.AdamW(0.05, weight_decay=0.1), lambda optax: optax.adamw(0.05, weight_decay=0.1)),
        (optim.OGD(0.05), lambda optax: optax.optimistic_gradient_descent(0.05)),
        (optim.Lookahead(optim.Adam(0.05), 3, 0.4), lambda optax: optax.lookahead(optax.adam(0.05), 3, 0.4)),
        (
            optim.Lookahead(optim.Adam(0.05), 3, 0.4, "reset"),
            lambda optax: optax.lookahead(optax.adam(0.05), 3, 0.4, True),
        ),
        (
            optim.Lookahead(optim.OGD(0.05), 4, 0.7),
            lambda optax: optax.lookahead(optax.optimistic_gradient_descent(0.05), 4, 0.7),
        ),
    ],
)
def test_trajectories_agree_with_optax(ours, theirs):
    optax = pytest.importorskip("optax")
    theirs, two_sets = theirs(optax), isinstance(ours, optim.Lookahead)
    weights = optax.LookaheadParams.init_synced(START) if two_sets else START
    memory = theirs.init(weights)
    for state in optim.iterate(ours, gradient, START, 14):
        fast, slow = weights if two_sets else (weights, weights)
        assert_allclose([state.weights, ours.solution(state)], [fast, slow], atol=2e-5)
        updates, memory = theirs.update(gradient(fast), memory, weights)
        weights = optax.apply_updates(weights, updates)


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (optim.SGD(0.1), (0.9, 1.1)),
        (optim.Alternating(optim.SGD(0.1)), (0.9, 1.09)),
        (optim.Alternating(optim.SGD(0.1), optim.SGD(1)), (0.9, 1.9)),
        (optim.ExtraSGD(0.1), (0.89, 1.09)),
        (optim.ExtraAdam(0.1), (0.899865, 1.099588)),
    ],
)
def test_one_move_in_the_bilinear_game(optimizer, expected):
    assert_allclose(optimizer.step(optimizer.init((1.0, 1.0)), BILINEAR).weights, expected, atol=1e-6)


def test_averaged_momentum_by_hand():
    # Two steps give w = 0.72 and v = 1.8; averaging with the start gives 0.86 and 0.9.
    optimizer = optim.Lookahead(optim.SGD(0.1, 0.9), k=2, inner_state="average")
    assert_allclose(optim.trajectory(optimizer, lambda w: w, 1.0, 3)[3], 0.86 - 0.1 * (0.9 * 0.9 + 0.86))


def test_nested_lookahead_repeats_after_both_loops_but_moves_after_the_outer_one():
    nested = optim.Lookahead(optim.Lookahead(optim.SGD(0.1), k=6), k=4)
    for optimizer in (nested, optim.Averaged(nested)):
        assert optimizer.period == 12
        assert optim.minimize(optimizer, lambda w: w * w, 1.0, steps=4) < 1
        with pytest.raises(ValueError, match="at least 4 steps"):
            optimizer.require_steps(3)

    def end_if_begun_at(step):
        state = replace(nested.init(START), steps=step)
        for _ in range(12):
            state = nested.step(state, gradient)
        return state.weights.tolist()

    assert [step for step in range(1, 25) if end_if_begun_at(step) == end_if_begun_at(0)] == [12, 24]


def test_a_rule_that_forgets_to_return_its_memory_is_refused():
    class Forgetful(optim.SGD):
        def direction(self, w, g, memory):
            return g

    with pytest.raises(TypeError, match=r"Forgetful.direction to return \(direction, memory\), got ndarray"):
        optim.trajectory(Forgetful(0.1), gradient, np.ones(2), 1)


def test_averaging_finds_the_centre_of_a_cycle():
    optimizer = optim.Averaged(optim.Alternating(optim.SGD(0.3)))
    states = list(optim.iterate(optimizer, BILINEAR, (1.0, 1.0), 500))
    assert_allclose(optimizer.solution(states[-1]), np.mean([state.weights for state in states[1:]], 0))
    assert np.hypot(*optimizer.solution(states[-1])) < 0.02 < 1 < np.hypot(*states[-1].weights)
    assert_allclose(optim.minimize(optim.Averaged(optim.SGD(0.5), decay=0.9), lambda w: w * w / 2, 1.0, 2), 0.88)


@pytest.mark.filterwarnings("ignore::defenses.CollapseWarning")
@pytest.mark.parametrize("wrap", ["alone", "keep"])
@pytest.mark.parametrize("fresh", [False, True])
def test_training_takes_the_second_gradient_on_the_batch_of_choice(wrap, fresh):
    seen = []

    def objective(model, batch):
        seen.append((batch.x.tolist(), batch.rng.random()))
        return defenses.ordinary(model, batch)

    x = np.linspace(0, 1, 60)[:, None]
    optimizer = WRAPPERS[wrap](optim.ExtraSGD(0.1))
    defenses.train(
        nn.Linear(1, 2, rng=0),
        x,
        [0] * 60,
        optimizer,
        objective,
        epochs=1,
        batch_size=10,
        fresh_batches=fresh,
        progress=False,
    )
    assert [first != second for first, second in zip(seen[::2], seen[1::2], strict=True)] == [fresh] * 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optim.Extragradient(optim.Lookahead(optim.SGD(1))), "put Lookahead outside"),
        (lambda: optim.Alternating(optim.Lookahead(optim.SGD(1))), "put Lookahead or Averaged outside"),
        (lambda: optim.Alternating(optim.SGD(1)).init(np.ones(2)), r"tuple \(θ, φ\)"),
        (lambda: BILINEAR(np.ones(2)), r"tuple \(θ, φ\)"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
