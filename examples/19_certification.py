"""How robust is a network really, and how near do proofs and attacks come to the truth?

A certificate gives a distance within which no attack can succeed, and an attack one at which it does. The true
distance lies between. For a tiny network on digits shrunk to 7×7 we can compute it, and so measure both.
"""

# %% A tiny network, trained against PGD
import numpy as np
from matplotlib.figure import Figure

import attacks
import defenses
import minigrad
import optim
from defenses import certificates
from experiments.figures import BLUE, GREEN, GREY, ORANGE, RED, save_figure
from experiments.sizes import size

train, test = minigrad.data.mnist()
shrink = minigrad.nn.AvgPool2d(4)
model = minigrad.models.mlp(input_shape=(1, 7, 7), hidden=(16, 16), rng=0)
objective = defenses.Adversarial(eps=0.04, steps=3)
defenses.train(model, shrink(train.x), train.y, optim.Adam(0.01), objective, epochs=size(10, 2), seed=0, progress=False)
x, y = shrink(test.x[: size(30, 2)]), test.y[: size(30, 2)]

# %% For each digit, the largest change of every pixel that is proved safe, and the least that fools the network
# Lipschitz: the product of the layers' norms limits how fast the right class can lose its lead.
# Interval bound propagation (IBP): carry a lowest and a highest value of each neuron through the layers.
# CROWN: enclose each ReLU between two lines, and substitute back to the pixels. Terms can then cancel, unlike in IBP.
# Mixed-integer linear program (MILP): a variable of 0 or 1 says whether each ReLU is on, and a solver searches their
# settings for the nearest wrong answer. That is exact, but can take time exponential in the number of ReLUs.
proved = {method: certificates.certified_radius(model, x, y, method) for method in ("lipschitz", "ibp", "crown")}
exact = certificates.minimal_distortion(model, x, y, time_limit=10)
found = attacks.carlini_wagner(model, x, y, norm="inf")
attacked = np.where(minigrad.predict(model, found) != y, np.abs(found - x).max((1, 2, 3)), np.inf)

curves = {
    "certified by Lipschitz": (proved["lipschitz"], GREY, ":"),
    "certified by IBP": (proved["ibp"], GREEN, "-."),
    "certified by CROWN": (proved["crown"], BLUE, "--"),
    "exact (MILP)": (exact.lower, "black", "-"),
    "attacked by Carlini–Wagner": (attacked, RED, (0, (4, 1, 1, 1, 1, 1))),
}
solved = exact.finished & (exact.upper > 0)
print(f"Of {len(x)} digits, {(exact.upper > 0).sum()} are classified rightly, and {solved.sum()} of those were solved.")
print(f"{'':28}{'accuracy at ε 0.06':>20}{'mean distance':>15}")
for name, (distances, _, _) in curves.items():
    print(f"{name:28}{np.mean(distances > 0.06):20.1%}{distances[solved].mean():15.4f}")

# %% How near is the attack? For another small network the thesis (§2.2.5) cites 11.6%, from Carlini et al. 2017
gaps = 1 - exact.upper[solved] / attacked[solved]
print(f"The true minimum lies {gaps.mean():.1%} below Carlini–Wagner's distance on average, {gaps.max():.1%} at most.")

# %% Accuracy against ε: certified ≤ exact ≤ attacked
figure = Figure(figsize=(7, 4.2), layout="constrained")
axes, budgets = figure.subplots(), np.linspace(0, 1.1 * attacked[solved].max(), 400)


def accuracy(distances):
    return 100 * (distances[:, None] > budgets).mean(0)


for name, (distances, colour, dashes) in curves.items():
    axes.plot(budgets, accuracy(distances), color=colour, linestyle=dashes, label=name)
if not exact.finished.all():
    axes.fill_between(budgets, accuracy(exact.lower), accuracy(exact.upper), color=ORANGE, label="MILP out of time")
axes.set(xlabel="ε, the largest change of a pixel", ylabel=f"accuracy on {len(x)} test digits (%)")
axes.set(title="Proofs bound the true robustness from below, and attacks from above", xlim=(0, budgets[-1]))
axes.legend()
save_figure(figure, "figures/certification.png")

# %% A network of real size is too much for the solver. But training on IBP's own bound makes that bound useful.
digits, labels = (array[: size(200, 20)] for array in test)
print(f"\nProved safe by IBP at ε 0.3, of {len(digits)} whole digits. No proof does not mean that there is an attack.")
for name, training in {"mnist-robust": "against PGD", "mnist-certified": "on IBP's bound"}.items():
    safe = defenses.certify(minigrad.models.pretrained(name), digits, labels, eps=0.3, method="ibp")
    print(f"{f'{name}, trained {training}':44}{safe.mean():7.1%}")

# %% Things to try
# - Train with defenses.ordinary. Which moves more: the truth, or the gap between it and CROWN?
# - Use hidden=(16, 16, 16, 16). What does depth do to IBP, and to the solver's time?
# - Attack with attacks.fmn or attacks.deepfool (norm="inf"). Which comes nearest to the minimum?
