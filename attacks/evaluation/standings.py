"""The worst point found so far for each input, and which attack found it."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from tqdm.auto import tqdm

import minigrad
from attacks.evaluation.diagnosis import Diagnosis
from attacks.evaluation.report import Stage
from attacks.goal import Goal
from attacks.norms import Norm
from attacks.task import Options
from minigrad.arrays import Array
from minigrad.device import device_of, to_device, to_numpy
from minigrad.inference import Model


class Standings:
    """`correct` is the share of the model's draws that are right at `points`: 0 or 1, unless it is random.

    x and `points` are on the model's device, and the numbers about them on the host.
    """

    def __init__(self, diagnosis: Diagnosis, x: Array, y: np.ndarray, norm: Norm, options: Options, bar: tqdm) -> None:
        self.diagnosis, self.x, self.y, self.norm, self.options = diagnosis, x, y, norm, options
        self.points, self.free = x.copy(), to_device(options.get("mask", True), device_of(x))
        self.correct, self.margin, self.settled = judge(diagnosis.single, x, y, diagnosis.draws)
        self.settled |= self.correct == 0
        self.stages: dict[str, Stage] = {}
        self.bar, self.broken_without_gradients = bar, 0.0

    def survivors(self) -> np.ndarray:
        """The inputs that still stand, those nearest to falling first."""
        standing = np.flatnonzero(~self.settled)
        return standing[np.argsort(-self.margin[standing], kind="stable")]

    def attack(
        self, name: str, attack: Callable[..., Array], rows: np.ndarray, eps: float, **settings: Any
    ) -> np.ndarray:
        """Run an attack on those of `rows` that still stand, and return the margin that it reached for each row."""
        margins, standing = np.full(len(rows), np.inf), ~self.settled[rows]
        if not standing.any():
            return margins
        started, rows = time.perf_counter(), rows[standing]
        own = {key: value[rows] if key == "mask" else value for key, value in self.options.items()}  # type: ignore[index]
        settings |= {key: settings[key][standing] for key in ("target", "start") if key in settings}
        points = attack(self.diagnosis.exposed, self.x[rows], self.y[rows], eps, norm=self.norm.p, **own, **settings)
        correct, margin, settled = judge(self.diagnosis.single, points, self.y[rows], self.diagnosis.draws)
        margins[standing] = margin
        worse = np.where(correct == self.correct[rows], margin > self.margin[rows], correct < self.correct[rows])
        stage = self.stages.setdefault(name, Stage(name))
        stage.runs, stage.seconds = stage.runs + len(rows), stage.seconds + time.perf_counter() - started
        stage.broken += float((self.correct[rows] - correct)[worse].sum())
        beaten = rows[worse]
        self.points[beaten], self.correct[beaten] = points[worse], correct[worse]
        self.margin[beaten], self.settled[beaten] = margin[worse], settled[worse]
        self.bar.set_postfix_str(f"{name}, {self.correct.mean():.1%} stand")
        self.bar.update()
        return margins


def judge(model: Model, points: Array, y: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The share of draws that are right, the attacker's mean margin, and whether every draw is clearly wrong."""
    goal, outputs = Goal(y), [to_numpy(minigrad.logits(model, points)) for _ in range(draws)]
    correct = np.mean([~goal.reached(logits) for logits in outputs], 0)
    margin = np.mean([goal.margin(logits) for logits in outputs], 0, dtype=float)
    return correct, margin, np.all([goal.secured(logits) for logits in outputs], 0)
