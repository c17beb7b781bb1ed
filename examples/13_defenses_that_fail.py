"""Why do defenses that stop the known attacks fall to the next one?

Defensive distillation hides the gradient, and feature squeezing spots attacks that were not aimed at it. We let
each beat the attacks of its day, and then attack what it really does.
"""

# %% Distil a network: teacher and student both learn at temperature 100
import numpy as np
from matplotlib.figure import Figure

import attacks
import defenses
import minigrad
import optim
from experiments.figures import BLUE, GREEN, GREY, ORANGE, RED, save_figure
from experiments.sizes import size
from minigrad import nn

train, test = minigrad.data.mnist()
x, y = (array[: size(200, 10)] for array in test)
TEMPERATURE, EPOCHS = 100, size(4, 1)


def trained(objective):
    model = minigrad.models.small_cnn(rng=0)
    rate = optim.one_cycle(2e-2, defenses.count_steps(len(train.x), EPOCHS))
    defenses.train(model, train.x, train.y, optim.Adam(rate), objective, epochs=EPOCHS, progress=False)
    return model


ordinary = minigrad.models.pretrained("mnist-ordinary")
teacher = trained(defenses.Ordinary(TEMPERATURE))
distilled = trained(defenses.Distillation(teacher, TEMPERATURE))


# %% Attack through the softmax, and then around it
def loss_gradient(model):
    return minigrad.grad(lambda x: nn.cross_entropy(model(x), y, reduction="sum"))(x)


ATTACKS = {
    "no attack": lambda model: x,
    # `attacks.fgsm` climbs the log-odds, which never saturate. The historic attack climbs cross-entropy itself.
    "FGSM on cross-entropy": lambda model: (x + 0.3 * np.sign(loss_gradient(model))).clip(0, 1),
    "JSMA on softmax": lambda model: attacks.jsma(model, x, y, on_softmax=True),
    "FGSM on log-odds": lambda model: attacks.fgsm(model, x, y, eps=0.3),
    "JSMA on logits": lambda model: attacks.jsma(model, x, y),
    "Carlini–Wagner": lambda model: attacks.carlini_wagner(model, x, y, search_steps=4, steps=50),
    "attacks.evaluate": lambda model: attacks.evaluate(model, x, y, eps=0.3).adversarial,
}
accuracy = {}
print(f"Accuracy on {len(x)} digits, with ε = 0.3 where an attack has one\n{'':24}{'ordinary':>10}{'distilled':>11}")
for name, attack in ATTACKS.items():
    accuracy[name] = [minigrad.accuracy(model, attack(model), y) for model in (ordinary, distilled)]
    print(f"{name:24}{accuracy[name][0]:10.1%}{accuracy[name][1]:11.1%}")

for name, model in (("ordinary", ordinary), ("distilled", distilled)):
    lead = np.median(np.diff(np.sort(model(x))[:, -2:]))
    blind = np.mean(~loss_gradient(model).any((1, 2, 3)))
    print(f"{name}: the top logit leads by {lead:.0f} (median), and the loss gradient is 0 for {blind:.1%} of digits")
print(
    "In float32, exp(−lead) is 0 beyond a lead of 104. The thesis credits the factor 1/T in the softmax's gradient,\n"
    "but the student is used at T = 1: what stops the old attacks is rounding.\n"
)

# %% Feature squeezing: set the threshold on clean digits, and check it on others
detector = defenses.SqueezingDetector(ordinary, test.x[1000:], false_positive_rate=0.05)
clean_scores = detector.scores(test.x[:1000])
print(f"The threshold {detector.threshold:.3f} flags {np.mean(clean_scores > detector.threshold):.1%} of other digits")

right = minigrad.predict(ordinary, x) == y
x, y = x[right], y[right]
attacked = {
    "FGSM, ℓ∞ 0.3": attacks.fgsm(ordinary, x, y, eps=0.3),
    "DeepFool": attacks.deepfool(ordinary, x, y),
    "PGD, ℓ2 2.5": attacks.pgd(ordinary, x, y, eps=2.5, norm=2, rng=0),
    "adaptive, ℓ2 2.5": detector.adaptive_attack(x, y, eps=2.5, steps=50, norm=2),
    "adaptive, ℓ∞ 0.3": detector.adaptive_attack(x, y, eps=0.3, steps=50),
}
curves = {}
print(f"{'':20}{'fooled':>8}{'of those, flagged':>19}{'ROC area':>10}")
for name, adversarial in attacked.items():
    fooled = minigrad.predict(ordinary, adversarial) != y
    curves[name] = defenses.roc_curve(clean_scores, detector.scores(adversarial[fooled]))
    print(f"{name:20}{fooled.mean():8.1%}{detector.flags(adversarial[fooled]).mean():19.1%}{curves[name].area:10.3f}")
between = np.mean((x > 0.2) & (x < 0.8))
print(
    "The thesis presents the detector without an attack on it. Aimed at, it fails under ℓ2. Under ℓ∞ 0.3 it catches\n"
    f"most, thanks to MNIST: just {between:.0%} of pixels are grey enough to cross ½, so the one-bit view hardly moves."
)

# %% Draw both
figure = Figure(figsize=(11, 4.4), layout="constrained")
bars, roc = figure.subplots(1, 2)
for column, (name, colour) in enumerate((("ordinary", BLUE), ("distilled", ORANGE))):
    places, values = np.arange(len(accuracy)) + 0.4 * column - 0.2, [100 * row[column] for row in accuracy.values()]
    bars.bar_label(bars.barh(places, values, 0.4, color=colour, label=name), fmt="%.1f", padding=2, fontsize=8)
bars.set_yticks(range(len(accuracy)), accuracy)
bars.set(xlabel="accuracy (%)", xlim=(0, 110), title="Distillation stops only attacks through the softmax")
bars.invert_yaxis()
bars.legend(loc="lower right")
for (name, curve), colour, style in zip(
    curves.items(), (BLUE, GREEN, ORANGE, RED, RED), ("-", "-.", "--", "-", ":"), strict=True
):
    roc.plot(*curve, style, color=colour, label=name)
roc.axvline(0.05, color=GREY, linewidth=0.8, label="chosen false-positive rate")
roc.set(xlabel="share of clean digits flagged", ylabel="share of successful attacks flagged")
roc.set(title="Squeezing misses the ℓ2 attack aimed at it")
roc.legend(loc="lower right")
save_figure(figure, "figures/defenses_that_fail.png")

# %% Things to try
# - Set TEMPERATURE to 1, 5 and 20. At which lead of the top logit does FGSM on cross-entropy begin to fail?
# - Attack `lambda x: distilled(x) / TEMPERATURE` through the softmax. It gives the same answers; is it as "robust"?
# - Give the adaptive attack eps=0.45 under ℓ∞, or the detector `defenses.non_local_means` as a third squeezer.
