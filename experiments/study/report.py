"""A study's results as a CSV file, and as one page that needs no other file."""

import base64
import csv
import dataclasses
import io
from collections import Counter
from collections.abc import Iterator, Mapping
from html import escape

from matplotlib.figure import Figure

from experiments.study import charts
from experiments.study.plan import Study, grouped
from experiments.study.settings import Run
from experiments.study.store import FORMAT_VERSION, MEASURES, Result
from experiments.study.summary import Summary, Table

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; color: #222;
       background: white }
h2 { margin-top: 3rem; border-bottom: 2px solid #ccc }
img { max-width: 100% }
table { display: block; overflow-x: auto; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.2rem 0.7rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
th:first-child, td:first-child { text-align: left }
"""


def tidy_csv(results: Mapping[Run, Result]) -> str:
    """A row for each run and epoch on validation data, and one for each final run on test data."""
    text = io.StringIO()
    writer, settings = csv.writer(text), [field.name for field in dataclasses.fields(Run)]
    writer.writerow([*settings, "status", "split", "epoch", *MEASURES, "format_version"])
    for run, result in results.items():
        rows = [["validation", epoch, *scores] for epoch, scores in enumerate(result.validation, 1)]
        rows += [["test", run.epochs, *result.test]] if result.test else []
        writer.writerows([*vars(run).values(), result.status, *row, FORMAT_VERSION] for row in rows)
    return text.getvalue()


def page(study: Study, results: Mapping[Run, Result]) -> str:
    setups, done = grouped(study.grid, lambda run: run.setup), grouped(results, lambda run: run.setup)
    parts = [
        '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8">',
        f'<meta name="format-version" content="{FORMAT_VERSION}">',
        f'<meta name="viewport" content="width=device-width"><title>Sweep report</title><style>{_STYLE}</style>',
        _tag("h1", "Adversarial training with and without Lookahead"),
        _tag(
            "p",
            f"{len(results)} of {study.size} runs are finished. Accuracies are in per cent, and under ℓ∞ attacks. "
            "PGD's is an upper bound on robustness: stronger attacks may lower it. A collapsed model gives nearly all "
            "inputs one class. A run that diverged counts as 0 from then on. Figure and table numbers refer to "
            'Neuhart 2022, "Adversarial Training with Lookahead".',
        ),
    ]
    for setup, planned in setups.items():
        summary = Summary(planned, {run: results[run] for run in done.get(setup, [])})
        parts.append(_tag("h2", f"{planned[0].data}, {planned[0].model}"))
        parts.append(_tag("p", ", ".join(f"{name} {value}" for name, value in setup[2:] if value is not None)))
        parts += _missing(study, summary)
        parts += _chapter(summary) if summary.results else []
    return "\n".join([*parts, "</html>\n"])


def _missing(study: Study, summary: Summary) -> Iterator[str]:
    table, planned = [["optimizer", "grid runs", "final runs"]], Counter(run.method for run in summary.planned)
    for method in summary.methods:
        seeds = study.final_seeds.get((summary.planned[0].setup, method), [])
        lacking = planned[method] - len(summary.grid(method)), len(seeds) - len(summary.finals(method))
        table += [[str(method), *map(str, lacking)]] if any(lacking) else []
    if len(table) > 1:
        text = "These runs are not finished. What follows leaves them out, so means may be over different settings."
        yield _section("Missing", text, table)


def _chapter(summary: Summary) -> Iterator[str]:
    yield _section(
        "Mean and spread over the grid",
        "PGD accuracy on validation data, as mean ± standard deviation over all of a method's grid runs (Figure 6.1, "
        "Table 6.2). The spread in training is that deviation's mean over the epochs (Table 6.1).",
        charts.with_and_without(summary, summary.grid),
        summary.over_the_grid(),
    )
    yield _section(
        "Sensitivity to the learning rate, and collapse",
        "A line for each rate γ (Figures 6.2 and 6.3). The table has the mean at the end and, in brackets, how many of "
        "the runs collapsed or diverged.",
        charts.by_rate(summary),
        summary.by_rate(),
    )
    if len({method.extrapolate for method in summary.methods} - {None}) > 1:
        yield _section(
            "Is it Lookahead, or the batch?",
            "The thesis's plain extragradient takes both gradients on one batch, while inside Lookahead it "
            "extrapolates along the previous batch's gradient. These rows take the two changes apart. A name without "
            "a comma uses the same batch twice. Each seed gives one difference, in points, of the mean over the rates "
            "on validation data. Brackets hold the 95% t-interval over the seeds.",
            summary.lookahead_or_batch(),
        )
    if figure := charts.fast_and_slow(summary):
        text = "The first steps of an epoch at the chosen setting, with the first final seed (Figure 6.4)."
        yield _section("Fast against slow weights", text, figure)
    if any(map(summary.finals, summary.methods)):
        edge = "; ".join(map(str, summary.at_the_edge()))
        caveat = f" These chose a rate at the edge of their grid, and may do better beyond it: {edge}." if edge else ""
        yield _section(
            "Finals",
            "Each optimizer at the setting that did best on validation data. The table is on test data, as mean ± "
            "sample standard deviation over the seeds (Tables 6.3 to 6.5); the curves are on validation data "
            f"(Figure 6.5).{caveat}",
            summary.of_finals(),
            charts.with_and_without(summary, summary.finals),
        )
    if len(effects := summary.effect_of_lookahead()) > 1:
        yield _section(
            "Lookahead's effect",
            "Test accuracy with Lookahead less that without, in points. Runs are paired by seed, which gives both the "
            "same first weights and batches. Brackets hold the 95% t-interval, with no correction for the number of "
            "comparisons. It covers the seeds' luck, but not that of the test images or of choosing the setting.",
            effects,
        )


def _section(title: str, text: str, *exhibits: Table | Figure) -> str:
    shown = (_image(each, title) if isinstance(each, Figure) else _table(each) for each in exhibits)
    return "\n".join([_tag("h3", title), _tag("p", text), *shown])


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _table(table: Table) -> str:
    rows = ("".join(_tag("td" if number else "th", cell) for cell in row) for number, row in enumerate(table))
    return "<table>\n" + "".join(f"<tr>{row}</tr>\n" for row in rows) + "</table>"


def _image(figure: Figure, title: str) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100, bbox_inches="tight")  # a legend may be wider than the panels
    return f'<p><img alt="{escape(title)}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"></p>'
