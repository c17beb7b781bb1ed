import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import minigrad
from experiments import networks
from experiments.cli import main
from experiments.options import at_most, budget, budget_text, usual_budget
from experiments.provenance import Provenance, share_seen, smallest_fingerprints
from minigrad.data import Split

QUICK = "--attack none --epochs 6 --batch-size 10"
OWN = """
from minigrad import nn

class Net(nn.Module):
    def __init__(self, classes, rng):
        self.head = nn.Linear(3, classes, rng=rng)

    def forward(self, x):
        return self.head(x.mean((2, 3)))

def chain(): return nn.Sequential(nn.GlobalAvgPool2d(), nn.Linear(3, 2, rng=0))
def needy(depth): ...
def nothing(): ...
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, and give its output; or, if it is to fail, its message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line, fails=False):
        status, printed = main(shlex.split(line)), capsys.readouterr()
        assert status == fails, printed.err
        return printed.err if fails else json.loads(printed.out) if "--json" in line else printed.out

    yield run
    sys.modules.pop("own_net", None)


def paint(folder, colours, count=20, seed=0):
    rng = np.random.default_rng(seed)
    for colour in colours:
        Path(folder, colour).mkdir(parents=True)
        for i in range(count):
            pixels = np.asarray(Image.new("RGB", (17, 13), colour)) // 2 + rng.integers(99, size=(13, 17, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, colour, f"{i}.png"))


def write_table(name, order):
    values = np.random.default_rng(0).normal([1000, -3], [50, 1], (200, 2))[order]
    Path(name).write_text("kind,mass,charge\n" + "".join(f"{'ab'[int(q > -3)]},{m},{q}\n" for m, q in values))


def hinted(text):
    return text.rpartition(": minigrad ")[2].strip()


@pytest.mark.long
def test_colour_images_of_an_odd_size_need_no_options_and_the_hint_works(command):
    paint("my photos", ["blue", "lime", "red"])
    text = command(f"train --data 'my photos' {QUICK} --crop 1 --flip --validation 0.2 --count 4 --output 'a b/'")
    report = command(hinted(text) + " --json")
    assert (report["inputs"], report["eps"], report["clean_accuracy"]) == (4, 8 / 255, 1)


def test_classes_are_matched_by_name(command):
    paint("all", ["blue", "lime", "red"])
    command(f"train --data all {QUICK} --output m.safetensors")
    paint("some", ["lime", "red"], count=5, seed=1)
    report = command("evaluate m.safetensors --data some --all --eps 0 --json")
    assert (report["inputs"], report["clean_accuracy"]) == (10, 1)
    shutil.move("some/red", "some/pink")
    assert "got pink" in command("evaluate m.safetensors --data some", fails=True)
    assert "was trained on" in command("evaluate m.safetensors --all", fails=True)


def test_a_table_needs_eps_and_is_never_scored_on_training_rows(command):
    write_table("t.csv", slice(None))
    assert "expected --eps" in command("train --data t.csv --label kind", fails=True)
    trained = command("train --data t.csv --label kind --eps 0.1 --batch-size 20 --seed 5 --validation 0.1 --json")
    assert trained["clean_accuracy"] > 0.85 and trained["history"][-1]["validation_accuracy"] > 0.8
    report = command(f"evaluate {trained['output']} --seed 9 --certify --json")
    assert report["clean_accuracy"] == trained["clean_accuracy"]
    assert 0.5 < report["certified_accuracy"] <= report["robust_accuracy"] <= trained["robust_accuracy"]
    assert command(f"evaluate {trained['output']} --eps 5 --json")["robust_accuracy"] == 0
    write_table("t.csv", np.random.default_rng(1).permutation(200))
    assert "was trained on" in command(f"evaluate {trained['output']}", fails=True)
    assert "was trained on" in command(f"train --data t.csv --label kind --eps 1 --start {trained['output']}", True)


def test_a_pretrained_model_is_not_scored_on_its_training_digits(command):
    assert "training digits" in command("evaluate mnist-robust --all", fails=True)


@pytest.mark.parametrize("model", ["own_net:Net", "own_net.py:Net"])
def test_an_own_model(command, model):
    paint("photos", ["blue", "red"])
    Path("own_net.py").write_text(OWN)
    line = f"train --data photos --model {model} {QUICK} --lr 0.3 --output m.safetensors"
    assert command(line) == (text := command(line))
    assert command(hinted(text) + " --eps 0 --json")["clean_accuracy"] == 1
    assert f"--model {model}" in command("evaluate m.safetensors", fails=True)
    assert "expected --model" in command("train --data photos --start m.safetensors", fails=True)
    command(f"train --data photos --start m.safetensors --model {model} {QUICK}")


def test_weights_from_elsewhere(command):
    paint("photos", ["blue", "red"], count=5)
    model = minigrad.models.resnet18(2, stem="imagenet", normalize=(0.5, 0.1), rng=0)
    safetensors.numpy.save_file(model.state_dict(), "w.safetensors")
    data, line = minigrad.data.load("photos"), "evaluate ResNet-18 --weights w.safetensors --data photos --eps 0"
    built = networks.build("resnet18", data.test.x, 2, weights="w.safetensors", mean=[0.5], std=[0.1])
    np.testing.assert_array_equal(minigrad.logits(built, data.test.x), minigrad.logits(model, data.test.x))
    assert command(line + " --mean 0.5 --std 0.1 --json")["clean_accuracy"] == minigrad.accuracy(model, *data.test)
    paint("photos", ["lime"], count=5)
    assert "the model's 2 classes" in command(line, fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model own_net:needy", "depth"),
        ("--model own_net:nothing", "got NoneType"),
        ("--model own_net:absent", "absent"),
        ("--model absent:Net", "expected to import absent"),
        ("--model absent.py:Net", "expected a Python file"),
        ("--model json.py:Net", "rename the file"),
        ("--model vgg", "module:function"),
        ("--model thesis-cnn", "use another model"),
        ("--stem cifar", "only with the model resnet18"),
        ("--model resnet18 --mean 0.5", "both mean and std"),
        ("--limit 0", "limit"),
        ("--eps 8", "got 8.0"),
    ],
)
def test_mistakes(command, arguments, message):
    paint("photos", ["blue", "red"], count=5)
    for name in ("own_net.py", "json.py"):
        Path(name).write_text(OWN)
    assert message in command(f"train --data photos {arguments}", fails=True)


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 12, 45), (4, 97, 64), (1, 8, 8), (7,), (2, 30)])
def test_the_default_model_fits_any_shape(shape):
    x = np.random.default_rng(0).random((2, *shape), np.float32)
    assert minigrad.logits(networks.build(networks.default_model(shape), x, 5), x).shape == (2, 5)


def test_only_ink_on_paper_gets_the_large_budget(digits):
    assert usual_budget(digits, "inf") == 0.3
    digits = minigrad.data.mnist()
    digits.train.x[:] = digits.train.x / 2 + 0.3
    assert usual_budget(digits, "inf") == 0.1
    assert [budget_text(budget(text)) for text in ("8/255", "0.3", "0.2")] == ["8/255", "0.3", "0.2"]


def test_a_few_of_sorted_inputs_are_not_all_of_one_class():
    y = np.repeat(np.arange(4), 50)
    assert set(at_most(20, Split(y[:, None], y), "limit", mixed=True).y) == {0, 1, 2, 3}


def test_the_fingerprints_of_large_data_estimate_the_overlap():
    x = np.arange(30_000.0)[:, None]
    seen = smallest_fingerprints(x[:20_000])
    assert share_seen(x[20_000:], seen) == 0
    assert share_seen(x[17_000:27_000], seen) == pytest.approx(0.3, abs=0.05)


def test_columns_are_matched_by_name(command):
    write_table("t.csv", slice(None))
    trained = command("train --data t.csv --eps 0.1 --batch-size 20 --output m.safetensors --json")
    rows = [line.split(",") for line in Path("t.csv").read_text().splitlines()]
    Path("swapped.csv").write_text("".join(f"{kind},{charge},{mass}\n" for kind, mass, charge in rows))
    report = command("evaluate m.safetensors --data swapped.csv --eps 0 --json")
    assert report["clean_accuracy"] == trained["clean_accuracy"] > 0.85
    command("train --data swapped.csv --eps 0.1 --epochs 3 --start m.safetensors --output n.safetensors")
    assert Provenance.read("n.safetensors").features == ["mass", "charge"]
    Path("t.csv").write_text(Path("t.csv").read_text().replace("mass", "speed"))
    assert "match for mass" in command("evaluate m.safetensors", fails=True)


def test_weights_for_other_classes_get_a_new_head(tmp_path, capsys):
    state, path = minigrad.models.resnet18(7, stem="imagenet", rng=1).state_dict(), str(tmp_path / "w.safetensors")
    safetensors.numpy.save_file(state, path)
    x = np.zeros((1, 3, 16, 16), np.float32)
    with pytest.warns(UserWarning, match="--mean and --std"):
        model = networks.build("resnet18", x, 2, weights=path)
    assert minigrad.logits(model, x).shape == (1, 2) and "a new one for 2" in capsys.readouterr().err
    assert all(np.array_equal(model.state_dict()[key], state[key]) for key in state if not key.startswith("fc."))
    minigrad.save(model, path)
    assert minigrad.logits(networks.build("resnet18", x, 3, weights=path), x).shape == (1, 3)


def test_a_sequential_gets_its_normalisation_under_the_same_keys(command):
    paint("photos", ["blue", "red"])
    Path("own_net.py").write_text(OWN)
    red_if_above_mean = {"1.weight": np.float32([[0, 0, 0], [1, 0, 0]]), "1.bias": np.zeros(2, np.float32)}
    safetensors.numpy.save_file(red_if_above_mean, "w.safetensors")
    line, scale = "evaluate w.safetensors --model own_net:chain --data photos --eps 0 --json", " --mean 0.5 --std 0.2"
    assert (command(line)["clean_accuracy"], command(line + scale)["clean_accuracy"]) == (0.5, 1)
    text = command(f"train --data photos --model own_net:chain {QUICK} --lr 0.3" + scale)
    assert command(hinted(text) + " --eps 0 --json")["clean_accuracy"] == 1


def test_a_model_that_cannot_be_certified_gets_a_message(command):
    paint("photos", ["blue", "red"])
    Path("own_net.py").write_text(OWN)
    assert "nn.Sequential(conv1=" in command("evaluate own_net:Net --data photos --certify", fails=True)
