"""Attack a model that you cannot see, through one that you can."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import optim
from attacks.black_box import answering, as_scores
from attacks.gradient import pgd
from attacks.task import Task, attack_in_chunks
from minigrad import logits
from minigrad.arrays import Array, Seed
from minigrad.checks import Bounds, checked_inputs, number_in, whole_number
from minigrad.device import device_of, to_device, to_numpy
from minigrad.inference import Model, for_inference, without_softmax
from minigrad.nn import Module, cross_entropy, log_softmax


def transfer(
    sources: Model | Sequence[Model],
    x: Array,
    y: Array,
    *arguments: Any,
    attack: Callable[..., Array] = pgd,
    **settings: Any,
) -> Array:
    """Run `attack` on the mean log-probabilities of the source models, in the hope that it fools another too.

    (Liu, Chen, Liu and Song 2017, "Delving into Transferable Adversarial Examples and Black-box Attacks".)
    """
    models = [sources] if callable(sources) else list(sources)
    if not models:
        raise ValueError("expected at least one source model, got none")
    x = checked_inputs(x)
    views, inputs = zip(*(for_inference(without_softmax(model), x) for model in models), strict=True)
    ensemble = (
        views[0] if len(views) == 1 else lambda point: sum(log_softmax(view(point)) for view in views) / len(views)
    )
    return to_device(attack(ensemble, inputs[0], y, *arguments, **settings), device_of(x))


def train_substitute(
    black_box: Any,
    substitute: Module,
    seeds: Array,
    queries: int = 5000,
    *,
    step_size: float = 0.1,
    steps: int = 300,
    bounds: Bounds = (0, 1),
    rng: Seed = None,
) -> Module:
    """Teach `substitute` to answer as the black box does, from its labels for at most `queries` inputs.

    The inputs start as `seeds`. Each round fits the substitute for `steps` steps, then doubles the inputs with
    x ± step_size·sign(∇ₓ F_label(x)), where the substitute's answer changes fastest. The sign comes from the
    log-odds, which gives the same without saturating.
    (Papernot et al. 2017, "Practical Black-Box Attacks against Machine Learning".)
    """
    x, rng = checked_inputs(seeds, bounds), np.random.default_rng(rng)
    queries = whole_number("queries", queries, at_least=max(1, len(x)))
    step_size = number_in("step_size", step_size, "(0, inf)")
    if not len(x):
        raise ValueError("expected at least one seed input, got none")
    classes, ask = logits(substitute, x[:1]).shape[1], answering(black_box)
    labels = to_numpy(as_scores(ask(x), classes)).argmax(1)
    for round_ in itertools.count():
        _fit(substitute, x, labels, whole_number("steps", steps), rng)
        if len(x) >= queries:
            break
        parents, step = rng.permutation(len(x))[: queries - len(x)], step_size * (-1) ** round_

        def neighbours(task: Task, step: float = step) -> Array:
            return task.clip(task.x + step * np.sign(task.gradient(task.x, task.goal.log_odds)[2]))

        new = attack_in_chunks(neighbours, substitute, x[parents], labels[parents], {"bounds": bounds})
        x, labels = np.concatenate([x, new]), np.concatenate([labels, to_numpy(as_scores(ask(new), classes)).argmax(1)])
    return substitute


def _fit(model: Module, x: Array, labels: np.ndarray, steps: int, rng: np.random.Generator) -> None:
    """A few steps of Adam. The full training loop lives in `defenses`, which builds on this package."""

    def loss(weights: dict[str, Array]) -> Array:
        batch = rng.integers(len(x), size=64)
        outputs = model.bind(weights, training=True, rng=rng)(to_device(x[batch], model.device))
        return cross_entropy(outputs, labels[batch])

    weights = optim.minimize(optim.Adam(optim.cosine(3e-3, steps)), loss, model.parameters(), steps)
    model.load_state_dict(model.bind(weights).state_dict())
