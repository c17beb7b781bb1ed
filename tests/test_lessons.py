"""Each lesson runs in an empty folder, prints the result that it teaches, and saves its figure."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a lesson, and return a function that gives the decimal numbers on the line with this beginning."""
    monkeypatch.chdir(tmp_path)

    def run_lesson(name, pattern=r"-?\d+\.\d+"):
        (script,) = EXAMPLES.glob(f"??_{name}.py")
        runpy.run_path(str(script), run_name="__main__")
        assert imread(tmp_path / "figures" / f"{name}.png").std() > 0.05
        lines = capsys.readouterr().out.splitlines()
        return lambda start: [
            float(number)
            for line in lines
            if line.startswith(start)
            for number in re.findall(pattern, line[len(start) :])
        ]

    return run_lesson


def test_lookahead_damps_the_swings(run):
    numbers = run("lookahead_path")
    (sgd_loss, sgd_factor), (loss, factor) = numbers("SGD"), numbers("Lookahead")
    assert loss < sgd_loss / 10
    assert factor < sgd_factor == pytest.approx(0.95**0.5, abs=1e-4)


def test_the_race_depends_on_the_curvatures(run):
    numbers = run("noisy_quadratic")
    assert numbers("SGD") == pytest.approx([0.0526, 0.0526], rel=0.05)
    assert numbers("Lookahead") == pytest.approx([0.0233, 0.0233], rel=0.05)
    assert numbers("100 curvatures") == [0.1081, 0.1133]
    lookahead, sgd = numbers("one curvature")
    assert sgd < lookahead


def test_the_radius_tells_which_games_converge(run):
    numbers = run("games")
    assert numbers("GDA")[0] == pytest.approx(1.09**0.5, abs=1e-4)
    assert numbers("GDA")[1] > 10
    assert numbers("alternating GDA") == pytest.approx([1, 2**0.5], rel=0.2)
    for name in ("extragradient", "OGDA", "Lookahead-GDA  "):
        radius, distance = numbers(name)
        assert radius < 1
        assert distance < 0.2


def test_robust_fits_ignore_the_outliers(run):
    numbers = run("robust_statistics")
    assert numbers("least squares")[0] < 0.5
    assert numbers("least absolute") + numbers("Huber") == pytest.approx([1, 1], abs=0.1)
    assert numbers("At ε = 0.1") == pytest.approx([1, 0.14, 0.14], abs=0.05)


def test_descent_trades_mean_margin_for_minimum_margin(run):
    numbers = run("margins")
    minima, means = zip(numbers("best mean"), numbers("descent"), numbers("SVM"), strict=True)
    assert minima[0] < minima[1] < minima[2]
    assert means[0] > means[1] > means[2]
    first, last = numbers("Angle")
    assert last < first / 10


def test_safety_has_a_price(run):
    numbers = run("robust_optimisation")
    values, failures = zip(*map(numbers, ["nominal", "ℓ2 ball of 0.1", "5%, Gaussian", "5%, any law"]), strict=True)
    assert list(values) == sorted(values, reverse=True)
    assert failures == pytest.approx([50, 15.9, 5, 0], abs=0.5)
    assert numbers("Worst risk within W2")[0] < numbers("Worst risk within W1")[0] < numbers("Worst risk within W1")[1]


def test_the_minimising_attacks_are_the_nearest_in_their_own_norm(run):
    numbers = run("attack_gallery")
    assert numbers("FMN ℓ∞")[0] < numbers("PGD ℓ∞")[0] == 0.2
    assert numbers("C&W ℓ2")[1] < numbers("DeepFool ℓ2")[1] < numbers("HopSkipJump ℓ2")[1]


def test_queries_buy_success(run):
    shares = run("black_box", r"(\d+)%")
    for name in ("Square", "HopSkipJump", "Substitute"):
        assert shares(name)[0] < shares(name)[-1]
    assert shares("Square")[-1] > 90


def test_disguises_fool_only_the_textbook_attack(run):
    shares = run("honest_evaluation", r"(\d+)%")
    for name in ("logits", "cold softmax", "inputs in 3 bits"):
        textbook, evaluate = shares(name)
        assert textbook > 70 and evaluate == 0


def test_distillation_and_squeezing_fail(run):
    numbers = run("defenses_that_fail")
    assert numbers("attacks.evaluate") == [0, 0]
    assert numbers("distilled: ")[-1] > 90


def test_capacity_decides_how_robust_a_network_gets(run):
    results = run("adversarial_training")("ε ramps up")
    assert results[1] < 20 and results[-2] > 70


def test_certified_exact_and_attacked_are_in_order(run):
    numbers = run("certification")
    assert 0 <= numbers("The true minimum")[0] < 20
