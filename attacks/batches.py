"""What all attacks share: check the call, and attack the inputs a chunk at a time on all cores."""

from collections.abc import Callable

import numpy as np

from attacks.goal import Goal
from minigrad.arrays import Array, Seed
from minigrad.checks import Bounds, checked_inputs, checked_labels
from minigrad.device import device_of, to_device, to_numpy
from minigrad.inference import Model, chunks_for, for_inference
from minigrad.threads import run_all

Search = Callable[[Model, Array, Goal, np.random.Generator], Array]
"""An attack on one chunk: (model, x, goal, rng) ↦ adversarial inputs."""


def attack_in_chunks(
    search: Search, model: Model, x: Array, y: Array, target: Array, bounds: Bounds, rng: Seed
) -> Array:
    """Run `search` on every chunk of x. The result has x's shape, precision and device."""
    x = checked_inputs(x, bounds)
    goal = Goal(checked_labels(y, len(x)))
    if target is not None:
        goal.targets = checked_labels(np.full(len(x), to_numpy(target)) if np.ndim(target) == 0 else target, len(x))
    if not len(x):
        return x.copy()
    model, inputs = for_inference(model, x)
    parts = chunks_for(model, inputs)
    seeds = np.random.default_rng(rng).integers(2**63, size=len(parts))
    adversarial = np.empty_like(inputs)

    def attack(i: int) -> None:
        part = parts[i]
        adversarial[part] = search(model, inputs[part].copy(), goal[part], np.random.default_rng(seeds[i]))

    run_all(attack, range(len(parts)), device_of(inputs))
    return to_device(adversarial, device_of(x))
