import random

import numpy as np
import pytest

from feedback_db import Store
from luster.judges.satisfaction import Satisfaction
from luster.types import Conversation, Turn
from trainers.rewards.labels import Labels
from trainers.rewards.reward_model import RewardModel, preference_accuracy, rating_accuracy

WORDS = [f"{first}{last}" for first in ("ba", "ke", "mo", "tu", "ri") for last in ("n", "lo", "st", "x", "p")]
ASKED = Conversation().with_user("Hello")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "feedback.db")


def rater(store):
    return store.sign_in("secret")


def sentence(rng, *extra):
    words = rng.sample(WORDS, rng.randint(4, 9) - len(extra)) + list(extra)
    return " ".join(rng.sample(words, len(words))) + "."


def exchange(store, comparison, message, a, b):
    [sent] = store.add_message(rater(store), comparison, message)
    for side, response in (("a", a), ("b", b)):
        store.add_reply(rater(store), sent, side, {"response": response})
    return sent


def pair(store, a, b, message="Hello"):
    return exchange(store, store.start_comparison(rater(store), "pick", "x", "y"), message, a, b)


def fitted(store):
    return RewardModel(Labels.of(store.snapshot()), Satisfaction.load())


def gap(model, word, conversation=ASKED):
    """How much a word adds to the rating of unseen replies."""
    rng = random.Random(99)
    rated = [
        model.rate([(conversation, Turn(response=sentence(rng, *w))) for _ in range(40)])
        for w in ([word], [])
    ]
    return np.mean(rated[0]) - np.mean(rated[1])


def test_twenty_preferences_teach_a_taste(store):
    rng = random.Random(0)
    for side in "ab" * 10:
        replies = sentence(rng, "gladly"), sentence(rng)
        store.prefer_reply(rater(store), pair(store, *(replies if side == "a" else replies[::-1])), side)
    model = fitted(store)
    result = model.held_out()["preferences"]
    assert result["count"] == 20
    assert result["accuracy"] >= 0.9 > result["baseline"]
    assert model.tastes()["likes"][0] == 'says "gladly"'
    assert gap(model, "gladly") > 1


def test_ratings_teach_a_taste(store):
    rng = random.Random(0)
    for _ in range(20):
        sent = pair(store, sentence(rng, "gladly"), sentence(rng))
        store.rate_reply(rater(store), sent, "a", 4)
        store.rate_reply(rater(store), sent, "b", 2)
    model = fitted(store)
    result = model.held_out()["ratings"]
    assert (result["count"], result["baseline"]) == (40, 0.5)
    assert result["accuracy"] > 0.9
    assert gap(model, "gladly") == pytest.approx(2, abs=0.4)


def test_both_bad_counts_against_both_replies_and_a_tie_does_not(store):
    rng = random.Random(0)
    for _ in range(12):
        store.prefer_reply(
            rater(store), pair(store, sentence(rng, "whatever"), sentence(rng, "whatever")), "both_bad"
        )
        store.prefer_reply(rater(store), pair(store, sentence(rng, "indeed"), sentence(rng, "indeed")), "tie")
        store.prefer_reply(rater(store), pair(store, sentence(rng), sentence(rng)), "tie")
    model = fitted(store)
    assert gap(model, "whatever") < -0.7
    assert abs(gap(model, "indeed")) < 0.3


def test_ties_weaken_a_preference(store):
    rng, gaps = random.Random(0), []
    for choice in ("a", "tie"):
        for _ in range(20):
            store.prefer_reply(rater(store), pair(store, sentence(rng, "gladly"), sentence(rng)), choice)
        gaps.append(gap(fitted(store), "gladly"))
    assert 0 < gaps[1] < 0.7 * gaps[0]


@pytest.mark.parametrize("kind", ["rating", "preference"])
def test_labels_on_whole_dialogues_reach_their_replies(store, kind):
    rng = random.Random(0)
    for _ in range(20):
        chats = store.start_comparison(rater(store), "two_chats", "x", "y")
        for extra in rng.sample([["gladly"], ["gladly"], []], 3):
            to_a, to_b = store.add_message(rater(store), chats, sentence(rng), ["a", "b"])
            store.add_reply(rater(store), to_a, "a", {"response": sentence(rng)})
            store.add_reply(rater(store), to_b, "b", {"response": sentence(rng, *extra)})
        if kind == "rating":
            store.rate_dialogue(rater(store), chats, "a", 2)
            store.rate_dialogue(rater(store), chats, "b", 5)
        else:
            store.prefer_overall(rater(store), chats, "b")
    assert gap(fitted(store), "gladly") > 1


def test_a_taste_can_depend_on_what_the_user_said(store):
    rng, angry, glad = random.Random(0), "You got it wrong, useless", "Lovely, thanks a lot"
    for message, choice in [(angry, "a"), (glad, "b")] * 30:
        store.prefer_reply(rater(store), pair(store, sentence(rng, "sorry"), sentence(rng), message), choice)
    model = fitted(store)
    assert gap(model, "sorry", Conversation().with_user(angry)) > 0.2
    assert gap(model, "sorry", Conversation().with_user(glad)) < -0.2


def test_accuracy_is_on_whole_conversations_that_were_not_learnt_from(store):
    """Each conversation repeats one arbitrary vote, so only a leak could predict it."""
    rng = random.Random(0)
    for _ in range(40):
        comparison, replies = (
            store.start_comparison(rater(store), "pick", "x", "y"),
            (sentence(rng), sentence(rng)),
        )
        for _ in range(2):
            sent = exchange(store, comparison, "Hello", *replies)
            store.prefer_reply(rater(store), sent, "a")
            store.continue_with(rater(store), sent, rng.choice("ab"))
    assert fitted(store).held_out()["preferences"]["accuracy"] < 0.75


def test_one_conversation_trains_but_has_no_accuracy(store):
    rng, comparison = random.Random(0), store.start_comparison(rater(store), "pick", "x", "y")
    for _ in range(20):
        sent = exchange(store, comparison, "Hello", sentence(rng, "gladly"), sentence(rng))
        store.prefer_reply(rater(store), sent, "a")
    model = fitted(store)
    assert model.held_out() == {}
    assert gap(model, "gladly") > 0.3


def test_labels_that_rank_nothing_are_known(store):
    sent = pair(store, "One.", "Two.")
    store.prefer_reply(rater(store), sent, "tie")
    for side in "ab":
        store.rate_reply(rater(store), sent, side, 5)
    assert not Labels.of(store.snapshot()).tell_replies_apart()
    store.rate_reply(rater(store), sent, "b", 4)
    assert Labels.of(store.snapshot()).tell_replies_apart()


def test_what_no_label_speaks_of_is_left_to_the_satisfaction_model(store):
    for number in range(20):
        sent = pair(
            store, f"Gladly. There are {number} hotels.", f"Sighhh. There are {number} hotels.", "Any hotels?"
        )
        store.prefer_reply(rater(store), sent, "a")
    asked = Conversation().with_user("What is their phone number?")
    replies = [
        (asked, Turn(response=text))
        for text in ("The phone number is 01223356354.", "The train leaves on Saturday.")
    ]
    sound, unsound = fitted(store).rate(replies)
    from_nothing = RewardModel(Labels.of(store.snapshot()), None).rate(replies)
    assert sound - unsound > 0.3 + max(from_nothing[0] - from_nothing[1], 0)


def test_the_measures_against_worked_numbers():
    won = np.array([True, True, False, False])
    assert preference_accuracy(np.array([2, 0, -1, -3]), won, np.array([-5, -1, 4, -2])) == {
        "count": 4,
        "accuracy": 0.875,
        "baseline": 0.75,
        "baseline_rule": "always the shorter reply",
    }
    assert rating_accuracy(np.array([2.9, 2.4, 3.1, 4.6]), np.array([2, 3, 3.25, 5])) == {
        "count": 4,
        "accuracy": 0.5,
        "baseline": 0.5,
        "baseline_rule": "always 3",
        "rank_correlation": pytest.approx(0.8),  # 1 - 6 * 2 / (4 * 15)
    }
