"""The vocabulary that every other module speaks."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol, Self

# In the order of EmoWOZ's numeric labels.
EMOTIONS = ("neutral", "fearful", "dissatisfied", "apologetic", "abusive", "excited", "satisfied")
CONDUCTS = ("neutral", "compassionate", "apologetic", "enthusiastic", "appreciative")

GENERAL = "general"  # the domain of greetings and small talk
DONTCARE = "dontcare"
MAX_MESSAGE_CHARACTERS = 1000

Role = Literal["user", "assistant"]
Slots = dict[str, str]  # filled slots only
State = dict[str, Slots]  # by domain
Entity = dict[str, str]  # `domain`, `id` (its row number) and the attributes that are known


class LusterError(Exception):
    """A problem that the user can put right. Its message is shown as it is, with no traceback."""


class Act(NamedTuple):
    intent: str
    domain: str
    slot: str = ""
    value: str = ""


class Message(NamedTuple):
    role: Role
    content: str


class Offer(NamedTuple):
    position: int  # of the message that made it
    entity: Entity


@dataclass(frozen=True)
class Booking:
    domain: str
    entity: Entity
    details: Slots
    reference: str


BookingStatus = Literal["none", "incomplete", "available", "unavailable", "made"]


@dataclass(frozen=True)
class DatabaseResult:
    count: int
    entity: Entity | None = None
    status: BookingStatus = "none"
    missing: tuple[str, ...] = ()  # the slots that an incomplete booking still needs
    booking: Booking | None = None  # provisional while "available", from the ledger once "made"


@dataclass(frozen=True)
class Turn:
    """One system answer. A system fills in the parts that it has."""

    emotion: str | None = None
    domain: str | None = None
    state: State | None = None
    database: DatabaseResult | None = None
    actions: tuple[Act, ...] | None = None
    conduct: str | None = None
    draft: str = ""
    repairs: tuple[str, ...] = ()  # what was wrong with the draft, one readable line each
    response: str = ""
    offered: Entity | None = None  # the entity that the response tells the user about
    booking: Booking | None = None
    # By "emotion", "domain", "conduct" or a categorical slot's name, then by candidate.
    probabilities: dict[str, dict[str, float]] = field(default_factory=dict)
    checkpoint: str = ""  # "name@hash"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        database, actions = fields.get("database"), fields.get("actions")
        if database:
            nested = {"missing": tuple(database["missing"]), "booking": _booking(database["booking"])}
            database = DatabaseResult(**database | nested)
        rebuilt: dict[str, Any] = {
            "database": database,
            "actions": None if actions is None else tuple(Act(*act) for act in actions),
            "repairs": tuple(fields.get("repairs", ())),
            "booking": _booking(fields.get("booking")),
        }
        return cls(**fields | rebuilt)


def _booking(fields: dict[str, Any] | None) -> Booking | None:
    return Booking(**fields) if fields else None


@dataclass(frozen=True)
class Conversation:
    """What was said, offered and booked. It holds no belief state: each system works out its own."""

    messages: tuple[Message, ...] = ()
    offered: tuple[Offer, ...] = ()
    bookings: tuple[Booking, ...] = ()  # the ledger
    seed: int = 0  # fixes references, cars and which booking slots are taken
    refusals: bool = True  # whether any booking slot is taken

    def with_user(self, text: str) -> Self:
        return replace(self, messages=(*self.messages, Message("user", text)))

    def with_turn(self, turn: Turn) -> Self:
        offered, bookings = self.offered, self.bookings
        if turn.offered:
            offered += (Offer(len(self.messages), turn.offered),)
        if turn.booking:
            # Booking the same entity again changes that booking.
            bookings = (*(old for old in bookings if old.entity != turn.booking.entity), turn.booking)
        messages = (*self.messages, Message("assistant", turn.response))
        return replace(self, messages=messages, offered=offered, bookings=bookings)


def require_sendable(text: str) -> None:
    """Refuse a user message that no system should be asked to answer."""
    if not text.strip():
        raise LusterError("The message is empty.")
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise LusterError(
            f"The message has {len(text):,} characters, and the limit is {MAX_MESSAGE_CHARACTERS:,}."
        )


@dataclass(frozen=True)
class Sampling:
    """How a system answers. A temperature of 0 takes the likeliest token."""

    action_temperature: float = 0.0  # actions and conduct
    response_temperature: float = 0.0
    repair: bool = True  # when off, `repairs` still lists the faults but the draft is shown
    paper_mode: bool = False  # no entity choice, no repair, no limits on actions


GREEDY = Sampling()
EXPLORING = Sampling(action_temperature=0.5, response_temperature=0.9)


class Update(NamedTuple):
    """News of one conversation in a batch: partial Turns, and then a whole Turn or an error."""

    position: int  # in the batch
    turn: Turn
    done: bool = False
    error: LusterError | None = None


class System(Protocol):
    """Answers conversations that end in a user message. Safe to call from several threads."""

    name: str
    checkpoint: str

    def respond(
        self, conversations: Sequence[Conversation], sampling: Sampling = GREEDY, seed: int = 0
    ) -> Iterator[Update]: ...


def finished_turns(
    system: System, conversations: Sequence[Conversation], sampling: Sampling = GREEDY, seed: int = 0
) -> list[Turn]:
    """Each conversation's whole Turn, in order. Raises the first error."""
    turns = {}
    for update in system.respond(conversations, sampling, seed):
        if update.error:
            raise update.error
        if update.done:
            turns[update.position] = update.turn
    return [turns[position] for position in range(len(conversations))]


@dataclass(frozen=True)
class Exchange:
    """A user message and the answer to it, with the labels that a corpus gives them."""

    user: str
    turn: Turn
    user_acts: tuple[Act, ...] = ()


@dataclass(frozen=True)
class Dialogue:
    id: str
    split: str  # "train", "validation" or "test"
    exchanges: tuple[Exchange, ...]
