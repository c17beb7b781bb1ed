"""`python -m theory`: check the claims, print what was predicted and what was measured, and fail if one fails."""

import argparse
import difflib
import json
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from theory.claims import CLAIMS, ERRATA, Claim, Comparison


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m theory", description="Check the papers' claims.")
    parser.add_argument("names", nargs="*", help="claims such as nq-la, or errata such as E18; all claims by default")
    parser.add_argument("--errata", action="store_true", help="run the counterexamples to the papers' errors instead")
    parser.add_argument("--json", action="store_true", help='print one object, {"claims": [...]}')
    options = parser.parse_args(arguments)

    known = CLAIMS | ERRATA
    for name in options.names:
        if name not in known:
            similar = difflib.get_close_matches(name, known) or known
            parser.error(f"expected the name of a claim or an erratum, got {name!r}; try {', '.join(similar)}")
    reports = [report(known[name]) for name in options.names or (ERRATA if options.errata else CLAIMS)]
    print(json.dumps({"claims": reports}, allow_nan=False) if options.json else table(reports))
    return 0 if all(entry["holds"] for entry in reports) else 1


def report(claim: Claim) -> dict[str, Any]:
    """A claim's verdict, with all its comparisons. The first one that fails leads, or else the first."""
    entry = {"name": claim.name, "place": claim.place, "statement": claim.statement}
    try:
        comparisons = [_as_json(comparison) for comparison in claim.check()]
    except (ValueError, ArithmeticError) as error:  # a broken optimizer may diverge, which must not hide the rest
        failure = {"what": str(error), "printed": None, "relation": "", "predicted": None, "measured": None}
        return entry | failure | {"holds": False, "comparisons": []}
    return entry | min(comparisons, key=lambda comparison: comparison["holds"]) | {"comparisons": comparisons}


def table(reports: list[dict[str, Any]]) -> str:
    has_errata = any(entry["printed"] is not None for entry in reports)
    numbers = ["printed", "predicted", "measured"] if has_errata else ["predicted", "measured"]
    rows = [["claim", "place", *numbers, "verdict"]]
    for entry in reports:
        cells = {column: _as_text(entry[column]) for column in numbers}
        cells["predicted"] = f"{entry['relation']} {cells['predicted']}".removeprefix("= ")
        verdict = "holds" if entry["holds"] else f"FAILS: {entry['what']}"
        rows.append([entry["name"], entry["place"], *cells.values(), verdict])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, f"{sum(entry['holds'] for entry in reports)} of {len(reports)} hold"])


def _as_json(comparison: Comparison) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        numbers = np.asarray(value, float)
        return None if value is None else np.where(np.isfinite(numbers), numbers, None).tolist()  # type: ignore[call-overload]

    numbers = {name: plain(getattr(comparison, name)) for name in ("printed", "predicted", "measured")}
    return {"what": comparison.what, "relation": comparison.relation, **numbers, "holds": comparison.holds}


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    return "-" if value is None else f"{round(value, 12) + 0:.6g}"  # rounding noise prints as 0


if __name__ == "__main__":
    sys.exit(main())
