"""Turns a draft into a response that passes the check, changing as little as it can."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from luster.grounding.check import check_sentence, find_faults, omissions, receipt
from luster.grounding.claims import plain
from luster.grounding.clauses import split_sentences
from luster.grounding.concept import is_stated
from luster.grounding.evidence import Evidence
from luster.grounding.faults import Fault
from luster.grounding.phrases import CUES
from luster.grounding.wording import say, say_unknown
from luster.types import GENERAL, Act, Conversation, Entity, Turn
from luster.world.ontology import DOMAINS
from luster.world.venues import Venues

_DETAILS = ("phone", "postcode", "address", "entrance fee")


@dataclass
class _Response:
    """Sentences that have passed the check, each in the light of those before it."""

    evidence: Evidence
    sentences: list[str] = field(default_factory=list)
    topic: tuple[Entity, ...] = ()

    def copy(self) -> Self:
        return replace(self, sentences=list(self.sentences))

    def add(self, sentence: str) -> list[Fault]:
        """Add a sentence, with right values in place of wrong ones. If it must be left out, say why."""
        faults, topic = check_sentence(self.evidence, sentence, self.topic)
        mended, left = sentence, faults
        # A second round mends the details that turn out to belong to a mended name.
        for _ in range(2):
            if mendable := sorted((fault for fault in left if fault.right), key=lambda fault: -fault.start):
                for fault in mendable:
                    mended = mended[: fault.start] + fault.right + mended[fault.end :]
                left, topic = check_sentence(self.evidence, mended, self.topic)
        if left:
            return faults
        self.sentences.append(mended)
        self.topic = topic
        return []


def _opening(evidence: Evidence, sentences: Sequence[str]) -> _Response:
    """The sentences that nothing will be put in front of: up to a dropped one, less closing questions."""
    response, opening = _Response(evidence), _Response(evidence)
    for sentence in sentences:
        if response.add(sentence):
            break
        if not sentence.endswith("?"):
            opening = response.copy()
    return opening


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


def _unsaid(evidence: Evidence, kept: str, dropped: list[Fault]) -> list[str]:
    """Sentences for what the turn meant to say, and the sentences that were kept do not."""
    turn, database, domain = evidence.turn, evidence.database, evidence.domain
    shown = evidence.shown[0] if evidence.shown else {}
    acts = list(_true_acts(evidence)) if dropped or not kept else []
    kinds = {fault.kind for fault in dropped}
    acts += [Act("inform", domain, slot, shown[slot]) for slot in _DETAILS if slot in kinds and slot in shown]
    if turn.booking:
        acts += receipt(turn.booking)

    def is_new(act: Act) -> bool:
        if act.value in ("yes", "no"):
            return act.slot in kinds or not kept or act.slot not in kept.lower().replace("wifi", "internet")
        if act.intent in ("request", "select", "offerbook", "reqmore"):
            return "?" not in kept
        if act.intent in ("inform", "recommend"):
            return not is_stated(evidence.venues, act, kept)
        return not kept or (act.domain != GENERAL and "sorry" not in kept.lower())

    acts = [act for act in acts if is_new(act)]
    if turn.booking and not CUES["confirms"].search(plain(kept)):
        details = turn.booking.details.items()
        acts += [Act("book", domain), *(Act("book", domain, *detail) for detail in details)]
    elif not turn.booking and kinds & {"booking", "ref"}:
        acts += _booking_news(evidence, asked="?" in kept)
    if dropped and domain and not database.count and not _has_refusal(kept):
        acts += [
            Act("nooffer", domain, *wish)
            for wish in evidence.slots.items()
            if wish[0] in DOMAINS[domain].attributes
        ]
    key = DOMAINS[domain].key if shown else ""
    describes = any(
        act.intent in ("inform", "book") and act.slot in ("", *shown) and act.slot not in evidence.slots
        for act in acts
    )
    if key and (describes or "no match" in kinds):
        name = Act("inform", domain, key, shown[key])
        acts += [] if is_stated(evidence.venues, name, kept) else [name]
    lacking = {"entrance fee" if kind == "money" else kind for kind in kinds} & set(_DETAILS) - set(shown)
    unknown = [say_unknown(slot) for slot in sorted(lacking) if shown and slot in DOMAINS[domain].attributes]
    said = split_sentences(say(acts)) if acts else []
    return sorted(said + unknown, key=lambda sentence: sentence.endswith("?"))


def _has_refusal(text: str) -> bool:
    return bool(CUES["nothing_found"].search(plain(text)))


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


def checked_prefix(venues: Venues, conversation: Conversation, turn: Turn) -> str:
    """What can be shown of a draft that is still growing. The final response always starts with it."""
    complete = split_sentences(turn.draft)[:-1]
    return " ".join(_opening(Evidence(venues, conversation, turn), complete).sentences)


def repair(venues: Venues, conversation: Conversation, turn: Turn) -> Turn:
    """The turn with its `response` and `repairs`. Its `booking` must be settled first."""
    faults = find_faults(venues, conversation, turn)
    sentences = [sentence for sentence in split_sentences(turn.draft) if sentence]
    if not faults:
        return replace(turn, response=" ".join(sentences), repairs=())

    if sentences and sentences[-1][-1] not in ".!?":
        sentences[-1] += "."
    evidence = Evidence(venues, conversation, turn)
    response = _opening(evidence, sentences)
    rest = sentences[len(response.sentences) :]
    trial = response.copy()
    verdicts = [trial.add(sentence) for sentence in rest]
    dropped = [fault for verdict in verdicts for fault in verdict]
    kept = [sentence for sentence, verdict in zip(rest, verdicts, strict=True) if not verdict]
    added = _unsaid(evidence, " ".join(trial.sentences), dropped)
    asks = [sentence for sentence in added if sentence.endswith("?")]
    if asks:
        kept = [sentence for sentence in kept if not sentence.endswith("?")]
    for sentence in (*added[: len(added) - len(asks)], *kept, *asks):
        response.add(sentence)
    if omissions(turn, response.sentences):
        response.sentences.append(say(receipt(turn.booking) if turn.booking else ()))
    messages = tuple(dict.fromkeys(fault.message for fault in faults))
    return replace(turn, response=" ".join(response.sentences), repairs=messages)
