"""The turn format with steps off: what each kind is shown and taught, and how placeholders are filled."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from luster.corpus.scripted import scripted_dialogue
from luster.model import turn_format
from luster.model.placeholders import delexicalise, fill, with_values
from luster.model.steps import Steps
from luster.systems.luster import finish
from luster.types import GREEDY, Act, Conversation, Sampling, Turn
from luster.world.lookup import look_up

ASKED = Conversation().with_user("I'd like to book the Gardenia for 2 on Friday at 12:30.")


def looked_up(venues, domain, slots, *acts, response=""):
    database = look_up(venues, ASKED, domain, slots)
    actions = tuple(Act(intent, domain, *rest) for intent, *rest in acts)
    return Turn("neutral", domain, {domain: slots}, database, actions, "neutral", response=response)


@pytest.fixture
def gardenia(venues):
    acts = (
        ("inform", "name", "The Gardenia"),
        ("inform", "address", "2 Rose Crescent City Centre"),
        ("offerbook",),
    )
    response = "The Gardenia is at 2 Rose Crescent City Centre. Shall I book it?"
    return looked_up(venues, "restaurant", {"name": "the gardenia"}, *acts, response=response)


def text_of(turn, steps):
    return "".join(ask.cue + text + "¶" * (not ask.options) for ask, text in turn_format.taught(turn, steps))


def test_the_text_of_each_kind(gardenia):
    assert text_of(gardenia, Steps("delex", False)).endswith(
        "\ndatabase: 1 found; booking needs book day, book people, book time¶"
        "\nactions: inform name; inform address; offerbook;."
        "\nsystem: [name] is at [address]. Shall I book it?¶"
    )
    assert text_of(gardenia, Steps("chitchat", False)) == f"\nsystem: {gardenia.response}¶"
    assert text_of(gardenia, Steps("modular")) == (
        "\ndomain: restaurant"
        "\nactions: inform name: The Gardenia; inform address: 2 Rose Crescent City Centre; offerbook;."
        f"\nconduct: neutral\nsystem: {gardenia.response}¶"
    )
    assert "conduct" not in text_of(gardenia, Steps("modular", False))


def test_a_fact_that_cannot_be_found_is_not_taught(gardenia):
    loose = replace(gardenia, response="The Gardenia is on Rose Crescent. Shall I book it?")
    assert "system:" not in text_of(loose, Steps("delex"))


def test_equal_numbers_a_wished_time_and_a_total_each_get_their_own_placeholder(venues):
    slots = {"departure": "ely", "destination": "cambridge", "day": "monday", "leave at": "10:00"}
    acts = [
        ("inform", "leave at", "10:00"),
        ("inform", "book people", "2"),
        ("inform", "price", "8.80 pounds"),
    ]
    response = "After 10:00, two seats on the 2:20 cost 8.80 pounds."
    turn = looked_up(venues, "train", slots | {"book people": "2"}, *acts, response=response)
    template, unfound = delexicalise(turn)
    assert (template, unfound) == (
        "After [wanted leave at], [book people] seats on the 2:20 cost [total].",
        [],
    )
    assert with_values(turn, template).actions == turn.actions
    assert [act.value for act in with_values(turn).actions] == ["11:35", "2", "4.40 pounds"]


def test_filling_mends_articles_and_hides_an_unfinished_placeholder(venues, gardenia):
    assert (
        fill(gardenia, "Try the [name]. [price range] food, at [addr") == "Try The Gardenia. Cheap food, at "
    )
    assert fill(looked_up(venues, "restaurant", {"food": "italian"}), "A [food] one") == "An Italian one"


def test_an_unfilled_placeholder_is_a_fault(venues, gardenia):
    turn = replace(gardenia, draft=fill(gardenia, "[name] is open. Your reference is [ref]."))
    checked, unchecked = (finish(venues, ASKED, turn, each) for each in (GREEDY, Sampling(repair=False)))
    assert (checked.response, checked.repairs) == ("The Gardenia is open.", ("Nothing fills [ref].",))
    assert (unchecked.response, unchecked.repairs) == (turn.draft, checked.repairs)


def test_chitchat_is_not_checked(venues):
    invented = "The Gardenia's number is 01223000000."
    assert finish(venues, ASKED, Turn(draft=invented), GREEDY) == Turn(response=invented)


@given(st.integers(0, 10_000))
def test_a_taught_template_gives_back_its_values_and_holds_none(venues, seed):
    for turn in (each.turn for each in scripted_dialogue(venues, random.Random(seed)).exchanges):
        ask, template = turn_format.taught(turn, Steps("delex"))[-1]
        told = [act for act in turn.actions or () if act.slot in ("phone", "postcode", "ref", "train id")]
        for value in (act.value for act in told if act.value and ask.step == "response"):
            assert value not in template
            assert value in fill(turn, template)
