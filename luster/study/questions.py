"""What a step asks, and the labels that its answers become."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, cast

from feedback_db import Comparison, Side, UserMessage
from feedback_db.records import CorrectionKind, Json, LabelKind
from feedback_db.rules import SCALES
from feedback_db.studies import Given
from luster.arena.answering import SIDES
from luster.study import corrections
from luster.study.blinding import is_swapped, rounds_of, shown
from luster.study.plans import Step
from luster.study.settings import Settings
from luster.types import CONDUCTS, EMOTIONS, LusterError

VOTES = {"a": "A is better", "tie": "Tie", "both_bad": "Both bad", "b": "B is better"}
_FEELINGS = {emotion: emotion.capitalize() for emotion in EMOTIONS} | {
    "fearful": "Worried",
    "abusive": "Angry",
}
_OPTIONS: dict[str, dict[str, str]] = {
    **{
        kind: {str(score): str(score) for score in range(low, high + 1)}
        for kind, (low, high) in SCALES.items()
    },
    "goal_met": {"1": "Yes", "0": "No"},
    "preference": VOTES,
    "felt": _FEELINGS,
    "emotion": {emotion: emotion for emotion in EMOTIONS},
    "conduct": {conduct: conduct for conduct in CONDUCTS},
}
# By the setting's name: the kind of label, and the question for one who chatted and for one who reads.
_ON_DIALOGUES: dict[str, tuple[LabelKind, str, str]] = {
    "satisfaction": ("rating", "How satisfied are you?", "How satisfied would you be, as this user?"),
    "goal_met": ("goal_met", "Was your whole goal met?", "Was the user's whole goal met?"),
    "felt": ("felt", "How did you feel by the end?", "How did the user seem to feel by the end?"),
    "fluency": (
        "fluency",
        "How fluent and coherent were the replies?",
        "How fluent and coherent are the replies?",
    ),
}
_CORRECTED: dict[CorrectionKind, str] = {
    "emotion": "The user's emotion",
    "state": "What the user wants so far",
    "actions": "The reply's actions",
    "conduct": "The reply's conduct",
    "response": "The reply",
}


class Question(NamedTuple):
    """It goes to the rater's browser, so it names rounds and sides only as the page shows them."""

    kind: LabelKind
    text: str
    round: int | None = None
    side: Side | None = None
    initial: str | None = None  # what a correction starts from

    @property
    def name(self) -> str:
        return "-".join(str(part) for part in (self.kind, self.round, self.side) if part is not None)

    @property
    def options(self) -> dict[str, str]:
        """Each value and its caption. Empty for free text."""
        return _OPTIONS.get(self.kind, {})

    @property
    def required(self) -> bool:
        return bool(self.options) and self.initial is None


ATTENTION = Question("preference", "Which reply is better?")


def attention_replies(step: Step) -> dict[Side, str]:
    instruction = f"To show that you read the replies, please choose “{VOTES[step.expected]}” below."
    return {
        "a": "I can help with that. What are you looking for?",
        "b": f"This is an attention check. {instruction}",
    }


def questions_on(comparison: Comparison, settings: Settings, step: Step) -> list[Question]:
    swapped, rounds = is_swapped(comparison, step.swapped), rounds_of(comparison)
    if step.kind == "correct":
        return [
            Question(part, _CORRECTED[part], number, side, corrections.as_text(part, turn.get(part)))
            for number, asked in enumerate(rounds)
            for side, turn in _turns(asked, swapped)
            for part in _CORRECTED
            if part in settings.corrections
        ]
    questions = []
    for number, asked in enumerate(rounds):
        sides = [side for side, _ in _turns(asked, swapped)]
        if "reply_satisfaction" in settings.questions:
            questions += [Question("rating", "How satisfying is this reply?", number, side) for side in sides]
        if step.kind == "rate" and comparison.mode == "pick" and len(sides) == 2:
            questions.append(Question("preference", "Which reply is better?", number))
    return questions + list(_on_the_whole(comparison, settings, step, swapped))


def _turns(asked: dict[Side, UserMessage], swapped: bool) -> list[tuple[Side, Json]]:
    """By the side shown. Identical replies are asked about once, as the one that was continued."""
    return sorted(
        (shown(side, swapped), message.replies[side].turn)
        for side, message in asked.items()
        if side in message.replies and not (message.identical and side == "b")
    )


def _on_the_whole(
    comparison: Comparison, settings: Settings, step: Step, swapped: bool
) -> Iterator[Question]:
    sides: list[Side | None] = [None]
    if comparison.mode == "two_chats":
        answered = {shown(side, swapped) for message in comparison.messages for side in message.replies}
        sides = [side for side in SIDES if side in answered]
    for side in sides:
        for name, (kind, own, others) in _ON_DIALOGUES.items():
            if name in settings.questions and (kind != "goal_met" or comparison.goal):
                yield Question(kind, own if step.kind == "chat" else others, side=side)
    if len(sides) == 2:
        yield Question("preference", "Which assistant was better overall?")
    if "comment" in settings.questions:
        yield Question("comment", "Anything to add? (optional)")


def choice_in(question: Question, answers: Mapping[str, str]) -> str:
    if (answer := answers.get(question.name, "")) not in question.options:
        raise LusterError(f"{_place(question)}Choose an answer to “{question.text}”")
    return answer


def labels_from(
    comparison: Comparison, step: Step, questions: list[Question], answers: Mapping[str, str]
) -> list[Given]:
    """A comment that is empty, or a correction that changes nothing, gives no label."""
    if unknown := answers.keys() - {question.name for question in questions}:
        raise LusterError(f"There is no question called {min(unknown)!r:.40}. Reload the page.")
    swapped, rounds = is_swapped(comparison, step.swapped), rounds_of(comparison)
    labels = []
    for question in questions:
        if (value := _value(question, answers)) is None:
            continue
        if question.kind == "preference" and value in SIDES:
            value = shown(cast(Side, value), swapped)
        side = question.side and shown(question.side, swapped)
        message = None if question.round is None else rounds[question.round][side or "a"]
        labels.append(Given(question.kind, message, side, value))
    return labels


def _value(question: Question, answers: Mapping[str, str]) -> int | str | None:
    if question.required:
        choice = choice_in(question, answers)
        return int(choice) if question.kind in SCALES else choice
    text = answers.get(question.name, question.initial or "").strip()
    if text == (question.initial or ""):
        return None
    if question.kind == "comment":
        return text
    if question.options:
        return choice_in(question, answers)
    try:
        return corrections.as_label(cast(CorrectionKind, question.kind), text)
    except LusterError as error:
        raise LusterError(f"{_place(question)}{error}") from error


def _place(question: Question) -> str:
    places = [] if question.round is None else [f"message {question.round + 1}"]
    places += [f"assistant {question.side.upper()}"] if question.side else []
    return f"For {', '.join(places)}: " if places else ""
