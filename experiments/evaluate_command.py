"""`minigrad evaluate`: how robust is a saved model?"""

import argparse
import sys
from pathlib import Path
from typing import Any

import attacks
import minigrad
from defenses.certificates import certify
from defenses.certificates.margins import BOUNDING_METHODS
from experiments.options import add_data_and_device, budget, norm_name, plain_name
from minigrad.checks import number_in, whole_number
from minigrad.nn import Module


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="MODEL", help="a saved model, or the name of a pretrained one such as mnist-robust"
    )
    parser.add_argument("--model", help="the same, as an option")
    add_data_and_device(parser)
    parser.add_argument(
        "--eps", type=budget, help="the budget, for pixels in [0, 1] (default: 0.3, and 1.5 under norm 2)"
    )
    parser.add_argument("--norm", default="inf", choices=["inf", "2"], type=norm_name, help="(default: inf)")
    parser.add_argument("--count", type=int, help="use only the first COUNT test images (default: all)")
    parser.add_argument(
        "--curve",
        nargs="*",
        type=budget,
        metavar="EPS",
        help="add the accuracy at these budgets, or at six up to 1.5 eps",
    )
    parser.add_argument("--thorough", action="store_true", help="run the long attacks on every image")
    parser.add_argument("--certify", action="store_true", help="also prove a lower bound")
    parser.add_argument("--method", choices=BOUNDING_METHODS, type=plain_name, help="how to certify (default: crown)")
    parser.add_argument("--seed", type=int, default=0, help="decides every random draw (default: 0)")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also save the report, as a new JSON file")


def run(options: argparse.Namespace) -> tuple[dict[str, Any], str]:
    """The results, as a record and as text."""
    if (options.file is None) == (options.model is None):
        raise ValueError("expected one model: a file from minigrad train, or a name such as mnist-robust")
    if options.output and options.output.expanduser().exists():
        raise FileExistsError(f"expected a new file for the report, but {options.output} exists")
    default_eps, allowed = (0.3, "[0, 1]") if options.norm == "inf" else (1.5, "[0, inf)")
    eps = number_in("eps", default_eps if options.eps is None else options.eps, allowed)
    model = _load(options.file or options.model, options.device)
    count = None if options.count is None else whole_number("count", options.count)
    x, y = (array[:count] for array in minigrad.data.mnist(options.data).test)
    method = options.method or ("crown" if options.certify else None)
    if method:
        print(f"Certifying {len(x):,} images with {method}", file=sys.stderr)
    # First, so that a layer that cannot be bounded is refused before the attacks have run.
    certified = certify(model, x, y, eps, method, norm=options.norm) if method else None
    curve = (
        False
        if options.curve is None
        else [number_in("each eps of the curve", e, allowed) for e in options.curve] or True
    )
    report = attacks.evaluate(
        model,
        x,
        y,
        eps,
        norm=options.norm,
        curve=curve,
        thorough=options.thorough,
        rng=whole_number("seed", options.seed, 0),
        progress=True,
    )
    if method:
        report = report.with_certificates(certified, method)
    if options.output:
        report.save(options.output)
    return report.as_dict(), str(report)


def _load(name: str, device: str) -> Module:
    path = Path(name).expanduser()
    is_file = path.exists() or path.suffix or len(path.parts) > 1
    return minigrad.load(path, device=device) if is_file else minigrad.models.pretrained(name, device=device)
