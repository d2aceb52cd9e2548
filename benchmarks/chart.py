"""The results as a picture."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.cases import CASES, LIBRARIES
from benchmarks.report import COLUMNS, number

# Colours that stay apart for colour-blind readers, each with a marker of its own.
_STYLES = dict(zip(COLUMNS, [("#0072b2", "o"), ("#e69f00", "s"), ("#d55e00", "D"), ("#777", "^")]))


def draw(results, path):
    names = results.names()
    rows = np.arange(len(names))
    figure = Figure(figsize=(14, 1.6 + 0.36 * len(names)), layout="constrained")
    ratio, step, peak, first, memory = figure.subplots(1, 5, sharey=True)

    ratios = [results.ratio(name) for name in names]
    targets = [CASES[name].target for name in names]
    ratio.barh(rows, np.subtract(ratios, 1), 0.6, left=1, color=_STYLES["pullback"][0])
    ratio.plot(targets, rows, "k|", markersize=14, markeredgewidth=2, label="target")
    for row, value, target in zip(rows, ratios, targets):
        end = (np.fmax(value, target), row)
        ratio.annotate(number(value, "×"), end, (5, 0), textcoords="offset points", va="center")
    ratio.axvline(1, color="black", linewidth=0.8)
    title = "Speed over the fastest peer"
    if results.names(table="networks"):
        title += "\n(networks: over eager PyTorch)"
    ratio.set(title=title, xscale="log", yticks=rows, yticklabels=names)
    ratio.set_xlim(0.8 * np.nanmin([1, *ratios]), 3 * np.nanmax([*targets, *ratios]))
    ratio.set_ylim(len(names) - 0.5, -0.5)

    def dots(axes, title, value, scale="log"):
        for library, (colour, marker) in _STYLES.items():
            values = [value(name, library) for name in names]
            label = LIBRARIES[library].title if axes is step else None
            front = 3 if library == "pullback" else 2
            axes.plot(values, rows, marker, color=colour, label=label, zorder=front)
        axes.set(title=title, xscale=scale)
        axes.grid(color="#e4e4e4")

    dots(step, "Step, ms", lambda *key: 1e3 * results.get(*key))
    dots(peak, "Share of matmul peak, %", lambda *key: 100 * results.share_of_peak(*key), "linear")
    dots(first, "First call, s", lambda *key: results.get(*key, "first_call"))
    dots(memory, "Peak memory, MB", lambda *key: 1e-6 * results.get(*key, "peak_bytes"), "linear")
    for axes in (peak, memory):
        axes.set_xlim(left=0)
    for axes in figure.axes:
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)
