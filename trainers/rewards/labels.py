"""Ratings and preferences, of replies and of dialogues, as one kind of observation."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from feedback_db import Answer, Preference, Rating, Snapshot
from luster.feedback import conversation_of
from luster.types import Conversation, Turn

PREFERENCE_TARGETS = {"a": 1.0, "b": 0.0, "tie": 0.5, "both_bad": 0.5}
BOTH_BAD_RATING, ORDINARY_RATING = 1.5, 3.0
ORDINARY_WEIGHT = 0.25  # not saying "both bad" is weak evidence


class Observation(NamedTuple):
    """sigmoid(the weighted sum of some replies' scores + the offset of `scale`) should be `target`."""

    kind: str  # "rating", "preference" or "pair", which is how good a preference's two sides are together
    conversation: str
    replies: dict[int, float]  # weights, by place in `Labels.replies`
    target: float
    scale: str = ""  # sources differ in how kindly they rate, so each has an offset of its own
    weight: float = 1.0


def share_of_scale(rating: float) -> float:
    return (rating - 1) / 4


@dataclass
class Labels:
    replies: list[tuple[Conversation, Turn]] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    _places: dict[int, int] = field(default_factory=dict)  # by the store's reply id

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Labels":
        labels = cls()
        labels._add_ratings(snapshot.ratings)
        labels._add_preferences(snapshot.preferences)
        return labels

    def tell_replies_apart(self) -> bool:
        """Not if every preference is a tie and each source's ratings are all alike."""
        seen = {(each.scale, each.target) for each in self.observations} | {("", 0.5)}
        return len(seen) > len({scale for scale, _ in seen})

    def _add_ratings(self, ratings: list[Rating]) -> None:
        same_subject = defaultdict(list)
        for rating in ratings:
            same_subject[rating.source, *(answer.reply.id for answer in rating.answers)].append(rating)
        for first, *others in same_subject.values():
            target = share_of_scale(fmean(rating.score for rating in (first, *others)))
            replies, conversation = self._mean(first.answers, 1), _conversation(first, first.answers)
            self.observations.append(Observation("rating", conversation, replies, target, first.source))

    def _add_preferences(self, preferences: list[Preference]) -> None:
        rejecting = {preference.source for preference in preferences if preference.choice == "both_bad"}
        for preference in preferences:
            conversation = _conversation(preference, preference.a)
            difference = self._mean(preference.a, 1) | self._mean(preference.b, -1)
            target = PREFERENCE_TARGETS[preference.choice]
            self.observations.append(Observation("preference", conversation, difference, target))
            if preference.source in rejecting:
                # "Both bad" says more than a tie: these two are worse than the pairs that were accepted.
                both = {place: abs(weight) / 2 for place, weight in difference.items()}
                rejected = preference.choice == "both_bad"
                rating, weight = (BOTH_BAD_RATING, 1.0) if rejected else (ORDINARY_RATING, ORDINARY_WEIGHT)
                scale = f"pairs of {preference.source}"
                self.observations.append(
                    Observation("pair", conversation, both, share_of_scale(rating), scale, weight)
                )

    def _mean(self, answers: tuple[Answer, ...], sign: int) -> dict[int, float]:
        """A dialogue scores the mean of its replies."""
        for context, reply in answers:
            if reply.id not in self._places:
                self._places[reply.id] = len(self.replies)
                self.replies.append((conversation_of(context), Turn.from_json(reply.turn)))
        return {self._places[answer.reply.id]: sign / len(answers) for answer in answers}


def _conversation(label: Rating | Preference, answers: tuple[Answer, ...]) -> str:
    """Each imported pair is a comparison of its own, so its conversation is known by how it opens."""
    if not label.source.startswith("import:"):
        return label.comparison
    return next(said.content for said in answers[0].context.utterances if said.role == "user")
