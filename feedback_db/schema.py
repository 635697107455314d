"""The tables. A released migration is never edited: a change is a new function below the others."""

import re

from sqlite_utils import Database, Migrations

VERSION = 1  # the number of migrations
migrations = Migrations("feedback")


@migrations()
def version_1(db: Database) -> None:
    # One statement at a time, because `executescript` would commit the migration's transaction.
    for statement in re.split(r";\n(?=CREATE)", _VERSION_1):
        db.execute(statement)


_VERSION_1 = """
CREATE TABLE raters (
    pseudonym TEXT PRIMARY KEY,
    token_hash TEXT UNIQUE,
    participant TEXT COLLATE NOCASE UNIQUE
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
    changed_at TEXT NOT NULL,
    study TEXT,
    void TEXT
);
CREATE INDEX comparisons_by_study ON comparisons (study, id);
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
    emotion TEXT,
    response TEXT NOT NULL,
    turn TEXT NOT NULL,
    created_at TEXT NOT NULL,
    UNIQUE (message_id, side)
);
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
    study TEXT,
    CHECK (source != 'human' OR rater IS NOT NULL),
    CHECK (kind != 'rating' OR value IN (1, 2, 3, 4, 5)),
    CHECK (kind != 'preference' OR value IN ('a', 'b', 'tie', 'both_bad'))
);
CREATE UNIQUE INDEX one_label_each ON labels (
    comparison_id, kind, ifnull(message_id, 0), ifnull(side, ''), source, ifnull(rater, ''), ordinal,
    ifnull(study, '')
);
CREATE INDEX labels_by_source ON labels (source, comparison_id);
CREATE INDEX labels_by_message ON labels (message_id);
CREATE INDEX labels_by_rater ON labels (rater);
CREATE INDEX labels_by_study ON labels (study, comparison_id);
CREATE TABLE label_counts (
    source TEXT NOT NULL,
    kind TEXT NOT NULL,
    on_reply INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (source, kind, on_reply)
) WITHOUT ROWID;
CREATE TRIGGER count_label AFTER INSERT ON labels BEGIN
    INSERT INTO label_counts VALUES (new.source, new.kind, new.message_id IS NOT NULL, 1)
    ON CONFLICT (source, kind, on_reply) DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER uncount_label AFTER DELETE ON labels BEGIN
    UPDATE label_counts SET count = count - 1
    WHERE (source, kind, on_reply) = (old.source, old.kind, old.message_id IS NOT NULL);
END;
CREATE TABLE studies (
    name TEXT PRIMARY KEY,
    link TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL,
    preview TEXT,
    plan TEXT,
    created_at TEXT NOT NULL,
    opened_at TEXT,
    closed_at TEXT
);
CREATE TABLE enrolments (
    study TEXT NOT NULL REFERENCES studies ON DELETE CASCADE,
    rater TEXT NOT NULL REFERENCES raters ON DELETE CASCADE,
    token_hash TEXT NOT NULL,
    seat INTEGER NOT NULL,
    consented_at TEXT NOT NULL,
    finished_at TEXT,
    completion_code TEXT NOT NULL,
    PRIMARY KEY (study, rater),
    UNIQUE (study, token_hash)
);
CREATE INDEX enrolments_by_rater ON enrolments (rater);
CREATE TABLE assignments (
    study TEXT NOT NULL,
    rater TEXT NOT NULL,
    position INTEGER NOT NULL,
    comparison_id INTEGER REFERENCES comparisons ON DELETE SET NULL,
    outcome TEXT CHECK (outcome IN ('done', 'void', 'passed', 'failed')),
    issued_at TEXT NOT NULL,
    finished_at TEXT,
    PRIMARY KEY (study, rater, position),
    FOREIGN KEY (study, rater) REFERENCES enrolments ON DELETE CASCADE
);
CREATE INDEX assignments_by_comparison ON assignments (comparison_id);
CREATE TABLE exclusions (
    study TEXT NOT NULL,
    rater TEXT NOT NULL REFERENCES raters ON DELETE CASCADE,
    reason TEXT NOT NULL,
    PRIMARY KEY (rater, study)
) WITHOUT ROWID;
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    command TEXT NOT NULL,
    folder TEXT NOT NULL,
    background INTEGER NOT NULL,
    stage TEXT NOT NULL DEFAULT 'training' CHECK (stage IN ('training', 'comparing')),
    state TEXT NOT NULL,
    activity TEXT NOT NULL DEFAULT '',
    progress REAL NOT NULL DEFAULT 0,
    paused_seconds REAL NOT NULL DEFAULT 0,
    restarts INTEGER NOT NULL DEFAULT 0,
    problem TEXT NOT NULL DEFAULT '',
    samples TEXT NOT NULL DEFAULT '{}',
    comparison TEXT NOT NULL DEFAULT '{}',
    queued_at TEXT NOT NULL,
    changed_at TEXT NOT NULL
);
CREATE TABLE job_points (
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    step INTEGER NOT NULL,
    figures TEXT NOT NULL,
    PRIMARY KEY (job_id, step)
) WITHOUT ROWID;
CREATE TABLE judge_answers (
    request TEXT PRIMARY KEY,
    answer TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE verdicts (
    reply_id INTEGER PRIMARY KEY REFERENCES replies ON DELETE CASCADE,
    passed INTEGER NOT NULL CHECK (passed IN (0, 1))
);
CREATE VIEW counted_labels AS
    SELECT labels.*, mode, system_a, system_b
    FROM labels JOIN comparisons ON comparisons.id = comparison_id
    WHERE void IS NULL AND NOT EXISTS (
        SELECT 1 FROM exclusions WHERE exclusions.rater = labels.rater AND exclusions.study = labels.study
    )
"""
