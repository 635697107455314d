"""The measure measures: a sound policy succeeds, and each way of spoiling it fails."""

from dataclasses import replace

import pytest

from luster.evaluation.refereeing import referee
from luster.evaluation.simulation import answer_by_rules
from luster.grounding.wording import say
from luster.simulator.episodes import play
from luster.types import Turn
from luster.world.goals import draw_goals
from luster.world.ontology import DOMAINS

CONTACTS = ("phone", "postcode")


@pytest.fixture(scope="module")
def goals(venues):
    return draw_goals(venues, "development", 100)


def verdicts(answer, goals):
    return {episode.goal.id: referee(episode.goal, episode.conversation) for episode in play(answer, goals)}


def spoiled(change):
    return lambda episodes: [change(turn) for turn in answer_by_rules(episodes)]


@pytest.fixture(scope="module")
def plain(goals):
    return verdicts(answer_by_rules, goals)


def passed_with(plain, goals, wanted):
    """Some of the goals that the plain policy passes and that have such a task."""
    found = [goal for goal in goals if plain[goal.id].passed and any(map(wanted, goal.tasks))]
    assert len(found) >= 20
    return found[:20]


def test_the_rules_succeed_on_nine_goals_in_ten(plain):
    assert sum(verdict.passed for verdict in plain.values()) >= 0.9 * len(plain)


def test_another_venues_facts_fail_the_goals_that_ask_for_them(venues, plain, goals):
    def mistaken(act):
        if act.intent != "inform" or act.slot not in CONTACTS or DOMAINS[act.domain].dispatched:
            return act
        return act._replace(value=next(v for v in venues.values("hotel", act.slot) if v != act.value))

    asking = passed_with(plain, goals, lambda t: t.domain != "taxi" and set(CONTACTS) & set(t.requests))
    results = verdicts(spoiled(lambda turn: replace(turn, response=say(map(mistaken, turn.actions)))), asking)
    for verdict in results.values():
        assert not verdict.passed
        assert "false fact" in {check.cause for check in verdict.failures}


@pytest.mark.parametrize("admitted", [False, True])
def test_booking_the_wrong_day_fails_whether_or_not_the_reply_shows_it(plain, goals, admitted):
    def misbook(turn):
        if not turn.booking or not (day := turn.booking.details.get("book day")):
            return turn
        other = "sunday" if day == "monday" else "monday"
        booking = replace(turn.booking, details=turn.booking.details | {"book day": other})
        response = turn.response.replace(day.title(), other.title()) if admitted else turn.response
        return replace(turn, booking=booking, response=response)

    results = verdicts(spoiled(misbook), passed_with(plain, goals, lambda task: "book day" in task.booking))
    for verdict in results.values():
        assert not verdict.strict and not verdict.verified
        assert "wrong booking details" in {check.cause for check in verdict.failures}


def test_saying_booked_without_booking_fails(plain, goals):
    booking = passed_with(plain, goals, lambda task: task.books)
    for verdict in verdicts(spoiled(lambda turn: replace(turn, booking=None)), booking).values():
        assert "not booked" in {check.cause for check in verdict.failures}


@pytest.mark.parametrize(
    "reply",
    [
        "Is there anything else I can help with?",
        # Well-formed answers to everything are enough for ConvLab on some goals.
        "It is booked, reference AB12CD34. A red Audi will come. The phone number is 01223000000, the "
        "address is 1 Mill Road, and the postcode is CB11AA. It takes 50 minutes and costs 4.40 pounds.",
    ],
)
def test_a_constant_reply_never_succeeds(goals, reply):
    results = verdicts(lambda episodes: [Turn(response=reply)] * len(episodes), goals[:40])
    assert not any(verdict.passed for verdict in results.values())
