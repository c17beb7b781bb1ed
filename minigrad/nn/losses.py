"""Softmax and cross-entropy, computed so that no logit is too large."""

import numpy as np

from minigrad.arrays import Array, as_array, as_floats
from minigrad.autograd import Tensor, detach
from minigrad.checks import checked_labels, checked_logits, number_in
from minigrad.device import array_module, beside
from minigrad.ops import logsumexp
from minigrad.verdicts import can_wait, require


def log_softmax(logits: Array, axis: int = -1, temperature: float = 1.0) -> Array:
    """log pᵢ = zᵢ/T − log Σⱼ exp(zⱼ/T)."""
    logits = logits if isinstance(logits, Tensor) else as_floats(logits)
    # Shifting changes nothing in exact arithmetic, and keeps the digits of large logits that lie close.
    z = (logits - detach(logits).max(axis, keepdims=True)) / number_in("temperature", temperature, "(0, inf)")
    return z - logsumexp(z, axis, keepdims=True)


def softmax(logits: Array, axis: int = -1, temperature: float = 1.0) -> Array:
    """pᵢ = exp(zᵢ/T) / Σⱼ exp(zⱼ/T)."""
    return np.exp(log_softmax(logits, axis, temperature))


def one_hot(labels: Array, classes: int, like: Array = None) -> Array:
    """A mask of shape (inputs, classes) that is true at each input's label, on the device of `like`."""
    xp = array_module(labels if like is None else detach(like))
    return xp.asarray(checked_labels(labels, len(labels), classes))[:, None] == xp.arange(classes)


def cross_entropy(logits: Array, labels: Array, *, temperature: float = 1.0, reduction: str = "mean") -> Array:
    """−Σᵢ qᵢ log pᵢ with p = softmax(logits / temperature), for each input.

    `labels` are class numbers, or soft labels: one distribution q for each input (Hinton, Vinyals and Dean
    2015, "Distilling the Knowledge in a Neural Network"). `reduction` is "mean", "sum" or "none".
    """
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"expected reduction 'mean', 'sum' or 'none', got {reduction!r}")
    log_p = log_softmax(checked_logits(logits, len(logits)), temperature=temperature)
    labels = labels if isinstance(labels, Tensor) else as_array(labels)
    if labels.shape == log_p.shape:
        _require_distributions(detach(labels))
        q = labels if isinstance(labels, Tensor) else beside(labels, detach(log_p))
        losses = -(q * np.where((q == 0) & (log_p == -np.inf), 0, log_p)).sum(1)  # 0·log 0 = 0
    else:
        is_label = one_hot(checked_labels(labels, len(log_p)), log_p.shape[1], like=log_p)
        losses = -np.where(is_label, log_p, 0).sum(1)
    return losses if reduction == "none" else getattr(losses, reduction)()


def _require_distributions(q: Array) -> None:
    sums = q.sum(1)
    holds = (q >= 0).all() & (np.abs(sums - 1) < 1e-3).all()
    message = "expected soft labels of 0 or more that sum to 1 for each input"
    if not can_wait(q) and not holds:
        message += f", got a smallest entry of {q.min():g} and sums from {sums.min():g} to {sums.max():g}"
    require(holds, ValueError, message)
