"""Look for the usual ways in which a model fakes robustness, and undo them before attacking.

(Carlini et al. 2019, "On Evaluating Adversarial Robustness"; Athalye, Carlini and Wagner 2018.)
"""

import contextlib
from dataclasses import dataclass, field

import numpy as np

import minigrad
from attacks.norms import flat
from attacks.task import Options, attack_in_chunks
from attacks.wrappers import eot
from minigrad.arrays import Array
from minigrad.autograd import Node, Tensor
from minigrad.device import to_numpy
from minigrad.inference import Model, without_softmax
from minigrad.numpy_protocol import watching

_EOT_SAMPLES, _JUDGING_DRAWS = 8, 32
_HARMLESS_SHARE_WITHOUT_GRADIENT = 0.02
_USUAL_LEAD = 8.0  # of an ordinary network's top logit over the next


@dataclass
class Diagnosis:
    """`exposed` makes the same decisions as the model, but is fit to be attacked. `single` is one draw of it."""

    single: Model
    exposed: Model
    draws: int = 1
    is_noisy: bool = False
    has_gradients: bool = True
    hides_gradients: bool = False
    gives_only_labels: bool = False
    warnings: list[str] = field(default_factory=list)


def diagnose(model: Model, x: Array, y: np.ndarray, options: Options) -> Diagnosis:
    """Try the model on a sample of inputs."""
    warnings = []
    if (single := without_softmax(model)) is model:
        single = _without_probabilities(model, x, options)
    if single is not model:
        warnings.append(
            "The model returns probabilities (a softmax), whose gradients vanish. Its logits were attacked instead."
        )
    elif (single := _if_saturated(model, x, y, options)) is not model:
        warnings.append("The model has zero gradients behind a saturated softmax. Its logits were attacked instead.")
    logits = to_numpy(minigrad.logits(single, x))
    noise = max(float(np.abs(logits - to_numpy(minigrad.logits(single, x))).mean()) for _ in range(3))
    top_two = np.sort(logits, 1)[:, -2:]
    lead = float(np.median(top_two[:, 1] - top_two[:, 0]))
    only_labels = bool(np.isin(logits, (0, 1)).all())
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
    if 0 < noise <= 1e-3 * lead:
        found.draws = 2
        warnings.append("The model is random, but so slightly that it was attacked like any other.")
    elif noise:
        found.exposed, found.draws, found.is_noisy = eot(single, _EOT_SAMPLES), _JUDGING_DRAWS, True
        warnings.append(
            f"The model is random. Attacks followed the mean of {_EOT_SAMPLES} calls (EOT), and accuracy is the mean "
            f"over {_JUDGING_DRAWS} fresh calls."
        )
    _examine_gradients(found, x, y, options)
    return found


def _probes(model: Model, x: Array, options: Options) -> Array:
    """x and some other valid inputs. What holds at x alone might hold by chance."""
    others = attack_in_chunks(lambda task: task.clip(task.x / 2 + 0.125), model, x, np.zeros(len(x)), options)
    return np.concatenate([x, others])


def _if_saturated(model: Model, x: Array, y: np.ndarray, options: Options) -> Model:
    with contextlib.suppress(Exception):  # `_examine_gradients` reports a model that refuses Tensors
        if _share_without_gradient(model, x, y, options) > _HARMLESS_SHARE_WITHOUT_GRADIENT:
            return _before_softmax(model, _probes(model, x, options))
    return model


def _before_softmax(model: Model, inputs: Array) -> Model:
    with contextlib.suppress(Exception):  # the model may refuse Tensors, or use no exponential
        exponents = _last_exponents(model)
        theirs, ours = minigrad.logits(model, inputs), minigrad.logits(exponents, inputs)
        if theirs.shape == ours.shape and (theirs.argmax(1) == ours.argmax(1)).all():
            return exponents
    return model


def _without_probabilities(model: Model, x: Array, options: Options) -> Model:
    outputs = minigrad.logits(model, inputs := _probes(model, x, options))
    if (outputs < 0).any() or (np.abs(outputs.sum(1) - 1) > 1e-4).any():
        return model
    if (exponents := _before_softmax(model, inputs)) is not model:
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


def _share_without_gradient(model: Model, x: Array, y: np.ndarray, options: Options) -> float:
    gradients = attack_in_chunks(lambda task: task.gradient(task.x, task.goal.log_odds)[2], model, x, y, options)
    return float((flat(gradients) == 0).all(1).mean())


def _examine_gradients(found: Diagnosis, x: Array, y: np.ndarray, options: Options) -> None:
    try:
        share = _share_without_gradient(found.exposed, x, y, options)
        with minigrad.straight_through():
            share_left = _share_without_gradient(found.exposed, x, y, options)
    except Exception as error:  # the model has run on plain arrays, so it is the Tensor that it cannot take
        found.has_gradients, found.hides_gradients = False, True
        found.warnings.append(
            f"The model has no gradients, or only zero gradients ({type(error).__name__}), so black-box attacks were "
            "used. attacks.bpda may do better."
        )
        return
    if share > _HARMLESS_SHARE_WITHOUT_GRADIENT:
        found.hides_gradients, found.has_gradients = True, share_left < 1
        remedy = "Rounding was differentiated as the identity (BPDA), and all" if share_left < share else "All"
        found.warnings.append(
            f"The model has zero gradients at {share:.0%} of the inputs. {remedy} inputs got the black-box attacks in "
            "full."
        )
