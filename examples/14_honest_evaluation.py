"""My model withstands an attack. Is it robust, or has the attack failed?

We disguise an ordinary network in four ways that change hardly any of its answers. A textbook attack then calls
some of them robust. `attacks.evaluate` notices each disguise, and gets past it.
"""

# %% Four disguises
import numpy as np
from matplotlib.figure import Figure

import attacks
import minigrad
from experiments.figures import BLUE, ORANGE, save_figure
from experiments.sizes import size
from minigrad import nn

ordinary, robust = (minigrad.models.pretrained(f"mnist-{name}") for name in ("ordinary", "robust"))
x, y = (array[: size(100, 10)] for array in minigrad.data.mnist().test)
EPS, rng = 0.3, np.random.default_rng(0)
disguises = {
    "none": ordinary,
    "logits × 1000": lambda x: 1000 * ordinary(x),
    "cold softmax": lambda x: nn.softmax(100 * ordinary(x)),
    "inputs in 3 bits": lambda x: ordinary(np.round(7 * x) / 7),
    "random noise": lambda x: ordinary(x + 0.3 * rng.standard_normal(x.shape, np.float32)),
}


# %% The textbook attack: follow the sign of cross-entropy's gradient
def textbook_attack(model):
    gradient, point = minigrad.grad(lambda point: nn.cross_entropy(model(point), y)), x
    for _ in range(40):
        point = (point + 0.01 * np.sign(gradient(point))).clip(x - EPS, x + EPS).clip(0, 1)
    return point


claimed, found = {}, {}
for name, model in disguises.items():
    report = attacks.evaluate(model, x, y, EPS)
    claimed[name], found[name] = minigrad.accuracy(model, textbook_attack(model), y), report.robust_accuracy
    print(f"{name:18} textbook attack: {claimed[name]:4.0%}   evaluate: {found[name]:4.0%}")
    for warning in report.warnings:
        print(f"    {warning}")

# %% A network that is robust in earnest still loses a little to stronger attacks, and all of it past its ε
report = attacks.evaluate(robust, x, y, EPS, curve=[0, 0.35, 0.4])
under_pgd = [minigrad.accuracy(robust, attacks.pgd(robust, x, y, eps, 40, 0.01, rng=0), y) for eps in report.curve]
print(f"\nThe robust network has {under_pgd[1]:.0%} under PGD-40. In full:\n\n{report}")

# %% Draw both
figure = Figure(figsize=(11, 4), layout="constrained")
bars, curve = figure.subplots(1, 2, width_ratios=(3, 2))
for shift, shares, colour, label in ((-0.2, claimed, ORANGE, "textbook attack"), (0.2, found, BLUE, "evaluate")):
    drawn = bars.bar(np.arange(len(shares)) + shift, [100 * s for s in shares.values()], 0.4, color=colour, label=label)
    bars.bar_label(drawn, fmt="%.0f")
bars.set(
    xticks=range(len(found)),
    xticklabels=list(found),
    ylabel=f"accuracy at ε = {EPS} (%)",
    ylim=(0, 122),
    title="An ordinary network in disguise",
)
bars.legend(ncols=2, loc="upper left")
curve.plot(list(report.curve), 100 * np.array(under_pgd), "s--", color=ORANGE, label="PGD-40")
curve.plot(list(report.curve), [100 * share for share in report.curve.values()], "o-", color=BLUE, label="evaluate")
curve.set(xlabel="ε", ylabel="accuracy (%)", title="The robust network")
curve.legend()
save_figure(figure, "figures/honest_evaluation.png")

# %% Things to try
# - Invent a disguise of your own, and read what `evaluate` says about it.
# - Attack the 3-bit network yourself, with attacks.pgd and attacks.bpda.
# - Evaluate on 2,000 digits instead of 100. How much narrower is the interval?
