"""Carry out one run: train, and measure along the way."""

import copy
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import attacks
import defenses
import minigrad
import optim
from defenses.history import CollapseWarning
from defenses.objectives import Batch
from defenses.training import measure_statistics
from experiments import networks
from experiments.study.settings import Run
from experiments.study.store import Result
from minigrad.arrays import Array, Tree
from minigrad.checks import checked_inputs
from minigrad.data import Dataset, Split
from minigrad.device import to_device, to_numpy
from minigrad.hub import IMAGENET_MEAN, IMAGENET_STD
from minigrad.nn import Module
from optim.optimizer import Step, Wrapper
from optim.state import Layout, Memory


class Splits(NamedTuple):
    train: Split
    validation: Split
    test: Split
    classes: int


def split(data: Dataset, run: Run) -> Splits:
    """Random parts of the run's sizes. They are the same for all seeds, and validation data is never trained on."""
    held, rng = run.validation_size, np.random.default_rng(0)
    if held + (run.train_size or 1) > len(data.train.y) or (run.test_size or 1) > len(data.test.y):
        raise ValueError(
            f"expected train_size and validation_size to fit in the {len(data.train.y):,} training images of "
            f"{run.data}, and test_size in its {len(data.test.y):,} test images, got {run.train_size or 'the rest'}, "
            f"{held} and {run.test_size or 'all'}"
        )
    order, test = rng.permutation(len(data.train.y)), rng.permutation(len(data.test.y))[: run.test_size]
    parts = (data.train, order[held:][: run.train_size]), (data.train, order[:held]), (data.test, test)
    train, validation, testing = (Split(x[rows], y[rows]) for (x, y), rows in parts)
    return Splits(train, validation, testing, len(data.classes))


def build(run: Run, data: Splits, device: str) -> Module:
    """A ResNet is torchvision's, on colours normalised as for ImageNet."""
    x, own = data.train.x, dict[str, Any]()
    if run.model in networks.RESNETS:
        own["stem"] = "imagenet"
        own |= {"mean": IMAGENET_MEAN, "std": IMAGENET_STD} if x.shape[1] == 3 else {}
    return networks.build(
        run.model, x, run.outputs or data.classes, width=run.width, seed=run.seed, device=device, **own
    )


def check(runs: list[Run], data: Splits) -> None:
    """Refuse now what would fail in one of these runs, which share a setup."""
    run = runs[0]
    try:
        for part in (data.train, data.validation, data.test):
            checked_inputs(part.x, (0, 1))
        minigrad.accuracy(build(run, data, "cpu"), data.train.x[:1], np.array([data.classes - 1]))
    except ValueError as error:
        raise ValueError(f"cannot train {run.model} on {run.data}: {error}") from error
    steps = defenses.count_steps(len(data.train.y), run.epochs, run.batch_size)
    if (k := max(run.k or 1 for run in runs)) > steps:
        raise ValueError(f"expected k to be at most the {steps} steps of a run on {run.data}, got {k}")


def accuracies(model: Module, data: Split, run: Run) -> list[float]:
    """Clean, FGSM and PGD accuracy. An input that is wrong as it stands is wrong under attack too."""
    inputs = (
        data.x,
        attacks.fgsm(model, *data, run.eps),
        attacks.pgd(model, *data, run.eps, run.eval_steps, run.eval_step_size, rng=run.seed),
    )
    right = [to_numpy(minigrad.predict(model, x)) == data.y for x in inputs]
    return [round(float(np.mean(right[0] & each)), 5) for each in right]


@dataclass
class _Watched(Wrapper):
    """Shows `watch` each step's number, and the weights before and after it."""

    inner: optim.Optimizer
    watch: Callable[[int, Tree, Tree], None]

    def start(self, w: Array, layout: Layout) -> Memory:
        return self.inner.start(w, layout)

    def update(self, w: Array, memory: Memory, step: Step) -> tuple[Array, Memory]:
        after, memory = self.inner.update(w, memory, step)
        self.watch(step.number, step.layout.split(w), step.layout.split(after))
        return after, memory


def execute(run: Run, data: Splits, device: str) -> Result:
    """The run's result. It takes this process for its own: BLAS is left on one thread, so no helpers start."""
    threadpool_limits(1)
    warnings.filterwarnings("ignore", category=CollapseWarning)  # the result says so
    warnings.filterwarnings("ignore", "most inputs have a zero gradient")
    started, model = time.perf_counter(), build(run, data, device)
    objective = defenses.Adversarial(run.eps, run.steps, run.step_size, ramp=run.ramp)
    steps_per_epoch = defenses.count_steps(len(data.train.y), 1, run.batch_size)
    traced_epochs = math.ceil(0.6 * run.epochs), run.epochs  # the thesis looks at epochs 15 and 25 of 25
    validation: list[list[float]] = []
    trace: list[list[float]] = []

    def pgd_accuracy_at(weights: Tree) -> float:
        moved = _with_own_statistics(copy.deepcopy(model).bind(weights), objective, data.train, run)
        return accuracies(moved, data.validation, run)[-1]

    def watch(number: int, before: Tree, after: Tree) -> None:
        finished, step = divmod(number, steps_per_epoch)
        if finished > len(validation):  # `model` has just taken the last epoch's solution
            validation.append(accuracies(model, data.validation, run))
        if run.k and run.trace_steps and finished + 1 in traced_epochs:
            if number % run.k == 0 and step <= run.trace_steps:
                trace.append([finished + 1, step, 1, pgd_accuracy_at(before)])
            if step < run.trace_steps:
                trace.append([finished + 1, step + 1, 0, pgd_accuracy_at(after)])

    optimizer: optim.Optimizer = _Watched(run.inner_optimizer(), watch)
    if run.k and run.alpha:
        optimizer = optim.Lookahead(optimizer, run.k, run.alpha)
    try:
        with np.errstate(all="ignore"):
            history = defenses.train(
                model,
                *data.train,
                optimizer,
                objective,
                epochs=run.epochs,
                batch_size=run.batch_size,
                seed=run.seed,
                fresh_batches=run.extrapolate == "fresh-batch",
                progress=False,
            )
            test = accuracies(model, data.test, run) if run.final else None
            validation.append(accuracies(model, data.validation, run))
        status = "collapsed" if history.collapsed else "trained"
    except FloatingPointError:
        status, test = "diverged", [0.0] * 3 if run.final else None
        validation += [[0.0] * 3] * (run.epochs - len(validation))
    return Result(status, validation, test, round(time.perf_counter() - started, 2), model.device, trace)


def _with_own_statistics(model: Module, objective: defenses.Adversarial, train: Split, run: Run) -> Module:
    """The model with batch-norm statistics measured at its weights, on one attacked batch."""
    rng = np.random.default_rng(run.seed)
    x, y = to_device(train.x[: run.batch_size], model.device), train.y[: run.batch_size]
    measure_statistics(model, objective, [Batch(x, y, (0, 1), 1.0, rng)], rng)
    return model
