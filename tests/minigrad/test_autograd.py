import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad
from minigrad import check_grad, grad, operation, value_and_grad, vjp


def test_a_reused_value_passes_its_gradient_on_once():
    def f(a):
        b = a * a
        return b * b + b

    assert value_and_grad(f)(3.0) == (90, 114)


def test_a_second_backward_pass_equals_the_first():
    _, pullback = vjp(lambda x: (3 * x) ** 2, 2.0)
    assert [pullback(np.array(1.0)), pullback(np.array(1.0))] == [36, 36]


@pytest.mark.host_only
def test_a_chain_of_100_000_operations():
    def f(x):
        for _ in range(100_000):
            x = x * 1.00001
        return x

    assert_allclose(grad(f)(1.0), 1.00001**100_000)


def test_a_ladder_of_diamonds_is_not_walked_path_by_path():
    def f(x):
        for _ in range(200):
            x = x + x
        return x

    assert grad(f)(1.0) == 2.0**200


def test_gradients_are_laid_out_like_the_input_and_are_the_callers_own():
    gradient = grad(lambda w: (w["a"] + w["b"][0]).sum())({"a": np.ones(2), "b": (np.ones(2), np.ones(3))})
    gradient["a"] += 1
    assert_array_equal(gradient["b"][0], [1, 1])
    assert_array_equal(gradient["b"][1], [0, 0, 0])


def test_a_constant_function_has_gradient_zero():
    assert_array_equal(grad(lambda x: 3.0)(np.ones(2)), [0, 0])


def test_the_pullback_of_a_constant_is_dropped_with_what_it_holds():
    held = []

    @operation
    def scale(x, w):
        copy = x.copy()
        held.append(weakref.ref(copy))
        return x * w, lambda g: g * w, lambda g: g * copy

    _, pullback = vjp(lambda x: scale(x, np.full(3, 2.0)), np.ones(3))
    assert held[0]() is None
    assert_array_equal(pullback(np.ones(3)), [2, 2, 2])


def test_augmented_assignment_leaves_the_input_alone():
    def f(x):
        x += 1
        x *= x
        return x.sum()

    x = np.ones(2)
    assert_array_equal(grad(f)(x), [4, 4])
    assert_array_equal(x, [1, 1])


@pytest.mark.parametrize("constant", [2, 2.0, np.float64(2), np.full(3, 2.0), np.full(3, 2), [2.0, 2.0, 2.0]])
@pytest.mark.parametrize("combine", [np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum])
def test_float32_is_never_promoted(constant, combine):
    value, gradient = value_and_grad(lambda x: (combine(x, constant) + combine(constant, x)).mean())(np.ones(3, "f"))
    assert value.dtype == gradient.dtype == np.float32


def test_tensors_of_two_precisions_need_astype():
    both = np.ones(2, "f"), np.ones(2)
    with pytest.raises(TypeError, match="float32 and float64"):
        grad(lambda p: (p[0] * p[1]).sum())(both)
    gradients = grad(lambda p: (p[0].astype(np.float64) * p[1]).sum())(both)
    assert [g.dtype for g in gradients] == [np.float32, np.float64]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: np.asarray(x).sum(), "lose that gradient"),
        (lambda x: np.arctan(x).sum(), "no gradient for arctan"),
        (lambda x: grad(lambda y: (y * y).sum())(x).sum(), "second derivatives"),
        (lambda x: x.sum() + grad(lambda y: (x * y).sum())(np.ones(2)).sum(), "second derivatives"),
    ],
)
def test_a_gradient_is_never_lost_in_silence(f, message):
    with pytest.raises(TypeError, match=message):
        grad(f)(np.ones(2))


def test_grad_needs_one_number():
    with pytest.raises(ValueError, match=r"one number, got shape \(2,\)"):
        grad(lambda x: x)(np.ones(2))


def test_check_grad_tells_a_right_pullback_from_a_wrong_one():
    right = operation(lambda x: (np.arctan(x), lambda g: g / (1 + x * x)))
    wrong = operation(lambda x: (np.arctan(x), lambda g: g / (1 + x * x) * 1.001))
    undefined = operation(lambda x: (np.arctan(x), lambda g: g * np.nan))
    x = np.array([0.5, -2.0], "f")
    assert check_grad(right, x) < 1e-8
    for bad in (wrong, undefined):
        with pytest.raises(AssertionError, match="finite differences give"):
            check_grad(bad, x)


def test_a_pullback_of_the_wrong_shape_is_named():
    bad = operation(lambda x: (x.T, lambda g: g))
    with pytest.raises(ValueError, match=r"shape \(2, 3\), got \(3, 2\)"):
        check_grad(bad, np.ones((2, 3)))


def test_detach_makes_a_constant():
    assert grad(lambda x: x * minigrad.detach(x))(3.0) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(lambda w: np.ones(2).sum())({"weight": np.ones(2)}), "model.bind"),
        (lambda: vjp(lambda x: (x, x), 1.0), "got tuple"),
        (lambda: grad(lambda x: np.full_like(x, x.mean()).sum())(np.ones(2)), "no gradient for full_like"),
        (lambda: grad(lambda x: operation(lambda a, b: (a * b, lambda g: g * b))(x, b=x))(1.0), "by keyword"),
        (lambda: operation(lambda x: 2 * x)(np.ones(3)), "a pullback for each"),
        (lambda: check_grad(operation(lambda x: (2 * x, lambda g: np.multiply(g, 2, out=g))), np.ones(2)), "read-only"),
        (lambda: grad(lambda w: w[0].sum())([np.ones(2), np.ones(3)]), "tuple or a dict"),
    ],
)
def test_mistakes_that_would_give_a_wrong_gradient(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_rounding_is_flat_unless_seen_straight_through():
    gradient = grad(lambda x: np.round(3 * x) + np.floor(x))
    with minigrad.straight_through():
        assert gradient(0.4) == 4
    assert gradient(0.4) == 0
