"""What a system may say, given what the database showed it, and what saying it does."""

from collections.abc import Sequence
from dataclasses import replace

from luster.types import DONTCARE, GENERAL, Act, DatabaseResult, Slots, Turn
from luster.world.ontology import DOMAINS

GENERAL_INTENTS = ("greet", "welcome", "reqmore", "bye")
# A reply that gives one of these has picked an entity out.
_IDENTIFYING = {
    "name",
    "train id",
    "address",
    "postcode",
    "phone",
    "leave at",
    "arrive by",
    "entrance fee",
    "ref",
}


def takes_value(act: Act) -> bool:
    return bool(act.slot) and act.intent != "request"


def allowed_acts(
    domain: str,
    slots: Slots,
    database: DatabaseResult | None,
    said: Sequence[Act] = (),
    paper_mode: bool = False,
) -> list[Act]:
    """The acts that may follow those already `said` in a turn, without their values.

    An intent and slot come once; several values for them are given together.
    """
    acts = [Act(intent, GENERAL) for intent in GENERAL_INTENTS]
    if database is not None:
        booking = any(act.intent == "book" for act in said)
        possible = _domain_acts(domain, slots, database, booking)
        acts += [Act(intent, domain, slot) for intent, slot, fitting in possible if fitting or paper_mode]
    used = {act._replace(value="") for act in said}
    return [act for act in acts if act not in used]


def _domain_acts(
    name: str, slots: Slots, database: DatabaseResult, booking: bool
) -> list[tuple[str, str, bool]]:
    """Every intent and slot of a domain, and whether it fits this result."""
    domain, status = DOMAINS[name], database.status
    booked = booking or status == "made"
    shown = database.entity or {} if booked or not domain.dispatched else {}
    searched = [slot for slot in domain.slots if slot in domain.attributes]
    known = dict.fromkeys([*domain.attributes, *domain.slots])
    wished = {slot for slot, value in slots.items() if value != DONTCARE}
    acts = [("inform", slot, slot in shown or slot in wished) for slot in known]
    # When a slot is taken, it is right to ask again for a detail that the state already holds.
    open_again = {*database.missing, *(domain.refusable if status == "unavailable" else ())}
    acts += [
        ("request", slot, slot not in slots or slot in open_again or not database.count)
        for slot in domain.slots
    ]
    if not domain.dispatched:
        acts += [("inform", "choice", bool(database.count)), ("recommend", domain.key, bool(shown))]
        acts += [("select", slot, slot not in slots and slot != domain.key) for slot in searched]
        acts += [
            ("nooffer", slot, not database.count and (not slot or slot in wished)) for slot in ["", *searched]
        ]
    if domain.booking:
        acts += [("offerbook", "", status in ("incomplete", "available") and not booking)]
        acts += [("book", "", status == "available")]
    if domain.booking and not domain.dispatched:
        acts += [("inform", "ref", booked)]
    if domain.refusable:
        acts += [("nobook", "", status == "unavailable")]
    return acts


def settle(turn: Turn) -> Turn:
    """Fill in what a turn's actions do: the booking that they make and the entity that they offer."""
    if turn.database is None:
        return turn
    acts = turn.actions or ()
    books = turn.database.status == "available" and any(act.intent == "book" for act in acts)
    offers = books or any(act.slot in _IDENTIFYING and act.intent in ("inform", "recommend") for act in acts)
    return replace(
        turn,
        booking=turn.database.booking if books else None,
        offered=turn.database.entity if offers else None,
    )
