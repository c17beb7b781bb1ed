import numpy as np

import attacks
import defenses
import minigrad
import optim
from minigrad import models, nn


def test_distillation_stops_attacks_through_the_softmax_and_no_others(digits):
    def trained(objective):
        model = models.mlp(hidden=[64, 64], rng=0)
        defenses.train(
            model, *digits.train, optim.Adam(optim.one_cycle(5e-2, 400)), objective, epochs=4, progress=False
        )
        return model

    model = trained(defenses.Distillation(trained(defenses.Ordinary(100)), 100))
    x, y = digits.test.x[:40], digits.test.y[:40]
    gradient = minigrad.grad(lambda x: nn.cross_entropy(model(x), y))(x)
    for historic in ((x + 0.3 * np.sign(gradient)).clip(0, 1), attacks.jsma(model, x, y, on_softmax=True)):
        assert minigrad.accuracy(model, historic, y) > 0.8
    assert minigrad.accuracy(model, attacks.carlini_wagner(model, x, y, search_steps=3, steps=50), y) == 0
    assert attacks.evaluate(model, x, y, eps=0.3).robust_accuracy == 0
