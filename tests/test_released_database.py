"""A database that a released version wrote must open, and mean the same, in every later one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from feedback_db import Store
from feedback_db.importing import import_file
from feedback_db.jobs import Jobs
from feedback_db.judge_cache import cached_answers
from feedback_db.studies import Studies
from luster.arena.arena import Arena
from luster.arena.loading import Loader
from luster.feedback import conversation_of, open_store
from luster.results.evidence import Evidence, Scope
from luster.results.report import Report
from luster.study import design
from luster.study.enrolling import Visitor
from luster.study.progress import approvals
from luster.study.rating import Rating
from luster.types import Act, Turn
from luster.world.goals import Goal

# What was imported into it.
FILES = {
    "votes.csv": "left,right,winner,worker,item\nx,y,left,W1,q1\n",
    "pairs.jsonl": '{"prompt": "Hi", "chosen": "Hello!", "rejected": "What?"}\n',
    "uss.txt": "USER\tHi\t\t\nSYSTEM\tHello!\t\t\nUSER\tBye\t\t4,5\nUSER\tOVERALL\t\t3\n",
}


@pytest.fixture
def store(fresh_home):
    with closing(sqlite3.connect(fresh_home / "feedback.db")) as connection:
        connection.executescript(
            Path(__file__).with_name("released").joinpath("format-1.sql").read_text("utf-8")
        )
    return open_store()


def test_it_gets_the_schema_of_a_new_database(store, tmp_path):
    """This fails if a released migration is edited."""

    def schema(opened):
        with opened.connections.reading() as db:
            return set(db.execute("SELECT name, sql FROM sqlite_master"))

    assert schema(store) == schema(Store(tmp_path / "new.db"))


def test_its_labels_jobs_and_results_read_as_they_did(store):
    snapshot = store.snapshot()
    assert [(each.source, each.score) for each in snapshot.ratings] == [
        *(("human", score) for score in (2, 5)),
        *(("import:uss", score) for score in (4, 5, 3)),
    ]
    assert [each.choice for each in snapshot.preferences] == ["b", "tie", "a"]
    [correction] = snapshot.corrections
    context, reply = correction.answer
    assert correction.value == {"hotel": {"area": "north"}}
    assert conversation_of(context).messages == (("user", "hello"),)
    assert Turn.from_json(reply.turn).actions == (Act("request", "hotel", "area"),)
    chat = Studies(store).comparison(1)
    assert (chat.value("comment"), Goal.from_json(chat.goal).id) == ("Café", "evaluation-0-11")
    report = Report(Evidence(store, Scope()))
    assert report.summary == "2 votes among 12 labels from human, by 2 raters."
    assert [mean.value for mean in report.outcomes["Refereed success"].values()] == [0, 0]
    assert Jobs(store).curves(Jobs(store).find("tuned")) == {"reward": [(1, 0.5)]}
    assert cached_answers(store, ["f00d"]) == {"f00d": [4, "Fine."]}


def test_its_studies_go_on_and_its_imports_are_known_again(store, tmp_path):
    decisions = [row[:2] for row in approvals(store, design.find(store, "pilot"))]
    assert decisions == [("ada", "approve"), ("bob", "flagged")]
    rating, study, di = (
        Rating(Arena(store, Loader()).chats),
        design.find(store, "notes"),
        Visitor("", "AAAA-BBBB"),
    )
    rating.answer(study, di, 0, {"preference": "tie"})
    assert rating.screen(study, di).stage == "correct"
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
        assert import_file(store, tmp_path / name).already_there == 1
