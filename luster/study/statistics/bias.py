"""Whether a side, or the longer reply, wins more often than the systems' strengths explain."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from luster.study.statistics.bradley_terry import Codes, Fit, Votes
from luster.study.statistics.clustered import FEWEST_CLUSTERS
from luster.study.statistics.leaderboard import FEWEST_VOTES

_UNBOUNDED = 8  # log odds that only a clean sweep gives


class Bias(NamedTuple):
    favoured: str
    share: float | None  # of the points that it takes between equally strong systems; a half is no bias
    low: float | None
    high: float | None
    votes: int
    note: str = ""  # why there is no figure


def biases(votes: pd.DataFrame) -> list[Bias]:
    """`shown_first` says whether side A was. `longer` is A's length less B's, or missing with no text."""
    coded = Votes.of(votes)
    longer = np.sign(votes["longer"].astype(float).fillna(0)).to_numpy(np.intp)
    first = votes["shown_first"].to_numpy(np.intp)
    return [_bias("Side A", coded, first), _bias("The longer reply", coded, longer)]


def _bias(favoured: str, votes: Votes, lean: Codes) -> Bias:
    count = int(np.count_nonzero(lean))
    if count < FEWEST_VOTES or len(np.unique(votes.cluster[lean != 0])) < FEWEST_CLUSTERS:
        return Bias(favoured, None, None, None, count, "Too few votes bear on it.")
    fit, contrast = Fit(votes, lean), np.eye(len(votes.systems) + 1)[:, -1:]
    if abs(odds := fit.strengths[-1]) > _UNBOUNDED:
        return Bias(favoured, None, None, None, count, "The votes that bear on it all went one way.")
    if not fit.determines(contrast):
        note = "It always goes with the same system, so the two cannot be told apart."
        return Bias(favoured, None, None, None, count, note)
    margin = fit.spread(contrast).margin.item()
    share, low, high = expit([odds, odds - margin, odds + margin]).tolist()
    return Bias(favoured, share, low, high, count)
