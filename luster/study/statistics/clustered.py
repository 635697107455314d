"""95% intervals that allow for clustering, and that hold with few clusters and uneven ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

Floats = NDArray[np.float64]

FEWEST_CLUSTERS = 3
_NOTHING = 1e-12


class Spread(NamedTuple):
    """Of several estimates."""

    variance: Floats
    freedom: Floats

    @property
    def margin(self) -> Floats:
        return critical(self.freedom) * np.sqrt(self.variance)


class Mean(NamedTuple):
    value: float
    low: float | None  # None with too few clusters
    high: float | None
    size: int


def critical(freedom: Floats | float) -> Floats:
    return stdtrit(freedom, 0.975)


def spread(influence: Floats, information: Floats) -> Spread:
    """Both are (clusters, estimates): how far a cluster pulls an estimate, and how much of it it decides.

    A fit leans towards a large cluster and so hides its residual, which the leverage puts back (as in Bell
    and McCaffrey's CR2). The degrees of freedom follow the effective number of clusters, not their count.
    """
    independent = information.sum(0)
    leverage = information / independent
    variance = (influence**2 / np.maximum(1 - leverage, _NOTHING)).sum(0)
    freedom = np.maximum(1 / (leverage**2).sum(0) - 1, 1)
    # Clusters that all agree exactly, as when every vote is a tie, do not make an estimate certain.
    return Spread(np.where(variance > _NOTHING * independent, variance, independent), freedom)


def clusters_of(labels: pd.DataFrame) -> tuple[NDArray[np.intp], bool]:
    """Each label's cluster, and whether those are raters. Without enough raters, they are conversations."""
    raters, names = labels["rater"].array.factorize()
    if len(names) >= FEWEST_CLUSTERS and raters.min() >= 0:
        return raters, True
    conversations, _ = pd.factorize(labels["conversation"])
    if len(names) < FEWEST_CLUSTERS:
        return conversations, False
    return pd.factorize(np.where(raters < 0, len(names) + conversations, raters))[0], True


def bounded_mean(labels: pd.DataFrame, least: float, most: float) -> Mean:
    """The mean `value`, with Wilson's interval at the effective sample size, which stays on the scale."""
    shares = (labels["value"].to_numpy(float) - least) / (most - least)
    clusters, share = clusters_of(labels)[0], shares.mean()
    sizes = np.bincount(clusters)
    if len(sizes) < FEWEST_CLUSTERS:
        return Mean(float(least + share * (most - least)), None, None, len(shares))
    influence = np.bincount(clusters, shares - share) / len(shares)
    found = spread(influence[:, None], sizes[:, None] / len(shares) ** 2 / 4)
    effective = share * (1 - share) / found.variance[0] or len(sizes)
    pull = critical(found.freedom[0]) ** 2 / effective
    middle, margin = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    ends = np.clip([share, (middle - margin) / (1 + pull), (middle + margin) / (1 + pull)], 0, 1)
    value, low, high = map(float, least + ends * (most - least))
    return Mean(value, low, high, len(shares))
