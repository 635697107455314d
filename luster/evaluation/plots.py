"""The report's plots, each as an SVG image."""

from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from luster.evaluation.simulation import Run
from luster.evaluation.summary import Summary
from luster.evaluation.tables import causes_by_frequency

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_FEWEST_DIALOGUES = 5  # a mean of fewer is noise

Bounds = Sequence[float] | None


def plots(runs: Sequence[Run], summaries: dict[str, Summary]) -> Iterator[tuple[str, bytes]]:
    """Each plot's title and image."""
    drawings = {
        "Success by domain, with 95% intervals": lambda axes: _success(axes, summaries),
        "Failed dialogues by cause": lambda axes: _causes(axes, summaries),
        "Mean sentiment after each reply": lambda axes: _sentiment(axes, runs),
        "The user's emotions": lambda axes: _emotions(axes, summaries),
    }
    if not causes_by_frequency(summaries):
        del drawings["Failed dialogues by cause"]
    for title, draw in drawings.items():
        with rc_context({"axes.spines.top": False, "axes.spines.right": False}):
            figure, image = Figure((5.4, 3.8), layout="constrained"), BytesIO()
            draw(figure.add_subplot())
            figure.legend(loc="outside lower center", ncols=min(len(runs), 2), frameon=False)
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        yield title, image.getvalue()


def _bars(axes: Axes, labels: Sequence[str], series: Mapping[str, Sequence[tuple[float, Bounds]]]) -> None:
    height = 0.8 / len(series)
    for place, (system, bars) in enumerate(series.items()):
        rows = np.arange(len(labels)) - 0.4 + height * (place + 0.5)
        axes.barh(rows, [value for value, _ in bars], height, label=system, color=_colour(place))
        for row, (_, bounds) in zip(rows, bars, strict=True):
            if bounds:
                axes.hlines(row, bounds[0], bounds[1], color="#222", linewidth=1)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 5) - 0.4, -0.6)  # downwards, and a lone bar does not fill the plot


def _colour(place: int) -> str:
    return _COLOURS[place % len(_COLOURS)]


def _success(axes: Axes, summaries: dict[str, Summary]) -> None:
    series = {
        system: [(s["success"], s["intervals"]["success"])]
        + [(domain["success"], domain["interval"]) for domain in s["domains"].values()]
        for system, s in summaries.items()
    }
    _bars(axes, ["whole goal", *next(iter(summaries.values()))["domains"]], series)
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _causes(axes: Axes, summaries: dict[str, Summary]) -> None:
    causes = causes_by_frequency(summaries)
    _bars(
        axes, causes, {name: [(s["causes"].get(c, 0), None) for c in causes] for name, s in summaries.items()}
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _emotions(axes: Axes, summaries: dict[str, Summary]) -> None:
    series = {name: [(share, None) for share in s["emotions"].values()] for name, s in summaries.items()}
    _bars(axes, list(next(iter(summaries.values()))["emotions"]), series)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _sentiment(axes: Axes, runs: Sequence[Run]) -> None:
    for place, run in enumerate(runs):
        users = [outcome.episode.users for outcome in run.outcomes]
        turns = [
            [each[turn].sentiment for each in users if turn < len(each)]
            for turn in range(1, max(map(len, users)))
        ]
        means = [np.mean(turn) for turn in turns if len(turn) >= min(_FEWEST_DIALOGUES, len(users))]
        axes.plot(range(1, len(means) + 1), means, "o-", label=run.system, color=_colour(place), markersize=4)
    axes.axhline(0, color="#999", linewidth=0.8)
    axes.set(xlabel="reply", ylim=(-1.05, 1.05))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
