"""The one training loop. What it trains for is up to the objective."""

import copy
import math
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from tqdm.auto import tqdm

import minigrad
from defenses.checkpoint import Checkpoint, digest
from defenses.history import CollapseWarning, DivergedError, Epoch, History, collapsed_onto
from defenses.measuring import Measure, Measured, measuring
from defenses.objectives import Batch, Objective, ordinary
from minigrad.arrays import Array
from minigrad.checks import Bounds, checked_inputs, checked_labels, require_finite, whole_number
from minigrad.device import to_device, to_numpy
from minigrad.files import PathLike
from minigrad.inference import without_softmax
from minigrad.nn import Module, cross_entropy
from minigrad.nn.normalization import BatchNorm
from minigrad.verdicts import verdicts_at_the_end
from optim import Optimizer, State

_STATISTICS_BATCHES = 20
_COLLAPSE_SAMPLE = 1000


def count_steps(inputs: int, epochs: int, batch_size: int = 100) -> int:
    """The number of optimizer steps in a run, which a schedule needs to know."""
    return whole_number("epochs", epochs) * math.ceil(inputs / whole_number("batch_size", batch_size))


def train(
    model: Module,
    x: Array,
    y: Array,
    optimizer: Optimizer,
    objective: Objective = ordinary,
    *,
    epochs: int,
    batch_size: int = 100,
    seed: int = 0,
    fresh_batches: bool = False,
    validation: tuple[Array, Array] | None = None,
    checkpoint: PathLike | None = None,
    bounds: Bounds = (0, 1),
    progress: bool = True,
) -> History:
    """Train `model` on (x, y), and return the history.

    After each epoch, `model` takes the optimizer's solution (for Lookahead, the slow weights), and the file
    `checkpoint` is replaced. If that file exists, the run goes on from it, and ends bit for bit as an
    unbroken run would have. With `fresh_batches`, a step's second gradient, as in extragradient, is taken on
    a new random batch instead of the same one. Raises DivergedError at a NaN, and warns if the model has collapsed.
    """
    if not isinstance(model, Module) or not isinstance(optimizer, Optimizer):
        came = f"{type(model).__name__} and {type(optimizer).__name__}"
        raise TypeError(f"expected an nn.Module and an optimizer such as optim.Adam(1e-3), got {came}")
    state, history = optimizer.init(model.parameters()), History()
    x, y = _checked_data(model, x, y, bounds)
    validation = None if validation is None else _checked_data(model, *validation, bounds)
    steps = count_steps(len(x), epochs, batch_size)
    optimizer.require_steps(steps)
    _check_wiring(model, x[:2], objective)
    x = x.astype(state.vector.dtype, copy=False)
    seed = whole_number("seed", seed, 0)
    run = _Run(copy.deepcopy(model), x, y, optimizer, objective, bounds, seed, epochs, steps, fresh_batches)
    file = None if checkpoint is None else Checkpoint(checkpoint, model, **run.identity())
    if file and file.path.exists():
        state, history = file.restore(run.working, model)
    elif file:
        file.require_writable()

    bar = tqdm(total=steps, initial=state.steps, unit="step", desc="training", disable=not progress)
    gradients = measuring(run.working, objective)
    with bar, gradients as measure, np.errstate(all="ignore"):  # overflow is reported once, as DivergedError
        for epoch in range(len(history), epochs):
            try:
                state, result, record = run.epoch(epoch, state, measure, validation, bar.update)
            except FloatingPointError as cause:
                error = DivergedError(
                    f"training diverged in epoch {epoch + 1}: {cause}. The model is as it was before that epoch. "
                    "Try a lower learning rate."
                )
                error.history = history
                raise error from cause
            history.append(record)
            if file:
                file.save(state, run.working, result, history)
            model.load_state_dict(result.state_dict())
            bar.set_postfix_str(f"epoch {epoch + 1}: {record}")
    if history.collapsed:
        message = (
            f"the model collapsed: it answers class {history[-1].collapsed_onto} for nearly every input. "
            "Try a lower learning rate, a smaller or slower-growing ε, or a wider network."
        )
        warnings.warn(message, CollapseWarning, stacklevel=2)
    return history


def measure_statistics(model: Module, objective: Objective, batches: Iterable[Batch], rng: np.random.Generator) -> None:
    """Set batch norm's statistics to their plain mean over the batches, perturbed as the objective does.

    (Izmailov et al. 2018, "Averaging Weights Leads to Wider Optima and Better Generalization".)
    """
    view = model.bind(training=True, rng=rng)
    if norms := [layer for _, layer in view.named_modules() if isinstance(layer, BatchNorm)]:
        for count, batch in enumerate(batches, 1):
            for layer in norms:
                layer.momentum = 1 / count
            objective(view, batch)


def _check_wiring(model: Module, x: Array, objective: Objective) -> None:
    """Catch the mistakes that would otherwise train in silence, and badly."""
    if objective is cross_entropy or isinstance(objective, type) or not callable(objective):
        raise TypeError(
            f"expected an objective such as defenses.ordinary or defenses.Adversarial(eps), got {objective!r}"
        )
    if without_softmax(model) is not model:
        raise ValueError("expected a model that returns logits, got one that ends in Softmax; leave that layer off")
    x = to_device(x, model.device)
    logits, pullback = minigrad.vjp(lambda weights: model.bind(weights)(x), model.parameters())
    with np.errstate(all="ignore"):
        gradients = pullback(logits * np.nan)  # a NaN reaches every weight that the output depends on
    if unreached := [name for name, gradient in gradients.items() if not np.isnan(gradient).any()]:
        message = f"the model's output has no gradient for {', '.join(unreached)}; is a layer hidden in a lambda?"
        warnings.warn(message, stacklevel=3)


def _checked_data(model: Module, x: Array, y: Array, bounds: Bounds) -> tuple[Array, np.ndarray]:
    x = checked_inputs(x, bounds)
    if not len(x):
        raise ValueError("expected at least one input, got none")
    return x, checked_labels(y, len(x), classes=minigrad.logits(model, x[:1]).shape[1])


@dataclass
class _Run:
    """A run's fixed parts. `working` is a private copy of the model, whose buffers follow the fast weights."""

    working: Module
    x: Array
    y: np.ndarray
    optimizer: Optimizer
    objective: Objective
    bounds: Bounds
    seed: int
    epochs: int
    steps: int
    fresh_batches: bool

    def identity(self) -> dict[str, object]:
        """All that decides the result, besides the weights at the start."""
        fields = ("optimizer", "objective", "bounds", "seed", "epochs", "steps", "fresh_batches")
        rates = np.array([self.optimizer.rate(step) for step in range(self.steps)], np.float32)
        return {
            "model": self.working,
            **{name: getattr(self, name) for name in fields},
            "data": digest(self.x, self.y),
            "learning rates": f"up to {rates.max():g} ({digest(rates)})",
        }

    def epoch(
        self,
        number: int,
        state: State,
        measure: Measure,
        validation: tuple[Array, Array] | None,
        tick: Callable[[], object],
    ) -> tuple[State, Module, Epoch]:
        started = time.perf_counter()
        rng = np.random.default_rng([self.seed, number])  # so a checkpoint need hold no generator
        batches = np.array_split(rng.permutation(len(self.x)), self.steps // self.epochs)
        totals = to_device(np.zeros(2), self.working.device)
        with verdicts_at_the_end():  # so that no step waits for a GPU
            for inputs in batches:
                state, scores = self._step(state, measure, inputs, int(rng.integers(2**63)))
                totals += len(inputs) * scores
                tick()
            require_finite(state.vector, "weights")
        result = self._result(state, batches, rng)
        sample = rng.permutation(len(self.x))[:_COLLAPSE_SAMPLE]
        loss, accuracy = (totals / len(self.x)).tolist()
        record = Epoch(
            loss=loss,
            accuracy=accuracy,
            validation_accuracy=None if validation is None else minigrad.accuracy(result, *validation, bounds=None),
            rate=self.optimizer.rate(state.steps - 1),
            collapsed_onto=collapsed_onto(to_numpy(minigrad.predict(result, self.x[sample])), self.y[sample]),
            seconds=time.perf_counter() - started,
        )
        return state, result, record

    def _step(self, state: State, measure: Measure, inputs: np.ndarray, seed: int) -> tuple[State, Array]:
        """The next state, and the batch's loss and accuracy before the step."""
        measured: list[Measured] = []

        def gradient(weights: dict[str, Array]) -> dict[str, Array]:
            is_fresh = self.fresh_batches and bool(measured)
            rng = np.random.default_rng([seed, len(measured)] if is_fresh else seed)
            chosen = rng.choice(len(self.x), len(inputs), replace=False) if is_fresh else inputs
            batch = self._batch(chosen, state.steps + 1, rng)
            measured.append(measure(weights, batch))
            return measured[-1].gradient

        return self.optimizer.step(state, gradient), np.stack([measured[0].loss, measured[0].accuracy])

    def _batch(self, inputs: np.ndarray, step: int, rng: np.random.Generator) -> Batch:
        x = to_device(self.x[inputs], self.working.device)
        return Batch(x, self.y[inputs], self.bounds, step / self.steps, rng)

    def _result(self, state: State, batches: list[np.ndarray], rng: np.random.Generator) -> Module:
        """The model at the optimizer's solution. Statistics gathered at the fast weights are wrong for slow ones."""
        result = copy.deepcopy(self.working).bind(self.optimizer.solution(state))
        if self.optimizer.averages:
            some = (self._batch(inputs, state.steps, rng) for inputs in batches[:_STATISTICS_BATCHES])
            measure_statistics(result, self.objective, some, rng)
        return result
