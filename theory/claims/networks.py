"""Claims about softmax, cross-entropy, mini-batches and bit depth."""

import itertools

import numpy as np
from scipy import special

import minigrad
from minigrad import nn, squeezing
from minigrad.arrays import Array
from minigrad.checks import whole_number
from theory.claims.measuring import finite_differences, floats
from theory.claims.registry import Comparison, at_most, claim, equal


@claim("xent", "thesis 1.1.3")
def cross_entropy(logits: Array = (1, 2, 3), label: int = 0) -> list[Comparison]:
    """Cross-entropy is logsumexp(z) − z_l, and its gradient is softmax(z) − e_l."""
    (z,) = floats(logits)

    def loss(z: Array) -> Array:
        return nn.cross_entropy(z[None], [label])

    gradient = special.softmax(z) - np.eye(len(z))[label]
    return [
        equal("the loss", special.logsumexp(z) - z[label], loss(z)),
        equal("its gradient by finite differences", gradient, finite_differences(loss, z)),
        equal("its gradient by autograd", gradient, minigrad.grad(loss)(z)),
    ]


@claim("batch", "thesis Def 8")
def batch_variance(gradients: Array = (1, 2, 3, 6), size: int = 2) -> list[Comparison]:
    """The mean of n out of N gradients of variance v, drawn without replacement, is unbiased and has the variance
    v(N − n)/(n(N − 1))."""
    (g,) = floats(gradients)
    if len(g) < max(2, whole_number("the size n", size)):
        raise ValueError(f"expected N ≥ 2 gradients and n ≤ N, got N = {len(g)} and n = {size}")
    means = np.mean(list(itertools.combinations(g, size)), axis=1)
    return [
        equal("the variance over all batches", g.var() * (len(g) - size) / (size * (len(g) - 1)), means.var()),
        equal("the mean over all batches", g.mean(), means.mean()),
    ]


@claim("temp", "thesis (3.1.2)")
def temperature_jacobian(logits: Array = (10, 0), temperature: float = 5.0) -> list[Comparison]:
    """At a temperature T > 0, softmax has the Jacobian (diag p − ppᵀ)/T, with no entry larger than 1/(4T)."""
    (z,) = floats(logits)
    measured = finite_differences(lambda z: nn.softmax(z, temperature=temperature), z)
    p = special.softmax(z / temperature)
    predicted = (np.diag(p) - np.outer(p, p)) / temperature
    return [
        equal("∂p₁/∂z₁", predicted[0, 0], measured[0, 0]),
        equal("the Jacobian", predicted, measured),
        at_most("its largest entry", 1 / (4 * temperature), np.abs(measured).max(), 1e-6),
    ]


@claim("squeeze", "thesis 3.2")
def rounding_error(bits: int = 4) -> list[Comparison]:
    """Rounding [0, 1] to b bits leaves 2ᵇ levels, and moves no value by more than 1/(2(2ᵇ − 1))."""
    # The grid holds the levels and the points midway between them, where the bound is attained.
    x = np.linspace(0, 1, 6 * (2 ** whole_number("bits", bits) - 1) + 1)
    rounded = squeezing.reduce_bit_depth(x, bits)
    return [
        equal("the largest error", 1 / (2 * (2**bits - 1)), np.abs(rounded - x).max(), 1e-12),
        equal("the number of levels", 2**bits, len(np.unique(rounded)), 0),
    ]
