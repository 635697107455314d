import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedback_db import HUMAN, SIMULATOR, Author, Store, StoreError
from feedback_db.schema import VERSION, migrations
from luster.feedback import conversation_of
from luster.types import Act, Booking, Conversation, DatabaseResult, Turn


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "feedback.db")


@pytest.fixture
def ann(store):
    return store.sign_in("ann's secret")


def ask(store, author, chat, text, thread="shared", **responses):
    [message] = store.add_message(author, chat, text, [thread])
    for side, response in responses.items():
        store.add_reply(author, message, side, {"response": response})
    return message


def said(answer):
    return [utterance.content for utterance in answer.context.utterances] + [answer.reply.response]


def test_a_restart_brings_back_the_chat_with_its_ledger_and_ratings(store, ann):
    venue = {"domain": "hotel", "id": "3", "name": "acorn"}
    booking = Booking("hotel", venue, {"book day": "monday"}, "AB12CD34")
    turn = Turn(
        database=DatabaseResult(1, venue, "available", booking=booking),
        actions=(Act("book", "hotel"),),
        response="Booked.",
        offered=venue,
        booking=booking,
        checkpoint="base@1f",
    )
    chat = store.start_comparison(ann, "pick", "base", "other", goal={"seed": 7}, seed=7)
    first = ask(store, ann, chat, "Book it", a="No.")
    store.add_reply(ann, first, "b", turn.to_json())
    store.prefer_reply(ann, first, "b")
    store.rate_reply(ann, first, "b", 5)
    store.comment(ann, chat, "5")
    unanswered = ask(store, ann, chat, "Thanks")

    again = Store(store.connections.path)
    [restored] = again.recent_comparisons(again.sign_in("ann's secret"))
    assert restored.goal == {"seed": 7}
    assert (restored.value("rating", first, "b"), restored.value("comment")) == (5, "5")
    assert Turn.from_json(restored.messages[0].replies["b"].turn) == turn
    expected = Conversation(seed=7).with_user("Book it").with_turn(turn).with_user("Thanks")
    assert conversation_of(restored.contexts()[unanswered]) == expected


def test_nobody_reads_or_changes_another_raters_chat(store, ann):
    chat = store.start_comparison(ann, "pick", "x", "y")
    message = ask(store, ann, chat, "hi", a="1", b="2")
    before, bob = store.comparison(ann, chat), store.sign_in("bob's secret")
    assert store.recent_comparisons(bob) == []
    for attempt in (
        lambda: store.comparison(bob, chat),
        lambda: store.add_message(bob, chat, "mine"),
        lambda: store.prefer_reply(bob, message, "a"),
        lambda: store.rate_reply(bob, message, "a", 1),
        lambda: store.rate_dialogue(bob, chat, None, 1),
        lambda: store.comment(bob, chat, "mine"),
    ):
        with pytest.raises(StoreError, match="no such conversation"):
            attempt()
    assert store.comparison(ann, chat) == before


def test_the_token_is_not_in_the_files(store, ann):
    assert all(b"ann's secret" not in file.read_bytes() for file in store.connections.path.parent.iterdir())


def test_identical_replies_continue_and_take_no_vote(store, ann):
    chat = store.start_comparison(ann, "pick", "x", "y")
    message = ask(store, ann, chat, "hi", b="Hello.", a="Hello.")
    assert store.comparison(ann, chat).messages[0].continued == "a"
    with pytest.raises(StoreError, match="identical"):
        store.prefer_reply(ann, message, "a")


def test_history_waits_for_a_choice_and_then_stays_as_it_was(store, ann):
    chat = store.start_comparison(ann, "pick", "x", "y")
    first = ask(store, ann, chat, "one", a="A1", b="B1")
    with pytest.raises(StoreError, match="Choose"):
        store.add_message(ann, chat, "too soon")
    store.prefer_reply(ann, first, "tie", otherwise="b")
    ask(store, ann, chat, "never answered")
    second = ask(store, ann, chat, "two", a="A2", b="B2")
    store.prefer_reply(ann, second, "both_bad")
    store.prefer_reply(ann, first, "a")
    later, changed = store.snapshot().preferences
    assert (changed.choice, later.choice) == ("a", "both_bad")
    assert said(later.b[0]) == ["one", "B1", "two", "B2"]


def test_two_chats_keep_apart_and_a_dialogue_label_covers_what_was_there(store, ann):
    chat = store.start_comparison(ann, "two_chats", "x", "y")
    for side, message in zip("ab", store.add_message(ann, chat, "both", ("a", "b")), strict=True):
        store.add_reply(ann, message, side, {"response": f"{side}1"})
    ask(store, ann, chat, "only b", "b", b="b2")
    store.rate_dialogue(ann, chat, "b", 2)
    store.prefer_overall(ann, chat, "a")
    ask(store, ann, chat, "after the labels", "b", b="b3")
    [rating], [preference] = store.snapshot().ratings, store.snapshot().preferences
    assert [said(answer) for answer in rating.answers] == [["both", "b1"], ["both", "b1", "only b", "b2"]]
    assert rating.whole_dialogue and preference.b == rating.answers
    assert [said(answer) for answer in preference.a] == [["both", "a1"]]


def test_a_changed_rating_gets_a_new_id(store, ann):
    message = ask(store, ann, store.start_comparison(ann, "pick", "x", "y"), "hi", a="1")
    store.rate_reply(ann, message, "a", 2)
    [old] = store.snapshot().ratings
    store.rate_reply(ann, message, "a", 4)
    [new] = store.snapshot().ratings
    assert new.score == 4 and new.id != old.id


def test_a_label_given_again_is_the_same_label(store, ann):
    message = ask(store, ann, store.start_comparison(ann, "pick", "x", "y"), "hi", a="1")
    store.rate_reply(ann, message, "a", 2)
    before = store.snapshot()
    store.rate_reply(ann, message, "a", 2)
    assert store.snapshot() == before


def test_simulated_labels_are_never_a_persons(store, ann):
    chat = store.start_comparison(ann, "pick", "x", "y")
    message = ask(store, ann, chat, "hi", a="1")
    store.rate_reply(ann, message, "a", 5, by=Author(SIMULATOR))
    assert (
        store.snapshot().ratings == [] and store.comparison(ann, chat).value("rating", message, "a") is None
    )
    store.rate_reply(ann, message, "a", 1)
    assert [rating.score for rating in store.snapshot([HUMAN]).ratings] == [1]
    assert [rating.score for rating in store.snapshot([SIMULATOR]).ratings] == [5]
    assert [count[:2] for count in store.label_counts()] == [(HUMAN, 1), (SIMULATOR, 1)]
    with pytest.raises(StoreError, match="needs a rater"):
        store.start_comparison(Author(HUMAN), "pick", "x", "y")


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda s, a, chat, m: s.rate_reply(a, m, "a", 6), "from 1 to 5"),
        (lambda s, a, chat, m: s.rate_reply(a, m, "a", True), "from 1 to 5"),
        (lambda s, a, chat, m: s.rate_reply(a, m, "b", 3), "no such reply"),
        (lambda s, a, chat, m: s.prefer_reply(a, m, "a"), "both systems"),
        (lambda s, a, chat, m: s.add_reply(a, m, "a", {"response": "again"}), "already"),
        (lambda s, a, chat, m: s.add_message(a, chat, "hi", ["shared", "a"]), "no thread"),
        (lambda s, a, chat, m: s.add_message(a, chat, " "), "empty"),
        (lambda s, a, chat, m: s.add_message(a, chat, "\ud83d"), "half of a character"),
        (lambda s, a, chat, m: s.comment(a, chat, "x" * 2001), "limit is 2,000"),
    ],
)
def test_a_refused_change_names_its_cause_and_leaves_nothing(store, ann, attempt, cause):
    chat = store.start_comparison(ann, "pick", "x", "y")
    message = ask(store, ann, chat, "hi", a="1")
    before = store.comparison(ann, chat)
    with pytest.raises(StoreError, match=cause):
        attempt(store, ann, chat, message)
    assert store.comparison(ann, chat) == before


def test_many_threads_open_a_new_file_and_lose_no_label(tmp_path):
    def rate(number):
        store = Store(tmp_path / "feedback.db")
        author = store.sign_in(f"browser {number % 4}")
        chat = store.start_comparison(author, "single", "x", "")
        for turn in range(10):
            store.rate_reply(author, ask(store, author, chat, f"turn {turn}", a="ok"), "a", 3)
        return author

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(rate, range(8)))) == 4
    assert len(Store(tmp_path / "feedback.db").snapshot().ratings) == 80


def test_a_full_disk_is_an_error_and_the_store_works_afterwards(store, ann):
    chat = store.start_comparison(ann, "pick", "x", "y")
    with store.connections.reading() as db:
        db.execute("PRAGMA max_page_count = 1")  # SQLite takes this as "no larger than now"
    with pytest.raises(StoreError, match="disk is full"):
        store.add_message(ann, chat, "x" * 100_000)
    store.add_message(ann, chat, "short")
    assert [message.text for message in store.comparison(ann, chat).messages] == ["short"]


def test_the_file_is_wal_with_foreign_keys_and_at_this_version(store):
    with store.connections.reading() as db:
        assert (db.journal_mode, db.execute("PRAGMA foreign_keys").fetchone()) == ("wal", (1,))
        assert len(migrations.applied(db)) == VERSION


def test_a_damaged_or_newer_file_is_refused(store, tmp_path):
    (tmp_path / "junk.db").write_text("not a database " * 100)
    with pytest.raises(StoreError, match=r"junk\.db: file is not a database"):
        Store(tmp_path / "junk.db")
    with sqlite3.connect(store.connections.path) as connection:
        connection.execute("INSERT INTO _sqlite_migrations VALUES (9, 'feedback', 'later', '')")
    with pytest.raises(StoreError, match="newer version"):
        Store(store.connections.path)


@settings(max_examples=25)
@given(
    text=st.text(min_size=1).filter(str.strip),
    changes=st.lists(st.tuples(st.sampled_from("ab"), st.none() | st.integers(1, 5)), max_size=8),
)
def test_any_text_is_kept_as_typed_and_the_last_rating_stands(text, changes):
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "feedback.db"))
        author = store.sign_in(text)
        message = ask(
            store, author, store.start_comparison(author, "pick", "x", "y"), text, a=text, b="other"
        )
        for side, score in changes:
            store.rate_reply(author, message, side, score)
        ratings = store.snapshot().ratings
        assert {r.answers[0].reply.side: r.score for r in ratings} == {
            s: v for s, v in dict(changes).items() if v
        }
        assert sum(count.reply_ratings for count in store.label_counts()) == len(ratings)
        assert all(said(r.answers[0]) in ([text, text], [text, "other"]) for r in ratings)
