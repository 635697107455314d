"""The user's next emotion: a multinomial logistic model of the corpus, shifted by the coded effects."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from luster.simulator.features import Features
from luster.types import EMOTIONS

WEIGHTS_FILE = files(__package__).joinpath("emotion.json")
SENTIMENT = {"satisfied": 1, "dissatisfied": -1, "abusive": -1}
_WORST_TO_BEST = ("abusive", "dissatisfied", "fearful", "apologetic", "neutral", "excited", "satisfied")
_DISPLEASED = np.array([-SENTIMENT.get(emotion, int(emotion == "excited")) for emotion in EMOTIONS])


@dataclass(frozen=True)
class EmotionModel:
    bias: list[float]  # like every row of weights, in the order of EMOTIONS
    weights: dict[str, list[float]]  # by feature

    def logits(self, features: Features) -> NDArray[np.float64]:
        known = [name for name in features if name in self.weights]
        rows = np.array([self.bias, *(self.weights[name] for name in known)])
        return np.array([1.0, *(features[name] for name in known)]) @ rows

    def probabilities(self, features: Features, displeasure: float = 0.0) -> dict[str, float]:
        logits = self.logits(features) + displeasure * _DISPLEASED
        odds = np.exp(logits - logits.max())
        return dict(zip(EMOTIONS, (odds / odds.sum()).tolist(), strict=True))


@cache
def load_emotion_model() -> EmotionModel:
    return EmotionModel(**json.loads(WEIGHTS_FILE.read_bytes()))


def draw_emotion(probabilities: dict[str, float], mood: float) -> str:
    """The emotion at a quantile. Replies judged in one mood are ranked by their merit and not by luck."""
    for emotion in _WORST_TO_BEST:
        mood -= probabilities[emotion]
        if mood < 0:
            break
    return emotion
