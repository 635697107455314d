"""The three verdicts of ConvLab-3's MultiWOZ evaluator, with its blind spots kept.

It departs in one way. ConvLab reads the answer "no" as its own mark for a failed booking, and so fails
a system that truthfully says a hotel has no parking. Here that answer counts.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from luster.types import DONTCARE, Act, Booking, Entity, Slots
from luster.world.goals import Task
from luster.world.ontology import DOMAINS, TIME_SLOTS
from luster.world.venues import Venues

_TIME = r"([01]\d|2[0-4]):[0-5]\d"
_WELL_FORMED = {
    "area": r"(?i)centre|east|south|west|north",
    "arrive by": _TIME,
    "leave at": _TIME,
    "duration": r".*minute.*",
    "internet": r"yes|no|none",
    "parking": r"yes|no|none",
    "phone": r"\d{11}",
    "price": r".*pound.*",
    "price range": r"cheap|expensive|moderate|free",
    "postcode": r"cb\d{1,3}[a-z]{2,3}|pe296fl",
    "stars": r"\d",
    "train id": r"(?i)tr\d{4}",
}
_ANY_FORM = {("restaurant", "phone")}
_ANSWERS_UNCHECKED = {"taxi", "police", "hospital"}


class ConvLabVerdict(NamedTuple):
    complete: bool  # every wanted booking exists, and every request got a well-formed answer
    success: bool  # and one row fits the constraints, the last answers and the booking
    strict: bool  # and the booking's day, time, people and stay are the goal's


def convlab_verdict(
    venues: Venues, tasks: Sequence[Task], acts: Sequence[Act], bookings: Sequence[Booking]
) -> ConvLabVerdict:
    """Judge a system's acts, oldest first. Only a domain's first booking counts."""
    first = {booking.domain: booking for booking in reversed(bookings)}
    booked = [task for task in tasks if task.booking]
    complete = all(task.domain in first for task in booked) and all(
        any(_answers(act, task.domain, slot) for act in acts) for task in tasks for slot in task.requests
    )
    success = (
        complete
        and any(task.booking or task.requests for task in tasks)
        and all(
            _some_row_fits(
                venues, task, acts, [first[task.domain].entity] if task.booking else venues.rows(task.domain)
            )
            for task in tasks
            if task.domain not in _ANSWERS_UNCHECKED
        )
    )
    strict = success and all(task.booking.items() <= first[task.domain].details.items() for task in booked)
    return ConvLabVerdict(complete, success, strict)


def _answers(act: Act, domain: str, slot: str) -> bool:
    if (act.domain, act.slot) != (domain, slot) or act.intent not in ("inform", "recommend", "offerbook"):
        return False
    form = ".+" if (domain, slot) in _ANY_FORM else _WELL_FORMED.get(slot, ".+")
    return act.value != DONTCARE and re.fullmatch(form, act.value) is not None


def _some_row_fits(venues: Venues, task: Task, acts: Sequence[Act], rows: Iterable[Entity]) -> bool:
    answers: Slots = {
        act.slot: venues.canonical(act.domain, act.slot, act.value)
        for act in acts
        if act.domain == task.domain and act.slot in task.requests and act.intent in ("inform", "recommend")
    }
    wanted = [*task.constraints.items(), *answers.items()]
    wanted = [(slot, value) for slot, value in wanted if slot in DOMAINS[task.domain].attributes]
    return any(all(_fits(row, slot, value) for slot, value in wanted) for row in rows)


def _fits(row: Entity, slot: str, value: str) -> bool:
    if slot not in row or value in ("", DONTCARE):
        return True
    if slot in TIME_SLOTS:
        # By the clock alone: a train that arrives after midnight passes for an early one.
        return row[slot] >= value if slot == "leave at" else row[slot] <= value
    return row[slot] == value
