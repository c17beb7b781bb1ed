import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import defenses
import minigrad
import optim
from minigrad import models, nn


@pytest.mark.parametrize(("progress", "eps", "kappa"), [(0, 0, 1), (0.125, 0.025, 0.8), (0.5, 0.2, 0.2), (1, 0.2, 0.2)])
def test_the_loss_of_a_linear_model_is_its_exact_worst_case(progress, eps, kappa):
    model, x, y = nn.Linear(3, 2, rng=0).astype(float), np.array([[0.3, 0.5, 0.6]]), np.array([0])
    corner = x + eps * minigrad.to_numpy(np.sign(model.weight[1] - model.weight[0]))
    expected = -np.log(softmax(model(np.vstack([x, corner])), 1)[:, 0]) @ [kappa, 1 - kappa]
    objective = defenses.IntervalBounds(0.2, ramp=0.5, final_kappa=0.2)
    assert_allclose(objective(model, defenses.Batch(x, y, (0, 1), progress, None))[0], expected)


def test_its_gradient():
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 3)).initialize(0)
    batch = defenses.Batch(np.random.default_rng(0).random((2, 1, 3, 3)), np.array([0, 2]), (0, 1), 0.3, None)
    assert (
        minigrad.check_grad(lambda w: defenses.IntervalBounds(0.1)(model.bind(w), batch)[0], model.parameters()) < 1e-5
    )


@pytest.mark.long
def test_training_makes_a_network_certifiable(digits):
    shares = []
    for objective in (defenses.ordinary, defenses.IntervalBounds(0.11)):
        model = models.small_cnn(width=8, rng=0)
        defenses.train(
            model, *digits.train, optim.Adam(optim.one_cycle(0.015, 300)), objective, epochs=3, progress=False
        )
        shares.append(defenses.certify(model, digits.test.x[:200], digits.test.y[:200], 0.1, "ibp").mean())
    assert shares[0] < 0.05 and shares[1] > 0.6
