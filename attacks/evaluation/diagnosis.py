"""Look for the usual ways in which a model fakes robustness, and undo them before attacking.

(Carlini et al. 2019, "On Evaluating Adversarial Robustness"; Athalye, Carlini and Wagner 2018.)
"""

import contextlib
from dataclasses import dataclass, field

import numpy as np

import minigrad
from attacks.norms import flat
from attacks.task import Options, Task, attack_in_chunks
from attacks.wrappers import eot
from minigrad.arrays import Array
from minigrad.autograd import Node, Tensor
from minigrad.device import to_numpy
from minigrad.inference import Model, without_softmax
from minigrad.numpy_protocol import watching

_EOT_SAMPLES, _JUDGING_DRAWS = 8, 32
_USUAL_LEAD = 8.0  # of an ordinary network's top logit over the next


@dataclass
class Diagnosis:
    """`exposed` makes the same decisions as the model, but is fit to be attacked. `single` is one draw of it."""

    single: Model
    exposed: Model
    draws: int = 1
    has_gradients: bool = True
    hides_gradients: bool = False
    gives_only_labels: bool = False
    warnings: list[str] = field(default_factory=list)


def diagnose(model: Model, x: Array, y: np.ndarray, options: Options) -> Diagnosis:
    """Try the model on a sample of inputs."""
    warnings = []
    if (single := without_softmax(model)) is not model or (
        single := _without_probabilities(model, x, options)
    ) is not model:
        warnings.append(
            "The model returns probabilities (a softmax), whose gradients vanish. Its logits were attacked instead."
        )
    logits = to_numpy(minigrad.logits(single, x))
    is_random = any(not np.array_equal(logits, to_numpy(minigrad.logits(single, x))) for _ in range(3))
    top_two = np.sort(logits, 1)[:, -2:]
    lead = float(np.median(top_two[:, 1] - top_two[:, 0]))
    only_labels = len(logits) > 2 and len(np.unique(logits)) <= 2
    if only_labels:
        warnings.append(
            "The model gives only labels. Attacks on those are much weaker: evaluate its logits if you can."
        )
    elif lead > 100:
        warnings.append(
            f"The top logit leads by about {lead:.0f}, so cross-entropy has zero gradients. The logits were scaled "
            "down."
        )
    if lead > 100 or 0 < lead < 0.01:
        single = _scaled(single, _USUAL_LEAD / lead)

    found = Diagnosis(single, single, gives_only_labels=only_labels, warnings=warnings)
    if is_random:
        found.exposed, found.draws = eot(single, _EOT_SAMPLES), _JUDGING_DRAWS
        warnings.append(
            f"The model is random. Attacks followed the mean of {_EOT_SAMPLES} calls (EOT), and accuracy is the mean "
            f"over {_JUDGING_DRAWS} fresh calls."
        )
    _examine_gradients(found, x, y, options)
    return found


def _without_probabilities(model: Model, x: Array, options: Options) -> Model:
    def halved_or_shifted(task: Task) -> Array:
        return task.clip(task.x / 2 + 0.125)

    # The outputs at x alone might sum to 1 by chance.
    for inputs in (x, attack_in_chunks(halved_or_shifted, model, x, np.zeros(len(x)), options)):
        outputs = minigrad.logits(model, inputs)
        if (outputs < 0).any() or (np.abs(outputs.sum(1) - 1) > 1e-4).any():
            return model
    with contextlib.suppress(Exception):  # the model may refuse Tensors, or use no exponential
        exponents = _last_exponents(model)
        if (minigrad.predict(exponents, inputs) == outputs.argmax(1)).all():
            return exponents
    if ((outputs == 0) | (outputs == 1)).all():
        return model  # labels, in effect
    tiny = float(np.finfo(outputs.dtype).tiny)
    return lambda batch: np.log(model(batch) + tiny)


def _last_exponents(model: Model) -> Model:
    """However a softmax is written, its last exponential is of the logits, which survive where it rounds to 0."""

    def exponents(batch: Array) -> Array:
        with watching(np.exp) as seen:
            model(batch if isinstance(batch, Tensor) else Tensor(batch, Node()))
        return seen[-1] if isinstance(batch, Tensor) else seen[-1].data

    return exponents


def _scaled(model: Model, factor: float) -> Model:
    return lambda batch: model(batch) * factor


def _examine_gradients(found: Diagnosis, x: Array, y: np.ndarray, options: Options) -> None:
    def share_without_gradient() -> float:
        gradients = attack_in_chunks(
            lambda task: task.gradient(task.x, task.goal.log_odds)[2], found.exposed, x, y, options
        )
        return float((flat(gradients) == 0).all(1).mean())

    try:
        share = share_without_gradient()
        with minigrad.straight_through():
            share_left = share_without_gradient()
    except Exception as error:  # the model has run on plain arrays, so it is the Tensor that it cannot take
        found.has_gradients, found.hides_gradients = False, True
        found.warnings.append(
            f"The model has no gradients, or only zero gradients ({type(error).__name__}), so black-box attacks were "
            "used. attacks.bpda may do better."
        )
        return
    if share > 0.02:
        found.hides_gradients, found.has_gradients = True, share_left < 1
        remedy = "Rounding was differentiated as the identity (BPDA), and all" if share_left < share else "All"
        found.warnings.append(
            f"The model has zero gradients at {share:.0%} of the inputs. {remedy} inputs got the black-box attacks in "
            "full."
        )
