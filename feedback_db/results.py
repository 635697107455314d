"""The labels that count, with what they are about, as data frames for analysis."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from sqlite_utils import Database

from feedback_db.selection import selecting, study_names
from feedback_db.store import Store

_LABELS = {name: name for name in ("kind", "side", "value", "rater", "study")} | {
    "conversation": "comparison_id",
    "message": "ifnull(message_id, 0)",
}
_CONVERSATIONS = {name: name for name in ("id", "key", "mode", "system_a", "system_b", "rater", "study")} | {
    "simulated": "source = 'simulator' OR json_extract(settings, '$.simulator') IS NOT NULL",
    "item": "json_extract(settings, '$.item')",
    "goal": "json_extract(goal, '$.id')",
    "goal_set": "json_extract(goal, '$.set')",
}
_MESSAGES = {
    "id": "id",
    "conversation": "comparison_id",
    "thread": "thread",
    "continued": "continued",
    "felt": "json_extract(note, '$.emotion')",
    "outcome": "json_extract(note, '$.outcome')",
    "identical": "SELECT count(*) = 2 AND min(response) = max(response) "
    "FROM replies WHERE message_id = messages.id",
}
_REPLIES = {name: name for name in ("id", "side", "checkpoint", "emotion")} | {
    "message": "message_id",
    "length": "length(response)",
    "passed": "SELECT passed FROM verdicts WHERE reply_id = replies.id",
}


class Frames(NamedTuple):
    labels: pd.DataFrame  # `message` is 0 for a label on a whole dialogue
    conversations: pd.DataFrame  # those that are labelled; this and the next two are in the order of `id`
    messages: pd.DataFrame  # `felt` and `outcome` are a simulated user's
    replies: pd.DataFrame  # `passed` is missing until the referee has been asked
    left_out: int  # labels of void comparisons and excluded raters


class Learnt(NamedTuple):
    """Who gave some labels or held the conversations that they are on, and the goals of those."""

    raters: set[str]
    goals: set[str]


def read_frames(store: Store, selection: Sequence[str], studies: Sequence[str]) -> Frames:
    with store.connections.reading() as db:
        condition, parameters = selecting(db, selection, studies)
        labels = _frame(db, _LABELS, f"counted_labels WHERE {condition}", parameters)
        [stored] = db.execute(f"SELECT count(*) FROM labels WHERE {condition}", parameters).fetchone()
        conversations = _related(db, _CONVERSATIONS, "comparisons", "id", labels["conversation"])
        messages = _related(db, _MESSAGES, "messages", "comparison_id", conversations["id"])
        replies = _related(db, _REPLIES, "replies", "message_id", messages["id"])
    return Frames(
        labels.astype({"conversation": int, "message": int}),
        conversations,
        messages,
        replies,
        stored - len(labels),
    )


def studies(store: Store) -> list[str]:
    with store.connections.reading() as db:
        return study_names(db)


def sources_in(store: Store, studies: Sequence[str]) -> dict[str, bool]:
    """Each source with labels in these studies, or anywhere, and whether it voted between named systems."""
    with store.connections.reading() as db:
        condition, parameters = selecting(db, (), studies)
        any_label = f"SELECT 1 FROM counted_labels WHERE {condition} AND source = ?"
        vote = f"{any_label} AND kind = 'preference' AND system_a != ''"
        return {
            source: bool(db.execute(f"{vote} LIMIT 1", [*parameters, source]).fetchone())
            for source in store.sources()
            if db.execute(f"{any_label} LIMIT 1", [*parameters, source]).fetchone()
        }


def learnt_from(store: Store, id_ranges: Iterable[Sequence[int]]) -> Learnt:
    """`id_ranges` are runs of label ids, as [first, last]."""
    with store.connections.reading() as db:
        rows = db.execute(
            """SELECT DISTINCT labels.rater, comparisons.rater, json_extract(goal, '$.id')
            FROM json_each(?) AS run
            CROSS JOIN labels
                ON labels.id BETWEEN json_extract(run.value, '$[0]') AND json_extract(run.value, '$[1]')
            JOIN comparisons ON comparisons.id = comparison_id""",
            [json.dumps(list(id_ranges))],
        ).fetchall()
    return Learnt({rater for row in rows for rater in row[:2] if rater}, {row[2] for row in rows if row[2]})


def save_verdicts(store: Store, verdicts: Mapping[int, int]) -> None:
    """By each chat's last reply. One that has been erased meanwhile is passed over."""
    with store.connections.writing() as db:
        sql = "REPLACE INTO verdicts SELECT id, ? FROM replies WHERE id = ?"
        db.conn.executemany(sql, [(passed, reply_id) for reply_id, passed in verdicts.items()])


def _related(db: Database, columns: dict[str, str], table: str, key: str, ids: pd.Series) -> pd.DataFrame:
    rows = f"{table} WHERE {key} IN (SELECT value FROM json_each(?))"
    frame = _frame(db, columns, rows, [json.dumps(ids.unique().tolist())])
    whole = [name for name in ("id", "conversation", "message") if name in columns]
    return frame.astype(dict.fromkeys(whole, int)).sort_values("id", ignore_index=True)


def _frame(db: Database, columns: dict[str, str], rows: str, parameters: Sequence[str]) -> pd.DataFrame:
    # As one row of arrays: fetching each row apart would wait its turn with the app's other threads.
    arrays = ", ".join(f"json_group_array(({sql}))" for sql in columns.values())
    found = db.execute(f"SELECT {arrays} FROM {rows}", parameters).fetchone()
    values = (pd.Series(json.loads(array), dtype=object) for array in found)
    return pd.DataFrame(dict(zip(columns, values, strict=True)))
