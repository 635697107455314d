"""Which entity a conversation is about. The paper always takes the query's first match."""

import re

from luster.types import DONTCARE, GENERAL, Conversation, Entity, Offer, Slots
from luster.world.bookings import booking_details
from luster.world.ontology import DOMAINS, TIME_SLOTS
from luster.world.spelling import clock_time, minutes
from luster.world.venues import Venues, arrival, fits

_ANOTHER = re.compile(
    r"\b(?:(?:another|anothe?r|an other|different|other|alternate)\b"
    r"(?! (?:day|date|time|night|question|thing|request|person|people|ticket|seat|guest|than|words|hand))"
    r"|alternatives?|(?:any|some|the|no) others"
    r"|(?:some|any)(?:thing|where|place) else|(?:what|where) else|next (?:one|option)"
    r"|not (?:that|this) (?:one|place)|(?:don'?t|do not) (?:like|want|fancy) (?:that|this|it\b)(?! booked))",
    re.IGNORECASE,
)
_NO_OTHER = re.compile(
    r"\b(?:no|not|n't|dont)\b(?: need| want| have)?(?: any| an)? ?(?:thing else|other)", re.I
)
_SHIFT = re.compile(
    r"(?<!\bor )(?<!\bno )\b(earlier|sooner|too late|later|too early|next train)\b(?! than)", re.I
)
_ANY_TIME = re.compile(
    r"\d[:.]\d\d|\d ?[ap]\.?m\b|o'?clock|\b(?:[ap]m\b|noon|midday|morning|afternoon|evening|half|quarter"
    r"|fifteen|thirty|forty|(?:by|after|before|at) \w+\W*$)",
    re.I,
)
_PARTING = re.compile(r"\b(?:thank\w*|cheers|(?:good)?bye|all|no)\b", re.I)
_TOWN = "cambridge"
# With these, a venue may be only a landmark, or one of two topics.
_ASIDE = re.compile(
    r"\b(?:near\w*|close\w*|same|also|too|next to|around|opposite|walk\w*|from|after|before|then)\b", re.I
)
_ASKING_ABOUT = re.compile(r"\b(?:me|details|information|info|know|heard|more) about (?:the )?$", re.I)
_MORE_WISHES = re.compile(r"\b(?:need|want|look\w*|get|find|ticket|table|room)s?\b", re.I)


def ruled_out(venues: Venues, text: str) -> frozenset[str]:
    """The domains that a message cannot be about. A model cannot know what kind of place "Avalon" is."""
    named = {entity["domain"] for mention in venues.mentions(text) for entity in mention.entities}
    searched = {name for name, domain in DOMAINS.items() if "name" in domain.slots}
    if len(named) == 1 and named <= searched and only_enquires(venues, text):
        return frozenset(
            name for name in (*DOMAINS, GENERAL) if name not in named | set(re.findall(r"\w+", text.lower()))
        )
    travels = not named and _names_a_journey(venues, text.lower())
    if not travels and (len(named) != 1 or not named <= searched or _ASIDE.search(text)):
        return frozenset()
    small_talk = () if _PARTING.search(text) else (GENERAL,)
    return frozenset(name for name in (*(searched - named), *small_talk) if name not in text.lower())


def only_enquires(venues: Venues, text: str) -> bool:
    """Whether a message asks about a venue by its name, asks for no booking, and goes on to no other wish."""
    return not re.search(r"\b(?:book|reserve)\b", text, re.I) and any(
        _ASKING_ABOUT.search(text[: venue.start]) and not _MORE_WISHES.search(text[venue.end :])
        for venue in venues.mentions(text)[:1]
    )


def _names_a_journey(venues: Venues, lowered: str) -> bool:
    """Whether a message is about going to another town, and nothing besides."""
    domain = next(name for name, kind in DOMAINS.items() if kind.timetabled)
    others = "|".join(station for station in venues.values(domain, "destination") if station != _TOWN)
    return bool(re.search(rf"\bto (?:{others})\b", lowered)) and not re.search(r"\b(?:also|and)\b", lowered)


def discussed(venues: Venues, conversation: Conversation, domain: str) -> list[Offer]:
    """Every entity of a domain that either side has brought up, oldest first."""
    offers = dict(conversation.offered)
    found = []
    for position, message in enumerate(conversation.messages):
        # Reversed, so that of two venues in one message the first is the one that "it" means.
        mentions = reversed(venues.mentions(message.content))
        entities = [entity for mention in mentions for entity in mention.entities]
        entities += [offers[position]] if position in offers else []
        found += [Offer(position, entity) for entity in entities if entity["domain"] == domain]
    return found


def choose(
    venues: Venues, conversation: Conversation, domain: str, slots: Slots
) -> tuple[int, Entity | None]:
    """How many entities meet the user's wishes, and the one to talk about."""
    history = discussed(venues, conversation, domain)
    if DOMAINS[domain].timetabled:
        return _choose_journey(venues, conversation, domain, slots, history)
    if "phone" in DOMAINS[domain].constants:
        departments = venues.query(domain, slots) if set(slots.values()) - {DONTCARE} else []
        return 1, departments[0] if departments else venues.rows(domain)[-1]

    another = _wants_another(conversation, history)
    wishes = {slot: value for slot, value in slots.items() if slot != "name"}
    if slots.get("name", DONTCARE) != DONTCARE:
        named = venues.search(domain, {"name": slots["name"]})
        if not named:
            return 0, None
        if len(named) > 1:
            wishes = slots
        elif not another and not _outgrown(named[0], wishes, conversation, history):
            return 1, named[0]
    matches = venues.search(domain, wishes)
    if another:
        return len(matches), _unseen(matches, history)
    return len(matches), _current(matches, history) or next(iter(matches), None)


def _said_since(conversation: Conversation, position: int) -> str:
    return " ".join(text.lower() for role, text in conversation.messages[position + 1 :] if role == "user")


def _wants_another(conversation: Conversation, history: list[Offer]) -> bool:
    if not history or (history[-1].position == len(conversation.messages) - 1 and _is_new(history)):
        return False
    text = conversation.messages[-1].content
    return bool(_ANOTHER.search(text)) and not _NO_OTHER.search(text)


def _is_new(history: list[Offer]) -> bool:
    return all(earlier.entity != history[-1].entity for earlier in history[:-1])


def _outgrown(entity: Entity, wishes: Slots, conversation: Conversation, history: list[Offer]) -> bool:
    """Whether the user has asked for something that this venue is not, since it was last named."""
    positions = [offer.position for offer in history if offer.entity == entity]
    said = _said_since(conversation, positions[-1]) if positions else ""
    unmet = (value for slot, value in wishes.items() if slot in entity and not fits(entity, slot, value))
    return any(
        value in said for value in unmet if value not in ("yes", "no", entity["domain"]) and len(value) > 1
    )


def _current(matches: list[Entity], history: list[Offer]) -> Entity | None:
    numbers = {entity["id"] for entity in matches}
    return next((offer.entity for offer in reversed(history) if offer.entity["id"] in numbers), None)


def _unseen(matches: list[Entity], history: list[Offer]) -> Entity | None:
    """The first match that has not come up, or else the one that came up longest ago."""
    last_seen = {offer.entity["id"]: order for order, offer in enumerate(history)}
    return min(matches, key=lambda entity: last_seen.get(entity["id"], -1), default=None)


def _choose_journey(
    venues: Venues, conversation: Conversation, domain: str, slots: Slots, history: list[Offer]
) -> tuple[int, Entity | None]:
    matches = venues.query(domain, slots)
    times = {slot: time for slot in TIME_SLOTS if (time := clock_time(slots.get(slot, "")))}
    if "arrive by" in times and "leave at" not in times:
        matches = sorted(matches, key=arrival, reverse=True)
    else:
        matches = sorted(matches, key=lambda entity: entity["leave at"])
    # Only the train that was last spoken of: an older one was offered for wishes that have since changed.
    current = _current(matches, [offer for offer in history if offer.position == history[-1].position])
    if current is None:
        # Until the route and the day are known, any train that was shown would be a guess.
        unknown = set(booking_details(domain, slots)[1]) & set(DOMAINS[domain].attributes)
        guessing = any(slot not in slots for slot in unknown)
        return len(matches), None if guessing or not matches else matches[0]

    position = max(offer.position for offer in history if offer.entity == current)
    said, last = _said_since(conversation, position), conversation.messages[-1].content
    if any(time.lstrip("0") in said for time in times.values()):
        return len(matches), matches[0]
    if said and (shift := _SHIFT.search(last)):
        sign = -1 if shift[1].lower() in ("earlier", "sooner", "too late") else 1
        gaps = [
            (sign * (minutes(entity["leave at"]) - minutes(current["leave at"])), entity)
            for entity in matches
        ]
        beyond = [pair for pair in gaps if pair[0] > 0]
        return len(matches), min(beyond, key=lambda pair: pair[0])[1] if beyond else current
    if _wants_another(conversation, history):
        return len(matches), _unseen(matches, history)
    booked = any(booking.entity == current for booking in conversation.bookings)
    return len(matches), matches[0] if times and not booked and _ANY_TIME.search(said) else current
