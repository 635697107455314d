import pytest

from luster.corpus.lessons import prepare
from luster.corpus.tidying import tidy
from luster.corpus.unified import read_unified
from luster.model.steps import Steps
from luster.model.turn_format import taught
from luster.types import Act, Dialogue, Exchange, Turn

WISHES = {"area": "North", "price range": "moderate"}
STAY = WISHES | {"book day": "monday", "book people": "two", "book stay": "3"}


def prepared(venues, slots, response, *acts, paper_mode=False):
    acts = tuple(Act(intent, "hotel", *rest) for intent, *rest in acts)
    turn = Turn("neutral", "hotel", {"hotel": slots}, actions=acts, response=response)
    return (
        prepare(venues, Dialogue("1", "train", (Exchange("A hotel.", turn),)), paper_mode).exchanges[0].turn
    )


@pytest.mark.parametrize(
    ("written", "tidied"),
    [
        ("i like the cambridge belfry . its at c.b 2, 1 a.b", "I like The Cambridge Belfry. Its at CB21AB."),
        (
            "tr1234 leaves ely at 5:01 on monday.would that do",
            "TR1234 leaves Ely at 05:01 on Monday. Would that do?",
        ),
        ("Call 01223 812660 after 5:30 p.m. today!", "Call 01223812660 after 5:30 p.m. today!"),
    ],
)
def test_replies_become_written_english(venues, written, tidied):
    assert tidy(venues, written) == tidied


def test_the_database_step_shows_what_the_agent_saw(venues):
    said = "limehouse is booked, reference AB12CD34."
    turn = prepared(venues, STAY, said, ("book",), ("inform", "ref", "AB12CD34"))
    assert (turn.database.entity["name"], turn.booking.reference) == ("limehouse", "AB12CD34")
    assert [act.value for act in turn.actions] == ["", "AB12CD34", "Limehouse"]
    assert (
        prepared(venues, STAY, said, ("book",), paper_mode=True).database.entity["name"]
        == "acorn guest house"
    )


def test_a_refused_booking_shows_as_unavailable(venues):
    assert (
        prepared(venues, STAY, "Sorry, that was unsuccessful.", ("nobook",)).database.status == "unavailable"
    )


@pytest.mark.parametrize(
    ("response", "act"),
    [
        ("Limehouse's number is 01223999999.", ("inform", "phone", "01223999999")),
        ("The number is 01223353888.", ("inform", "phone", "01223353888")),
        ("Which area?", ("request", "area")),
        ("Booked! Your reference is AB12CD34.", ("book",)),
    ],
)
def test_a_bad_reply_teaches_only_the_state(venues, response, act):
    turn = prepared(venues, WISHES, response, act)
    assert {ask.step for ask, _ in taught(turn, Steps())} == {"emotion", "domain", "state"}


def test_most_of_the_real_corpus_is_taught(venues, test_data):
    dialogues = read_unified(test_data / "emowoz" / "data.zip", "validation")[:100]
    turns = [exchange.turn for dialogue in dialogues for exchange in prepare(venues, dialogue).exchanges]
    assert sum(taught(turn, Steps())[-1][0].step == "response" for turn in turns) > 0.7 * len(turns)
