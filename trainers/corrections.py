"""Raters' corrections, as dialogues to learn from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from feedback_db import Answer, Snapshot
from luster.corpus.lessons import prepare
from luster.feedback import conversation_of
from luster.grounding.repair import repair
from luster.types import CONDUCTS, EMOTIONS, Act, Conversation, Dialogue, Exchange, Message, State, Turn
from luster.understanding.reader import load_understanding
from luster.world.acts import settle
from luster.world.lookup import look_up
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues, load_venues

_FORMS: dict[str, TypeAdapter[Any]] = {"state": TypeAdapter(State), "actions": TypeAdapter(tuple[Act, ...])}
_CHOICES = {"emotion": EMOTIONS, "conduct": CONDUCTS}


def corrected_dialogues(snapshot: Snapshot) -> list[Dialogue]:
    """One for each reply and rater. Only the last exchange is taught, and it has the corpus's checks.

    A reply that has no domain and is given no state, such as imported text, cannot be taught and is left out.
    """
    answers, parts = {}, defaultdict[tuple[int, str | None], dict[str, Any]](dict)
    for correction in snapshot.corrections:
        answers[correction.answer.reply.id] = correction.answer
        if (value := _checked(correction.part, correction.value)) is not None:
            parts[correction.answer.reply.id, correction.rater][correction.part] = value
    dialogues = (_dialogue(load_venues(), answers[reply], given) for (reply, _), given in parts.items())
    return [dialogue for dialogue in dialogues if dialogue]


def acts_in(replies: Sequence[tuple[Conversation, str]]) -> list[tuple[Act, ...]]:
    """What each reply says, read from its words."""
    said = [Conversation((*each.messages, Message("assistant", text))) for each, text in replies]
    return load_understanding().read(said)


def _checked(part: str, value: Any) -> Any:
    """An import can hold anything."""
    if part not in _FORMS:
        return value if part not in _CHOICES or value in _CHOICES[part] else None
    try:
        return _FORMS[part].validate_python(value)
    except ValidationError:
        return None


def _dialogue(venues: Venues, answer: Answer, given: dict[str, Any]) -> Dialogue | None:
    conversation, shown = conversation_of(answer.context), Turn.from_json(answer.reply.turn)
    turn = replace(shown, **given)
    state = {domain: slots for domain, slots in (turn.state or {}).items() if domain in DOMAINS}
    changed = [domain for domain in state if state[domain] != (shown.state or {}).get(domain, {})]
    # A turn tracks one domain, so a correction to another one says that the domain was wrong too.
    turn = replace(
        turn, state=state, domain=changed[0] if changed and shown.domain not in changed else shown.domain
    )
    if not turn.domain:
        return None
    if "response" in given and "actions" not in given:
        turn = replace(turn, actions=acts_in([(conversation, turn.response)])[0])
    elif "actions" in given and "response" not in given:
        turn = _reworded(venues, conversation, turn)
    earlier = _exchanges(answer)
    whole = Dialogue(
        f"reply {answer.reply.id}", "train", (*earlier, Exchange(conversation.messages[-1].content, turn))
    )
    last = prepare(venues, whole).exchanges[-1]
    # Unless the rater put it right, the reply is not known to be good, and may rest on the wrong state.
    if not given.keys() & {"actions", "response"} and ("conduct" not in given or changed):
        last = replace(last, turn=replace(last.turn, actions=None))
    history = (Exchange(exchange.user, Turn(response=exchange.turn.response)) for exchange in earlier)
    return replace(whole, exchanges=(*history, last))


def _reworded(venues: Venues, conversation: Conversation, turn: Turn) -> Turn:
    """The fact check words the new actions plainly, since the old reply said something else."""
    slots = (turn.state or {}).get(turn.domain or "", {})
    database = look_up(venues, conversation, turn.domain, slots) if turn.domain in DOMAINS else None
    return repair(venues, conversation, settle(replace(turn, database=database, draft="")))


def _exchanges(answer: Answer) -> list[Exchange]:
    exchanges, asked = [], ""
    for role, text, reply in answer.context.utterances:
        if role == "user":
            asked = text
        elif role == "assistant":
            exchanges.append(Exchange(asked, Turn.from_json(reply.turn) if reply else Turn(response=text)))
    return exchanges
