"""Confidence intervals and paired tests. The dialogue is the unit, since its turns are not independent."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from luster.evaluation.replies import Share, pooled

_RESAMPLES = 2000


class Difference(NamedTuple):
    difference: float
    low: float
    high: float
    p: float


def success_interval(successes: Sequence[bool]) -> tuple[float, float]:
    """Wilson's 95% interval, which holds at 0% and 100% too."""
    low, high = stats.binomtest(sum(successes), len(successes)).proportion_ci(method="wilson")
    return float(low), float(high)


def interval(shares: Sequence[Share]) -> tuple[float, float] | None:
    """The 95% percentile bootstrap interval of a pooled rate or mean, from each dialogue's share."""
    if len(shares) < 2 or pooled(shares) is None:
        return None
    return _middle(_ratio(_resampled(len(shares)) @ np.array(shares)))


def paired(first: Sequence[Share], second: Sequence[Share]) -> Difference | None:
    """How far the second is above the first on the same goals, with a two-sided permutation test."""
    before, after = pooled(first), pooled(second)
    if len(first) < 2 or before is None or after is None:
        return None
    a, b, counts = np.array(first, float), np.array(second, float), _resampled(len(first))
    low, high = _middle(_ratio(counts @ b) - _ratio(counts @ a))
    # Under the null hypothesis, either system could have had either dialogue of a pair.
    swapped = np.random.default_rng(0).integers(2, size=counts.shape) @ (b - a)
    chance = _ratio(b.sum(0) - swapped) - _ratio(a.sum(0) + swapped)
    as_extreme = np.count_nonzero(~(np.abs(chance) < abs(after - before) - 1e-12))
    return Difference(after - before, low, high, (int(as_extreme) + 1) / (_RESAMPLES + 1))


def mcnemar(first: Sequence[bool], second: Sequence[bool]) -> float:
    """The exact two-sided p-value, from the goals on which only one of the two succeeds."""
    winners = [b for a, b in zip(first, second, strict=True) if a != b]
    return float(stats.binomtest(sum(winners), len(winners)).pvalue) if winners else 1.0


@lru_cache(maxsize=1)  # every measure of a run uses the same ones
def _resampled(size: int) -> NDArray[np.int64]:
    """How often each dialogue is drawn, in each resample."""
    return np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _RESAMPLES)


def _ratio(sums: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(divide="ignore", invalid="ignore"):
        return sums[:, 0] / sums[:, 1]


def _middle(values: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.percentile(values[np.isfinite(values)], [2.5, 97.5])
    return float(low), float(high)
