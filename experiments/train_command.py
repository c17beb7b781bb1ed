"""`minigrad train`: train a model, save it, and attack it."""

import argparse
import dataclasses
import hashlib
import sys
import time
from pathlib import Path
from typing import Any

import attacks
import minigrad
from defenses.checkpoint import digest
from experiments.options import add_data_and_device, budget, norm_name, plain_name
from experiments.recipe import ATTACKS, MODELS, OPTIMIZERS, Recipe
from minigrad.nn import Module

AFTER_INTERRUPT = "The same command continues from the last finished epoch."


def add_options(parser: argparse.ArgumentParser) -> None:
    def setting(name: str, text: str, **options: Any) -> None:
        default = getattr(Recipe, name.replace("-", "_"))
        parser.add_argument(
            f"--{name}",
            default=default,
            help=text + (" (default: %(default)s)" if default is not None else ""),
            **options,
        )

    add_data_and_device(parser)
    setting("model", "the network", choices=list(MODELS), type=plain_name)
    setting("width", "channels in the small CNN's first layer (default: 16)", type=int)
    setting("start", "go on from this saved model instead of a new one, at the full eps at once", metavar="FILE")
    setting("optimizer", "la- means inside Lookahead", choices=OPTIMIZERS, type=plain_name)
    setting("lr", "the peak learning rate (default: one that suits the optimizer)", type=float)
    setting("k", "Lookahead's steps between synchronisations", type=int)
    setting("alpha", "Lookahead's slow step", type=float)
    setting("fresh-batches", "take extragradient's second gradient on a new batch", action="store_true")
    setting("attack", "what to train against", choices=ATTACKS, type=plain_name)
    setting("norm", "the norm of the attack", choices=["inf", "2"], type=norm_name)
    setting("eps", "the budget to withstand, for pixels in [0, 1]", type=budget)
    setting("steps", "PGD steps in training (default: growing from 2 to 8)", type=int)
    setting("epochs", "passes over the data", type=int)
    setting("batch-size", "inputs for each step", type=int)
    setting("seed", "decides the first weights and every random draw", type=int)
    parser.add_argument("--output", metavar="FILE", help="the model's file, or a folder for it (default: runs/)")


def run(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    """The results, as a record and as text."""
    started = time.perf_counter()
    recipe = Recipe(**{field.name: getattr(options, field.name) for field in dataclasses.fields(Recipe)})
    device = minigrad.resolve_device(options.device)
    data = minigrad.data.mnist(options.data)
    output = _model_file(options.output or "runs", recipe, options.data)
    checkpoint = output.with_name(output.name + ".checkpoint")
    if checkpoint.exists():
        print(f"Continuing from {checkpoint}", file=sys.stderr)
    elif output.exists():
        _refuse_to_replace(output)
    model, history = recipe.train(data.train, device=device, checkpoint=checkpoint)
    if output.exists() and not _holds(output, model):
        _refuse_to_replace(output)
    minigrad.save(model, output)

    step_size = recipe.eps / 30 if recipe.norm == "inf" else None
    adversarial = attacks.pgd(model, *data.test, recipe.eps, 40, step_size, norm=recipe.norm, rng=recipe.seed)
    clean, robust = (minigrad.accuracy(model, x, data.test.y) for x in (data.test.x, adversarial))
    record = {
        "clean_accuracy": clean,
        "robust_accuracy": robust,
        "evaluation": "PGD-40",
        "collapsed": history.collapsed,
        "seconds": time.perf_counter() - started,
        "output": str(output),
        "device": device,
        "settings": dataclasses.asdict(recipe),
        "history": [dataclasses.asdict(epoch) for epoch in history],
    }
    text = (
        f"On {len(data.test.y):,} test images: {clean:.1%} clean, {robust:.1%} under PGD-40 "
        f"(norm {recipe.norm}, eps {recipe.eps:g}).\nSaved the model as {output}\nFor a figure that stronger attacks "
        f"stand behind: minigrad evaluate {output}"
    )
    return record, text


def _holds(path: Path, model: Module) -> bool:
    try:
        return digest(*minigrad.load(path, device="cpu").state_dict().values()) == digest(*model.state_dict().values())
    except ValueError:
        return False


def _refuse_to_replace(path: Path) -> None:
    raise FileExistsError(f"expected a new file for the model, but {path} exists; choose another, or delete it")


def _model_file(name: str, recipe: Recipe, data: str | None) -> Path:
    """`name` if it names a file. In a folder, a name of the run's own, so that runs never overwrite each other."""
    output = Path(name).expanduser()
    if output.suffix == ".checkpoint":
        raise ValueError(f"expected a name like model.safetensors for the model, got {output}")
    if output.suffix[1:2].isalpha() and not output.is_dir() and not name.endswith(("/", "\\")):
        return output
    fingerprint = hashlib.sha256(repr((recipe, data and Path(data).resolve())).encode()).hexdigest()[:8]
    return output / f"{recipe.model}-{recipe.optimizer}-{recipe.attack}-{fingerprint}.safetensors"
