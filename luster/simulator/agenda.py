"""What the user decides to say next."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random
from typing import Literal, NamedTuple

from luster.simulator.errand import Errand, Finding
from luster.simulator.hearing import Reply
from luster.types import DONTCARE, Act
from luster.world.ontology import PLACE_SLOTS, TIME_SLOTS

Manner = Literal[
    "open", "next", "add", "answer", "pick", "relax", "correct", "repeat", "doubt", "finish", "give up"
]
SETBACKS = ("correct", "repeat", "doubt")


class Move(NamedTuple):
    domain: str
    manner: Manner
    acts: tuple[Act, ...]


def introduce(errand: Errand, random: Random) -> list[Act]:
    """The first things said about a task."""
    if errand.kind.key in errand.wishes:
        acts = _inform(errand, errand.wishes)
        if random.random() < 0.25:
            acts += _book(errand, errand.details) if errand.details else _request(errand, errand.requests)
        return acts
    [count] = random.choices((0, 1, 2, 3), (12, 30, 43, 15))
    return _inform(errand, _some(errand.unsaid, count, random)) or [Act("inform", errand.domain)]


def pursue(
    errand: Errand, reply: Reply, finding: Finding, random: Random
) -> tuple[Errand, Manner, list[Act]]:
    """The next things to say about an unfinished task."""
    if finding.kind in ("relax", "doubt", "correct", "conflict"):
        return errand, *_object(errand, reply, finding, random)
    answers = _answers(errand, reply)
    if finding.kind == "options" and not errand.unsaid and not answers:
        errand = replace(errand, venue=random.choice(reply.names))
        name = Act("inform", errand.domain, errand.kind.key, errand.venue)
        return errand, "pick", [name, *_next_step(errand, reply, random)]

    news = [act for act in answers if act not in errand.spoken]
    unsaid = [slot for slot in errand.unsaid if slot not in reply.asks]
    if any(act.value != DONTCARE for act in news):
        acts = answers + _inform(errand, _some(unsaid, random.choice((0, 0, 1, 2)), random))
    elif unsaid:
        acts = answers + _inform(errand, _some(unsaid, random.choice((1, 2, 2, 3)), random))
    elif news and not errand.venue and random.random() < 0.4:
        acts = answers
    else:
        acts = answers + _next_step(errand, reply, random)
    if any(act not in errand.spoken for act in acts):
        return errand, "answer" if reply.asks else "add", _with_name(errand, acts, 0.15, random)
    return errand, "repeat", _restated(errand, acts, random)


def declines(errand: Errand, reply: Reply, random: Random) -> list[Act]:
    """Turning down a booking, which a user who was merely offered one does not always bother to do."""
    if errand.books or not errand.kind.booking:
        return []
    pressed = reply.books or any(slot.startswith("book ") for slot in reply.asks)
    offered = reply.offers_booking and not errand.unsaid and random.random() < 0.7
    return [Act("nobook", errand.domain)] if pressed or offered else []


def having_said(errand: Errand, acts: Sequence[Act]) -> Errand:
    own = [act for act in acts if act.domain == errand.domain]
    new = tuple(act for act in own if act not in errand.spoken)
    informed = {act.slot for act in own if act.intent == "inform"}
    return replace(
        errand,
        spoken=errand.spoken + new,
        in_doubt=any(act.intent == "inform" and errand.wishes.get(act.slot) == act.value for act in new),
        chosen=errand.chosen or (bool(errand.venue) and errand.kind.key in informed),
    )


def _some(slots: Sequence[str], count: int, random: Random) -> list[str]:
    """A few of the slots. The two ends of a journey tend to be given together."""
    chosen = random.sample(slots, min(count, len(slots)))
    if len(chosen) > 1 and PLACE_SLOTS & set(chosen) and random.random() < 0.6:
        chosen = sorted(slots, key=lambda slot: slot not in PLACE_SLOTS)[: len(chosen)]
    return chosen


def _inform(errand: Errand, slots: Iterable[str]) -> list[Act]:
    values = {errand.kind.key: errand.venue} | errand.wishes | errand.details
    return [Act("inform", errand.domain, slot, values[slot]) for slot in slots]


def _request(errand: Errand, slots: Iterable[str]) -> list[Act]:
    return [Act("request", errand.domain, slot) for slot in slots]


def _book(errand: Errand, slots: Iterable[str]) -> list[Act]:
    return [*_inform(errand, slots), Act("book", errand.domain)]


def _object(errand: Errand, reply: Reply, finding: Finding, random: Random) -> tuple[Manner, list[Act]]:
    about_booking = any(slot in errand.details for slot in finding.slots)
    if finding.kind == "relax":
        held = errand.details if about_booking else [s for s in errand.wishes if errand.has_said(s)]
        slots = dict.fromkeys([*finding.slots, *(held if random.random() < 0.25 else [])])
        return "relax", _book(errand, slots) if about_booking else _inform(errand, slots)
    manner: Manner = "doubt" if finding.kind == "doubt" else "correct" if finding.kind == "correct" else "add"
    if about_booking:
        return manner, _inform(errand, errand.unsaid) + _book(errand, errand.details)
    if errand.kind.key in finding.slots:
        pending = _next_step(errand, reply, random) if manner == "correct" else []
        return manner, _inform(errand, finding.slots) + pending
    acts = _inform(errand, finding.slots) or [Act("inform", errand.domain)]
    another = finding.kind != "doubt" and reply.names and random.random() < 0.5
    return manner, acts + [Act("reqalts", errand.domain)] * bool(another)


def _answers(errand: Errand, reply: Reply) -> list[Act]:
    """Answers to the system's questions about the search."""
    kind = errand.kind
    asked = [slot for slot in reply.asks if slot in kind.slots and not slot.startswith("book ")]
    if kind.key in errand.wishes:
        return _inform(errand, [kind.key]) if asked else []
    if errand.booked:
        return []
    wished = [slot for slot in asked if slot in errand.wishes]
    free = [slot for slot in asked if slot not in errand.wishes and slot != kind.key]
    # Asked when they leave, someone with a deadline gives the deadline.
    times = [slot for slot in errand.wishes if slot in TIME_SLOTS]
    if TIME_SLOTS & set(free) and any(
        kind.dispatched or t in wished or not errand.has_said(t) for t in times
    ):
        free = [slot for slot in free if slot not in TIME_SLOTS]
        wished = list(dict.fromkeys(wished + times))
    return _inform(errand, wished) + [Act("inform", errand.domain, slot, DONTCARE) for slot in free]


def _next_step(errand: Errand, reply: Reply, random: Random) -> list[Act]:
    """Once every wish is voiced: get a name, then the booking, then the answers."""
    kind = errand.kind
    ask_name = _request(errand, [kind.key])
    asked_details = [slot for slot in reply.asks if slot in errand.details]
    if errand.details and not errand.booked:
        described = kind.timetabled and (
            reply.offers_booking or asked_details or TIME_SLOTS & set(errand.told)
        )
        if errand.venue or described or (asked_details and ask_name[0] in errand.spoken):
            return _ask_to_book(errand, asked_details, random)
        return ask_name
    if errand.needs_name and not errand.venue:
        return ask_name
    if kind.dispatched and not errand.booked:
        return _book(errand, []) + _request(errand, errand.requests if random.random() < 0.5 else [])
    unanswered = errand.unanswered
    fresh = not any(act in errand.spoken for act in _request(errand, unanswered))
    return _request(
        errand, unanswered[:-1] if fresh and unanswered[1:] and random.random() < 0.15 else unanswered
    )


def _ask_to_book(errand: Errand, asked: Sequence[str], random: Random) -> list[Act]:
    unsaid = [slot for slot in errand.details if not errand.has_said(slot)]
    if len(unsaid) == len(errand.details) and not asked and random.random() < 0.2:
        return _book(errand, _some(unsaid, random.randrange(len(unsaid)), random))
    if asked and set(asked) <= set(unsaid) and random.random() < 0.3:
        return _book(errand, asked)
    acts = _book(errand, dict.fromkeys([*asked, *unsaid]))
    return acts + _request(errand, ["ref"] if unsaid and random.random() < 0.2 else [])


def _with_name(errand: Errand, acts: list[Act], share: float, random: Random) -> list[Act]:
    """Sometimes the venue is called by its name, when booking it or asking about it."""
    slots = {act.slot for act in acts if act.intent in ("inform", "request")}
    about_it = errand.venue and not slots & {errand.kind.key, *errand.wishes} and slots - {"ref"}
    indifferent = any(act.value == DONTCARE for act in acts)
    if (
        about_it
        and not indifferent
        and errand.kind.slots
        and errand.kind.key != ""
        and random.random() < share
    ):
        return _inform(errand, [errand.kind.key]) + acts
    return acts


def _restated(errand: Errand, acts: list[Act], random: Random) -> list[Act]:
    """Someone who was not understood spells more out the next time."""
    if Act("book", errand.domain) in acts and errand.details:
        acts = [act for act in acts if act.slot not in errand.details and act.intent != "book"]
        acts += _book(errand, errand.details)
    elif not errand.venue and not errand.booked and random.random() < 0.6:
        acts = _inform(errand, errand.wishes) + acts
    return _with_name(errand, list(dict.fromkeys(acts)), 0.6, random)
