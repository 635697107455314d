"""The booking desk. Everything that it decides follows from the conversation's seed."""

import random
import re
import string

from luster.types import DONTCARE, Booking, Entity, Slots
from luster.world.ontology import DOMAINS, NUMBER_SLOTS, TIME_SLOTS
from luster.world.spelling import clock_time, number

REFUSAL_RATE = 0.1
REFERENCE = re.compile(r"\b(?=[0-9]*[A-Z])[A-Z0-9]{8}\b")


def _usable(slot: str, value: str) -> bool:
    if slot in TIME_SLOTS:
        return clock_time(value) is not None
    if slot in NUMBER_SLOTS:
        return number(value) not in (None, "0")
    return value not in ("", DONTCARE)


def booking_details(domain: str, slots: Slots) -> tuple[Slots, tuple[str, ...]]:
    """The details that a state gives for a booking, and the slots that are still needed."""
    details, missing = Slots(), []
    for need in DOMAINS[domain].booking:
        either = need.split("|")
        given = {slot: slots[slot] for slot in either if _usable(slot, slots.get(slot, ""))}
        details |= given
        if not given:
            missing += either
    return details, tuple(missing)


def is_taken(seed: int, domain: str, details: Slots) -> bool:
    """Whether a slot is full. It is so at every venue, so that a goal can plan for it."""
    slot = [details.get(name) for name in DOMAINS[domain].refusable]
    return bool(slot) and random.Random(f"{seed} {domain} {slot}").random() < REFUSAL_RATE


def new_reference(rng: random.Random) -> str:
    # A letter and a digit keep it from reading as a word or a number.
    characters = [rng.choice(string.ascii_uppercase), rng.choice(string.digits)]
    characters += rng.choices(string.ascii_uppercase + string.digits, k=6)
    rng.shuffle(characters)
    return "".join(characters)


def provisional_booking(seed: int, entity: Entity, details: Slots) -> Booking:
    rng = random.Random(f"{seed} {entity['domain']} {entity['id']} {sorted(details.items())}")
    return Booking(entity["domain"], entity, details, new_reference(rng))


def total_fare(booking: Booking) -> str | None:
    """What all the tickets cost, where an entity has a price a person."""
    if "price" not in booking.entity:
        return None
    each, unit = booking.entity["price"].split()
    return f"{float(each) * int(booking.details['book people']):.2f} {unit}"


def dispatch(seed: int, domain: str, cars: list[str], details: Slots) -> Entity:
    """The car for a journey. A change of time keeps it, and so changes its booking."""
    rng = random.Random(f"{seed} {[value for slot, value in details.items() if slot not in TIME_SLOTS]}")
    phone = f"07{rng.randrange(10**9):09}"
    return {"domain": domain, "id": phone, "type": rng.choice(cars), "phone": phone}
