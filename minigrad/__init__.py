"""Arrays with gradients, layers, models and data. Start reading at `autograd.py`."""

from minigrad import data, hub, models, nn, ops
from minigrad.autograd import Tensor, detach, grad, operation, value_and_grad, vjp
from minigrad.device import resolve_device, to_device, to_numpy
from minigrad.gradcheck import check_grad
from minigrad.inference import accuracy, logits, predict
from minigrad.ops import absolute as abs
from minigrad.ops import (
    clip,
    concatenate,
    exp,
    log,
    logsumexp,
    maximum,
    minimum,
    relu,
    sigmoid,
    sqrt,
    stack,
    tanh,
    where,
)
from minigrad.rounding import straight_through
from minigrad.weights import load, save

__all__ = [
    "Tensor",
    "abs",
    "accuracy",
    "check_grad",
    "clip",
    "concatenate",
    "data",
    "detach",
    "exp",
    "grad",
    "hub",
    "load",
    "log",
    "logits",
    "logsumexp",
    "maximum",
    "minimum",
    "models",
    "nn",
    "operation",
    "ops",
    "predict",
    "relu",
    "resolve_device",
    "save",
    "sigmoid",
    "sqrt",
    "stack",
    "straight_through",
    "tanh",
    "to_device",
    "to_numpy",
    "value_and_grad",
    "vjp",
    "where",
]
