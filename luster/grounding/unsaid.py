"""What a repaired reply must add, once its false sentences are gone."""

from collections.abc import Iterator

from luster.grounding.check import receipt
from luster.grounding.claims import find_claims, plain
from luster.grounding.clauses import split_sentences
from luster.grounding.concept import is_stated
from luster.grounding.evidence import Evidence
from luster.grounding.phrases import CUES
from luster.grounding.wording import say, say_unknown
from luster.types import GENERAL, Act
from luster.world.ontology import DOMAINS

_DETAILS = ("phone", "postcode", "address", "entrance fee")


def _true_acts(evidence: Evidence) -> Iterator[Act]:
    """The turn's acts with the database's values, less those that its result rules out."""
    turn, database, domain = evidence.turn, evidence.database, evidence.domain
    shown = evidence.shown[0] if evidence.shown else {}
    booking = evidence.booking_of(shown) if turn.booking or database.status == "made" else None
    possible = {
        "nooffer": not database.count,
        "nobook": database.status == "unavailable",
        "offerbook": database.status in ("incomplete", "available") and not booking,
    }
    for act in turn.actions or ():
        if act.domain == GENERAL or act.intent in ("request", "select"):
            yield act
        elif act.domain != domain or act.intent == "book":
            continue
        elif act.intent in possible:
            if possible[act.intent]:
                yield act._replace(value=evidence.slots.get(act.slot, ""))
        elif act.slot == "choice":
            if database.count:
                yield act._replace(value=str(database.count))
        elif act.slot == "ref":
            yield from receipt(booking) if booking else ()
        elif value := shown.get(act.slot) or (database.count and evidence.slots.get(act.slot)):
            yield act._replace(value=value)


def _booking_news(evidence: Evidence, asked: bool) -> list[Act]:
    """How the booking really stands, for a reply that was wrong about it."""
    database, domain = evidence.database, evidence.domain
    if database.status == "unavailable":
        refused = [
            Act("nobook", domain, slot, evidence.slots[slot])
            for slot in DOMAINS[domain].refusable
            if slot in evidence.slots
        ]
        return [Act("nobook", domain), *refused]
    if database.status == "available":
        return [Act("offerbook", domain)]
    if database.status == "made" and database.booking:
        return receipt(database.booking)
    return [] if asked else [Act("request", domain, slot) for slot in database.missing[:2]]


def _is_new(evidence: Evidence, act: Act, kept: str) -> bool:
    if act.intent in ("request", "select", "offerbook", "reqmore"):
        return "?" not in kept
    if act.intent not in ("inform", "recommend"):
        return not kept or (act.domain != GENERAL and "sorry" not in kept.lower())
    if act.value in ("yes", "no"):
        return all(claim.kind != act.slot for claim in find_claims(evidence.venues, kept))
    return not is_stated(evidence.venues, act, kept)


def _outcome(evidence: Evidence, kept: str, wrong: set[str]) -> Iterator[Act]:
    """That a booking was or was not made, or that nothing matches, where the reply no longer says so."""
    domain, booking = evidence.domain, evidence.turn.booking
    if booking and not CUES["confirms"].search(plain(kept)):
        yield from (Act("book", domain, *detail) for detail in booking.details.items())
    elif not booking and wrong & {"booking", "ref"}:
        yield from _booking_news(evidence, asked="?" in kept)
    if wrong and domain and not evidence.database.count and not CUES["nothing_found"].search(plain(kept)):
        searched = (slot for slot in evidence.slots if slot in DOMAINS[domain].attributes)
        yield from (Act("nooffer", domain, slot, evidence.slots[slot]) for slot in searched)


def unsaid(evidence: Evidence, kept: str, wrong: set[str]) -> list[str]:
    """Sentences for what the text that was `kept` lacks. `wrong` holds the dropped faults' kinds."""
    domain, booking = evidence.domain, evidence.turn.booking
    shown = evidence.shown[0] if evidence.shown else {}
    attributes = DOMAINS[domain].attributes if shown else []
    touched = [
        slot
        for slot in _DETAILS
        if slot in attributes and (slot in wrong or (slot == "entrance fee" and "money" in wrong))
    ]

    acts = list(_true_acts(evidence)) if wrong or not kept else []
    acts += [Act("inform", domain, slot, shown[slot]) for slot in touched if slot in shown]
    acts += receipt(booking) if booking else []
    acts = [*(act for act in acts if _is_new(evidence, act, kept)), *_outcome(evidence, kept, wrong)]
    # "It" needs a name to refer to.
    describes = any(act.intent == "book" or (act.intent == "inform" and act.slot in shown) for act in acts)
    if shown and (key := DOMAINS[domain].key) and (describes or "no match" in wrong):
        name = Act("inform", domain, key, shown[key])
        acts += [name] if _is_new(evidence, name, kept) else []
    sentences = split_sentences(say(acts)) if acts else []
    return sentences + [say_unknown(slot) for slot in touched if slot not in shown]
