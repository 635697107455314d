"""Corpus dialogues, made fit to learn from.

The human agents talk about venues other than the first match, and quote references that appear nowhere
else. So each turn's database step is made to show what its agent saw. A reply that still says more than
that step supports would teach the model to invent: it stays in the history, with no actions, untaught.
"""

from collections.abc import Iterator
from dataclasses import replace

from luster.corpus.tidying import tidy
from luster.grounding.check import find_faults
from luster.types import GENERAL, Act, Conversation, DatabaseResult, Dialogue, Entity, Exchange, Slots, Turn
from luster.world.acts import GENERAL_INTENTS, allowed_acts, settle, takes_value
from luster.world.bookings import REFERENCE, booking_details, provisional_booking
from luster.world.lookup import look_up, with_booking
from luster.world.ontology import DOMAINS
from luster.world.spelling import display, number
from luster.world.venues import Venues

_MOST_WORDS = 60
_MOST_ACTS = 11
_ACT_ORDER = [
    "welcome",
    "greet",
    "nobook",
    "nooffer",
    "book",
    "inform",
    "select",
    "offerbook",
    "request",
    "reqmore",
    "bye",
]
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
    acts = _ordered(list(_plain_acts(venues, said, database, text)))
    turn = replace(labelled, state=state, database=database, actions=acts, draft=text, response=text)
    fitting = _fitting(acts, domain, slots, database, paper_mode)
    if paper_mode:
        return settle(replace(turn, actions=fitting[:_MOST_ACTS] or None))
    turn = settle(turn)
    teachable = fitting == acts and _is_good(turn, exchange) and not find_faults(venues, conversation, turn)
    return turn if teachable else replace(turn, actions=None)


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


def _plain_acts(
    venues: Venues, said: tuple[Act, ...], database: DatabaseResult | None, text: str
) -> Iterator[Act]:
    """The corpus's acts in the smaller set that the turn format has, spelled as the reply is."""
    entity = database.entity or {} if database else {}
    booking = database.booking if database else None
    if database and booking:
        told = entity["phone"] in text if DOMAINS[booking.domain].dispatched else booking.reference in text
        if told and database.status == "available":
            yield Act("book", booking.domain)
        if told and not DOMAINS[booking.domain].dispatched:
            yield Act("inform", booking.domain, "ref", booking.reference)
    for intent, domain, slot, value in said:
        if intent in GENERAL_INTENTS:
            yield Act(intent, GENERAL)
            continue
        if intent in ("book", "offerbooked") and database and database.status == "made":
            intent = "inform"
        if intent in ("offerbook", "nobook", "book", "offerbooked"):
            yield Act(intent.replace("offerbooked", "book"), domain)
            intent = "inform" if intent != "nobook" else ""
        if intent == "recommend" and domain in DOMAINS and slot != DOMAINS[domain].key:
            intent = "inform"
        if not intent or slot == "ref" or (not slot and intent != "nooffer"):
            continue
        act = Act(intent, domain, slot)
        if takes_value(act):
            known = venues.canonical(domain, slot, value) or entity.get(slot, "")
            vouched = (
                known == entity.get(slot) or slot in DOMAINS[domain].slots if domain in DOMAINS else False
            )
            act = act._replace(
                value=display(slot, known) if vouched else _as_written(value, entity, slot, text)
            )
        if act.value or not takes_value(act):
            yield act


def _as_written(value: str, entity: Entity, slot: str, text: str) -> str:
    if slot in entity and (shown := display(slot, entity[slot])) in text:
        return shown
    at = text.lower().find(value.lower())
    return text[at : at + len(value)] if at >= 0 else value


def _ordered(acts: list[Act]) -> tuple[Act, ...]:
    def rank(act: Act) -> int:
        return _ACT_ORDER.index(act.intent) if act.intent in _ACT_ORDER else _ACT_ORDER.index("inform")

    detailed = {act.intent for act in acts if act.slot}
    return tuple(
        sorted((act for act in dict.fromkeys(acts) if act.slot or act.intent not in detailed), key=rank)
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
    """Whether a reply is one to imitate: short, not shouted, and answering what was asked."""
    acts, text = turn.actions or (), turn.response
    if not 0 < len(acts) <= _MOST_ACTS or not 1 < len(text.split()) <= _MOST_WORDS or text.isupper():
        return False
    if turn.booking and not (
        turn.booking.reference in text
        or turn.booking.entity.get("id") in text.replace(".", " ").replace(",", " ").split()
    ):
        return False
    entity = turn.database.entity or {} if turn.database else {}
    asked = {act.slot for act in exchange.user_acts if act.intent == "request" and act.slot in entity}
    return asked <= {act.slot for act in acts if act.value}
