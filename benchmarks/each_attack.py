"""Strength and speed of each attack beside its peers: python -m benchmarks.each_attack [words in a row's name]."""

import functools
import logging
import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import foolbox
import numpy as np
import torch
import torchattacks
from art.attacks import evasion
from art.estimators.classification import PyTorchClassifier
from pyautoattack.autopgd_base import APGDAttack, APGDAttack_targeted
from pyautoattack.square import SquareAttack

import attacks
import minigrad
from benchmarks import pytorch
from benchmarks.timing import race

Peer = Callable[[torch.nn.Module, torch.Tensor, torch.Tensor], object]
fb = foolbox.attacks


def by_foolbox(attack: foolbox.Attack, eps: float | None = None) -> Peer:
    budget = {} if eps is None else {"epsilon": eps}  # `run` spares it the checks of `__call__`
    return lambda net, x, y: attack.run(foolbox.PyTorchModel(net, (0, 1)), x, y, **budget)


def by_torchattacks(name: str, **settings: object) -> Peer:
    return lambda net, x, y: getattr(torchattacks, name)(net, **settings)(x, y)


def by_autoattack(attack: type, **settings: object) -> Peer:
    return lambda net, x, y: attack(net, seed=0, device="cpu", **settings).perturb(x, y)


def by_art(name: str, targeted: bool = False, **settings: object) -> Peer:
    def run(net: torch.nn.Module, x: torch.Tensor, y: torch.Tensor) -> np.ndarray:
        classifier = PyTorchClassifier(net, torch.nn.CrossEntropyLoss(), (1, 28, 28), 10, clip_values=(0, 1))
        attack = getattr(evasion, name)(classifier, batch_size=len(x), verbose=False, **settings)
        return attack.generate(x.numpy(), np.eye(10)[(y.numpy() + targeted) % 10])

    return run


def apgd_at_each_wrong_class(model: minigrad.nn.Module, x: np.ndarray, y: np.ndarray, eps: float) -> np.ndarray:
    """What APGD-T does: the likeliest classes first, each on the inputs that still stand."""
    adversarial, ranking = x.copy(), np.argsort(-model(x), 1)
    for place in range(1, 10):
        standing = minigrad.predict(model, adversarial) == y
        adversarial[standing] = attacks.apgd(
            model, x[standing], y[standing], eps, loss="dlr", target=ranking[standing, place], rng=place
        )
    return adversarial


@dataclass
class Row:
    name: str
    count: int
    norm: float
    ours: Callable[..., np.ndarray]
    peers: dict[str, Peer]
    has_budget: bool = True
    targeted: bool = False


def rows(inf: float, l2: float, l1: float) -> list[Row]:
    ours = functools.partial
    minimal = functools.partial(Row, has_budget=False)
    return [
        Row(
            "FGSM",
            2000,
            math.inf,
            ours(attacks.fgsm, eps=inf),
            {"Foolbox": by_foolbox(fb.FGSM(), inf), "torchattacks": by_torchattacks("FGSM", eps=inf)},
        ),
        Row(
            "PGD-40 ℓ∞",
            500,
            math.inf,
            ours(attacks.pgd, eps=inf, rng=0),
            {
                "Foolbox": by_foolbox(fb.LinfPGD(rel_stepsize=1 / 16), inf),
                "torchattacks": by_torchattacks("PGD", eps=inf, alpha=inf / 16, steps=40),
            },
        ),
        Row(
            "PGD-40 ℓ2",
            500,
            2,
            ours(attacks.pgd, eps=l2, norm=2, rng=0),
            {
                "Foolbox": by_foolbox(fb.L2PGD(rel_stepsize=1 / 16, steps=40), l2),
                "torchattacks": by_torchattacks("PGDL2", eps=l2, alpha=l2 / 16, steps=40),
            },
        ),
        Row(
            "PGD-40 ℓ1",
            500,
            1,
            ours(attacks.pgd, eps=l1, norm=1, rng=0),
            {"Foolbox": by_foolbox(fb.SparseL1DescentAttack(steps=40), l1)},
        ),
        Row(
            "APGD-CE",
            500,
            math.inf,
            ours(attacks.apgd, eps=inf, rng=0),
            {"AutoAttack": by_autoattack(APGDAttack, eps=inf)},
        ),
        Row(
            "APGD-T",
            200,
            math.inf,
            ours(apgd_at_each_wrong_class, eps=inf),
            {"AutoAttack": by_autoattack(APGDAttack_targeted, eps=inf)},
        ),
        Row(
            "Square ℓ∞",
            300,
            math.inf,
            ours(attacks.square, eps=inf, queries=1000, rng=0),
            {"AutoAttack": by_autoattack(SquareAttack, eps=inf, n_queries=1000)},
        ),
        Row(
            "Square ℓ2",
            300,
            2,
            ours(attacks.square, eps=l2, queries=1000, norm=2, rng=0),
            {"AutoAttack": by_autoattack(SquareAttack, norm="L2", eps=l2, n_queries=1000)},
        ),
        minimal("DeepFool ℓ2", 300, 2, attacks.deepfool, {"Foolbox": by_foolbox(fb.L2DeepFoolAttack())}),
        minimal(
            "DeepFool ℓ∞",
            300,
            math.inf,
            ours(attacks.deepfool, norm="inf"),
            {"Foolbox": by_foolbox(fb.LinfDeepFoolAttack())},
        ),
        minimal("FMN ℓ2", 300, 2, attacks.fmn, {"Foolbox": by_foolbox(fb.L2FMNAttack())}),
        minimal(
            "FMN ℓ∞",
            300,
            math.inf,
            ours(attacks.fmn, norm="inf"),
            {"Foolbox": by_foolbox(fb.LInfFMNAttack(max_stepsize=10))},
        ),
        minimal("FMN ℓ1", 300, 1, ours(attacks.fmn, norm=1), {"Foolbox": by_foolbox(fb.L1FMNAttack())}),
        minimal(
            "C&W ℓ2",
            200,
            2,
            attacks.carlini_wagner,
            {"Foolbox": by_foolbox(fb.L2CarliniWagnerAttack(8, 100, 0.2, initial_const=1, abort_early=False))},
        ),
        minimal(
            "C&W ℓ∞",
            10,
            math.inf,
            ours(attacks.carlini_wagner, norm="inf"),
            {"ART": by_art("CarliniLInfMethod", max_iter=20, learning_rate=0.1, initial_const=0.1)},
        ),
        minimal(
            "C&W ℓ0",
            10,
            0,
            ours(attacks.carlini_wagner, norm=0),
            {"ART": by_art("CarliniL0Method", learning_rate=0.1, initial_const=1.0, binary_search_steps=5)},
        ),
        minimal(
            "JSMA",
            50,
            0,
            attacks.jsma,
            {"ART": by_art("SaliencyMapMethod", targeted=True, theta=1.0, gamma=0.15)},
            targeted=True,
        ),
        minimal(
            "HopSkipJump ℓ2",
            50,
            2,
            ours(attacks.hop_skip_jump, queries=2500, rng=0),
            {"Foolbox": by_foolbox(fb.HopSkipJumpAttack(steps=10))},
        ),
        minimal(
            "HopSkipJump ℓ∞",
            50,
            math.inf,
            ours(attacks.hop_skip_jump, queries=2500, norm="inf", rng=0),
            {"Foolbox": by_foolbox(fb.HopSkipJumpAttack(steps=10, constraint="linf"))},
        ),
    ]


def compare(row: Row, model: minigrad.nn.Module, rounds: int) -> str:
    x, y = (array[: row.count] for array in minigrad.data.mnist().test)
    goal, results = {"target": (y + 1) % 10} if row.targeted else {}, {}

    def theirs(name: str, net: torch.nn.Module, mode: str) -> None:
        torch.manual_seed(0)
        results[name] = row.peers[name](net, pytorch.images(x.copy(), mode), torch.from_numpy(y))

    nets = {mode: pytorch.twin(model, mode).requires_grad_(False) for mode in pytorch.MODES}
    peers = {
        f"{name}, {mode}": functools.partial(theirs, name, net, mode)
        for name in row.peers
        for mode, net in nets.items()
    }
    timing = race(lambda: results.update(ours=row.ours(model, x, y, **goal)), peers, rounds, warm_up=rounds > 1)

    def strength(name: str) -> str:
        outcome = attacks.measure(model, x, y, torch.as_tensor(results[name]).detach().numpy(), norm=row.norm, **goal)
        return f"{outcome.success_rate:.1%}" + ("" if row.has_budget else f" at {outcome.median_distance:.3g}")

    return f"{row.count} | {strength('ours')} | {strength(timing.peer.split(',')[0])} | {timing}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print("| model | attack | inputs | our success | peer's | our time | peer's | ratio (range) |\n|" + " --- |" * 8)
    for name, budgets in {"ordinary": (0.1, 1.5, 8), "robust": (0.3, 2, 10)}.items():
        network = minigrad.models.pretrained(f"mnist-{name}", device="cpu")
        for row in rows(*budgets):
            if all(word in f"{name} {row.name}" for word in sys.argv[1:]):
                rounds = 9 if row.name == "FGSM" else 5 if row.name.startswith("PGD") else 1
                print(f"| {name} | {row.name} | {compare(row, network, rounds)} |", flush=True)
