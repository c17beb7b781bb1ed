"""Where a model's decision boundary lies: along a line through an input, and in a plane through it.

The lines and planes are straight, so they may leave the range of valid inputs.
"""

from typing import Any

import numpy as np

from attacks.black_box import scoring
from attacks.norms import each, flat, unit
from minigrad import predict
from minigrad.arrays import Array
from minigrad.checks import checked_inputs, checked_labels, number_in, whole_number
from minigrad.device import array_module, beside, device_of, to_device, to_numpy
from minigrad.inference import Model


def boundary_distance(model: Any, x: Array, y: Array, directions: Array, limit: float, steps: int = 50) -> Array:
    """The least t ≥ 0 with model(x + t·d/‖d‖₂) ≠ y, for each input and its direction d; ∞ if none is up to `limit`.

    We walk in `steps` steps and then bisect, so a wrong region thinner than a step can be missed. The distance
    holds for this direction only, and is no measure of robustness.
    (Tramèr, Papernot, Goodfellow, Boneh and McDaniel 2017, "The Space of Transferable Adversarial Examples".)
    """
    x, directions = _alike(x, directions)
    y, stride = checked_labels(y, len(x)), number_in("limit", limit, "(0, inf)") / whole_number("steps", steps)
    model, directions = scoring(model, y), unit(directions)

    def is_wrong(rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        points = x[rows] + each(beside(t, x), x) * directions[rows]
        return to_numpy(predict(model, points)) != y[rows] if len(rows) else np.zeros(0, bool)

    distances = np.full(len(x), np.inf)
    for t in stride * np.arange(steps + 1):
        walking = np.flatnonzero(np.isinf(distances))
        distances[walking[is_wrong(walking, np.full(len(walking), t))]] = t
    crossed = np.flatnonzero(np.isfinite(distances) & (distances > 0))
    for back in stride / 2 ** np.arange(1, 13):
        distances[crossed] -= back * is_wrong(crossed, distances[crossed] - back)
    return to_device(distances, device_of(x))


def towards_other_class(x: Array, y: Array, others: Array, their_labels: Array) -> Array:
    """x' − x for the nearest x' of `others` whose class is not y: the "legitimate" direction of Tramèr et al."""
    x = checked_inputs(x)
    others = beside(checked_inputs(others), x)
    differs = checked_labels(y, len(x))[:, None] != checked_labels(their_labels, len(others))
    if not differs.any(1).all():
        raise ValueError("expected others to hold an input of another class than each y, got only that class")
    a, b = flat(x).astype(float), flat(others).astype(float)
    a, b = a - b.mean(0), b - b.mean(0)  # or a large common offset would swallow the differences
    distances = (b * b).sum(1) - 2 * a @ b.T  # squared, and less ‖a‖², which all of a row share
    return others[np.where(to_device(differs, device_of(x)), distances, np.inf).argmin(1)] - x


def church_windows(model: Model, x: Array, across: Array, up: Array, eps: float, pixels: int = 25) -> Array:
    """The model's answers at x + h·u + v·w for h and v from −ε to ε, indexed by (input, v, h).

    u is `across`, and w is the part of `up` that is orthogonal to u, scaled to the length of u. With u = sign(∇L),
    the right edge is FGSM without clipping.
    (Warde-Farley and Goodfellow 2016, "Adversarial Perturbations of Deep Neural Networks".)
    """
    x, across, up = _alike(x, across, up)
    steps = beside(np.linspace(-1, 1, whole_number("pixels", pixels, 2)), x) * number_in("eps", eps)
    u, w = flat(across), flat(unit(up))
    w = w - (w * unit(u)).sum(1, keepdims=True) * unit(u)
    if not u.any(1).all() or (np.linalg.norm(w, axis=1) < 1e-5).any():
        raise ValueError("expected two directions that span a plane, got a pair that is parallel or zero")
    w = unit(w) * np.linalg.norm(u, axis=1, keepdims=True)
    planes = (x0 + steps[:, None] * u0 + steps[:, None, None] * w0 for x0, u0, w0 in zip(flat(x), u, w, strict=True))
    answers = [predict(model, plane.reshape(-1, *x.shape[1:])) for plane in planes]
    return array_module(x).asarray(answers).reshape(-1, pixels, pixels)


def _alike(x: Array, *directions: Array) -> list[Array]:
    x, *others = map(checked_inputs, (x, *directions))
    for other in others:
        if other.shape != x.shape:
            raise ValueError(f"expected a direction for each input, of shape {x.shape}, got shape {other.shape}")
    return [x, *(beside(other, x) for other in others)]
