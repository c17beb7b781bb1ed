"""Is a network's fragility its own fault, or is it learnt from the data?

Ilyas et al. say that data hold features which predict the label, yet flip under a tiny change (the thesis's
§2.3.2). If so, a data set that keeps only what a robust network sees should make even ordinary training robust.
"""

# %% An ordinary and a robust network. As in the paper, the attacker is limited in ℓ2.
import numpy as np
from matplotlib.figure import Figure

import attacks
import defenses
import minigrad
import optim
from experiments.figures import BLUE, ORANGE, RED, save_figure
from experiments.sizes import size

train, test = minigrad.data.mnist()
x, y = (array[: size(3000, 400)] for array in train)


def trained(inputs, objective=defenses.ordinary, seed=0, epochs=10):
    model = minigrad.models.small_cnn(width=8, rng=seed)
    optimizer = optim.Adam(optim.one_cycle(8e-3, defenses.count_steps(len(x), epochs)))
    defenses.train(model, inputs, y, optimizer, objective, epochs=epochs, progress=False)
    return model


ordinary, robust = trained(x), trained(x, defenses.Adversarial(eps=2, steps=3, norm=2))

# %% Redraw each digit, starting from an unrelated one, until a network's last hidden layer hardly tells the two apart
start, redrawn = train.x[-len(x) :], {}
for name, features in (("robust", robust[:-1]), ("non-robust", ordinary[:-1])):
    redrawn[name] = attacks.match_features(features, x, start, steps=size(80, 20))
    before, after = (np.linalg.norm(features(points) - features(x), axis=1).mean() for points in (start, redrawn[name]))
    print(f"The {name} set: the distance between the features fell from {before:.1f} to {after:.1f}")

# %% Train a new network on each set in the ordinary way, and test all four on real digits (Figure 2.6)
setups = {
    "ordinary training, real digits": ordinary,
    "adversarial training, real digits": robust,
    "ordinary training, robust set": trained(redrawn["robust"], seed=1),
    "ordinary training, non-robust set": trained(redrawn["non-robust"], seed=1),
}
x_test, y_test = (array[: size(500, 50)] for array in test)
BUDGETS, accuracy = (0, 1, 1.5), {}
print(f"\n{f'Accuracy on {len(x_test)} digits under PGD-20':36}" + "".join(f"{f'ε = {eps}':>10}" for eps in BUDGETS))
for name, model in setups.items():
    attacked = [attacks.pgd(model, x_test, y_test, eps, 20, norm=2, rng=0) if eps else x_test for eps in BUDGETS]
    accuracy[name] = [100 * minigrad.accuracy(model, points, y_test) for points in attacked]
    print(f"{name:36}" + "".join(f"{share:9.1f}%" for share in accuracy[name]))

baseline, _, on_robust, on_non_robust = (shares[1] for shares in accuracy.values())
print("\nOn CIFAR-10, the robust set gave more robustness than the real data, and the non-robust set less.")
print(f"With one seed, ours change it by {on_robust - baseline:+.1f} and {on_non_robust - baseline:+.1f} points.")
if on_robust <= baseline:
    print(
        "So the paper's main effect does not appear here. Digits may have few non-robust features to remove: ordinary"
    )
    print(f"training already keeps {baseline:.0f}% at ε = {BUDGETS[1]}.")

# %% Draw the data sets, and the comparison
figure = Figure(figsize=(14, 4.6), layout="constrained")
left, right = figure.subfigures(1, 2)
rows = {"real": x, "start": start, "robust": redrawn["robust"], "non-robust": redrawn["non-robust"]}
for row, (name, images) in zip(left.subplots(4, 7, subplot_kw={"xticks": [], "yticks": []}), rows.items(), strict=True):
    row[0].set_ylabel(name)
    for axes, image in zip(row, images, strict=False):
        axes.imshow(image[0], cmap="gray", vmin=0, vmax=1)
left.suptitle("Each start is redrawn to have the real digit's features, and gets its label")
bars = right.subplots()
for i, (colour, hatch) in enumerate(((BLUE, ""), (ORANGE, "//"), (RED, ".."))):
    shares, label = [row[i] for row in accuracy.values()], f"ℓ2 PGD, ε = {BUDGETS[i]}" if i else "clean"
    drawn = bars.bar(np.arange(4) + 0.28 * (i - 1), shares, 0.28, color=colour, hatch=hatch, label=label)
    bars.bar_label(drawn, fmt="%.0f")
bars.set_xticks(range(4), [name.replace(", ", ",\n") for name in setups])
bars.set(ylabel="accuracy on real test digits (%)", ylim=(0, 118), title="What each training set teaches")
bars.legend(ncols=3, loc="upper center", frameon=False)
save_figure(figure, "figures/features.png")

# %% Things to try
# - Start from noise: np.random.default_rng(0).random(x.shape, np.float32). Which set can you still read?
# - Match the features of minigrad.models.pretrained("mnist-robust"), which is robust under ℓ∞. The descent stalls:
#   look at that network's gradient on black and white pixels.
# - Take 5,000 digits and 500 steps. Does the robust set overtake the real one?
