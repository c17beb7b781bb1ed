"""Why do adversarial examples transfer between networks that never saw the same data?

Tramèr et al. give two reasons (the thesis's §2.4). The examples fill a subspace of many dimensions, so two networks'
subspaces overlap. And the networks' boundaries lie closer to each other than to the data. We measure both, and find
a much weaker overlap than they do: for most of our digits, no direction transfers at all.
"""

# %% Two fully connected networks, trained on disjoint halves of the digits
import numpy as np
from matplotlib.figure import Figure

import attacks
import defenses
import minigrad
import optim
from experiments.figures import BLUE, GREEN, GREY, ORANGE, save_figure
from experiments.sizes import size

train, test = minigrad.data.mnist()
source, target = (minigrad.models.mlp(rng=seed) for seed in (0, 1))
for model, half in ((source, slice(5000)), (target, slice(5000, None))):
    defenses.train(
        model, train.x[half], train.y[half], optim.SGD(0.05, momentum=0.9), epochs=size(10, 1), progress=False
    )
x, y = (array[: size(200, 20)] for array in test)
right = (minigrad.predict(source, x) == y) & (minigrad.predict(target, x) == y)
x, y, rng = x[right], y[right], np.random.default_rng(0)

# %% GAAS (Figure 2.7): how many orthogonal steps of length 5 all fool the source? Clipping would bend them.
EPS, ks = 5, np.unique(np.geomspace(1, 300, size(30, 6)).astype(int))
found = attacks.adversarial_subspace(source, x, y, EPS, ks, bounds=None)
dimensions, transferred, mixtures = np.zeros(len(x)), np.zeros(len(x)), []
for i, points in enumerate(found):
    if len(points):
        dimensions[i], transferred[i] = len(points), np.sum(minigrad.predict(target, points) != y[i])
        # Random positive mixtures of the steps, of the same length. Mixed signs would cancel along the gradient.
        weights = np.abs(rng.standard_normal((20, len(points)), np.float32))
        mixed = x[i] + np.tensordot(weights / np.linalg.norm(weights, axis=1, keepdims=True), points - x[i], 1)
        mixtures.append([100 * np.mean(minigrad.predict(model, mixed) != y[i]) for model in (source, target)])

print(f"{f'Means over {len(x)} digits':38}{'ours':>8}{'Tramèr et al.':>15}")
for name, ours, published in (
    ("orthogonal directions", dimensions.mean(), 44.28),
    ("of which transfer", transferred.mean(), 24.87),
    ("share that transfers (%)", 100 * transferred.sum() / dimensions.sum(), round(100 * 24.87 / 44.28)),
    ("mixtures that fool the source (%)", np.mean(mixtures, 0)[0], 99),
    ("mixtures that fool the target (%)", np.mean(mixtures, 0)[1], 89),
):
    print(f"{name:38}{ours:8.2f}{published:15}")
print(f"The median digit has {np.median(dimensions):.1f} directions, of which {np.median(transferred):.1f} transfer.")
print(f"No direction transfers for {np.mean(transferred == 0):.1%} of the digits: the rest make our mean.")
print("So the two subspaces overlap much less here than in the paper.")
print(f"Our count is a lower bound: {np.sum(dimensions == ks[-1])} digits reach the {ks[-1]} directions that we try.")
print("Our networks learn from 5,000 digits each and we do not clip to [0, 1], but we have not shown that this is why.")
print("Positive mixtures lie nearer the gradient than any single step does, so they are the easy part of the span.")

# %% Figure 2.8: walk from each digit in three directions, until each network changes its answer
LIMIT = 60
directions = {
    "adversarial": attacks.fgm(source, x, y, eps=1, bounds=None) - x,
    "legitimate": attacks.towards_other_class(x, y, *test),
    "random": rng.standard_normal(x.shape),
}
figure = Figure(figsize=(14, 4.2), layout="constrained")
subspace, pairs, bars = figure.subplots(1, 3)
print(f"\n{'Median ℓ2 distance':20}{'to source':>14}{'to target':>15}{'between':>14}{f'both within {LIMIT}':>17}")
medians = []
for (name, direction), colour, marker in zip(directions.items(), (ORANGE, BLUE, GREEN), "so^", strict=True):
    distances = np.array(
        [attacks.boundary_distance(m, x, y, direction, LIMIT, size(200, 40)) for m in (source, target)]
    )
    both = np.isfinite(distances).all(0)
    near, far = distances[:, both]
    medians.append(np.median([near, far, np.abs(far - near)], 1))
    print(f"{name:20}{medians[-1][0]:14.2f}{medians[-1][1]:15.2f}{medians[-1][2]:14.2f}{both.mean():17.0%}")
    pairs.loglog(near, far, marker, color=colour, markersize=3, label=name)
medians = np.array(medians)
print(
    f"In {np.sum(medians[:, 2] < medians[:, 0])} of 3 directions, the boundaries are nearer each other than the digit."
)
print("The thesis prints this comparison the other way round, but a transfer needs the gap to be small (erratum E10).")

# %% Draw both
subspace.plot(dimensions, transferred, "o", color=BLUE, markersize=3, label="a digit")
subspace.plot(dimensions.mean(), transferred.mean(), "s", color=ORANGE, markeredgecolor="black", label="our mean")
subspace.plot(44.28, 24.87, "k*", markersize=12, label="published mean")
subspace.axline((0, 0), slope=1, color=GREY, linewidth=0.8, label="all transfer")
subspace.set(
    xlabel="orthogonal directions that fool the source",
    ylabel="those that fool the target too",
    title="The adversarial subspace",
)
pairs.axline((1, 1), (10, 10), color=GREY, linewidth=0.8)
pairs.set(xlabel="distance to the source's boundary", ylabel="to the target's", title="Two boundaries, for each digit")
for shift, column, colour, hatch, label in (
    (-0.2, 0, GREY, "", "digit to the source's boundary"),
    (0.2, 2, "white", "//", "between the boundaries"),
):
    drawn = bars.bar(
        np.arange(3) + shift, medians[:, column], 0.4, color=colour, edgecolor="black", hatch=hatch, label=label
    )
    bars.bar_label(drawn, fmt="%.2f")
bars.set_xticks(range(3), directions)
bars.set(xlabel="direction", ylabel="median ℓ2 distance", title="Boundary and inter-boundary distances")
for axes in figure.axes:
    axes.legend(frameon=False, loc="upper left")
save_figure(figure, "figures/subspace_and_boundaries.png")

# %% Things to try
# - Halve EPS. For a linear loss, the number of directions falls to a quarter. Does it?
# - Pass bounds=(0, 1) to `adversarial_subspace`. How much of the subspace consists of valid images?
# - Make the target minigrad.models.pretrained("mnist-robust"). Which gap between the boundaries grows most?
