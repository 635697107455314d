"""The Bradley-Terry model, with a tie as half a win for each side."""

from dataclasses import dataclass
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
        sides, systems = pd.factorize(pd.concat([votes["a"], votes["b"]]), sort=True)
        a, b = sides.reshape(2, -1)
        return cls(list(systems), a, b, votes["score"].to_numpy(float), *clusters_of(votes))

    def where(self, kept: NDArray[np.bool_]) -> Self:
        columns = (column[kept] for column in (self.a, self.b, self.score, self.cluster))
        return type(self)(self.systems, *columns, by_rater=self.by_rater)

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
        columns = np.column_stack([*np.divmod(pair, size), np.full(len(kinds), size)])
        values = np.column_stack([np.ones(len(kinds)), -np.ones(len(kinds)), leans - 1])
        starts = np.arange(0, values.size + 1, 3)
        self._design = design = sparse.csr_array((values.ravel(), columns.ravel(), starts))
        transposed, counts, won = design.T.tocsr(), np.bincount(kind), np.bincount(kind, votes.score)

        def surplus(strengths: Floats) -> Floats:
            return transposed @ (counts * expit(design @ strengths) - won) + _RIDGE * strengths

        def information(strengths: Floats) -> Floats:
            chance = expit(design @ strengths)
            weights = (counts * chance * (1 - chance))[:, None] * values
            places = columns[:, :, None] * (size + 1) + columns[:, None, :]
            products = weights[:, :, None] * values[:, None, :]
            return np.bincount(places.ravel(), products.ravel()).reshape(size + 1, size + 1)

        ridge = _RIDGE * np.eye(size + 1)
        start = np.zeros(size + 1)
        self.strengths: Floats = optimize.root(
            surplus, start, jac=lambda s: information(s) + ridge, method="lm"
        ).x
        self._information = information(self.strengths)
        self._inverse = np.linalg.pinv(self._information, rtol=1e-11, hermitian=True)
        chance, cells = expit(design @ self.strengths)[kind], (votes.cluster, kind)
        self._residuals = sparse.coo_array((votes.score - chance, cells)).tocsr()
        self._weights = sparse.coo_array((chance * (1 - chance), cells)).tocsr()

    def spread(self, contrasts: Floats) -> Spread:
        """Of each column's weighted sum of the strengths."""
        effects = self._design @ (self._inverse @ contrasts)  # of a vote of each kind
        return spread(self._residuals @ effects, self._weights @ effects**2)

    def plain_variance(self, contrasts: Floats) -> Floats:
        """What it would be if the votes were independent, and none a tie."""
        return (contrasts * (self._inverse @ contrasts)).sum(0)

    def determines(self, contrast: Floats) -> bool:
        return np.allclose(self._information @ self._inverse @ contrast, contrast, atol=1e-4)
