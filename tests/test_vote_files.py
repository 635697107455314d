import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from feedback_db import StoreError
from feedback_db.importing import import_file
from feedback_db.search import Search, find
from luster.cli import main
from luster.feedback import open_store

pytestmark = pytest.mark.usefixtures("fresh_home")

CLEAN = """left,right,winner,worker
Alpha,"Beta, large",left,W1
"Beta, large",Alpha,tie,W2
Alpha,Café,right,W1
Alpha,Café,right,W1
"""
VOTES = [("Alpha", "Café", "b")] * 2 + [("Beta, large", "Alpha", "tie"), ("Alpha", "Beta, large", "a")]


@pytest.fixture
def load(tmp_path):
    def run(content, name="votes.csv", **options):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return import_file(open_store(), path, **options)

    return run


def stored():
    return find(open_store(), Search()).comparisons


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace('"Beta; large"', "Beta, large"),
        CLEAN.replace(",", "\t").replace('"Beta\t large"', "Beta, large"),
        "User study, March,,\n\n" + CLEAN.replace("W2\n", "W2\n,,,\n\n").replace("\n", ",\n"),
        CLEAN.replace("left,right,winner,worker", "Model A, Model B ,WINNER,Worker ID")
        .replace("left,W1", " Model_A ,w1")
        .replace("Alpha,tie", "ALPHA,Draw")
        .replace("right", "café"),
        CLEAN.replace("W2\n", "W2\nleft,right,winner,worker\n"),
        CLEAN.replace("worker", "worker,remark").replace("W2", 'W2,"two\n\nlines"'),
        CLEAN.replace("right,W1\nAlpha,Café", "right,W1\nAlpha,Cafe\u0301").replace("Beta, l", "Beta,\xa0l"),
    ],
    ids=["clean", "windows", "semicolons", "tabs", "title", "spellings", "joined", "remarks", "pasted"],
)
def test_votes_as_people_save_them(load, saved):
    assert load(saved).labels == {"import:votes": 4}
    assert [(each.system_a, each.system_b, each.labels[0].value) for each in stored()] == VOTES
    assert len({each.rater for each in stored()}) == 2
    assert load(CLEAN, "votes (1).csv").already_there == 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            CLEAN.replace("tie", "maybe"),
            "line 3: winner is left, right, tie, both_bad or one of the two names",
        ),
        (CLEAN.replace("tie", ""), "line 3: winner is empty"),
        (
            CLEAN.replace('"Beta, large",A', "Beta, large,A"),
            "line 3: the header has 4 cells, and this row has 5",
        ),
        (CLEAN + "Alpha,Café", "line 6: the header has 4 cells, and this row has 2"),
        (
            CLEAN + 'Alpha,"Café,left\nAlpha,Café,left',
            "line 6: a cell is too long, or its quotes do not match",
        ),
        (CLEAN + "B,A,A,W1", "line 6: winner 'A' names both a side and the other side's system"),
        (CLEAN.replace("winner", "result"), "line 1: the header has no column called winner"),
        (CLEAN.replace("worker", "Winner"), "line 1: the header has two columns called winner"),
        (CLEAN.splitlines()[0], "line 1: no votes follow the header"),
        (CLEAN.encode("cp1252"), "line 4: it is not UTF-8"),
        (CLEAN.replace("é", "e").encode("utf-16-le"), "line 1: it is not UTF-8"),
        (CLEAN.replace("Café", "#REF!"), r"line 4: right is missing \(#REF!\)"),
        (CLEAN.replace("W2", "5.12E+23"), "line 3: worker is .* a long ID that a spreadsheet has rounded"),
        ("left,right,winner\n" + "x\n" * 500_000, "over the limit of 500,000 lines"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_names_the_line_and_imports_nothing(load, content, cause):
    with pytest.raises(StoreError, match=cause):
        load(content)
    assert stored() == []


def test_ids_and_gaps_that_pandas_rewrote_are_the_same_votes(load):
    load("left,right,winner,worker,item\nx,y,left,7,q1\nx,y,tie,,2\n")
    assert load("left,right,winner,worker,item\nX,y,left,7.0,Q1\nx,y,tie,NaN,2.0\n").already_there == 2


def test_a_system_keeps_its_spelling_from_file_to_file(load):
    load(CLEAN)
    load("left,right,winner\nALPHA,Gamma,left", "more.csv")
    assert (stored()[0].system_a, stored()[0].system_b) == ("Alpha", "Gamma")


def batch(winners):
    return "left,right,winner\n" + "".join(f"x,y,{winner}\n" for winner in winners)


@pytest.mark.parametrize(("winners", "added"), [("abab", 0), ("bbaa", 0), ("ab", 0), ("ababba", 2)])
def test_a_copy_of_a_file_that_is_sorted_cut_or_continued_adds_only_new_votes(load, winners, added):
    load(batch("abab"))
    assert load(batch(winners), "copy.csv").added == added


@pytest.mark.parametrize(("winners", "unlike"), [("bb", 0), ("aaab", 1), ("aaabb", 1)])
def test_a_new_batch_of_votes_with_no_names_is_never_taken_for_an_old_one(load, winners, unlike):
    load(batch("abab"), "monday.csv")
    with pytest.raises(StoreError, match=r"line 2: . of its votes look like votes of import:monday"):
        load(batch(winners), "tuesday.csv")
    assert [load(batch(winners), "tuesday.csv", overlap="different").added for _ in "12"] == [len(winners), 0]
    assert load(batch(winners), "edited.csv", overlap="same").added == unlike


def test_a_worker_is_exported_as_a_pseudonym_and_erased_by_their_id(load):
    load(CLEAN)
    for form in ("full", "csv", "votes"):
        exported = CliRunner().invoke(main, ["feedback", "export", "--format", form]).stdout
        assert "rater-" in exported and "W1" not in exported
    erased = CliRunner().invoke(main, ["feedback", "erase", "w1", "--yes", "--json"]).stdout
    assert json.loads(erased)["labels"] == {"import:votes": 3} and len(stored()) == 1


def test_the_app_saves_while_a_file_is_read_and_sees_none_of_it_until_the_end(load, monkeypatch):
    monkeypatch.setattr("feedback_db.connection.BUSY_TIMEOUT_MILLISECONDS", 0)
    seen = []

    def rater_acts():
        store = open_store()
        ann = store.sign_in("ann")
        store.add_message(ann, store.start_comparison(ann, "pick", "x", "y"), "Hello")
        seen.append(store.sources())

    with ThreadPoolExecutor(1) as app:
        load(CLEAN, objection=lambda entry: app.submit(rater_acts).result())
    assert seen == [[]] * 4
    assert [len(each.labels) for each in stored()] == [1] * 4 + [0] * 4


def test_an_import_gives_up_whole_before_the_app_would(load, monkeypatch):
    monkeypatch.setattr("feedback_db.staging.LOCK_SECONDS", 0)
    with pytest.raises(StoreError, match="keep the app from saving"):
        load(CLEAN + "Alpha,Café,left,W3\n" * 400)
    assert stored() == []


def test_ctrl_c_during_the_final_copy_is_an_interruption_and_stores_nothing(load, monkeypatch):
    clock = Mock(side_effect=[0, KeyboardInterrupt, 0])  # the second call is SQLite's progress handler
    monkeypatch.setattr("feedback_db.staging.time", Mock(monotonic=clock))
    with pytest.raises(KeyboardInterrupt):
        load(CLEAN + "Alpha,Café,left,W3\n" * 400)
    assert stored() == []


def test_two_imports_of_one_file_at_once_add_it_once(load):
    def overtake(entry):
        if entry.rater == "W2":
            other.submit(load, CLEAN, "copy.csv").result()

    with ThreadPoolExecutor(1) as other, pytest.raises(StoreError, match="Import it again"):
        load(CLEAN, objection=overtake)
    assert len(stored()) == 4
