"""The judge as a reward, DPO, corrections, and the choice of labels."""

import json

import pytest
import torch
from safetensors.torch import load_file

from feedback_db.store import set_label
from luster.feedback import open_store
from luster.model import turn_format
from luster.model.backbone import load_backbone
from luster.model.checkpoints import WEIGHTS, find_checkpoint
from luster.model.steps import Steps
from luster.settings import save_entry
from luster.systems.registry import load_system
from luster.types import CONDUCTS, Act, Conversation, LusterError, Turn, finished_turns
from luster.world.lookup import look_up
from tests.stand_in import stand_in
from tests.test_rl import run, short_turns, start  # noqa: F401
from trainers.corrections import corrected_dialogues
from trainers.pairs import token_pairs
from trainers.rewards.selection import label_record, select_corrections, select_labels
from trainers.runs import Run

needs_start = pytest.mark.usefixtures("start")
ASKED = "I want a cheap restaurant in the north."


@needs_start
def test_the_judge_reward_keeps_to_its_budget_and_never_scores_a_failure():
    def answer(request):
        reply = json.loads(request["messages"][-1]["content"])["reply"]
        given.append((429, 4, 5)[len(given) % 3])
        return (429, {}) if given[-1] == 429 else json.dumps({"reason": reply, "score": given[-1]})

    given = []
    with stand_in(answer) as server:
        save_entry("endpoints", "big", {"url": server.url, "model": "m", "retries": 0, "concurrency": 1})
        result = run(
            "--reward", "judge", "--judge", "big", "--budget", "14", "--context-tokens", "1000", "--json"
        )
    report = json.loads(result.stdout)
    assert result.stderr.startswith("Budget: at most 14 calls")
    assert report["contexts_seen"] == 4
    assert report["judge"]["calls"] == len(server.seen) <= 12
    assert report["judge"]["dropped"] == {"rate limit": given.count(429)}
    assert all(4 <= step["reward"] <= 5 for step in report["curve"] if "reward" in step)


def vote(count, a, b, study=None, token="secret"):
    store = open_store()
    rater = store.sign_in(token)
    for _ in range(count):
        [sent] = store.add_message(rater, store.start_comparison(rater, "pick", "x", "y", study=study), ASKED)
        store.add_reply(rater, sent, "a", a.to_json())
        store.add_reply(rater, sent, "b", b.to_json())
        store.prefer_reply(rater, sent, "b")
    return rater


def greeting(conduct, text):
    return Turn("neutral", "general", {}, actions=(Act("greet", "general"),), conduct=conduct, response=text)


@needs_start
def test_dpo_follows_the_votes_and_resumes_to_the_same_weights(monkeypatch):
    vote(20, greeting("neutral", "One."), greeting("apologetic", "Two."))
    arguments = [
        "--method",
        "dpo",
        "--contexts",
        "5",
        "--learning-rate",
        "0.01",
        "--layer-share",
        "1",
        "--json",
    ]
    report = json.loads(run(*arguments, "--name", "whole").stdout)
    assert (report["method"], report["pairs"], len(report["labels"]["ids"])) == ("dpo", 20, 1)
    assert report["curve"][0]["margin"] == 0 < report["curve"][-1]["margin"]

    def odds(name):
        [turn] = finished_turns(load_system(name), [Conversation().with_user(ASKED)])
        return turn.probabilities["conduct"]["apologetic"] / turn.probabilities["conduct"]["neutral"]

    assert odds("whole") > 1.1 * odds("start")

    def interrupted(self, step, *_):
        if step == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "report", interrupted)
        assert run(*arguments, "--name", "halves").exit_code == 130
    vote(5, greeting("apologetic", "Two."), greeting("neutral", "One."))
    assert "after step 2" in run(*arguments, "--name", "halves").stderr
    weights = [load_file(find_checkpoint(name).folder / WEIGHTS) for name in ("whole", "halves")]
    torch.testing.assert_close(*weights)


@needs_start
def test_dpo_scores_only_what_is_said_and_reads_the_actions_of_bare_text(venues):
    slots = {"area": "north", "price range": "cheap"}
    database = look_up(venues, Conversation().with_user(ASKED), "restaurant", slots)
    acts = (Act("request", "restaurant", "food"),)
    whole = Turn(
        "neutral", "restaurant", {"restaurant": slots}, database, acts, "neutral", response="What food?"
    )
    vote(1, Turn(response="Goodbye."), whole)
    parent, votes = find_checkpoint("start"), open_store().snapshot().preferences
    vocabulary = load_backbone(parent.backbone)[1]
    [pair] = token_pairs(votes, parent, vocabulary, 1000)
    chosen, rejected = (
        vocabulary.decode(
            [token for token, on in zip(pair[f"{side}_ids"], pair[f"{side}_mask"], strict=True) if on]
        )
        for side in ("chosen", "rejected")
    )
    assert chosen == " request food;. neutral What food?"
    assert rejected.startswith(" bye;")
    assert rejected.endswith(" Goodbye.")
    assert token_pairs(votes, parent, vocabulary, 5) == []


def test_labels_are_chosen_by_study_and_an_excluded_raters_are_left_out(fresh_home):
    one, two, store = Turn(response="One."), Turn(response="Two."), open_store()
    vote(3, one, two)
    careful, hasty = vote(20, one, two, "pilot", "careful"), vote(4, one, two, "pilot", "hasty")
    with store.connections.writing() as db:
        db.execute("INSERT INTO exclusions VALUES ('pilot', ?, 'too fast')", [hasty.rater])
    assert len(select_labels(store, ()).preferences) == 23
    assert [each.rater for each in select_labels(store, (), ["pilot"]).preferences] == [careful.rater] * 20
    assert label_record(select_labels(store, (), ["pilot"]))["raters"] == [careful.rater]


@pytest.fixture
def correct(fresh_home, venues):
    """The second turn of a chat, which took the north for the south, as it is taught after a correction."""
    store = open_store()
    rater = store.sign_in("secret")
    chat, slots = store.start_comparison(rater, "single", "x", ""), {"area": "south", "price range": "cheap"}
    database = look_up(venues, Conversation().with_user(ASKED), "restaurant", slots)
    acts = (Act("request", "restaurant", "food"),)
    wrong = Turn(
        "neutral",
        "restaurant",
        {"restaurant": slots},
        database,
        acts,
        "neutral",
        response="What food would you like?",
    )
    for text, turn in (("Hello", greeting("neutral", "Hello!")), (ASKED, wrong)):
        [sent] = store.add_message(rater, chat, text)
        store.add_reply(rater, sent, "a", turn.to_json())

    def taught(**parts):
        with store.connections.writing() as db:
            comparison = store.comparison(rater, chat)
            for part, value in parts.items():
                text = value if isinstance(value, str) else json.dumps(value)
                set_label(db, comparison, part, comparison.messages[-1], "a", text)
        [dialogue] = corrected_dialogues(select_corrections(store))
        first, last = dialogue.exchanges
        assert (first.turn, last.user) == (Turn(response="Hello!"), ASKED)
        assert turn_format.taught(last.turn, Steps())
        return last.turn

    return taught


NORTH = {"restaurant": {"area": "North", "price range": "cheap"}}


def test_a_corrected_state_is_taught_without_the_reply_that_rested_on_the_old_one(correct):
    with pytest.raises(LusterError, match="No rater has corrected"):
        select_corrections(open_store())
    turn = correct(state=NORTH, emotion="excited", conduct="rude")
    assert (turn.state["restaurant"]["area"], turn.emotion, turn.actions) == ("north", "excited", None)
    assert turn.conduct in CONDUCTS
    record = label_record(select_corrections(open_store()))
    assert (record["ids"], record["sources"]["human"]["state_corrections"]) == ([[1, 3]], 1)


def test_a_corrected_reply_is_taught_with_the_venue_and_actions_that_it_speaks_of(correct):
    turn = correct(state=NORTH, response="I recommend Royal Spice. Its phone number is 01733553355.")
    assert turn.database.entity["name"] == "royal spice"
    assert {(act.slot, act.value) for act in turn.actions} == {
        ("name", "Royal Spice"),
        ("phone", "01733553355"),
    }
    assert correct(response="I recommend Royal Spice. Its phone number is 01223000000.").actions is None


def test_corrected_actions_get_a_reply_that_says_them(correct):
    turn = correct(
        state=NORTH, actions=[["inform", "restaurant", "choice", "2"], ["request", "restaurant", "food", ""]]
    )
    assert [act.slot for act in turn.actions] == ["choice", "food"]
    assert "2" in turn.response
    assert turn.response.endswith("?")
