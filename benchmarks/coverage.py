"""`python -m benchmarks.coverage`: how often the leaderboard's 95% intervals hold the true rating."""

from dataclasses import dataclass
from itertools import combinations

import click
import numpy as np
import pandas as pd
from scipy.special import expit
from tqdm import tqdm

from luster.cli import Command, json_option, print_json, print_table
from luster.study.statistics.clustered import Floats
from luster.study.statistics.leaderboard import MEAN_RATING, POINTS, leaderboard


@dataclass(frozen=True)
class Design:
    name: str
    systems: int
    raters: int
    votes_each: int
    taste: float  # the standard deviation, in log odds, of a rater's own liking for a system
    ties: float = 0.5  # half the width, in log odds, of the band in which a rater sees no difference
    span: float = 0.8  # from the weakest system to the strongest, in log odds
    uneven: float = 0.0  # the standard deviation of the logarithm of a rater's number of votes
    side: float = 0.0  # log odds in favour of side A

    @property
    def names(self) -> list[str]:
        return [f"system-{number}" for number in range(self.systems)]

    def chances(self, lead: Floats) -> tuple[Floats, Floats]:
        """That A wins, and that it does not lose."""
        return expit(lead + self.side - self.ties), expit(lead + self.side + self.ties)

    def strengths(self) -> Floats:
        return np.linspace(-self.span / 2, self.span / 2, self.systems)

    def draw(self, random: np.random.Generator) -> pd.DataFrame:
        sizes = self.votes_each * random.lognormal(-(self.uneven**2) / 2, self.uneven, self.raters)
        rater = np.repeat(np.arange(self.raters), np.maximum(sizes.round(), 1).astype(int))
        liking = self.strengths() + random.normal(0, self.taste, (self.raters, self.systems))
        a = random.integers(self.systems, size=len(rater))
        b = (a + random.integers(1, self.systems, len(rater))) % self.systems
        score = (random.random(len(rater)) < self.chances(liking[rater, a] - liking[rater, b])).mean(0)
        names = np.array(self.names)
        return pd.DataFrame(
            {"a": names[a], "b": names[b], "score": score, "rater": rater, "conversation": np.arange(len(a))}
        )

    def truth(self) -> Floats:
        """The ratings that endless raters would give: by quadrature over tastes, and Zermelo's iteration."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        points, strengths = np.zeros((self.systems, self.systems)), self.strengths()
        for a, b in combinations(range(self.systems), 2):
            lead = strengths[a] - strengths[b] + nodes * self.taste * 2**0.5
            either_side = (np.mean(self.chances(lead), 0) + 1 - np.mean(self.chances(-lead), 0)) / 2
            points[a, b] = np.average(either_side, weights=weights)
            points[b, a] = 1 - points[a, b]
        odds = np.ones(self.systems)
        for _ in range(2000):
            odds = points.sum(1) / ((points + points.T) / (odds[:, None] + odds)).sum(1)
        return MEAN_RATING + POINTS * (np.log(odds) - np.log(odds).mean())


DESIGNS = (
    Design("50 raters, 2 systems", 2, 50, 10, taste=0.5),
    Design("50 raters, 4 systems", 4, 50, 10, taste=0.5),
    Design("raters all alike", 4, 50, 10, taste=0),
    Design("strong tastes", 4, 30, 30, taste=1.2),
    Design("10 colleagues", 3, 10, 15, taste=0.6),
    Design("5 colleagues", 2, 5, 20, taste=0.6),
    Design("3 colleagues", 3, 3, 40, taste=0.6),
    Design("5 colleagues, uneven", 3, 5, 30, taste=0.6, uneven=0.7),
    Design("a few raters do most", 6, 40, 25, taste=0.6, uneven=1.3),
    Design("mostly ties", 3, 30, 10, taste=0.5, ties=1.8),
    Design("no ties, a side bias", 3, 30, 10, taste=0.5, ties=0, side=0.5),
    Design("one far ahead", 2, 20, 8, taste=0.5, span=2.2),
    Design("12 systems, thinly", 12, 25, 10, taste=0.5, span=2),
)


def coverage(design: Design, studies: int, seed: int = 0) -> dict[str, float]:
    """The share of the ratings' intervals that hold the truth, and of those for the first two's gap."""
    random, truth = np.random.default_rng(seed), dict(zip(design.names, design.truth(), strict=True))
    first, second, *_ = design.names
    ratings, gaps = [], []
    for _ in range(studies):
        board = leaderboard(design.draw(random))
        if board.notes:  # the other ratings are then about another mean
            continue
        ratings += [each.low <= truth[each.system] <= each.high for each in board.standings]
        gap = board.gap(first, second)
        gaps.append(gap.low <= truth[first] - truth[second] <= gap.high)
    return {"ratings": float(np.mean(ratings)), "gaps": float(np.mean(gaps)), "rated": len(gaps) / studies}


@click.command(cls=Command)
@click.option("--studies", type=click.IntRange(10), default=2000, show_default=True, help="Of each design.")
@click.option("--seed", default=0, show_default=True)
@json_option
def main(studies: int, seed: int, as_json: bool) -> None:
    """Simulate studies whose raters have tastes of their own, and count the intervals that hold the truth."""
    rows = [
        {"design": design.name, **coverage(design, studies, seed)} for design in tqdm(DESIGNS, leave=False)
    ]
    if as_json:
        print_json(rows)
    else:
        cells = ([name, *(f"{share:.1%}" for share in shares)] for name, *shares in map(dict.values, rows))
        print_table(["Design", "Ratings covered", "Gaps covered", "Studies with every system rated"], cells)


if __name__ == "__main__":
    main()
