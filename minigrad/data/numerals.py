"""The numbers of a table, with a decimal point or a decimal comma. Whether 1,234 is above 1,000 is never guessed."""

import re
from pathlib import Path

_GROUPED = {
    mark: re.compile(rf"\s*[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?\s*") for mark, other in (".,", ",.")
}


def is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return "_" not in cell and any(map(str.isdigit, cell))  # Python also reads "1_2" and "Infinity"


def is_whole(cell: str) -> bool:
    return is_number(cell) and float(cell.replace(",", ".")).is_integer()


class Numerals:
    """Reads rows of cells, and keeps the evidence for each decimal mark until `check`."""

    def __init__(self, path: Path, separator: str, decimal: str | None, columns: list[str | int]) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"expected decimal to be '.' or ',', got {decimal!r}")
        self.path, self.separator, self.decimal, self.columns = path, separator, decimal, columns
        self.seen: dict[str, str] = {}
        self.surely_decimal: set[str] = set()

    def read(self, cells: list[str], line: int) -> list[float]:
        text, plain = "".join(cells), cells
        for mark in ".,":
            if mark not in text or mark == self.decimal or mark in self.surely_decimal:
                continue
            if self.decimal:  # so this mark groups thousands
                plain = [
                    cell.replace(mark, "") if _GROUPED[mark].fullmatch(cell) else cell.replace(mark, "?")
                    for cell in cells
                ]
                continue
            marked = [cell for cell in cells if mark in cell]
            self.seen.setdefault(mark, f"{marked[0]!r} in line {line}")
            if not all(map(_GROUPED[mark].fullmatch, marked)):
                self.surely_decimal.add(mark)
        try:
            if "_" not in text:
                return list(map(float, [cell.replace(",", ".") for cell in plain] if "," in text else plain))
        except ValueError:
            pass
        k = next(k for k, cell in enumerate(plain) if not is_number(cell))
        grouped = any(pattern.fullmatch(cells[k]) for pattern in _GROUPED.values())
        raise ValueError(
            f"expected a number in line {line}, column {self.columns[k]!r} of {self.path}, got {cells[k][:40]!r}; "
            + (_SAY_WHICH if grouped else "fill in missing values, and encode or remove columns of text")
        )

    def check(self) -> None:
        # Semicolons come from countries that write a thousand as 1.000.
        doubtful = self.seen.keys() - self.surely_decimal - (set() if self.separator == ";" else {"."})
        if doubtful or len(self.seen) > 1:
            raise ValueError(
                f"expected one clear decimal mark in {self.path}, got {' and '.join(self.seen.values())}; {_SAY_WHICH}"
            )


_SAY_WHICH = "save it without thousands separators, or pass decimal='.' or decimal=','"
