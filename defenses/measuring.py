"""The gradient of an objective on one batch, on all cores."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import minigrad
from defenses.augmentation import Augmented
from defenses.objectives import Batch, Objective
from minigrad.arrays import Array, map_tree
from minigrad.checks import require_finite
from minigrad.device import device_of, to_device
from minigrad.inference import chunks_for
from minigrad.nn import Module
from minigrad.processes import helpers, is_worth_sending
from minigrad.threads import run_all, single_threaded_blas
from minigrad.weights import is_built_in


class Measured(NamedTuple):
    """Means over a batch. They stay on the model's device."""

    gradient: dict[str, Array]
    loss: Array
    accuracy: Array


Measure = Callable[[dict[str, Array], Batch], Measured]


@contextlib.contextmanager
def measuring(model: Module, objective: Objective) -> Iterator[Measure]:
    """Yield the function that measures `objective` at given weights."""
    inner = objective.objective if type(objective) is Augmented else objective  # it changes each input on its own
    declared = vars(type(inner))  # not inherited: what holds for a class says nothing of its subclasses
    splits = (
        declared.get("is_mean_over_inputs", False)
        and is_built_in(model)
        and model.bind(training=True).treats_inputs_separately
        and model.device == "cpu"
    )
    is_ours = type(inner).__module__.partition(".")[0] == "defenses"  # a user's may not survive being copied
    run = helpers.run_all if is_ours and not declared.get("is_cheap") and is_worth_sending(model) else run_all

    def measure(weights: dict[str, Array], batch: Batch) -> Measured:
        work = functools.partial(_measure, model.bind(weights), objective)
        parts = chunks_for(model, batch.x) if splits else []
        if len(parts) < 2:
            return work(batch)
        pieces = [
            replace(batch, x=batch.x[part], y=batch.y[part], rng=rng)
            for part, rng in zip(parts, batch.rng.spawn(len(parts)), strict=True)
        ]
        results = run(work, pieces)
        shares = [len(piece.x) / len(batch.x) for piece in pieces]

        def mean(*values: Array) -> Array:
            return functools.reduce(np.add, (share * value for share, value in zip(shares, values, strict=True)))

        return Measured(*map_tree(mean, *results))

    with single_threaded_blas():  # idle BLAS threads would spin on the cores that the pieces need
        yield measure


@np.errstate(all="ignore")  # an overflow ends in one clear error instead
def _measure(model: Module, objective: Objective, batch: Batch) -> Measured:
    predictions = []

    def loss_at(weights: dict[str, Array]) -> Array:
        result = objective(model.bind(weights, training=True, rng=batch.rng), batch)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"expected the objective to return (loss, logits), got {type(result).__name__}")
        loss, logits = result
        predictions.append(logits.argmax(1))
        return loss

    loss, gradient = minigrad.value_and_grad(loss_at)(model.parameters())
    require_finite(loss, "values of the loss")
    is_right = predictions[0] == to_device(batch.y, device_of(predictions[0]))
    return Measured(gradient, loss.astype(np.float64).reshape(()), is_right.mean())
