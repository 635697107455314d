"""Labels with the text that they judge, for training and for export."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast, get_args

from feedback_db.records import Choice, Comparison, Context, CorrectionKind, Label, Reply, Side, UserMessage

HELD_OUT = "held_out"  # in a comparison's settings: it is from a test split, so nothing may learn from it


class Answer(NamedTuple):
    context: Context
    reply: Reply


@dataclass(frozen=True)
class Rating:
    id: int  # of the label
    source: str
    comparison: str  # its key: hold out whole comparisons, because their contexts overlap
    whole_dialogue: bool
    answers: tuple[Answer, ...]  # the one reply, or every reply of the dialogue in order
    score: int
    rater: str | None


@dataclass(frozen=True)
class Preference:
    id: int
    source: str
    comparison: str
    whole_dialogue: bool
    a: tuple[Answer, ...]
    b: tuple[Answer, ...]
    choice: Choice
    rater: str | None


@dataclass(frozen=True)
class Correction:
    id: int
    source: str
    comparison: str
    answer: Answer
    part: CorrectionKind
    value: Any  # what that part of the reply's Turn should have been, in the form that its JSON has
    rater: str | None


@dataclass(frozen=True)
class Snapshot:
    ratings: list[Rating] = field(default_factory=list)
    preferences: list[Preference] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)

    def count_by_source(self) -> Counter[str]:
        return Counter(label.source for labels in (self.ratings, self.preferences) for label in labels)

    def add(self, comparison: Comparison, labels: list[Label]) -> None:
        if comparison.settings.get(HELD_OUT):
            return
        contexts = comparison.contexts()
        by_id = {message.id: message for message in comparison.messages}

        def answers(messages: list[UserMessage], side: Side | None) -> tuple[Answer, ...]:
            sides = ((message, side or message.continued) for message in messages)
            return tuple(Answer(contexts[sent.id], sent.replies[s]) for sent, s in sides if s in sent.replies)

        for label in labels:
            judged = [by_id[label.message_id]] if label.message_id else comparison.messages[: label.extent]
            about = (label.id, label.source, comparison.key, label.message_id is None)
            if label.kind == "rating" and (rated := answers(judged, label.side)):
                self.ratings.append(Rating(*about, rated, int(label.value), label.rater))
            elif label.kind == "preference" and (a := answers(judged, "a")) and (b := answers(judged, "b")):
                self.preferences.append(Preference(*about, a, b, cast(Choice, label.value), label.rater))
            elif label.kind in get_args(CorrectionKind):
                [answer], part = answers(judged, label.side), cast(CorrectionKind, label.kind)
                value = json.loads(str(label.value)) if part in ("state", "actions") else label.value
                self.corrections.append(Correction(*about[:3], answer, part, value, label.rater))
