"""Import a file of feedback: all of it or none, and never the same thing twice."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

from sqlite_utils import Database

from feedback_db import rules
from feedback_db.formats import full, trl, uss, votes
from feedback_db.formats.full import ComparisonEntry
from feedback_db.formats.lines import Line, at_line, read_lines
from feedback_db.recognising import Overlap, Recogniser
from feedback_db.records import Author, Comparison, Reply, StoreError, UserMessage
from feedback_db.rows import insert, insert_comparison, insert_message, insert_reply, read_comparisons
from feedback_db.staging import replace, staging
from feedback_db.store import Store

_HEAD_LINES = 30  # that are not blank: a table begins among these
_EXPORTED = "rows that were exported from conversations which are stored here"

Reader = Callable[[Iterable[Line], str, Counter[str]], Iterator[tuple[int, ComparisonEntry]]]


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
    overlap: Overlap = "ask",
) -> ImportReport:
    """Another tool's labels get the source "import:NAME", by default after the file.

    `objection` may say what kind of conversation to leave out, or raise to refuse the whole file.
    """
    source = f"import:{path.stem if name is None else name}"
    rules.require_author(Author(source))
    try:
        lines = read_lines(path)
        head = list(islice(lines, _HEAD_LINES))
        form, read = _format_of(head)
        report = ImportReport(form)
        with staging(store) as staged, store.connections.reading() as stored:
            merger, recogniser = _Merger(stored, staged, report), Recogniser(stored, staged, overlap)
            for number, entry in read(chain(head, lines), source, report.skipped):
                with at_line(number):
                    entry.require_coherent()
                    if reason := objection(entry):
                        report.skipped[reason] += 1
                    elif form == "full":
                        merger.merge(entry)
                    elif entry.key and recogniser.is_stored(entry.key):
                        report.skipped[_EXPORTED] += 1
                    elif recogniser.is_new(entry, number):
                        merger.add(entry)
                    else:
                        report.already_there += 1
            recogniser.require_certainty()
    except StoreError as error:
        raise StoreError(f"Nothing was imported from {path.name}: {error}") from error
    report.skipped = +report.skipped
    return report


def _format_of(head: list[Line]) -> tuple[str, Reader]:
    if not head:
        raise StoreError("the file is empty.")
    number, text = head[0]
    is_json = text.lstrip().startswith("{")

    def has(key: str) -> bool:  # inside a JSON string these quotes would be escaped
        return is_json and bool(re.search(rf'[{{,]\s*"{key}"\s*:', text))

    if has(full.VERSION_KEY):
        return "full", full.read
    if (has("completion") and not has("chosen")) or re.match(r"\W*conversation\W+source\W+study\W", text):
        raise StoreError(
            f"line {number}: the formats kto, sft, csv and turns are for other tools, and are not read back. "
            "Export with --format full, which loses nothing."
        )
    if is_json:
        return "trl", trl.read
    header = votes.find_header(head)
    if (delimiter := uss.find_delimiter(head)) and not (header and "winner" in header.places):
        return "uss", partial(uss.read, delimiter)
    if header:
        return "votes", partial(votes.read, header)
    raise StoreError(
        f"line {number}: expected a JSON object on each line (trl's preference pairs, or a full export), "
        "a CSV header with left, right and winner, or a USS line that starts with USER or SYSTEM and a tab, "
        f"but it starts with {text[:30]!r}."
    )


class _Merger:
    """Stages whatever of a file the store lacks."""

    def __init__(self, stored: Database, staged: Database, report: ImportReport) -> None:
        self.stored, self.staged, self.report = stored, staged, report
        self._versions: dict[str, str] = {}  # when each key of the file was changed
        self._authors: set[Author] = set()

    def add(self, entry: ComparisonEntry) -> None:
        self.report.added += 1
        self._stage_raters(entry)
        self._stage_labels(self._stage_conversation(entry, None), entry, {})

    def merge(self, entry: ComparisonEntry) -> None:
        """A comparison of a full export, which may be stored already, as it is or in another version."""
        if entry.key in self._versions:
            if self._versions[entry.key] != entry.changed_at:
                raise StoreError("an earlier line has another version of it. Import one export at a time.")
            self.report.already_there += 1
            return
        self._versions[entry.key] = entry.changed_at
        if not (old := next(read_comparisons(self.stored, "key = ?", [entry.key]), None)):
            return self.add(entry)
        self._stage_raters(entry)
        before = ComparisonEntry.of(old)
        if (entry := before.merged_with(entry)) == before:
            self.report.already_there += 1
            return
        self.report.updated += 1
        # A label that was here keeps its id, which checkpoints record.
        ids = {new.model_dump_json(): x.id for new, x in zip(before.labels, old.labels, strict=True)}
        self._stage_labels(self._stage_conversation(entry, old), entry, ids)

    def _stage_raters(self, entry: ComparisonEntry) -> None:
        authors = {Author(entry.source, entry.rater), *(Author(x.source, x.rater) for x in entry.labels)}
        for author in authors - self._authors:
            rules.require_author(author)
            if author.rater is not None:
                insert(self.staged, "raters", pseudonym=author.rater)
        self._authors |= authors
        for exclusion in entry.exclusions:
            if exclusion.rater not in {author.rater for author in authors}:
                raise StoreError("An exclusion names a rater who has no part in this conversation.")
            insert(self.staged, "exclusions", **exclusion.model_dump())

    def _stage_conversation(self, entry: ComparisonEntry, old: Comparison | None) -> Comparison:
        row = entry.model_dump(exclude={full.VERSION_KEY, "messages", "labels", "exclusions"})
        staged_id = insert_comparison(self.staged, id=old and old.id, **row)
        comparison = Comparison(id=replace(self.staged, old) if old else staged_id, **row)
        for message in entry.messages:
            row = message.model_dump(exclude={"replies"})
            sent = UserMessage(insert_message(self.staged, comparison_id=comparison.id, **row), **row)
            for side, reply in message.replies.items():
                reply_id = insert_reply(self.staged, sent.id, side, reply.turn, reply.created_at)
                sent.replies[side] = Reply(reply_id, side, reply.turn["response"], "", reply.created_at)
            comparison.messages.append(sent)
        return comparison

    def _stage_labels(self, comparison: Comparison, entry: ComparisonEntry, ids: dict[str, int]) -> None:
        if len({label.subject for label in entry.labels}) < len(entry.labels):
            raise StoreError("One rater labels the same thing twice.")
        for label in entry.labels:
            message = None if label.message is None else comparison.messages[label.message]
            rules.require_label(comparison, label.kind, message, label.side, label.value)
            kept = ids.get(label.model_dump_json()) if ids else None
            about = {"comparison_id": comparison.id, "message_id": message and message.id}
            insert(self.staged, "labels", id=kept, **about, **label.model_dump(exclude={"message"}))
            if not kept:
                self.report.labels[label.source] += 1
