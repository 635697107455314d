"""Ratings with intervals, a plain statement wherever a number would mislead, and the gaps between them."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, stdtrit

from luster.study.statistics.bradley_terry import Fit, Votes
from luster.study.statistics.clustered import FEWEST_CLUSTERS, critical
from luster.types import LusterError

MEAN_RATING, POINTS = 1000, 400 / math.log(10)  # as in Elo, 400 points are odds of ten to one
FEWEST_VOTES = 10
MOST_SYSTEMS = 300
POWER = 0.8
MOST_MORE_VOTES = 100_000


class Standing(NamedTuple):
    system: str
    rating: float | None
    low: float | None
    high: float | None
    votes: int  # that it took part in, against another system
    note: str = ""  # why it has no rating


class Gap(NamedTuple):
    above: str
    below: str
    difference: float
    low: float
    high: float
    more_votes: int | None  # between the two; 0 if they are separated, None if no practical number would do


@dataclass(frozen=True)
class Leaderboard:
    votes: Votes
    rated: Votes  # those between systems that have a rating
    notes: dict[int, str]  # by system, for each that has none

    @cached_property
    def _fit(self) -> Fit:
        return Fit(self.rated)

    @cached_property
    def standings(self) -> list[Standing]:
        """Best first, and then the systems with no rating."""
        names, counts = self.votes.systems, _votes_each(self.votes).tolist()
        unrated = [Standing(names[at], None, None, None, counts[at], note) for at, note in self.notes.items()]
        rated = [at for at in range(len(names)) if at not in self.notes]
        standings = []
        if rated:
            ratings = MEAN_RATING + POINTS * self._fit.strengths[rated]
            margins = POINTS * self._fit.spread(np.eye(len(names) + 1)[:, rated]).margin
            for at, rating, margin in zip(rated, ratings.tolist(), margins.tolist(), strict=True):
                standings.append(Standing(names[at], rating, rating - margin, rating + margin, counts[at]))
        return sorted(standings, key=lambda each: -(each.rating or 0)) + sorted(unrated)

    def gaps(self) -> list[Gap]:
        """Between neighbours in the ranking."""
        ranked = [each.system for each in self.standings if each.rating is not None]
        return [self.gap(*pair) for pair in pairwise(ranked)]

    def gap(self, above: str, below: str) -> Gap:
        for name in (above, below):
            if name not in self.votes.systems or self.votes.systems.index(name) in self.notes:
                raise LusterError(f"{name} has no rating here, so it has no gap to another system.")
        contrast = np.zeros((len(self.votes.systems) + 1, 1))
        contrast[self.votes.systems.index(above)] += 1
        contrast[self.votes.systems.index(below)] -= 1
        if not contrast.any():
            raise LusterError("Name two different systems.")
        difference, spread = (self._fit.strengths @ contrast).item(), self._fit.spread(contrast)
        margin, more = spread.margin.item(), None
        if abs(difference) > margin:
            more = 0
        else:
            # What has been learnt of this gap, directly or through other systems, in votes between the two.
            worth = 1 / (self._fit.plain_variance(contrast).item() * expit(difference) * expit(-difference))
            more = _more_votes(abs(difference), spread.variance.item(), spread.freedom.item(), worth)
        ends = (difference, difference - margin, difference + margin)
        return Gap(above, below, POINTS * ends[0], POINTS * ends[1], POINTS * ends[2], more)


def leaderboard(votes: pd.DataFrame) -> Leaderboard:
    """A system's votes against itself say nothing of its rating, and are left out."""
    everything = Votes.of(votes)
    if len(everything.systems) > MOST_SYSTEMS:
        raise LusterError(
            f"These votes name {len(everything.systems):,} systems, and the limit is {MOST_SYSTEMS}."
        )
    rated = between = everything.where(everything.a != everything.b)
    notes: dict[int, str] = {}
    # Leaving one system out can leave another with too few votes, or unbeaten.
    while len(notes) < len(between.systems):
        found = {at: note for at, note in _too_few(rated, between).items() if at not in notes}
        found = found or {at: note for at, note in _unbounded(rated).items() if at not in notes}
        if not found:
            break
        notes |= found
        rated = rated.where(~np.isin(rated.a, list(notes)) & ~np.isin(rated.b, list(notes)))
    return Leaderboard(between, rated, notes)


def _votes_each(votes: Votes) -> NDArray[np.intp]:
    return np.bincount(np.concatenate([votes.a, votes.b]), minlength=len(votes.systems))


def _too_few(votes: Votes, everything: Votes) -> dict[int, str]:
    size, notes = len(votes.systems), {}
    met = pd.unique(np.concatenate([votes.cluster * size + votes.a, votes.cluster * size + votes.b]))
    clusters, counts, totals = (
        np.bincount(met % size, minlength=size),
        _votes_each(votes),
        _votes_each(everything),
    )
    unit = "raters" if votes.by_rater else "conversations"
    for at in range(size):
        against = "" if counts[at] == totals[at] else " against systems that can be rated"
        if counts[at] < FEWEST_VOTES:
            notes[at] = f"Too few votes{against}: {counts[at]} of the {FEWEST_VOTES} that a rating needs."
        elif clusters[at] < FEWEST_CLUSTERS:
            notes[at] = (
                f"Too few {unit}{against}: {clusters[at]} of the {FEWEST_CLUSTERS} that a rating needs."
            )
    return notes


def _unbounded(votes: Votes) -> dict[int, str]:
    """Finite ratings exist only among systems that can each be reached from each by wins and ties."""
    points, counts = votes.points(), _votes_each(votes)
    if np.count_nonzero(points) == len(points) * (len(points) - 1) and len(points) > 1:
        return {}  # as in most studies, each has taken points from each
    _, group = connected_components(points, connection="strong")
    _, island = connected_components(points, connection="weak")
    inside = (points * (group[:, None] == group)).sum(1)
    main = group == np.bincount(group, inside).argmax() if inside.any() else np.zeros(len(group), bool)
    notes = {}
    for at in np.flatnonzero(~main).tolist():
        if not points[:, at].any():
            notes[at] = f"Unbeaten: it won all {counts[at]:,} votes, which puts no upper limit on a rating."
        elif not points[at].any():
            notes[at] = f"It lost all {counts[at]:,} votes, which puts no lower limit on a rating."
        elif main.any() and island[at] not in island[main]:
            notes[at] = "Not connected: no chain of votes links it to the rated systems."
        else:
            notes[at] = "Every vote that links it to the rest went one way, which puts no limit on the gap."
    return notes


def _more_votes(gap: float, variance: float, freedom: float, worth: float) -> int | None:
    """Until a true gap of this size is found with `POWER`, if new raters vote as these did."""
    more = np.unique(np.geomspace(1, MOST_MORE_VOTES, 400).round())
    growth = 1 + more / worth
    grown = (freedom + 1) * growth - 1
    enough = more[gap >= (critical(grown) + stdtrit(grown, POWER)) * np.sqrt(variance / growth)]
    return int(float(f"{enough[0]:.2g}")) if len(enough) else None
