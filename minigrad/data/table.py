"""CSV files: a row for each input, with its label in one column. `layout.py` and `columns.py` find where they are."""

import re
from array import array
from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np

from minigrad.data.columns import label_and_features, same_columns
from minigrad.data.dataset import Split
from minigrad.data.layout import MISSING, Layout, layout_of
from minigrad.data.numerals import Numerals, is_number
from minigrad.data.parts import class_key, entries, images_if_pixels

SUFFIXES = (".csv", ".tsv", ".txt", ".data")


def find(folder: Path) -> list[Path]:
    """A folder's train.csv and perhaps its test.csv, also under names such as mnist_train.csv."""
    files = [path for path in entries(folder) if path.suffix.lower() in SUFFIXES[:2]]
    train, test = (
        [path for path in files if part in re.split("[^a-z]", path.stem.lower())] for part in ("train", "test")
    )
    if len(train) > 1 or (train and len(test) > 1):
        raise ValueError(f"expected one training and one test table in {folder}, got {[p.name for p in train + test]}")
    return train + test if train else []


def read(paths: list[Path], label: str | int | None, decimal: str | None) -> tuple[list[Split], tuple[str, ...]]:
    """A training file and perhaps a test file, and the names of the features if a header gives them.

    A test file without labels, such as Kaggle's, is left out.
    """
    train, *tests = tables = [layout_of(path, label) for path in paths]
    at, features = label_and_features(train, label)
    parts = [_read(train, at, features, decimal)]
    for test in tests:
        if columns := same_columns(train, test, [at, *features]):
            parts.append(_read(test, columns[0], columns[1:], decimal))
    parts = _with_numbers_as_labels(parts, train.path)
    if parts[0].y.dtype == object:
        _refuse_headers_and_footers(tables, parts)
    names = tuple(train.names[k] for k in features) if train.names else ()
    parts = images_if_pixels(parts, bool(names) and all(name.startswith("pixel") for name in names))
    return parts, names if parts[0].x.ndim == 2 else ()


def _with_numbers_as_labels(parts: list[Split], path: Path) -> list[Split]:
    """Labels become numbers if all of them are."""
    counts = Counter(chain.from_iterable(y for _, y in parts))
    numbers = {name: float(name.replace(",", ".")) for name in counts if is_number(name)}
    words = [name for name in counts if name not in numbers]
    if not words:
        return [Split(x, np.array([numbers[name] for name in y])) for x, y in parts]
    if len(numbers) > 1 and all(counts[word] == 1 for word in words):  # a slip, which would renumber the classes
        raise ValueError(f"expected the labels of {path} to be numbers or names, got {words[0]!r} among numbers")
    return parts


def _refuse_headers_and_footers(tables: list[Layout], parts: list[Split]) -> None:
    """A class with only the first or the last row of a file may be a header of numbers, or a row of totals."""
    repeated = {key for _, y in parts for key, count in Counter(map(class_key, y)).items() if count > 1}
    for table, (_, y) in zip(tables, parts, strict=False):
        if not table.names and class_key(y[0]) not in repeated:
            raise ValueError(
                f"expected a header or an input in line {table.first_line} of {table.path}, got the only row of class "
                f"{y[0]!r}; if it is the header, give that name as label (--label), and otherwise move it down"
            )
        if class_key(y[-1]) not in repeated:
            raise ValueError(
                f"expected an input in the last row of {table.path}, got the only row of class {y[-1]!r}; "
                "if it is a footer, remove it, and otherwise move it up"
            )


def _read(table: Layout, label: int, features: list[int], decimal: str | None) -> Split:
    values, labels, width = array("f"), [], len(table.columns)
    numerals = Numerals(table.path, table.separator, decimal, list(map(table.name, features)))
    needed = max(label, *features) + 1
    lines = array("q")
    for line, cells in table.rows():
        if len(cells) < needed or any(map(str.strip, cells[width:])):
            raise ValueError(f"expected {width} cells in line {line} of {table.path}, got {len(cells)}")
        name = cells[label].strip()
        if name.casefold() in MISSING:
            raise ValueError(f"expected a label in line {line} of {table.path}, got {name!r}")
        values.fromlist(numerals.read([cells[k] for k in features], line))
        labels.append(name)
        lines.append(line)
    if not labels:
        raise ValueError(f"expected rows of numbers in {table.path}, got none")
    numerals.check()
    x = np.frombuffer(values, np.float32).reshape(len(labels), len(features))
    if not (finite := np.isfinite(x).all(1)).all():
        raise ValueError(
            f"expected finite numbers in line {lines[finite.argmin()]} of {table.path}, got NaN or infinity"
        )
    return Split(x, np.array(labels, object))
