"""What all attacks share: check the call, and attack the inputs a chunk at a time on all cores."""

from collections.abc import Callable

import numpy as np

from attacks.goal import Goal
from minigrad.arrays import Array, Seed
from minigrad.checks import Bounds, checked_inputs, checked_labels, checked_logits
from minigrad.device import device_of, to_device
from minigrad.inference import Model, chunks_for, for_inference
from minigrad.nn import one_hot
from minigrad.threads import run_all

Search = Callable[[Model, Array, Goal, np.random.Generator], Array]
"""An attack on one chunk: (model, x, goal, rng) ↦ adversarial inputs."""


def attack_in_chunks(
    search: Search, model: Model, x: Array, y: Array, target: Array, bounds: Bounds, rng: Seed
) -> Array:
    """Run `search` on every chunk of x. The result has x's shape, precision and device."""
    x = checked_inputs(x, bounds)
    y = checked_labels(y, len(x))
    if not len(x):
        return x.copy()
    model, inputs = for_inference(model, x)
    classes = checked_logits(model(inputs[:1]), 1).shape[1]
    labels = checked_labels(y, len(x), classes)
    if target is not None:
        labels = checked_labels(np.full(len(x), target) if np.ndim(target) == 0 else target, len(x), classes)
    parts = chunks_for(model, inputs)
    seeds = np.random.default_rng(rng).integers(2**63, size=len(parts))
    adversarial = np.empty_like(inputs)

    def attack(i: int) -> None:
        chunk = inputs[parts[i]].copy()
        goal = Goal(one_hot(labels[parts[i]], classes, like=chunk), targeted=target is not None)
        adversarial[parts[i]] = search(model, chunk, goal, np.random.default_rng(seeds[i]))

    run_all(attack, range(len(parts)), device_of(inputs))
    return to_device(adversarial, device_of(x))
