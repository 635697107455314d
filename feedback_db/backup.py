"""A copy of the database as it was at one moment, made while others go on writing."""

from pathlib import Path

from feedback_db.store import Store


def back_up(store: Store, path: Path) -> None:
    """`path` must not exist. The copy is one file, and holds no bytes of deleted rows."""
    path.touch(mode=0o600, exist_ok=False)  # it holds the platforms' IDs and the studies' links
    with store.connections.maintaining() as db:
        db.execute("VACUUM INTO ?", [str(path)])
