"""FnCTOD: a prompted model tracks the state by calling functions, and answers from the database.

Each domain is a function, and its slots are the arguments. The model first picks the function and then
fills in its arguments. The functions are described in the prompt and the calls read from the text, because
many servers have no tool calling. A server that enforces a JSON schema is given one.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from luster.endpoints import Endpoint
from luster.foreign import checked_reply
from luster.grounding.check import receipt
from luster.model.turn_format import database_lines
from luster.systems.outside.remote import Remote
from luster.types import DONTCARE, GENERAL, Conversation, DatabaseResult, Message, Sampling, State, Turn
from luster.world.lookup import look_up
from luster.world.ontology import DOMAINS, NUMBER_SLOTS, TIME_SLOTS, Domain
from luster.world.venues import load_venues

_REMEMBERED_TURNS = 20_000
_FUNCTIONS = {f"find_{name}": domain for name, domain in DOMAINS.items()}

_CHOOSING = """You read a chat between a visitor to Cambridge and a help desk, and pick the one function \
that the desk needs for the visitor's last message. A follow-up question, or a yes or no, needs the \
function of the thing under discussion.

{functions}
small_talk: answers a greeting, thanks or goodbye that asks for nothing

Answer with JSON and nothing else: {{"function": "NAME"}}"""

_CALLING = """You read a chat between a visitor to Cambridge and a help desk, and write the arguments of \
this function:

{function}

Give everything that the visitor has asked for or agreed to in the whole chat, as it stands now. Leave out \
an argument that has not come up, and never guess one. Write "dontcare" where the visitor has no preference. \
The arguments before the last message were: {previous}

Answer with the arguments as one JSON object, and nothing else."""

_RESULT = """The desk's database was searched for {slots}, and says:
{result}

Take every fact from there, and say so if something is not there. {booking}"""

_BOOKING = {
    "none": "Nothing can be booked.",
    "incomplete": "Nothing is booked yet. If the visitor wants a booking, ask for what it still needs.",
    "available": "It can be booked now. If the visitor wants that, confirm it and give them {receipt}, "
    "which makes the booking. If not, keep that to yourself.",
    "unavailable": "That slot is taken. Say so, and ask if another would do.",
    "made": "It is booked already.",
}
_NO_RESULT = "The database was not searched, so give no names, numbers or bookings that are new to this chat."

PROMPTS = (_CHOOSING, _CALLING, _RESULT, *_BOOKING.values(), _NO_RESULT)


@dataclass
class _Tracked:
    """What one user message left. Conversations that share the message wait for the first to track it."""

    turn: Turn | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class FnCTOD(Remote):
    def __init__(self, identity: str, endpoint: Endpoint, prompt: str, options: dict[str, Any]) -> None:
        super().__init__(identity, endpoint, prompt, options)
        self._venues = load_venues()
        self._tracked = lru_cache(_REMEMBERED_TURNS)(lambda messages: _Tracked())

    def answer(self, conversation: Conversation, sampling: Sampling, seed: int) -> Turn:
        turn, facts = self._track(conversation.messages), _NO_RESULT
        if (domain := turn.domain or GENERAL) in DOMAINS:
            slots = (turn.state or {}).get(domain, {})
            database = look_up(self._venues, conversation, domain, slots, sampling.paper_mode)
            turn, facts = replace(turn, database=database), _facts({domain: slots}, database)
        message = self._write(f"{self._prompt}\n\n{facts}".strip(), conversation, sampling, seed)
        response = checked_reply({"response": (message.content or "").strip()}).response
        return self._settled(replace(turn, response=response))

    def _track(self, messages: tuple[Message, ...]) -> Turn:
        """A call gives one domain's state. The others' come from the earlier messages, tracked only once."""
        turn = Turn(state={})
        for then in (messages[: at + 1] for at, (role, _) in enumerate(messages) if role == "user"):
            tracked = self._tracked(then)
            with tracked.lock:
                turn = tracked.turn = tracked.turn or self._call_function(then, turn.state or {})
        return turn

    def _call_function(self, messages: tuple[Message, ...], previous: State) -> Turn:
        listed = "\n".join(f"{name}: {_purpose(domain)}" for name, domain in _FUNCTIONS.items())
        choice = {"function": {"type": "string", "enum": [*_FUNCTIONS, "small_talk"]}}
        schema = _object(choice) | {"required": list(choice)}
        name = str(self._ask(_CHOOSING.format(functions=listed), messages, schema).get("function"))
        if not (domain := _FUNCTIONS.get(name)):
            return Turn(domain=GENERAL, state=previous)
        slots = previous.get(domain.name, {})
        if domain.slots:
            schema = _object({slot: _argument(slot, values) for slot, values in domain.slots.items()})
            function = json.dumps({"name": name, "description": _purpose(domain), "parameters": schema})
            call = self._ask(_CALLING.format(function=function, previous=json.dumps(slots)), messages, schema)
            given = call["arguments"] if isinstance(call.get("arguments"), dict) else call
            values = {slot.replace("_", " "): _text(value) for slot, value in given.items()}
            known = {slot: values[slot] for slot in domain.slots if slot in values}
            slots = self._venues.spelled(domain.name, known) if known else slots
        state = {other: kept for other, kept in previous.items() if other != domain.name}
        return Turn(domain=domain.name, state=state | ({domain.name: slots} if slots else {}))

    def _ask(self, prompt: str, messages: tuple[Message, ...], schema: dict[str, Any]) -> dict[str, Any]:
        """The first JSON object of the answer. One that has none is a turn on which nothing was tracked."""
        # As a transcript, because a model that is shown its own past turns goes on chatting.
        transcript = "\n".join(
            f"{'Visitor' if role == 'user' else 'Desk'}: {text}" for role, text in messages
        )
        shape = {"type": "json_schema", "json_schema": {"name": "call", "schema": schema}}
        answer = self._call(prompt, [Message("user", transcript)], temperature=0, response_format=shape)
        text = (answer.content or "").rpartition("</think>")[2]
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
        return {}

    def _settled(self, turn: Turn) -> Turn:
        """It has no actions, so its words decide: a receipt makes the booking, and a name is an offer."""
        if not turn.database or not (entity := turn.database.entity):
            return turn
        booking, said = turn.database.booking, "".join(filter(str.isalnum, turn.response.lower()))
        # The last part of a receipt is its reference or phone number, which cannot be said by chance.
        books = turn.database.status == "available" and booking and receipt(booking)[-1].value.lower() in said
        named = any(entity in mention.entities for mention in self._venues.mentions(turn.response))
        return replace(turn, booking=booking if books else None, offered=entity if books or named else None)


def _purpose(domain: Domain) -> str:
    verb = "finds and books" if domain.booking else "finds"
    return f"{verb} the {domain.name} that is wanted, and gives its {', '.join(domain.attributes)}"


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _argument(slot: str, values: list[str]) -> dict[str, Any]:
    if values:
        return {"type": "string", "enum": [*values, DONTCARE]}
    if slot in TIME_SLOTS | NUMBER_SLOTS:
        return {"type": "string", "description": "24-hour HH:MM" if slot in TIME_SLOTS else "a whole number"}
    return {"type": "string"}


def _text(value: Any) -> str:
    """A server that enforces no schema lets a model write numbers, booleans and nulls."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)[:100] if isinstance(value, str | int) else ""


def _facts(searched: State, database: DatabaseResult) -> str:
    owed = receipt(database.booking) if database.booking else []
    booking = _BOOKING[database.status].format(receipt=" and ".join(act.value for act in owed))
    result = "\n".join(database_lines(database))
    return _RESULT.format(slots=json.dumps(searched), result=result, booking=booking)
