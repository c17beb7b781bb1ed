"""Claims about softmax, cross-entropy and mini-batches."""

import itertools

import numpy as np
from scipy import special

import minigrad
from minigrad import nn
from minigrad.arrays import Array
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
