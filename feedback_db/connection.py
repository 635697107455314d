"""Transactions on the SQLite file, for any number of threads and processes."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from feedback_db.records import StoreError

if TYPE_CHECKING:
    from sqlite_utils import Database

BUSY_TIMEOUT_MILLISECONDS = 30_000
IDLE_LOG_BYTES = 16 * 2**20  # or the write-ahead log would stay as large as the largest import
DISK_FULL = "The disk is full or cannot be written to, so this was not saved. Free some space, and try again."
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)


class Connections:
    """One connection for each thread, because a `Database` belongs to the thread that opened it."""

    def __init__(self, path: Path) -> None:
        # sqlite-utils imports pandas, which a command that opens no store should not wait for.
        from filelock import FileLock

        from feedback_db.schema import VERSION, migrations

        self.path = path
        self._local = threading.local()
        # SQLite does not wait for its lock when it switches to WAL, so first openers take turns.
        with self._explained(), FileLock(f"{path}.lock"):
            db = self._database()
            db.enable_wal()
            migrations.apply(db)
            if len(migrations.applied(db)) > VERSION:
                raise StoreError(f"A newer version of LUSTER wrote {path}. Upgrade to use it.")

    def reading(self) -> AbstractContextManager[Database]:
        """A view of one moment, which writers neither change nor wait for."""
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[Database]:
        """All or nothing, and on disk when the block ends."""
        # A deferred transaction that reads and then writes fails at once if another wrote meanwhile.
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def maintaining(self) -> Iterator[Database]:
        """For what cannot run inside a transaction, such as VACUUM."""
        with self._explained():
            yield self._database()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Database]:
        with self._explained():
            db = self._database()
            if db.conn.in_transaction:
                yield db
                return
            db.execute(begin)
            with db.conn:  # commits, or rolls back on an error
                yield db

    def _database(self) -> Database:
        if not hasattr(self._local, "db"):
            from sqlite_utils import Database

            db = Database(self.path, execute_plugins=False)
            db.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_MILLISECONDS}")
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA synchronous = FULL")
            db.execute(f"PRAGMA journal_size_limit = {IDLE_LOG_BYTES}")
            self._local.db = db
        return self._local.db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) in _NO_ROOM:
                raise StoreError(DISK_FULL) from error
            raise StoreError(f"Could not use the feedback database {self.path}: {error}.") from error
        except UnicodeEncodeError as error:
            raise StoreError("The text holds half of a character, which cannot be saved.") from error
