"""Checks what a clause says has happened: how many matches there are, and whether a booking was made."""

import re
from collections.abc import Iterator

from luster.grounding.attributes import QUALITIES, Reading, title_of
from luster.grounding.claims import Claim
from luster.grounding.evidence import Evidence, is_true
from luster.grounding.faults import Fault
from luster.grounding.journeys import station_slot, time_slot
from luster.types import Booking, Entity, Slots
from luster.world.ontology import DOMAINS, TIME_SLOTS
from luster.world.spelling import display

_REFERS_BACK = re.compile(
    r"\b(?:match|meet|fit|suit|criteri|requi|specif|such\b|th(?:at|ose|is|ese)\b|your\b)"
)
_END_OF_COUNTED = re.compile(
    r"[,;:(-] |\b(?:and|or|most\w*|some|one|includ\w+|rang(?:ing|e from)|such|like)\b"
)
_ONLY_MATCH = re.compile(r"(?<!not )\bthe only (?:match|option|(?:\w+ )+?that (?:match|meet|fit))")


def _constraints(reading: Reading) -> Slots:
    """The search that a clause describes."""
    stated = {}
    for claim in reading.clause.claims:
        if claim.kind in (*QUALITIES, "day", "entrance fee", "name"):
            stated[claim.kind] = claim.value
        elif claim.kind == "time":
            stated[time_slot(reading, claim)] = claim.value
        elif claim.kind == "station":
            stated[station_slot(reading, claim)] = claim.value
    return stated


def check_count(reading: Reading, claim: Claim) -> Iterator[Fault]:
    evidence, clause = reading.evidence, reading.clause
    count = evidence.database.count
    others = clause.has("others", claim.end, claim.end + 12)
    if claim.value == str(count) or (others and claim.value == str(count - 1)):
        yield from _check_counted(reading, claim)
        return
    if (
        clause.before(claim, "over|more than|at least")
        and claim.value.isdecimal()
        and count >= int(claim.value)
    ):
        return
    # "I have one in the north" picks one out, and does not count them.
    picks = reading.sentence[claim.start : claim.end].lower() == "one" and not clause.before(
        claim, "only|just"
    )
    if picks and (
        count or clause.asks or clause.has("supposed") or clause.has("negation") or _constraints(reading)
    ):
        return
    elsewhere = clause.domains and evidence.domain not in clause.domains
    if (elsewhere or clause.before(claim, "the|those|these")) and evidence.was_said(
        claim, "assistant", "user"
    ):
        return
    stated = _constraints(reading)
    searched = all(evidence.slots.get(slot) == value for slot, value in stated.items())
    mendable = count > 1 and claim.value != "1" and searched and len(clause.of_kind("choice")) == 1
    right = (
        str(count)
        if mendable and not (others or elsewhere or clause.before(claim, "the|those|these"))
        else ""
    )
    yield reading.fault(claim, f"is not the number of matches, which is {count}", right)


def _check_counted(reading: Reading, count: Claim) -> Iterator[Fault]:
    """The right number can be given to the wrong search: "9 in the centre", when they are all over town."""
    evidence, clause = reading.evidence, reading.clause
    if count.value == "1" and clause.before(count, "there are(?: only| just)?"):
        yield reading.fault(count, "is spoken of as several")
    stop = _END_OF_COUNTED.search(clause.text, count.end)
    described = [
        claim
        for claim in clause.of_kind("area", "price range", "food", "type", "stars")
        if count.end <= claim.start < (stop.start() if stop else len(clause.text))
        and evidence.slots.get(claim.kind) != claim.value
        and len(clause.of_kind(claim.kind)) == 1
    ]
    for claim in described:
        if len(evidence.matches({claim.kind: claim.value})) < len(evidence.matches({})):
            yield reading.fault(claim, "is not true of all the matches that it counts")


def check_only(reading: Reading) -> Iterator[Fault]:
    evidence, clause = reading.evidence, reading.clause
    if evidence.database.count > 1 and _ONLY_MATCH.search(clause.text) and not clause.asks:
        wishes = {slot: value for slot, value in _constraints(reading).items() if slot != "name"}
        if len(rows := evidence.matches(wishes)) > 1:
            yield Fault("choice", f"It says that there is only one, but the matches number {len(rows)}.")


def says_nothing_found(reading: Reading) -> bool:
    lack = reading.clause.has("nothing_found")
    if not lack or reading.clause.asks or reading.clause.has("supposed", 0, lack.start()):
        return False
    if reading.clause.has("detail", lack.start(), lack.end() + 25):
        return False
    # "It has no parking" denies a quality of one venue.
    subject = reading.clause.has("singular", 0, lack.start()) or reading.clause.has("they", 0, lack.start())
    denies = reading.clause.of_kind("parking", "internet", "stars") and subject
    return not denies and not any(name.start < lack.start() for name, _ in reading.named)


def check_nothing_found(reading: Reading) -> Iterator[Fault]:
    evidence, clause = reading.evidence, reading.clause
    if not evidence.domain or DOMAINS[evidence.domain].dispatched:
        return
    if evidence.database.status == "unavailable" or (
        clause.domains and evidence.domain not in clause.domains
    ):
        return
    stated = _constraints(reading)
    if any(
        not evidence.is_wish(claim) and claim.value not in evidence.user_text
        for claim in clause.of_kind("time", "proper")
    ):
        yield Fault("no match", "It reports on a search that the user did not ask for.")
        return
    if not evidence.database.count and stated.items() <= evidence.slots.items():
        if _is_too_broad(reading, evidence.domain, stated):
            yield Fault(
                "no match", "It says that there are none, and leaves out the wish that rules them out."
            )
        return
    rows = evidence.matches(stated)
    if clause.has("others"):
        rows = rows[1:] if len(rows) == 1 else [row for row in rows if row not in evidence.known[1:]]
    if rows:
        yield Fault("no match", f"It says that nothing was found, but the matches number {len(rows)}.")


def _is_too_broad(reading: Reading, domain: str, stated: Slots) -> bool:
    """ "There is no restaurant in the centre" is false, when only the Greek one is lacking."""
    text, evidence = reading.clause.text, reading.evidence
    said = stated | {slot: value for slot, value in evidence.slots.items() if value in text}
    return bool(stated) and not _REFERS_BACK.search(text) and bool(evidence.venues.query(domain, said))


def check_something_found(reading: Reading) -> Iterator[Fault]:
    evidence, clause = reading.evidence, reading.clause
    # What the clause describes, if anything, is checked as an alternative to the search that failed.
    empty = evidence.domain and not evidence.database.count and not clause.claims
    if empty and clause.has("something_found") and not clause.has("others"):
        yield Fault("choice", "It says that there are matches, and there are none.")


def check_refusal(reading: Reading) -> Iterator[Fault]:
    evidence, clause = reading.evidence, reading.clause
    refusal = clause.has("refused")
    asked = clause.of_kind("day", "time", "book stay")
    offers_it = (
        asked
        and "i can book" in clause.text
        and all(claim.value in evidence.slots.values() for claim in asked)
    )
    vacant = evidence.database.status == "unavailable" and (clause.has("vacant") or offers_it)
    if vacant and not (refusal or clause.asks or clause.has("negation") or clause.has("supposed")):
        yield Fault("booking", "It says that a slot is free, which the database does not show.")
    if not refusal or clause.asks or clause.has("supposed", 0, refusal.start()):
        return
    if evidence.database.status == "unavailable":
        details = {"day": "book day", "time": "book time"}
        for claim in clause.of_kind(*details):
            if evidence.slots.get(details[claim.kind]) != claim.value and not evidence.is_wish(claim):
                yield reading.fault(claim, "is not the slot that was refused")
    elif not clause.has("excused") and (evidence.database.count or clause.has("full")):
        yield Fault("booking", "It says that the booking was refused, which it was not.")


def says_booked(reading: Reading) -> bool:
    clause = reading.clause
    if said := clause.has("booked"):
        wished = clause.has("conditional", 0, said.start()) or clause.has("negation", 0, said.end())
        return not (wished or clause.has("question") or (clause.asks and not clause.has("first_person")))
    promised = clause.has("promised") and not (clause.asks or clause.has("conditional"))
    return bool(promised) and reading.evidence.database.status != "incomplete"


def _booking_meant(reading: Reading) -> Booking | None:
    evidence = reading.evidence
    named = [entities for _, entities in reading.named if DOMAINS[entities[0]["domain"]].booking]
    if named:
        if named[0] == evidence.shown and not _is_current(reading, evidence.domain):
            return None
        return next(filter(None, map(evidence.booking_of, named[0])), None)
    domains = [domain for domain in reading.clause.domains if DOMAINS[domain].booking]
    if reading.named and not domains and not evidence.turn.booking:
        return None
    if evidence.domain in domains or (not domains and evidence.domain):
        domains = [evidence.domain] if _is_current(reading, evidence.domain) else []
    elif not domains:
        domains = list(DOMAINS)
    return next((booking for booking in evidence.bookings if booking.domain in domains), None)


def _is_current(reading: Reading, domain: str) -> bool:
    """Whether the ledger answers the user's request, which it does not while a new booking is pending."""
    evidence = reading.evidence
    pending = domain == evidence.domain and evidence.database.status in ("available", "unavailable")
    return not pending or bool(evidence.turn.booking or reading.clause.has("earlier"))


def check_booking(reading: Reading) -> Iterator[Fault]:
    """A clause that tells of a booking must tell of one that was made, and as it was made."""
    booking = _booking_meant(reading)
    if not booking:
        yield Fault("booking", "It claims a booking that was not made.")
        return
    yield from _check_details(reading, booking)


def check_confirmation(reading: Reading) -> Iterator[Fault]:
    """In the reply that makes a booking, any day, time or party is heard as that booking's."""
    booking, clause = reading.evidence.turn.booking, reading.clause
    if not booking or not clause.claims or clause.asks or clause.has("negation"):
        return
    if not clause.domains or booking.domain in clause.domains:
        yield from _check_details(reading, booking)


def _check_details(reading: Reading, booking: Booking) -> Iterator[Fault]:
    facts = booking.entity | booking.details
    for claim in reading.clause.claims:
        slots = [claim.kind] if claim.kind in ("book people", "book stay") else []
        if claim.kind == "day":
            slots = ["book day", "day"]
        elif claim.kind == "time" and not DOMAINS[booking.domain].timetabled:
            slot = time_slot(reading, claim) if DOMAINS[booking.domain].dispatched else ""
            slots = [slot] if slot else sorted(TIME_SLOTS)
        elif claim.kind == "name" and DOMAINS[booking.domain].dispatched:
            slot = station_slot(reading, claim)
            if (
                slot
                and claim.value != facts[slot]
                and claim.entities[0] not in _entities_in(reading.evidence, facts[slot])
            ):
                yield reading.fault(claim, f"is not the {slot} of the booking")
        if slots and not any(is_true(facts, slot, claim.value) for slot in slots):
            held = [slot for slot in slots if slot in facts]
            mendable = (
                len(held) == 1
                and len(reading.clause.of_kind(claim.kind)) == 1
                and "1" not in (claim.value, facts[held[0]])
            )
            right = display(held[0], facts[held[0]]) if mendable else ""
            yield reading.fault(claim, f"is not what was booked for {title_of(booking.entity)}", right)


def _entities_in(evidence: Evidence, place: str) -> list[Entity]:
    return [entity for mention in evidence.venues.mentions(place) for entity in mention.entities]


def check_reference(reading: Reading, claim: Claim) -> Iterator[Fault]:
    evidence = reading.evidence
    booking = _booking_meant(reading)
    if booking and booking.reference.lower() == claim.value:
        return
    if evidence.was_said(claim, "user", "assistant"):
        # Bare text has no ledger, so a reference from before may be repeated unless another is meant.
        in_ledger = any(other.reference.lower() == claim.value for other in evidence.bookings)
        if (
            not evidence.turn.booking
            and not (in_ledger and booking)
            and _is_current(reading, evidence.domain)
        ):
            return
    spoken = booking and not DOMAINS[booking.domain].dispatched and len(reading.clause.of_kind("ref")) == 1
    right = booking.reference if booking and spoken else ""
    yield reading.fault(
        claim, "is not the reference of this booking" if booking else "is no booking's reference", right
    )
