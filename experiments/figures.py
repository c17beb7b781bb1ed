"""Drawing that several lessons share."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from minigrad.files import PathLike, write_atomically

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#666666",
)


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a PNG, and say where."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    write_atomically(path, png.getvalue())
    print(f"Saved {Path(path)}")


def answer_grid(rows: Mapping[str, tuple[np.ndarray, Mapping[str, np.ndarray]]], labels: np.ndarray) -> Figure:
    """A row of images for each title, and beneath each image what every named model answered."""
    figure = Figure(figsize=(1.05 * len(labels), 1.8 * len(rows)), layout="constrained")
    for band, (title, (images, answers)) in zip(
        figure.subfigures(len(rows), squeeze=False).flat, rows.items(), strict=True
    ):
        band.suptitle(title, x=0.005, y=0.9, ha="left", fontsize=11, fontweight="bold")
        for i, axes in enumerate(band.subplots(1, len(labels), squeeze=False).flat):
            axes.imshow(images[i, 0], cmap="gray", vmin=0, vmax=1)
            axes.set_axis_off()
            for line, (name, predicted) in enumerate(answers.items()):
                right = predicted[i] == labels[i]
                text = f"{name}: {predicted[i]} {'✓' if right else '✗'}"
                axes.annotate(
                    text,
                    (1, 0),
                    (0, -11 * (line + 1)),
                    "axes fraction",
                    "offset points",
                    ha="right",
                    fontsize=8,
                    color=BLUE if right else RED,
                )
    return figure
