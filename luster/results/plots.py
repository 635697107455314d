"""The results' plots, sized for a paper's column or page."""

import re
from collections.abc import Callable, Mapping, Sequence
from io import StringIO
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from luster.results.report import Report

# For the whole process, because a context would leak between the app's threads. Names stay text, and
# journals refuse the Type 3 fonts that are the default.
matplotlib.rcParams.update({"text.parse_math": False, "pdf.fonttype": 42})

_BLUE = "#0072b2"
_LONGEST_NAME = 40
_MOST_WRITTEN_CELLS = 12


def leaderboard(report: Report) -> Figure | None:
    rated = [each for each in report.standings if each.rating is not None]
    if not rated:
        return None
    figure = Figure((5.5, 0.9 + 0.24 * len(rated)), layout="constrained")
    intervals = {each.system: (each.rating, each.low, each.high) for each in rated}
    _intervals(figure.add_subplot(), list(intervals), intervals, "Bradley-Terry rating, with 95% interval")
    return figure


def wins(report: Report) -> Figure | None:
    shares, size = report.wins, len(report.wins)
    if report.pairs.empty:
        return None
    side = 3 + min(0.45 * size, 3 + 0.13 * size)
    figure = Figure((side + 1, side), layout="constrained")
    axes, names = figure.add_subplot(), list(map(_short, shares.index))
    image = axes.imshow(shares, cmap="RdBu", vmin=0, vmax=1)
    axes.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor", fontsize=8)
    axes.set_yticks(range(size), names, fontsize=8)
    figure.colorbar(image, shrink=0.7, format=PercentFormatter(1), label="Points taken by the row's system")
    if size <= _MOST_WRITTEN_CELLS:
        for (row, column), share in np.ndenumerate(shares.to_numpy()):
            if not np.isnan(share):
                colour = "white" if abs(share - 0.5) > 0.3 else "black"
                axes.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour, fontsize=8)
    return figure


def outcomes(report: Report) -> Figure | None:
    if not (measures := report.outcomes):
        return None
    systems = sorted({system for means in measures.values() for system in means})
    figure = Figure((1.6 + 2.4 * len(measures), 1 + 0.26 * len(systems)), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, (measure, means) in zip(panels, measures.items(), strict=True):
        _intervals(axes, systems, {system: mean[:3] for system, mean in means.items()}, measure)
    return figure


def emotion(report: Report) -> Figure | None:
    if report.emotions.empty:
        return None
    figure = Figure((6.5, 2.8), layout="constrained")
    axes, lines = figure.add_subplot(), {}
    for place, (system, rows) in enumerate(report.emotions.groupby("system")):
        [lines[system]] = axes.plot(rows["turn"], rows["sentiment"], marker="os^Dv"[place % 5], markersize=4)
    axes.axhline(0, color="grey", linewidth=0.6)
    axes.set(xlabel="User message", ylabel="Mean sentiment")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(lines.values(), map(_short, lines), loc="outside right upper", frameon=False, fontsize=9)
    return figure


def inline_emotion(report: Report) -> str:
    """As an SVG element that takes the page's ink and paper. Matplotlib draws every name as outlines."""
    if not (figure := emotion(report)):
        return ""
    figure.savefig(image := StringIO(), format="svg", transparent=True)
    element = re.sub(
        r"^.*?(?=<svg)|<(style|metadata).*?</\1>|<!--.*?-->", "", image.getvalue(), flags=re.DOTALL
    )
    return element.replace("#000000", "currentColor")


PLOTS: dict[str, Callable[[Report], Figure | None]] = {
    plot.__name__: plot for plot in (leaderboard, wins, outcomes, emotion)
}


def _intervals(axes: Axes, systems: list[str], intervals: Mapping[str, Sequence[Any]], label: str) -> None:
    rows = [systems.index(system) for system in intervals]
    values, lows, highs = np.array(list(intervals.values()), float).T
    axes.hlines(rows, lows, highs, color=_BLUE)
    axes.plot(values, rows, "o", color=_BLUE, markersize=4)
    axes.set_yticks(range(len(systems)), list(map(_short, systems)), fontsize=9)
    axes.set_ylim(len(systems) - 0.4, -0.6)
    axes.set_xlabel(label, fontsize=9)
    axes.grid(axis="x", color="#ddd", linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
