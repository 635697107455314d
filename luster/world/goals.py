"""Goals: what a user is asked to get done. They are seeded, drawn from the database and solvable."""

import hashlib
import json
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from importlib.resources import files
from random import Random
from typing import Any, Literal, Self, get_args

from luster.types import Entity, LusterError, Slots
from luster.world.bookings import is_taken
from luster.world.ontology import DOMAINS, TIME_SLOTS
from luster.world.venues import Venues

GoalSet = Literal["training", "development", "evaluation"]
GOAL_SETS: tuple[GoalSet, ...] = get_args(GoalSet)

_STATISTICS = tomllib.loads(files(__package__).joinpath("goals.toml").read_text("utf-8"))
_LARGEST_PARTY = 8
_NIGHTS = (2, 5)


@dataclass(frozen=True)
class Task:
    """One domain's part of a goal."""

    domain: str
    constraints: Slots = field(default_factory=dict)  # what the user settles on, after any first choice
    requests: tuple[str, ...] = ()
    booking: Slots = field(default_factory=dict)  # the "book ..." details; a taxi has only constraints
    no_match: Slots = field(default_factory=dict)  # asked for first, in place of those constraints
    taken: Slots = field(default_factory=dict)  # asked for first, in place of those booking details
    route: dict[str, str] = field(default_factory=dict)  # a place slot, and the domain whose venue it is

    @property
    def books(self) -> bool:
        """Whether it ends with an entry in the ledger."""
        return bool(self.booking) or DOMAINS[self.domain].dispatched


@dataclass(frozen=True)
class Goal:
    id: str
    set: GoalSet
    seed: int  # for `Conversation.seed`: under it the `taken` details are taken and the `booking` is free
    tasks: tuple[Task, ...]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        tasks = tuple(Task(**task | {"requests": tuple(task["requests"])}) for task in fields["tasks"])
        return cls(fields["id"], fields["set"], fields["seed"], tasks)


def draw_goals(venues: Venues, goal_set: GoalSet, count: int, seed: int = 0) -> list[Goal]:
    return [draw_goal(venues, goal_set, number, seed) for number in range(count)]


def draw_goal(venues: Venues, goal_set: GoalSet, number: int, seed: int = 0) -> Goal:
    """A set's goal of that number, the same on every call."""
    if goal_set not in GOAL_SETS:
        raise LusterError(f"There is no goal set {goal_set!r}. The sets are {', '.join(GOAL_SETS)}.")
    goal_id = f"{goal_set}-{seed}-{number}"
    random = Random(goal_id)
    shapes = _STATISTICS["shapes"]
    [shape] = random.choices(shapes, [shape["count"] for shape in shapes])
    tasks = _draw_tasks(venues, shape["domains"], random)
    while set_of(tasks) != goal_set:
        tasks = _draw_tasks(venues, shape["domains"], random)
    return Goal(goal_id, goal_set, _fitting_seed(tasks, random), tasks)


def set_of(tasks: tuple[Task, ...]) -> GoalSet:
    """A goal's content, in any order, decides its set, so no seed can put it in two."""
    content = sorted(json.dumps(asdict(task), sort_keys=True) for task in tasks)
    return GOAL_SETS[int.from_bytes(hashlib.sha256("".join(content).encode()).digest()) % len(GOAL_SETS)]


def _fitting_seed(tasks: tuple[Task, ...], random: Random) -> int:
    while True:
        seed = random.randrange(2**31)
        if all(
            not is_taken(seed, task.domain, task.booking)
            and (not task.taken or is_taken(seed, task.domain, task.booking | task.taken))
            for task in tasks
            if task.booking
        ):
            return seed


def _draw_tasks(venues: Venues, domains: list[str], random: Random) -> tuple[Task, ...]:
    searched = [domain for domain in domains if not DOMAINS[domain].dispatched]
    tasks: list[Task] = []
    for domain in random.sample(searched, len(searched)):
        repeated = _repeated_values(tasks, random)
        while not (task := _draw_search(venues, domain, repeated, random)):
            pass
        tasks.append(task)
    rides = [_draw_ride(venues, domain, tasks, random) for domain in domains if domain not in searched]
    return (*tasks, *rides)


def _repeated_values(earlier: list[Task], random: Random) -> Slots:
    """Values that carry over, since one trip tends to have one day, one party and one part of town."""
    values: Slots = {}
    for task in earlier:
        values |= task.constraints | task.booking
    if "book day" in values:
        values["day"] = values["book day"]
    rates = _STATISTICS["repeats"]
    return {slot: values[slot] for slot in rates if slot in values and random.random() < rates[slot]}


def _draw_search(venues: Venues, domain: str, repeated: Slots, random: Random) -> Task | None:
    """A task with at least one answer, or None if this draw has none."""
    statistics = _STATISTICS[domain]
    alike = {slot: value for slot, value in repeated.items() if slot in DOMAINS[domain].attributes}
    entity = random.choice(venues.query(domain, alike) or venues.rows(domain))
    constraints = _draw_constraints(entity, random)
    matches = venues.query(domain, constraints)
    if not matches or any(slot not in constraints for slot in statistics.get("always", [])):
        return None
    task = Task(domain, constraints)
    if DOMAINS[domain].key not in constraints and random.random() < statistics.get("no_match", 0):
        task = replace(task, no_match=_draw_no_match(venues, task, random))
    if random.random() < statistics.get("booked", 0):
        task = replace(task, booking=_draw_booking(domain, repeated, random))
        if random.random() < statistics.get("taken", 0):
            task = replace(task, taken=_draw_taken(task, random))
        return task
    answerable = [
        slot
        for slot in statistics["requests"]
        if slot not in constraints and all(slot in match for match in matches)
    ]
    return replace(task, requests=_draw_requests(domain, answerable, random)) if answerable else None


def _draw_constraints(entity: Entity, random: Random) -> Slots:
    domain = DOMAINS[entity["domain"]]
    statistics = _STATISTICS[domain.name]
    if random.random() < statistics.get("named", 0):
        return {domain.key: entity[domain.key]}
    # Nobody insists on going without parking or wifi.
    optional = [slot for slot in statistics.get("optional", []) if entity.get(slot, "no") != "no"]
    size = _draw_size(statistics.get("sizes", [1]), random)
    slots = statistics.get("always", []) + random.sample(optional, min(size, len(optional)))
    constraints = {slot: entity[slot] for slot in domain.slots if slot in slots and slot in entity}
    if "times" in statistics:
        constraints[_draw_key(statistics["times"], random)] = _draw_time(domain.name, random)
    return constraints


def _draw_no_match(venues: Venues, task: Task, random: Random) -> Slots:
    weights = _STATISTICS[task.domain]["no_match_slots"]
    hopeless = {
        slot: values
        for slot in weights
        if slot in task.constraints
        and (
            values := [
                value
                for value in sorted(venues.values(task.domain, slot))
                if not venues.query(task.domain, task.constraints | {slot: value})
            ]
        )
    }
    if not hopeless:
        return {}
    slot = _draw_key({slot: weights[slot] for slot in hopeless}, random)
    return {slot: random.choice(hopeless[slot])}


def _draw_booking(domain: str, repeated: Slots, random: Random) -> Slots:
    booking = {slot: _draw_detail(domain, slot, random) for slot in DOMAINS[domain].slots if "book " in slot}
    carried = {"book day": repeated.get("day"), "book people": repeated.get("book people")}
    return {slot: carried.get(slot) or value for slot, value in booking.items()}


def _draw_taken(task: Task, random: Random) -> Slots:
    slot = _draw_key(_STATISTICS[task.domain]["taken_slots"], random)
    while (value := _draw_detail(task.domain, slot, random)) == task.booking[slot]:
        pass
    return {slot: value}


def _draw_detail(domain: str, slot: str, random: Random) -> str:
    if candidates := DOMAINS[domain].slots[slot]:
        return random.choice(candidates)
    if slot in TIME_SLOTS:
        return _draw_time(domain, random)
    return str(random.randint(*_NIGHTS) if slot == "book stay" else random.randint(1, _LARGEST_PARTY))


def _draw_ride(venues: Venues, domain: str, earlier: list[Task], random: Random) -> Task:
    statistics = _STATISTICS[domain]
    requests = _draw_requests(domain, list(statistics["requests"]), random)
    if not earlier:
        visited = [name for name in DOMAINS if "named" in _STATISTICS[name]]
        places = sorted({row["name"] for name in visited for row in venues.rows(name)})
        ends = dict(zip(("departure", "destination"), random.sample(places, 2), strict=True))
        time = {_draw_key(statistics["times"], random): _draw_time(domain, random)}
        return Task(domain, ends | time, requests)
    # A ride to a booked table arrives by the booked time.
    start, end = sorted(earlier, key=lambda task: "book time" in task.booking)
    booked = end.booking.get("book time")
    time = {"arrive by": booked} if booked else {"leave at": _draw_time(domain, random)}
    return Task(domain, time, requests, route={"departure": start.domain, "destination": end.domain})


def _draw_requests(domain: str, answerable: list[str], random: Random) -> tuple[str, ...]:
    statistics = _STATISTICS[domain]
    left = {slot: statistics["requests"][slot] for slot in answerable}
    for _ in range(min(_draw_size(statistics["request_sizes"], random), len(left))):
        del left[_draw_key(left, random)]
    return tuple(slot for slot in answerable if slot not in left)


def _draw_time(domain: str, random: Random) -> str:
    return f"{random.randint(*_STATISTICS[domain]['hours']):02}:{random.randrange(0, 60, 15):02}"


def _draw_size(counts: list[int], random: Random) -> int:
    return random.choices(range(len(counts)), counts)[0]


def _draw_key(weights: Mapping[str, float], random: Random) -> str:
    return random.choices(list(weights), list(weights.values()))[0]
