"""A comparison as a page shows it: rounds of messages and replies, saved or still being written."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from feedback_db import Choice, Comparison, Side, UserMessage
from luster.arena.answering import Attempt, Attempts, sides_of
from luster.arena.chats import owed_replies
from luster.types import State, Turn

Status = Literal["saved", "loading", "writing", "failed", "unanswered"]


class SlotChange(NamedTuple):
    slot: str
    value: str
    change: Literal["kept", "new", "changed", "dropped"]
    before: str = ""


@dataclass(frozen=True)
class Answer:
    message: UserMessage
    side: Side
    status: Status
    turn: Turn
    state: dict[str, list[SlotChange]]
    rating: int | None
    problem: str


@dataclass
class Round:
    messages: list[UserMessage]  # one, or one for each of two chats
    answers: list[Answer] = field(default_factory=list)
    vote: Choice | None = None

    @property
    def one_message(self) -> bool:
        """Whether both systems were told the same thing."""
        first, last = self.messages[0], self.messages[-1]
        alike = (first.text, first.note.get("emotion")) == (last.text, last.note.get("emotion"))
        return first.thread == "shared" or (first is not last and alike)

    @property
    def takes_vote(self) -> bool:
        return len(self.messages[0].replies) == 2 and not self.messages[0].identical


def state_changes(before: State, after: State) -> dict[str, list[SlotChange]]:
    """By domain, every slot of either state, and what became of it."""
    changes = {}
    for domain in after | before:
        old, new = before.get(domain, {}), after.get(domain, {})
        if slots := [_slot_change(slot, old.get(slot), new.get(slot)) for slot in new | old]:
            changes[domain] = slots
    return changes


def _slot_change(slot: str, old: str | None, new: str | None) -> SlotChange:
    if old is None or new is None:
        return SlotChange(slot, new or old or "", "new" if old is None else "dropped")
    return SlotChange(slot, new, "kept") if new == old else SlotChange(slot, new, "changed", old)


def rounds_of(comparison: Comparison, attempts: Attempts) -> list[Round]:
    rounds: list[Round] = []
    states: dict[Side, State] = {"a": {}, "b": {}}  # each system is compared with its own last turn
    owed = {(message.id, side) for message, side in owed_replies(comparison)}
    for message in comparison.messages:
        if message.thread == "b" and rounds and rounds[-1].messages[-1].thread == "a":
            rounds[-1].messages.append(message)
        else:
            rounds.append(Round([message], vote=comparison.value("preference", message.id)))
        if message.note.get("outcome"):
            continue
        for side in sides_of(message):
            attempt = attempts.get((message.id, side), Attempt(problem="The reply was interrupted."))
            status, turn = _status(message, side, attempt, (message.id, side) in owed)
            changes = {} if turn.state is None else state_changes(states[side], turn.state)
            if status == "saved" and turn.state is not None:
                states[side] = turn.state
            rating = comparison.value("rating", message.id, side)
            rounds[-1].answers.append(Answer(message, side, status, turn, changes, rating, attempt.problem))
    return rounds


def _status(message: UserMessage, side: Side, attempt: Attempt, owed: bool) -> tuple[Status, Turn]:
    if side in message.replies:
        return "saved", Turn.from_json(message.replies[side].turn)
    if not owed:
        return "unanswered", Turn()
    return "failed" if attempt.problem else "loading" if attempt.loading else "writing", attempt.turn
