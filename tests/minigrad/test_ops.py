import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices, mutually_broadcastable_shapes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import minigrad
from minigrad import check_grad, grad, vjp

pytestmark = pytest.mark.host_only

OF_ONE = {
    "negative": lambda x: -x,
    "powers": lambda x: x**3 + 2**x + abs(x) ** 0.5 + np.square(x),
    "exp and log": lambda x: np.log(1 + np.exp(x)),
    "trigonometry": lambda x: np.sin(x) * np.cos(x) + np.tanh(x) + np.sqrt(x * x + 1),
    "clip": lambda x: x.clip(-0.5, 0.7) + np.clip(x, None, 0.1),
    "where": lambda x: np.where(x > 0, x * x, 3.0),
    "sum": lambda x: x.sum((0, -1)) * x.sum(),
    "mean": lambda x: x.mean(axis=1, keepdims=True) * np.mean(x),
    "variance": lambda x: x.var(1),
    "extremes": lambda x: x.max(1) + x.min(axis=1) * x.max(),
    "norm": lambda x: np.linalg.norm(x, axis=2),
    "reshape": lambda x: x.T.reshape(4, -1) + x.reshape((4, 6)) + x.ravel()[:6],
    "transpose": lambda x: x.transpose(1, -1, 0) + np.transpose(x, (1, 2, 0)) + x.swapaxes(0, 2).swapaxes(0, 1),
    "squeeze": lambda x: np.expand_dims(x, 1).squeeze(1),
    "broadcast": lambda x: np.broadcast_to(x[:, :1], (5, 2, 3, 4)),
    "repeated index": lambda x: x[[0, 0, 1], [2, 2, 0]],
    "mask": lambda x: x[x > 0],
    "join": lambda x: np.concatenate([x, np.ones((2, 3, 1)), x * x], axis=-1),
    "stack": lambda x: np.stack([row * row for row in x], axis=1),
    "dot": lambda x: np.dot(x[0], x[1, 0]),
}


@pytest.mark.parametrize("name", OF_ONE)
def test_values_match_numpy_and_gradients_match_finite_differences(name):
    x = np.random.default_rng(0).standard_normal((2, 3, 4))
    assert_allclose(vjp(OF_ONE[name], x)[0], OF_ONE[name](x))
    assert check_grad(OF_ONE[name], x) < 1e-6


@pytest.mark.parametrize("f", [np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum])
@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=3))
def test_broadcasting(f, shapes):
    rng = np.random.default_rng(0)
    assert check_grad(f, *(rng.uniform(0.5, 2, shape) for shape in shapes.input_shapes)) < 1e-6


@given(mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=3))
def test_matmul(shapes):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape) for shape in shapes.input_shapes)
    assert_allclose(vjp(lambda p: p[0] @ p[1], (a, b))[0], a @ b)
    assert check_grad(np.matmul, a, b) < 1e-6


@given(basic_indices((3, 4), allow_newaxis=True))
def test_slicing(key):
    assert check_grad(lambda x: x[key], np.arange(12.0).reshape(3, 4)) < 1e-6


@given(st.lists(st.floats(-1e4, 1e4), min_size=1, max_size=5))
def test_sigmoid_and_logsumexp_never_overflow(values):
    x = np.array(values)
    assert_allclose(minigrad.sigmoid(x), special.expit(x), atol=1e-300)
    assert_allclose(grad(lambda x: minigrad.sigmoid(x).sum())(x), special.expit(x) * special.expit(-x), atol=1e-300)
    assert_allclose(minigrad.logsumexp(x), special.logsumexp(x), atol=1e-12)
    assert_allclose(grad(minigrad.logsumexp)(x), special.softmax(x), atol=1e-300)


@pytest.mark.parametrize("norm", [np.linalg.norm, lambda x: np.sqrt((x * x).sum()), lambda x: (x**2).sum() ** 0.5])
def test_the_squared_norm_is_smooth_at_the_origin(norm):
    assert_array_equal(grad(lambda x: norm(x) ** 2)(np.zeros(3)), [0, 0, 0])
    assert_allclose(grad(lambda x: norm(x) ** 2)(np.array([3.0, 0, 4])), [6, 0, 8])


def test_flat_powers_at_zero():
    assert grad(lambda x: x**0)(0.0) == 0
    assert grad(lambda b: 0.0**b)(2.0) == 0


def test_an_explicit_broadcast_that_adds_an_axis():
    weights = np.array([[1, 2], [3, 4], [5, 6]])
    assert_array_equal(grad(lambda x: (np.broadcast_to(x, (3, 2)) * weights).sum())(np.ones(2)), [9, 12])


def test_ties_share_the_gradient():
    assert grad(lambda p: np.maximum(*p))((2.0, 2.0)) == (0.5, 0.5)
    assert_array_equal(grad(np.max)(np.array([4.0, 4, 1])), [0.5, 0.5, 0])


def test_clip_keeps_the_gradient_of_a_pixel_at_its_limit():
    assert_array_equal(grad(lambda x: x.clip(0, 1).sum())(np.array([-1.0, 0, 1, 2])), [0, 1, 1, 0])
