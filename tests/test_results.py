import csv
import io
import json
import zipfile
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from feedback_db import SIMULATOR, Author, StoreError
from feedback_db.rows import insert
from feedback_db.search import Search, find
from feedback_db.store import set_label
from luster.cli import main
from luster.feedback import open_store
from luster.model.checkpoints import register
from luster.results.downloads import write_file
from luster.results.evidence import SHARED, Evidence, Scope
from luster.results.report import Report
from luster.results.success import referee_chats
from luster.types import LusterError
from luster.world.goals import Goal, Task

REPLY, DIALOGUE = "Satisfaction with a reply (1-5)", "Satisfaction with the dialogue (1-5)"
GOAL = Goal("evaluation-0-0", "evaluation", 0, (Task("restaurant", {"name": "nandos"}, ("postcode",)),))


def luster(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.fixture
def store(fresh_home):
    return open_store()


def chat(store, who, mode="two_chats", systems="xy", replies=("Yes.", "No."), text="Hello", **more):
    """One exchange. Gives the author, the comparison and its first message."""
    author = store.sign_in(who)
    checkpoints, emotion = (
        more.pop("checkpoints", [f"{name}@1" for name in systems]),
        more.pop("emotion", None),
    )
    note = more.pop("note", None)
    comparison = store.start_comparison(author, mode, *systems, **more)
    sent = store.add_message(
        author, comparison, text, ("a", "b") if mode == "two_chats" else ("shared",), note
    )
    for side, message, response, checkpoint in zip("ab", sent * 2, replies, checkpoints, strict=False):
        store.add_reply(
            author, message, side, {"response": response, "checkpoint": checkpoint, "emotion": emotion}
        )
    return author, comparison, sent[0]


def annotate(store, held, by, kind, value, side=None, on_reply=False, study=None):
    comparison = store.comparison(*held[:2])
    with store.connections.writing() as db:
        set_label(db, comparison, kind, comparison.messages[0] if on_reply else None, side, value, by, study)


def exclude(store, study, author):
    with store.connections.writing() as db:
        insert(db, "exclusions", study=study, rater=author.rater, reason="too fast")


def report(store, **scope):
    return Report(Evidence(store, Scope(**scope)))


def means(found, measure):
    return {system: (mean.value, mean.size) for system, mean in found.outcomes[measure].items()}


def test_an_empty_store_says_so(store):
    assert luster("leaderboard", "--json").stdout == "[]\n"
    assert "no votes to rank" in luster("leaderboard").stdout


def test_sources_and_studies_are_kept_apart_and_excluded_raters_left_out(store):
    for number in range(12):
        held = chat(store, f"rater {number % 4}")
        annotate(store, held, held[0], "preference", "a" if number < 9 else "b", study="main")
        annotate(store, held, Author("judge:big"), "preference", "b")
    annotate(store, held, careless := store.sign_in("careless"), "preference", "b", study="main")
    annotate(store, held, careless, "preference", "tie", study="pilot")
    exclude(store, "main", careless)

    def board(*options):
        return json.loads(luster("leaderboard", "--json", *options).stdout)

    x, y = board("--study", "main")
    assert (x["system"], x["votes"], x["rating"] - y["rating"]) == ("x", 12, pytest.approx(190.85, abs=0.01))
    assert x["low"] < x["rating"] < x["high"] and board()[0]["votes"] == 13
    assert [(each["rating"], each["note"][:8]) for each in board("--source", "judge")] == [
        (None, "It lost "),
        (None, "Unbeaten"),
    ]
    assert "Left out: 1 label" in luster("leaderboard", "--study", "main").stdout
    assert "no study called other" in luster("leaderboard", "--study", "other").stderr
    annotate(store, held, Author("judge:small"), "preference", "a")
    assert "not pooled" in luster("leaderboard", "--source", "judge").stderr


def test_each_rating_goes_to_whoever_wrote_the_words(store):
    author, comparison, message = chat(store, "ann", "pick", replies=("Same.", "Same."), goal=GOAL.to_json())
    store.rate_reply(author, message, "a", 5)
    store.rate_dialogue(author, comparison, None, 2)
    author, comparison, message = chat(store, "ann", "pick", "yx")
    store.rate_reply(author, message, "a", 1)
    referee_chats((found := report(store)).evidence)
    assert means(found, REPLY) == {"x": (5, 1), "y": (3, 2)}
    assert means(found, DIALOGUE) == {SHARED: (2, 1)} and "Refereed success" not in found.outcomes


def test_success_and_emotion_come_from_the_sources_own_finished_chats(store):
    asked = {"goal": GOAL.to_json(), "text": "What is the postcode of nandos?"}
    asked["replies"] = ("The postcode of nandos is CB17DY.", "The postcode of nandos is CB99ZZ.")
    for who in ("ann", "bob", "cy"):
        author, comparison, _ = chat(store, who, emotion="satisfied", **asked)
        store.prefer_overall(author, comparison, "a")
    store.rate_reply(*chat(store, "unfinished", **asked)[::2], "a", 3)
    note = {"emotion": "dissatisfied", "outcome": "gave up"}
    for _ in range(3):
        author, comparison, message = chat(store, "ann", settings={"simulator": "1"}, note=note, **asked)
        store.rate_reply(author, message, "a", 2, by=Author(SIMULATOR))
    store.prefer_overall(author, comparison, "a")
    assert "6 of 6 chats await" in " ".join(report(store).remarks())
    for source, sentiment in (("human", 1), (SIMULATOR, -1)):
        referee_chats(report(store, source=source).evidence)
        found = report(store, source=source)
        assert means(found, "Refereed success") == {"x": (1, 3), "y": (0, 3)}
        assert found.emotions[["turn", "messages", "sentiment"]].values.tolist() == [[1, 3, sentiment]] * 2


def test_a_chat_that_could_not_be_refereed_is_tried_again(store, monkeypatch):
    store.prefer_overall(*chat(store, "ann", goal=GOAL.to_json())[:2], "a")
    with monkeypatch.context() as offline:
        offline.setattr("luster.arena.checklist.verdicts", lambda comparison: {})
        referee_chats(report(store).evidence)
    referee_chats(report(store).evidence)
    assert means(report(store), "Refereed success") == {"x": (0, 1), "y": (0, 1)}


def test_one_name_with_two_checkpoints_is_two_systems(store):
    for version in "12":
        store.prefer_overall(*chat(store, "ann", checkpoints=(f"x@{version}", "y@1"))[:2], "a")
    assert [(each.system, each.votes) for each in report(store).standings] == [
        ("x@1", 1),
        ("x@2", 1),
        ("y", 2),
    ]


def test_agreement_and_length_come_from_the_stored_labels(store):
    for number in range(12):
        held = chat(store, "ann", "pick", "xy" if number % 2 else "yx", ("Short.", "Rather longer."))
        for who in ("bob", "cy", "di"):
            choice = "b" if number < 8 else "a"
            annotate(store, held, store.sign_in(who), "preference", choice, on_reply=True, study="notes")
            annotate(store, held, store.sign_in(who), "rating", 1 + number % 5, "a", True, "notes")
    found = report(store)
    assert [(each.level, each.alpha, each.items) for each in found.agreements] == [
        ("nominal", 1, 12),
        ("ordinal", 1, 12),
    ]
    side, length = found.biases
    assert (side.votes, length.votes, length.share) == (0, 36, pytest.approx(2 / 3))


def test_leaving_an_emotion_uncorrected_is_a_label_too(store):
    for number in range(3):
        held = chat(store, "ann", emotion="neutral")
        for who in ("bob", "cy"):
            annotate(store, held, store.sign_in(who), "comment", "Seen.", study="notes")
            if (number, who) in ((0, "bob"), (0, "cy"), (1, "bob")):
                annotate(store, held, store.sign_in(who), "emotion", "fearful", "a", True, "notes")
    [found] = report(store).agreements
    # Six replies have twelve values, three of them fearful, and one pair disagrees.
    assert (found.items, found.alpha) == (6, pytest.approx(1 - (2 / 12) / (2 * 3 * 9 / (12 * 11))))


def trained(name, parent=None, **training):
    def write(folder):
        (folder / "adapter_model.safetensors").write_text(name)

    return register(name, write, backbone="", revision=None, emotional=True, training=training, parent=parent)


def test_a_checkpoint_is_flagged_by_its_raters_and_goals_and_listed_when_one_is_erased(store):
    store.prefer_overall(*chat(store, "ann", goal=GOAL.to_json())[:2], "a")
    [label] = store.snapshot().preferences
    parent = trained("taught", labels={"ids": [[label.id, label.id]]})
    child, other = trained("child", parent, goal_set="training"), trained("other", labels={"ids": [[90, 99]]})
    goals = (GOAL.to_json(), GOAL.to_json() | {"id": "t", "set": "training"}, GOAL.to_json() | {"id": "new"})
    for who, goal in zip(("ann", "bob", "cy"), goals, strict=True):
        held = chat(store, who, systems=("child", "other"), checkpoints=(child.id, other.id), goal=goal)
        store.prefer_overall(*held[:2], "tie")
    assert report(store).flags == [
        ("child", "It was trained on feedback from 1 of its 3 raters here."),
        ("child", "2 of its 3 conversations here are on goals used for its training."),
    ]
    erased = json.loads(luster("feedback", "erase", label.rater, "--yes", "--json").stdout)
    assert (erased["conversations"], erased["checkpoints"]) == (2, [child.id, parent.id])


def test_erasing_leaves_no_byte_of_the_rater_while_the_app_has_the_file_open(store, fresh_home):
    with store.connections.maintaining() as db:
        db.execute("PRAGMA secure_delete = OFF")  # as on most systems
    for number in range(30):
        ann, comparison, _ = held = chat(store, "ann", text=f"my secret {number} " * 40)
        store.comment(ann, comparison, "secret first thoughts")
        store.comment(ann, comparison, "secret second thoughts")
        annotate(store, chat(store, "bob", text="public"), ann, "response", "secret wording", "a", True)
    annotate(store, held, store.sign_in("bob"), "rating", 3, "a")

    def stored():
        return b"".join(path.read_bytes() for path in fresh_home.glob("feedback.db*"))

    assert luster("feedback", "erase", ann.rater, input="n\n").exit_code == 1
    assert find(store, Search("secret")).total == 60
    assert "Erased." in luster("feedback", "erase", ann.rater, input="y\n").stdout
    assert b"secret" not in stored() and ann.rater.encode() not in stored() and b"public" in stored()
    assert find(store, Search()).total == 30 and store.label_counts() == []
    assert "There is no rater" in luster("feedback", "erase", ann.rater).stderr


def test_an_erasure_that_a_reader_holds_up_says_so_and_can_be_finished(store, fresh_home, monkeypatch):
    ann, *_ = chat(store, "ann", text="secret")
    monkeypatch.setattr("feedback_db.connection.BUSY_TIMEOUT_MILLISECONDS", 10)
    with store.connections.reading():
        find(store, Search())
        assert "Repeat this command" in luster("feedback", "erase", ann.rater, "--yes").stderr
    luster("feedback", "erase", ann.rater, "--yes")
    assert not any(b"secret" in path.read_bytes() for path in fresh_home.glob("feedback.db*"))


def test_a_backup_is_whole_while_a_write_is_under_way(store, tmp_path, monkeypatch):
    chat(store, "ann", text="saved")
    (copy := tmp_path / "restored").mkdir()
    with store.connections.writing():
        chat(store, "ann", text="not yet saved")
        assert luster("backup", copy / "feedback.db").exit_code == 0
    assert "--force" in luster("backup", copy / "feedback.db").stderr
    assert "the database itself" in luster("backup", store.connections.path, "--force").stderr
    monkeypatch.setenv("LUSTER_HOME", str(copy))
    assert [each.messages[0].text for each in find(open_store(), Search()).comparisons] == ["saved"]


def test_search_takes_text_literally_and_combines_filters(store):
    first = chat(store, "ann", text="A CAFÉ, 100% [sure]")
    second = chat(store, "bob", systems="xz", replies=("café_1000", "^é"))
    store.comment(*second[:2], "Rude!")
    annotate(store, first, cy := store.sign_in("cy"), "rating", 1, "a", study="notes")
    store.start_comparison(cy, "pick", "x", "y")  # in which nothing was said

    def found(*text, **filters):
        return [each.id for each in find(store, Search(*text, **filters)).comparisons]

    assert found() == found("Café") == found(sources=["human"]) == [2, 1]
    assert found("100%") == found("é, 100% [S") == found(studies=["notes"]) == found(rater=cy.rater) == [1]
    assert found("_") == found("rude!") == found("^É") == found(system="z") == found(having="comment") == [2]
    assert (
        found("é*")
        == found("' OR 1")
        == found("rude", having="low-rating")
        == found(sources=["import"])
        == []
    )
    with pytest.raises(StoreError, match="limit is 200"):
        found("x" * 201)


def test_study_labels_corrections_and_exclusions_survive_export_and_import(store, tmp_path, monkeypatch):
    held, bob, cy = chat(store, "ann"), store.sign_in("bob"), store.sign_in("cy")
    luster("feedback", "export", "--format", "full", "-o", before := tmp_path / "before.jsonl")
    corrections = {"emotion": "fearful", "state": '{"taxi": {}}', "actions": '[["bye", "general", "", ""]]'}
    for by in (bob, cy):
        for kind, value in (corrections | {"response": "Better."}).items():
            annotate(store, held, by, kind, value, "a", True, "notes")
        for kind, value in (("felt", "excited"), ("fluency", 9), ("goal_met", 0)):
            annotate(store, held, by, kind, value, "b", study="notes")
    exclude(store, "notes", cy)
    luster("feedback", "export", "--format", "full", "-o", after := tmp_path / "after.jsonl")

    monkeypatch.setenv("LUSTER_HOME", str(tmp_path / "elsewhere"))
    for path in (before, after, before):
        assert luster("feedback", "import", path).exit_code == 0
    assert luster("feedback", "export", "--format", "full").stdout == after.read_text()
    assert [each.rater for each in open_store().snapshot().corrections] == [bob.rater] * 4
    assert report(open_store()).evidence.left_out == 7
    after.write_text(after.read_text().replace("fearful", "livid"))
    assert "line 1: emotion is one of" in luster("feedback", "import", after).stderr


def test_exports_and_downloads_keep_text_as_text(store, tmp_path, monkeypatch):
    names = ("=cmd|' /C calc'!A0", "[b]_$\\frac$<i>")
    for number in range(12):
        author, _, message = chat(store, f"rater {number}", "pick", names, ("@SUM(1)", "x;-1"), " +1")
        store.prefer_reply(author, message, "ab"[number % 3 == 0])
    [row, *_] = csv.DictReader(io.StringIO(luster("feedback", "export", "--format", "csv").stdout))
    assert (row["message"], row["reply_a"], row["system_a"]) == ("' +1", "'@SUM(1)", f"'{names[0]}")
    assert '"x;-1"' in luster("feedback", "export", "--format", "turns").stdout

    write_file(found := report(store), "results.zip", tmp_path / "results.zip")
    with zipfile.ZipFile(tmp_path / "results.zip") as archive:
        assert archive.read("leaderboard.csv").decode("utf-8-sig").splitlines()[1].startswith("\"'=cmd")
        assert r"[b]\_\$\textbackslash{}frac\$" in archive.read("leaderboard.tex").decode()
        assert archive.read("wins.pdf").startswith(b"%PDF") and b"<i>" not in archive.read("leaderboard.svg")
        assert json.loads(archive.read("results.json"))["wins"][0]["wins"] == 8
    with pytest.raises(LusterError, match=r"no emotion\.pdf"):
        write_file(found, "emotion.pdf", tmp_path / "none.pdf")

    luster("feedback", "export", "--format", "votes", "-o", tmp_path / "again.csv")
    monkeypatch.setenv("LUSTER_HOME", str(tmp_path / "elsewhere"))
    luster("feedback", "import", tmp_path / "again.csv")
    assert report(open_store()).standings == found.standings


def test_the_pages_show_text_as_text_and_serve_their_downloads(store):
    from fastapi import FastAPI
    from starlette.testclient import TestClient

    from luster.ui import data_page, results_page

    def pages():
        return results_page.report_html(Evidence(store, Scope())) + "".join(data_page.listing(store, {})[:3])

    assert "No labels yet" in pages() and "No conversations yet" in pages()
    markup = "<script>--><img src=x>"
    for number in range(21):
        held = chat(store, f"rater {number}", systems=(markup, "y"), text=markup, emotion="neutral")
        store.comment(*held[:2], markup)
        store.prefer_overall(*held[:2], "ab"[number % 2])
        if not number:
            assert "Too few votes: 1 of the 10" in pages()
    html = pages()
    assert "<svg" in html and "&lt;script&gt;" in html and "<script" not in html and "<img" not in html
    assert "21 to 21" in data_page.listing(store, {"text": "img"}, page=1)[1]

    app, arena = FastAPI(), SimpleNamespace(store=store)
    for page in (results_page, data_page):
        app.include_router(page.routes(arena))
    with TestClient(app) as client:
        assert client.get("/results/wins.png?source=human").content.startswith(b"\x89PNG")
        assert len(client.get(f"/data/export/csv?rater={held[0].rater}").text.splitlines()) == 3
        votes = "Left;Right;Winner\r\nx;y;left\r\n".encode("utf-8-sig")
        told = [client.post("/data/import?name=my votes.csv", content=votes).json()["told"] for _ in "12"]
        assert "import:my votes: 1." in told[0] and "0 added, 0 updated, 1 already there" in told[1]
        for name in ("../votes.csv", "..", ""):
            assert client.post("/data/import", params={"name": name}, content=votes).status_code == 422
