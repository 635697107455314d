"""A goal written out for a person to follow."""

from collections.abc import Callable

from luster.types import Slots
from luster.world.goals import Goal, Task
from luster.world.ontology import DOMAINS
from luster.world.spelling import display

_OPENINGS = {
    "attraction": "Find something to visit",
    "hotel": "Find somewhere to stay",
    "restaurant": "Find somewhere to eat",
    "train": "Find a train",
    "taxi": "Book a taxi",
    "police": "You need the police",
    "hospital": "You need the hospital",
}
# In the order in which they read best.
_PHRASES = {
    "name": "called {}",
    "department": "(department: {})",
    "type": "of the type {}",
    "food": "serving {} food",
    "stars": "rated {}",
    "area": "in the {}",
    "price range": "in the {} price range",
    "parking": "with {}",
    "internet": "with {}",
    "departure": "from {}",
    "destination": "to {}",
    "day": "on {}",
    "leave at": "leaving at {} or later",
    "arrive by": "arriving by {}",
    "book people": "for {}",
    "book day": "on {}",
    "book time": "at {}",
    "book stay": "for {}",
}
_FACILITIES = {"parking": "free parking", "internet": "free wifi"}
_UNITS = {"stars": ("star", "stars"), "book people": ("person", "people"), "book stay": ("night", "nights")}
_ATTRIBUTES = {
    "phone": "phone number",
    "stars": "star rating",
    "food": "kind of food",
    "parking": "parking situation",
    "internet": "wifi situation",
    "train id": "train ID",
    "duration": "journey time",
    "leave at": "departure time",
    "arrive by": "arrival time",
}

Mark = Callable[[str], str]


def goal_card(goal: Goal, mark: Mark = str) -> dict[str, list[str]]:
    """Each domain's sentences, in order. `mark` wraps the values that matter, to set them in bold."""
    return {task.domain: _sentences(task, mark) for task in goal.tasks}


def attribute_name(domain: str, slot: str) -> str:
    return "car type" if DOMAINS[domain].dispatched and slot == "type" else _ATTRIBUTES.get(slot, slot)


def describe(domain: str, slots: Slots, mark: Mark = str) -> str:
    """Such as "serving Thai food, in the centre"."""
    phrases = _PHRASES | ({"leave at": "leaving at {}"} if DOMAINS[domain].dispatched else {})
    joint = ", " if {"area", "price range", "stars", "parking"} & slots.keys() else " "
    return joint.join(
        phrase.format(mark(_written(slot, slots[slot]))) for slot, phrase in phrases.items() if slot in slots
    )


def _written(slot: str, value: str) -> str:
    if slot in _UNITS:
        return f"{value} {_UNITS[slot][value != '1']}"
    if slot in _FACILITIES:
        return _FACILITIES[slot] if value == "yes" else f"no {_FACILITIES[slot]}"
    return display(slot, value)


def _sentences(task: Task, mark: Mark) -> list[str]:
    domain = task.domain
    route = [_PHRASES[slot].format(mark(f"the {venue}")) for slot, venue in task.route.items()]
    search = [_OPENINGS[domain], *route, describe(domain, task.constraints | task.no_match, mark)]
    sentences = [" ".join(filter(None, search)) + "."]
    if task.no_match:
        fallback = {slot: task.constraints[slot] for slot in task.no_match}
        sentences.append(f"If there is none, take one {describe(domain, fallback, mark)}.")
    if task.booking:
        sentences.append(f"Book it {describe(domain, task.booking | task.taken, mark)}.")
        if task.taken:
            fallback = {slot: task.booking[slot] for slot in task.taken}
            sentences.append(f"If that is taken, book it {describe(domain, fallback, mark)} instead.")
        sentences.append(f"Get the {mark('reference number')}.")
    if task.requests:
        *others, last = (f"the {mark(attribute_name(domain, slot))}" for slot in task.requests)
        sentences.append(f"Get {', '.join(others)} and {last}." if others else f"Get {last}.")
    return sentences
