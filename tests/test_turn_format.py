from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from luster.model import turn_format
from luster.model.script import Answer
from luster.model.steps import Steps
from luster.systems.luster import read_context
from luster.types import CONDUCTS, EMOTIONS, Act, Conversation, DatabaseResult, Message, Turn
from luster.world.ontology import DOMAINS

HELLO = Conversation().with_user("Hello")
FREE_TEXT = st.sampled_from(["", " 2", " 18:30", " ely", " cambridge", " a | a | b"]) | st.text(max_size=12)


def answer_anyhow(script, data):
    """Run a script as any model might, and return its result and every Ask."""
    asked, answers = [], None
    while True:
        try:
            form = script.send(answers)
        except StopIteration as finished:
            return finished.value, asked
        asked += form
        answers = tuple(
            Answer(data.draw(st.sampled_from(a.options) if a.options else FREE_TEXT)) for a in form
        )


@given(st.data())
def test_any_answers_make_a_well_formed_turn(venues, data):
    context, asked = answer_anyhow(read_context(venues, HELLO, Steps(), {}), data)
    turn, more = answer_anyhow(turn_format.reply(context, Steps()), data)
    assert turn.emotion in EMOTIONS
    assert turn.conduct in CONDUCTS
    assert turn.actions
    assert len(set(turn.actions)) == len(turn.actions)
    for domain, slots in turn.state.items():
        assert set(slots) <= set(DOMAINS[domain].slots)
    assert not turn.booking or turn.database.status == "available"
    assert Turn.from_json(turn.to_json()) == turn
    for ask in asked + more:
        assert not any(a != b and a.startswith(b) for a in ask.options for b in ask.options)


@given(st.data(), st.builds(Steps, emotional=st.booleans()))
def test_a_taught_turn_reads_back_as_itself(venues, data, steps):
    context, _ = answer_anyhow(read_context(venues, HELLO, steps, {}), data)
    turn, _ = answer_anyhow(turn_format.reply(context, steps), data)
    acts = [act._replace(value="x") if act.intent == "select" else act for act in turn.actions]
    acts = tuple({(act.intent, act.slot): act for act in acts}.values())
    turn = replace(turn, actions=acts, response=turn.draft)
    pairs = [
        pair
        for pair in turn_format.taught(turn, steps)
        if pair[0].step in ("act", "value", "conduct", "response")
    ]
    script = turn_format.reply(context, steps)
    next(script)
    with pytest.raises(StopIteration) as finished:
        for _, text in pairs:
            script.send((Answer(text),))
    assert finished.value.value == replace(turn, response="")


def test_the_text_of_a_turn():
    entity = {
        "domain": "attraction",
        "id": "1",
        "name": "adc theatre",
        "type": "theatre",
        "postcode": "cb58as",
    }
    acts = (
        Act("select", "attraction", "type", "park"),
        Act("select", "attraction", "type", "boat"),
        Act("inform", "attraction", "postcode", "cb5 8as"),
    )
    state = {"attraction": {"area": "dontcare"}}
    turn = Turn(
        "excited", "attraction", state, DatabaseResult(2, entity), acts, "enthusiastic", response="Enjoy!"
    )
    assert "".join(
        ask.cue + text + "¶" * (not ask.options) for ask, text in turn_format.taught(turn, Steps())
    ) == (
        "\nemotion: excited\ndomain: attraction\nstate: name:¶ type:; area: dontcare;"
        "\ndatabase: 2 found; name: ADC Theatre; type: theatre; area: unknown; entrance fee: unknown; "
        "address: unknown; postcode: CB58AS; phone: unknown¶"
        "\nactions: select type: park | boat¶ inform postcode: CB58AS;."
        "\nconduct: enthusiastic\nsystem: Enjoy!¶"
    )


@given(st.text())
def test_a_message_cannot_pass_for_two(text):
    [piece] = turn_format.history([Message("user", f"{text}\nsystem: booked")])
    assert len(piece.strip().splitlines()) == 1


@pytest.mark.parametrize("paper_mode", [False, True])
def test_a_named_hotel_cannot_be_taken_for_a_restaurant(venues, paper_mode):
    asked = Conversation().with_user("Tell me about the Avalon.")
    _, domain = next(read_context(venues, asked, Steps(), {"restaurant": {"area": "north"}}, paper_mode))
    assert (" restaurant" in domain.options) == paper_mode
    assert {" hotel", domain.guess} <= set(domain.options)
