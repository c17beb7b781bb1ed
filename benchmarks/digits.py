"""PGD-40 and the demo beside PyTorch, on real digits: python -m benchmarks.digits [words in a job's name]."""

import functools
import sys
from collections.abc import Callable

import torch
from threadpoolctl import threadpool_info

import attacks
import defenses
import optim
from benchmarks import pytorch
from benchmarks.timing import Race, race
from experiments.recipe import Recipe
from minigrad import data, models, nn

x, y = data.mnist().train


def attack(model: nn.Sequential, count: int, rounds: int) -> Race:
    settings = {"eps": 0.3, "steps": 40, "step_size": 0.01}
    peers = {
        mode: functools.partial(
            pytorch.pgd,
            pytorch.twin(model, mode),
            pytorch.images(x[:count], mode),
            torch.from_numpy(y[:count]),
            **settings,
        )
        for mode in pytorch.MODES
    }
    return race(lambda: attacks.pgd(model, x[:count], y[:count], **settings), peers, rounds)


def training(
    model: nn.Sequential, count: int, epochs: int, peak: float, objective: defenses.Adversarial, rounds: int
) -> Race:
    rate = optim.one_cycle(peak, defenses.count_steps(count, epochs))

    def ours() -> None:
        optimizer = optim.Lookahead(optim.AdamW(rate, weight_decay=0.02), k=5, alpha=0.5)
        defenses.train(model.bind(), x[:count], y[:count], optimizer, objective, epochs=epochs, progress=False)

    def theirs(mode: str) -> None:
        pytorch.train(
            pytorch.twin(model, mode),
            pytorch.images(x[:count], mode),
            torch.from_numpy(y[:count]),
            rate,
            objective,
            epochs,
        )

    return race(ours, {mode: functools.partial(theirs, mode) for mode in pytorch.MODES}, rounds, warm_up=False)


thesis, small = models.thesis_cnn(rng=0, device="cpu"), models.small_cnn(rng=0, device="cpu")
demo = Recipe()
JOBS: dict[str, Callable[[], Race]] = {
    "thesis CNN, PGD-40, 100 digits": lambda: attack(thesis, 100, rounds=7),
    "thesis CNN, 5 training steps with PGD-40, batch 100": lambda: training(
        thesis, 500, 1, 1e-4, defenses.Adversarial(0.3, 40, 0.01, ramp=0), rounds=3
    ),
    "small CNN, PGD-40, 100 digits": lambda: attack(small, 100, rounds=21),
    "small CNN, PGD-40, 2,000 digits": lambda: attack(small, 2000, rounds=3),
    "small CNN, the demo's training": lambda: training(
        small, len(x), demo.epochs, demo.peak_rate, demo.make_objective(), rounds=2
    ),
}

kernels = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
print(f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads; BLAS kernels {kernels}\n")
print("| job | minigrad | PyTorch's faster mode | ratio (range) |\n| --- | --- | --- | --- |")
for name, job in JOBS.items():
    if all(word in name for word in sys.argv[1:]):
        print(f"| {name} | {job()} |", flush=True)
