import json
from collections import Counter
from dataclasses import replace

import pytest

from luster.types import LusterError
from luster.world.bookings import is_taken
from luster.world.goals import GOAL_SETS, Goal, Task, draw_goal, draw_goals
from luster.world.goals_card import goal_card
from luster.world.ontology import DOMAINS


@pytest.fixture(scope="module")
def goals(venues):
    return {name: draw_goals(venues, name, 500) for name in GOAL_SETS}


def searches(goals):
    return [(goal, task) for goal in goals for task in goal.tasks if not DOMAINS[task.domain].dispatched]


def test_a_goal_follows_from_its_set_number_and_seed(venues, goals):
    assert draw_goal(venues, "training", 7) == goals["training"][7]
    assert draw_goal(venues, "training", 7, seed=1).tasks != goals["training"][7].tasks


def test_an_unknown_set_is_refused(venues):
    with pytest.raises(LusterError, match="training, development, evaluation"):
        draw_goal(venues, "test", 0)


def test_goals_survive_json(goals):
    assert all(Goal.from_json(json.loads(json.dumps(goal.to_json()))) == goal for goal in goals["training"])


def test_the_sets_share_no_goal_and_each_has_every_domain(goals):
    contents = [{frozenset(map(repr, goal.tasks)) for goal in drawn} for drawn in goals.values()]
    assert len(set().union(*contents)) == sum(map(len, contents))
    for drawn in goals.values():
        assert {task.domain for goal in drawn for task in goal.tasks} == set(DOMAINS)


def test_every_goal_is_solvable_whichever_match_is_offered(venues, goals):
    for goal, task in searches(goals["development"]):
        matches = venues.query(task.domain, task.constraints)
        assert matches
        assert task.requests or task.booking
        assert all(slot in match for match in matches for slot in task.requests)
        assert not (task.booking and is_taken(goal.seed, task.domain, task.booking))


def test_a_first_choice_really_fails(venues, goals):
    for goal, task in searches(goals["development"]):
        assert not (task.no_match and venues.query(task.domain, task.constraints | task.no_match))
        assert not task.taken or is_taken(goal.seed, task.domain, task.booking | task.taken)


def test_goals_have_the_shape_of_the_validation_split(goals):
    drawn = [goal for some in goals.values() for goal in some]
    sizes = Counter(len(goal.tasks) for goal in drawn)
    assert [sizes[size] / len(drawn) for size in (1, 2, 3)] == pytest.approx([0.23, 0.63, 0.14], abs=0.04)
    tables = [task for _, task in searches(drawn) if task.domain == "restaurant"]
    assert sum(bool(task.booking) for task in tables) / len(tables) == pytest.approx(0.61, abs=0.06)
    assert sum(bool(task.taken) for task in tables) / len(tables) == pytest.approx(0.24, abs=0.06)
    assert sum(bool(task.no_match) for task in tables) / len(tables) == pytest.approx(0.30, abs=0.06)


def test_a_taxi_to_a_booked_table_arrives_by_the_booked_time(goals):
    rides = [(goal, task) for goal in goals["training"] for task in goal.tasks if task.route]
    assert rides
    for goal, ride in rides:
        tasks = {task.domain: task for task in goal.tasks}
        assert set(ride.route.values()) == tasks.keys() - {"taxi"}
        booked = tasks[ride.route["destination"]].booking.get("book time")
        assert ride.constraints.get("arrive by") == booked


def test_the_card_gives_the_first_choice_and_then_the_fallback(goals):
    table = Task(
        "restaurant",
        constraints={"food": "thai", "area": "centre"},
        booking={"book people": "1", "book day": "monday", "book time": "18:00"},
        no_match={"food": "korean"},
        taken={"book time": "19:00"},
    )
    ride = Task(
        "taxi",
        {"arrive by": "18:00"},
        ("type", "phone"),
        route={"departure": "hotel", "destination": "restaurant"},
    )
    assert goal_card(replace(goals["training"][0], tasks=(table, ride)), "*{}*".format) == {
        "restaurant": [
            "Find somewhere to eat serving *Korean* food, in the *centre*.",
            "If there is none, take one serving *Thai* food.",
            "Book it for *1 person* on *Monday* at *19:00*.",
            "If that is taken, book it at *18:00* instead.",
            "Get the *reference number*.",
        ],
        "taxi": [
            "Book a taxi from *the hotel* to *the restaurant* arriving by *18:00*.",
            "Get the *car type* and the *phone number*.",
        ],
    }
