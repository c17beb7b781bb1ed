"""Each lesson runs in an empty folder, prints the result that it teaches, and saves its figure.

They run at their reduced size, unless MINIGRAD_REDUCED=0 asks for the full one.
"""

import os
import re
import runpy
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

from experiments.sizes import size
from minigrad import hub

EXAMPLES = Path(__file__).parent.parent / "examples"
LESSONS = {path.stem.lstrip("0123456789_"): path for path in sorted(EXAMPLES.glob("*.py"))}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a lesson, and return a function that gives the decimal numbers on the line with this beginning."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINIGRAD_REDUCED", os.environ.get("MINIGRAD_REDUCED", "1"))

    def run_lesson(name, pattern=r"-?\d+\.\d+"):
        monkeypatch.setattr(sys, "argv", [str(LESSONS[name])])
        runpy.run_path(str(LESSONS[name]), run_name="__main__")
        assert imread(tmp_path / "figures" / f"{name}.png").std() > 0.05
        lines = capsys.readouterr().out.splitlines()
        return lambda start: [
            float(number)
            for line in lines
            if line.startswith(start)
            for number in re.findall(pattern, line[len(start) :])
        ]

    return run_lesson


@pytest.mark.parametrize("script", LESSONS.values(), ids=lambda path: path.stem)
def test_a_lesson_opens_with_its_question_and_ends_with_things_to_try(script):
    source = script.read_text(encoding="utf-8")
    assert re.match(r'""".*\?\n', source)
    last_cell = source.split("# %% ")[-1]
    assert last_cell.startswith("Things to try") and last_cell.count("\n# - ") in (2, 3)


def test_the_gallery_has_each_lesson_in_order_with_its_question_and_picture():
    gallery = (EXAMPLES / "README.md").read_text(encoding="utf-8")
    rows = [line for line in gallery.splitlines() if line.startswith("| ![")]
    for number, (row, (name, script)) in enumerate(zip(rows, LESSONS.items(), strict=True), 1):
        question = script.read_text(encoding="utf-8").splitlines()[0].strip('"')
        assert f"(gallery/{name}.webp)" in row and f"({number:02}_{name}.py)" in row and question in row


@pytest.mark.long
def test_only_the_robust_network_withstands_the_attack(run):
    numbers = run("quickstart")
    (clean, attacked), (robust_clean, robust_attacked) = numbers("ordinary"), numbers("robust")
    assert min(clean, robust_clean) > size(95, 80)
    assert attacked < 5 and robust_attacked > size(80, 20)


def test_three_ways_give_one_gradient(run):
    numbers = run("autograd_from_nothing")
    assert numbers("∂L/∂w by") == pytest.approx([2.6367625534] * 3)
    assert numbers("sloppy_softplus is caught")


def test_larger_tiles_take_fewer_products_and_lose_digits(run):
    numbers = run("fast_convolution", r"\d+\.\d*(?:e-\d+)?")
    assert numbers("As A·") == numbers("By the definition") == [9, 18]
    (few, small_error), (fewer, error) = numbers("2×2"), numbers("6×6")
    assert (few, fewer) == (4, 1.78)
    assert small_error < error < 1e-4
    assert numbers("32 to 32")[-1] < 1e-4


@pytest.mark.long
def test_two_levels_turn_a_photograph_into_a_toaster(run):
    in_cache = pytest.importorskip("huggingface_hub").try_to_load_from_cache
    for repository, file, commit in (hub.WEIGHTS, hub.CLASS_NAMES):
        if not isinstance(in_cache(repository, file, revision=commit), str):
            pytest.skip("the ImageNet model is not in the cache; `make imagenet-model` downloads it")
    numbers = run("photograph")
    assert numbers("attacked    toaster")[0] > 50
    assert numbers("largest change") == [2]


def test_small_changes_add_up_as_in_a_linear_model(run):
    numbers = run("linearity")
    assert numbers("FGSM")[0] > 90 and numbers("random")[0] < 10
    assert numbers("Growth for FGSM")[0] == pytest.approx(1, abs=0.1)
    assert numbers("Growth for random")[0] == pytest.approx(0.5, abs=0.15)
    right_half, left_half = numbers("Wrong answers")
    assert right_half > 40 and left_half < 2


def test_redrawn_digits_teach_the_real_labels(run):
    numbers = run("features")
    for name in ("robust", "non-robust"):
        before, after = numbers(f"The {name} set")
        assert after < before / 3
        assert numbers(f"ordinary training, {name} set")[0] > size(90, 50)
    assert numbers("adversarial training")[-1] > numbers("ordinary training, real")[-1]


def test_attacks_transfer_better_than_noise(run):
    pytest.importorskip("sklearn")
    numbers = run("transferability")
    for name in ("CNN", "MLP", "logistic", "SVM", "kNN"):
        _, *transfers = numbers(name)
        assert all(transfer > noise for transfer, noise in zip(transfers, numbers("noise"), strict=True))
    assert numbers("tree")[0] > 80


def test_the_boundary_is_nearest_in_the_adversarial_direction(run):
    numbers = run("subspace_and_boundaries")
    assert numbers("orthogonal directions")[0] > numbers("of which transfer")[0] > 1
    share, ours = numbers("share that transfers")[0], numbers("of which transfer")[0]
    assert share == pytest.approx(100 * ours / numbers("orthogonal directions")[0], abs=0.1)
    assert share < 40 and numbers("No direction transfers")[0] > 50 and numbers("The median digit")[1] == 0
    assert numbers("mixtures that fool the source")[0] > 90
    assert numbers("adversarial")[0] < numbers("legitimate")[0] < numbers("random")[0]


def test_training_trades_mean_margin_for_minimum_margin(run):
    numbers = run("margins_in_training")
    for name in ("logistic regression", "network"):
        (early_minimum, early_mean), (minimum, mean) = numbers(f"{name}, best mean"), numbers(f"{name}, at the end")
        assert minimum > early_minimum and mean < early_mean


def test_adversarial_training_moves_the_boundary_out_of_reach(run):
    numbers = run("boundary_in_2d")
    clean, *attacked = numbers("trained with ε = 0.0")
    assert clean == 100 and max(attacked) < 70
    assert min(numbers("trained with ε = 0.3")) > 95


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
    measured, bounds = numbers("Not convex")[::2], numbers("Not convex")[1::2]
    assert measured[2] < measured[1] < measured[0]
    assert all(bound / 10 < value < bound for value, bound in zip(measured, bounds, strict=True))


@pytest.mark.host_only
def test_the_sweep_chooses_the_rate_that_learns(run):
    numbers = run("lookahead_in_training", r"γ (\d[\d.e-]*)")
    for name in ("Adam", "LA-Adam"):
        in_grid, in_finals = numbers(name)
        assert in_grid == in_finals >= 0.003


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
    assert numbers("the best line") + numbers("logistic regression") == [100, 50]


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


@pytest.mark.long
def test_the_minimising_attacks_are_the_nearest_in_their_own_norm(run):
    numbers = run("attack_gallery")
    (one_step, reach), (many_steps, same_reach) = numbers("Our FGSM"), numbers("Our PGD")
    assert 0 < one_step <= many_steps and many_steps > 90 and reach == same_reach == 0.2
    assert numbers("FMN ℓ∞")[0] < numbers("PGD ℓ∞")[0] == 0.2
    assert numbers("C&W ℓ2")[1] < numbers("DeepFool ℓ2")[1] < numbers("HopSkipJump ℓ2")[1]


def test_queries_buy_success(run):
    shares = run("black_box", r"(\d+)%")
    for name in ("Square", "HopSkipJump", "Substitute"):
        assert shares(name)[0] < shares(name)[-1]
    assert shares("Square")[-1] > size(90, 60)


@pytest.mark.long
def test_disguises_fool_only_the_textbook_attack(run):
    shares = run("honest_evaluation", r"(\d+)%")
    for name in ("logits", "cold softmax", "inputs in 3 bits"):
        textbook, evaluate = shares(name)
        assert textbook > 70 and evaluate == 0


@pytest.mark.long
def test_distillation_and_squeezing_fail(run):
    numbers = run("defenses_that_fail")
    assert numbers("attacks.evaluate") == [0, 0]
    assert numbers("distilled: ")[-1] > size(90, 60)


@pytest.mark.long
def test_capacity_decides_how_robust_a_network_gets(run):
    results = run("adversarial_training")("ε ramps up")
    assert results[1] < 20 and results[-2] > size(70, 30)


@pytest.mark.long
def test_certified_exact_and_attacked_are_in_order(run):
    numbers = run("certification")
    assert 0 <= numbers("The true minimum")[0] < 20
    assert numbers("mnist-robust")[0] < 10 and numbers("mnist-certified")[0] > 70
