"""Corpus dialogues, made fit to learn from.

The human agents talk about venues other than the first match, and quote references that appear nowhere
else. So each turn's database step is made to show what its agent saw. A reply that still says more than
that step supports would teach the model to invent: it stays in the history, with no actions, untaught.
"""

import re
from dataclasses import replace

from luster.corpus.plain_acts import plain_acts
from luster.corpus.tidying import tidy
from luster.grounding.check import find_faults
from luster.types import GENERAL, Act, Conversation, DatabaseResult, Dialogue, Entity, Exchange, Slots, Turn
from luster.world.acts import allowed_acts, settle
from luster.world.bookings import REFERENCE, booking_details, provisional_booking, total_fare
from luster.world.lookup import look_up, with_booking
from luster.world.ontology import DOMAINS
from luster.world.spelling import display, number
from luster.world.venues import Venues

_MOST_WORDS = 60
_MOST_ACTS = 11
# House rules that the corpus's agents were told to recite. The database knows nothing of them.
_HEARSAY = re.compile(
    r"\b(?:15|fifteen) minutes\b.*\b(?:table|reserv|held)|\b(?:table|reserv|held).*\b(?:15|fifteen) min"
)
_TELLTALE = ("train id", "phone", "postcode", "address", "leave at", "arrive by")


def prepare(venues: Venues, dialogue: Dialogue, paper_mode: bool = False) -> Dialogue:
    """In paper mode the database step shows the first match, and every reply is taught as it is."""
    conversation, exchanges = Conversation(), []
    for exchange in dialogue.exchanges:
        conversation = conversation.with_user(exchange.user)
        turn = _prepare_turn(venues, conversation, exchange, paper_mode)
        conversation = conversation.with_turn(turn)
        exchanges.append(replace(exchange, turn=turn))
    return replace(dialogue, exchanges=tuple(exchanges))


def _prepare_turn(venues: Venues, conversation: Conversation, exchange: Exchange, paper_mode: bool) -> Turn:
    labelled = exchange.turn
    domain = labelled.domain or GENERAL
    state = {name: _slots(venues, name, slots) for name, slots in (labelled.state or {}).items()}
    slots, text = state.get(domain, {}), tidy(venues, labelled.response)
    said, database = labelled.actions or (), None
    if domain != GENERAL:
        database = look_up(venues, conversation, domain, slots, paper_mode)
        if not paper_mode:
            database = _as_seen(venues, conversation, domain, slots, database, said, text)
    acts = plain_acts(venues, said, domain, slots, database, text)
    turn = replace(labelled, state=state, database=database, actions=acts, draft=text, response=text)
    fitting = _fitting(acts, domain, slots, database, paper_mode)
    if paper_mode:
        return settle(replace(turn, actions=fitting[:_MOST_ACTS] or None))
    turn = settle(turn)
    teachable = fitting == acts and _is_good(turn, exchange) and _is_named(venues, conversation, turn)
    return turn if teachable and not find_faults(venues, conversation, turn) else replace(turn, actions=None)


def _slots(venues: Venues, domain: str, slots: Slots) -> Slots:
    spelled = {slot: venues.canonical(domain, slot, value.split("|")[0]) for slot, value in slots.items()}
    known = DOMAINS[domain].slots
    return {
        slot: value
        for slot, value in spelled.items()
        if value and slot in known and (not known[slot] or value in (*known[slot], "dontcare"))
    }


def _as_seen(
    venues: Venues,
    conversation: Conversation,
    domain: str,
    slots: Slots,
    found: DatabaseResult,
    said: tuple[Act, ...],
    text: str,
) -> DatabaseResult:
    if found.entity:
        found = DatabaseResult(found.count, _spoken_entity(venues, domain, slots, found.entity, said, text))
        counts = {number(act.value) for act in said if act.slot == "choice"}
        # The agents' counts come from queries that the annotated state does not quite record.
        if len(counts) == 1 and (count := int(counts.pop() or 0)) and "name" not in slots:
            found = replace(found, count=count)
        found = with_booking(venues, conversation, domain, slots, found)
    if found.status not in ("available", "unavailable") or not found.entity:
        return found
    if any(act.intent == "nobook" for act in said) and DOMAINS[domain].refusable:
        return replace(found, status="unavailable", booking=None)
    booking = provisional_booking(conversation.seed, found.entity, booking_details(domain, slots)[0])
    if quoted := REFERENCE.search(text):
        booking = replace(booking, reference=quoted[0])
    return replace(found, status="available", booking=booking)


def _spoken_entity(
    venues: Venues, domain: str, slots: Slots, default: Entity, said: tuple[Act, ...], text: str
) -> Entity:
    if DOMAINS[domain].dispatched:
        lowered = text.lower()
        car = next((car for car in venues.cars if car in lowered), default["type"])
        phones = (act.value for act in said if act.slot == "phone" and act.value.isdigit())
        phone = next(phones, default["phone"])
        return default | {"type": car, "phone": phone, "id": phone}
    matches = [default, *venues.query(domain, slots)]
    named = [entity for mention in venues.mentions(text) for entity in mention.entities if entity in matches]
    lowered = text.lower()
    # Of equals `max` takes the first, which is the entity that the product would show.
    return next(iter(named), None) or max(
        matches, key=lambda entity: sum(entity[slot] in lowered for slot in _TELLTALE if slot in entity)
    )


def _fitting(
    acts: tuple[Act, ...], domain: str, slots: Slots, database: DatabaseResult | None, paper_mode: bool
) -> tuple[Act, ...]:
    booked = [act for act in acts if act.intent == "book"]
    allowed = {*allowed_acts(domain, slots, database, (), paper_mode)}
    if set(booked) <= allowed:
        allowed |= {*allowed_acts(domain, slots, database, booked, paper_mode)}
        allowed -= {Act("offerbook", domain)} if booked and not paper_mode else set()
    return tuple(act for act in acts if act._replace(value="") in allowed)


def _is_good(turn: Turn, exchange: Exchange) -> bool:
    """Whether a reply is one to imitate: short, not shouted, about what it was shown, and an answer."""
    acts, text = turn.actions or (), turn.response
    if not 0 < len(acts) <= _MOST_ACTS or not 0 < len(text.split()) <= _MOST_WORDS or text.isupper():
        return False
    if _HEARSAY.search(text):
        return False
    informed = {act.slot: act.value for act in acts if act.intent in ("inform", "recommend")}
    if turn.booking and ("phone" if DOMAINS[turn.booking.domain].dispatched else "ref") not in informed:
        return False
    entity = turn.database.entity or {} if turn.database else {}
    slots = (turn.state or {}).get(turn.domain or GENERAL, {})
    shown = {(slot, display(slot, value)) for slot, value in [*entity.items(), *slots.items()]}
    if turn.database and turn.database.booking:
        shown.add(("price", total_fare(turn.database.booking) or ""))
    told = {(act.slot, act.value) for act in acts if act.intent in ("inform", "recommend")}
    asked = {act.slot for act in exchange.user_acts if act.intent == "request" and act.slot in entity}
    return asked <= set(informed) and all(slot in ("choice", "ref") for slot, _ in told - shown)


def _is_named(venues: Venues, conversation: Conversation, turn: Turn) -> bool:
    """A phone number or a booking is no use to someone who has not been told whose it is."""
    if not turn.offered or "name" not in turn.offered:
        return True
    texts = [turn.response, *(message.content for message in conversation.messages)]
    asked_for = "name" in (turn.state or {}).get(turn.offered["domain"], {})
    return asked_for or any(
        turn.offered in mention.entities for text in texts for mention in venues.mentions(text)
    )
