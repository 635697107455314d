"""Records to rows and back. The caller holds the transaction."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from feedback_db.records import Comparison, Json, Label, Reply, Side, UserMessage, Utterance

if TYPE_CHECKING:
    from sqlite_utils import Database


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def insert(db: Database, table: str, **row: Any) -> int:
    # `Table.insert` inspects the schema on every call, which is most of the time of a large import.
    sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    row_id = db.execute(sql, list(row.values())).lastrowid
    assert row_id is not None
    return row_id


def insert_comparison(db: Database, **row: Any) -> int:
    row |= {name: json.dumps(row[name]) for name in ("goal", "settings", "opening")}
    return insert(db, "comparisons", **row)


def insert_message(db: Database, *, note: Json, **row: Any) -> int:
    return insert(db, "messages", note=json.dumps(note), **row)


def insert_reply(db: Database, message_id: int, side: Side, turn: Json, created_at: str) -> int:
    return insert(
        db,
        "replies",
        message_id=message_id,
        side=side,
        checkpoint=turn.get("checkpoint", ""),
        emotion=turn.get("emotion"),
        response=turn["response"],
        turn=json.dumps(turn),
        created_at=created_at,
    )


def read_comparisons(db: Database, where: str, parameters: Sequence[Any] = ()) -> Iterator[Comparison]:
    """Whole comparisons, one at a time. `where` is SQL, and may end in ORDER BY and LIMIT."""
    for row in db.query(f"SELECT * FROM comparisons WHERE {where}", parameters):
        row |= {name: json.loads(row[name]) for name in ("goal", "settings")}
        row["opening"] = tuple(Utterance(*utterance) for utterance in json.loads(row["opening"]))
        yield Comparison(
            **row,
            messages=_read_messages(db, row["id"]),
            labels=_read_labels(db, row["id"]),
        )


def _read_messages(db: Database, comparison_id: int) -> list[UserMessage]:
    rows = db.execute(
        """SELECT id, thread, text, note, continued, created_at
        FROM messages WHERE comparison_id = ? ORDER BY id""",
        [comparison_id],
    )
    messages = {
        message_id: UserMessage(message_id, thread, text, json.loads(note), continued, created_at)
        for message_id, thread, text, note, continued, created_at in rows
    }
    rows = db.execute(
        """SELECT message_id, replies.id, side, response, turn, replies.created_at
        FROM messages JOIN replies ON message_id = messages.id WHERE comparison_id = ? ORDER BY side""",
        [comparison_id],
    )
    for message_id, reply_id, side, response, turn, created_at in rows:
        messages[message_id].replies[side] = Reply(reply_id, side, response, turn, created_at)
    return list(messages.values())


def _read_labels(db: Database, comparison_id: int) -> list[Label]:
    rows = db.execute(
        """SELECT id, kind, message_id, side, value, source, rater, ordinal, extent, created_at, study
        FROM labels WHERE comparison_id = ? ORDER BY id""",
        [comparison_id],
    )
    return [Label(*row) for row in rows]
