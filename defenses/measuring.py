"""The gradient of an objective on one batch, on all cores."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import minigrad
from defenses.objectives import Batch, Objective
from minigrad.arrays import Array, map_tree
from minigrad.checks import require_finite
from minigrad.inference import chunks_for
from minigrad.nn import Module
from minigrad.processes import helper_processes
from minigrad.weights import is_built_in

_MOST_WEIGHTS_TO_SEND = 600_000
_FEWEST_STEPS_FOR_PROCESSES = 100  # starting one takes half a second


class Measured(NamedTuple):
    """Means over a batch."""

    gradient: dict[str, Array]
    loss: float
    accuracy: float


Measure = Callable[[dict[str, Array], Batch], Measured]


@contextlib.contextmanager
def measuring(model: Module, objective: Objective, example: Array, steps: int) -> Iterator[Measure]:
    """Yield the function that measures `objective`, for a run of `steps` batches like `example`."""
    declared = vars(type(objective))  # not inherited: what holds for a class says nothing of its subclasses
    splits = (
        declared.get("is_mean_over_inputs", False)
        and is_built_in(model)
        and model.bind(training=True).treats_inputs_separately
        and model.device == "cpu"
    )
    is_small = sum(w.size for w in model.parameters().values()) <= _MOST_WEIGHTS_TO_SEND
    is_importable = type(objective).__module__.partition(".")[0] == "defenses"  # a helper never runs the user's script
    is_costly = not declared.get("is_cheap", False) and steps >= _FEWEST_STEPS_FOR_PROCESSES
    uses_processes = splits and is_small and is_importable and is_costly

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

    with helper_processes(len(chunks_for(model, example)) if uses_processes else 1) as run:
        yield measure


@np.errstate(all="ignore")  # an overflow ends in one clear error instead
def _measure(model: Module, objective: Objective, batch: Batch) -> Measured:
    predictions = []

    def loss_at(weights: dict[str, Array]) -> Array:
        result = objective(model.bind(weights, training=True, rng=batch.rng), batch)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError(f"expected the objective to return (loss, logits), got {type(result).__name__}")
        loss, logits = result
        predictions.append(minigrad.to_numpy(logits.argmax(1)))
        return loss

    loss, gradient = minigrad.value_and_grad(loss_at)(model.parameters())
    require_finite(loss, "values of the loss")
    return Measured(gradient, float(loss), float(np.mean(predictions[0] == batch.y)))
