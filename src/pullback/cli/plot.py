"""The picture of a run: learning curves, the confusion matrix and the worst mistakes."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pullback import special

_MISTAKES = 12
_MAX_NUMBERED_CLASSES = 16  # beyond this the counts do not fit in the matrix's cells


def check_format(path: Path) -> None:
    """Raises unless the file's suffix names a kind of picture."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--plot cannot write {path}. End its name in .png, .svg or .pdf.")


def figure(
    history: list[dict[str, Any]], images: np.ndarray, labels: np.ndarray, logits: np.ndarray
) -> Figure:
    """Draws the epochs so far, and how the model's logits do on the test images or rows."""
    heights = [5, 2] if images.ndim == 3 else [5]
    page = Figure(figsize=(12, 6 * sum(heights) / 7), dpi=110, layout="constrained")
    top, *below = page.subfigures(len(heights), 1, squeeze=False, height_ratios=heights).flat
    loss, accuracy, confusion = top.subplots(1, 3, width_ratios=[4, 4, 5])
    _curve(loss, history, "loss", "Training loss")
    loss.set_ylim(bottom=0)
    _curve(accuracy, history, "test_accuracy", f"Test accuracy: {history[-1]['test_accuracy']:.2%}")
    accuracy.yaxis.set_major_formatter(PercentFormatter(1))
    _confusion(confusion, labels, logits)
    for row in below:
        _mistakes(row, images, labels, logits)
    return page


def _curve(axes: Axes, history: list[dict[str, Any]], key: str, title: str) -> None:
    axes.plot([row["epoch"] for row in history], [row[key] for row in history], ".-")
    axes.set(title=title, xlabel="Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.3)


def _confusion(axes: Axes, labels: np.ndarray, logits: np.ndarray) -> None:
    classes = logits.shape[1]
    counts = np.zeros((classes, classes), int)
    np.add.at(counts, (labels, logits.argmax(axis=1)), 1)
    # The diagonal dwarfs the rest, so a linear scale would show no mistakes at all.
    axes.imshow(counts, cmap="Blues", norm=PowerNorm(0.4, vmin=0))
    axes.set(title="Confusion matrix", xlabel="Predicted", ylabel="True")
    if classes <= _MAX_NUMBERED_CLASSES:
        axes.set(xticks=range(classes), yticks=range(classes))
        for true, predicted in np.argwhere(counts):
            count = counts[true, predicted]
            colour = "white" if count > counts.max() / 4 else "black"
            axes.text(predicted, true, str(count), ha="center", va="center", color=colour, size=7)


def _mistakes(row: SubFigure, images: np.ndarray, labels: np.ndarray, logits: np.ndarray) -> None:
    log_shares = special.log_softmax(logits, axis=1).numpy()
    predicted = logits.argmax(axis=1)
    wrong = np.flatnonzero(predicted != labels)
    worst = wrong[np.argsort(log_shares[wrong, labels[wrong]])][:_MISTAKES]
    row.suptitle("Worst mistakes, by loss" if len(worst) else "No mistakes")
    cells = row.subplots(1, _MISTAKES)
    for axes in cells:
        axes.set_axis_off()
    for axes, i in zip(cells, worst):
        axes.imshow(images[i], cmap="gray_r", vmin=images.min(), vmax=images.max())
        sureness = np.exp(log_shares[i, predicted[i]])
        axes.set_title(f"true {labels[i]}\nsaid {predicted[i]} ({sureness:.0%})", size=8)
