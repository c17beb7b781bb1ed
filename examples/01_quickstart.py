"""Can a network learn to withstand an attack that breaks an ordinary one?

We train one small network twice on 10,000 MNIST digits: on the digits as they are, and on digits that an
attacker has changed. Then we attack both. This takes under a minute on two cores.
The attack is projected gradient descent (PGD): small steps on the pixels that raise the loss. Lesson 5 writes it out.
"""

# %% The data: pixels in [0, 1]
import attacks
import defenses
import minigrad
import optim
from experiments.figures import answer_grid, save_figure
from experiments.sizes import size

train, test = minigrad.data.mnist()
x_test, y_test = (array[: size(2000, 100)] for array in test)  # size(full, reduced): the tests take the second


# %% One network and one optimizer, for two objectives
def trained(objective, epochs):
    model = minigrad.models.small_cnn(rng=0)
    rate = optim.one_cycle(8e-3, defenses.count_steps(len(train.x), epochs))
    optimizer = optim.Lookahead(optim.AdamW(rate, weight_decay=0.02), k=5, alpha=0.5)
    defenses.train(model, train.x, train.y, optimizer, objective, epochs=epochs, seed=0)
    return model


networks = {
    "ordinary": trained(defenses.ordinary, epochs=size(4, 1)),
    # Each batch is first attacked with PGD, a little harder than the network will be tested.
    "robust": trained(defenses.Adversarial(eps=0.32, steps=(2, 8), ramp=0.25), epochs=size(12, 1)),
}

# %% Attack each network: every pixel may change by 0.3
attacked = {}
print(f"\nAccuracy on {len(x_test):,} test digits\n{'network':10}{'clean':>8}{'PGD-40':>9}")
for name, model in networks.items():
    attacked[name] = attacks.pgd(model, x_test, y_test, eps=0.3, steps=40, step_size=0.01, rng=0)
    clean, robust = (minigrad.accuracy(model, x, y_test) for x in (x_test, attacked[name]))
    print(f"{name:10}{clean:8.1%}{robust:9.1%}")
print("A stronger attack can only lower these figures: PGD gives an upper bound on robustness.")

# %% Look at the first test digit of each class
shown = [list(y_test).index(digit) for digit in range(10)]
digits = {"Test digits": x_test} | {f"Attacked to fool the {name} network": x for name, x in attacked.items()}
rows = {
    title: (x[shown], {name: minigrad.predict(model, x[shown]) for name, model in networks.items()})
    for title, x in digits.items()
}
save_figure(answer_grid(rows, y_test[shown]), "figures/quickstart.png")

# %% Things to try
# - Attack with eps=0.35. How much of the robustness is left just beyond what training saw?
# - Train with ramp=0, or with steps=1. Which of the two fails, and how?
# - Give the attack restarts=5 and steps=100. How far was PGD-40 from the truth?
