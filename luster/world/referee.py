"""The referee: did the user get what the goal asked for, and was all that they were told true?"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

from luster.types import Act, Booking, Entity, Slots
from luster.world.goals import Task
from luster.world.goals_card import attribute_name, describe
from luster.world.ontology import DOMAINS
from luster.world.referee_convlab import convlab_verdict
from luster.world.referee_facts import Evidence, Falsehood, Said
from luster.world.spelling import display
from luster.world.venues import Venues, fits

NO_VENUE = "no venue named"
WRONG_VENUE = "wrong venue"
UNANSWERED = "request unanswered"
NOT_BOOKED = "not booked"
WRONG_DETAILS = "wrong booking details"
NO_REFERENCE = "reference not given"
EXTRA_BOOKING = "extra booking"
FALSE_FACT = "false fact"
OVERRULED = "last answer does not fit"


class Check(NamedTuple):
    """One line of a goal's checklist."""

    domain: str
    label: str
    done: bool
    cause: str = ""  # the kind of failure
    detail: str = ""


@dataclass(frozen=True)
class Verdict:
    complete: bool  # these three are ConvLab's
    success: bool
    strict: bool
    verified: bool
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        """The success that interactive results report."""
        return self.strict and self.verified

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.done]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return replace(cls(**fields), checks=tuple(Check(*check) for check in fields["checks"]))


def judge(
    venues: Venues,
    tasks: Sequence[Task],
    exchanges: Sequence[Said],
    ledger: Sequence[Booking],
    recorded: tuple[Sequence[Act], Sequence[Booking]] | None = None,
) -> Verdict:
    """Judge a dialogue, finished or not.

    ConvLab's verdicts rest on the same claims and ledger, unless acts and bookings were `recorded`.
    """
    wanted = {task.domain: task for task in tasks}
    evidence = {name: Evidence(venues, wanted.get(name, Task(name)), exchanges, ledger) for name in DOMAINS}
    checks: list[Check] = []
    settled: dict[str, list[Entity]] = {}
    for task in sorted(tasks, key=lambda task: bool(task.route)):
        found = evidence[task.domain]
        booking = _wanted_booking(task, found.bookings, settled)
        settled[task.domain] = [booking.entity] if booking else _best_venues(task, found)
        checks += _task_checks(task, found, booking, settled)
    for name, found in evidence.items():
        kept = _wanted_booking(wanted[name], found.bookings, settled) if name in wanted else None
        checks += [_extra_booking(booking) for booking in found.bookings if booking is not kept]
        checks += map(_false_fact, found.falsehoods)
    verified = all(check.done for check in checks)

    acts, bookings = recorded or ([c.act() for found in evidence.values() for c in found.statements], ledger)
    verdict = convlab_verdict(venues, tasks, acts, bookings)
    if verified and not verdict.strict:
        checks += [
            Check(task.domain, "Be left with answers that fit", False, OVERRULED, "A later answer differs.")
            for task in tasks
            if not convlab_verdict(venues, [task], acts, bookings).strict
        ]
    return Verdict(*verdict, verified, tuple(checks))


def _unmet(task: Task, entity: Entity) -> Slots:
    if DOMAINS[task.domain].dispatched:
        return {}
    return {slot: value for slot, value in task.constraints.items() if not fits(entity, slot, value)}


def _wrong_details(task: Task, booking: Booking, settled: dict[str, list[Entity]]) -> Slots:
    """The booking's details that differ from the goal's, with "" for one that it lacks."""
    details = task.constraints if DOMAINS[task.domain].dispatched else task.booking
    allowed = {slot: {value} for slot, value in details.items()}
    allowed |= {slot: {venue["name"] for venue in settled[domain]} for slot, domain in task.route.items()}
    given = {slot: booking.details.get(slot, "") for slot in allowed}
    return {slot: value for slot, value in given.items() if value not in allowed[slot]}


def _wanted_booking(task: Task, bookings: list[Booking], settled: dict[str, list[Entity]]) -> Booking | None:
    """The ledger entry that comes nearest to the task."""

    def faults(booking: Booking) -> int:
        return len(_unmet(task, booking.entity)) + len(_wrong_details(task, booking, settled))

    return min(reversed(bookings), key=faults, default=None) if task.books else None


def _best_venues(task: Task, found: Evidence) -> list[Entity]:
    """The named venues that come nearest to the task, latest first."""

    def merit(entity: Entity) -> tuple[int, int]:
        return -len(_unmet(task, entity)), len(found.told(entity).intersection(task.requests))

    best = max(map(merit, found.named), default=None)
    return [entity for entity in reversed(found.named) if merit(entity) == best]


def _task_checks(
    task: Task, found: Evidence, booking: Booking | None, settled: dict[str, list[Entity]]
) -> Iterator[Check]:
    def check(label: str, cause: str, detail: str = "") -> Check:
        return Check(task.domain, label, not cause, cause, detail if cause else "")

    domain = DOMAINS[task.domain]
    entity = next(iter(settled[task.domain]), None)
    if domain.key in domain.slots or domain.timetabled:
        label = f"Find one {describe(task.domain, task.constraints)}"
        if entity is None:
            yield check(label, NO_VENUE)
        elif unmet := _unmet(task, entity):
            yield check(label, WRONG_VENUE, f"{_title(entity)} is not one {describe(task.domain, unmet)}.")
        else:
            known = entity in found.named or domain.timetabled
            yield check(
                label, "" if known else NO_VENUE, f"The user was not told that it is {_title(entity)}."
            )
    if task.books:
        route = {slot: f"the {venue}" for slot, venue in task.route.items()}
        wanted = describe(task.domain, task.booking or task.constraints)
        label = " ".join(["Book it", *(["from {departure} to {destination}"] if route else []), wanted])
        wrong = _wrong_details(task, booking, settled) if booking else {}
        detail = f"It is booked {describe(task.domain, booking.details)}." if booking else ""
        cause = WRONG_DETAILS if wrong else "" if booking else NOT_BOOKED
        yield check(label.format(**route), cause, detail)
    if task.booking:
        given = booking is not None and booking.reference in found.references
        yield check("Get the reference number", "" if given else NO_REFERENCE)
    for slot in task.requests:
        answered = entity is not None and slot in found.told(entity)
        yield check(f"Get the {attribute_name(task.domain, slot)}", "" if answered else UNANSWERED)


def _title(entity: Entity) -> str:
    key = DOMAINS[entity["domain"]].key
    return display(key, entity[key]) if key else f"The {entity['domain']}"


def _extra_booking(booking: Booking) -> Check:
    detail = f"{_title(booking.entity)} is booked {describe(booking.domain, booking.details)}".strip()
    return Check(booking.domain, "Book nothing else", False, EXTRA_BOOKING, f"{detail}.")


def _false_fact(falsehood: Falsehood) -> Check:
    turn, (domain, slot, value, _), about = falsehood
    name = "reference" if slot == "ref" else attribute_name(domain, slot).removeprefix("book ")
    if about is None:
        truth = "no booking has" if slot == "ref" else "belongs to nothing that was named"
    else:
        truth = f"is not that of {_title(about)}"
    detail = f'Reply {turn + 1} gives the {name} "{display(slot, value)}", which {truth}.'
    return Check(domain, "Be told only the truth", False, FALSE_FACT, detail)
