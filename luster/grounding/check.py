"""Finds what a reply states that neither the database result nor the conversation supports."""

from collections.abc import Callable, Iterator, Sequence

from luster.grounding import attributes, journeys, outcomes
from luster.grounding.attributes import QUALITIES, Reading
from luster.grounding.claims import Claim
from luster.grounding.clauses import split_clauses, split_sentences
from luster.grounding.evidence import Evidence
from luster.grounding.faults import Fault
from luster.types import Act, Booking, Conversation, Entity, Turn
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues

_CHECKS: dict[str, Callable[[Reading, Claim], Iterator[Fault]]] = {
    **dict.fromkeys(("name", "proper", "train id"), attributes.check_name),
    **dict.fromkeys(("phone", "postcode", "address"), attributes.check_detail),
    **dict.fromkeys((*QUALITIES, "entrance fee"), attributes.check_quality),
    **dict.fromkeys(("day", "station"), journeys.check_route),
    "car": lambda reading, claim: attributes.check_detail(reading, claim, "type"),
    "department": attributes.check_department,
    "money": attributes.check_money,
    "time": journeys.check_time,
    "duration": journeys.check_duration,
    "choice": outcomes.check_count,
    "ref": outcomes.check_reference,
}
# In "I found no cheap place in the north", these describe the search and not an entity.
_SEARCH_TERMS = {*QUALITIES, "entrance fee", "day", "station", "time", "proper"}


def _clause_faults(reading: Reading) -> Iterator[Fault]:
    claims = reading.clause.claims
    if outcomes.says_nothing_found(reading):
        yield from outcomes.check_nothing_found(reading)
        claims = tuple(claim for claim in claims if claim.kind not in _SEARCH_TERMS)
    elif outcomes.says_booked(reading):
        yield from outcomes.check_booking(reading)
    else:
        yield from outcomes.check_something_found(reading)
        yield from outcomes.check_only(reading)
        yield from attributes.check_free(reading)
        yield from outcomes.check_refusal(reading)
        yield from outcomes.check_confirmation(reading)
    for claim in claims:
        if claim.kind in attributes.LABELLED_KINDS:
            yield from attributes.check_label(reading, claim)
        if claim.kind in _CHECKS:
            yield from _CHECKS[claim.kind](reading, claim)


def check_sentence(
    evidence: Evidence, sentence: str, topic: tuple[Entity, ...]
) -> tuple[list[Fault], tuple[Entity, ...]]:
    """A sentence's faults, and the entities that the reply has named by the end of it, latest first."""
    faults: dict[tuple[int, int], Fault] = {}
    for clause in split_clauses(evidence.venues, sentence):
        reading = Reading(evidence, sentence, clause, topic)
        for fault in _clause_faults(reading):
            faults.setdefault((fault.start, fault.end), fault)
        topic = (*(entities[0] for _, entities in reversed(reading.named)), *topic)
    return list(faults.values()), topic


def receipt(booking: Booking) -> list[Act]:
    """What the user must be told in order to use a booking."""
    if DOMAINS[booking.domain].dispatched:
        slots = DOMAINS[booking.domain].attributes
        return [Act("inform", booking.domain, slot, booking.entity[slot]) for slot in slots]
    return [Act("inform", booking.domain, "ref", booking.reference)]


def omissions(turn: Turn, sentences: Sequence[str]) -> list[Fault]:
    text = " ".join(sentences).lower().replace("gray", "grey")
    if not text.strip():
        return [Fault("empty", "The reply is empty.")]
    owed = receipt(turn.booking) if turn.booking else []
    return [
        Fault(act.slot, f"It makes a booking without giving its {act.slot}.")
        for act in owed
        if act.value.lower() not in text
    ]


def find_faults(venues: Venues, conversation: Conversation, turn: Turn) -> list[Fault]:
    """The faults of `turn.draft`, as the answer to a conversation that ends in the user's message."""
    evidence, sentences = Evidence(venues, conversation, turn), split_sentences(turn.draft)
    faults: list[Fault] = []
    topic: tuple[Entity, ...] = ()
    for sentence in sentences:
        found, topic = check_sentence(evidence, sentence, topic)
        faults += found
    return faults + omissions(turn, sentences)
