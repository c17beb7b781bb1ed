"""Test a gradient against finite differences."""

from collections.abc import Callable

import numpy as np

from minigrad.arrays import Array, Seed, Tree, as_floats, map_tree, tree_leaves
from minigrad.autograd import vjp
from minigrad.device import beside
from minigrad.frozen import freeze


def check_grad(
    f: Callable[..., Array], *inputs: Tree, step: float = 1e-6, tolerance: float = 1e-5, rng: Seed = 0
) -> float:
    """Compare the gradient of f with (L(x + h·eᵢ) − L(x − h·eᵢ)) / 2h, in float64, for every entry i.

    L = ⟨v, f(*inputs)⟩ for a random v, so f may return an array. Returns the largest error, relative to
    the largest entry of the gradient, and raises AssertionError if that exceeds `tolerance`.
    """
    inputs = map_tree(lambda x: as_floats(x).astype(np.float64), inputs)
    value, pullback = vjp(lambda tracked: f(*tracked), inputs)
    value = as_floats(value)
    # Frozen, so that a pullback that writes into g, which others may share, fails here.
    v = freeze(beside(np.random.default_rng(rng).standard_normal(value.shape), value))
    # A difference of two rounded values of L cannot resolve slopes below this.
    rounding = 10 * np.finfo(np.float64).eps * float(np.abs(v * value).sum()) / step

    def difference_quotient(x: Array, entry: tuple[int, ...]) -> float:
        original, sides = float(x[entry]), []
        for shift in (step, -step):
            x[entry] = original + shift
            sides.append(float((v * f(*inputs)).sum()))
        x[entry] = original
        return (sides[0] - sides[1]) / (2 * step)

    worst = 0.0
    for number, (x, gradient) in enumerate(zip(tree_leaves(inputs), tree_leaves(pullback(v)), strict=True)):
        measured = {entry: difference_quotient(x, entry) for entry in np.ndindex(x.shape)}
        scale = max(map(abs, measured.values()), default=0.0) + max(rounding / tolerance, 1e-30)
        for entry, slope in measured.items():
            error = abs(float(gradient[entry]) - slope) / scale
            if not error <= tolerance:
                raise AssertionError(
                    f"input {number}, entry {entry}: finite differences give {slope:.8g}, "
                    f"but the pullback gives {float(gradient[entry]):.8g}"
                )
            worst = max(worst, error)
    return worst
