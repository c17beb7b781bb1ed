"""Does an input that was made to fool one model also fool another, of another kind and trained on other data?

We train six kinds of classifier twice, on disjoint halves of the digits. We attack those of the first half, and show
the results to those of the second (the thesis's §2.4). This lesson needs scikit-learn, from the extra `lessons`.
"""

# %% Six kinds of classifier, each with an attack that may change every pixel by ε
import numpy as np
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import attacks
import defenses
import minigrad
import optim
from experiments.figures import save_figure
from experiments.sizes import size

train, test = minigrad.data.mnist()
x, y = (array[: size(500, 100)] for array in test)
EPS, HALF = 0.25, size(5000, 500)


def flat(images):
    return images.reshape(len(images), -1)


def classifiers(images, labels, seed):
    """For each kind, a function from images to answers, and one that attacks x."""

    def fgsm(model):
        return lambda: attacks.fgsm(model, x, y, EPS)

    def network(model):
        defenses.train(model, images, labels, optim.Adam(3e-3), epochs=6, seed=seed, progress=False)
        return lambda points: minigrad.predict(model, points), fgsm(model)

    def fitted(estimator):
        estimator.fit(flat(images), labels)
        return lambda points: estimator.predict(flat(points))

    svm, tree = LinearSVC(C=0.01, random_state=seed), DecisionTreeClassifier(random_state=seed)
    return {
        "CNN": network(minigrad.models.small_cnn(rng=seed)),
        "MLP": network(minigrad.models.mlp(rng=seed)),
        "logistic": network(minigrad.models.mlp(hidden=(), rng=seed)),
        "SVM": (fitted(svm), fgsm(lambda points: flat(points) @ svm.coef_.T + svm.intercept_)),
        # The last two have no gradient. We step towards a tree's nearest wrong leaf, and smooth the nearest neighbour.
        "tree": (fitted(tree), lambda: (x + EPS * np.sign(attacks.nearest_leaf(tree, x, y) - x)).clip(0, 1)),
        "kNN": (fitted(KNeighborsClassifier(1)), fgsm(attacks.soft_neighbours(images, labels, temperature=4))),
    }


sources = classifiers(train.x[:HALF], train.y[:HALF], seed=0)
targets = classifiers(train.x[-HALF:], train.y[-HALF:], seed=1)


# %% Count only digits that a model gets right when they are clean. Noise is the control: it knows no model.
def fooled(answer, points):
    return 100 * np.mean((answer(points) != y)[answer(x) == y])


attacked = {name: attack() for name, (_, attack) in sources.items()}
attacked["noise"] = (x + EPS * np.random.default_rng(0).choice(np.float32([-1, 1]), x.shape)).clip(0, 1)
itself = [fooled(answer, attacked[name]) for name, (answer, _) in sources.items()] + [np.nan]
matrix = np.array([[fooled(answer, points) for answer, _ in targets.values()] for points in attacked.values()])
table, columns = np.c_[itself, matrix], ["itself", *targets]

print(f"Digits fooled (%) at ε = {EPS}. Rows: made on. Columns: shown to.")
print(f"{'':16}" + "".join(f"{name:>9}" for name in columns))
for name, row in zip(attacked, table, strict=True):
    print(f"{name:16}" + "".join(f"{share:9.1f}" for share in row).replace("nan", "  –"))
print(f"{'clean accuracy':25}" + "".join(f"{100 * np.mean(answer(x) == y):9.1f}" for answer, _ in targets.values()))

# %% Compare with Papernot et al.
across, noise = np.where(np.eye(len(targets)), np.nan, matrix[:-1]), matrix[-1]
print(
    f"\nMean within a kind {np.diag(matrix).mean():.1f}%, across {np.nanmean(across):.1f}%, noise {noise.mean():.1f}%"
)
ranking = ", ".join(np.array(list(targets))[np.nanmean(across, 0).argsort()])
print(f"From the hardest to the easiest to fool from another kind: {ranking}.")
print("Papernot et al. found networks and kNN the hardest, and trees easy. The row for noise shows how much of that")
print("needs no transfer at all. Our attack on a tree moves only the few pixels that lead to another leaf.")

figure = Figure(figsize=(7.5, 5.8), layout="constrained")
axes = figure.subplots()
figure.colorbar(axes.imshow(table, cmap="cividis", vmin=0, vmax=100), label=f"digits fooled at ε = {EPS} (%)")
for (row, column), share in np.ndenumerate(table):
    style = {"color": "white" if share < 55 else "black", "fontweight": "bold" if column == row + 1 else "normal"}
    axes.text(column, row, "" if np.isnan(share) else f"{share:.0f}", ha="center", va="center", **style)
axes.axvline(0.5, color="white", linewidth=4)
axes.axhline(len(sources) - 0.5, color="white", linewidth=4)
axes.set_xticks(range(len(columns)), columns)
axes.set_yticks(range(len(attacked)), attacked)
axes.set(
    xlabel="shown to a model trained on other digits",
    ylabel="made on",
    title="Transfer within a kind (bold) and across",
)
save_figure(figure, "figures/transferability.png")

# %% Things to try
# - Replace attacks.fgsm by attacks.pgd. Does the stronger attack transfer better?
# - Set EPS = 0.1. Which transfers survive once noise alone does less harm?
# - Add a RandomForestClassifier as a target. Does it share the tree's weakness to noise?
