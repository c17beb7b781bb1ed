"""Options that several commands share."""

import argparse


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


def add_data_and_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", metavar="FOLDER", help="MNIST's four IDX files (default: the bundled digits)")
    parser.add_argument("--device", default="auto", type=plain_name, help="auto, cpu or cuda (default: auto)")
