"""`minigrad evaluate`: how robust is a saved model?"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import attacks
import minigrad
from defenses.certificates import certify
from defenses.certificates.margins import BOUNDING_METHODS
from experiments import networks
from experiments.options import (
    absolute,
    add_data_and_device,
    add_resnet_options,
    at_most,
    budget,
    checked_budget,
    load_data,
    model_name,
    norm_name,
    plain_name,
    usual_budget,
)
from experiments.provenance import Provenance, listed, share_seen, smallest_fingerprints
from minigrad.checks import whole_number
from minigrad.data import Dataset, Split, table
from minigrad.files import read_arrays


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        metavar="MODEL",
        help="a safetensors file, a pretrained model such as mnist-robust, or module:function",
    )
    parser.add_argument(
        "--model", help="the same, or the network for a file of weights only: resnet18, file.py:function and so on"
    )
    parser.add_argument("--weights", metavar="FILE", help="the safetensors file, if MODEL names the network")
    add_resnet_options(parser)
    add_data_and_device(parser)
    parser.add_argument("--all", action="store_true", help="the data are all for testing: set none aside for training")
    parser.add_argument("--eps", type=budget, help="the budget (default: as in training, or the usual one)")
    parser.add_argument("--norm", choices=["inf", "2"], type=norm_name, help="(default: as in training, or inf)")
    parser.add_argument("--count", "--limit", type=int, help="use only COUNT test inputs (default: all)")
    parser.add_argument(
        "--curve",
        nargs="*",
        type=budget,
        metavar="EPS",
        help="add the accuracy at these budgets, or at six up to 1.5 eps",
    )
    parser.add_argument("--thorough", action="store_true", help="run the long attacks on every input")
    parser.add_argument("--certify", action="store_true", help="also prove a lower bound")
    parser.add_argument("--method", choices=BOUNDING_METHODS, type=plain_name, help="how to certify (default: crown)")
    parser.add_argument("--seed", type=int, default=0, help="decides every random draw (default: 0)")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also save the report, as a new JSON file")


def run(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    """The results, as a record and as text."""
    network, weights = _network_and_weights(options)
    if options.output and options.output.expanduser().exists():
        raise FileExistsError(f"expected a new file for the report, but {options.output} exists")
    trained = Provenance.read(weights) if weights else None
    data = _data(options, trained)
    norm = options.norm or (trained.norm if trained else "inf")
    eps = trained.eps if options.eps is None and trained and trained.norm == norm else options.eps
    eps = checked_budget("eps", usual_budget(data, norm) if eps is None else eps, norm, data.bounds)
    model = _model(options, network, weights, data, trained)
    test = Split(*map(np.concatenate, zip(data.train, data.test, strict=True))) if options.all else data.test
    if trained:
        test = _as_trained(test, data, trained)
    elif weights is None and not networks.is_own(str(network)):
        _check_for_pretrained(test, data.classes)
    else:
        _check_for_unknown(model, test, data.classes)
    x, y = at_most(options.count, test, "count", mixed=options.all)
    method = options.method or ("crown" if options.certify else None)
    if method:
        print(f"Certifying {len(x):,} inputs with {method}", file=sys.stderr)
    # First, so that a layer that cannot be bounded is refused before the attacks have run.
    try:
        certified = certify(model, x, y, eps, method, norm=norm, bounds=data.bounds) if method else None
    except TypeError as error:
        raise ValueError(f"{error}. To keep its keys, write it as nn.Sequential(conv1=..., relu1=..., ...)") from error
    budgets = [checked_budget("each eps of the curve", each, norm, data.bounds) for each in options.curve or ()]
    report = attacks.evaluate(
        model,
        x,
        y,
        eps,
        norm=norm,
        bounds=data.bounds,
        curve=budgets or options.curve is not None,  # a bare --curve asks for the usual budgets
        thorough=options.thorough,
        rng=whole_number("seed", options.seed, 0),
        progress=True,
    )
    if method:
        report = report.with_certificates(certified, method)
    if options.output:
        report.save(options.output)
    return report.as_dict(), str(report)


def _network_and_weights(options: argparse.Namespace) -> tuple[str | None, str | None]:
    """The name of a network and the path of a file, of which one may be missing."""
    given = [name for name in (options.file, options.model) if name is not None]
    files = [name for name in given if _is_file(name)] + ([] if options.weights is None else [options.weights])
    names = [model_name(name) for name in given if not _is_file(name)]
    if not (files or names) or len(files) > 1 or len(names) > 1:
        raise ValueError(
            "expected one model: a file from minigrad train, a name such as mnist-robust, or a network and its weights"
        )
    return next(iter(names), None), next(iter(files), None)


def _is_file(name: str) -> bool:
    path = Path(name).expanduser()
    return path.is_file() or (not networks.is_own(name) and bool(path.suffix or len(path.parts) > 1))


def _data(options: argparse.Namespace, trained: Provenance | None) -> Dataset:
    """The data that the options name, read as for training unless they say otherwise."""
    source, label, decimal, image_size = options.data, options.label, options.decimal, options.image_size
    if trained:
        source = source or trained.data
        image_size = trained.image_size if image_size is None else image_size
        if absolute(source) == trained.data:
            label, decimal = label or trained.label, decimal or trained.decimal
        elif Path(str(source)).suffix.lower() in table.SUFFIXES:
            label = label or trained.label
    if source is None:
        print("Using the bundled digits; --data names others", file=sys.stderr)
    data = load_data(source, label, decimal, image_size)
    return trained.with_its_columns(data) if trained else data


def _model(
    options: argparse.Namespace, network: str | None, weights: str | None, data: Dataset, trained: Provenance | None
) -> Any:
    if weights is None and not networks.is_own(name := str(network)):
        if name in networks.MODELS:
            raise ValueError(f"expected --weights FILE for {name}")
        return minigrad.models.pretrained(name, device=options.device)
    if network and network not in networks.MODELS and not networks.is_own(network):
        raise ValueError(f"expected one of {', '.join(networks.MODELS)} or module:function for weights, got {network}")
    is_described = weights is not None and read_arrays(weights, "model", foreign=True)[1].get("architecture")
    if network is None and not is_described:  # a file never chooses code to run, not even what it was trained as
        example = trained.model if trained else "resnet18 or --model file.py:function"
        raise ValueError(f"expected the network for {weights}, which holds weights only; add --model {example}")
    return networks.build(
        network or "",
        data.train.x,
        len(trained.classes if trained else data.classes),
        weights=weights,
        keep_head=True,
        stem=options.stem,
        mean=options.mean,
        std=options.std,
        device=options.device,
    )


def _as_trained(test: Split, data: Dataset, trained: Provenance) -> Split:
    if list(test.x.shape[1:]) != trained.input_shape:
        raise ValueError(
            f"expected inputs of shape {tuple(trained.input_shape)} as in training, got {test.x.shape[1:]}"
        )
    test = trained.renumbered(test, data.classes)
    trained.require_unseen(test.x)
    return test


def _check_for_pretrained(test: Split, classes: Sequence[str]) -> None:
    """These were trained on all of MNIST's training digits, of which the bundled ones are a sixth."""
    digits = minigrad.data.mnist()
    if list(classes) != list(digits.classes)[: len(classes)]:
        raise ValueError(f"expected the model's classes, {listed(digits.classes)}, got {listed(classes)}")
    if share_seen(test.x, smallest_fingerprints(digits.train.x)) > 0.01:
        raise ValueError("expected test inputs that are new to the model, but these hold MNIST's training digits")


def _check_for_unknown(model: Any, test: Split, classes: Sequence[str]) -> None:
    """Of a model that came without a record of its training, only the number of classes can be checked."""
    count = minigrad.logits(model, test.x[:1]).shape[1]
    are_its_numbers = list(classes) == list(map(str, range(count)))[: len(classes)]
    if count != len(classes) and not are_its_numbers:
        raise ValueError(f"expected data with the model's {count:,} classes, got {len(classes):,}: {listed(classes)}")
    warnings.warn(
        "the model does not say what it was trained on. The figures hold only if the test inputs are new to it, "
        f"and its outputs are in this order: {listed(classes)}",
        stacklevel=1,
    )
