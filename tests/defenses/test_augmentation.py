import numpy as np
import pytest
from numpy.testing import assert_array_equal

import defenses
import optim
from minigrad import models

X = np.random.default_rng(0).uniform(0.1, 1, (300, 2, 4, 5)).astype(np.float32)


def test_each_crop_is_a_window_of_the_padded_image_and_every_window_occurs():
    found = set()
    for image, crop in zip(X, defenses.random_crop(X, 2, np.random.default_rng(0)), strict=True):
        padded = np.zeros((2, 8, 9), np.float32)
        padded[:, 2:6, 2:7] = image
        (place,) = [(i, j) for i in range(5) for j in range(5) if (padded[:, i : i + 4, j : j + 5] == crop).all()]
        found.add(place)
    assert len(found) == 25


def test_half_are_mirrored_left_to_right():
    flipped = defenses.random_flip(X, np.random.default_rng(0))
    same = (flipped == X).all((1, 2, 3))
    assert_array_equal(flipped[~same], np.flip(X[~same], 3))
    assert 0.4 < same.mean() < 0.6


def test_the_objective_gets_the_augmented_batch_within_its_bounds():
    batch = defenses.Batch(X, np.zeros(300, int), (0.05, 1), 0.5, np.random.default_rng(3))
    _, given = defenses.Augmented(lambda model, batch: (0, batch), crop=1)(None, batch)
    rng = np.random.default_rng(3)
    assert_array_equal(given.x, defenses.random_flip(defenses.random_crop(X, 1, rng), rng).clip(0.05, 1))
    assert (given.x.dtype, given.progress) == (np.float32, 0.5)


def test_a_seed_decides_the_run_and_a_checkpoint_knows_the_crop(tmp_path):
    def run(crop, **settings):
        model, objective = models.mlp(2, input_shape=X.shape[1:], rng=0), defenses.fast_fgsm(0.01)
        y = (X.mean((1, 2, 3)) > 0.55).astype(int)
        defenses.train(model, X, y, optim.SGD(0.01), defenses.Augmented(objective, crop), epochs=1, **settings)
        return model[1].weight

    assert_array_equal(run(1, checkpoint=tmp_path / "run"), run(1))
    assert (run(1) != run(2)).any()
    with pytest.raises(ValueError, match="differs in objective"):
        run(2, checkpoint=tmp_path / "run")


def test_mistakes():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="expected images"):
        defenses.random_flip(np.zeros((3, 4)), rng)
    with pytest.raises(ValueError, match="fewer pixels"):
        defenses.random_crop(X, 32, rng)
    with pytest.raises(TypeError, match="objective"):
        defenses.Augmented(defenses.Adversarial)
