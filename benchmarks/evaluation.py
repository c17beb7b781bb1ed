"""`attacks.evaluate` beside standard AutoAttack: python -m benchmarks.evaluation [words in a row's name]."""

import logging
import sys
from collections.abc import Callable

import numpy as np
import torch
from pyautoattack import AutoAttack

import attacks
import minigrad
from benchmarks import pytorch
from benchmarks.timing import race
from experiments.recipe import Recipe
from minigrad.nn import Module

COUNTS = {"inf": 500, "2": 200}
MODE = "default"  # a run takes minutes, so only one layout runs
train, test = minigrad.data.mnist()


def trained(**settings: object) -> Callable[[], Module]:
    return lambda: Recipe(**settings).train(train, device="cpu", progress=False)[0]


ROWS = {
    "mnist-robust, ℓ∞ 0.3": (lambda: minigrad.models.pretrained("mnist-robust", device="cpu"), "inf", 0.3),
    "mnist-ordinary, ℓ∞ 0.1": (lambda: minigrad.models.pretrained("mnist-ordinary", device="cpu"), "inf", 0.1),
    "small CNN trained with FGSM, ℓ∞ 0.3": (trained(attack="fgsm"), "inf", 0.3),
    "MLP trained with FGSM, ℓ∞ 0.1": (trained(attack="fgsm", model="mlp", eps=0.1, lr=0.002), "inf", 0.1),
    "small CNN trained with PGD, ℓ2 1.5": (trained(norm="2", eps=1.5, epochs=8), "2", 1.5),
}


def autoattack(model: Module, x: np.ndarray, y: np.ndarray, norm: str, eps: float) -> np.ndarray:
    attack = AutoAttack(pytorch.twin(model, MODE).requires_grad_(False), norm=f"L{norm}", eps=eps, seed=0, device="cpu")
    return attack.run_standard_evaluation(torch.tensor(x), torch.tensor(y), batch_size=250)[0].numpy()


def compare(model: Module, norm: str, eps: float) -> str:
    (x, y), points = (array[: COUNTS[norm]] for array in test), {}
    timing = race(
        lambda: points.update(ours=attacks.evaluate(model, x, y, eps, norm=norm).adversarial),
        {"AutoAttack": lambda: points.update(theirs=autoattack(model, x, y, norm, eps))},
        rounds=1,
        warm_up=False,
    )
    return " | ".join(
        [*(f"{minigrad.accuracy(model, points[side], y):.1%}" for side in ("ours", "theirs")), str(timing)]
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| model and threat | our accuracy | AutoAttack's | our time | AutoAttack's | ratio |\n|" + " --- |" * 6)
    for name, (build, *threat) in ROWS.items():
        if all(word in name for word in sys.argv[1:]):
            print(f"| {name} | {compare(build(), *threat)} |", flush=True)
