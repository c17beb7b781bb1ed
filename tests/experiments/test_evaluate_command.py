import json

import pytest

import minigrad
from experiments.cli import main


def test_a_file_and_a_name_give_the_same_report(tmp_path, capsys):
    minigrad.save(minigrad.models.pretrained("mnist-ordinary"), path := tmp_path / "model.safetensors")
    assert (
        main(["evaluate", str(path), "--count", "30", "--curve", "0", "--json", "--output", str(tmp_path / "r.json")])
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert result == json.loads((tmp_path / "r.json").read_text())
    assert result["curve"] == [{"eps": 0, "accuracy": result["clean_accuracy"]}, {"eps": 0.3, "accuracy": 0}]
    assert main(["evaluate", "mnist-ordinary", "--count", "30"]) == 0
    assert f"{result['clean_accuracy']:.2%}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "expected one model"),
        (["mnist-robst"], "mnist-robust"),
        (["lost.safetensors"], "found nothing"),
        (["mnist-robust", "--eps", "8"], "in [0, 1]"),
        (["mnist-robust", "--count", "-1"], "count"),
        (["mnist-robust", "--output", "."], "exists"),
    ],
)
def test_mistakes(capsys, arguments, message):
    assert main(["evaluate", *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.long
def test_certify_brackets_the_true_accuracy(capsys):
    arguments = ["evaluate", "mnist-ordinary", "--count", "8", "--eps", "0.03", "--certify"]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert 0 < result["certified_accuracy"] <= result["robust_accuracy"]
    assert main(["evaluate", "mnist-ordinary", "--count", "8", "--certify", "--method", "IBP"]) == 0
    assert "certified 0.00% (ibp) ≤ true ≤ attacked 0.00%" in capsys.readouterr().out
