"""The tables. A released migration is never edited: a change is a new function below the others."""

from sqlite_utils import Database, Migrations

VERSION = 1  # the number of migrations
migrations = Migrations("feedback")


@migrations()
def version_1(db: Database) -> None:
    # One statement at a time, because `executescript` would commit the migration's transaction.
    for statement in _VERSION_1.split(";"):
        db.execute(statement)


_VERSION_1 = """
CREATE TABLE raters (
    pseudonym TEXT PRIMARY KEY,
    token_hash TEXT UNIQUE
);
CREATE TABLE comparisons (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    mode TEXT NOT NULL,
    system_a TEXT NOT NULL,
    system_b TEXT NOT NULL,
    source TEXT NOT NULL,
    rater TEXT REFERENCES raters ON DELETE CASCADE,
    goal TEXT,
    seed INTEGER NOT NULL,
    settings TEXT NOT NULL,
    opening TEXT NOT NULL,
    created_at TEXT NOT NULL,
    changed_at TEXT NOT NULL
);
CREATE INDEX comparisons_by_rater ON comparisons (rater, id);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    comparison_id INTEGER NOT NULL REFERENCES comparisons ON DELETE CASCADE,
    thread TEXT NOT NULL CHECK (thread IN ('shared', 'a', 'b')),
    text TEXT NOT NULL,
    note TEXT NOT NULL,
    continued TEXT CHECK (continued IN ('a', 'b')),
    created_at TEXT NOT NULL
);
CREATE INDEX messages_by_comparison ON messages (comparison_id);
CREATE TABLE replies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    message_id INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    side TEXT NOT NULL CHECK (side IN ('a', 'b')),
    checkpoint TEXT NOT NULL,
    response TEXT NOT NULL,
    turn TEXT NOT NULL,
    created_at TEXT NOT NULL,
    UNIQUE (message_id, side)
);
CREATE INDEX replies_by_checkpoint ON replies (checkpoint);
CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    comparison_id INTEGER NOT NULL REFERENCES comparisons ON DELETE CASCADE,
    kind TEXT NOT NULL,
    message_id INTEGER REFERENCES messages ON DELETE CASCADE,
    side TEXT CHECK (side IN ('a', 'b')),
    value NOT NULL,
    source TEXT NOT NULL,
    rater TEXT REFERENCES raters ON DELETE CASCADE,
    ordinal INTEGER NOT NULL,
    extent INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    CHECK (source != 'human' OR rater IS NOT NULL),
    CHECK (kind != 'rating' OR value IN (1, 2, 3, 4, 5)),
    CHECK (kind != 'preference' OR value IN ('a', 'b', 'tie', 'both_bad'))
);
CREATE UNIQUE INDEX one_label_each ON labels (
    comparison_id, kind, ifnull(message_id, 0), ifnull(side, ''), source, ifnull(rater, ''), ordinal
);
CREATE INDEX labels_by_source ON labels (source, comparison_id);
CREATE INDEX labels_by_message ON labels (message_id);
CREATE INDEX labels_by_rater ON labels (rater)
"""
