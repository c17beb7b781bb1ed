"""Defensive distillation, a defense that hides gradients and leaves the weak points where they were."""

import copy
from dataclasses import dataclass, field
from typing import ClassVar

import minigrad
from defenses.objectives import Batch
from minigrad.arrays import Array
from minigrad.checks import number_in
from minigrad.inference import without_softmax
from minigrad.nn import Module, cross_entropy, softmax


@dataclass(frozen=True)
class Distillation:
    """The mean of −Σᵢ qᵢ log pᵢ, with soft labels q = softmax(teacher(x)/T) and p = softmax(model(x)/T).

    Train the teacher with `Ordinary(temperature=T)`, and use the student at temperature 1. Its logits are then T
    times too large, so its softmax rounds to 0 and 1 and has no gradient. Scaling logits moves no decision boundary,
    and an attack on the logits succeeds as before.
    (Papernot et al. 2016, "Distillation as a Defense to Adversarial Perturbations against Deep Neural Networks".)
    """

    teacher: Module = field(repr=False)
    temperature: float = 100.0

    is_mean_over_inputs: ClassVar[bool] = True
    is_cheap: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.teacher, Module):
            raise TypeError(f"expected the teacher to be an nn.Module, got {type(self.teacher).__name__}")
        number_in("temperature", self.temperature, "(0, inf)")
        # A copy, so that the soft labels stay the same even if the teacher is the model in training.
        object.__setattr__(self, "teacher", copy.deepcopy(without_softmax(self.teacher)))

    def __call__(self, model: Module, batch: Batch) -> tuple[Array, Array]:
        soft_labels = softmax(minigrad.logits(self.teacher, batch.x), temperature=self.temperature)
        logits = model(batch.x)
        if logits.shape != soft_labels.shape:
            came = soft_labels.shape[1]
            raise ValueError(f"expected a teacher with the model's {logits.shape[1]} classes, got one with {came}")
        return cross_entropy(logits, soft_labels, temperature=self.temperature), logits
