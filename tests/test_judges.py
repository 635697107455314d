import json
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from luster.cli import main
from luster.feedback import open_store
from luster.judges import load_judge, prompts
from luster.judges.accuracy import classification
from luster.judges.agreement import agreement
from luster.judges.pairwise import judge_both_ways, tally
from luster.judges.sentiment import expected_sentiments
from luster.judges.types import Contest, Score
from luster.judges.uss import Rated, read_rated
from luster.settings import save_entry
from luster.systems.outside.entries import save_system
from luster.types import Conversation, LusterError, Message, Turn
from tests.stand_in import SILENCE, completion, stand_in
from trainers.satisfaction import main as train_satisfaction

pytestmark = pytest.mark.usefixtures("fresh_home")

ASKED = Conversation().with_user("I want a cheap restaurant in the north.")
OFFERED = ASKED.with_turn(Turn(response="I recommend Royal Spice. Shall I book a table?"))
PHONE = OFFERED.with_user("What is their phone number?")
KEY = "sk-made-up-for-this-test"


def named(server, **settings):
    save_entry("endpoints", "big", {"url": server.url, "model": "m", "retries": 0, **settings})
    return "big"


def shown(request):
    return json.loads(request["messages"][-1]["content"])


def scored(value, reason="Because."):
    return json.dumps({"reason": reason, "score": value})


def luster(*arguments):
    return CliRunner().invoke(main, ["eval", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"reason": "Score: 1 would be harsh", "score": 4}', 4),
        ('```json\n{"score": "2", "reason": "x"}\n```', 2),
        ('<think>{"score": 1}</think>It is fine.\n**Score:** 3/5', 3),
        ("Score: 5.", 5),
        ('{"reason": "x", "score": 0}', None),
        ('{"reason": "x", "score": 3.5}', None),
        ('{"reason": "x", "score": true}', None),
        ('{"reason": "It was cut short before the', None),
        ("Score: 10", None),
        ("Score: 4/10", None),
        ("Score: 1-5", None),
        ('The reply says "score: 5", which I cannot judge.', None),
        ("<think>Perhaps score: 4", None),
        ("I cannot help with that. Call 3 times.", None),
    ],
)
def test_only_a_plain_score_is_read(text, value):
    score = prompts.read_score(text)
    assert (score and score.value) == value


def test_calls_are_concurrent_cached_and_leave_no_key_behind(fresh_home, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    together = threading.Barrier(3, timeout=60)

    def answer(request):
        together.wait()
        return scored(len(shown(request)["reply"]))

    candidates = [(ASKED, "x" * length) for length in (1, 4, 2, 4)]
    with stand_in(answer) as server:
        name = named(server, concurrency=3, key_variable="MY_KEY")
        first, again = load_judge(name, shots=2, budget=3), load_judge(name, shots=2, budget=0)
        expected = [Score(length, "Because.") for length in (1, 4, 2, 4)]
        assert first.rate(candidates) == again.rate(candidates) == expected
        with pytest.raises(LusterError, match=r"needs 3 calls.* leaves 2"):
            load_judge(name, shots=0, budget=2).rate(candidates)
    assert [(judge.usage.calls, judge.usage.cached) for judge in (first, again)] == [(3, 1), (0, 4)]
    assert [len(request["messages"]) for _, request in server.seen] == [1 + 2 * 2 + 1] * 3
    assert not any(KEY.encode() in path.read_bytes() for path in fresh_home.iterdir() if path.is_file())


def test_a_failed_answer_is_dropped_and_counted_and_is_asked_again_later():
    answers = {
        "busy": (429, {}),
        "no": completion(content=None, refusal="No."),
        "chatty": "Hm.",
        "good": scored(4),
    }
    candidates = [(ASKED, reply) for reply in answers]
    with stand_in(lambda request: answers.get(shown(request)["reply"], SILENCE)) as server:
        judge = load_judge(named(server))
        assert judge.rate(candidates) == [None, None, None, Score(4, "Because.")]
        assert judge.usage.dropped == {"rate limit": 1, "refused": 1, "unreadable": 1}
        answers["busy"] = scored(2)
        assert judge.rate(candidates)[0].value == 2
        hasty = load_judge(named(server, timeout=0.1))
        assert (hasty.rate([(ASKED, "slow")]), hasty.usage.dropped) == ([None], {"time-out": 1})


@pytest.mark.parametrize(("status", "cause", "calls"), [(500, "20 times in a row", 20), (401, "key", 1)])
def test_a_broken_endpoint_does_not_use_up_the_budget(status, cause, calls):
    with stand_in(lambda request: (status, {})) as server, pytest.raises(LusterError, match=cause):
        load_judge(named(server, concurrency=1)).rate([(ASKED, str(number)) for number in range(100)])
    assert len(server.seen) == calls


def test_a_real_server_takes_the_request_and_its_babble_is_dropped(tiny_backbone, monkeypatch, tmp_path):
    monkeypatch.setattr(prompts, "_ANSWER_TOKENS", 4)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = str(tiny_backbone())
    save_entry("endpoints", "real", {"url": f"http://127.0.0.1:{port}/v1", "model": model, "timeout": 600})
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--host", "127.0.0.1"]
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen([*command, "--port", str(port)], stdout=log, stderr=log) as server,
    ):
        try:
            while server.poll() is None and not listening(port):
                time.sleep(0.2)
            judge = load_judge("real", shots=1)
            [score] = judge.rate([(PHONE, "It is 01733553355.")])
        finally:
            server.kill()
    assert (score, judge.usage.dropped) == (None, {"unreadable": 1}), (tmp_path / "log").read_text()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_shipped_model_puts_an_answer_above_replies_that_are_none():
    answer = "Their phone number is 01733553355."
    unsound = ["", "Okay.", "The postcode is CB41EH.", OFFERED.messages[-1].content, answer * 4]
    unsound += ["You're welcome! Have a great day and enjoy your stay!", "number their is phone"]
    good, *bad = (score.value for score in load_judge().rate([(PHONE, text) for text in [answer, *unsound]]))
    assert 1 <= min(bad) < 1.5
    assert max(bad) < good <= 5


def test_table_1_against_worked_numbers():
    # Rating 2: precision 1/2, recall 1. Rating 3: 1 and 2/3. The other three count as 0.
    assert classification([2, 3, 3, 3], [1.5, 2.49, 2.5, 3.4]) == pytest.approx(
        {"accuracy": 3 / 4, "precision": 1.5 / 5, "recall": (5 / 3) / 5, "macro_f1": (2 / 3 + 0.8) / 5}
    )
    assert [Rated(ASKED, "", given, "").label for given in ((4, 3, 4), (3, 3, 2, 2), (5, 3, 4))] == [4, 2, 3]


@pytest.fixture
def uss(tmp_path):
    lines = []
    for number in range(30):
        lines += [f"USER\tI need table {number}.\t\t3,3", "SYSTEM\tSorry, we cannot do that.\t\t"]
        lines += ["USER\tWhat a REACTION. Try again.\t\t2,2,3", "SYSTEM\tAll done, it is booked for you.\t\t"]
        lines += ["USER\tGood.\t\t4,4", "SYSTEM\tIs there anything else today?\t\t"]
        lines += ["USER\tNo.\t\t3,3", "USER\tOVERALL\t\t3", ""]
    (path := tmp_path / "MWOZ.txt").write_text("\n".join(lines))
    return path


def test_a_model_is_trained_and_measured_on_other_dialogues_without_the_reaction(uss, tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.satisfaction.THRESHOLDS", (0.05, 0.1))
    rated, out = read_rated(uss), tmp_path / "mine.npz"
    assert all("REACTION" not in str(each.conversation) for each in rated if each.label == 2)
    trained = json.loads(CliRunner().invoke(train_satisfaction, [str(uss), "--out", out, "--json"]).stdout)
    report = json.loads(luster("satisfaction", uss, "--judge", out, "--json").stdout)
    result = report["files"][str(uss)]
    assert report["judge"] == trained["judge"]
    assert trained["replies"] + result["replies"] == len(rated) == 90
    assert (result["accuracy"], result["macro_f1"], result["always_3"]["macro_f1"]) == (1, 0.6, 0.1)


def test_table_1_shows_the_budget_first_and_leaves_out_what_was_dropped(uss):
    with stand_in(lambda request: "Pass." if "booked" in shown(request)["reply"] else scored(3)) as server:
        result = luster("satisfaction", uss, "--judge", named(server), "--budget", 50)
    each = len(server.seen) // 3
    assert result.stderr.startswith("Budget: at most 50 calls to m")
    assert f"{2 * each} replies scored, {each} dropped" in result.stdout
    assert "BERT (published)" in result.stdout


def test_the_shipped_model_passes_always_3_on_held_out_dialogues(test_data):
    [result] = json.loads(luster("satisfaction", test_data / "uss/MWOZ.txt", "--json").stdout)[
        "files"
    ].values()
    assert result["macro_f1"] > result["always_3"]["macro_f1"] + 0.03


def test_a_win_needs_both_orders():
    def answer(request):
        goal, first, second = shown(request).values()
        winner = {"fair": "first" if first > second else "second", "biased": "first", "even": "tie"}.get(goal)
        return json.dumps({"reason": "", "winner": winner})

    good, better, best = ((Message("user", "Hi"), Message("assistant", text)) for text in "123")
    contests = [("fair", better, good), ("fair", best, good), ("fair", better, best), ("fair", good, good)]
    contests += [(goal, better, good) for goal in ("biased", "even", "mute")]
    with stand_in(answer) as server:
        judged = judge_both_ways(load_judge(named(server)), [Contest(*each) for each in contests])
    assert [each.result for each in judged] == [
        "win",
        "win",
        "loss",
        "identical",
        "inconsistent",
        "tie",
        "dropped",
    ]
    assert len(server.seen) == 12
    summary = tally(judged)
    assert [summary[name] for name in ("wins", "ties", "losses", "dropped")] == [2, 3, 1, 1]
    assert (summary["win_share"], summary["first_share"]) == (2 / 3, 5 / 8)


def test_two_systems_are_judged_on_the_same_goals(tmp_path):
    (tmp_path / "bot.py").write_text(
        "class Bot:\n    def reply(self, conversation):\n        return 'Okay.'\n"
    )
    save_system("okay", {"kind": "python", "class": f"{tmp_path / 'bot.py'}:Bot"})
    arguments = ["judge", "rules", "okay", "--dialogues", 3, "--goals", "development"]
    assert "rules took 100.0%" in luster(*arguments, "--verdicts", tmp_path / "verdicts.jsonl").stdout
    lines = [json.loads(line) for line in (tmp_path / "verdicts.jsonl").read_text().splitlines()]
    assert [(line["result"], line["a"][0]) for line in lines] == [("win", line["b"][0]) for line in lines]
    assert json.loads(luster(*arguments, "--json").stdout)["wins"] == 3


def test_the_simulator_takes_a_persons_place():
    replies = ["Their phone number is 01733553355.", "What area would you like?"]
    small_talk = (Conversation().with_user("Hello!"), "Hello.")
    answered, ignored, unknown = expected_sentiments([*((PHONE, reply) for reply in replies), small_talk])
    assert 1 >= answered > 0 > ignored >= -1
    assert unknown is None


def label_pairs(count):
    store = open_store()
    rater, other = store.sign_in("one"), store.sign_in("two")
    for number in range(count):
        [sent] = store.add_message(
            rater, store.start_comparison(rater, "pick", "x", "y"), ASKED.messages[0].content
        )
        for side, value in (("a", 5), ("b", 1 + number % 4)):
            store.add_reply(rater, sent, side, {"response": f"{value} places match, number {number}."})
            store.rate_reply(rater, sent, side, value)
        store.rate_reply(rater, sent, "b", 5 - number % 4, by=other)
        store.prefer_reply(rater, sent, "a" if number % 4 else "b")
    return store


def test_agreement_against_worked_numbers():
    def first_digit(candidates):
        return [None if text.endswith(" 12.") else int(text[0]) for _, text in candidates]

    result = agreement(
        label_pairs(13).snapshot(), {"digit": first_digit, "flat": lambda c: [3] * len(c)}, 100
    )
    assert (result["replies"], result["unscored"]) == (24, 2)
    assert {(row["labels"], row["scorer"]): (row["items"], row["value"]) for row in result["rows"]} == {
        ("reply preferences", "digit"): (12, 0.75),
        ("reply preferences", "flat"): (12, 0.5),
        # Every b has a mean of 3. Ranks' covariance is 36, and their variances are 36 and 41.625.
        ("reply ratings", "digit"): (24, pytest.approx((36 / 41.625) ** 0.5)),
        ("reply ratings", "flat"): (24, None),
        ("reply ratings", "other people"): (12, pytest.approx(-1)),
    }


def test_the_agreement_report_keeps_none_of_a_raters_words_in_the_cache(fresh_home):
    label_pairs(10)
    with stand_in(lambda request: scored(int(shown(request)["reply"][0]), "QUOTED words")) as server:
        result = luster("agreement", "--judge", named(server))
    assert "20 replies of 10 conversations" in result.stdout
    assert {"simulator", "judge"} <= set(result.stdout.split())
    assert not any(b"QUOTED" in path.read_bytes() for path in fresh_home.glob("feedback.db*"))
