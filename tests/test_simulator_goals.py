"""The simulated user keeps to a goal as a reasonable person would. Replies here are scripted acts."""

import json

import pytest

from luster.grounding.wording import say
from luster.simulator.user import MAX_TURNS, User, react, start, step
from luster.types import DONTCARE, GENERAL, Act, LusterError
from luster.world.goals import Goal, Task

SEEDS = range(8)
WISHES = {"food": "indian", "area": "centre"}
TABLE = {"book day": "friday", "book people": "4", "book time": "18:30"}
DINNER = Task("restaurant", WISHES, ("phone",))
BOOKED_DINNER = Task("restaurant", WISHES, booking=TABLE)
JOURNEY = {"departure": "ely", "destination": "cambridge", "day": "monday", "arrive by": "12:00"}


def hears(user, *acts):
    domain = user.errands[-1].domain
    heard = [
        Act(intent, GENERAL if intent in ("bye", "reqmore") else domain, *rest) for intent, *rest in acts
    ]
    return react(user, say(heard), heard)


def informed(user):
    return {act.slot: act.value for act in user.acts if act.intent == "inform" and act.slot}


def requested(user):
    return {act.slot for act in user.acts if act.intent == "request"}


def intents(user):
    return {act.intent for act in user.acts}


def searching(*tasks, seed):
    """A user who has voiced every wish of their first task."""
    user = start(Goal("test", "development", 0, tasks), seed)
    while unsaid := user.errands[-1].unsaid:
        user = hears(user, ("request", unsaid[0]))
    return user


def offered(*tasks, seed, name="curry garden"):
    return hears(searching(*tasks, seed=seed), ("recommend", "name", name))


def asking_to_book(*tasks, seed):
    user = offered(*tasks, seed=seed)
    while missing := [slot for slot in TABLE if not user.errands[-1].has_said(slot)]:
        user = hears(user, *(("request", slot) for slot in missing))
    return user


pytestmark = pytest.mark.parametrize("seed", SEEDS)


def test_answers_questions_and_has_no_preference_beyond_the_goal(seed):
    user = start(Goal("test", "development", 0, (DINNER,)), seed)
    user = hears(user, ("request", "price range"), ("request", "area"))
    assert informed(user).items() >= {"price range": DONTCARE, "area": "centre"}.items()


def test_gives_a_deadline_when_asked_for_a_departure_time(seed):
    user = start(Goal("test", "development", 0, (Task("train", JOURNEY, ("price",)),)), seed)
    user = hears(user, ("request", "leave at"), ("request", "arrive by"))
    assert informed(user)["arrive by"] == "12:00"
    assert "leave at" not in informed(user)


def test_wants_a_name_before_facts(seed):
    user = hears(searching(DINNER, seed=seed), ("inform", "phone", "01223302330"))
    assert requested(user) == {"name"}


def test_asks_about_the_named_venue_and_then_leaves(seed):
    user = offered(DINNER, seed=seed)
    assert requested(user) == {"phone"}
    assert [check.done for check in user.progress()] == [True, False]
    user = hears(user, ("inform", "phone", "01223302330"))
    assert user.outcome == "finished"
    assert all(check.done for check in user.progress())
    with pytest.raises(LusterError, match="has left"):
        step([user], ["Goodbye."])


def test_picks_one_of_several(seed):
    names = ("curry garden", "kohinoor")
    user = hears(searching(DINNER, seed=seed), *(("inform", "name", name) for name in names))
    assert informed(user)["name"] in names


def test_corrects_an_offer_that_is_said_not_to_fit(seed):
    user = hears(searching(DINNER, seed=seed), ("inform", "name", "the nirala"), ("inform", "area", "north"))
    assert (user.manner, informed(user)) == ("correct", {"area": "centre"})


def test_does_not_see_through_what_it_is_not_told(seed):
    user = offered(DINNER, seed=seed, name="the nirala")  # it is in the north
    assert requested(user) == {"phone"}
    assert hears(user, ("inform", "phone", "01223000000")).outcome == "finished"


def test_corrects_a_train_that_arrives_too_late(seed):
    user = searching(Task("train", JOURNEY, ("price",)), seed=seed)
    assert informed(hears(user, ("inform", "arrive by", "13:52"))) == {"arrive by": "12:00"}
    assert requested(hears(user, ("inform", "arrive by", "11:52"))) == {"price"}


def test_forgets_answers_about_a_venue_that_is_replaced(seed):
    task = Task("restaurant", WISHES, ("phone", "postcode"))
    user = hears(
        searching(task, seed=seed), ("inform", "name", "kohinoor"), ("inform", "phone", "01223323639")
    )
    user = hears(user, ("inform", "name", "curry garden"), ("inform", "postcode", "cb21dp"))
    # One who had asked for the first by name insists on it.
    assert requested(user) == {"phone"} or informed(user) == {"name": "kohinoor"}


def test_relaxes_a_wish_only_when_told_that_it_failed(seed):
    user = searching(Task("restaurant", WISHES, ("phone",), no_match={"food": "korean"}), seed=seed)
    assert "indian" not in informed(hears(user, ("reqmore",))).values()
    assert (
        informed(hears(user, ("inform", "name", "kohinoor"), ("inform", "food", "indian")))["food"]
        == "korean"
    )
    assert informed(hears(user, ("nooffer",)))["food"] == "indian"


def test_insists_when_told_that_a_possible_wish_has_no_match(seed):
    user = hears(searching(DINNER, seed=seed), ("nooffer",))
    assert (user.manner, informed(user)) == ("doubt", WISHES)


def test_moves_a_booking_only_when_told_that_it_is_taken(seed):
    user = asking_to_book(Task("restaurant", WISHES, booking=TABLE, taken={"book time": "19:30"}), seed=seed)
    assert "18:30" not in informed(hears(user, ("reqmore",))).values()
    assert informed(hears(user, ("nobook",)))["book time"] == "18:30"


def test_corrects_a_booking_that_is_read_back_wrongly(seed):
    user = asking_to_book(BOOKED_DINNER, seed=seed)
    user = hears(user, ("book",), ("inform", "book day", "monday"), ("inform", "ref", "AB12CD34"))
    assert (user.manner, informed(user)) == ("correct", TABLE)


def test_asks_for_the_reference_without_booking_again(seed):
    user = hears(asking_to_book(BOOKED_DINNER, seed=seed), ("book",))
    assert requested(user) == {"ref"}
    assert "book" not in intents(user)
    assert hears(user, ("inform", "ref", "AB12CD34"), ("offerbook",)).outcome == "finished"


def test_declines_a_booking_that_it_does_not_want(seed):
    user = hears(offered(DINNER, seed=seed), ("request", "book day"))
    assert "nobook" in intents(user)
    assert "book day" not in informed(user)


def test_takes_a_taxi_between_the_venues_that_it_was_offered(seed):
    route = {"departure": "attraction", "destination": "restaurant"}
    ride = Task("taxi", {"leave at": "17:00"}, ("type", "phone"), route=route)
    user = offered(DINNER, Task("attraction", {"name": "kings college"}, ("area",)), ride, seed=seed)
    user = hears(hears(user, ("inform", "phone", "01223302330")), ("inform", "area", "centre"))
    user = hears(user, ("request", "departure"), ("request", "destination"), ("request", "leave at"))
    assert informed(user) == {
        "departure": "kings college",
        "destination": "curry garden",
        "leave at": "17:00",
    }
    assert (
        hears(user, ("inform", "type", "red audi"), ("inform", "phone", "07123456789")).outcome == "finished"
    )


def test_stays_after_an_early_goodbye(seed):
    user = hears(offered(DINNER, seed=seed), ("bye",))
    assert not user.done
    assert requested(user) == {"phone"}


def test_repeats_itself_until_patience_ends(seed):
    user, turns = offered(DINNER, seed=seed), 0
    while not user.done:
        assert requested(user) == {"phone"}
        user, turns = hears(user, ("reqmore",)), turns + 1
    assert user.outcome == "gave up"
    assert user.persona.patience <= turns <= user.persona.patience + 1 < MAX_TURNS


def test_forks_and_survives_json(seed):
    user = offered(DINNER, seed=seed)
    saved = json.dumps(user.to_json())
    texts = ["The phone number is 01223302330.", "Which area would you like?"] * 3
    forks = step([user] * 6, texts)
    assert [fork.done for fork in forks] == [True, False] * 3
    assert forks[:2] == forks[2:4] == [step([User.from_json(json.loads(saved))], [t])[0] for t in texts[:2]]
    assert json.dumps(user.to_json()) == saved
