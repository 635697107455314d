"""MultiWOZ's own dialogue acts, such as `{"Booking-Book": [["Ref", "A1B2"]]}`, in the unified names."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from luster.types import Act
from luster.world.ontology import DOMAINS

BOOKING = "booking"  # the domain that MultiWOZ gives to a booking of any kind
NO_VALUE = ("", "?", "none", "not mentioned")
# Where a name has several meanings, it is the first that the domain has.
_MEANINGS = {
    "addr": ["address"],
    "post": ["postcode"],
    "pricerange": ["price range"],
    "price": ["price range", "entrance fee"],
    "fee": ["entrance fee"],
    "ticket": ["price"],
    "open": ["open hours"],
    "depart": ["departure"],
    "dest": ["destination"],
    "leave": ["leave at"],
    "leaveat": ["leave at"],
    "arrive": ["arrive by"],
    "arriveby": ["arrive by"],
    "id": ["train id"],
    "car": ["type"],
    "people": ["book people"],
    "stay": ["book stay"],
    "day": ["day", "book day"],
    "time": ["book time", "duration"],
    "none": [""],
}


@cache
def slot_name(domain: str, name: str) -> str:
    meanings = _MEANINGS.get(name.lower(), [name.lower()])
    known = [*DOMAINS[domain].slots, *DOMAINS[domain].attributes] if domain in DOMAINS else []
    return next((slot for slot in meanings if slot in known), meanings[0])


def labelled_acts(turn: dict[str, Any]) -> list[Act]:
    """As the file has them, but for letter case."""
    return [
        Act(intent, domain, slot.lower(), "" if value.strip() in NO_VALUE else value.strip())
        for kind, pairs in (turn.get("dialog_act") or {}).items()
        for domain, intent in [kind.lower().split("-")]
        for slot, value in pairs
    ]


def unified_acts(labelled: list[Act], text: str, booked: str = "") -> tuple[Act, ...]:
    """In the order of the sentence. `booked` is the domain that a booking would be in, if that is known."""
    places = {}
    for act in (act for each in labelled for act in _renamed(each, booked)):
        place, value = _as_written(act.value, text) if act.value else (len(text), "")
        places[act._replace(value=value)] = place
    return tuple(sorted(places, key=places.__getitem__))


def _renamed(act: Act, booked: str) -> Iterator[Act]:
    intent, domain, name, value = act
    if domain == BOOKING:
        if not booked:
            return
        # "Booking-Inform" is an offer to book, and "Booking-Book" tells of a booking.
        intent, domain = {"inform": "offerbook", "book": "offerbooked"}.get(intent, intent), booked
    slot = slot_name(domain, name)
    intent = "inform" if intent == "offerbooked" else intent
    if intent == "inform" and name in ("ref", "car") and value:
        yield Act("book", domain)
    yield Act(intent, domain, slot, value)


def _as_written(value: str, text: str) -> tuple[int, str]:
    """Where a value is in the text, and as what. Values were tokenised, as in "King 's College"."""
    lowered = text.lower()
    for form in (value, value.replace(" '", "'").replace(" ,", ",").replace(" - ", "-")):
        if (place := lowered.find(form.lower())) >= 0:
            return place, text[place : place + len(form)] if len(lowered) == len(text) else form
    return 0, value
