import csv
from pathlib import Path

import pytest

import attacks
import minigrad
from experiments.cli import main
from minigrad import models

pytestmark = pytest.mark.host_only

RESULTS = Path(__file__).parents[2] / "results"


def test_the_committed_results_open_and_give_the_manuals_figure(tmp_path, capsys):
    assert main(["report", str(RESULTS / "collapse.jsonl"), "--output", str(tmp_path)]) == 0
    assert "180 of 180" in capsys.readouterr().out
    wanted = {"optimizer": "extra-sgd", "extrapolate": "previous-gradient", "lr": "0.01", "epoch": "4"}
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        scores = [float(row["pgd"]) for row in csv.DictReader(file) if wanted.items() <= row.items()]
    assert sum(scores) / 5 == pytest.approx(0.760, abs=5e-4)


def test_the_record_model_withstands_more_than_the_thesis_best(digits):
    model, (x, y) = models.pretrained("mnist-record"), (array[:300] for array in digits.test)
    assert minigrad.accuracy(model, attacks.pgd(model, x, y, 0.3, 40, 0.01, rng=0), y) >= 0.96
