"""The small satisfaction model: three linear heads on the words of a reply and its context.

Two heads estimate the shares of raters who would go below and above 3. The raters saw only replies that
people wrote, so a third estimates whether the reply is sound at all: whole, to the point and no repeat.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from luster.judges.features import WIDTH, feature_matrix
from luster.judges.types import Candidate, Contest, Score, Usage, Verdict
from luster.model.checkpoints import SHIPPED
from luster.types import Conversation, LusterError, Message

Array = NDArray[Any]

WEIGHTS = SHIPPED / "satisfaction" / "weights.npz"
TIE = 0.05  # between two dialogues' mean scores
_SOFTNESS = 0.02  # of a share of raters


class Thresholds(NamedTuple):
    """How far above the usual share of raters a head must go to move the score by half a point."""

    low: float
    high: float


def scores_of(heads: Array, thresholds: Thresholds) -> Array:
    """From [replies, 3] outputs. Nine ratings in ten are 3, so an expected rating would hardly vary."""
    low, high = expit((heads[:, :2] - thresholds) / _SOFTNESS).T
    # A doubtful reply earns no praise and loses a little. Only one that is clearly unsound falls to 1.
    doubtful, unsound = expit(-1 - heads[:, 2]), expit(-4 - heads[:, 2])
    return 1 + (2 + high * (1 - doubtful) - low - 0.4 * doubtful) * (1 - unsound)


@dataclass
class Satisfaction:
    weights: Array  # [WIDTH, 3]
    thresholds: Thresholds
    usage: Usage = field(default_factory=Usage)

    def __post_init__(self) -> None:
        self.weights = self.weights.astype(np.float16).astype(np.float32)  # as they are saved
        self.id = f"satisfaction@{hashlib.sha256(self.weights.tobytes()).hexdigest()[:12]}"

    @classmethod
    def load(cls, path: Path = WEIGHTS) -> Self:
        try:
            with np.load(path) as saved:
                return cls(saved["weights"].reshape(WIDTH, 3), Thresholds(*saved["thresholds"]))
        except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise LusterError(f"{path} is not a satisfaction model, or is damaged.") from error

    def save(self, path: Path) -> None:
        np.savez_compressed(path, weights=self.weights.astype(np.float16), thresholds=self.thresholds)

    def rate(self, candidates: Sequence[Candidate]) -> list[Score]:
        if not candidates:
            return []
        heads = feature_matrix(candidates) @ self.weights
        return [Score(value, "") for value in scores_of(heads, self.thresholds).tolist()]

    def compare(self, contests: Sequence[Contest]) -> list[Verdict]:
        """By the mean score of the replies. It does not read the goal."""
        verdicts = []
        for contest in contests:
            first, second = self._mean(contest.first), self._mean(contest.second)
            reason = f"Mean scores: {first:.2f} and {second:.2f}."
            if abs(first - second) < TIE:
                verdicts.append(Verdict("tie", reason))
            else:
                verdicts.append(Verdict("first" if first > second else "second", reason))
        return verdicts

    def _mean(self, messages: tuple[Message, ...]) -> float:
        replies = [at for at, message in enumerate(messages) if message.role == "assistant"]
        scores = self.rate([(Conversation(messages[:at]), messages[at].content) for at in replies])
        return fmean(score.value for score in scores)
