"""A corpus reply's acts in the turn format's smaller set, with the values that the model is shown.

The labels are often a little off, in a span or in an act left out, so the reply's text settles doubts.
"""

from collections.abc import Iterator, Sequence

from luster.types import DONTCARE, GENERAL, Act, DatabaseResult, Entity, Slots
from luster.world.acts import GENERAL_INTENTS
from luster.world.bookings import total_fare
from luster.world.ontology import DOMAINS, PLACE_SLOTS
from luster.world.spelling import display, number
from luster.world.venues import Venues

_ORDER = {"welcome": -5, "greet": -4, "nobook": -3, "nooffer": -2, "book": -1}  # before the informs, at 0
_ORDER |= {"select": 1, "offerbook": 2, "request": 3, "reqmore": 4, "bye": 5}
# A reply that holds one of these values word for word has informed it.
_VERBATIM = {"name", "train id", "address", "postcode", "phone", "leave at", "arrive by", "price", "duration"}


def plain_acts(
    venues: Venues, said: Sequence[Act], domain: str, slots: Slots, database: DatabaseResult | None, text: str
) -> tuple[Act, ...]:
    acts = [Act(act.intent, GENERAL) for act in said if act.intent in GENERAL_INTENTS]
    acts += [
        act for act in said if act.intent not in GENERAL_INTENTS and (act.domain != domain or not database)
    ]
    if database:
        entity = database.entity or {}
        if database.booking and (total := total_fare(database.booking)) and total.split()[0] in text:
            entity = entity | {"price": total}
        own = [act for act in said if act.domain == domain]
        acts += _booking_acts(domain, own, database, text)
        acts += [plain for act in own for plain in _plain(venues, act, slots, entity, text)]
        informed = {act.slot for act in acts if act.intent in ("inform", "recommend")}
        unlabelled = [slot for slot in entity if slot in _VERBATIM - informed]
        shown = [Act("inform", domain, slot, display(slot, entity[slot])) for slot in unlabelled]
        acts += [act for act in shown if act.value in text]
    detailed = {act.intent for act in acts if act.slot}
    acts = [act for act in dict.fromkeys(acts) if act.slot or act.intent not in detailed]
    return tuple(sorted(acts, key=lambda act: _ORDER.get(act.intent, 0)))


def _booking_acts(domain: str, said: Sequence[Act], database: DatabaseResult, text: str) -> Iterator[Act]:
    intents = {act.intent for act in said}
    booking, dispatched = database.booking, DOMAINS[domain].dispatched
    told = booking and (booking.entity["phone"] if dispatched else booking.reference) in text
    if database.status != "made" and (told or intents & {"book", "offerbooked"}):
        yield Act("book", domain)
    if booking and told and not dispatched:
        yield Act("inform", domain, "ref", booking.reference)
    yield from (Act(intent, domain) for intent in ("offerbook", "nobook") if intent in intents)


def _plain(venues: Venues, act: Act, slots: Slots, entity: Entity, text: str) -> Iterator[Act]:
    intent, domain, slot, value = act
    if intent == "request" and slot:
        yield Act(intent, domain, slot)
    elif intent == "nooffer":
        yield (
            Act(intent, domain, slot, display(slot, slots[slot]))
            if slots.get(slot, DONTCARE) != DONTCARE
            else Act(intent, domain)
        )
    elif slot == "choice" and (count := number(value)):
        yield Act("inform", domain, slot, count)
    elif intent != "nobook" and slot not in ("", "ref", "choice"):
        names = slot == DOMAINS[domain].key
        intent = (
            "recommend"
            if names and intent in ("recommend", "select")
            else intent
            if intent == "select"
            else "inform"
        )
        meant = _meant(venues, act, [source[slot] for source in (entity, slots) if slot in source], text)
        # An agent who says that a fee is not listed has told no value.
        unknown = entity and slot in DOMAINS[domain].attributes and slot not in entity
        if meant and not unknown:
            yield Act(intent, domain, slot, display(slot, meant))


def _meant(venues: Venues, act: Act, known: list[str], text: str) -> str:
    """The known value that an act's wording stands for, or else that wording."""
    spelled = venues.canonical(act.domain, act.slot, act.value)
    for value in known:
        if spelled in (value, "") or (len(value) > 2 and value in spelled):
            return value
        if act.slot in ("address", *PLACE_SLOTS) and (spelled in value or spelled[:8] == value[:8]):
            return value
    if act.slot in _VERBATIM:
        return next((value for value in known if display(act.slot, value) in text), spelled)
    candidates = DOMAINS[act.domain].slots.get(act.slot) or ()
    # "Town" or "places to stay" names no candidate, and so says nothing that could be wrong.
    return next((value for value in candidates if value in spelled), "") if candidates else spelled
