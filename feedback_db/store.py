"""The store: every chat and label goes in and comes out through it."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from feedback_db import rules
from feedback_db.connection import Connections
from feedback_db.records import (
    HUMAN,
    Author,
    Choice,
    Comparison,
    Json,
    LabelKind,
    Mode,
    Side,
    StoreError,
    Thread,
    UserMessage,
)
from feedback_db.rows import insert, insert_comparison, insert_message, insert_reply, now, read_comparisons
from feedback_db.selection import DEFAULT_SELECTION, is_selected, selecting
from feedback_db.snapshot import Snapshot

if TYPE_CHECKING:
    from sqlite_utils import Database


def hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def new_pseudonym() -> str:
    return f"rater-{secrets.token_hex(8)}"


class LabelCount(NamedTuple):
    source: str
    reply_ratings: int
    dialogue_ratings: int
    reply_preferences: int
    dialogue_preferences: int
    comments: int


class Store:
    """Safe to share between threads. When a method returns, what it wrote is on disk.

    An author reads and changes only their own comparisons: another's id is refused like an unknown one.
    """

    def __init__(self, path: Path) -> None:
        self.connections = Connections(path)

    def sign_in(self, token: str) -> Author:
        """The person whose browser holds this secret. Only its hash is kept."""
        if not token:
            raise StoreError("The rater's token is empty.")
        token_hash = hashed(token)
        lookup = "SELECT pseudonym FROM raters WHERE token_hash = ?"
        with self.connections.reading() as db:
            row = db.execute(lookup, [token_hash]).fetchone()
        if not row:
            with self.connections.writing() as db:
                db.execute(
                    "INSERT INTO raters (pseudonym, token_hash) VALUES (?, ?) "
                    "ON CONFLICT (token_hash) DO NOTHING",
                    [new_pseudonym(), token_hash],
                )
                row = db.execute(lookup, [token_hash]).fetchone()
        return Author(HUMAN, row[0])

    def start_comparison(
        self,
        author: Author,
        mode: Mode,
        system_a: str,
        system_b: str,
        *,
        goal: Json | None = None,
        seed: int = 0,
        settings: Json | None = None,
        study: str | None = None,
    ) -> int:
        rules.require_author(author)
        with self.connections.writing() as db:
            return insert_comparison(
                db,
                key=secrets.token_hex(16),
                mode=mode,
                system_a=system_a,
                system_b=system_b,
                **author._asdict(),
                goal=goal,
                seed=seed,
                settings=settings or {},
                opening=(),
                created_at=now(),
                changed_at=now(),
                study=study,
            )

    def comparison(self, author: Author, comparison_id: int) -> Comparison:
        with self.connections.reading() as db:
            found = list(
                read_comparisons(db, "source = ? AND rater IS ? AND id = ?", [*author, comparison_id])
            )
        if not found:
            raise StoreError("There is no such conversation.")
        return found[0]

    def recent_comparisons(self, author: Author, limit: int = 1) -> list[Comparison]:
        """Newest first."""
        where = "source = ? AND rater IS ? ORDER BY id DESC LIMIT ?"
        with self.connections.reading() as db:
            return list(read_comparisons(db, where, [*author, limit]))

    def add_message(
        self,
        author: Author,
        comparison_id: int,
        text: str,
        threads: Sequence[Thread] = ("shared",),
        note: Json | None = None,
    ) -> list[int]:
        """Save a user message in each of the threads, and give its id in each."""
        with self._changing(author, comparison_id) as (db, comparison):
            rules.require_text(text)
            rules.require_room(len(comparison.messages) + len(threads))
            for thread in threads:
                rules.require_thread(comparison.mode, thread)
                if any(len(sent.replies) == 2 and not sent.continued for sent in comparison.thread(thread)):
                    raise StoreError("Choose one of the two replies first.")
            return [
                insert_message(
                    db,
                    comparison_id=comparison_id,
                    note=note or {},
                    thread=thread,
                    text=text,
                    created_at=now(),
                )
                for thread in threads
            ]

    def add_reply(self, author: Author, message_id: int, side: Side, turn: Json) -> int:
        """Save a finished Turn. It continues the conversation at once unless there is a choice to make."""
        with self._changing_message(author, message_id) as (db, comparison, message):
            rules.require_side(comparison.mode, message.thread, side)
            if side in message.replies:
                raise StoreError("That message already has its reply.")
            if message is not comparison.thread(message.thread)[-1]:
                raise StoreError("The conversation has moved on from that message.")
            reply_id = insert_reply(db, message_id, side, turn, now())
            if comparison.mode != "pick":
                self.continue_with(author, message_id, side)
            elif any(other.response == turn["response"] for other in message.replies.values()):
                self.continue_with(author, message_id, "a")
            return reply_id

    def continue_with(self, author: Author, message_id: int, side: Side) -> None:
        """Go on with that reply, with no vote. Once a later message is sent, history does not change."""
        with self._changing_message(author, message_id) as (db, comparison, message):
            if side not in message.replies:
                raise StoreError("There is no such reply to continue with.")
            if message is comparison.thread(message.thread)[-1]:
                db.execute("UPDATE messages SET continued = ? WHERE id = ?", [side, message_id])

    def prefer_reply(self, author: Author, message_id: int, choice: Choice, otherwise: Side = "a") -> None:
        """Vote, and continue with the winner, or with `otherwise` if the vote names none."""
        with self._changing_message(author, message_id) as (db, comparison, message):
            set_label(db, comparison, "preference", message, None, choice)
            self.continue_with(author, message_id, choice if choice in ("a", "b") else otherwise)

    def rate_reply(
        self, author: Author, message_id: int, side: Side, score: int | None, by: Author | None = None
    ) -> None:
        """Here and below, a new value replaces the old one, and None withdraws it.

        `by` is for a rating that is not the author's own, such as a simulated user's in their chat.
        """
        with self._changing_message(author, message_id) as (db, comparison, message):
            set_label(db, comparison, "rating", message, side, score, by)

    def rate_dialogue(self, author: Author, comparison_id: int, side: Side | None, score: int | None) -> None:
        """`side` names one of two chats, and is None in the other modes."""
        with self._changing(author, comparison_id) as (db, comparison):
            set_label(db, comparison, "rating", None, side, score)

    def prefer_overall(self, author: Author, comparison_id: int, choice: Choice | None) -> None:
        with self._changing(author, comparison_id) as (db, comparison):
            set_label(db, comparison, "preference", None, None, choice)

    def comment(self, author: Author, comparison_id: int, text: str) -> None:
        with self._changing(author, comparison_id) as (db, comparison):
            set_label(db, comparison, "comment", None, None, text.strip() or None)

    def label_counts(self) -> list[LabelCount]:
        """All that is stored, void and excluded too. Triggers keep the counts, so a page can ask often."""
        with self.connections.reading() as db:
            rows = db.execute(
                """SELECT source,
                    sum(count * (kind = 'rating' AND on_reply)),
                    sum(count * (kind = 'rating' AND NOT on_reply)),
                    sum(count * (kind = 'preference' AND on_reply)),
                    sum(count * (kind = 'preference' AND NOT on_reply)),
                    sum(count * (kind = 'comment'))
                FROM label_counts WHERE count GROUP BY source ORDER BY source"""
            )
            return [LabelCount(*row) for row in rows]

    def sources(self, selection: Sequence[str] = ()) -> list[str]:
        """The sources that have labels and are selected."""
        return [count.source for count in self.label_counts() if is_selected(count.source, selection)]

    def snapshot(self, selection: Sequence[str] = DEFAULT_SELECTION, studies: Sequence[str] = ()) -> Snapshot:
        """The selected ratings, preferences and corrections that count, at one moment."""
        snapshot = Snapshot()
        with self.connections.reading() as db:
            condition, parameters = selecting(db, selection, studies)
            chosen = f"FROM counted_labels WHERE {condition}"
            ids = {row[0] for row in db.execute(f"SELECT id {chosen}", parameters)}
            where = f"id IN (SELECT comparison_id {chosen}) ORDER BY id"
            for comparison in read_comparisons(db, where, parameters):
                snapshot.add(comparison, [label for label in comparison.labels if label.id in ids])
        return snapshot

    @contextmanager
    def _changing(self, author: Author, comparison_id: int) -> Iterator[tuple[Database, Comparison]]:
        with self.connections.writing() as db:
            yield db, self.comparison(author, comparison_id)
            db.execute("UPDATE comparisons SET changed_at = ? WHERE id = ?", [now(), comparison_id])

    @contextmanager
    def _changing_message(
        self, author: Author, message_id: int
    ) -> Iterator[tuple[Database, Comparison, UserMessage]]:
        with self.connections.writing() as db:
            row = db.execute("SELECT comparison_id FROM messages WHERE id = ?", [message_id]).fetchone()
            if not row:
                raise StoreError("There is no such conversation.")
            with self._changing(author, row[0]) as (db, comparison):
                yield db, comparison, next(sent for sent in comparison.messages if sent.id == message_id)


def set_label(
    db: Database,
    comparison: Comparison,
    kind: LabelKind,
    message: UserMessage | None,
    side: Side | None,
    value: int | str | None,
    by: Author | None = None,
    study: str | None = None,
) -> None:
    """Giving the same label again changes nothing, so a client that heard no answer can safely retry."""
    by = by or Author(comparison.source, comparison.rater)
    rules.require_author(by)
    subject = {
        "comparison_id": comparison.id,
        "kind": kind,
        "message_id": message.id if message else None,
        "side": side,
        **by._asdict(),
        "ordinal": 0,
        "study": study or comparison.study,
    }
    same_subject = " AND ".join(f"{name} IS :{name}" for name in subject)
    extent = len(comparison.messages)
    if value is not None:
        rules.require_label(comparison, kind, message, side, value)
        old = db.execute(f"SELECT value, extent FROM labels WHERE {same_subject}", subject).fetchone()
        if old and old[0] == value and (message or old[1] == extent):
            return
    db.execute(f"DELETE FROM labels WHERE {same_subject}", subject)
    if value is not None:
        insert(db, "labels", **subject, value=value, extent=extent, created_at=now())
