import json
from concurrent.futures import ThreadPoolExecutor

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
    ],
    ids=["clean", "windows", "semicolons", "tabs", "title", "spellings", "joined", "remarks"],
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
    ],
)
def test_a_bad_file_names_the_line_and_imports_nothing(load, content, cause):
    with pytest.raises(StoreError, match=cause):
        load(content)
    assert stored() == []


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


def test_two_imports_of_one_file_at_once_add_it_once(load):
    def overtake(entry):
        if entry.rater == "W2":
            other.submit(load, CLEAN, "copy.csv").result()

    with ThreadPoolExecutor(1) as other, pytest.raises(StoreError, match="Import it again"):
        load(CLEAN, objection=overtake)
    assert len(stored()) == 4
