"""Erasing a rater: their rows, and then every byte that deleted rows have left in the files."""

from collections import Counter
from typing import NamedTuple

from feedback_db.records import StoreError
from feedback_db.store import Store


class Traces(NamedTuple):
    """What the store holds of one rater."""

    pseudonym: str
    conversations: int
    labels: Counter[str]  # by source: theirs, and anyone's on their conversations
    label_ids: list[int]


def traces(store: Store, who: str) -> Traces | None:
    """`who` is a pseudonym, or a platform's ID."""
    with store.connections.reading() as db:
        lookup = "SELECT pseudonym FROM raters WHERE pseudonym = :who OR participant = :who"
        if not (rater := db.execute(lookup, {"who": who.strip()}).fetchone()):
            return None
        [conversations] = db.execute("SELECT count(*) FROM comparisons WHERE rater = ?", rater).fetchone()
        labels = db.execute(
            """SELECT id, source FROM labels
            WHERE rater = ? OR comparison_id IN (SELECT id FROM comparisons WHERE rater = ?)""",
            rater * 2,
        ).fetchall()
    return Traces(
        rater[0], conversations, Counter(source for _, source in labels), [row[0] for row in labels]
    )


def delete_rater(store: Store, pseudonym: str) -> None:
    """Everything else of theirs refers to this row, and goes with it. `scrub` finishes the job."""
    with store.connections.writing() as db:
        db.execute("DELETE FROM raters WHERE pseudonym = ?", [pseudonym])


def scrub(store: Store) -> None:
    """Rewrite the file and empty its log. Zeroing deleted rows would miss copies left by page splits."""
    with store.connections.maintaining() as db:
        db.execute("VACUUM")
        busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise StoreError(
            "Deleted rows are still in the database's files, because something is reading them, such as a "
            "long export. Repeat this command when that has ended."
        )
