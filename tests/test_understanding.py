"""Reading dialogue acts from text, and training the model that does."""

import json

import pytest
from click.testing import CliRunner

from luster.grounding.wording import say
from luster.types import Act, Conversation, Dialogue, Exchange, Message, Turn
from luster.understanding.reader import WEIGHTS, load_understanding, respelt
from trainers.understanding import main
from trainers.understanding_examples import Labelled, locate
from trainers.understanding_fit import act_scores, fit


def chat(*texts):
    return Conversation(tuple(Message(("user", "assistant")[at % 2], text) for at, text in enumerate(texts)))


def read(*texts):
    return load_understanding().read([chat(*texts)])[0]


def acts_of(intent, domain, **values):
    return [Act(intent, domain, slot.replace("_", " "), value) for slot, value in values.items()]


@pytest.mark.parametrize(
    ("message", "acts"),
    [
        ("Book the table.", [Act("book", "restaurant"), *acts_of("inform", "restaurant", ref="Q7ZK20PA")]),
        (
            "Book a table on Tuesday.",
            [
                Act("nobook", "restaurant"),
                *acts_of("inform", "restaurant", book_day="Tuesday", book_time="16:45"),
            ],
        ),
        (
            "Which restaurant?",
            [*acts_of("inform", "restaurant", name="Cote", food="French"), Act("bye", "general")],
        ),
        ("Does the guesthouse have wifi?", acts_of("inform", "hotel", internet="yes", parking="no")),
        ("Any Greek restaurants?", acts_of("nooffer", "restaurant", food="Greek", area="north")),
        ("I need a train.", acts_of("request", "train", day="", destination="")),
        (
            "A train to Ely, please.",
            acts_of(
                "inform", "train", train_id="TR6975", leave_at="19:50", arrive_by="20:07", price="4.40 pounds"
            ),
        ),
        (
            "A taxi at 21:00.",
            [Act("book", "taxi"), *acts_of("inform", "taxi", type="red Audi", phone="07836289488")],
        ),
        ("I need the police.", acts_of("inform", "police", address="Parkside, Cambridge", postcode="CB11JG")),
        ("Where is the hospital?", acts_of("inform", "hospital", phone="01223245151")),
    ],
)
def test_plain_wording_is_read_back(message, acts):
    assert set(read(message, say(acts))) == set(acts)


def test_wrong_values_are_reported_as_they_were_said():
    acts = read("Tell me about Golden Wok.", "Golden Wok is in the south. Its phone number is 01223000111.")
    assert list(acts) == acts_of("inform", "restaurant", name="Golden Wok", area="south", phone="01223000111")


def test_the_domain_comes_from_earlier_messages():
    for domain in ("taxi", "train"):
        assert read(f"I need a {domain}.", "Where are you leaving from?") == (
            Act("request", domain, "departure"),
        )


def test_a_user_is_read_too():
    acts = read("I want a cheap hotel in the north with free parking. What is its postcode?")
    wanted = acts_of("inform", "hotel", price_range="cheap", area="north", parking="yes")
    assert {*wanted, Act("request", "hotel", "postcode")} <= set(acts)


def test_a_batch_is_read_as_its_members_are_alone():
    chats = [
        chat("Hi.", text)
        for text in ("", "?!", "Goodbye.", "There are 9 hotels.", "There are 4 parks.", "é" * 900)
    ]
    assert load_understanding().read(chats) == [load_understanding().read([one])[0] for one in chats]
    assert load_understanding().read([]) == []


def test_values_can_be_given_in_the_databases_spelling(venues):
    said = acts_of("inform", "hotel", price_range="moderately priced", area="center of town", stars="four")
    assert [respelt(venues, act).value for act in said] == ["moderate", "centre", "4"]


def test_a_label_is_placed_where_it_fits(venues):
    text = "Ashley Hotel is a hotel for 2 people, with 2 stars."
    acts = acts_of(
        "inform", "hotel", stars="2", type="hotel", name="ashley hotel", book_people="2", parking="no"
    )
    spans, marks = locate(venues, Labelled((Message("assistant", text),), tuple(acts)))
    assert {span.act.slot: span.first for span in spans} == {
        "name": 1,
        "type": 5,
        "book people": 7,
        "stars": 11,
    }
    assert marks == [Act("inform", "hotel", "parking")]


def test_training_learns_to_read_unseen_values(venues, tmp_path):
    def dialogue(entity):
        slot = ("phone", "postcode")[int(entity["id"]) % 2]
        acts = (Act("inform", entity["domain"], slot, entity[slot]), Act("reqmore", "general"))
        turn = Turn(actions=acts, response=f"It is {entity[slot]}. Anything else?")
        exchange = Exchange(
            f"The {entity['domain']}'s {slot}?", turn, (Act("request", entity["domain"], slot),)
        )
        return Dialogue(entity["id"], "train", (exchange,))

    learnt, unseen = (
        [dialogue(row) for domain in ("hotel", "attraction") for row in venues.rows(domain)[part]]
        for part in (slice(10), slice(10, 20))
    )
    fit(learnt, [], epochs=100, scripted=0, dropout=0.0, seed=0).save(tmp_path / "weights")
    scores = act_scores(load_understanding(tmp_path / "weights"), unseen)
    assert min(scores["system"]["f1"], scores["user"]["f1"]) > 0.8


def test_the_shipped_model_reads_real_turns(test_data):
    assert WEIGHTS.stat().st_size < 18e6
    result = CliRunner().invoke(
        main, ["--data", str(test_data / "emowoz/data.zip"), "--measure", "validation", "--json"]
    )
    scores = json.loads(result.stdout)
    assert min(scores["system"]["f1"], scores["user"]["f1"]) > 0.8
