"""`python -m theory`, and the pages that list what it checks."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import optim
from theory import __main__ as command
from theory.claims import CLAIMS, ERRATA

ROOT = Path(__file__).parents[2]


def test_all_claims_hold_as_json():
    run = subprocess.run([sys.executable, "-m", "theory", "--json"], cwd=ROOT, capture_output=True, check=True)
    assert {entry["name"]: entry["holds"] for entry in json.loads(run.stdout)["claims"]} == dict.fromkeys(CLAIMS, True)


def test_the_table_has_a_row_for_each_name(capsys):
    assert command.main(["gda", "lem525"]) == 0
    assert [re.split(r"  +", line) for line in capsys.readouterr().out.splitlines()] == [
        ["claim", "place", "predicted", "measured", "verdict"],
        ["gda", "thesis 4.3.1", "1.00499", "1.00499", "holds"],
        ["lem525", "thesis Lem 5.2.5", "<= 0.302832", "0.21", "holds"],
        ["2 of 2 hold"],
    ]


def test_errata_show_the_printed_value(capsys, monkeypatch):
    monkeypatch.setattr(command, "ERRATA", {"E18": ERRATA["E18"]})
    assert command.main(["--errata"]) == 0
    assert re.search(r"printed .*\nE18 .* 1.27823 +0.994936 +0.994936 +holds\n1 of 1", capsys.readouterr().out)


@pytest.mark.parametrize("broken", [lambda w, g: 2 * g, lambda w, g: g * float("nan")], ids=["wrong", "raising"])
def test_a_failure_is_reported_and_the_rest_still_run(capsys, monkeypatch, broken):
    monkeypatch.setattr(optim.SGD, "direction", lambda self, w, g, memory: (broken(w, g), memory))
    assert command.main(["gda", "huber"]) == 1
    assert re.search(r"gda .* FAILS: .*\nhuber .* holds\n1 of 2 hold", capsys.readouterr().out)
    assert command.main(["gda", "thm711", "huber", "--json"]) == 1
    assert [entry["holds"] for entry in json.loads(capsys.readouterr().out)["claims"]] == [False, False, True]


def test_an_unknown_name_gets_a_suggestion(capsys):
    with pytest.raises(SystemExit, match="2"):
        command.main(["hubert"])
    assert "got 'hubert'; try huber" in capsys.readouterr().err


@pytest.mark.parametrize(("page", "registry"), [("claims.md", CLAIMS), ("errata.md", ERRATA)], ids=["claims", "errata"])
def test_the_page_lists_the_registry(page, registry):
    rows = [line for line in (ROOT / "docs" / page).read_text(encoding="utf-8").splitlines() if line.startswith("| `")]
    statements = (claim.statement.replace("|", r"\|") for claim in registry.values())
    assert rows == [
        f"| `{c.name}` | {c.place} | {text} |" for c, text in zip(registry.values(), statements, strict=True)
    ]
