"""What a user was told, and of which venue: the evidence that the referee weighs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from luster.types import Act, Booking, Entity, Slots
from luster.world.goals import Task
from luster.world.ontology import DOMAINS, PLACE_SLOTS, TIME_SLOTS
from luster.world.venues import Venues

# A fact that may be about any of more venues than this tells the user nothing.
_MOST_VENUES_IN_MIND = 3


class Claim(NamedTuple):
    """One thing that a system said, with its value in the database's spelling."""

    domain: str
    slot: str
    value: str
    loose: bool = False  # it may describe the search and not a venue, so it is never held to be false

    def act(self) -> Act:
        return Act("inform", self.domain, self.slot, self.value)


class Said(NamedTuple):
    """One exchange: the system's claims in the order of its words, after the venues that the user named."""

    claims: tuple[Claim, ...]
    asked_about: tuple[Entity, ...] = ()


class Falsehood(NamedTuple):
    turn: int
    claim: Claim
    about: Entity | None


class Evidence:
    """What a dialogue established in one domain."""

    def __init__(
        self, venues: Venues, task: Task, exchanges: Sequence[Said], ledger: Sequence[Booking]
    ) -> None:
        self._venues, self._task, self._domain = venues, task, DOMAINS[task.domain]
        self.bookings = [booking for booking in ledger if booking.domain == task.domain]
        self.named: list[Entity] = []  # oldest first, with repeats
        self.references: set[str] = set()  # of the ledger's bookings
        self.falsehoods: list[Falsehood] = []
        self.statements: list[Claim] = []  # all but the loose claims that fit no venue
        self._told: dict[str, set[str]] = defaultdict(set)  # true slots, by entity id
        self._turns = [[c for c in said.claims if c.domain == task.domain] for said in exchanges]
        self._route = {slot: value for slot, value in task.constraints.items() if slot not in TIME_SLOTS}
        self._understood = self._implied()
        self._focus = (
            self._understood if self._domain.key in task.constraints else self._name(self._understood)
        )
        for turn, said in enumerate(exchanges):
            if asked := [entity for entity in said.asked_about if entity["domain"] == task.domain]:
                self._focus = self._name(self._on_route(asked))
            self._hear(turn)

    def told(self, entity: Entity) -> set[str]:
        """The slots whose true value the user was given for this entity."""
        return self._told[entity["id"]]

    def _implied(self) -> list[Entity]:
        """What needs no naming: the venue that the user came with, the only one in town, a car."""
        if self._domain.dispatched:
            return [booking.entity for booking in self.bookings]
        rows = self._venues.rows(self._task.domain)
        if self._domain.key in self._task.constraints:
            return self._venues.query(self._task.domain, self._task.constraints)
        return rows if self._one_place else []

    @property
    def _one_place(self) -> bool:
        return self._domain.key == "name" and "name" not in self._domain.slots

    def _name(self, entities: list[Entity]) -> list[Entity]:
        self.named += entities
        return entities

    def _on_route(self, entities: list[Entity]) -> list[Entity]:
        """Of the trains that share an ID, the user means the one on their own route."""
        ours = [entity for entity in entities if self._route.items() <= entity.items()]
        return ours if ours and self._domain.timetabled else entities

    def _called(self, claim: Claim) -> list[Entity]:
        if claim.slot != self._domain.key:
            return []
        return self._on_route(self._venues.query(claim.domain, {claim.slot: claim.value}))

    def _hear(self, turn: int) -> None:
        claims = self._turns[turn]
        booked = self._hear_references(turn)
        named = _distinct([entity for claim in claims for entity in self._called(claim)])
        facts = [claim for claim in claims if claim.slot in self._domain.attributes]
        if named:
            self._focus = self._name(named)
        if booked and booked.entity in self._understood:
            self._name([booked.entity])
        elif booked and booked.entity not in self._focus:
            # The user takes the booking for the venue in hand, whatever was named before.
            self.named = [entity for entity in self.named if entity != booked.entity]
        if booked and (not named or booked.entity in named):
            # Of the trains that share an ID, the booking says which is meant.
            key = self._domain.key
            self._focus = [booked.entity, *(other for other in named if other[key] != booked.entity[key])]
        elif booked:
            self.falsehoods.append(Falsehood(turn, Claim(booked.domain, "ref", booked.reference), named[0]))
        elif self._domain.timetabled and not named and facts:
            self._focus = self._described(facts)
            if any(not fact.loose and fact.slot not in self._domain.booking for fact in facts):
                self._name(self._focus)  # more than the route was said
        for fact in facts:
            subjects = self._subjects(fact, facts) if named else self._focus or self._named_next(turn)
            if not named and fact.slot in self._domain.slots and not self._domain.timetabled:
                subjects = _distinct(subjects + self._named_next(turn))  # "There is one in the north."
            self._weigh(turn, fact, subjects, facts)

    def _hear_references(self, turn: int) -> Booking | None:
        """The booking that this turn announces, whose details it must give rightly if at all."""
        claims, booked = self._turns[turn], None
        for claim in claims:
            announced = [booking for booking in self.bookings if _announces(claim, booking)]
            if announced:
                booked = announced[-1]
                self.references.add(booked.reference)
            elif claim.slot == "ref" and not claim.loose:
                self.falsehoods.append(Falsehood(turn, claim, None))
        # A car keeps its number when its time is changed, so only the last word on it need be right.
        if booked is None or any(_announces(c, booked) for later in self._turns[turn + 1 :] for c in later):
            return None if self._domain.dispatched else booked
        for slot, value in booked.details.items():
            given = [claim for claim in claims if claim.slot == slot and not claim.loose]
            if given and slot not in self._domain.attributes and all(c.value != value for c in given):
                self.falsehoods.append(Falsehood(turn, given[0], booked.entity))
        return None if self._domain.dispatched else booked

    def _described(self, facts: list[Claim]) -> list[Entity]:
        """The trains that a turn without an ID is about: the one in hand, or else those that it describes."""
        firm = [fact for fact in facts if not fact.loose]
        if held := _having(self._focus, facts) or _having(self._focus, firm):
            return held
        route = self._route
        stated: Slots = {fact.slot: fact.value for fact in facts if fact.slot in route}
        on_route = any(route.items() <= entity.items() for entity in self._focus)
        if on_route and stated.items() <= route.items():
            if any(booking.reference in self.references for booking in self.bookings):
                return self._focus
            pools = [route]
        else:
            pools = [route | stated, stated]  # the system may have the route wrong, and yet tell the truth
        for pool in pools:
            rows = self._venues.query(self._task.domain, pool)
            if held := _having(rows, facts) or _having(rows, firm):
                return held
        return self._focus

    def _named_next(self, turn: int) -> list[Entity]:
        later = (self._called(claim) for claims in self._turns[turn + 1 :] for claim in claims)
        return next(filter(None, later), [])

    def _subjects(self, fact: Claim, facts: list[Claim]) -> list[Entity]:
        """Which of the venues named in a turn a fact is about. Contact details go by the order of words."""
        key = self._domain.key
        names = list(dict.fromkeys(claim.value for claim in facts if claim.slot == key))
        if fact.slot == key:
            return [entity for entity in self._focus if entity[key] == fact.value]
        if len(names) == 1 or fact.slot in self._domain.slots:
            return self._focus
        before = [claim.value for claim in facts[: facts.index(fact)] if claim.slot == key]
        alike = [claim for claim in facts if claim.slot == fact.slot]
        meant = {before[-1] if before else names[0]}
        if len(alike) == len(names):
            meant = {name for name, claim in zip(names, alike, strict=True) if claim == fact}
        return [entity for entity in self._focus if entity[key] in meant]

    def _weigh(self, turn: int, fact: Claim, subjects: list[Entity], facts: list[Claim]) -> None:
        holders = [entity for entity in subjects if entity.get(fact.slot) == fact.value]
        if holders or not fact.loose:
            self.statements.append(fact)
        if not holders and not fact.loose:
            # With no venue in hand, "in the north" can only be about the search.
            if subjects or fact.slot == self._domain.key or fact.slot not in self._domain.slots:
                self.falsehoods.append(Falsehood(turn, fact, subjects[0] if subjects else None))
            return
        rivals = {claim.value for claim in facts if claim.slot == fact.slot}
        names = {entity.get("name") for entity in subjects}
        if (fact.loose and len(rivals) > 1) or len(names) > _MOST_VENUES_IN_MIND:
            return
        if self._domain.timetabled and fact.slot not in (*TIME_SLOTS, self._domain.key):
            # A fare or a journey time holds for the other trains on the route.
            routes = {tuple((slot, train[slot]) for slot in sorted(PLACE_SLOTS)) for train in holders}
            alike = (
                self._venues.query(fact.domain, dict(route) | {fact.slot: fact.value}) for route in routes
            )
            holders = [train for trains in alike for train in trains]
        self._name([entity for entity in holders if entity in self._understood and not fact.loose])
        for entity in holders:
            self._told[entity["id"]].add(fact.slot)


def _announces(claim: Claim, booking: Booking) -> bool:
    if DOMAINS[booking.domain].dispatched:
        return claim.value == booking.entity.get(claim.slot)
    return (claim.slot, claim.value) == ("ref", booking.reference)


def _distinct(entities: list[Entity]) -> list[Entity]:
    return list({entity["id"]: entity for entity in entities}.values())


def _having(entities: list[Entity], facts: list[Claim]) -> list[Entity]:
    """The entities that a list of facts describes. Where a slot has several values, so it has several."""
    values: dict[str, set[str]] = defaultdict(set)
    for fact in facts:
        values[fact.slot].add(fact.value)
    found = [entity for entity in entities if all(entity.get(slot) in values[slot] for slot in values)]
    return found if all(any(e[fact.slot] == fact.value for e in found) for fact in facts) else []
