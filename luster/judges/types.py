"""What a judge is asked, and what it answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from luster.types import Conversation, Message

Candidate = tuple[Conversation, str]  # a conversation that ends in a user message, and a reply to it
Winner = Literal["first", "second", "tie"]


class Score(NamedTuple):
    value: float  # from 1 to 5, where 3 is an ordinary reply
    reason: str


class Contest(NamedTuple):
    goal: str
    first: tuple[Message, ...]
    second: tuple[Message, ...]


class Verdict(NamedTuple):
    winner: Winner
    reason: str


@dataclass
class Usage:
    calls: int = 0
    cached: int = 0  # answers that needed no call
    dropped: Counter[str] = field(default_factory=Counter)  # calls that gave no answer, by cause

    def to_json(self) -> dict[str, Any]:
        return {"calls": self.calls, "cached": self.cached, "dropped": dict(self.dropped)}

    def __str__(self) -> str:
        causes = ", ".join(f"{cause} {count:,}" for cause, count in self.dropped.most_common())
        counts = f"Calls: {self.calls:,}. From the cache: {self.cached:,}. Dropped: {self.dropped.total():,}"
        return f"{counts} ({causes})." if causes else f"{counts}."


class Judge(Protocol):
    """None stands for an answer that failed. It is counted in `usage`, and must never be given a score."""

    id: str  # changes with the weights, or with the model and its prompt
    usage: Usage

    def rate(self, candidates: Sequence[Candidate]) -> Sequence[Score | None]: ...

    def compare(self, contests: Sequence[Contest]) -> Sequence[Verdict | None]: ...
