"""Putting right a name that the model garbled on its way into the state, such as "llyn fyne"."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from luster.types import DONTCARE, Message, Slots
from luster.world.ontology import DOMAINS, PLACE_SLOTS
from luster.world.venues import Venues

_ALIKE = 0.55


def grounded(venues: Venues, messages: Sequence[Message], domain: str, slots: Slots) -> Slots:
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
            if best and likeness[best] >= _ALIKE and _replaceable(venues, domain, slot, value, said):
                slots[slot] = best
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


def _likeness(value: str, name: str) -> float:
    return max(
        SequenceMatcher(None, value, name).ratio(), _ALIKE * (value.split()[0] == name.split()[0] != "the")
    )
