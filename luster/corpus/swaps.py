"""Swapping the facts of a prepared dialogue for others, so that a model learns to copy them.

A swap is made in every text and field at once, and only when no trace of the old fact would be left.
"""

import re
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random

from luster.types import DONTCARE, Booking, DatabaseResult, Dialogue, Entity, Exchange, Slots, Turn
from luster.world.bookings import new_reference
from luster.world.ontology import DOMAINS, PLACE_SLOTS, TIME_SLOTS
from luster.world.spelling import clock_time, display, minutes
from luster.world.venues import Venues

DAYS = DOMAINS["train"].slots["day"]
CLOCK = re.compile(r"(?<![\d:.])(?:[01]?\d|2[0-4]):[0-5]\d(?![\d:])")
_DAY = re.compile(rf"\b(?:{'|'.join(DAYS)})", re.IGNORECASE)
_LOOSE_DAY = re.compile(r"\b(?:mon|tues?|weds?|thu|thurs?|fri|sat|sun|weekend|weekday)\b", re.IGNORECASE)
_LOOSE_TIME = re.compile(
    r"\d ?[ap]\.?m\b|o'?clock|\b(?:noon|midnight|morning|afternoon|evening|tonight|lunch|dinner|\d{3,4})\b"
    r"|\b(?:at|by|after|before|around|for) \d+(?![\d:]| \w)",
    re.IGNORECASE,
)
_CODE = re.compile(r"\b\w{6,11}\b")
_NAME_SLOTS = frozenset({"name", *PLACE_SLOTS})
# Words of a name that may stay behind when the name goes.
_GENERIC = {"the", "and", "cambridge", "hotel", "guest", "house", "guesthouse", "restaurant", "college"}
_GENERIC |= {"museum", "city", "centre", "bed", "breakfast", "park", "theatre", "pool", "cinema"}


@dataclass(frozen=True)
class Swap:
    text: Callable[[str], str]
    slots: frozenset[str] | None = None  # those whose values it changes, if not all

    def value(self, slot: str, value: str) -> str:
        return self.text(value) if self.slots is None or slot in self.slots else value

    def values(self, slots: Slots) -> Slots:
        return {slot: self.value(slot, value).lower() for slot, value in slots.items()}

    def booking(self, booking: Booking) -> Booking:
        reference = self.value("ref", booking.reference)
        return Booking(booking.domain, self.values(booking.entity), self.values(booking.details), reference)

    def database(self, found: DatabaseResult) -> DatabaseResult:
        entity = found.entity and self.values(found.entity)
        return replace(found, entity=entity, booking=found.booking and self.booking(found.booking))

    def turn(self, turn: Turn) -> Turn:
        return replace(
            turn,
            state=turn.state and {domain: self.values(slots) for domain, slots in turn.state.items()},
            database=turn.database and self.database(turn.database),
            actions=turn.actions and tuple(act._replace(value=self.value(*act[2:])) for act in turn.actions),
            draft=self.text(turn.draft),
            response=self.text(turn.response),
            offered=turn.offered and self.values(turn.offered),
            booking=turn.booking and self.booking(turn.booking),
        )

    def applied(self, dialogue: Dialogue) -> Dialogue:
        exchanges = tuple(
            Exchange(
                self.text(exchange.user),
                self.turn(exchange.turn),
                tuple(act._replace(value=self.value(*act[2:])) for act in exchange.user_acts),
            )
            for exchange in dialogue.exchanges
        )
        return replace(dialogue, exchanges=exchanges)


def _texts(dialogue: Dialogue) -> Iterator[str]:
    for exchange in dialogue.exchanges:
        yield from (exchange.user, exchange.turn.response)


def _entities(dialogue: Dialogue) -> list[Entity]:
    results = (exchange.turn.database for exchange in dialogue.exchanges)
    return [found.entity for found in results if found and found.entity]


def _unspelled(dialogue: Dialogue, slots: frozenset[str], read: Callable[[str], Iterator[str]]) -> set[str]:
    """The values of these slots that a state holds before `read` has found them in a text."""
    said, unspelled = {DONTCARE}, set()
    for exchange in dialogue.exchanges:
        said.update(read(exchange.user))
        for filled in (exchange.turn.state or {}).values():
            unspelled |= {value for slot, value in filled.items() if slot in slots} - said
        said.update(read(exchange.turn.response))
    return unspelled


def _in_case_of(old: str, new: str) -> str:
    return new.lower() if old.islower() else new


def new_codes(dialogue: Dialogue, rng: Random, everything: bool) -> Swap:
    """Fresh references and, with `everything`, phone numbers, postcodes and train IDs."""

    def digits(count: int) -> str:
        return "".join(rng.choices(string.digits, k=count))

    results = (exchange.turn.database for exchange in dialogue.exchanges)
    codes = {
        found.booking.reference.lower(): new_reference(rng) for found in results if found and found.booking
    }
    text = " ".join(_texts(dialogue)).lower()
    squashed = re.sub(r"\W", "", text)
    for entity in _entities(dialogue) if everything else ():
        fresh = {
            "phone": entity.get("phone", "")[:5] + digits(6),
            "postcode": f"CB{digits(2)}{''.join(rng.choices(string.ascii_uppercase, k=2))}",
            "train id": f"TR{digits(4)}",
        }
        for slot, code in fresh.items():
            # A code that was also written with spaces, or without its first characters, has to stay.
            if (old := entity.get(slot)) and squashed.count(old[2:]) == len(
                re.findall(rf"\b{re.escape(old)}\b", text)
            ):
                codes.setdefault(old, code)

    def swapped(code: re.Match[str]) -> str:
        return _in_case_of(code[0], codes.get(code[0].lower(), code[0]))

    return Swap(lambda text: _CODE.sub(swapped, text))


def new_days(dialogue: Dialogue, rng: Random) -> Swap | None:
    """Every day moved on by the same number, so that "the day after" stays true."""
    slots, shift = frozenset({"day", "book day"}), rng.randrange(1, len(DAYS))
    if any(map(_LOOSE_DAY.search, _texts(dialogue))):
        return None
    if _unspelled(dialogue, slots, lambda text: map(str.lower, _DAY.findall(text))):
        return None

    def moved(day: re.Match[str]) -> str:
        return _in_case_of(day[0], DAYS[(DAYS.index(day[0].lower()) + shift) % len(DAYS)].capitalize())

    return Swap(lambda text: _DAY.sub(moved, text), slots)


def new_times(dialogue: Dialogue, rng: Random) -> Swap | None:
    """Every time moved by the same amount, so that durations and order stay true."""

    def read(text: str) -> Iterator[str]:
        return (clock_time(time) or time for time in CLOCK.findall(text))

    if any(map(_LOOSE_TIME.search, _texts(dialogue))) or _unspelled(dialogue, TIME_SLOTS, read):
        return None
    shown = (entity[slot] for entity in _entities(dialogue) for slot in TIME_SLOTS if slot in entity)
    times = [minutes(time) for text in (*_texts(dialogue), *shown) for time in read(text)]
    shift = rng.choice((-1, 1)) * 15 * rng.randint(1, 10)
    if not times or min(times) + min(shift, 0) < 5 * 60 or max(times) + max(shift, 0) >= 24 * 60:
        return None

    def moved(time: re.Match[str]) -> str:
        hour, minute = divmod(minutes(time[0].zfill(5)) + shift, 60)
        return f"{hour:0{len(time[0]) - 3}}:{minute:02}"

    return Swap(lambda text: CLOCK.sub(moved, text), TIME_SLOTS)


def new_names(dialogue: Dialogue, venues: Venues, rng: Random) -> Swap:
    """Venues renamed after others of their type. They keep their own attributes."""

    def read(text: str) -> Iterator[str]:
        return (mention.entities[0].get("name", "") for mention in venues.mentions(text))

    texts = list(_texts(dialogue))
    spoken = {
        entity["name"]: entity
        for text in texts
        for mention in venues.mentions(text)
        for entity in mention.entities
        if "area" in entity
    }
    taken = {*spoken, *(entity.get("name") for entity in _entities(dialogue))}
    rest = " ".join(_renamed(venues, text, dict.fromkeys(spoken, "")) for text in texts).lower()
    leftovers = {word[:4] for word in re.findall(r"\w+", rest)}
    addresses = " ".join(entity.get("address", "") for entity in _entities(dialogue))
    staying = {*read(addresses), *_unspelled(dialogue, _NAME_SLOTS, read)}
    names = {}
    for name, entity in spoken.items():
        rows = venues.rows(entity["domain"])
        others = [
            row["name"] for row in rows if row.get("type") == entity.get("type") and row["name"] not in taken
        ]
        own_words = {word[:4] for word in re.findall(r"\w{3,}", name) if word not in _GENERIC}
        # In lower case, as the database step holds it, The Place is not found and so would not be swapped.
        if others and not own_words & leftovers and name not in staying and name in read(name):
            names[name] = rng.choice(others)
            taken.add(names[name])
    return Swap(lambda text: _renamed(venues, text, names), _NAME_SLOTS)


def _renamed(venues: Venues, text: str, names: dict[str, str]) -> str:
    for start, end, entities in reversed(venues.mentions(text) if names else ()):
        if (name := names.get(entities[0].get("name", ""))) is not None:
            before = re.sub(r"\b[Tt]he $", "", text[:start]) if name.startswith("the ") else text[:start]
            text = before + _in_case_of(text[start:end], display("name", name)) + text[end:]
    return text
