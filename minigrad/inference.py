"""Run a model on any number of inputs, in bounded memory."""

from collections.abc import Callable

import numpy as np

from minigrad.arrays import Array
from minigrad.autograd import detach
from minigrad.checks import Bounds, checked_inputs, checked_labels, checked_logits, require_finite
from minigrad.device import device_of, to_device, to_numpy
from minigrad.frozen import sealed
from minigrad.nn import Module, Sequential, Softmax
from minigrad.threads import chunks, run_all

Model = Callable[[Array], Array]
"""Any function from a batch of inputs to their logits, in which no input affects another's."""


def for_inference(model: Model, x: Array) -> tuple[Model, Array]:
    """The model in inference mode with constant weights, and x on the model's device."""
    if not isinstance(model, Module):
        return model, x
    constants = {name: sealed(detach(weight)) for name, weight in model.parameters().items()}
    return model.bind(constants, training=False), to_device(x, model.device_for(x))


def without_softmax(model: Model) -> Model:
    """The model up to its logits, if it is a Sequential that ends in Softmax."""
    if type(model) is not Sequential or not len(model):
        return model
    last = without_softmax(model[-1])
    if type(last) is Softmax and last.dim in (1, -1):
        return model[:-1]
    if last is model[-1]:
        return model
    shortened = model[:-1]
    setattr(shortened, str(len(shortened)), last)
    return shortened


def chunks_for(model: Model, x: Array) -> list[slice]:
    """The parts in which to pass the batch x through the model."""
    return chunks(x, model.growth) if isinstance(model, Module) else chunks(x)


def logits(model: Model, x: Array) -> Array:
    """model(x), computed a chunk at a time. The result is on x's device."""
    x = checked_inputs(x)
    model, inputs = for_inference(model, x)

    def of_chunk(part: slice) -> Array:
        # A copy, because the model may change its input in place.
        return checked_logits(model(inputs[part].copy()), part.stop - part.start)

    outputs = np.concatenate(run_all(of_chunk, chunks_for(model, inputs), device_of(inputs)))
    require_finite(outputs, "logits from the model")
    return to_device(outputs, device_of(x))


def predict(model: Model, x: Array) -> Array:
    """The class with the largest logit, for each input."""
    return logits(model, x).argmax(1)


def accuracy(model: Model, x: Array, y: Array, *, bounds: Bounds = (0, 1)) -> float:
    """The share of inputs that the model classifies as y says, from 0 to 1."""
    outputs = to_numpy(logits(model, checked_inputs(x, bounds)))
    if not len(outputs):
        raise ValueError("expected at least one input to measure accuracy on, got none")
    return float(np.mean(outputs.argmax(1) == checked_labels(y, *outputs.shape)))
