"""What the store holds. Turns and goals are plain JSON here, because this package knows no `luster`."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Mode = Literal["pick", "two_chats", "single"]  # "single" is one system's conversation, as in a corpus
Side = Literal["a", "b"]
Thread = Literal["shared", "a", "b"]  # two chats have one each; the other modes have only "shared"
Choice = Literal["a", "b", "tie", "both_bad"]
CorrectionKind = Literal["emotion", "state", "actions", "conduct", "response"]  # the parts of a Turn
LabelKind = Literal["rating", "preference", "comment", "felt", "goal_met", "fluency", CorrectionKind]

HUMAN = "human"  # a person in the app
SIMULATOR = "simulator"
SOURCE_PATTERN = r"human|simulator|(import|judge):[^\x00-\x1f]+"
MAX_COMMENT_CHARACTERS = 2000
MAX_MESSAGES = 1000  # user messages in one comparison


class StoreError(Exception):
    """A problem that the user can put right. Its message is shown as it is, with no traceback."""


class Author(NamedTuple):
    """Who holds a comparison or gives a label."""

    source: str  # "human", "simulator", "import:NAME" or "judge:NAME"
    rater: str | None = None  # a pseudonym


@dataclass(frozen=True, slots=True)
class Reply:
    id: int
    side: Side
    response: str
    encoded_turn: str  # decoded on demand, because a large snapshot of parsed Turns would fill the memory
    created_at: str

    @property
    def turn(self) -> Json:
        """Only `response` is sure to be there."""
        return json.loads(self.encoded_turn)


class Utterance(NamedTuple):
    role: str
    content: str
    reply: Reply | None = None  # None for a user's message and for bare text


class Context(NamedTuple):
    """What a system was given to answer. It ends in a user message."""

    seed: int
    utterances: tuple[Utterance, ...]


@dataclass(frozen=True)
class UserMessage:
    id: int
    thread: Thread
    text: str
    note: Json  # whatever else is known of it, such as a simulated user's emotion
    continued: Side | None  # whose reply the conversation goes on with; None until that is settled
    created_at: str
    replies: dict[Side, Reply] = field(default_factory=dict)

    @property
    def identical(self) -> bool:
        return len(self.replies) == 2 and self.replies["a"].response == self.replies["b"].response


@dataclass(frozen=True)
class Label:
    id: int  # never reused: a changed label gets a new one
    kind: LabelKind
    message_id: int | None  # None for a label on a whole dialogue
    side: Side | None  # the reply or the chat that it is about; None when it is about both
    value: int | str  # a number, a Choice or text; a corrected state or list of actions is JSON
    source: str
    rater: str | None
    ordinal: int  # tells apart the ratings of a corpus that does not name its raters
    extent: int  # how many user messages the comparison had when the label was given
    created_at: str
    study: str | None  # the one that asked for it, which need not be the comparison's own


@dataclass(frozen=True)
class Comparison:
    id: int
    key: str  # the same in every database that holds this comparison
    mode: Mode
    system_a: str
    system_b: str
    source: str
    rater: str | None
    goal: Json | None
    seed: int
    settings: Json
    opening: tuple[Utterance, ...]  # bare text that came before the first stored message
    created_at: str
    changed_at: str
    study: str | None
    void: str | None  # why its labels do not count
    messages: list[UserMessage] = field(default_factory=list)  # in the order sent
    labels: list[Label] = field(default_factory=list)

    def thread(self, thread: Thread) -> list[UserMessage]:
        return [message for message in self.messages if message.thread == thread]

    def contexts(self) -> dict[int, Context]:
        """What each message's replies answer, by message id. Unanswered messages do not carry on."""
        histories: dict[Thread, tuple[Utterance, ...]] = {}
        contexts = {}
        for message in self.messages:
            utterances = (*histories.get(message.thread, self.opening), Utterance("user", message.text))
            contexts[message.id] = Context(self.seed, utterances)
            if message.continued:
                reply = message.replies[message.continued]
                histories[message.thread] = (*utterances, Utterance("assistant", reply.response, reply))
        return contexts

    def value(self, kind: LabelKind, message_id: int | None = None, side: Side | None = None) -> Any:
        """The value of the label that the comparison's own author gave, or None."""
        wanted = (kind, message_id, side, self.source, self.rater)
        for label in self.labels:
            if (label.kind, label.message_id, label.side, label.source, label.rater) == wanted:
                return label.value
        return None
