"""Models that only answer questions: any NumPy function, or a scikit-learn estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from attacks.goal import checked_goal
from attacks.task import Options, Task, attack_in_chunks
from minigrad import Tensor, detach
from minigrad.arrays import Array, as_array
from minigrad.checks import whole_number
from minigrad.device import device_of, to_device, to_numpy
from minigrad.inference import Model
from minigrad.nn import Module, one_hot
from minigrad.ops import moved


def answering(model: Any) -> Model:
    """The function to call: the model itself, or an estimator's most informative method."""
    if hasattr(model, "state_dict") and not isinstance(model, Module):
        raise TypeError("expected a function of NumPy arrays, got another library's model; see minigrad.load")
    if callable(model):
        return model
    classes = getattr(model, "classes_", [])
    if not np.array_equal(classes, np.arange(len(classes))):
        raise ValueError(f"expected an estimator whose classes are 0, 1, 2, ..., got {classes}")
    method = _most_informative(model)
    return lambda x: to_device(method(to_numpy(x)), device_of(x))  # an estimator works on the host


def _most_informative(estimator: Any) -> Model:
    if hasattr(estimator, "decision_function"):
        return lambda x: np.c_[np.zeros(len(x)), z] if (z := estimator.decision_function(x)).ndim == 1 else z
    for name in ("predict_proba", "predict"):
        if hasattr(estimator, name):
            return getattr(estimator, name)
    raise TypeError(f"expected a function of a batch, or an estimator with predict, got {type(estimator).__name__}")


def as_scores(answer: Any, classes: int) -> Array:
    """Scores of shape (inputs, classes) from what a model answered.

    One integer for each input is a label; all labels from `classes` up share a last column.
    """
    answer = answer if isinstance(answer, Tensor) else as_array(answer)
    if answer.ndim != 1:
        return answer if answer.dtype.kind == "f" else answer.astype(np.float32)
    if answer.dtype.kind in "iub":
        return one_hot(np.minimum(answer, classes), classes + 1).astype(np.float32)
    raise ValueError(
        "expected integer labels or a score for each class, got one real number for each input, whose threshold is "
        "unknown; for two classes return np.stack([1 - p, p], 1), or np.stack([0 * z, z], 1) for a logit"
    )


def scoring(model: Any, y: Array, target: Array = None) -> Model:
    """A function from inputs to scores, for any model that `answering` takes."""
    if isinstance(model, Module):
        return model
    goal = checked_goal(y, None if isinstance(target, str) else target, len(y))
    classes = 1 + int(max(goal.labels.max(initial=1), 0 if goal.targets is None else goal.targets.max(initial=0)))
    function = answering(model)

    def scores(x: Array) -> Array:
        answer = function(x)
        if isinstance(target, str) and np.ndim(answer) == 1:
            raise ValueError("expected a score for each class to find the least likely one, got only labels")
        return moved(as_scores(answer, classes), device_of(detach(x)))

    return scores


def query_in_chunks(
    search: Callable[[Task], Array], model: Any, x: Array, y: Array, options: Options, start: Array = None
) -> Array:
    """`attack_in_chunks` for a black box. A foreign function may not be safe to call from two threads."""
    return attack_in_chunks(
        search, scoring(model, y, options.get("target")), x, y, options, threads=isinstance(model, Module), start=start
    )


def queries_left(queries: int, options: Options) -> int:
    """The budget for each input, less the query that finding the least likely class takes."""
    return whole_number("queries", queries, at_least=3) - isinstance(options.get("target"), str)
