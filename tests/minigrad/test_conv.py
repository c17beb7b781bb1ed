import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import correlate

from minigrad import check_grad, nn, value_and_grad, vjp
from minigrad.conv import conv2d, plain_conv2d
from minigrad.conv.fast import all_methods, convolve
from minigrad.conv.windows import sweeps


@st.composite
def convolutions(draw):
    """(x, weight, bias), stride and padding."""
    kernel, stride, padding = (draw(st.tuples(*[st.integers(*limits)] * 2)) for limits in [(1, 9), (1, 4), (0, 4)])
    size = [max(1, k - 2 * p) + draw(st.integers(0, 12)) for k, p in zip(kernel, padding, strict=True)]
    batch, channels, filters = (draw(st.integers(1, 4)) for _ in range(3))
    shapes = (batch, channels, *size), (filters, channels, *kernel), (filters,)
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    return tuple(map(rng.standard_normal, shapes)), stride, padding


def value_and_pullbacks(f, arrays):
    y, pullback = vjp(lambda tracked: f(*tracked), arrays)
    return y, *pullback(np.random.default_rng(1).standard_normal(y.shape).astype(y.dtype))


def assert_agree(results, references, tolerance):
    for result, reference in zip(results, references, strict=True):
        assert_allclose(result, reference, rtol=0, atol=tolerance * max(np.abs(reference).max(), 1))


@given(convolutions())
def test_the_definition_is_scipys_correlation(case):
    (x, weight, bias), (down, across), (top, left) = case
    padded = np.pad(x, [(0, 0), (0, 0), (top, top), (left, left)])
    expected = [[correlate(image, w, "valid")[0, ::down, ::across] for w in weight] for image in padded]
    assert_allclose(plain_conv2d(x, weight, bias, *case[1:]), expected + bias[:, None, None], atol=1e-10)


@settings(max_examples=60)
@given(convolutions())
def test_every_method_agrees_with_the_definition(case):
    arrays, stride, padding = case
    x, weight, _ = arrays
    expected = value_and_pullbacks(lambda *a: plain_conv2d(*a, stride, padding), arrays)
    for method in all_methods(*sweeps(x.shape, weight.shape[2:], stride, padding), x.shape[1], len(weight)):
        assert_agree(value_and_pullbacks(lambda *a, m=method: convolve(*a, m), arrays), expected, 1e-11)


@pytest.mark.parametrize(
    ("images", "weight", "stride", "padding"),
    [
        ((25, 1, 28, 28), (64, 1, 8, 8), 1, 0),
        ((25, 64, 21, 21), (128, 64, 6, 6), 2, 0),
        ((25, 128, 8, 8), (128, 128, 5, 5), 1, 0),
        ((50, 16, 14, 14), (32, 16, 4, 4), 2, 1),
        ((10, 64, 32, 32), (64, 64, 3, 3), 1, 1),
        ((20, 320, 4, 4), (320, 320, 3, 3), 1, 1),
        ((20, 64, 16, 16), (128, 64, 3, 3), 2, 1),
        ((7, 48, 19, 11), (40, 48, 7, 2), (1, 2), (3, 0)),
    ],
)
def test_float32_loses_little_at_real_sizes(images, weight, stride, padding):
    rng = np.random.default_rng(0)
    arrays = tuple(rng.standard_normal(shape, np.float32) for shape in (images, weight, weight[:1]))
    results = value_and_pullbacks(lambda *a: conv2d(*a, stride, padding), arrays)
    exact = value_and_pullbacks(lambda *a: plain_conv2d(*a, stride, padding), tuple(a.astype(float) for a in arrays))
    assert all(result.dtype == np.float32 for result in results)
    assert_agree(results, exact, 3e-5)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape) for shape in [(2, 2, 5, 6), (3, 2, 3, 2), (3,)]]
    assert check_grad(lambda *a: conv2d(*a, (2, 1), (1, 2)), *arrays) < 1e-6


def test_a_signal_as_an_image_of_one_row():
    arrays = np.array([[[[1.0, 2, 3, 4]]]]), np.array([[[[1.0, 10]]]])
    assert_allclose(conv2d(*arrays).ravel(), [21, 32, 43])
    _, (for_x, for_kernel) = value_and_grad(lambda p: conv2d(*p).sum())(arrays)
    assert_allclose(for_x.ravel(), [1, 11, 11, 10])
    assert_allclose(for_kernel.ravel(), [6, 9])


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("make", [lambda s: nn.Conv2d(1, 1, 3, s), lambda s: nn.MaxPool2d(3, s)])
def test_a_kernel_larger_than_the_input(make, stride):
    with pytest.raises(ValueError, match="3×3 kernel, got size 2×2"):
        make(stride)(np.ones((1, 1, 2, 2)))


@pytest.mark.host_only
def test_transformed_kernels_never_go_stale():
    layer, x = nn.Conv2d(16, 16, 3, bias=False, rng=0), np.random.default_rng(0).random((8, 16, 8, 8), np.float32)
    before, weight = layer(x), 2 * layer.weight
    with pytest.raises(ValueError, match="read-only"):
        layer.weight[0] = 0
    layer.weight = weight
    assert_allclose(layer(x), 2 * before, atol=1e-4)
    assert_allclose(conv2d(x, weight), 2 * before, atol=1e-4)
    weight *= 2
    assert_allclose(conv2d(x, weight), 4 * before, atol=1e-4)
    assert_allclose(layer(x), 2 * before, atol=1e-4)


def test_an_empty_batch():
    assert nn.Conv2d(2, 3, 3)(np.zeros((0, 2, 5, 5))).shape == (0, 3, 3, 3)
