"""The simulated user's rewards: section 3.3 of the LUSTER paper."""

from collections.abc import Sequence
from statistics import fmean, pstdev

from luster.simulator.emotion import SENTIMENT
from luster.simulator.user import User

TURN, SUCCESS, FAILURE = -1.0, 80.0, -40.0


def task_reward(over: bool, succeeded: bool) -> float:
    return (SUCCESS if succeeded else FAILURE) if over else TURN


def expected_sentiment(user: User) -> float:
    return sum(valence * user.probabilities[emotion] for emotion, valence in SENTIMENT.items())


def emotion_advantages(sentiments: Sequence[float], spread: float = 0.0) -> list[float]:
    """Equation 19, or with a fixed `spread` in place of the group's own."""
    if len(set(sentiments)) == 1:
        return [0.0] * len(sentiments)
    mean, spread = fmean(sentiments), spread or pstdev(sentiments)
    return [(sentiment - mean) / spread for sentiment in sentiments]


def combined(task: Sequence[float], emotion: Sequence[float], rho: float) -> list[float]:
    """Equation 25."""
    return [rho * advantage + reward for advantage, reward in zip(task, emotion, strict=True)]
