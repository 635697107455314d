"""Refereeing dialogues that ConvLab recorded as acts, one JSON object a line."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

from luster.types import Act, Booking, Conversation, Entity, LusterError, Slots, Turn
from luster.world.goals import Task
from luster.world.ontology import DOMAINS, TIME_SLOTS
from luster.world.referee import Verdict, judge
from luster.world.referee_facts import Claim, Said
from luster.world.venues import Venues

# Goals use MultiWOZ's own slot names, which are the database's column names.
_SLOT_NAMES = {old: slot for domain in DOMAINS.values() for slot, old in domain.columns.items()}
_SLOT_NAMES["car type"] = "type"


def referee_file(venues: Venues, file: BinaryIO) -> Iterator[tuple[Any, Verdict]]:
    """Each episode's id and verdict. An episode without an id goes by its line number."""
    empty = True
    for number, line in enumerate(file, 1):
        if not line.strip():
            continue
        try:
            episode = json.loads(line)
            verdict = referee_episode(venues, episode)
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise LusterError(
                f"Line {number} is not one JSON object. The file must be JSON Lines in UTF-8, with a whole "
                f"episode on each line and nothing else. ({error})"
            ) from error
        except KeyError as error:
            raise LusterError(f"Line {number} is not an episode: it has no {error}.") from error
        except (ValueError, TypeError, AttributeError) as error:
            raise LusterError(f"Line {number} is not an episode: {error}.") from error
        empty = False
        yield episode.get("id", number), verdict
    if empty:
        raise LusterError("The file holds no episodes.")


def referee_episode(venues: Venues, episode: dict[str, Any]) -> Verdict:
    tasks = [_task(venues, domain, parts) for domain, parts in episode["goal"].items() if parts]
    if not tasks:
        raise ValueError("its goal is empty")
    said, all_acts, made = [], [], []
    desk = Conversation()
    for turn in episode["turns"]:
        acts = [_act(*act) for act in turn["actions"]]
        for booking in _bookings(venues, acts, turn["state"], desk.bookings):
            desk = desk.with_turn(Turn(booking=booking))
            made.append(booking)
        all_acts += acts
        said.append(Said(tuple(_claims(venues, acts))))
    return judge(venues, tasks, said, desk.bookings, recorded=(all_acts, made))


def _act(*parts: Any) -> Act:
    if len(parts) != len(Act._fields):
        raise ValueError(f"the action {list(parts)} is not [intent, domain, slot, value]")
    intent, domain, slot, value = parts
    return Act(intent.lower(), domain.lower(), slot.lower(), "" if value is None else str(value))


def _task(venues: Venues, domain: str, parts: dict[str, Any]) -> Task:
    if domain not in DOMAINS:
        raise ValueError(f"its goal has the unknown domain {domain!r}")
    if unknown := parts.keys() - {"info", "reqt", "book", "fail_info", "fail_book", "booked"}:
        raise ValueError(f"its {domain} goal has {min(unknown)!r}, where info, reqt or book is expected")
    info = {_SLOT_NAMES.get(slot, slot): value for slot, value in parts.get("info", {}).items()}
    requests = tuple(_SLOT_NAMES.get(slot, slot) for slot in parts.get("reqt", ()))
    booking = {f"book {slot}": value for slot, value in parts.get("book", {}).items()}
    if unknown := {*info, *requests, *booking} - {*DOMAINS[domain].slots, *DOMAINS[domain].attributes}:
        raise ValueError(f"its {domain} goal has the unknown slot {min(unknown)!r}")
    return Task(domain, _canonical(venues, domain, info), requests, _canonical(venues, domain, booking))


def _canonical(venues: Venues, domain: str, slots: dict[str, Any]) -> Slots:
    return {slot: venues.canonical(domain, slot, str(value)) for slot, value in slots.items()}


def _bookings(
    venues: Venues, acts: list[Act], state: dict[str, Slots], ledger: tuple[Booking, ...]
) -> Iterator[Booking]:
    for name, domain in DOMAINS.items():
        given = {act.slot: act.value for act in reversed(acts) if act[:2] == ("inform", name)}
        details = _canonical(venues, name, state.get(name, {}))
        if domain.dispatched:
            car = {slot: given[slot].lower() for slot in domain.attributes if slot in given}
            if car:
                yield _ride(name, car, details, ledger)
        elif any(act[:2] == ("book", name) for act in acts):
            reference, rows = given.get("ref", ""), venues.rows(name)
            if re.fullmatch("[0-9]{8}", reference) and int(reference) < len(rows):
                wanted = {slot: details[slot] for slot in domain.booking if details.get(slot)}
                yield Booking(name, rows[int(reference)], wanted, reference)


def _ride(domain: str, car: Entity, details: Slots, ledger: tuple[Booking, ...]) -> Booking:
    """ConvLab has no act that books a taxi: describing a car does it, and another car is another taxi."""
    for booking in ledger:
        if booking.domain == domain and all(booking.entity.get(s, v) == v for s, v in car.items()):
            booking.entity.update(car)  # its type and its phone can come in different turns
            return replace(booking, details=details)
    number = str(len(ledger))
    return Booking(domain, {"domain": domain, "id": number, **car}, details, number)


def _claims(venues: Venues, acts: list[Act]) -> Iterator[Claim]:
    for intent, domain, slot, value in acts:
        known = venues.canonical(domain, slot, value)
        if domain in DOMAINS and known and intent in ("inform", "recommend", "offerbook"):
            # An offer to book repeats the user's wishes.
            echo = intent == "offerbook" and (slot in TIME_SLOTS or slot in DOMAINS[domain].booking)
            yield Claim(domain, slot, known, loose=echo)
