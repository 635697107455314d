"""Import a file of feedback: all of it or none, and never the same thing twice."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from sqlite_utils import Database

from feedback_db import rules
from feedback_db.formats import full, trl, uss
from feedback_db.formats.full import ComparisonEntry
from feedback_db.formats.lines import Line, at_line, read_lines
from feedback_db.records import Author, Comparison, Label, StoreError
from feedback_db.rows import insert, insert_comparison, insert_message, insert_reply, read_comparisons
from feedback_db.store import Store

Reader = Callable[[Iterable[Line], str, Counter[str]], Iterator[tuple[int, ComparisonEntry]]]
READERS: dict[str, Reader] = {"full": full.read, "trl": trl.read, "uss": uss.read}


@dataclass
class ImportReport:
    format: str
    added: int = 0  # conversations, like the next two
    updated: int = 0
    already_there: int = 0
    labels: Counter[str] = field(default_factory=Counter)  # the new ones, by source
    skipped: Counter[str] = field(default_factory=Counter)  # by what they were


def import_file(
    store: Store,
    path: Path,
    name: str | None = None,
    objection: Callable[[ComparisonEntry], str | None] = lambda entry: None,
) -> ImportReport:
    """Another tool's labels get the source "import:NAME", by default after the file.

    `objection` may say what kind of conversation to leave out, or raise to refuse the whole file.
    """
    source = f"import:{path.stem if name is None else name}"
    rules.require_author(Author(source))
    try:
        lines = read_lines(path)
        first = next(lines, None)
        if not first:
            raise StoreError("the file is empty.")
        report = ImportReport(_format_of(first))
        seen: Counter[str] = Counter()
        with store.connections.writing() as db:
            for number, entry in READERS[report.format](chain([first], lines), source, report.skipped):
                with at_line(number):
                    entry.require_coherent()
                    if reason := objection(entry):
                        report.skipped[reason] += 1
                    else:
                        _merge(db, entry, report, seen)
    except StoreError as error:
        raise StoreError(f"Nothing was imported from {path.name}: {error}") from error
    report.skipped = +report.skipped
    return report


def _format_of(first: Line) -> str:
    number, text = first
    if text.lstrip().startswith("{"):
        # Inside a JSON string these quotes would be escaped, so only a key can match.
        return "full" if re.search(rf'[{{,]\s*"{full.VERSION_KEY}"\s*:', text) else "trl"
    if re.match(r'\s*"?(USER|SYSTEM)\b', text, re.IGNORECASE):
        return "uss"
    raise StoreError(
        f"line {number}: expected a JSON object on each line (trl's preference pairs, or a full export), "
        f"or a USS line that starts with USER or SYSTEM, but it starts with {text[:30]!r}."
    )


def _merge(db: Database, entry: ComparisonEntry, report: ImportReport, seen: Counter[str]) -> None:
    if report.format != "full":
        digest = _digest(entry)
        seen[digest] += 1  # a line that is repeated within one file is another vote
        entry.key = f"{digest}-{seen[digest]}"
    old = next(read_comparisons(db, "key = ?", [entry.key]), None)
    if old and (report.format != "full" or old.changed_at >= entry.changed_at):
        report.already_there += 1
        return
    if old:
        db.execute("DELETE FROM comparisons WHERE id = ?", [old.id])
    report.updated += old is not None
    report.added += old is None
    report.labels.update(_insert_labels(db, _insert_conversation(db, entry, old), entry, old))


def _digest(entry: ComparisonEntry) -> str:
    """Of what was said and judged, so that the file's name, order and spacing do not matter."""
    messages = [(sent.text, [reply.turn for reply in sent.replies.values()]) for sent in entry.messages]
    labels = [(label.message, label.value) for label in entry.labels]
    return hashlib.sha256(json.dumps([entry.opening, messages, labels]).encode()).hexdigest()[:32]


def _insert_conversation(db: Database, entry: ComparisonEntry, old: Comparison | None) -> Comparison:
    for author in {Author(entry.source, entry.rater), *(Author(x.source, x.rater) for x in entry.labels)}:
        rules.require_author(author)
        if author.rater is not None:
            db.execute("INSERT OR IGNORE INTO raters (pseudonym) VALUES (?)", [author.rater])
    row = entry.model_dump(exclude={full.VERSION_KEY, "messages", "labels"})
    comparison_id = insert_comparison(db, id=old and old.id, **row)
    for message in entry.messages:
        message_id = insert_message(
            db, comparison_id=comparison_id, **message.model_dump(exclude={"replies"})
        )
        for side, reply in message.replies.items():
            insert_reply(db, message_id, side, reply.turn, reply.created_at)
    return next(read_comparisons(db, "id = ?", [comparison_id]))


def _insert_labels(
    db: Database, stored: Comparison, entry: ComparisonEntry, old: Comparison | None
) -> Iterator[str]:
    """Yields the source of each new label. One that was here keeps its id, which checkpoints record."""
    old_labels = zip(old.labels, ComparisonEntry.of(old).labels, strict=True) if old else ()
    kept: dict[str, Label] = {as_entry.model_dump_json(): label for label, as_entry in old_labels}
    subjects = set()
    for label in entry.labels:
        message = None if label.message is None else stored.messages[label.message]
        rules.require_label(stored, label.kind, message, label.side, label.value)
        subject = (label.kind, label.message, label.side, label.source, label.rater or "", label.ordinal)
        if subject in subjects:
            raise StoreError("One rater labels the same thing twice.")
        subjects.add(subject)
        same = kept.get(label.model_dump_json()) if kept else None
        row = label.model_dump(exclude={"message"})
        insert(
            db,
            "labels",
            id=same and same.id,
            comparison_id=stored.id,
            message_id=message and message.id,
            **row,
        )
        if not same:
            yield label.source
