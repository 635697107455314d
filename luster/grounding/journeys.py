"""Checks times, days and stations, which may belong to a timetable, a booking or the user's wishes."""

from collections.abc import Iterator

from luster.grounding.attributes import Reading, check_detail, check_quality
from luster.grounding.claims import Claim
from luster.grounding.evidence import is_true
from luster.grounding.faults import Fault
from luster.grounding.phrases import CUES
from luster.types import Entity
from luster.world.ontology import DOMAINS

_BOUND = "after|before|than|around|about|near|close to|closest to|until|between|past"


def time_slot(reading: Reading, claim: Claim) -> str:
    """Whether a time is given as one of leaving or of arriving; "" if the clause does not say."""
    clause = reading.clause
    start = max((time.end for time in clause.of_kind("time") if time.end <= claim.start), default=0)
    following = clause.text[claim.end :]
    for slot, noun in (("leave at", " departure"), ("arrive by", " arrival")):
        if following.startswith(noun) and not following.startswith(f"{noun} time is"):
            return slot
    cues = [
        (match.start(), slot)
        for slot, cue in (("leave at", "leaving"), ("arrive by", "arriving"))
        for match in CUES[cue].finditer(clause.text, start, claim.start)
    ]
    return max(cues)[1] if cues else ""


def station_slot(reading: Reading, claim: Claim) -> str:
    if reading.clause.before(claim, r"from|(?:leav|depart)\w*|out of"):
        return "departure"
    return (
        "destination" if reading.clause.before(claim, r"to|into|(?:arriv|get)\w*(?: you)? (?:in|at)") else ""
    )


def is_about_timetable(reading: Reading) -> bool:
    named = [entities[0]["domain"] for _, entities in reading.named]
    domains = named or reading.clause.domains or [reading.evidence.domain]
    return any(domain and DOMAINS[domain].timetabled for domain in domains)


def check_time(reading: Reading, claim: Claim) -> Iterator[Fault]:
    evidence, clause = reading.evidence, reading.clause
    if not is_about_timetable(reading):
        booked = (value for booking in evidence.bookings for value in booking.details.values())
        if not (
            clause.asks
            or evidence.is_wish(claim)
            or claim.value in booked
            or evidence.was_said(claim, "assistant")
        ):
            yield reading.wrong(claim, "time", [])
        return
    slot = time_slot(reading, claim)
    slots = [slot] if slot else ["leave at", "arrive by"]
    subjects = reading.subjects(claim, *slots)
    if true := [slot for slot in slots for entity in subjects if is_true(entity, slot, claim.value)]:
        yield from check_detail(reading, claim, true[0])
    elif not (evidence.is_wish(claim) and _reads_as_wish(reading, claim, slot, subjects)):
        # A time that was said before may be that of an earlier train.
        earlier = (is_true(entity, slot, claim.value) for entity in evidence.known for slot in slots)
        if reading.named or reading.topic or not (any(earlier) and evidence.was_said(claim, "assistant")):
            slots = [time_slot(reading, time) for time in clause.of_kind("time")]
            alone = "" not in slots and slots.count(slot) == 1
            mendable = alone and not clause.before(claim, _BOUND) and not clause.has("span")
            yield reading.wrong(claim, slot or "time", subjects, mendable)


def _reads_as_wish(reading: Reading, claim: Claim, slot: str, subjects: list[Entity]) -> bool:
    """Whether the user's time is repeated as a limit that is met, and not given as the train's own."""
    clause = reading.clause
    about_one = bool(subjects) and reading.is_about_one(claim, "leave at")
    if clause.before(claim, _BOUND):
        if about_one and slot and clause.before(claim, "after|before"):
            return (subjects[0][slot] >= claim.value) == clause.before(claim, "after") or clause.denies(claim)
        return True
    if clause.before(claim, "your|requested|desired|to an?") or clause.denies(claim):
        return True
    return not about_one and (clause.before(claim, "by") or clause.asks or bool(clause.has("supposed")))


def check_route(reading: Reading, claim: Claim) -> Iterator[Fault]:
    """A day or a station."""
    slot = "day" if claim.kind == "day" else station_slot(reading, claim)
    if slot and is_about_timetable(reading):
        yield from check_quality(reading, claim, slot)


def check_duration(reading: Reading, claim: Claim) -> Iterator[Fault]:
    if reading.clause.has("frequency"):
        yield reading.wrong(claim, "duration", [])
    # "Ten minutes early" follows from a timetable, but nothing says how long a table is held.
    elif not (reading.clause.has("held") and is_about_timetable(reading)):
        yield from check_detail(reading, claim)
