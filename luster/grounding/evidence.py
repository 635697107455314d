"""What a turn may rely on: its database result and the conversation so far."""

from dataclasses import dataclass
from functools import cached_property

from luster.grounding.claims import Claim, find_claims, normal_value, plain
from luster.types import DONTCARE, Booking, Conversation, DatabaseResult, Entity, Slots, Turn
from luster.world.names import words
from luster.world.ontology import DOMAINS, NUMBER_SLOTS, TIME_SLOTS
from luster.world.spelling import display
from luster.world.venues import Venues

_ADDRESS_FILLERS = {"cambridge", "no"}


def address_words(text: str) -> set[str]:
    return {{"rd": "road", "ave": "avenue"}.get(word, word) for word in words(text)} - _ADDRESS_FILLERS


def is_true(entity: Entity, slot: str, value: str) -> bool:
    """Whether a value, as a claim spells it, is an entity's own. What is unknown is not true."""
    if slot not in entity:
        return False
    own = entity[slot]
    if slot == "address":
        return address_words(value) <= address_words(own)
    if slot in ("price", "entrance fee") and own != "free":
        return value == normal_value("money", own)
    if slot in TIME_SLOTS:
        return value.replace("24:", "00:") == own.replace("24:", "00:")
    if slot in ("food", "type"):
        # Modern European food is European, and a red Audi is an Audi.
        return f" {value.replace('gray', 'grey')} " in f" {own} "
    return value == (normal_value(slot, own) if slot in ("phone", "postcode") else own)


@dataclass(frozen=True)
class Evidence:
    venues: Venues
    conversation: Conversation
    turn: Turn

    @cached_property
    def domain(self) -> str:
        """The active domain, or "" in small talk."""
        return self.turn.domain if self.turn.domain in DOMAINS else ""

    @cached_property
    def database(self) -> DatabaseResult:
        return self.turn.database or DatabaseResult(0)

    @cached_property
    def slots(self) -> Slots:
        """The active domain's state, in the database's spelling."""
        given = (self.turn.state or {}).get(self.domain, {})
        spelt = {slot: self.venues.canonical(self.domain, slot, value) for slot, value in given.items()}
        return {slot: value for slot, value in spelt.items() if value not in ("", DONTCARE)}

    @cached_property
    def bookings(self) -> list[Booking]:
        """Those that have been made, newest first."""
        made = self.database.booking if self.database.status == "made" else None
        return [
            booking for booking in (self.turn.booking, made, *self.conversation.bookings[::-1]) if booking
        ]

    @cached_property
    def shown(self) -> list[Entity]:
        """The entity of the database result. A car is only there once it is booked."""
        entity = self.database.entity
        if not entity or (DOMAINS[entity["domain"]].dispatched and not self.booking_of(entity)):
            return []
        return [entity]

    @cached_property
    def known(self) -> list[Entity]:
        """Every entity that the turn may talk about, the most topical first."""
        offers = dict(self.conversation.offered)
        known = list(self.shown)
        for position, message in reversed(list(enumerate(self.conversation.messages))):
            known += [offers[position]] if position in offers else []
            known += [
                entity for mention in self.venues.mentions(message.content) for entity in mention.entities
            ]
        # The state holds what the user named with a typo or with words left out.
        for domain, slots in (self.turn.state or {}).items():
            for slot in slots.keys() & {"name", "departure", "destination"}:
                name = self.venues.canonical(domain, slot, slots[slot])
                mentions = self.venues.mentions(display(slot, name))
                known += [entity for mention in mentions for entity in mention.entities]
        return known + [booking.entity for booking in self.bookings]

    @cached_property
    def user_text(self) -> str:
        return plain(" ".join(text for role, text in self.conversation.messages if role == "user"))

    def booking_of(self, entity: Entity) -> Booking | None:
        return next((booking for booking in self.bookings if booking.entity == entity), None)

    def was_said(self, claim: Claim, *roles: str) -> bool:
        return any(
            other.kind == claim.kind
            and (
                other.value == claim.value
                or (claim.kind == "address" and address_words(claim.value) <= address_words(other.value))
            )
            for role, text in reversed(self.conversation.messages)
            if role in roles
            for other in find_claims(self.venues, text)
        )

    def is_wish(self, claim: Claim) -> bool:
        """Whether the user asked for this value."""
        state = (self.turn.state or {}).items()
        kinds = TIME_SLOTS if claim.kind == "time" else NUMBER_SLOTS & {claim.kind}
        tracked = (
            self.venues.canonical(domain, slot, value)
            for domain, slots in state
            for slot, value in slots.items()
            if slot in kinds or not kinds
        )
        return claim.value in tracked or self.was_said(claim, "user")

    def matches(self, stated: Slots, instead: bool = False) -> list[Entity]:
        """The rows that meet the state, amended by (or `instead` of it, only) some stated constraints."""
        return self.venues.search(self.domain, stated if instead else self.slots | stated)
