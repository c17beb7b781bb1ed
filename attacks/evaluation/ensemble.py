"""Which attacks run, on which inputs, and in what order: cheap ones first, and each only on the survivors."""

import copy
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tqdm.auto import tqdm

import minigrad
from attacks.auto_pgd import apgd
from attacks.black_box import scoring
from attacks.boundary import fmn
from attacks.evaluation.diagnosis import diagnose
from attacks.evaluation.report import Report
from attacks.evaluation.standings import Standings, judge
from attacks.goal import Goal
from attacks.hop_skip import hop_skip_jump
from attacks.norms import NormName, named_norm
from attacks.square_search import square
from attacks.task import Options, Task, attack_in_chunks, checked_mask
from attacks.threat import Ball, rounding_slack
from attacks.transferring import train_substitute
from minigrad.arrays import Array, Seed
from minigrad.checks import Bounds, checked_inputs, checked_labels, number_in
from minigrad.device import device_of, to_device, to_numpy
from minigrad.inference import Model, for_inference

_INPUTS_TO_DIAGNOSE = 100
_MOST_TARGETS = 9
_WAVE_SHARE, _SMALLEST_WAVE = 0.12, 60


def evaluate(
    model: Any,
    x: Array,
    y: Array,
    eps: float,
    *,
    norm: NormName = "inf",
    bounds: Bounds = (0, 1),
    mask: Array = None,
    curve: bool | Sequence[float] = False,
    thorough: bool = False,
    rng: Seed = 0,
    progress: bool = False,
) -> Report:
    """The model's accuracy at the worst point found within `eps` of each input.

    Short attacks run on all inputs. Long ones run in waves, on the inputs nearest to falling first, until a
    whole wave stands; with `thorough`, or if the model hides its gradients, they run on all. `curve` adds the
    accuracy at other budgets: a list of them, or True for six up to 1.5·eps.
    """
    started, eps, metric = time.perf_counter(), number_in("eps", eps), named_norm(norm, (math.inf, 2))
    if curve is True:
        curve = [eps * share for share in (0, 0.25, 0.5, 0.75, 1.25, 1.5)]
    extra = [] if curve is False or curve is None else curve
    budgets = sorted({eps, *(number_in("each eps of the curve", value) for value in extra)})
    device, x = device_of(x), checked_inputs(x, bounds)
    y = checked_labels(y, len(x))
    if not len(x):
        raise ValueError("expected at least one input to evaluate, got none")
    rng = np.random.default_rng(rng)
    options = Options(bounds=bounds, rng=rng) | ({} if mask is None else Options(mask=checked_mask(mask, x)))
    (model, x), sample = for_inference(scoring(model, y), x), rng.permutation(len(x))[:_INPUTS_TO_DIAGNOSE]
    diagnosis = diagnose(model, x[sample], y[sample], Options(bounds=bounds))
    clean, accuracies = judge(model, x, y, diagnosis.draws)[0], {}

    with minigrad.straight_through(), tqdm(desc="attacking", unit=" attacks", disable=not progress) as bar:
        standings = Standings(diagnosis, x, y, metric, options, bar)
        for budget in budgets:  # a point within a small budget is also within a larger one
            if budget:
                _run_attacks(standings, budget, thorough)
            correct = np.minimum(_checked_again(model, standings, budget), clean if diagnosis.draws == 1 else 1)
            accuracies[budget] = float(correct.mean())
            if budget == eps:
                robust, points = correct, standings.points.copy()
                stages = copy.deepcopy(list(standings.stages.values()))
                warnings = diagnosis.warnings + _warnings_after(standings, eps)

    return Report(
        clean_accuracy=float(clean.mean()),
        robust_accuracy=accuracies[eps],
        eps=eps,
        norm=str(metric),
        adversarial=to_device(points, device),
        robust=robust > 0.5,
        stages=stages,
        warnings=warnings,
        curve=accuracies if len(extra) else {},
        seconds=time.perf_counter() - started,
    )


def _run_attacks(standings: Standings, eps: float, thorough: bool) -> None:
    found = standings.diagnosis
    thorough = thorough or found.hides_gradients
    run = functools.partial(standings.attack, eps=eps)
    if found.has_gradients:
        _with_gradients(standings, run, thorough)
    before = standings.correct.sum()
    _without_gradients(standings, run, thorough)
    standings.broken_without_gradients += before - standings.correct.sum()


def _with_gradients(standings: Standings, run: Callable[..., np.ndarray], thorough: bool) -> None:
    everyone = np.arange(len(standings.x))
    climb = functools.partial(apgd, early_stop=not standings.diagnosis.is_noisy)  # a lucky draw is no reason to stop
    run("APGD-CE, short", climb, everyone, steps=20)
    logits = to_numpy(minigrad.logits(standings.diagnosis.exposed, standings.x))
    targets = Goal(standings.y).rivals(logits)[:, :_MOST_TARGETS]
    margins = [run("APGD-T, short", climb, everyone, steps=10, loss="dlr", target=target) for target in targets.T]
    targets = np.take_along_axis(targets, np.argsort(-np.stack(margins, 1), 1), 1)  # the most promising first

    def long_attacks(rows: np.ndarray) -> None:
        run("APGD-CE", climb, rows)
        for target in targets.T[: _MOST_TARGETS if thorough else 3]:
            run("APGD-T", climb, rows, loss="dlr", target=target[rows])
        run("FMN", _within_budget(fmn), rows)

    _in_waves(standings, long_attacks, thorough)
    run("APGD-CE, restarts", climb, _nearest(standings), steps=50, restarts=6)


def _without_gradients(standings: Standings, run: Callable[..., np.ndarray], thorough: bool) -> None:
    found, everyone, before = standings.diagnosis, np.arange(len(standings.x)), len(standings.survivors())
    run("Square, short", square, everyone, queries=200)
    # If so little effort beats the gradients, their ranking of the inputs is not to be trusted either.
    thorough = thorough or before - len(standings.survivors()) > max(1, 0.01 * before)
    if found.is_noisy and not thorough:
        return  # longer searches cannot tell their small gains from the noise
    if found.hides_gradients and len(standings.survivors()):
        run("transfer", _through_substitute(standings), everyone)

    def refine(rows: np.ndarray) -> None:
        run("Square, from the worst point", square, rows, queries=2000, first_area=0.4, start=standings.points[rows])

    _in_waves(standings, refine, thorough)
    run("Square", square, everyone if thorough else _nearest(standings), queries=5000 if thorough else 2500)
    if found.gives_only_labels:
        run("HopSkipJump", _within_budget(hop_skip_jump), everyone)


def _wave_size(survivors: np.ndarray) -> int:
    return max(_SMALLEST_WAVE, math.ceil(_WAVE_SHARE * len(survivors)))


def _nearest(standings: Standings) -> np.ndarray:
    """The few inputs that stand so narrowly that luck decides."""
    survivors = standings.survivors()
    return survivors[: _wave_size(survivors) // 3]


def _in_waves(standings: Standings, attack: Callable[[np.ndarray], object], thorough: bool) -> None:
    survivors = standings.survivors()
    size = len(survivors) if thorough else _wave_size(survivors)
    for first in range(0, len(survivors), max(size, 1)):
        attack(wave := survivors[first : first + size])
        # The very nearest inputs always fall now and then, which says nothing about those behind them.
        if not standings.settled[wave[size // 4 if first == 0 else 0 :]].any():
            return


def _within_budget(attack: Callable[..., Array]) -> Callable[..., Array]:
    """An attack that minimises the distance, with its result projected onto the ball."""

    def budgeted(model: Model, x: Array, y: Array, eps: float, *, norm: float, **options: Any) -> Array:
        def search(task: Task) -> Array:
            own = {"bounds": options["bounds"], "mask": task.free, "rng": task.rng}
            nearest = attack(task.model, task.x, task.goal.labels, norm=norm, **own)
            return Ball(task, eps, named_norm(norm)).project(nearest)

        return attack_in_chunks(search, model, x, y, Options(**options))  # type: ignore[typeddict-item]

    return budgeted


def _through_substitute(standings: Standings) -> Callable[..., Array]:
    model, seeds = standings.diagnosis.single, standings.x[:2000]
    classes, rng = minigrad.logits(model, seeds[:1]).shape[1], standings.options["rng"]
    substitute = minigrad.models.mlp(classes, input_shape=seeds.shape[1:], rng=rng, device=device_of(seeds))
    train_substitute(model, substitute, seeds, 4 * len(seeds), bounds=standings.options["bounds"], rng=rng)
    return lambda _, x, y, eps, **settings: apgd(substitute, x, y, eps, 20, early_stop=False, **settings)


def _checked_again(model: Model, standings: Standings, eps: float) -> np.ndarray:
    """Trust no attack: check budget, range and mask, and ask the model as it was given."""
    x, points = standings.x, standings.points
    checked_inputs(points, standings.options["bounds"])
    distance = max(
        float(standings.norm.size(points[i : i + 1000].astype(float) - x[i : i + 1000]).max())
        for i in range(0, len(x), 1000)
    )
    if distance > eps or ((points != x) & ~standings.free).any():
        raise RuntimeError(f"expected every attack to keep to eps {eps:g} and the mask, but one went {distance:g} far")
    return judge(model, points, standings.y, standings.diagnosis.draws)[0]


def _warnings_after(standings: Standings, eps: float) -> list[str]:
    """Signs of masked gradients that only show once attacks have run."""
    found, survivors, warnings = standings.diagnosis, standings.survivors()[-50:], []
    by_black_box = standings.broken_without_gradients
    movable = standings.x * standings.free
    if eps and float(rounding_slack(np.abs(movable).max(), eps)) > 0.02 * eps:
        warnings.append(
            f"Some features are too large for {movable.dtype} to change them by eps. Rescale them, or use float64."
        )
    if found.has_gradients and by_black_box >= max(2, 0.01 * len(standings.x)):
        warnings.append(
            f"Black-box attacks beat white-box ones on {by_black_box:.0f} inputs, a sign of masked gradients. An "
            "attack made for this model may do better still."
        )
    if found.has_gradients and len(survivors) and eps:
        x, y, bounds = standings.x[survivors], standings.y[survivors], standings.options["bounds"]
        if bounds is None:
            reach = 100 * max(eps, float(np.abs(x).max()))
        else:
            reach = float(np.max(to_numpy(bounds[1]) - to_numpy(bounds[0])))
        rng = standings.options["rng"]
        unbounded = apgd(found.exposed, x, y, min(reach, 1e6), 30, restarts=3, bounds=bounds, rng=rng)
        if (failures := int((judge(found.single, unbounded, y, found.draws)[0] > 0.5).sum())) > 0.1 * len(x):
            warnings.append(
                f"An unbounded attack failed on {failures} of {len(x)} inputs. The gradients mislead, or the model is "
                "nearly constant."
            )
    return warnings
