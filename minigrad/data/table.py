"""CSV files: a row for each input, with its label in one column."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from minigrad.data.dataset import Split
from minigrad.data.numerals import Numerals, is_number
from minigrad.data.parts import MAX_VALUES, entries, images_if_pixels

SUFFIXES = (".csv", ".tsv", ".txt", ".data")
LABEL_NAMES = ("label", "labels", "class", "target")
ROW_NAMES = ("", "id", "index", "unnamed: 0")  # these number the rows, and give away the label if rows are sorted
MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null")
MAX_BYTES = 2 * MAX_VALUES
SAMPLE = 200
Row = tuple[int, list[str]]


class Layout(NamedTuple):
    """What the first rows of a file show. Without a header, `names` is empty."""

    path: Path
    separator: str
    first_line: int
    names: list[str]
    columns: list[tuple[str, ...]]


def find(folder: Path) -> list[Path]:
    """A folder's train.csv and perhaps its test.csv, also under names such as mnist_train.csv."""
    files = [path for path in entries(folder) if path.suffix.lower() in SUFFIXES[:2]]
    train, test = (
        [path for path in files if part in re.split("[^a-z]", path.stem.lower())] for part in ("train", "test")
    )
    if len(train) > 1 or (train and len(test) > 1):
        raise ValueError(f"expected one training and one test table in {folder}, got {[p.name for p in train + test]}")
    return train + test if train else []


def read(paths: list[Path], label: str | int | None, decimal: str | None) -> list[Split]:
    """A training file and perhaps a test file. A test file without labels, such as Kaggle's, is left out."""
    train, *tests = map(_layout, paths)
    at = _label_column(train, label)
    features = [k for k in _used(train) if k != at]
    if not features:
        raise ValueError(f"expected columns of features in {train.path}, got only labels")
    parts = [_read(train, at, features, decimal)]
    for test in tests:
        if columns := _same_columns(train, test, [at, *features]):
            parts.append(_read(test, columns[0], columns[1:], decimal))
    counts = Counter(chain.from_iterable(y for _, y in parts))
    numbers = {name: float(name.replace(",", ".")) for name in counts if is_number(name)}
    words = [name for name in counts if name not in numbers]
    if not words:
        parts = [Split(x, np.array([numbers[name] for name in y])) for x, y in parts]
    elif len(numbers) > 1 and all(counts[word] == 1 for word in words):  # a slip, which would renumber the classes
        raise ValueError(f"expected the labels of {paths[0]} to be numbers or names, got {words[0]!r} among numbers")
    return images_if_pixels(parts, bool(train.names) and all(train.names[k].startswith("pixel") for k in features))


def _rows(path: Path, separator: str) -> Iterator[Row]:
    """The line number and cells of each row that is not blank."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = map(str.strip, file) if separator == " " else file
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        except (UnicodeDecodeError, csv.Error) as error:
            raise ValueError(f"expected {path} to be CSV in UTF-8; save it as that ({error})") from error


def _commonest(values: Iterable[int]) -> tuple[int, int]:
    return max(Counter(values).items(), key=lambda pair: pair[::-1], default=(0, 0))


def _layout(path: Path) -> Layout:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"expected at most {MAX_BYTES:,} bytes in {path}, got {path.stat().st_size:,}")
    for separator in "\t;|, ":  # the comma comes late, as it may be a decimal mark
        rows = list(islice(_rows(path, separator), SAMPLE))
        width, count = _commonest(len(cells) for _, cells in rows if len(cells) > 1)
        if 2 * count >= len(rows) > 0:
            break
    else:
        raise ValueError(f"expected rows of equal length in {path}, separated by commas, semicolons, tabs or spaces")
    filled, _ = _commonest(n for _, cells in rows if (n := sum(map(bool, cells))) > 1)

    def is_title(cells: list[str]) -> bool:
        short = len(cells) < filled or sum(map(bool, cells)) < max(2, filled - 1)
        has_data = is_number(cells[0]) or sum(map(is_number, cells)) >= 2
        return not has_data and (short or cells[0].startswith("#"))

    start = next((k for k, (_, cells) in enumerate(rows) if not is_title(cells)), 0)
    if start and len(rows[start - 1][1]) == width and rows[start - 1][1][0].startswith("#"):
        start -= any(map(is_number, rows[start][1]))  # np.savetxt writes its header as a comment
    top = [cell.strip().casefold() for cell in rows[start][1]]
    top[0] = top[0].lstrip("# ")
    numbers = [cell for cell in top if is_number(cell)]
    counts_columns = len(numbers) > 3 and numbers == list(map(str, range(len(numbers))))  # as pandas writes
    names = top if not numbers or counts_columns or set(top) & {*LABEL_NAMES} else []
    rows = rows[start + bool(names) :]
    if not rows:
        raise ValueError(f"expected rows of numbers in {path}, got none")
    width = max(width, len(names))
    columns = list(zip(*((cells + [""] * width)[:width] for _, cells in rows), strict=True))
    return Layout(path, separator, rows[0][0], names and (names + [""] * width)[:width], columns)


def _used(table: Layout) -> list[int]:
    """The columns that hold features or labels."""
    if not table.names:
        return [k for k, cells in enumerate(table.columns) if any(cells)]
    first = next((k for k, cells in enumerate(table.columns) if any(cells)), 0)
    return [
        k
        for k, name in enumerate(table.names)
        if name not in ROW_NAMES or (not name and k > first and any(table.columns[k]))
    ]


def _label_column(table: Layout, label: str | int | None) -> int:
    names, columns, used = table.names, table.columns, _used(table)
    shown = ", ".join(names[:8]) + ", ..." * (len(names) > 8) if names else f"{len(columns)} columns without names"
    if label is not None:
        wanted = str(label).strip().casefold()
        if isinstance(label, str) and names.count(wanted) == 1:
            return names.index(wanted)
        if re.fullmatch("-?[0-9]+", wanted) and -len(columns) <= int(wanted) < len(columns):
            return int(wanted) % len(columns)
        raise ValueError(f"expected label {label!r} to be one column of {table.path}, got {shown}")
    found = [k for k in used if names and names[k] in LABEL_NAMES]
    found = found or [k for k in used if names and names[k] == "y" and "x" not in names]
    ends = used[:1] + used[-1:]
    if not found and (found := [k for k in ends if not any(map(is_number, columns[k]))]):
        found += [k for k in ends if {cell.strip() for cell in columns[k]} == {"0", "1"}]  # as likely a label as text
    unnamed = not names or all(names[k].isdigit() for k in used)
    if not found and unnamed and len(used) == 1 + 28 * 28:  # a corner pixel of MNIST is black
        first, last = (any(cell.strip("0.e+ ") for cell in columns[k]) for k in (used[0], used[-1]))
        found = [used[-1] if last and not first else used[0]]
    elif not found and unnamed and len(used) != 28 * 28:
        found = [k for k in ends if all(map(_is_whole, columns[k]))]
    if len(found) != 1:
        raise ValueError(
            f"expected one column of labels in {table.path}, got {shown}; "
            "give its name or its number, from 0, as label (--label)"
        )
    return found[0]


def _is_whole(cell: str) -> bool:
    return is_number(cell) and float(cell.replace(",", ".")).is_integer()


def _same_columns(train: Layout, test: Layout, columns: list[int]) -> list[int] | None:
    """Where the test file has these columns of the training file, the label first. None if it lacks the label."""
    if train.names and test.names and train.names != test.names:
        where = {name: k for k, name in enumerate(test.names)}
        label, *features = wanted = [train.names[k] for k in columns]
        if len(set(wanted)) < len(wanted) or not where.keys() >= set(features):
            lacking = [name for name in features if name not in where][:5] or "repeated names"
            raise ValueError(f"expected the columns of {train.path} in {test.path} too, got no match for {lacking}")
        return [where[name] for name in wanted] if label in where and any(test.columns[where[label]]) else None
    if len(test.columns) not in (len(train.columns), len(train.columns) - 1):
        raise ValueError(f"expected {len(train.columns)} columns in {test.path}, got {len(test.columns)}")
    return columns if len(test.columns) == len(train.columns) and any(test.columns[columns[0]]) else None


def _read(table: Layout, label: int, features: list[int], decimal: str | None) -> Split:
    values, labels, width = array("f"), [], len(table.columns)
    numerals = Numerals(table.path, table.separator, decimal, [table.names[k] if table.names else k for k in features])
    needed = max(label, *features) + 1
    lines = array("q")
    for line, cells in _rows(table.path, table.separator):
        if line < table.first_line or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if len(cells) < needed or any(map(str.strip, cells[width:])):
            raise ValueError(f"expected {width} cells in line {line} of {table.path}, got {len(cells)}")
        name = cells[label].strip()
        if name.casefold() == (table.names[label] if table.names else None) and not any(map(is_number, cells)):
            continue  # the header again, where files were joined
        if name.casefold() in MISSING:
            raise ValueError(f"expected a label in line {line} of {table.path}, got {name!r}")
        values.fromlist(numerals.read([cells[k] for k in features], line))
        labels.append(name)
        lines.append(line)
    numerals.check()
    x = np.frombuffer(values, np.float32).reshape(len(labels), len(features))
    if not (finite := np.isfinite(x).all(1)).all():
        raise ValueError(
            f"expected finite numbers in line {lines[finite.argmin()]} of {table.path}, got NaN or infinity"
        )
    return Split(x, np.array(labels, object))
