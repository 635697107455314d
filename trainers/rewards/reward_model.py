"""A linear model of labels: Bradley-Terry for preferences and logistic regression for ratings, in one fit.

It is linear so that twenty labels can teach it something, thousands take seconds, and it can say what
it has learnt. It starts from the satisfaction model's score, and learns how far to trust it and what to add.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from luster.judges.accuracy import rank_correlation
from luster.judges.satisfaction import Array, Satisfaction
from luster.types import Conversation, Turn
from trainers.rewards.features import CONTEXT, reply_features
from trainers.rewards.labels import ORDINARY_RATING, Labels

FREEDOMS = (0.03, 0.3, 3.0, 30.0)  # inverse strengths of the L2 penalty
DEFAULT_FREEDOM = 0.3  # for a single conversation, when there is nothing to choose by
FOLDS = 5
ENOUGH_HELD_OUT = 1000  # observations; further folds would cost time and change little
OFFSET_SIZE = 10.0  # large, so that the penalty hardly holds an offset back
START_WEIGHT = 20.0  # the belief that the satisfaction model is right counts as this many labels


class RewardModel:
    def __init__(self, labels: Labels, start: Satisfaction | None, seed: int = 0) -> None:
        self._start, self._seed = start, seed
        observations = labels.observations
        self._vectorizer = DictVectorizer(sort=False)
        features = self._vectorizer.fit_transform(reply_features(*reply) for reply in labels.replies)
        # What only one reply has can explain only that reply.
        self._shared = np.flatnonzero(features.getnnz(axis=0) > 1)
        features = self._with_start(features, labels.replies)
        entries = [(w, i, place) for i, each in enumerate(observations) for place, w in each.replies.items()]
        weights, *places = zip(*entries, strict=True)
        self._mixes = sparse.csr_matrix((weights, places))  # [observations, replies]
        offsets = [{f"{each.kind} {each.scale}": OFFSET_SIZE * bool(each.scale)} for each in observations]
        self._rows = sparse.hstack([self._mixes @ features, DictVectorizer().fit_transform(offsets)], "csr")
        self._targets = np.array([each.target for each in observations])
        self._weights = np.array([each.weight for each in observations])
        self._kinds = np.array([each.kind for each in observations])
        self._conversations = np.unique([each.conversation for each in observations], return_inverse=True)[1]
        self._lengths = np.array([len(turn.response) for _, turn in labels.replies])

        self._coefficients = self._tuned_fit(np.arange(len(observations)))[: features.shape[1]]
        self._typical = float((features @ self._coefficients).mean())
        self._spreads = np.sqrt(_variances(features[:, 1:]))

    @property
    def trust(self) -> float:
        """The weight of the satisfaction model's score. It is 1 until the labels say otherwise."""
        return float(self._coefficients[0] * OFFSET_SIZE)

    def rate(self, replies: Sequence[tuple[Conversation, Turn]]) -> list[float]:
        """From 1 to 5, where 3 is a typical labelled reply. The bounds leave little to gain by excess."""
        features = self._vectorizer.transform(reply_features(*reply) for reply in replies)
        scores = self._with_start(features, replies) @ self._coefficients
        return (1 + 4 * expit(scores - self._typical)).tolist()

    def tastes(self, count: int = 5) -> dict[str, list[str]]:
        """The features that move the scores of the labelled replies most."""
        names = self._vectorizer.get_feature_names_out()[self._shared]
        effects = self._coefficients[1:] * self._spreads * [not name.startswith(CONTEXT) for name in names]
        return {
            taste: [str(names[i]) for i in np.argsort(-sign * effects)[:count] if sign * effects[i] > 0]
            for taste, sign in (("likes", 1), ("dislikes", -1))
        }

    def held_out(self) -> dict[str, dict[str, Any]]:
        """Accuracy on conversations that were kept out of both the fit and the choice of its penalty."""
        scores = np.full(len(self._targets), np.nan)
        for kept, left in self._splits(np.arange(len(scores))):
            scores[left] = self._rows[left] @ self._tuned_fit(kept)
        scored = ~np.isnan(scores)
        report = {}
        if (decided := scored & (self._kinds == "preference") & (self._targets != 0.5)).any():
            longer = (self._mixes @ self._lengths)[decided]
            report["preferences"] = preference_accuracy(scores[decided], self._targets[decided] == 1, longer)
        if (rated := scored & (self._kinds == "rating")).any():
            report["ratings"] = rating_accuracy(1 + 4 * expit(scores[rated]), 1 + 4 * self._targets[rated])
        return report

    def _with_start(
        self, features: sparse.csr_matrix, replies: Sequence[tuple[Conversation, Turn]]
    ) -> sparse.csr_matrix:
        """The shared features, after a first column that holds the satisfaction model's score."""
        column = np.zeros((len(replies), 1))
        if self._start:
            scores = self._start.rate([(conversation, turn.response) for conversation, turn in replies])
            column[:, 0] = [OFFSET_SIZE * (score.value - ORDINARY_RATING) for score in scores]
        return sparse.hstack([column, features[:, self._shared]], "csr")

    def _splits(self, chosen: Array) -> Iterator[tuple[Array, Array]]:
        """Cross-validation by conversation, until enough has been held out."""
        conversations = np.unique(self._conversations[chosen]).tolist()
        random.Random(self._seed).shuffle(conversations)
        held_out = 0
        for fold in range(min(FOLDS, len(conversations))):
            left = np.isin(self._conversations[chosen], conversations[fold::FOLDS])
            if held_out >= ENOUGH_HELD_OUT or left.all():
                return
            held_out += left.sum()
            yield chosen[~left], chosen[left]

    def _tuned_fit(self, chosen: Array) -> Array:
        splits = list(self._splits(chosen))

        def loss(freedom: float) -> float:
            return sum(self._loss(left, self._fit(kept, freedom)) for kept, left in splits)

        return self._fit(chosen, min(FREEDOMS, key=loss) if splits else DEFAULT_FREEDOM)

    def _fit(self, chosen: Array, freedom: float) -> Array:
        # liblinear pulls every weight to 0, so one made-up observation pulls the start's to 1.
        rows = sparse.vstack([self._rows[chosen], OFFSET_SIZE * sparse.eye(1, self._rows.shape[1])], "csr")
        targets = np.append(self._targets[chosen], expit(1))
        weights = np.append(self._weights[chosen], START_WEIGHT)
        # A target between 0 and 1 is one win and one loss, with weights.
        model = LogisticRegression(C=freedom, fit_intercept=False, solver="liblinear", max_iter=1000).fit(
            sparse.vstack([rows, rows]),
            np.repeat([1, 0], len(targets)),
            # liblinear discards rows of no weight, and with them a class that has no others.
            sample_weight=np.concatenate([weights * targets, weights * (1 - targets)]) + 1e-9,
        )
        # Below 0 it would reward loops and nonsense, which people seldom get to rate.
        return np.append(max(model.coef_[0, 0], 0), model.coef_[0, 1:])

    def _loss(self, chosen: Array, coefficients: Array) -> float:
        scores = self._rows[chosen] @ coefficients
        return float(self._weights[chosen] @ (np.logaddexp(0, scores) - self._targets[chosen] * scores))


def preference_accuracy(margins: Array, a_won: Array, length_margins: Array) -> dict[str, Any]:
    """A margin of zero counts as half right."""

    def accuracy(guesses: Array) -> float:
        return float((1 + np.sign(guesses) * np.where(a_won, 1, -1)).mean() / 2)

    longer = accuracy(length_margins)
    return {
        "count": len(margins),
        "accuracy": accuracy(margins),
        "baseline": max(longer, 1 - longer),
        "baseline_rule": f"always the {'longer' if longer >= 0.5 else 'shorter'} reply",
    }


def rating_accuracy(predicted: Array, given: Array) -> dict[str, Any]:
    """Accuracy is to the nearest whole rating. Where most are alike, the rank correlation says more."""
    nearest, whole = np.floor(predicted + 0.5), np.floor(given + 0.5)
    commonest, times = Counter(whole.tolist()).most_common(1)[0]
    return {
        "count": len(given),
        "accuracy": float((nearest == whole).mean()),
        "baseline": times / len(given),
        "baseline_rule": f"always {commonest:.0f}",
        "rank_correlation": rank_correlation(predicted.tolist(), given.tolist()) or 0.0,
    }


def _variances(features: sparse.csr_matrix) -> Array:
    means = np.asarray(features.mean(axis=0)).ravel()
    return np.maximum(np.asarray(features.power(2).mean(axis=0)).ravel() - means**2, 0)
