"""Checks what a clause says about entities: their names, details and qualities."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from luster.grounding.claims import Claim, normal_value
from luster.grounding.clauses import Clause
from luster.grounding.evidence import Evidence, address_words, is_true
from luster.grounding.faults import Fault
from luster.grounding.phrases import CUES
from luster.types import Entity
from luster.world.bookings import total_fare
from luster.world.names import is_part_of, words
from luster.world.ontology import DOMAINS
from luster.world.spelling import display

QUALITIES = ("area", "price range", "stars", "food", "type", "parking", "internet")
_JOURNEY_END = "from|to|at|between|and|leaving|leave|departing"
LABELLED_KINDS = {"phone": "phone", "postcode": "postcode", "duration": "duration", "money": "price"}
_LABEL = re.compile(
    r"\b(?:(?P<phone>phone|contact) number|(?P<postcode>post ?code)"
    r"|(?P<price>price|fee)|(?P<duration>duration))"
    r"(?: (?:for|of) (?:(?!\b(?:is|and its|and the)\b)[^,])+)? is:? $"
)


@dataclass(frozen=True)
class Reading:
    """A clause in its place: `topic` holds the entities that the reply has named before it, latest first."""

    evidence: Evidence
    sentence: str
    clause: Clause
    topic: tuple[Entity, ...]

    def fault(self, claim: Claim, reason: str, right: str = "") -> Fault:
        said = self.sentence[claim.start : claim.end]
        return Fault(claim.kind, f'"{said}" {reason}.', claim.start, claim.end, right)

    def meant_by(self, claim: Claim) -> list[Entity]:
        """The known entities that a whole or partial name can mean."""

        def fits(entity: Entity) -> bool:
            if claim.kind == "name":
                return entity in claim.entities
            return is_part_of(claim.value, entity.get("name", ""))

        if shown := [entity for entity in self.evidence.shown if fits(entity)]:
            return shown
        return [entity for entity in self.evidence.known if fits(entity)]

    @cached_property
    def named(self) -> list[tuple[Claim, list[Entity]]]:
        """The names that the clause is about. The ends of a car's journey are not among them."""
        names = self.clause.of_kind("name", "proper")
        domains = [self.evidence.domain, *self.clause.domains] if names else []
        if any(domain and DOMAINS[domain].dispatched for domain in domains):
            names = [name for name in names if not self.clause.before(name, f"(?:{_JOURNEY_END})(?: the)?")]
        return [(name, entities) for name in names if (entities := self.meant_by(name) or [*name.entities])]

    def name_for(self, claim: Claim, *slots: str) -> tuple[Claim, list[Entity]] | None:
        """The nearest name before a claim, or else after it, of something that has one of these slots."""
        able = [pair for pair in self.named if _can_have(pair[1][0], slots)]
        earlier = [pair for pair in able if pair[0].start < claim.start]
        return earlier[-1] if earlier else next(iter(able), None)

    def subjects(self, claim: Claim, *slots: str) -> list[Entity]:
        """The entities that a reader could take a claim to be about."""
        if name := self.name_for(claim, *slots):
            return name[1]
        nearest = [entity for entity in (*self.topic, *self.evidence.shown) if _can_have(entity, slots)]
        domains = self.clause.domains
        if nearest and (not domains or domains == [nearest[0]["domain"]]):
            return nearest[:1]
        able = nearest + [entity for entity in self.evidence.known if _can_have(entity, slots)]
        latest = {entity["domain"]: entity for entity in reversed(able)}
        pointed = [latest[domain] for domain in domains if domain in latest]
        if pointed or nearest:
            return pointed or nearest[:1]
        # With nothing found, "its phone number" cannot mean a venue of some earlier search.
        searched = self.evidence.domain and _can_have({"domain": self.evidence.domain}, slots)
        return [] if searched else able[:1]

    def is_about_one(self, claim: Claim, *slots: str) -> bool:
        """Whether a claim describes one entity, and not a kind of entity or the user's wish."""
        clause = self.clause
        if name := self.name_for(claim, *slots):
            if name[0].start < claim.start:
                return not clause.has("supposed", name[0].end, claim.start)
            return not (clause.has("supposed", 0, claim.start) or clause.has("general", 0, claim.start))
        if clause.asks or clause.has("supposed", 0, claim.start) or clause.has("general"):
            return False
        several = self.evidence.database.count != 1 and not self.topic
        return not several or bool(clause.has("singular")) or claim.kind == "entrance fee"

    def wrong(self, claim: Claim, slot: str, subjects: list[Entity], mendable: bool = True) -> Fault:
        if not subjects:
            return self.fault(claim, "is in neither the database result nor the conversation")
        subject = subjects[0]
        mendable = mendable and subjects == self.evidence.shown and slot in subject
        right = display(slot, subject[slot]) if mendable else ""
        return self.fault(claim, f"is not the {slot} of {title_of(subject)}", right)


def _can_have(entity: Entity, slots: tuple[str, ...]) -> bool:
    return any(slot in DOMAINS[entity["domain"]].attributes for slot in slots)


def title_of(entity: Entity) -> str:
    key = DOMAINS[entity["domain"]].key
    return display(key, entity[key]) if key else f"the {entity['domain']}"


def check_name(reading: Reading, claim: Claim) -> Iterator[Fault]:
    evidence, clause = reading.evidence, reading.clause
    if claim.kind != "train id" and reading.meant_by(claim):
        return
    said = address_words(claim.value)
    if any(said <= address_words(entity.get("address", "")) for entity in evidence.known):
        return
    if claim.kind != "name" and (said - {"the"} <= set(words(evidence.user_text)) or evidence.is_wish(claim)):
        # The user's own word may be repeated, but not described or offered as a venue.
        described = CUES["after_name"].match(clause.text[claim.end :]) or clause.before(
            claim, "(?:recommend|suggest|booked|for)(?: the)?"
        )
        if clause.has("negation") or clause.asks or not described:
            return
    right = ""
    if claim.kind != "proper" and evidence.shown and len(clause.of_kind("name", "train id")) == 1:
        shown = evidence.shown[0]
        key = DOMAINS[shown["domain"]].key
        alike = claim.entities[0]["domain"] == shown["domain"] if claim.entities else key == claim.kind
        if alike and not reading.topic and not clause.has("negation"):
            right = title_of(shown)
    where = "neither the database result nor the conversation" if claim.kind == "name" else "no table"
    yield reading.fault(claim, f"is in {where}", right)


def check_detail(reading: Reading, claim: Claim, slot: str = "") -> Iterator[Fault]:
    """A value that cannot be guessed must be true, and also be shown by the database or said before."""
    evidence, slot = reading.evidence, slot or claim.kind
    subjects = reading.subjects(claim, slot)
    if claim.kind == "car":
        subjects = [booking.entity for booking in evidence.bookings if DOMAINS[booking.domain].dispatched][:1]
    if true_of := [entity for entity in subjects if is_true(entity, slot, claim.value)]:
        if true_of[0] in evidence.shown or evidence.was_said(claim, "assistant", "user"):
            return
        subjects = []
    elif evidence.was_said(claim, "user") and not reading.is_about_one(claim, slot):
        return
    yield reading.wrong(
        claim, slot, subjects, mendable=slot != "address" and len(reading.clause.of_kind(claim.kind)) == 1
    )


def check_label(reading: Reading, claim: Claim) -> Iterator[Fault]:
    """ "The phone number is CB43PX" is false, however true the postcode."""
    label = _LABEL.search(reading.clause.text[: claim.start])
    slot = label and next(slot for slot, found in label.groupdict().items() if found)
    if slot and slot != LABELLED_KINDS[claim.kind]:
        yield reading.wrong(claim, slot, reading.subjects(claim, slot), mendable=slot != "price")
    elif claim.kind == "phone" and reading.clause.before(claim, "located at|address is"):
        yield reading.fault(claim, "is not an address")


def check_department(reading: Reading, claim: Claim) -> Iterator[Fault]:
    """A department beside a phone number is heard as that number's."""
    subjects = reading.subjects(claim, "department")
    if reading.clause.of_kind("phone") and subjects and not is_true(subjects[0], "department", claim.value):
        yield reading.fault(claim, "is not the department that the database result shows")


def check_quality(reading: Reading, claim: Claim, slot: str = "") -> Iterator[Fault]:
    evidence, clause, slot = reading.evidence, reading.clause, slot or claim.kind
    value, denied = claim.value, clause.denies(claim)
    if slot in ("parking", "internet"):
        value, denied = "no" if denied else "yes", False
    if clause.has("unknown") and not clause.of_kind("name"):
        return
    if not reading.is_about_one(claim, slot):
        yield from _check_among_matches(reading, claim, slot, value, denied)
        return
    subjects = reading.subjects(claim, slot)
    if slot == "type":
        # "It is a museum" describes; "the museum", and a college that is listed as a museum, only refer.
        domains = {name for name in DOMAINS if value in DOMAINS[name].slots.get(slot, ())}
        subjects = [entity for entity in subjects if entity["domain"] in domains]
        describes = clause.before(claim, r"an?(?: [\w,-]+){0,4}|type is|its")
        if not subjects or not describes or value in subjects[0]["name"]:
            return
    if not subjects and (denied or evidence.is_wish(claim)):
        return
    if not any(is_true(entity, slot, value) != denied for entity in subjects):
        # Only a bare word can be swapped without breaking the grammar around it.
        bare = reading.sentence[claim.start : claim.end].lower() == value and not clause.before(claim, "an?")
        alone = len(clause.of_kind(claim.kind)) == 1 and not denied
        yield reading.wrong(
            claim,
            slot,
            subjects,
            mendable=bare and alone and slot in ("area", "food", "stars", "day", "departure", "destination"),
        )


def _check_among_matches(
    reading: Reading, claim: Claim, slot: str, value: str, denied: bool
) -> Iterator[Fault]:
    """ "They are all cheap" must hold of every match, and "there are some in the north" of one."""
    evidence, clause = reading.evidence, reading.clause
    if not evidence.domain or slot not in DOMAINS[evidence.domain].attributes or denied:
        return
    if (
        clause.asks
        or clause.has("supposed", 0, claim.start)
        or not (clause.has("general") or clause.has("they"))
    ):
        return
    if clause.domains and evidence.domain not in clause.domains:
        return
    if slot == "entrance fee" or evidence.slots.get(slot) in (None, value):
        rows = evidence.matches({})
    else:
        rows = evidence.matches({slot: value})
    if not rows and (clause.has("others") or clause.has("concession") or evidence.slots.get(slot) != value):
        # An alternative to a failed search gives up some constraint, and need not say which.
        rows = evidence.matches({slot: value}, instead=True)
    every = clause.has("every") and len(clause.of_kind(claim.kind)) == 1 and not clause.has("negation")
    if not rows or not (all if every else any)(is_true(row, slot, value) for row in rows):
        yield reading.fault(claim, f"is not true of {'all' if rows and every else 'any'} of the matches")


def check_free(reading: Reading) -> Iterator[Fault]:
    """A "free" that is not of parking or wifi can only be true of entry."""
    clause, domain = reading.clause, reading.evidence.domain
    free = clause.has("free")
    if not free or clause.asks or clause.of_kind("parking", "internet", "entrance fee"):
        return
    if not domain or "entrance fee" in DOMAINS[domain].attributes:
        yield from check_quality(reading, Claim("entrance fee", "free", *free.span()))
    else:
        yield Fault("money", "It calls something free, which the database does not show.")


def check_money(reading: Reading, claim: Claim) -> Iterator[Fault]:
    evidence, clause = reading.evidence, reading.clause
    subjects = reading.subjects(claim, "price", "entrance fee")
    if not subjects or "price" not in subjects[0]:
        for fault in check_detail(reading, claim, "entrance fee"):
            yield fault._replace(right="") if fault.right == "free" else fault
        return
    subject, alone = subjects[0], len(clause.of_kind("money")) == 1
    booking = evidence.database.booking if subjects == evidence.shown else evidence.booking_of(subject)
    total = total_fare(booking) if booking else None
    for_several = total is not None and not is_true(subject, "price", normal_value("money", total))
    per_ticket = clause.has("each") and (alone or is_true(subject, "price", claim.value))
    if not for_several or per_ticket:
        yield from check_detail(reading, claim, "price")
    elif claim.value != total:
        if clause.has("total"):
            right = total if total and alone and subjects == evidence.shown else ""
            yield reading.fault(claim, f"is not the price of all the tickets for {title_of(subject)}", right)
        else:  # a bare sum could be meant for one ticket or for all, so it cannot be put right
            yield from (fault._replace(right="") for fault in check_detail(reading, claim, "price"))
