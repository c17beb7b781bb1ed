"""`minigrad train`: train a model, save it, and attack it."""

import argparse
import dataclasses
import hashlib
import shlex
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import attacks
import minigrad
from defenses.checkpoint import digest
from experiments import networks
from experiments.options import (
    absolute,
    add_data_and_device,
    add_resnet_options,
    at_most,
    budget,
    budget_text,
    load_data,
    model_name,
    norm_name,
    plain_name,
    usual_budget,
)
from experiments.provenance import Provenance, share_seen, smallest_fingerprints
from experiments.recipe import ATTACKS, OPTIMIZERS, Recipe
from minigrad.data import Dataset, Split
from minigrad.files import read_arrays
from minigrad.nn import Module

AFTER_INTERRUPT = "The same command continues from the last finished epoch."


def add_options(parser: argparse.ArgumentParser) -> None:
    def setting(name: str, text: str, **options: Any) -> None:
        default = getattr(Recipe, name.replace("-", "_"))
        text += "" if default is None else " (default: %(default)s)"
        parser.add_argument(f"--{name}", default=default, help=text, **options)

    add_data_and_device(parser)
    parser.add_argument("--limit", type=int, metavar="N", help="train on N inputs only, and test on at most N")
    parser.add_argument("--count", type=int, metavar="N", help="test on N inputs only")
    parser.add_argument("--validation", type=float, metavar="SHARE", help="hold out this share, to score each epoch on")
    setting("crop", "shift each training image at random by up to this many pixels", type=int, metavar="PIXELS")
    setting("flip", "mirror half of the training images", action="store_true")
    parser.add_argument(
        "--model",
        type=model_name,
        help=f"{', '.join(networks.MODELS)}, or your own as module:function or file.py:function "
        "(default: small-cnn for images, otherwise mlp)",
    )
    add_resnet_options(parser)
    setting("width", "channels in the small CNN's first layer (default: 16)", type=int)
    setting(
        "start", "go on from these safetensors weights instead of new ones, at the full eps at once", metavar="FILE"
    )
    setting("optimizer", "la- means inside Lookahead", choices=OPTIMIZERS, type=plain_name)
    setting("lr", "the peak learning rate (default: one that suits the optimizer)", type=float)
    setting("k", "Lookahead's steps between synchronisations", type=int)
    setting("alpha", "Lookahead's slow step", type=float)
    setting("fresh-batches", "take extragradient's second gradient on a new batch", action="store_true")
    setting("attack", "what to train against", choices=ATTACKS, type=plain_name)
    setting("norm", "the norm of the attack", choices=["inf", "2"], type=norm_name)
    parser.add_argument("--eps", type=budget, help="the budget to withstand (default: the usual one for such images)")
    setting("steps", "PGD steps in training (default: growing from 2 to 8, or from 3 to 12 for pgd-middle)", type=int)
    setting("epochs", "passes over the data", type=int)
    setting("batch-size", "inputs for each step", type=int)
    setting("seed", "decides the first weights and every random draw", type=int)
    parser.add_argument("--output", metavar="FILE", help="the model's file, or a folder for it (default: runs/)")


def run(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    """The results, as a record and as text."""
    started = time.perf_counter()
    device = minigrad.resolve_device(options.device)
    data = load_data(options.data, options.label, options.decimal, options.image_size)
    earlier = Provenance.read(options.start) if options.start else None
    data = earlier.with_its_columns(data) if earlier else data
    recipe = _recipe(options, data, earlier)
    train, test, classes = data.train, data.test, list(data.classes)
    if earlier:
        earlier.require_unseen(test.x)
    if earlier and set(classes) <= set(earlier.classes):  # otherwise the model is to learn new classes
        train, test, classes = earlier.renumbered(train, classes), earlier.renumbered(test, classes), earlier.classes
    train, validation = at_most(options.limit, train, "limit", mixed=True), None
    if options.validation is not None:
        train, validation = minigrad.data.hold_out(train, options.validation, recipe.seed)
    seen = smallest_fingerprints(train.x, earlier.seen if earlier else ())
    provenance = Provenance(
        model=recipe.model,
        data=absolute(options.data),
        label=options.label,
        decimal=options.decimal,
        image_size=options.image_size,
        input_shape=list(train.x.shape[1:]),
        classes=classes,
        norm=recipe.norm,
        eps=recipe.eps,
        seen=seen,
        repeats=share_seen(test.x, seen),
        features=list(data.features or (earlier.features if earlier else ())),
    )
    test = at_most(options.limit if options.count is None else options.count, test, "count")

    output = _model_file(options.output or "runs", recipe, train, provenance)
    checkpoint = output.with_name(output.name + ".checkpoint")
    if checkpoint.exists():
        print(f"Continuing from {checkpoint}", file=sys.stderr)
    elif output.exists():
        _refuse_to_replace(output)
    model, history = recipe.train(
        train, classes=len(classes), bounds=data.bounds, validation=validation, device=device, checkpoint=checkpoint
    )
    if output.exists() and not _holds(output, model):
        _refuse_to_replace(output)
    minigrad.save(model, output, trained=dataclasses.asdict(provenance))

    print(f"Attacking {len(test.y):,} test inputs", file=sys.stderr)
    step_size = recipe.eps / 30 if recipe.norm == "inf" else None
    adversarial = attacks.pgd(
        model, *test, recipe.eps, 40, step_size, norm=recipe.norm, bounds=data.bounds, rng=recipe.seed
    )
    clean, robust = (minigrad.accuracy(model, x, test.y, bounds=data.bounds) for x in (test.x, adversarial))
    record = {
        "clean_accuracy": clean,
        "robust_accuracy": robust,
        "evaluation": "PGD-40",
        "inputs": len(test.y),
        "classes": classes,
        "collapsed": history.collapsed,
        "seconds": time.perf_counter() - started,
        "output": str(output),
        "device": device,
        "settings": dataclasses.asdict(recipe),
        "history": [dataclasses.asdict(epoch) for epoch in history],
    }
    hint = ["minigrad", "evaluate", str(output)]
    hint += ["--model", recipe.model] if networks.is_own(recipe.model) else []
    if networks.is_own(recipe.model) and recipe.mean and recipe.std:
        hint += ["--mean", *map(str, recipe.mean), "--std", *map(str, recipe.std)]
    hint += ["--count", str(len(test.y))] if len(test.y) < len(data.test.y) else []
    text = (
        f"On {len(test.y):,} test inputs: {clean:.1%} clean, {robust:.1%} under PGD-40 "
        f"(norm {recipe.norm}, eps {budget_text(recipe.eps)}).\nSaved the model as {output}\n"
        f"For a figure that stronger attacks stand behind: {shlex.join(hint)}"
    )
    return record, text


def _recipe(options: argparse.Namespace, data: Dataset, earlier: Provenance | None) -> Recipe:
    """The options, with the defaults that depend on the data."""
    settings = {field.name: getattr(options, field.name) for field in dataclasses.fields(Recipe)}
    if options.model is None and earlier and networks.is_own(earlier.model):  # a file never chooses code to run
        raise ValueError(f"expected --model with {options.start}, which was trained as {earlier.model}")
    settings["model"] = options.model or (earlier.model if earlier else networks.default_model(data.train.x.shape[1:]))
    settings["eps"] = usual_budget(data, options.norm) if options.eps is None else options.eps
    for name in ("mean", "std"):
        settings[name] = settings[name] and tuple(settings[name])
    return Recipe(**settings)


def _holds(path: Path, model: Module) -> bool:
    try:
        saved, state = read_arrays(path, "model")[0], model.state_dict()
    except ValueError:
        return False
    return saved.keys() == state.keys() and all(np.array_equal(saved[key], state[key]) for key in state)


def _refuse_to_replace(path: Path) -> None:
    raise FileExistsError(f"expected a new file for the model, but {path} exists; choose another, or delete it")


def _model_file(name: str, recipe: Recipe, train: Split, provenance: Provenance) -> Path:
    """`name` if it names a file. In a folder, a name of the run's own, so that runs never overwrite each other."""
    output = Path(name).expanduser()
    if output.suffix == ".checkpoint":
        raise ValueError(f"expected a name like model.safetensors for the model, got {output}")
    if output.suffix[1:2].isalpha() and not output.is_dir() and not name.endswith(("/", "\\")):
        return output
    fingerprint = hashlib.sha256(repr((recipe, digest(*train), provenance)).encode()).hexdigest()[:8]
    network = recipe.model.rpartition(":")[2]
    return output / f"{network}-{recipe.optimizer}-{recipe.attack}-{fingerprint}.safetensors"
