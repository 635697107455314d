"""Conversations and Turns that another program wrote, checked before anything relies on them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, TypeAdapter, ValidationError

from feedback_db.formats.lines import first_fault
from luster.types import Conversation, Entity, LusterError, Turn, require_sendable
from luster.world.bookings import REFERENCE, booking_details
from luster.world.ontology import DOMAINS
from luster.world.venues import load_venues

MAX_REPLY_CHARACTERS = 10_000
MAX_MESSAGES = 200


def _require_real(entity: Entity) -> None:
    domain = DOMAINS.get(entity.get("domain", ""))
    if domain and domain.dispatched:
        real = entity.keys() == {"domain", "id", *domain.attributes}
    else:
        real = domain is not None and entity in load_venues().rows(domain.name)
    if not real:
        raise ValueError(f"{entity!r:.80} is not an entity as the venue database gives it")


def _of_this_world(turn: Turn) -> Turn:
    """The database step and the referee trust the ledger and the offers."""
    database = turn.database
    bookings = [booking for booking in (turn.booking, database and database.booking) if booking]
    for entity in (turn.offered, database and database.entity, *(booking.entity for booking in bookings)):
        if entity:
            _require_real(entity)
    for booking in bookings:
        whole = (booking.details, ())
        if booking.domain != booking.entity["domain"] or booking_details(booking.domain, whole[0]) != whole:
            raise ValueError("the booking's domain or details are not what the booking desk gives")
        if not booking.reference.strip():
            raise ValueError("the booking has no reference")
    if database and database.status in ("available", "made") and not database.booking:
        raise ValueError(f"the database's status is {database.status}, but it has no booking")
    return turn


ForeignTurn = Annotated[Turn, AfterValidator(_of_this_world)]
_TURN: TypeAdapter[Turn] = TypeAdapter(ForeignTurn)


def checked_reply(fields: Any) -> Turn:
    """An outside system's Turn, from its JSON."""
    try:
        turn = _TURN.validate_python(fields)
    except ValidationError as error:
        raise LusterError(f"Its Turn is not valid. {first_fault(error)}") from error
    if not turn.response.strip():
        raise LusterError("Its reply is empty.")
    if len(turn.response) > MAX_REPLY_CHARACTERS:
        raise LusterError(
            f"Its reply has {len(turn.response):,} characters, and the limit is {MAX_REPLY_CHARACTERS:,}."
        )
    return turn


def _joined(content: Any) -> Any:
    """Chat Completions also allows a list of parts."""
    if not isinstance(content, list):
        return content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError("only text can be read")
    return "\n".join(part["text"] for part in content)


class Said(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[str, BeforeValidator(_joined)]
    turn: ForeignTurn | None = None  # of an assistant's message


class Chat(BaseModel):
    messages: list[Said]


def conversation_from(messages: Sequence[Said], seed: int) -> Conversation:
    """With the offers and bookings of the messages that have their Turns. No System takes a prompt."""
    if len(messages) > MAX_MESSAGES:
        raise LusterError(f"It has {len(messages):,} messages, and the limit is {MAX_MESSAGES}.")
    if not messages or messages[-1].role != "user":
        raise LusterError("The conversation must end with a message from the user.")
    # Half a ledger would hide the other half. With none, the database step reads bookings from the text.
    whole = all(
        said.turn or not REFERENCE.search(said.content) for said in messages if said.role == "assistant"
    )
    conversation = Conversation(seed=seed)
    for said in messages:
        if said.role == "user":
            require_sendable(said.content)
            conversation = conversation.with_user(said.content)
        elif said.role == "assistant":
            turn = said.turn if said.turn and whole else Turn()
            conversation = conversation.with_turn(replace(turn, response=said.content))
    return conversation
