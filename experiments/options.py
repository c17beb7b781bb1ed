"""Options that several commands share."""

import argparse
import sys
from pathlib import Path

import numpy as np

import minigrad
from experiments.networks import DIGIT_SHAPE, is_own
from minigrad.checks import Bounds, number_in, whole_number
from minigrad.data import Dataset, Split
from minigrad.data.dataset import interleaved


def plain_name(text: str) -> str:
    """A name as the project spells it, whatever its letter case and separator."""
    return text.lower().replace("_", "-")


def budget(text: str) -> float:
    """A number, or a fraction such as 8/255."""
    numerator, _, denominator = text.partition("/")
    if float(denominator or 1) == 0:
        raise ValueError(text)
    return float(numerator) / float(denominator or 1)


def norm_name(text: str) -> str:
    return plain_name(text).removeprefix("l")


def model_name(text: str) -> str:
    """One of our networks however it is spelt, or a user's module:function as it is."""
    return text if is_own(text) else plain_name(text).replace("resnet-", "resnet")


def add_data_and_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        metavar="SOURCE",
        help="mnist, fashion-mnist, cifar-10, or a path to IDX or CIFAR files, folders of images, an .npz or a CSV",
    )
    parser.add_argument("--label", metavar="COLUMN", help="the column of a CSV that holds the class")
    parser.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="a CSV's decimal mark, if it is in doubt")
    parser.add_argument("--image-size", type=int, metavar="PIXELS", help="resize images to a square of this side")
    parser.add_argument("--device", default="auto", type=plain_name, help="auto, cpu or cuda (default: auto)")


def add_resnet_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stem",
        choices=["cifar", "imagenet"],
        type=plain_name,
        help="a ResNet's first layers (default: as in its weights, or cifar up to 64 pixels)",
    )
    parser.add_argument(
        "--mean", nargs="+", type=float, help="what a ResNet or your Sequential subtracts from each channel first"
    )
    parser.add_argument("--std", nargs="+", type=float, help="what it then divides each channel by")


def load_data(source: str | None, label: str | None, decimal: str | None, image_size: int | None) -> Dataset:
    """No --seed reaches this, so that every command holds out the same test inputs."""
    if source is not None:
        return minigrad.data.load(source, label=label, decimal=decimal, image_size=image_size)
    if (label, decimal, image_size) != (None, None, None):
        raise ValueError("expected --label, --decimal and --image-size only with --data")
    return minigrad.data.mnist()


def absolute(source: str | None) -> str | None:
    """A source of data that means the same from any folder."""
    return str(path.resolve()) if source and (path := Path(source).expanduser()).exists() else source


def at_most(count: int | None, split: Split, name: str, *, mixed: bool = False) -> Split:
    """The first `count` inputs. `mixed` takes the classes in proportion, for inputs that may come class by class."""
    if count is None or whole_number(name, count) >= len(split.y):
        return split
    chosen = interleaved(split.y)[:count] if mixed else np.arange(count)
    return Split(split.x[chosen], split.y[chosen])


def checked_budget(name: str, eps: float, norm: str, bounds: Bounds) -> float:
    """A budget above 1 for each pixel is a slip such as 8 for 8/255."""
    return number_in(name, eps, "[0, 1]" if norm == "inf" and bounds is not None else "[0, inf)")


def usual_budget(data: Dataset, norm: str) -> float:
    """The ε that papers use for images like these."""
    x = data.train.x
    if data.bounds is None or x.ndim != 4:
        raise ValueError(
            "expected --eps for data that are not images: how far may each feature move, in its own units?"
        )
    if x.shape[1:] == DIGIT_SHAPE:
        # Only ink on paper can stand 0.3. MNIST has 6% of mid-grey pixels, and FashionMNIST 27%.
        is_ink = np.mean(np.abs(x[:: max(1, len(x) // 1000)] - 0.5) < 0.3) < 0.15
        under_inf, under_2 = (0.3, 1.5) if is_ink else (0.1, 1.0)
    else:
        under_inf, under_2 = (8 / 255, 0.5) if max(x.shape[2:]) <= 64 else (4 / 255, 3.0)
    eps = under_inf if norm == "inf" else under_2
    print(f"Using eps {budget_text(eps)}, as is usual for such images; --eps sets another", file=sys.stderr)
    return eps


def budget_text(eps: float) -> str:
    """What `budget` turns back into exactly this number."""
    steps = round(eps * 255)
    return min(repr(eps), f"{steps}/255", key=len) if steps / 255 == eps else repr(eps)
