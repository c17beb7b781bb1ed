"""Does Lookahead make adversarial training less sensitive to the learning rate?

The thesis's chapter 6 says so, from hundreds of runs. We repeat its protocol in miniature: a grid of rates with and
without Lookahead, and then new seeds at the best rate of each. `minigrad sweep` runs the same code at any size.
"""

# %% A study is a table of settings, whose lists are crossed
import tempfile
from contextlib import closing

from experiments.figures import save_figure
from experiments.sizes import size
from experiments.study import charts
from experiments.study.plan import Study
from experiments.study.store import Store
from experiments.study.summary import Summary
from experiments.study.sweep import finished, load_data, prepare, sweep
from experiments.study.workers import Processes

grid = {"optimizer": ["adam", "la-adam"], "lr": size([1e-1, 3e-2, 1e-2, 3e-3, 1e-3], [1e-2, 1e-5])}
lookahead = {"k": 5, "alpha": 0.5}
data = {"data": "digits", "train_size": size(2000, 1000), "validation_size": 200, "test_size": size(500, 100)}
training = {"model": "small-cnn", "width": 8, "epochs": size(4, 2), "batch_size": 25}
attack = {"eps": 0.2, "ramp": 0.5, "steps": size(2, 1), "eval_steps": size(10, 3)}
study = Study.of(grid | lookahead | data | training | attack | {"final_seeds": size([1, 2, 3, 4], [1, 2])})

# %% Run the grid, choose each optimizer's rate on validation data, and only then look at the test data
with tempfile.TemporaryDirectory() as folder, closing(Processes(None, "cpu")) as workers:
    store = Store(folder)
    sweep(study, prepare(study, load_data(study.data, {}), store), store, workers)
    summary = Summary(study.grid, finished(study, store))

# %% Is the spread over the rates smaller? Is the best result better?
tables = {
    "PGD accuracy in % at each rate, and how many runs collapsed or diverged": summary.by_rate(),
    "Over all rates": summary.over_the_grid(),
    "New seeds at the best rate, on test data": summary.of_finals(),
    "With Lookahead less without, in points, with 95% intervals": summary.effect_of_lookahead(),
}
for title, table in tables.items():
    print(f"\n{title}:")
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)))
print("\nThese runs are far shorter than the thesis's, and Lookahead takes only α of each step, so it starts slower.")
print("An interval that holds 0 decides nothing. The grid has one seed, so its spread is a hint and no more.")

# %% A line for each rate, as in the thesis's Figure 6.2
figure = charts.by_rate(summary)
save_figure(figure, "figures/lookahead_in_training.png")

# %% Things to try
# - Take "extra-sgd" and "la-extra-sgd". Does Lookahead prevent a collapse, as in the thesis's Figure 6.3?
# - Add "trace_steps": 20, and draw charts.fast_and_slow(summary). Do the slow weights beat the fast ones?
# - Halve Adam's best rate instead of adding Lookahead with α = 0.5. How much of the difference is left?
