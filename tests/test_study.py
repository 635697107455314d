"""A study from its settings to its approval list, with raters who use the real routes and a real store."""

import json
import resource
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from feedback_db import HUMAN, LabelCount, StoreError
from feedback_db.studies import Studies
from luster.cli import main
from luster.study import design
from luster.study.progress import approvals, progress
from luster.study.settings import read_settings
from luster.systems import registry
from luster.types import LusterError
from luster.ui import server
from tests.study_lab import Fake, Lab

MARKUP = "<img src=x onerror=alert(1)> {{7*7}}"


@pytest.fixture
def lab(fresh_home, monkeypatch):
    systems = {name: Fake(name, word) for name, word in (("hush-one", "Sure"), ("hush-two", "Well"))}
    source = SimpleNamespace(names=lambda: list(systems), recipe=systems.get)
    monkeypatch.setattr(registry, "SOURCES", (source,))
    yield Lab(list(systems.values()))
    for system in systems.values():
        system.may_finish.set()


def test_a_rater_goes_from_consent_to_the_code_and_learns_the_names_only_then(lab):
    lab.open(comparisons=2, questions=["satisfaction", "felt", "goal_met", "fluency", "comment"])
    ada = lab.rater("ada", begin=False)
    assert ada.look()["stage"] == "consent" and lab.sql("SELECT * FROM raters") == []
    assert ada.post("consent")["stage"] == "instructions"
    assert ada.post("start")["goal"] and not ada.state["can_finish"]
    ada.say("hello")
    ada.finish()
    replies = ada.say(MARKUP)["rounds"][0]["replies"]
    assert MARKUP in replies["a"] and "<img" not in ada.state["html"] and "{{7*7}}" in ada.state["html"]
    assert not any("hush" in seen for seen in ada.traffic)
    ada.finish(
        **{"preference": "b", "fluency-a": 9, "felt-b": "satisfied", "goal_met-b": 0, "comment": " hm "}
    )
    assert ada.state["stage"] == "done" and "hush-one" in ada.state["html"]
    [row] = approvals(lab.store, lab.study)
    assert row[:5] == ("ada", "approve", "", ada.state["code"], 2)
    last = Studies(lab.store).comparison(2)
    assert replies["a"].startswith("Sure" if last.system_a == "hush-one" else "Well")
    given_ = [("preference", None), ("fluency", "a"), ("felt", "b"), ("goal_met", "b"), ("comment", None)]
    assert [last.value(kind, None, side) for kind, side in given_] == ["b", 9, "satisfied", 0, "hm"]
    assert last.goal["set"] == "evaluation"
    assert lab.store.recent_comparisons(lab.store.sign_in(ada.cookies["luster_rater"])) == []


@pytest.mark.parametrize("to", ["both", "a", "b"])
def test_no_reply_shows_until_the_slower_system_has_answered(lab, to):
    lab.open(raters=1)
    ada, (quick, slow) = lab.rater(), lab.systems
    slow.may_finish.clear()
    before = ada.say("hello", to, wait=False)
    while len(lab.arena.chats.answering.attempts(1)) > 1:
        time.sleep(0.01)
    assert ada.look(wait=False) == before and before["waiting"] and before["rounds"][0]["replies"] == {}
    with pytest.raises(LusterError, match="Wait for"):
        ada.say("again")
    slow.may_finish.set()
    assert list(ada.look()["rounds"][0]["replies"]) == (["a", "b"] if to == "both" else [to])
    assert quick.heard == slow.heard == ["hello"]


def test_a_repeated_request_stores_nothing_twice_and_a_vote_is_final(lab):
    lab.open(mode="pick", reveal="each", comparisons=2)
    ada = lab.rater("ada")

    def repeated(action, **body):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: ada.post(action, **body), range(3)))
        ada.look()
        stored = [lab.sql(f"SELECT * FROM {table}") for table in ("labels", "messages", "assignments")]
        lab.restart()
        ada.post(action, **body)
        assert stored == [
            lab.sql(f"SELECT * FROM {table}") for table in ("labels", "messages", "assignments")
        ]

    repeated("consent")
    repeated("start")
    repeated("message", step=0, sent=0, text="hello")
    with pytest.raises(LusterError, match="Finish the conversation"):
        ada.post("answers", step=0, answers={})
    repeated("vote", step=0, round=0, choice="b")
    with pytest.raises(LusterError, match="cannot be changed"):
        ada.post("vote", step=0, round=0, choice="a")
    assert ada.say("same")["voting"] is None
    with pytest.raises(LusterError, match="Choose an answer"):
        ada.post("answers", step=0, answers={"rating": 3})
    repeated("answers", step=0, answers={"rating": 3, "goal_met": 1})
    assert "hush-one" in ada.state["html"]
    with pytest.raises(LusterError, match="cannot be changed"):
        ada.post("answers", step=0, answers={"rating": 5, "goal_met": 1})
    with pytest.raises(LusterError, match="out of date"):
        ada.post("message", step=0, sent=2, text="after the reveal")
    assert lab.store.label_counts() == [LabelCount(HUMAN, 0, 1, 1, 0, 0)]


def test_a_reply_that_a_restart_cut_short_is_written_again(lab):
    lab.open()
    ada = lab.rater()
    [comparison] = Studies(lab.store).assignments("pilot")
    author = Studies(lab.store).enrolments("pilot")[0].author
    lab.store.add_message(author, comparison.comparison_id, "lost", ["a", "b"])
    assert ada.look()["waiting"] and len(ada.look()["rounds"][0]["replies"]) == 2


def test_a_participant_id_opens_nothing_and_the_return_code_does(lab):
    lab.open()
    ada = lab.rater("ada")
    ada.say("my secret")
    other = lab.rater("ADA", begin=False)
    with pytest.raises(LusterError, match="already begun"):
        other.post("consent")
    for action, body in (("message", {"step": 0, "sent": 2, "text": "x"}), ("return", {"code": "ada"})):
        with pytest.raises(LusterError, match=r"not joined|not a return code"):
            other.post(action, **body)
    assert other.look()["stage"] == "consent" and not any("my secret" in seen for seen in other.traffic)
    code = ada.state["html"].split("return code is <code>")[1][:19]
    other.post("return", code=code.lower().replace("-", " "))
    assert other.look()["rounds"] == ada.look()["rounds"]
    assert not any(
        code.encode() in file.read_bytes() for file in lab.store.connections.path.parent.glob("*.db*")
    )
    ada.query = {"workerId": "bob"}
    assert ada.look()["stage"] == "other_participant" and "my secret" not in ada.traffic[-1]
    new = CliRunner().invoke(main, ["study", "readmit", "pilot", "ada"]).output
    assert other.look()["stage"] == "consent" and other.post("return", code=new)["stage"] == "chat"


def test_a_platform_needs_an_id_and_an_unfilled_placeholder_is_none(lab):
    lab.open(platform="prolific", completion_code="C0DE")
    ada = lab.rater("{{%PROLIFIC_PID%}}", begin=False)
    for typed in ("", "=cmd()"):
        with pytest.raises(LusterError, match="participant ID"):
            ada.post("consent", participant=typed)
    ada.post("consent", participant=" ada ")
    ada.post("start")
    assert "C0DE" not in "".join(ada.traffic) and ada.finish()["code"] == "C0DE"


def test_a_failure_voids_the_comparison_and_the_rater_keeps_the_credit(lab):
    lab.open(mode="pick")
    ada = lab.rater("ada")
    ada.say("hello")
    ada.post("vote", step=0, round=0, choice="a")
    assert len(lab.store.snapshot().preferences) == 1
    state = ada.say("crash")
    assert state["skipped"] and state["code"] and not any("hush" in seen for seen in ada.traffic)
    assert lab.store.snapshot().preferences == []
    assert approvals(lab.store, lab.study)[0].decision == "approve"
    assert progress(lab.store, lab.study).void == {"hush-one: hush-one is broken.": 1}


def test_an_open_study_is_frozen_and_a_changed_system_never_answers_in_it(lab):
    lab.open()
    ada = lab.rater()
    for change in (
        lambda: design.create(lab.store, lab.study.settings, True),
        lambda: Studies(lab.store).delete("pilot"),
    ):
        with pytest.raises(StoreError, match="frozen"):
            change()
    lab.systems[0].version = "hush2"
    assert ada.say("hello")["skipped"] and lab.systems[0].heard == []
    with pytest.raises(LusterError, match="cannot take anyone"):
        lab.rater()
    assert "hush-one has changed" in progress(lab.store, lab.study).changed_systems[0]


def test_an_abandoned_seat_is_reissued_when_no_other_is_free(lab):
    lab.open(comparisons=2)
    ada = lab.rater("ada")
    ada.finish()
    long_ago = (datetime.now(UTC) - timedelta(hours=2)).isoformat()
    lab.sql("UPDATE assignments SET issued_at = ?", long_ago)
    lab.sql("UPDATE comparisons SET changed_at = ?", long_ago)
    lab.rater("bob")
    assert progress(lab.store, lab.study).away == 1 and len(lab.store.snapshot().preferences) == 1
    lab.rater("cy")
    assert [each.seat for each in Studies(lab.store).enrolments("pilot")] == [0, 1, 0]
    assert lab.rater("di", begin=False).look()["stage"] == "full"
    design.close_study(lab.store, "pilot")
    assert lab.rater("ed", begin=False).look()["stage"] == "closed"
    assert ada.finish()["code"] and lab.store.snapshot().preferences == []
    assert approvals(lab.store, lab.study)[0][:3] == ("ada", "approve", "abandoned")


def test_flagged_raters_are_left_out_of_their_study_only_and_replaced(lab):
    lab.open(raters=1, attention_checks=1)
    expected = lab.study.steps(0)[1].expected
    for name, choice in (("careless", "a" if expected == "b" else "b"), ("careful", expected)):
        rater = lab.rater(name)
        assert rater.finish()["stage"] == "check"
        assert rater.finish(preference=choice)["code"]
        rater.post("answers", step=1, answers={"preference": expected})
    decisions = [row[:3] for row in approvals(lab.store, lab.study)]
    assert decisions == [("careless", "flagged", "failed an attention check"), ("careful", "approve", "")]
    lab.open("timed", min_seconds=600)
    lab.rater("careful").finish()
    assert progress(lab.store, lab.study).excluded == {"too fast": 1}
    counts = [len(lab.store.snapshot(studies=names).preferences) for names in (["pilot"], ["timed"], [])]
    assert counts == [1, 0, 1]
    with pytest.raises(StoreError, match="no study called pliot"):
        lab.store.snapshot(studies=["pliot"])


def test_several_raters_label_one_item_blind_and_then_correct_it(lab):
    lab.open(raters=1)
    lab.rater("author").finish()
    parts = ["emotion", "state", "actions", "conduct", "response"]
    second = {"mode": "annotation", "conversations": ["pilot"], "raters_per_item": 2, "corrections": parts}
    with pytest.raises(LusterError, match="needs 2, and pilot has 1"):
        lab.open("second", comparisons=2, **second)
    lab.open("second", questions=["reply_satisfaction"], **second)
    shown_first = []
    for rater in (lab.rater("ada"), lab.rater("bob")):
        replies = rater.state["rounds"][0]["replies"]
        shown_first.append(replies["a"])
        sure = next(side for side, reply in replies.items() if reply.startswith("Sure"))
        assert not any("hush" in seen for seen in rater.traffic)
        assert "hotel, name = hushed" in rater.finish(**{"preference": sure, f"rating-0-{sure}": 5})["html"]
        with pytest.raises(LusterError, match=r"message 1, assistant A: .* the value must be one of centre"):
            rater.post("answers", step=1, answers={"state-0-a": "hotel, area = moon"})
        changes = {
            "state": "Hotel, Area = North\n\nhotel, book stay = two",
            "response": "Where?",
            "emotion": "excited",
            "actions": "bye, general",
        }
        rater.post("answers", step=1, answers={f"{part}-0-{sure}": text for part, text in changes.items()})
    assert len(set(shown_first)) == 2
    snapshot = lab.store.snapshot(studies=["second"])
    assert [getattr(vote, vote.choice)[0].reply.response for vote in snapshot.preferences] == [
        "Sure: hello"
    ] * 2
    assert Counter((x.answers[0].reply.response, x.score) for x in snapshot.ratings)["Sure: hello", 5] == 2
    assert [(x.answer.reply.response[:4], x.part, x.value) for x in snapshot.corrections] == [
        ("Sure", "state", {"hotel": {"area": "north", "book stay": "2"}}),
        ("Sure", "actions", [["bye", "general", "", ""]]),
        ("Sure", "response", "Where?"),
    ] * 2


def test_nobody_annotates_their_own_conversation(lab):
    lab.open()
    for name in ("ada", "bob"):
        (author := lab.rater(name)).say(f"I am {name}")
        author.finish()
    second = {"mode": "annotation", "conversations": ["Pilot"], "raters_per_item": 1}
    for name, other in (("ada", "bob"), ("bob", "ada")):  # the first seat holds the conversation of one
        lab.open(f"for-{name}", **second)
        assert lab.rater(name).state["rounds"][0]["text"] == f"I am {other}"
    lab.open("both", raters=1, comparisons=2, **second)
    assert (ada := lab.rater("ada")).finish()["code"] and not any("I am ada" in seen for seen in ada.traffic)
    lab.open("taken", **second)
    left = "bob" if lab.rater("cy").state["rounds"][0]["text"] == "I am ada" else "ada"
    with pytest.raises(LusterError, match="your own"):
        lab.rater(left)
    with pytest.raises(LusterError, match="no study or source called pliot"):
        lab.open("typo", **second | {"conversations": ["pilot", "pliot"]})


def test_an_erased_conversation_is_skipped_with_credit(lab):
    lab.open(raters=1)
    lab.rater("author").finish()
    lab.open("second", mode="annotation", conversations=["human"], raters_per_item=2)
    ada = lab.rater("ada")
    lab.sql("DELETE FROM raters WHERE participant = 'author'")
    assert ada.look()["code"] and lab.rater("bob").state["code"]
    assert lab.store.label_counts() == []


def test_a_full_disk_is_a_message_and_nothing_is_lost_or_voided_by_it(lab):
    lab.open()
    ada = lab.rater()
    lab.systems[0].may_finish.clear()
    ada.say("hello", wait=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def with_no_room(action):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        try:
            return action()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with_no_room(lambda: (lab.systems[0].may_finish.set(), lab.arena.chats.answering.wait(1)))
    assert "disk is full" in ada.look()["problem"]
    assert len(ada.look()["rounds"][0]["replies"]) == 2
    with pytest.raises(LusterError, match="disk is full"):
        with_no_room(ada.finish)
    assert lab.store.label_counts() == [] and ada.look()["stage"] == "chat"
    assert ada.finish()["stage"] == "done" and len(lab.store.snapshot().preferences) == 1


def test_the_commands_take_a_study_from_a_file_to_its_approval_list(lab, tmp_path):
    def run(*words):
        return CliRunner().invoke(main, ["study", *map(str, words)])

    (file := tmp_path / "pilot.toml").write_text('\nsystems = ["nope", "hush-two"]')
    assert "pilot.toml: line 2: systems: There is no system called 'nope'" in run("create", file).output
    file.write_text('systems = ["Hush-One", "hush-two"]\nraters = 9')
    assert (
        "(draft)" in run("create", file, "--raters", 1, "--comparisons", 1, "--set", "Min-messages=1").output
    )
    assert "already a study" in run("create", file).output
    lab.systems[1].word = "Sure"
    assert "little to choose" in run("check", "pilot").output
    lab.systems[1].word, lab.systems[1].version = "Well", "hush2"
    opened = json.loads(run("open", "pilot", "--json").stdout)
    assert opened["identical_replies"][0]["identical"] == 0 < opened["identical_replies"][0]["of"]
    assert opened["checkpoints"]["hush-two"] == "hush-two@hush2"
    lab.study = design.find(lab.store, "pilot")
    lab.rater("007").finish()
    assert run("approvals", "pilot", "--ids").output == "007\n"
    run("approvals", "pilot", "-o", tmp_path / "pay.csv")
    assert '"007","approve"' in (tmp_path / "pay.csv").read_text("utf-8-sig")
    assert "Finished: 1." in run("close", "pilot").output and "closed" in run("list").output
    file.write_text(run("show", "pilot", "--settings").output)
    assert read_settings(file, {}) == lab.study.settings


def test_a_rater_finishes_on_a_phone_with_the_keyboard_alone_through_an_outage(lab):
    lab.open(questions=["satisfaction"], consent=MARKUP)
    listener = server.listen("127.0.0.1", 0)
    uvicorn = server.server_for(lab.site)
    uvicorn.config.lifespan = "off"
    (serving := threading.Thread(target=uvicorn.run, args=([listener],), daemon=True)).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 700})

        def press(selector, key="Enter"):
            page.wait_for_selector(selector, state="attached")
            for _ in range(20):
                page.keyboard.press("Tab")
                if page.locator(f"{selector}:focus").count():
                    return page.keyboard.press(key)
            raise AssertionError(f"Tab never reaches {selector}")

        page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}{lab.study.path}?workerId=A1B2")
        expect(page.get_by_text(MARKUP)).to_be_visible()
        press("[data-to=consent] button")
        press("[data-to=start] button")
        press("#text", "End")
        page.keyboard.type(MARKUP)
        page.reload()
        press("#text")
        expect(page.locator(".reply")).to_have_count(2)
        expect(page.locator("#text")).to_have_value("")
        assert (
            page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") <= 360
        )
        press("#finish summary")
        for name in ("rating-a", "rating-b", "preference"):
            press(f"[name={name}]", "ArrowRight")
        # The server saves the answers, and the browser never hears so.
        page.route("**/answers*", lambda route: (route.fetch(), route.abort()), times=1)
        press("#answers button")
        expect(page.get_by_role("alert")).to_contain_text("connection is lost")
        expect(page.locator("#code")).to_have_text(
            approvals(lab.store, lab.study)[0].completion_code, timeout=60_000
        )
    uvicorn.should_exit = True
    serving.join()
    assert lab.sql("SELECT kind, value FROM labels") == [("rating", 2), ("rating", 2), ("preference", "tie")]
