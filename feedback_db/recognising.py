"""What another tool's file holds has no key, so it is known again by its content."""

import hashlib
import json
from collections import Counter
from typing import Literal

from sqlite_utils import Database

from feedback_db.formats.full import ComparisonEntry
from feedback_db.records import StoreError
from feedback_db.rows import insert
from feedback_db.store import new_pseudonym

Overlap = Literal["ask", "same", "different"]  # what to make of votes that only look like stored ones


class Recogniser:
    """Gives each entry of one file its key, and a vote its rater's pseudonym and its systems' spelling."""

    def __init__(self, stored: Database, staged: Database, overlap: Overlap) -> None:
        self.stored, self.staged, self.overlap = stored, staged, overlap
        self._repeats: Counter[str] = Counter()
        self._pseudonyms: dict[str, str] = {}  # by the file's own name for a worker
        names = stored.execute("SELECT system_a FROM comparisons UNION SELECT system_b FROM comparisons")
        self._spellings: dict[str, str] = {name.casefold(): name for (name,) in names}
        self._matched: Counter[str] = Counter()  # entries that are stored, by their source there
        self._last_match = self._first_doubt = 0  # an id, and a line
        self._added = self._mixed = self._reordered = False

    def is_stored(self, key: str) -> bool:
        return self._find(key) is not None

    def is_new(self, entry: ComparisonEntry, line: int) -> bool:
        entry.system_a, entry.system_b = (
            self._spellings.setdefault(name.casefold(), name) for name in (entry.system_a, entry.system_b)
        )
        if entry.rater:
            entry.rater = entry.labels[0].rater = self._pseudonym(entry.rater)
        is_vote = not entry.messages
        digest = _digest(entry, entry.source if is_vote and self.overlap == "different" else "")
        self._repeats[digest] += 1  # a line that is repeated within one file is another vote
        entry.key = f"{digest}-{self._repeats[digest]}"
        if not (found := self._find(entry.key)):
            self._added = True
            return True
        self._matched[found[1]] += 1
        self._mixed |= self._added
        self._reordered |= bool(self._last_match) and found[0] != self._last_match + 1
        self._last_match = found[0]
        if is_vote and not (entry.rater and entry.settings):
            self._first_doubt = self._first_doubt or line
        return False

    def require_certainty(self) -> None:
        """Votes with no worker or no item look alike, so a new batch seems to repeat some of an old one."""
        if not self._first_doubt or self.overlap == "same" or not (self._added or self._reordered):
            return
        sizes = dict(self.stored.execute("SELECT source, count(*) FROM comparisons GROUP BY source"))
        if self._mixed or any(count < sizes[source] for source, count in self._matched.items()):
            raise StoreError(
                f"line {self._first_doubt}: {self._matched.total():,} of its votes look like votes of "
                f"{', '.join(self._matched)}, and without both a worker and an item they cannot be told "
                "apart. If they are other votes, run luster feedback import with --overlap different and a "
                "--name that is new. If this is an edited copy, run it with --overlap same."
            )

    def _find(self, key: str) -> tuple[int, str] | None:
        return self.stored.execute("SELECT id, source FROM comparisons WHERE key = ?", [key]).fetchone()

    def _pseudonym(self, worker: str) -> str:
        if worker.lower() not in self._pseudonyms:
            lookup = "SELECT pseudonym FROM raters WHERE participant = :worker OR pseudonym = :worker"
            [pseudonym] = self.stored.execute(lookup, {"worker": worker}).fetchone() or [new_pseudonym()]
            insert(self.staged, "raters", pseudonym=pseudonym, participant=worker)
            self._pseudonyms[worker.lower()] = pseudonym
        return self._pseudonyms[worker.lower()]


def _digest(entry: ComparisonEntry, batch: str) -> str:
    """Of what was said and judged, so that the file's name, order and spacing do not matter.

    Stored keys were made by this, so a change here would let every file be imported a second time.
    """
    messages = [(sent.text, [reply.turn for reply in sent.replies.values()]) for sent in entry.messages]
    labels = [(label.message, label.value, label.rater) for label in entry.labels]
    names = [name.casefold() for name in (entry.system_a, entry.system_b, entry.settings.get("item", ""))]
    return hashlib.sha256(json.dumps([batch, names, entry.opening, messages, labels]).encode()).hexdigest()[
        :32
    ]
