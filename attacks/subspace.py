"""GAAS: many orthogonal adversarial directions at once.

(Tramèr, Papernot, Goodfellow, Boneh and McDaniel 2017, "The Space of Transferable Adversarial Examples".)
"""

import math
from collections.abc import Iterable, Iterator
from typing import Unpack

import numpy as np

from attacks.best import Best
from attacks.norms import L2, flat, unit
from attacks.task import Options, Task, attack_in_chunks
from attacks.threat import Ball
from minigrad.arrays import Array
from minigrad.checks import checked_inputs, number_in, whole_number
from minigrad.inference import Model


def gaas(model: Model, x: Array, y: Array, eps: float, k: int = 2, **options: Unpack[Options]) -> Array:
    """The best of the k points x + ε·rᵢ along `gaas_directions`, under ℓ2."""
    eps, k = number_in("eps", eps), whole_number("k", k)

    def search(task: Task) -> Array:
        best, ball = Best(task), Ball(task, eps, L2())
        for direction in _directions(task, k):
            logits = task.logits(point := ball.project(task.x + eps * direction))
            best.offer(task, point, task.goal.reached(logits), task.goal.log_odds(logits))
        return best.result()

    return attack_in_chunks(search, model, x, y, options)


def gaas_directions(model: Model, x: Array, y: Array, k: int, **options: Unpack[Options]) -> Array:
    """k orthonormal directions rᵢ with ⟨g, rᵢ⟩ = ‖g‖₂/√k for the loss gradient g, of shape (inputs, k, ...).

    No k orthonormal directions can all do better. So at most ⌊(ε‖g‖₂/γ)²⌋ orthogonal steps of length ε raise
    a linear loss by γ, and these attain that.
    """
    k = whole_number("k", k)
    directions = attack_in_chunks(lambda task: np.stack(list(_directions(task, k)), 1), model, x, y, options)
    return directions.reshape(len(directions), k, *np.shape(x)[1:])


def adversarial_subspace(
    model: Model, x: Array, y: Array, eps: float, ks: Iterable[int], **options: Unpack[Options]
) -> list[Array]:
    """For each input, the most points x + ε·rᵢ along `gaas_directions` that fool the model, for any one k of `ks`.

    Their number estimates the dimension of the adversarial subspace. The points are clipped to the bounds, and
    the steps to them are orthogonal only where that changes nothing, as with bounds=None.
    """
    eps, ks = number_in("eps", eps), [whole_number("each k", k) for k in ks]
    if not ks:
        raise ValueError("expected at least one number of directions in ks, got none")

    found = [x_i[None][:0] for x_i in checked_inputs(x)]  # an empty batch for each input
    for k in ks:

        def points(task: Task, k: int = k) -> Array:
            return np.stack([task.clip(task.x + eps * direction) for direction in _directions(task, k)], 1)

        def fooling(task: Task) -> Array:
            return np.stack([task.goal.reached(task.logits(point)) for point in points(task).swapaxes(0, 1)], 1)

        candidates, fooled = (attack_in_chunks(part, model, x, y, options) for part in (points, fooling))
        found = [max(old, new[keep], key=len) for old, new, keep in zip(found, candidates, fooled, strict=True)]
    return found


def _directions(task: Task, k: int) -> Iterator[Array]:
    """z = (e₁ + … + e_k)/√k has ⟨z, eᵢ⟩ = 1/√k. A Householder reflection that takes z to g/‖g‖ keeps those angles."""
    g = unit(flat(task.gradient(task.x, task.goal.log_odds)[2]))
    free = np.ones_like(g, dtype=bool) if task.free is None else flat(task.free)
    if k > (fewest := int(free.sum(1).min())):
        raise ValueError(f"expected k to be at most the {fewest} features that may change, got {k}")
    place = np.cumsum(free, 1) * free  # numbers the features that may change from 1
    z = ((place > 0) & (place <= k)).astype(g.dtype) / math.sqrt(k)
    # Reflecting z or −z, whichever is farther from g, avoids cancellation in the normal.
    sign = 1 - 2 * ((z * g).sum(1, keepdims=True) > 0).astype(g.dtype)
    normal = unit(sign * z - g)
    for i in range(1, k + 1):
        basis = sign * (place == i)
        yield (basis - 2 * (basis * normal).sum(1, keepdims=True) * normal).reshape(task.x.shape)
