"""An import's rows wait in temporary tables, so that the write lock is held only while they are copied."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlite_utils import Database

from feedback_db.connection import BUSY_TIMEOUT_MILLISECONDS, Connections
from feedback_db.records import Comparison, StoreError
from feedback_db.rows import insert
from feedback_db.store import Store

LOCK_SECONDS = BUSY_TIMEOUT_MILLISECONDS / 1000 / 2  # the other half is for the commit

_NUMBERED = {"comparisons": "comparison_id", "messages": "message_id", "replies": "", "labels": ""}
_TABLES = ("raters", *_NUMBERED, "exclusions")  # each after those that it refers to
_CHANGED = "the same conversations or raters were changed while the file was read. Import it again."


@contextmanager
def staging(store: Store) -> Iterator[Database]:
    """What the block inserts enters the store when it ends, all at once.

    The temporary tables have the real ones' names, which they hide from this connection alone. A row
    refers to a staged row by its rowid, and to a stored one by minus its id. `id` is set only to keep one.
    """
    connections = Connections(store.connections.path)
    with connections.maintaining() as db, closing(db):
        db.execute("PRAGMA cache_size = -262144")  # or the copy would keep rereading the indexes
        with connections.reading():
            for table in _TABLES:
                db.execute(f"CREATE TEMP TABLE {table} AS SELECT * FROM main.{table} WHERE 0")
            db.execute("CREATE TEMP TABLE replaced (id, changed_at)")
            yield db
        with connections.writing(), _briefly(db):
            _publish(db)


def replace(db: Database, old: Comparison) -> int:
    """Its messages and labels give way to the staged ones, which refer to it by the number returned."""
    insert(db, "replaced", id=old.id, changed_at=old.changed_at)
    return -old.id


@contextmanager
def _briefly(db: Database) -> Iterator[None]:
    """Give up, and so roll back, before a rater's save would."""
    deadline = time.monotonic() + LOCK_SECONDS
    db.conn.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    try:
        yield
    except sqlite3.IntegrityError as error:
        raise StoreError(_CHANGED) from error
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
            raise
        if time.monotonic() <= deadline:  # Ctrl-C struck the handler, whose exceptions sqlite3 swallows
            raise KeyboardInterrupt from error
        raise StoreError(
            f"storing it would keep the app from saving for over {LOCK_SECONDS:g} seconds. Split the file."
        ) from error
    finally:
        db.conn.set_progress_handler(None, 0)


def _publish(db: Database) -> None:
    stale = """SELECT 1 FROM replaced
        WHERE changed_at IS NOT (SELECT changed_at FROM main.comparisons WHERE id = replaced.id)"""
    if db.execute(stale).fetchone():
        raise StoreError(_CHANGED)
    for table in ("labels", "messages"):
        db.execute(f"DELETE FROM main.{table} WHERE comparison_id IN (SELECT id FROM replaced)")
    last = dict(db.execute("SELECT name, seq FROM main.sqlite_sequence").fetchall())
    references = {
        column: f"iif({column} < 0, -{column}, {column} + {last.get(table, 0)})"
        for table, column in _NUMBERED.items()
    }
    for table in _TABLES:
        columns = [row[1] for row in db.execute(f"PRAGMA main.table_info({table})")]
        moved = references | {"id": f"ifnull(id, rowid + {last.get(table, 0)})"}
        conflict = {
            "raters": "ON CONFLICT (pseudonym) DO NOTHING",
            # Updated in place, because a study's assignments refer to it.
            "comparisons": "ON CONFLICT (id) DO UPDATE SET "
            + ", ".join(f"{column} = excluded.{column}" for column in columns if column != "id"),
            "exclusions": "ON CONFLICT DO NOTHING",
        }.get(table, "")
        values = ", ".join(moved.get(column, column) for column in columns)
        db.execute(f"INSERT INTO main.{table} SELECT {values} FROM temp.{table} WHERE true {conflict}")
