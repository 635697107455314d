"""The Bradley-Terry model, with a tie as half a win for each side."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize, sparse
from scipy.special import expit

from luster.study.statistics.clustered import Floats, Spread, clusters_of, spread

Codes = NDArray[np.intp]
_RIDGE = 1e-8  # picks the solution whose strengths add up to nothing, and moves it by no visible amount


@dataclass(frozen=True)
class Votes:
    systems: list[str]
    a: Codes  # positions in `systems`
    b: Codes
    score: Floats  # side A's: 1, 0, or a half for a tie
    cluster: Codes
    by_rater: bool

    @classmethod
    def of(cls, votes: pd.DataFrame) -> Self:
        """From the columns `a`, `b`, `score`, `rater` and `conversation`."""
        sides = [(codes, names.tolist()) for codes, names in (votes[side].array.factorize() for side in "ab")]
        systems = sorted({name for _, names in sides for name in names})
        a, b = (
            np.array([bisect_left(systems, name) for name in names], np.intp)[codes] for codes, names in sides
        )
        return cls(systems, a, b, votes["score"].to_numpy(float), *clusters_of(votes))

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return replace(
            self, a=self.a[kept], b=self.b[kept], score=self.score[kept], cluster=self.cluster[kept]
        )

    def table(self, weights: Floats | None = None) -> Floats:
        """The sum of the weights by the systems on sides A and B."""
        size = len(self.systems)
        return np.bincount(self.a * size + self.b, weights, size**2).reshape(size, size).astype(float)

    def points(self) -> Floats:
        """What the row's system took from the column's."""
        return self.table(self.score) + self.table(1 - self.score).T


class Fit:
    """Strengths in log odds: one for each system, and last, if `lean` is given, one for that.

    `lean` is -1, 0 or 1 for each vote: whether something other than the systems favours B, neither or A.
    """

    def __init__(self, votes: Votes, lean: Codes | None = None) -> None:
        size = len(votes.systems)
        # Votes of one kind share a row of the design, so the fit's work does not grow with their number.
        kind, kinds = pd.factorize((votes.a * size + votes.b) * 3 + (1 if lean is None else lean + 1))
        pair, leans = np.divmod(kinds, 3)
        # A row has three entries. Plain indexing costs a small study far less than a sparse matrix does.
        self._columns = columns = np.column_stack([*np.divmod(pair, size), np.full(len(kinds), size)])
        self._values = values = np.column_stack([np.ones(len(kinds)), -np.ones(len(kinds)), leans - 1])
        places = (columns[:, :, None] * (size + 1) + columns[:, None, :]).ravel()
        products = values[:, :, None] * values[:, None, :]
        counts, won = np.bincount(kind), np.bincount(kind, votes.score)

        def surplus(strengths: Floats) -> Floats:
            excess = counts * expit(self._times_design(strengths)) - won
            return np.bincount(columns.ravel(), (excess[:, None] * values).ravel()) + _RIDGE * strengths

        def information(strengths: Floats) -> Floats:
            chance = expit(self._times_design(strengths))
            weights = (counts * chance * (1 - chance))[:, None, None] * products
            return np.bincount(places, weights.ravel()).reshape(size + 1, size + 1).astype(float)

        ridge = _RIDGE * np.eye(size + 1)
        solved = optimize.root(
            surplus, np.zeros(size + 1), jac=lambda at: information(at) + ridge, method="lm"
        )
        self.strengths: Floats = solved.x
        self._information = information(self.strengths)
        self._inverse = np.linalg.pinv(self._information, rtol=1e-11, hermitian=True)
        chance, cells = expit(self._times_design(self.strengths))[kind], (votes.cluster, kind)
        self._residuals = sparse.coo_array((votes.score - chance, cells))
        self._weights = sparse.coo_array((chance * (1 - chance), cells))

    def spread(self, contrasts: Floats) -> Spread:
        """Of each column's weighted sum of the strengths."""
        effects = self._times_design(self._inverse @ contrasts)  # of a vote of each kind
        return spread(self._residuals @ effects, self._weights @ effects**2)

    def plain_variance(self, contrasts: Floats) -> Floats:
        """What it would be if the votes were independent, and none a tie."""
        return (contrasts * (self._inverse @ contrasts)).sum(0)

    def determines(self, contrast: Floats) -> bool:
        return np.allclose(self._information @ self._inverse @ contrast, contrast, atol=1e-4)

    def _times_design(self, strengths: Floats) -> Floats:
        return np.einsum("ke,ke...->k...", self._values, strengths[self._columns])
