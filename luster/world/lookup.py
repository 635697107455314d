"""The database step of a turn."""

from dataclasses import replace

from luster.types import Booking, Conversation, DatabaseResult, Entity, Slots
from luster.world.bookings import REFERENCE, booking_details, dispatch, is_taken, provisional_booking
from luster.world.focus import choose, discussed, only_enquires
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues


def look_up(
    venues: Venues, conversation: Conversation, domain: str, slots: Slots, paper_mode: bool = False
) -> DatabaseResult:
    """What the database says to a domain's state, at the end of a conversation."""
    slots = venues.spelled(domain, slots)
    entity: Entity | None
    if DOMAINS[domain].dispatched:
        details, missing = booking_details(domain, slots)
        entity = None if missing else dispatch(conversation.seed, domain, venues.cars, details)
        count = 1
    elif paper_mode:
        matches = venues.query(domain, slots)
        count, entity = len(matches), next(iter(matches), None)
    else:
        count, entity = choose(venues, conversation, domain, slots)
    found = with_booking(venues, conversation, domain, slots, DatabaseResult(count, entity))
    bookable = found.status in ("available", "unavailable") and not DOMAINS[domain].dispatched
    latest = conversation.messages[-1].content if conversation.messages else ""
    if bookable and not paper_mode and only_enquires(venues, latest):
        # The day and the party in the state were given for another venue.
        return with_booking(venues, conversation, domain, {}, DatabaseResult(count, entity))
    return found


def with_booking(
    venues: Venues, conversation: Conversation, domain: str, slots: Slots, found: DatabaseResult
) -> DatabaseResult:
    """Add what the booking desk says about the entity that was found."""
    if not DOMAINS[domain].booking or not found.count:
        return found
    details, missing = booking_details(domain, slots)
    if missing or not found.entity:
        return replace(found, status="incomplete", missing=missing)
    ledger = (old for old in conversation.bookings if (old.entity, old.details) == (found.entity, details))
    if made := next(ledger, None) or _quoted_booking(venues, conversation, found.entity, details):
        return replace(found, status="made", booking=made)
    if conversation.refusals and is_taken(conversation.seed, domain, details):
        return replace(found, status="unavailable")
    booking = provisional_booking(conversation.seed, found.entity, details)
    return replace(found, status="available", booking=booking)


def _quoted_booking(
    venues: Venues, conversation: Conversation, entity: Entity, details: Slots
) -> Booking | None:
    """A booking that a bare-text history tells of: a reference, given while this entity was the topic."""
    if conversation.offered or conversation.bookings:
        return None  # its turns were appended here, so the ledger is whole
    changed = ""
    for position, (role, text) in reversed(list(enumerate(conversation.messages))):
        if role == "user":
            changed += text.lower()
        elif quoted := REFERENCE.search(text):
            before = replace(conversation, messages=conversation.messages[: position + 1])
            topics = [offer for domain in DOMAINS for offer in discussed(venues, before, domain)]
            latest = max((offer.position for offer in topics), default=-1)
            if (latest, entity) in topics and not any(value in changed for value in details.values()):
                return Booking(entity["domain"], entity, details, quoted[0])
    return None
