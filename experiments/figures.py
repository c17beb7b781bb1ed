"""Drawing that several lessons share."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from minigrad.autograd import Node, Tensor
from minigrad.files import PathLike, write_atomically

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY = "#CC79A7", "#56B4E9", "#666666"


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a PNG, and say where."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    write_atomically(path, png.getvalue())
    print(f"Saved {Path(path)}")


def answer_grid(rows: Mapping[str, tuple[np.ndarray, Mapping[str, np.ndarray]]], labels: np.ndarray) -> Figure:
    """A row of images for each title, and beneath each image what every named model answered."""
    figure = Figure(figsize=(1.05 * len(labels), 1.8 * len(rows)), layout="constrained")
    bands = figure.subfigures(len(rows), squeeze=False).flat
    for band, (title, (images, answers)) in zip(bands, rows.items(), strict=True):
        band.suptitle(title, x=0.005, y=0.9, ha="left", fontsize=11, fontweight="bold")
        for i, axes in enumerate(band.subplots(1, len(labels), squeeze=False).flat):
            axes.imshow(images[i, 0], cmap="gray", vmin=0, vmax=1)
            axes.set_axis_off()
            for line, (name, predicted) in enumerate(answers.items()):
                right = predicted[i] == labels[i]
                text = f"{name}: {predicted[i]} {'✓' if right else '✗'}"
                offset, colour = (0, -11 * (line + 1)), BLUE if right else RED
                axes.annotate(text, (1, 0), offset, "axes fraction", "offset points", ha="right", size=8, color=colour)
    return figure


def draw_graph(axes: Axes, boxes: Mapping[str, Tensor]) -> None:
    """A box with this text for each scalar Tensor of a computation, and on each arrow its local derivative."""
    texts = {tensor.node: text for text, tensor in boxes.items()}
    depths: dict[Node, int] = {}
    for node in sorted(texts, key=lambda node: node.time):
        if any(parent not in texts for parent, _ in node.parents):
            raise ValueError(f"expected a box for each Tensor that {texts[node]!r} was computed from, got too few")
        depths[node] = 1 + max((depths[parent] for parent, _ in node.parents), default=-1)
    places, frames = {}, {}
    for node, depth in depths.items():
        column = [other for other in depths if depths[other] == depth]
        places[node] = (depth, (len(column) - 1) / 2 - column.index(node))
        style = {"boxstyle": "round", "facecolor": "white", "edgecolor": BLUE if node.parents else GREEN}
        frames[node] = axes.text(*places[node], texts[node], ha="center", va="center", bbox=style).get_bbox_patch()
    for node in depths:
        for parent, pullback in node.parents:
            start, end = places[parent], places[node]
            bend = 0.35 * (end[0] - start[0] > 1)  # around the boxes in between
            arrow: dict[str, object] = {"arrowstyle": "->", "color": GREY, "connectionstyle": f"arc3,rad={bend}"}
            arrow |= {"patchA": frames[parent], "patchB": frames[node]}
            line = axes.annotate("", end, start, arrowprops=arrow).arrow_patch
            assert line is not None
            factor, lowest_point = f"× {pullback(np.ones(())):.3g}", (0.5, 0)
            label = axes.annotate(factor, lowest_point, (0, -12), line, "offset points", ha="center", color=RED)
            label.set_in_layout(False)  # an arrow has no extent until it is drawn
    width, height = np.max(list(places.values()), 0)
    axes.set(xlim=(-0.4, width + 0.4), ylim=(-height - 0.5, height + 0.3))
    axes.set_axis_off()
