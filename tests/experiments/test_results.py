import csv
import statistics
from pathlib import Path

import pytest

import attacks
import minigrad
from experiments.cli import main
from minigrad import models

pytestmark = pytest.mark.host_only

RESULTS = Path(__file__).parents[2] / "results"


@pytest.mark.parametrize(
    ("study", "runs", "wanted", "figure"),
    [
        ("collapse", 180, {"optimizer": "extra-sgd", "extrapolate": "previous-gradient", "lr": "0.01"}, 0.760),
        ("laptop", 620, {"optimizer": "la-adam", "data": "fashion-mnist", "split": "test"}, 0.557),
    ],
)
def test_the_committed_results_open_and_give_the_manuals_figure(tmp_path, capsys, study, runs, wanted, figure):
    assert main(["report", str(RESULTS / f"{study}.jsonl"), "--output", str(tmp_path)]) == 0
    assert f"{runs} of {runs}" in capsys.readouterr().out
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if wanted.items() <= row.items() and row["epoch"] == "4"]
    assert statistics.fmean(float(row["pgd"]) for row in rows) == pytest.approx(figure, abs=5e-4)


def test_the_record_model_withstands_more_than_the_thesis_best(digits):
    model, (x, y) = models.pretrained("mnist-record"), (array[:300] for array in digits.test)
    assert minigrad.accuracy(model, attacks.pgd(model, x, y, 0.3, 40, 0.01, rng=0), y) >= 0.96
