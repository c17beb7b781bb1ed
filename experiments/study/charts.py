"""The figures of a report. Each has a column for each inner optimizer, and shows PGD accuracy on validation data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from experiments.figures import BLUE, ORANGE, RED
from experiments.study.plan import best, grouped
from experiments.study.settings import Method, Run
from experiments.study.summary import Summary


def with_and_without(summary: Summary, runs_of: Callable[[Method], list[Run]]) -> Figure:
    """Figures 6.1 and 6.5: the mean and spread of each method's runs, with Lookahead and without."""
    figure, (row,) = _panels(1, len(summary.families), "epoch")
    for axes, plain in zip(row, summary.families, strict=True):
        axes.set_title(str(plain))
        for method, colour in ((plain, BLUE), (plain._replace(lookahead=True), ORANGE)):
            if runs := runs_of(method):
                _band(axes, summary.curves(runs), colour, "Lookahead" if method.lookahead else "plain")
    return _with_legend(figure)


def by_rate(summary: Summary) -> Figure:
    """Figures 6.2 and 6.3: a line for each rate; plain, at Lookahead's best (k, α), and over all (k, α)."""
    several = len({(run.k, run.alpha) for run in summary.planned if run.k}) > 1
    figure, rows = _panels(2 + several, len(summary.families), "epoch")
    colours = dict(zip(summary.rates, colormaps["viridis"](np.linspace(0, 0.92, len(summary.rates))), strict=True))
    for column, plain in zip(rows.T, summary.families, strict=True):
        wrapped = plain._replace(lookahead=True)
        panels = {str(plain): summary.grid(plain)}
        if runs := summary.grid(wrapped):
            _, k, alpha = best(runs, summary.results).tuned
            panels[f"{wrapped}\nk {k}, α {alpha:g}"] = [run for run in runs if (run.k, run.alpha) == (k, alpha)]
            panels[f"{wrapped}\nall k and α"] = runs
        for axes, (title, chosen) in zip(column, panels.items(), strict=False):
            axes.set_title(title)
            for rate, at_rate in sorted(grouped(chosen, lambda run: run.lr).items(), reverse=True):
                _band(axes, summary.curves(at_rate), colours[rate], f"γ {rate:g}")
    return _with_legend(figure)


def fast_and_slow(summary: Summary) -> Figure | None:
    """Figure 6.4: each inner loop sets out from the slow weights."""
    traces = {run.method: np.array(result.trace) for run, result in summary.results.items() if result.trace}
    if not traces:
        return None
    epochs = np.unique(np.concatenate([trace[:, 0] for trace in traces.values()]))
    figure, rows = _panels(len(epochs), len(traces), "step of the epoch", same_scale=False)
    for row, epoch in zip(rows, epochs, strict=True):
        for axes, (method, trace) in zip(row, traces.items(), strict=True):
            _, steps, is_slow, accuracy = trace[trace[:, 0] == epoch].T
            axes.set_title(f"{method}, epoch {epoch:g}")
            for loop in np.split(np.arange(len(steps)), np.flatnonzero(is_slow)):
                axes.plot(steps[loop], 100 * accuracy[loop], color=BLUE, linewidth=1, label="fast weights")
            axes.plot(steps[is_slow == 1], 100 * accuracy[is_slow == 1], "o--", color=RED, ms=3, label="slow weights")
    return _with_legend(figure)


def _panels(rows: int, columns: int, across: str, same_scale: bool = True) -> tuple[Figure, np.ndarray]:
    width, height = 0.8 + 2.4 * max(columns, 2), 0.75 + 2.1 * rows  # inches; a fixed layout is drawn much sooner
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.7 / width, "right": 1 - 0.15 / width, "bottom": 0.5 / height, "top": 1 - 0.7 / height}
    spacing = {"hspace": 0.3, "wspace": 0.08 if same_scale else 0.3}
    panels = figure.subplots(
        rows, columns, sharex=True, sharey=same_scale, squeeze=False, gridspec_kw=margins | spacing
    )
    for axes in panels.flat:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    for axes in panels[-1]:
        axes.set_xlabel(across)
    for axes in panels[:, 0]:
        axes.set_ylabel("PGD accuracy (%)")
    return figure, panels


def _band(axes: Axes, curves: np.ndarray, colour: Any, label: str) -> None:
    """The mean of the curves, and one standard deviation on either side."""
    epochs, mean, deviation = np.arange(1, curves.shape[1] + 1), curves.mean(0), curves.std(0)
    axes.plot(epochs, mean, ".-", color=colour, label=label)
    low, high = np.clip([mean - deviation, mean + deviation], 0, 100)
    axes.fill_between(epochs, low, high, color=colour, alpha=0.18, linewidth=0)


def _with_legend(figure: Figure) -> Figure:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    for axes in figure.axes:
        axes.title.set_fontsize(10)
    figure.legend(list(lines.values()), list(lines), loc="upper center", ncols=8, frameon=False)
    return figure
