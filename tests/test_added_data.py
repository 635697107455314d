"""The scripted dialogues, and the variations of corpus dialogues."""

import re
from collections import Counter
from random import Random

import pytest

from luster.corpus.lessons import prepare
from luster.corpus.scripted import scripted_dialogue
from luster.corpus.scripted.phrases import rules, template
from luster.corpus.scripted.speech import casual, spoken_time
from luster.corpus.unified import read_unified
from luster.corpus.variation import vary
from luster.grounding.check import find_faults
from luster.model.steps import Steps
from luster.model.turn_format import taught
from luster.types import CONDUCTS, EMOTIONS, GENERAL, Act, Conversation, Dialogue, Exchange, Turn
from luster.world.lookup import look_up
from luster.world.ontology import DOMAINS
from luster.world.spelling import clock_time, display


@pytest.fixture(scope="module")
def scripted(venues):
    return [scripted_dialogue(venues, Random(seed)) for seed in range(300)]


def turns(dialogues):
    return [exchange.turn for dialogue in dialogues for exchange in dialogue.exchanges]


def test_every_rule_expands_to_plain_text():
    rng = Random(0)
    for rule in rules():
        for _ in range(30):
            assert not re.search(r"[()<>|]", template(rng, rule)), rule


def test_a_seed_decides_the_dialogue(venues, scripted):
    assert scripted_dialogue(venues, Random(7)) == scripted[7] != scripted[8]


def test_scripted_dialogues_cover_every_label(scripted):
    assert {turn.emotion for turn in turns(scripted)} == set(EMOTIONS)
    assert {turn.conduct for turn in turns(scripted)} == set(CONDUCTS)
    assert {turn.domain for turn in turns(scripted)} == {GENERAL, *DOMAINS}
    statuses = {turn.database.status for turn in turns(scripted) if turn.database}
    assert statuses == {"none", "incomplete", "available", "unavailable", "made"}


def test_scripted_replies_are_grounded_in_the_real_world_and_can_be_taught(venues, scripted):
    for dialogue in scripted:
        conversation = Conversation(seed=int(dialogue.id.removeprefix("scripted-"), 16))
        for exchange in dialogue.exchanges:
            turn, conversation = exchange.turn, conversation.with_user(exchange.user)
            if turn.actions is None:  # the agent has misheard, so that the user can put it right
                conversation = conversation.with_turn(turn)
                continue
            if turn.domain != GENERAL:
                slots = turn.state.get(turn.domain, {})
                assert turn.database == look_up(venues, conversation, turn.domain, slots)
                assert slots == {slot: venues.canonical(turn.domain, slot, slots[slot]) for slot in slots}
            assert not find_faults(venues, conversation, turn), turn.response
            assert taught(turn, Steps())[-1][1].strip() == turn.response
            conversation = conversation.with_turn(turn)


def test_a_scripted_reply_says_every_value_of_its_acts(scripted):
    for turn in turns(scripted):
        values = (act.value for act in turn.actions or () if act.slot not in ("parking", "internet"))
        assert all(value.lower().rstrip(",") in turn.response.lower() for value in values), turn


def test_complaints_are_varied_and_answered_with_an_apology_first(scripted):
    exchanges = [exchange for dialogue in scripted for exchange in dialogue.exchanges]
    angry = [exchange for exchange in exchanges if exchange.turn.emotion in ("dissatisfied", "abusive")]
    assert len({exchange.user for exchange in angry}) > 0.95 * len(angry) > 200
    for exchange in angry:
        assert exchange.turn.conduct == "apologetic"
        assert re.search("sorry|apolog", exchange.turn.response.split(".")[0], re.IGNORECASE)


def test_a_booking_is_confirmed_with_its_reference(scripted):
    booked = [turn for turn in turns(scripted) if turn.booking and turn.domain != "taxi"]
    assert len(booked) > 100
    assert all(turn.booking.reference in turn.response for turn in booked)


def test_spoken_times_keep_their_meaning():
    rng = Random(0)
    said = {spoken_time(rng, "19:30") for _ in range(400)}
    assert {"7:30pm", "half past seven in the evening"} <= said
    assert all(re.search(r"p\.?m|evening", time) for time in said)
    assert {clock_time(time) for time in said} == {"19:30", None}
    assert "7:30" in {spoken_time(rng, "19:30", meal=True) for _ in range(400)}


def test_casual_typing_keeps_times_and_prices():
    assert {casual(Random(seed), "At 7.30, for 4.40.") for seed in range(20)} == {
        "at 7.30 for 4.40",
        "at 7.30, for 4.40",
    }


def agreements(turn):
    """For each value of a turn's acts: whether the reply says it, and whether the model was shown it."""
    shown = [*(turn.state or {}).get(turn.domain, {}).items()]
    if turn.database:
        shown += (turn.database.entity or {}).items()
        shown += [("ref", turn.database.booking.reference)] if turn.database.booking else []
    shown = {(slot, display(slot, value)) for slot, value in shown}
    return [
        (bool(re.search(rf"\b{re.escape(act.value)}\b", turn.response, re.IGNORECASE)), act[2:] in shown)
        for act in turn.actions or ()
    ]


def assert_consistent(before, after):
    for old, new in zip(turns([before]), turns([after]), strict=True):
        assert (old.actions is None) == (new.actions is None)
        assert new.draft == new.response
        for was, now in zip(agreements(old), agreements(new), strict=True):
            assert now[0] >= was[0] and now[1] >= was[1], (old, new)
        if old.booking:
            assert new.booking == new.database.booking
            assert new.booking.reference != old.booking.reference
        taught(new, Steps())


def test_variation_swaps_facts_in_every_field_at_once(venues, scripted):
    changed = Counter()
    for seed, dialogue in enumerate(scripted):
        varied = vary(dialogue, venues, Random(seed))
        assert varied == vary(dialogue, venues, Random(seed))
        assert_consistent(dialogue, varied)
        for old, new in zip(turns([dialogue]), turns([varied]), strict=True):
            pairs = zip(new.actions or (), old.actions or (), strict=True)
            changed.update(act.slot for act, was in pairs if act != was)
    assert set(changed) >= {"ref", "phone", "postcode", "train id", "name", "book day", "leave at"}
    assert not set(changed) & {"food", "area", "book people", "price", "duration"}


def test_variation_keeps_corpus_dialogues_consistent(venues, test_data):
    for seed, dialogue in enumerate(read_unified(test_data / "emowoz" / "data.zip", "validation")[:150]):
        prepared = prepare(venues, dialogue)
        assert_consistent(prepared, vary(prepared, venues, Random(seed)))


def test_a_day_that_is_not_spelled_out_is_never_swapped(venues):
    turn = Turn("neutral", "train", {"train": {"day": "tuesday"}}, response="From where?")
    dialogue = Dialogue("d", "train", (Exchange("A train on tusday?", turn),))
    assert all(turns([vary(dialogue, venues, Random(seed))])[0].state == turn.state for seed in range(30))


@pytest.mark.parametrize("actions", [(Act("reqmore", GENERAL),), None])
def test_an_ignored_complaint_is_acknowledged_unless_the_reply_is_untaught(venues, actions):
    turn = Turn("dissatisfied", GENERAL, {}, None, actions, "neutral", response="Great! Anything else?")
    dialogue = Dialogue("d", "train", (Exchange("That was no use.", turn),))
    (varied,) = turns([vary(dialogue, venues, Random(0))])
    if actions:
        assert varied.conduct == "apologetic"
        assert re.fullmatch(r"[^!]*(sorry|apolog)[^!]* Anything else\?", varied.response, re.IGNORECASE)
    else:
        assert varied == turn
