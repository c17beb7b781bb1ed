"""Wrappers that give a gradient attack something to follow when a defense hides its gradients.

(Athalye, Carlini and Wagner 2018, "Obfuscated Gradients Give a False Sense of Security".)
"""

from collections.abc import Callable

from minigrad import Tensor, detach, operation
from minigrad.arrays import Array
from minigrad.checks import whole_number
from minigrad.device import beside
from minigrad.inference import Model, without_softmax


def bpda(exact: Callable[[Array], Array], smooth: Callable[[Array], Array] = lambda x: x) -> Callable[[Array], Array]:
    """Backward pass differentiable approximation: the value of `exact`, with the gradient of `smooth`.

    `exact` is any function of plain arrays. For a preprocessor, which changes its input little, the identity
    will do as `smooth`: attack `nn.Sequential(bpda(preprocess), network)`.
    """

    def approximated(x: Array) -> Array:
        value = beside(exact(detach(x).copy()), detach(x))
        return _with_value(smooth(x), value=value) if isinstance(x, Tensor) else value

    return approximated


@operation
def _with_value(stand_in: Array, *, value: Array) -> tuple:
    if stand_in.shape != value.shape:
        raise ValueError(f"bpda expected its smooth function to give shape {value.shape}, got {stand_in.shape}")
    return value, lambda g: g


def eot(model: Model, samples: int = 10) -> Model:
    """Expectation over transformation: the mean logits of several calls to a model that is random."""
    model, samples = without_softmax(model), whole_number("samples", samples)
    return lambda x: sum(model(x) for _ in range(samples)) / samples
