"""What a system's reply means for the domain that the user is asking about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from luster.types import DONTCARE, Act, Slots
from luster.understanding.reader import respelt
from luster.world.ontology import DOMAINS, NUMBER_SLOTS, PLACE_SLOTS, TIME_SLOTS
from luster.world.spelling import clock_time, minutes, number
from luster.world.venues import Venues

STATING = ("inform", "recommend", "offerbook", "book")
_NOT_KNOWN = re.compile(
    r"(?:\bnot|n't) (?:listed|known|know|have (?:that|this|the|any|its|their) )|\bno information|\bunknown",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Reply:
    names: tuple[str, ...]  # of the venues or trains that it brings up, in the database's spelling
    facts: dict[str, list[str]]  # the values that it states, by slot
    asks: tuple[str, ...]
    refuses: bool  # nothing matches, or the booking failed
    books: bool
    offers_booking: bool
    several: bool  # it counts more than one match
    pleads_ignorance: bool


def interpret(venues: Venues, domain: str, text: str, heard: Sequence[Act]) -> Reply:
    acts = [act for act in heard if act.domain == domain]
    intents = {act.intent for act in acts}
    facts: dict[str, list[str]] = {}
    for act in acts:
        if act.intent in STATING and act.slot and not _NOT_KNOWN.search(act.value):
            facts.setdefault(act.slot, []).append(respelt(venues, act).value)
    key = DOMAINS[domain].key
    facts.pop(key, None)
    counts = facts.pop("choice", [])
    asks = [act.slot for act in acts if act.intent in ("request", "select") and act.slot]
    refuses = bool(intents & {"nooffer", "nobook"})
    return Reply(
        names=_names(venues, domain, text, acts) if key else (),
        facts=facts,
        asks=tuple(dict.fromkeys(asks)),
        refuses=refuses,
        books="ref" in facts or ("book" in intents and not refuses),
        offers_booking="offerbook" in intents,
        several=any(number(count) not in ("0", "1") for count in counts),
        pleads_ignorance=bool(_NOT_KNOWN.search(text)),
    )


def _names(venues: Venues, domain: str, text: str, acts: Sequence[Act]) -> tuple[str, ...]:
    key = DOMAINS[domain].key
    for act in acts:
        if act.slot == "address" and act.value:  # some addresses hold another venue's name
            text = re.sub(re.escape(act.value), "", text, count=1, flags=re.IGNORECASE)
    mentioned = (entity for mention in venues.mentions(text) for entity in mention.entities)
    known = list(dict.fromkeys(entity[key] for entity in mentioned if entity["domain"] == domain))
    # A user cannot tell an invented venue from a real one.
    stated = [
        (act.intent, venues.canonical(domain, key, act.value))
        for act in acts
        if act.slot == key and act.value and act.intent != "nooffer"
    ]
    recommended = [name for intent, name in stated if intent == "recommend" and name in known]
    return tuple(dict.fromkeys(recommended or known or [name for _, name in stated if name]))


def is_comparable(venues: Venues, domain: str, slot: str, value: str) -> bool:
    """Whether a stated value is definite enough to be at odds with a wish."""
    if slot in TIME_SLOTS:
        return clock_time(value) == value
    if slot in NUMBER_SLOTS:
        return value.isdigit()
    if slot in PLACE_SLOTS and DOMAINS[domain].dispatched:
        return bool(venues.mentions(value))
    # People call any lodging by the domain's own name.
    return value != domain and value in venues.values(domain, slot)


def meets(domain: str, slot: str, value: str, wish: str) -> bool:
    if DOMAINS[domain].timetabled and slot in TIME_SLOTS and all(clock_time(t) == t for t in (value, wish)):
        return minutes(value) >= minutes(wish) if slot == "leave at" else minutes(value) <= minutes(wish)
    return wish in (value, DONTCARE)


def unmet_wishes(venues: Venues, domain: str, reply: Reply, wishes: Slots) -> list[str]:
    """The wishes that the reply speaks against."""
    unmet = []
    for slot, wish in wishes.items():
        values = [value for value in reply.facts.get(slot, []) if is_comparable(venues, domain, slot, value)]
        if values and not any(meets(domain, slot, value, wish) for value in values):
            unmet.append(slot)
    return unmet
