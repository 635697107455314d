"""What the user believes about one task of their goal, and how a reply changes it.

The user believes what they are told. They object only to what goes against their own wishes, so a wrong phone
number, or an unsuitable venue that is not described, is left for the referee to find.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from luster.simulator.hearing import Reply, meets, unmet_wishes
from luster.types import Act, Slots
from luster.world.goals import Task
from luster.world.ontology import DOMAINS, Domain
from luster.world.venues import Venues

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Errand:
    domain: str
    wishes: Slots  # the constraints that the user holds now
    details: Slots  # the booking details that they hold now
    fallback: Slots  # what they turn to when told that a wish or a detail has failed
    requests: tuple[str, ...]
    spoken: tuple[Act, ...] = ()  # everything that they have said about it
    venue: str = ""  # the name or train ID on offer
    in_doubt: bool = False  # a wish was added after the venue was offered
    chosen: bool = False  # the user has asked for the venue by name
    told: Slots = field(default_factory=dict)  # about that venue
    booked: bool = False
    best: int = 0  # the most milestones that it has ever had

    @classmethod
    def of(cls, task: Task) -> Self:
        fallback = {slot: (task.constraints | task.booking)[slot] for slot in task.no_match | task.taken}
        wishes, details = task.constraints | task.no_match, task.booking | task.taken
        named = wishes.get(DOMAINS[task.domain].key, "")
        return cls(task.domain, wishes, details, fallback, task.requests, venue=named)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        spoken = tuple(Act(*act) for act in fields["spoken"])
        return replace(cls(**fields), requests=tuple(fields["requests"]), spoken=spoken)

    @property
    def kind(self) -> Domain:
        return DOMAINS[self.domain]

    @property
    def books(self) -> bool:
        return bool(self.details) or self.kind.dispatched

    @property
    def needs_name(self) -> bool:
        """Whether there is a choice of venues, so that facts mean nothing until one is named."""
        return "name" in self.kind.slots

    def has_said(self, slot: str) -> bool:
        return Act("inform", self.domain, slot, (self.wishes | self.details)[slot]) in self.spoken

    @property
    def unsaid(self) -> list[str]:
        """The wishes still to be voiced. One that the offer is said to meet goes without saying."""
        return [
            slot
            for slot, wish in self.wishes.items()
            if not self.has_said(slot)
            and (self.kind.timetabled or not meets(self.domain, slot, self.told.get(slot, ""), wish))
        ]

    @property
    def unanswered(self) -> list[str]:
        reference = ["ref"] if self.booked and self.details else []
        return [slot for slot in (*self.requests, *reference) if slot not in self.told]

    @property
    def found(self) -> bool:
        """Whether the search is over."""
        return bool(self.spoken) and not self.unsaid and (bool(self.venue) or not self.needs_name)

    @property
    def done(self) -> bool:
        return self.found and not self.unanswered and self.booked == self.books

    @property
    def milestones(self) -> int:
        answers = [slot for slot in (*self.requests, "ref") if self.told.get(slot, UNKNOWN) != UNKNOWN]
        offered = bool(self.venue) and not self.unsaid and self.kind.key not in self.wishes
        return offered + self.booked + len(answers)

    def without_venue(self) -> Self:
        return replace(self, venue=self.wishes.get(self.kind.key, ""), chosen=False, told={})


class Finding(NamedTuple):
    """What a reply leaves the user needing to bring up."""

    kind: str = ""  # "relax", "doubt", "correct", "conflict", "options", or "" for nothing
    slots: Sequence[str] = ()


def update(venues: Venues, errand: Errand, reply: Reply, last: Sequence[Act]) -> tuple[Errand, Finding]:
    """The user's beliefs after a reply to their `last` acts."""
    was_in_doubt, errand = errand.in_doubt, replace(errand, in_doubt=False)
    if reply.refuses and not reply.books and not errand.booked and (refusal := _refused(errand, reply, last)):
        return refusal

    fixed = errand.venue and (errand.booked or errand.chosen or errand.kind.key in errand.wishes)
    if fixed and reply.names and errand.venue not in reply.names:
        return errand, Finding("correct", [errand.kind.key])
    if not fixed and len(reply.names) > 1 and errand.venue not in reply.names:
        return errand.without_venue(), Finding("options")
    errand = errand if fixed else _follow_offer(errand, reply, was_in_doubt)

    if not errand.booked and (unmet := unmet_wishes(venues, errand.domain, reply, errand.wishes)):
        ignored = any(errand.has_said(slot) for slot in unmet)
        return errand.without_venue(), Finding("correct" if ignored else "conflict", unmet)
    errand = _note_facts(errand, reply, last)
    unmet = unmet_wishes(venues, errand.domain, reply, errand.details)
    if unmet and (reply.books or any(errand.has_said(slot) for slot in unmet)):
        return _unbooked(errand), Finding("correct", unmet)
    return _note_booking(errand, reply), Finding()


def _refused(errand: Errand, reply: Reply, last: Sequence[Act]) -> tuple[Errand, Finding] | None:
    """What a refusal refuses is whatever the user has just asked for."""
    booking = Act("book", errand.domain) in last and bool(errand.details)
    held = errand.details if booking else errand.wishes
    if failed := {
        slot: value for slot, value in errand.fallback.items() if slot in held and errand.has_said(slot)
    }:
        fallback = {slot: value for slot, value in errand.fallback.items() if slot not in failed}
        if booking:
            return replace(errand, details=held | failed, fallback=fallback), Finding("relax", list(failed))
        relaxed = replace(errand.without_venue(), wishes=held | failed, fallback=fallback)
        return relaxed, Finding("relax", list(failed))
    if booking:
        incomplete = any(slot in held and not errand.has_said(slot) for slot in reply.asks)
        return None if incomplete else (errand, Finding("doubt", list(held)))
    asked_facts = any(act.intent == "request" and act.slot in errand.requests for act in last)
    if (reply.names and errand.kind.key not in held) or (errand.found and asked_facts):
        return None
    return errand.without_venue(), Finding("doubt", list(held))


def _follow_offer(errand: Errand, reply: Reply, was_in_doubt: bool) -> Errand:
    """Move to the venue that the reply names, or drop one that a new wish has left behind."""
    if errand.venue in reply.names:
        return errand
    if reply.names:
        same_subject = not errand.venue and not errand.needs_name and not was_in_doubt
        return replace(errand, venue=reply.names[0], told=errand.told if same_subject else {})
    searching = reply.several or any(slot in errand.kind.attributes for slot in reply.asks)
    confirms = bool(reply.facts) or reply.offers_booking or reply.books
    stands = errand.needs_name and confirms and not searching
    return errand.without_venue() if was_in_doubt and not stands else errand


def _note_facts(errand: Errand, reply: Reply, last: Sequence[Act]) -> Errand:
    if errand.needs_name and not errand.venue and not reply.books:
        return errand
    told = errand.told | {slot: values[-1] for slot, values in reply.facts.items()}
    told |= {errand.kind.key: errand.venue} if errand.venue else {}
    if reply.pleads_ignorance:
        asked = [act.slot for act in last if act.intent == "request" and act.slot in errand.requests]
        told = dict.fromkeys(asked, UNKNOWN) | told
    return replace(errand, told=told)


def _note_booking(errand: Errand, reply: Reply) -> Errand:
    car_is_coming = errand.kind.dispatched and any(slot in reply.facts for slot in errand.kind.attributes)
    if errand.books and (reply.books or car_is_coming):
        agreed = all(errand.has_said(slot) or slot in reply.facts for slot in errand.details)
        return replace(errand, booked=True) if agreed and not errand.unsaid else _unbooked(errand)
    reopened = reply.offers_booking or reply.refuses or any(slot in errand.details for slot in reply.asks)
    return _unbooked(errand) if reopened and "ref" in errand.unanswered else errand


def _unbooked(errand: Errand) -> Errand:
    void = errand.kind.attributes if errand.kind.dispatched else ["ref"]
    told = {slot: value for slot, value in errand.told.items() if slot not in void}
    return replace(errand, booked=False, told=told)
