"""A job's figures as lines that a template can draw."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

# These come first, in this order. A trainer's other figures follow them.
_CHIEF = {
    "reward": "Reward",
    "kl": "KL to the parent",
    "entropy": "Entropy",
    "clip_fraction": "Clip fraction",
    "success": "Success",
    "loss": "Loss",
}
_SMOOTHED_FROM = 12  # points
_PARTS = 10  # the trend is a moving mean over this part of the curve


class Curve(NamedTuple):
    title: str
    chief: bool
    latest: float
    low: float
    high: float
    steps: tuple[int, int]
    line: str  # SVG points in a box of 100 by 100
    trend: str


def curves_of(figures: Mapping[str, Sequence[tuple[int, float]]]) -> list[Curve]:
    names = [name for name in _CHIEF | dict.fromkeys(figures) if name in figures]
    return [_curve(name, figures[name]) for name in names]


def _curve(name: str, points: Sequence[tuple[int, float]]) -> Curve:
    steps, values = zip(*points, strict=True)
    low, high = min(values), max(values)

    def line(heights: Sequence[float]) -> str:
        xs = [100 * (step - steps[0]) / ((steps[-1] - steps[0]) or 1) for step in steps]
        ys = [100 * (high - height) / (high - low) if high > low else 50 for height in heights]
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))

    reach = len(values) // _PARTS if len(values) >= _SMOOTHED_FROM else 0
    windows = (values[max(at - reach, 0) : at + reach + 1] for at in range(len(values)))
    title = _CHIEF.get(name, name.replace("_", " ").capitalize().replace(" kl", " KL"))
    trend = line([sum(window) / len(window) for window in windows])
    return Curve(title, name in _CHIEF, values[-1], low, high, (steps[0], steps[-1]), line(values), trend)
