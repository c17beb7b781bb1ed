"""How a CSV file is laid out: its separator, its header, and where its rows of data are."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from minigrad.data.numerals import is_number, is_whole
from minigrad.data.parts import MAX_VALUES

LABEL_NAMES = ("label", "labels", "class", "target")
MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null")
MAX_BYTES = 2 * MAX_VALUES
SAMPLE = 200


class Row(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    """What the first rows of a file show. `columns` holds their cells. Without a header, `names` is empty."""

    path: Path
    separator: str
    first_line: int
    names: list[str]
    columns: list[tuple[str, ...]]

    def name(self, column: int) -> str | int:
        return self.names[column] if self.names else column

    def rows(self) -> Iterator[Row]:
        """All rows of data, without comments, and without the header where joined files repeat it."""
        header = [name for name in self.names if name]
        for row in _rows(self.path, self.separator):
            is_comment = row.cells[0].startswith("#") and not any(row.cells[1:])
            is_header = not any(map(is_number, row.cells)) and [name for name in _names(row) if name] == header
            if row.line >= self.first_line and not is_comment and not is_header:
                yield row


def layout_of(path: Path, label: str | int | None = None) -> Layout:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"expected at most {MAX_BYTES:,} bytes in {path}, got {path.stat().st_size:,}")
    separator, width, sample = _separated(path)
    titles, rows = _split_off_titles(sample)
    if _is_header(rows[0], rows[1:], label):
        names, rows = _names(rows[0]), rows[1:]
    else:
        names = _header_among_titles(titles, rows, width, path)
    if not rows:
        raise ValueError(f"expected rows of numbers in {path}, got none")
    width = max(width, len(names))
    return Layout(path, separator, rows[0].line, names and _padded(names, width), _columns(rows, width))


def _rows(path: Path, separator: str) -> Iterator[Row]:
    """Each row that is not blank."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = map(str.strip, file) if separator == " " else file
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            yield from (Row(reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        except (UnicodeDecodeError, csv.Error) as error:
            raise ValueError(f"expected {path} to be CSV in UTF-8; save it as that ({error})") from error


def _separated(path: Path) -> tuple[str, int, list[Row]]:
    """The separator that gives half of the first rows one width, that width, and the rows."""
    for separator in "\t;|, ":  # the comma comes late, as it may be a decimal mark
        rows = list(islice(_rows(path, separator), SAMPLE))
        width, count = _commonest(len(cells) for _, cells in rows if len(cells) > 1)
        if 2 * count >= len(rows) > 0:
            return separator, width, rows
    raise ValueError(f"expected rows of equal length in {path}, separated by commas, semicolons, tabs or spaces")


def _split_off_titles(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """(titles, table). A title has no data, and is a comment or is shorter than the usual row."""
    usual, _ = _commonest(filled for _, cells in rows if (filled := sum(map(bool, cells))) > 1)

    def is_title(cells: list[str]) -> bool:
        is_short = len(cells) < usual or sum(map(bool, cells)) < max(2, usual - 1)
        has_data = is_number(cells[0]) or sum(map(is_number, cells)) >= 2
        return not has_data and (is_short or cells[0].startswith("#"))

    start = next((k for k, (_, cells) in enumerate(rows) if not is_title(cells)), 0)
    return rows[:start], rows[start:]


def _is_header(top: Row, below: list[Row], label: str | int | None) -> bool:
    """A row without numbers is a header. One with numbers, such as wavelengths, needs a further sign."""
    names = _names(top)
    numbers = [name for name in names if is_number(name)]
    counts_columns = len(numbers) > 3 and numbers == list(map(str, range(len(numbers))))  # as pandas writes
    if not numbers or counts_columns or set(names) & {*LABEL_NAMES}:
        return True
    columns = _columns(below, len(names)) or [()] * len(names)
    words = {name: cells for name, cells in zip(names, columns, strict=True) if name not in (*numbers, *MISSING)}
    if any(word == _plain(cell) for word, cells in words.items() for cell in cells):
        return False  # a word that comes again is a value
    has_the_label = isinstance(label, str) and _plain(label) in words
    return has_the_label or any(cells and all(map(is_number, cells)) for cells in words.values())


def _header_among_titles(titles: list[Row], rows: list[Row], width: int, path: Path) -> list[str]:
    """np.savetxt writes its header as a comment, and R's write.table has no cell above the names of the rows."""
    if not titles:
        return []
    last, names = titles[-1], _names(titles[-1])
    if last.cells[0].startswith("#"):
        return names if len(names) == width and not any(map(is_number, names)) else []
    if len(names) != width - 1 or len(names) < 2 or not all(names):
        return []
    first = [cells[0] for _, cells in rows]
    if len(set(first)) < len(first) or any(is_number(cell) and not is_whole(cell) for cell in first):
        raise ValueError(f"expected {width} names in line {last.line} of {path}, got {len(names)}; add one, or drop it")
    return ["", *names]


def _plain(cell: str) -> str:
    return cell.strip().casefold()


def _names(row: Row) -> list[str]:
    first, *others = map(_plain, row.cells)
    return [first.lstrip("# "), *others]


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _columns(rows: list[Row], width: int) -> list[tuple[str, ...]]:
    return list(zip(*(_padded(cells, width) for _, cells in rows), strict=True))


def _commonest(values: Iterable[int]) -> tuple[int, int]:
    """(value, count), and the largest value in a tie."""
    return max(Counter(values).items(), key=lambda pair: pair[::-1], default=(0, 0))
