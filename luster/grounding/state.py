"""Putting right what the model garbled on its way into the state: "llyn fyne", or 11:00 for "11pm"."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches

from luster.types import DONTCARE, Message, Slots
from luster.world.ontology import DOMAINS, PLACE_SLOTS, TIME_SLOTS
from luster.world.spelling import NUMBER_WORDS, clock_time
from luster.world.venues import Venues

_ALIKE = 0.55
_PLAIN_TIME = re.compile(r"\b(?:\d{1,2}(?:[:.]\d\d)? ?[ap]\.?m\b|\d\d:\d\d\b|noon\b|midday\b)")
_INSISTING = re.compile(r"\bi (?:\w+ly )?(?:said|meant|asked for) (?:(?:in|on|the|an?) )*(\w+)")
_UNTIL = r"(?: ?- ?| (?:to|until|till) |,? (?:and )?(?:leaving|checking out) (?:on )?)"
_NOT_A_SPAN = re.compile(r"\b(?:chang|mov|switch|instead|\w+ (?:nights?|nites?|days?)\b)")
_OTHER_TIME = re.compile(
    r"\d[:.]\d|\d{3}|\b(?:half|quarter|o'?clock|[ap]m|morning|afternoon|evening|tonight|midnight|lunch|dinner|hours?"
    rf"|minutes|(?:at|by|after|before|around|about) (?:\d+|{'|'.join(NUMBER_WORDS)}))\b"
)


def grounded(venues: Venues, messages: Sequence[Message], domain: str, slots: Slots) -> Slots:
    slots = _with_said_time(messages, _with_said_names(venues, messages, domain, slots))
    slots = _with_insisted_value(messages[-1].content, domain, slots)
    if "book stay" in DOMAINS[domain].slots:
        slots = _with_said_dates(messages, DOMAINS[domain].slots["book day"], slots)
    return _with_said_route(venues, messages, domain, slots) if DOMAINS[domain].timetabled else slots


def _typed(messages: Sequence[Message]) -> str:
    return " ".join(text for role, text in messages if role == "user").lower()


def _with_insisted_value(text: str, domain: str, slots: Slots) -> Slots:
    """ "No, I said WEST" settles the area, whatever was said before."""
    text = text.lower()
    insisted = set(_INSISTING.findall(text)) - {"yes", "no", domain}
    # In "I said Thursday, but it is Wednesday", the model has followed the user.
    stale = [slot for slot, value in slots.items() if value not in text.replace(f"not {value}", "")]
    meant = {
        slot: value
        for slot in stale
        for value in insisted
        if value.isalpha() and value in DOMAINS[domain].slots.get(slot, ())
    }
    return slots | meant


def _with_said_dates(messages: Sequence[Message], days: list[str], slots: Slots) -> Slots:
    """ "Thursday to Saturday" is two nights. A small model cannot count days."""
    written = _typed(messages)
    day = f"({'|'.join(days)})"
    spans = list(re.finditer(rf"{day}{_UNTIL}{day}", written))
    if not spans or slots.get("book day") not in spans[-1].groups():
        return slots
    first, last = spans[-1].groups()
    # "Change Friday to Monday" moves a stay, and a number of nights needs no counting.
    sentence = re.split(r"[.?!]", written[: spans[-1].start()])[-1] + written[spans[-1].end() :]
    if first == last or _NOT_A_SPAN.search(sentence):
        return slots
    return slots | {"book day": first, "book stay": str((days.index(last) - days.index(first)) % len(days))}


def _with_said_time(messages: Sequence[Message], slots: Slots) -> Slots:
    """A time that nobody has said becomes the user's latest, where all of theirs can be read for certain."""
    written = _typed(messages)
    said = {clock_time(time) for _, text in messages for time in _PLAIN_TIME.findall(text.lower())}
    unsaid = [
        slot for slot in slots if slot in TIME_SLOTS and clock_time(slots[slot]) and slots[slot] not in said
    ]
    latest = clock_time(["", *_PLAIN_TIME.findall(written)][-1])
    if (
        len(unsaid) != 1
        or not latest
        or latest in slots.values()
        or _OTHER_TIME.search(_PLAIN_TIME.sub("", written))
    ):
        return slots
    return slots | {unsaid[0]: latest}


def _with_said_route(venues: Venues, messages: Sequence[Message], domain: str, slots: Slots) -> Slots:
    """ "Ely to Cambridge" gives both ends of a journey, where the model found only one."""
    if set(slots) >= PLACE_SLOTS:
        return slots
    station = f"({'|'.join(venues.values(domain, 'departure'))})"
    written = _typed(messages)
    routes = re.findall(rf"\b{station} to {station}\b", written)
    return slots | dict(zip(("departure", "destination"), routes[-1], strict=True)) if routes else slots


def _with_said_names(venues: Venues, messages: Sequence[Message], domain: str, slots: Slots) -> Slots:
    """Each name that nobody has said becomes the most like one that somebody has, if there is one."""
    said = " ".join(message.content for message in messages).lower()
    names = {
        slot: value for slot, value in slots.items() if slot in ("name", *PLACE_SLOTS) and value != DONTCARE
    }
    slots = dict(slots)
    for slot, value in names.items():
        if value not in said:
            spoken = _spoken(venues, messages, said, domain, slot)
            # A journey's two ends differ, and a user who writes "London" has said no station's name.
            others = [name for name in spoken if name not in names.values()]
            likeness = {name: _likeness(value, name) for name in others if value not in spoken}
            best = max(likeness, key=likeness.__getitem__, default=None)
            if (
                best
                and likeness[best] >= _ALIKE
                and (
                    _replaceable(venues, domain, slot, value, said) or _mixed_up(messages, slot, value, best)
                )
            ):
                slots[slot] = best
            elif slot == "name" and not venues.query(domain, {slot: value}):
                # "Marriott Lodge" is nobody's name, but the part of it that was said may be.
                part = " ".join(word for word in value.split() if word in said)
                if part and (found := venues.query(domain, {slot: part})):
                    slots[slot] = found[0][slot]
    return slots


def _spoken(venues: Venues, messages: Sequence[Message], said: str, domain: str, slot: str) -> list[str]:
    if DOMAINS[domain].timetabled:
        return [station for station in venues.values(domain, slot) if station in said]
    mentions = (mention for message in messages for mention in venues.mentions(message.content))
    entities = [entity for mention in mentions for entity in mention.entities if "name" in entity]
    return [entity["name"] for entity in entities if slot != "name" or entity["domain"] == domain]


def _replaceable(venues: Venues, domain: str, slot: str, value: str, said: str) -> bool:
    """A real name that was not found in the text is more likely the user's typo, well read, than a slip."""
    real = value in venues.values(domain, slot) or bool(venues.mentions(value))
    return not real or (DOMAINS[domain].timetabled and value.split()[-1] not in said)


def _mixed_up(messages: Sequence[Message], slot: str, value: str, best: str) -> bool:
    """Whether the user typed `best` as a journey's end, and nothing like what sets `value` apart from it."""
    typed = _typed(messages)
    own, words = (word for word in value.split() if word not in best and len(word) > 2), typed.split()
    mistyped = any(get_close_matches(word, words, cutoff=0.7) for word in own if word not in ("the", "and"))
    return slot in PLACE_SLOTS and best in typed and not mistyped


def _likeness(value: str, name: str) -> float:
    return max(
        SequenceMatcher(None, value, name).ratio(), _ALIKE * (value.split()[0] == name.split()[0] != "the")
    )
