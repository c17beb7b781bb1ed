"""Which column of a table holds the labels, which hold features, and which only number the rows."""

import re
import warnings
from array import array

import numpy as np

from minigrad.data.layout import LABEL_NAMES, Layout
from minigrad.data.numerals import is_number, is_whole

ROW_NAMES = re.compile(r"|id|index|unnamed: 0(\.\d+)*")
FEWEST_TO_COUNT = 10  # fewer rows can count up by chance
DIGIT_PIXELS = 28 * 28


def label_and_features(table: Layout, label: str | int | None) -> tuple[int, list[int]]:
    """Row numbers are no feature: where rows are sorted they give away the label, and no small ε can change them."""
    given = None if label is None else _given_label(table, label)
    used = [k for k in _filled(table) if k != given]
    counting = _counting(table, [k for k in used if table.name(k) not in LABEL_NAMES])
    used = [k for k in used if k not in counting]
    at = _evident_label(table, used) if given is None else given
    if not (features := [k for k in used if k != at]):
        raise ValueError(f"expected columns of features in {table.path}, got only labels")
    return at, features


def _filled(table: Layout) -> list[int]:
    """The columns that are not empty, nor named as row numbers are. Of the nameless ones, only the first is that."""
    filled = [k for k, cells in enumerate(table.columns) if any(cells)]
    if not table.names:
        return filled
    return [k for k, name in enumerate(table.names) if not ROW_NAMES.fullmatch(name) or (not name and k in filled[1:])]


def _counting(table: Layout, columns: list[int]) -> list[int]:
    """The columns whose values number the rows. The first rows pick the suspects, and the whole file decides."""
    suspects = {k: array("d") for k in columns if _are_distinct_whole_numbers(table.columns[k])}
    for _, cells in table.rows() if suspects else ():
        for k, values in suspects.items():
            values.append(float(cells[k].replace(",", ".")) if k < len(cells) and is_whole(cells[k]) else np.nan)
    counting = []
    for k, values in suspects.items():
        where = f"column {table.name(k)!r} of {table.path}"
        if _numbers_the_rows(np.asarray(values), where):
            warnings.warn(f"{where} numbers the rows, so it is left out", stacklevel=1)
            counting.append(k)
    return counting


def _are_distinct_whole_numbers(cells: tuple[str, ...]) -> bool:
    numbers = [cell for cell in cells if is_number(cell)]
    return len(set(numbers)) == len(numbers) >= FEWEST_TO_COUNT and all(map(is_whole, numbers))


def _numbers_the_rows(values: np.ndarray, where: str) -> bool:
    """Whether the values never repeat, although they lie so close together that measurements would."""
    count = len(values)
    if np.isnan(values).any() or len(np.unique(values)) < count:
        return False
    span = np.ptp(values) + 1
    expected_repeats = count * (count - 1) / 2 / span  # as in the birthday problem; none has the chance exp(-this)
    if span == count or expected_repeats > 10:
        return True
    if abs(np.sign(np.diff(values)).sum()) == count - 1:
        raise ValueError(
            f"expected {where} to be a feature or to number the rows, got sorted whole numbers that may be either; "
            "name it id to leave it out, or shuffle the rows to keep it"
        )
    return False


def _given_label(table: Layout, label: str | int) -> int:
    wanted, width = str(label).strip().casefold(), len(table.columns)
    if isinstance(label, str) and table.names.count(wanted) == 1:
        return table.names.index(wanted)
    if re.fullmatch("-?[0-9]+", wanted) and -width <= int(wanted) < width:
        return int(wanted) % width
    raise ValueError(f"expected label {label!r} to be one column of {table.path}, got {_shown(table)}")


def _evident_label(table: Layout, used: list[int]) -> int:
    """The first rule that finds any column decides, and it must find just one."""
    found = _named_as_label(table, used) or _text_at_an_end(table, used) or _numbers_at_an_end(table, used)
    if len(found) != 1:
        raise ValueError(
            f"expected one column of labels in {table.path}, got {_shown(table)}; "
            "give its name or its number, from 0, as label (--label)"
        )
    return found[0]


def _named_as_label(table: Layout, used: list[int]) -> list[int]:
    named = [k for k in used if table.name(k) in LABEL_NAMES]
    return named or [k for k in used if table.name(k) == "y" and "x" not in table.names]


def _text_at_an_end(table: Layout, used: list[int]) -> list[int]:
    """With it come its rivals: whole numbers in the last column, or in the first if they repeat as classes do."""
    ends = {k: table.columns[k] for k in used[:1] + used[-1:]}
    text = [k for k, cells in ends.items() if not any(map(is_number, cells))]
    whole = [k for k, cells in ends.items() if all(map(is_whole, cells))]
    return text and text + [k for k in whole if k == used[-1] or len(set(ends[k])) < len(ends[k])]


def _numbers_at_an_end(table: Layout, used: list[int]) -> list[int]:
    """Only for columns without real names. Exactly 784 of them are digits without labels."""
    if not all(str(table.name(k)).isdigit() for k in used) or len(used) == DIGIT_PIXELS:
        return []
    if len(used) == 1 + DIGIT_PIXELS:  # a corner pixel of MNIST is nearly always black, so the other end is the label
        first, last = (np.mean([bool(cell.strip("0.e+ ")) for cell in table.columns[k]]) for k in (used[0], used[-1]))
        return [used[0]] if first >= 5 * last else [used[-1]] if last >= 5 * first else []
    return [k for k in used[:1] + used[-1:] if all(map(is_whole, table.columns[k]))]


def _shown(table: Layout) -> str:
    if not table.names:
        return f"{len(table.columns)} columns without names"
    return ", ".join(table.names[:8]) + ", ..." * (len(table.names) > 8)


def same_columns(train: Layout, test: Layout, columns: list[int]) -> list[int] | None:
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
