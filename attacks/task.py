"""What all attacks share: the call is checked once, and the inputs are attacked a chunk at a time on all cores."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, TypedDict

import numpy as np

from attacks.goal import Goal, checked_goal, is_least_likely
from attacks.norms import L2, Linf, clip, divide, each
from minigrad import Tensor, vjp
from minigrad.arrays import Array, Seed, as_floats
from minigrad.checks import Bounds, checked_inputs, checked_logits, require_finite
from minigrad.device import array_module, beside, device_of, to_device, to_numpy
from minigrad.inference import Model, chunks_for, for_inference, without_softmax
from minigrad.processes import helpers, is_worth_sending
from minigrad.threads import run_all
from minigrad.verdicts import require, verdicts_at_the_end


class Options(TypedDict, total=False):
    """The keywords that every attack takes."""

    target: Array | int | str | None
    """The class to reach, for all inputs or for each; or "least-likely". By default, any wrong class."""
    bounds: Bounds
    """The valid range, as numbers or one for each feature; None for no limit. By default (0, 1)."""
    mask: Array | None
    """True for the features that may change, for all inputs or for each. By default, all."""
    rng: Seed


@dataclass
class Task:
    """Some inputs under attack. `low` and `high` limit each feature, and both equal x where it may not change."""

    model: Model
    x: Array
    goal: Goal
    low: Array
    high: Array
    free: Array | None
    rng: np.random.Generator
    rows: Array
    """The inputs' places in the chunk that this task is a part of."""
    start: Array | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, keep: Array) -> "Task":
        parts = {name: getattr(self, name) for name in ("x", "goal", "low", "high", "free", "rows", "start")}
        return replace(self, **{name: part[keep] for name, part in parts.items() if part is not None})

    def only(self, free: Array) -> "Task":
        """This task with all other features fixed."""
        free = free if self.free is None else free & self.free
        return replace(self, low=np.where(free, self.low, self.x), high=np.where(free, self.high, self.x), free=free)

    def clip(self, point: Array) -> Array:
        return clip(point, self.low, self.high)

    def logits(self, point: Array) -> Array:
        logits = checked_logits(self.model(point.copy()), len(point))  # the model may change its input
        require_finite(logits, "logits from the model")
        return logits

    def linearize(self, point: Array) -> tuple[Array, Callable[[Callable[[Array], Array]], tuple[Array, Array]]]:
        """The logits at `point`, and a function that gives any loss of them with its gradient, for each input."""
        logits, through_model = vjp(self._differentiable, point)

        def of_loss(loss: Callable[[Array], Array]) -> tuple[Array, Array]:
            values, through_loss = vjp(loss, logits)
            gradient = array_module(point).ascontiguousarray(through_model(through_loss(np.ones_like(values))))
            return values, gradient if self.free is None else gradient * self.free

        return checked_logits(logits, len(point)), of_loss

    def _differentiable(self, point: Tensor) -> Array:
        logits = self.model(point)
        if not isinstance(logits, Tensor):  # right for a constant model, and otherwise a false show of robustness
            elsewhere = (self.logits(self.clip(point.data + shift)) for shift in (-1e3, -0.5, 0.5, 1e3))
            if any((other != checked_logits(logits, len(point))).any() for other in elsewhere):
                raise TypeError(
                    "expected a model that can be differentiated, but its logits depend on the input in a way that "
                    "leaves no gradient; use attacks.bpda, attacks.square or attacks.evaluate"
                )
        return logits

    def gradient(self, point: Array, loss: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        """The logits, each input's loss, and that loss's gradient with respect to the input."""
        logits, of_loss = self.linearize(point)
        return logits, *of_loss(loss)

    def typical_length(self, confidence: float = 0.0) -> Array:
        """For each input, the widest range of a feature; without bounds, the ℓ2 distance to the linearised boundary."""
        widest = Linf().size(self.high - self.low)
        if not np.isfinite(widest).all():
            _, margin, gradient = self.gradient(self.x, self.goal.margin)
            to_boundary = divide(each(np.abs(confidence - margin), widest), L2().size(gradient))
            widest = np.where(np.isfinite(widest), widest, to_boundary)
        return widest + (widest == 0)

    def usable(self, gradient: Array, point: Array) -> Array:
        """The gradient without the parts that push a feature against a bound that it is at already."""
        low, high = self._just_inside
        return gradient * (((gradient > 0) & (point < high)) | ((gradient < 0) & (point > low)))

    @functools.cached_property
    def _just_inside(self) -> list[Array]:
        """A projection's rounding can leave a feature a hair away from its bound."""
        return [self.x + (1 - 1e-5) * (limit - self.x) for limit in (self.low, self.high)]


class PerInput(SimpleNamespace):
    """An attack's variables, with one entry for each input. Indexing drops the inputs that are finished."""

    def __getitem__(self, keep: Array) -> "PerInput":
        return PerInput(**{name: value[keep] for name, value in vars(self).items()})


def attack_in_chunks(
    search: Callable[[Task], Array],
    model: Model,
    x: Array,
    y: Array,
    options: Options,
    threads: bool = True,
    start: Array = None,
) -> Array:
    """Run `search` on every chunk of x, and join its results on x's device."""
    if unknown := set(options) - set(Options.__annotations__):
        shared = ", ".join(Options.__annotations__)
        raise TypeError(f"expected this attack's own keywords or {shared}, got {', '.join(sorted(unknown))}")
    if not callable(model):
        raise TypeError(f"expected a model with gradients, got {type(model).__name__}; attacks.square needs none")
    bounds = options.get("bounds", (0, 1))
    x = checked_inputs(x, bounds)
    least_likely = is_least_likely(options.get("target"))
    goal = checked_goal(y, None if least_likely else options.get("target"), len(x))
    if start is not None:
        if (start := as_floats(start)).shape != x.shape:
            raise ValueError(f"expected a start for each input, of shape {x.shape}, got shape {start.shape}")
        require(np.isfinite(start).all(), ValueError, "expected a finite start, got NaN or infinity")
    mask = checked_mask(options.get("mask"), x)
    if not len(x):
        return x.copy()
    model, inputs = for_inference(model, x)
    model = without_softmax(model)  # probabilities round to 0 and 1, and then have no gradient
    lowest, highest = _rounded_inwards(bounds, x.dtype)
    parts = chunks_for(model, inputs)
    seeds = np.random.default_rng(options.get("rng")).integers(2**63, size=len(parts))

    def piece(part: slice, seed: int) -> tuple:
        return inputs[part], goal[part], seed, *(None if array is None else array[part] for array in (mask, start))

    def attack(arguments: tuple) -> Array:
        chunk, its_goal, seed, free, first = arguments
        chunk = chunk.copy()
        low, high = np.minimum(chunk, beside(lowest, chunk)), np.maximum(chunk, beside(highest, chunk))
        rows = array_module(chunk).arange(len(chunk))
        task = Task(model, chunk, its_goal, low, high, free=None, rng=np.random.default_rng(seed), rows=rows)
        if free is not None:
            task = task.only(to_device(free, device_of(chunk)))
        task.start = None if first is None else beside(first, chunk)
        if least_likely:
            task.goal = Goal(task.goal.labels, to_numpy(task.logits(chunk).argmin(1)))
        with verdicts_at_the_end():
            result = search(task)
            require_finite(result, "gradients from the model")
        return result

    pieces = list(map(piece, parts, seeds))
    if len(pieces) > 1 and is_worth_sending(model):
        results = helpers.run_all(attack, pieces)
    else:
        results = run_all(attack, pieces, device_of(inputs)) if threads else list(map(attack, pieces))
    return to_device(np.concatenate(results), device_of(x))


def _rounded_inwards(bounds: Bounds, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The bounds in x's precision. As a float32, 0.8 would lie above 0.8."""
    low, high = map(to_numpy, (-np.inf, np.inf) if bounds is None else bounds)
    lowest, highest, up = low.astype(dtype), high.astype(dtype), dtype.type(np.inf)
    lowest = np.where(lowest < low, np.nextafter(lowest, up), lowest)
    return lowest, np.where(highest > high, np.nextafter(highest, -up), highest)


def checked_mask(mask: Any, x: Array) -> np.ndarray | None:
    if mask is None:
        return None
    mask = to_numpy(mask)
    if not np.isin(mask, (0, 1)).all():
        raise ValueError(f"expected a mask of true and false, got values such as {mask[~np.isin(mask, (0, 1))][0]}")
    try:
        return np.broadcast_to(mask.astype(bool), x.shape)
    except ValueError:
        raise ValueError(f"expected a mask of shape {x.shape[1:]} or {x.shape}, got shape {mask.shape}") from None
