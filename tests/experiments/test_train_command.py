import json
import subprocess
import sys
import time

import pytest

import minigrad
from experiments.cli import main

QUICK = ["train", "--model", "mlp", "--attack", "fgsm", "--eps", "0.05", "--json"]


def test_it_trains_saves_and_reports(tmp_path, capsys, monkeypatch, digits):
    monkeypatch.chdir(tmp_path)
    assert main([*QUICK, "--epochs", "1", "--optimizer", "LA_SGD", "--lr", "0.2"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert minigrad.accuracy(minigrad.load(result["output"]), *digits.test) == result["clean_accuracy"]
    assert 0.3 < result["robust_accuracy"] < result["clean_accuracy"]


@pytest.mark.host_only
def test_a_killed_run_resumes_to_the_same_file(tmp_path):
    arguments = [*QUICK, "--epochs", "3", "--output"]
    script = "from experiments.cli import main; main()"
    checkpoint = tmp_path / "killed.safetensors.checkpoint"
    with subprocess.Popen([sys.executable, "-c", script, *arguments, tmp_path / "killed.safetensors"]) as process:
        while not (checkpoint.exists() and minigrad.files.read_trees(checkpoint, "checkpoint")["history"]):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    for name in ("killed", "whole"):
        assert main([*arguments, str(tmp_path / f"{name}.safetensors")]) == 0
    assert (tmp_path / "killed.safetensors").read_bytes() == (tmp_path / "whole.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--eps", "-1"], "got -1.0"),
        (["--epochs", "0"], "epochs"),
        (["--data", "nowhere"], "nowhere"),
        (["--device", "tpu"], "got 'tpu'"),
        (["--output", "precious.txt"], "precious.txt exists"),
    ],
)
def test_mistakes_get_one_line_and_destroy_nothing(tmp_path, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "precious.txt").write_text("mine")
    assert main(["train", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_checkpoint_is_no_licence_to_overwrite(tmp_path):
    arguments = [*QUICK, "--epochs", "1", "--output", str(path := tmp_path / "model.safetensors")]
    assert main(arguments) == main(arguments) == 0
    path.write_text("mine")
    assert main(arguments) == 1 and path.read_text() == "mine"
