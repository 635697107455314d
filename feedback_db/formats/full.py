"""Our own lossless format: one whole comparison a line. The other readers also produce these entries."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, StrictInt, TypeAdapter

from feedback_db import rules
from feedback_db.formats.lines import Line, at_line
from feedback_db.records import Comparison, Json, LabelKind, Mode, Side, StoreError, Thread
from feedback_db.rows import now

VERSION_KEY = "luster_feedback"

_MOMENT = TypeAdapter[AwareDatetime](AwareDatetime)


def _sortable(moment: str) -> str:
    return _MOMENT.validate_python(moment).astimezone(UTC).isoformat(timespec="microseconds")


Moment = Annotated[str, AfterValidator(_sortable)]
Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]  # what SQLite holds
Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Entry(BaseModel, extra="forbid"):
    """An unknown key is refused, because dropping it would lose something."""


class ReplyEntry(_Entry):
    turn: Json
    created_at: Moment = Field(default_factory=now)


class MessageEntry(_Entry):
    thread: Thread = "shared"
    text: str
    note: Json = Field(default_factory=dict)
    replies: dict[Side, ReplyEntry] = Field(default_factory=dict)
    continued: Side | None = None
    created_at: Moment = Field(default_factory=now)


class LabelEntry(_Entry):
    kind: LabelKind
    message: Count | None = None  # a position in `messages`
    side: Side | None = None
    value: StrictInt | str
    source: str
    rater: str | None = None
    ordinal: Count = 0
    extent: Count
    created_at: Moment = Field(default_factory=now)
    study: str | None = None

    @property
    def subject(self) -> tuple[object, ...]:
        """A comparison has one label for each."""
        who = (self.source, self.rater or "", self.ordinal, self.study or "")
        return (self.kind, self.message, self.side, *who)


class ExclusionEntry(_Entry):
    study: str
    rater: str
    reason: str


class ComparisonEntry(_Entry):
    luster_feedback: Literal[1] = 1
    key: str  # from another format: empty, or that of the conversation which the row was exported from
    mode: Mode
    system_a: str = ""
    system_b: str = ""
    source: str
    rater: str | None = None
    goal: Json | None = None
    seed: Integer = 0
    settings: Json = Field(default_factory=dict)
    opening: list[tuple[Literal["system", "user", "assistant"], str]] = Field(default_factory=list)
    messages: list[MessageEntry]
    labels: list[LabelEntry]
    created_at: Moment = Field(default_factory=now)
    changed_at: Moment
    study: str | None = None
    void: str | None = None
    exclusions: list[ExclusionEntry] = Field(default_factory=list)  # of those who held or labelled it

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        positions = {message.id: position for position, message in enumerate(comparison.messages)}
        messages = [
            _fields(message, MessageEntry)
            | {"replies": {side: _fields(reply, ReplyEntry) for side, reply in message.replies.items()}}
            for message in comparison.messages
        ]
        labels = [
            _fields(label, LabelEntry) | {"message": label.message_id and positions[label.message_id]}
            for label in comparison.labels
        ]
        opening = [(said.role, said.content) for said in comparison.opening]
        return cls.model_validate(
            _fields(comparison, cls) | {"opening": opening, "messages": messages, "labels": labels}
        )

    def merged_with(self, other: Self) -> Self:
        """The copy that went further, with the labels that other people gave only to the other copy."""
        behind, ahead = sorted((other, self), key=lambda copy: (len(copy.messages), copy.changed_at))
        subjects = {label.subject for label in ahead.labels}
        theirs = [
            label
            for label in behind.labels
            if label.subject not in subjects
            # What its own author withdrew stays withdrawn.
            and (label.source, label.rater, label.study) != (ahead.source, ahead.rater, ahead.study)
        ]
        return ahead.model_copy(update={"labels": ahead.labels + theirs, "exclusions": []})

    def require_coherent(self) -> None:
        """Refuse what the store would never have written. Labels are checked against the stored rows."""
        rules.require_room(len(self.messages))
        for message in self.messages:
            rules.require_text(message.text)
            rules.require_thread(self.mode, message.thread)
            if message.continued and message.continued not in message.replies:
                raise StoreError("A message continues with a reply that it does not have.")
            for side, reply in message.replies.items():
                rules.require_side(self.mode, message.thread, side)
                if not all(isinstance(text, str) for text in _texts(reply.turn)):
                    raise StoreError("A turn needs a response, and it and the checkpoint are text.")
        if any(label.message is not None and label.message >= len(self.messages) for label in self.labels):
            raise StoreError("A label is about a message that is not there.")


def _fields(record: object, entry: type[BaseModel]) -> Json:
    return {name: getattr(record, name) for name in entry.model_fields if hasattr(record, name)}


def _texts(turn: Json) -> tuple[object, object]:
    return turn.get("response"), turn.get("checkpoint", "")


def answered(text: str, response: str, side: Side = "a", thread: Thread = "shared") -> MessageEntry:
    """A message and its one reply, known only as text."""
    return MessageEntry(
        thread=thread, text=text, replies={side: ReplyEntry(turn={"response": response})}, continued=side
    )


def read(lines: Iterable[Line], source: str, skipped: Counter[str]) -> Iterator[tuple[int, ComparisonEntry]]:
    """Labels keep the sources that they had, so a simulator's never become a person's."""
    for number, text in lines:
        with at_line(number):
            entry = ComparisonEntry.model_validate_json(text)
        yield number, entry
