"""Is a model safe if the attacker cannot see inside it?

We hide a network behind a function, and attack it three ways: with its scores, with its labels alone, and
through a substitute that learns from those labels. Secrecy costs the attacker queries, and little else.
"""

# %% The black box takes plain arrays, so it has no gradients
import numpy as np
from matplotlib.figure import Figure

import attacks
import minigrad
from experiments.figures import BLUE, GREEN, GREY, ORANGE, save_figure
from experiments.sizes import size

hidden = minigrad.models.pretrained("mnist-ordinary")
test = minigrad.data.mnist().test
x, y = (array[: size(50, 10)] for array in test)
EPS = 0.2


def scores(batch):
    return hidden(np.asarray(batch))


def labels(batch):
    return scores(batch).argmax(1)


def fooled(adversarial):
    outcome = attacks.measure(labels, x, y, adversarial)
    return np.mean(outcome.success & (outcome.distances <= EPS))


# %% With scores, random search will do. With labels, walk along the decision boundary.
budgets = size([30, 100, 300, 1000, 3000], [10, 1000])
curves = {
    "Square: scores, queries for each digit": [fooled(attacks.square(scores, x, y, EPS, n, rng=0)) for n in budgets],
    "HopSkipJump: labels, queries for each digit": [
        fooled(attacks.hop_skip_jump(labels, x, y, n, norm="inf", rng=0)) for n in budgets
    ],
}

# %% Or pay once: teach a substitute with other digits, and attack that
curves["Substitute: labels, queries in all"] = []
for n in budgets:
    substitute = minigrad.models.small_cnn(width=8, rng=1)
    attacks.train_substitute(labels, substitute, test.x[-n // 2 :], queries=n, steps=size(300, 60), rng=0)
    curves["Substitute: labels, queries in all"].append(fooled(attacks.transfer(substitute, x, y, EPS, rng=0)))

# %% Compare with full access
white_box = fooled(attacks.pgd(hidden, x, y, EPS, rng=0))
print(f"Share of {len(x)} digits fooled within ε = {EPS}; white-box PGD fools {white_box:.0%}")
print(f"{'queries':45}" + "".join(f"{n:7}" for n in budgets))
for name, shares in curves.items():
    print(f"{name:45}" + "".join(f"{share:7.0%}" for share in shares))

figure = Figure(figsize=(7, 4.6), layout="constrained")
axes = figure.subplots()
axes.axhline(100 * white_box, color=GREY, linestyle="--", label="PGD with gradients")
for (name, shares), colour, marker in zip(curves.items(), (BLUE, ORANGE, GREEN), "os^", strict=True):
    axes.semilogx(budgets, 100 * np.array(shares), color=colour, marker=marker, label=name)
axes.set(xlabel="queries", ylabel=f"digits fooled within ℓ∞ distance {EPS} (%)", title="What secrecy buys")
figure.legend(loc="outside lower center", ncols=2, fontsize=9)
save_figure(figure, "figures/black_box.png")

# %% Things to try
# - Hide a scikit-learn random forest instead: pass the estimator itself, and x.reshape(len(x), -1).
# - Use minigrad.models.mlp() as the substitute. Does a different architecture transfer as well?
# - Round the scores to whole numbers. Which attack notices?
