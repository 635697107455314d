"""Import a file of feedback: all of it or none, and never the same thing twice."""

import hashlib
import json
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
from feedback_db.records import Author, Comparison, Reply, StoreError, UserMessage
from feedback_db.rows import insert, insert_comparison, insert_message, insert_reply, read_comparisons
from feedback_db.staging import replace, staging
from feedback_db.store import Store, new_pseudonym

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
) -> ImportReport:
    """Another tool's labels get the source "import:NAME", by default after the file.

    `objection` may say what kind of conversation to leave out, or raise to refuse the whole file.
    """
    source = f"import:{path.stem if name is None else name}"
    rules.require_author(Author(source))
    try:
        lines = read_lines(path)
        head = list(islice(lines, votes.HEADER_WITHIN))
        form, read = _format_of(head)
        report = ImportReport(form)
        with staging(store) as staged, store.connections.reading() as stored:
            merger = _Merger(stored, staged, report)
            for number, entry in read(chain(head, lines), source, report.skipped):
                with at_line(number):
                    entry.require_coherent()
                    if reason := objection(entry):
                        report.skipped[reason] += 1
                    else:
                        merger.add(entry)
    except StoreError as error:
        raise StoreError(f"Nothing was imported from {path.name}: {error}") from error
    report.skipped = +report.skipped
    return report


def _format_of(head: list[Line]) -> tuple[str, Reader]:
    if not head:
        raise StoreError("the file is empty.")
    number, text = head[0]
    if text.lstrip().startswith("{"):
        # Inside a JSON string these quotes would be escaped, so only a key can match.
        is_full = re.search(rf'[{{,]\s*"{full.VERSION_KEY}"\s*:', text)
        return ("full", full.read) if is_full else ("trl", trl.read)
    header = votes.find_header(head)
    if re.match(r'\s*"?(USER|SYSTEM)\b', text, re.IGNORECASE) and not (header and "winner" in header.places):
        return "uss", uss.read
    if header:
        return "votes", partial(votes.read, header)
    raise StoreError(
        f"line {number}: expected a JSON object on each line (trl's preference pairs, or a full export), "
        "a CSV header with left, right and winner, or a USS line that starts with USER or SYSTEM, "
        f"but it starts with {text[:30]!r}."
    )


class _Merger:
    """Stages whatever of a file the store lacks."""

    def __init__(self, stored: Database, staged: Database, report: ImportReport) -> None:
        self.stored, self.staged, self.report = stored, staged, report
        self._repeats: Counter[str] = Counter()
        self._versions: dict[str, str] = {}  # when each key of the file was changed
        self._pseudonyms: dict[str, str] = {}  # by the file's own name for a worker
        self._authors: set[Author] = set()

    def add(self, entry: ComparisonEntry) -> None:
        if self.report.format == "votes" and entry.rater:
            entry.rater = entry.labels[0].rater = self._pseudonym(entry.rater)
        if self.report.format != "full":
            digest = _digest(entry)
            self._repeats[digest] += 1  # a line that is repeated within one file is another vote
            entry.key = f"{digest}-{self._repeats[digest]}"
        elif entry.key in self._versions:
            if self._versions[entry.key] != entry.changed_at:
                raise StoreError("an earlier line has another version of it. Import one export at a time.")
            self.report.already_there += 1
            return
        self._versions[entry.key] = entry.changed_at
        self._stage_raters(entry)
        old = next(read_comparisons(self.stored, "key = ?", [entry.key]), None)
        if old and self.report.format == "full":
            before = ComparisonEntry.of(old)
            if (entry := before.merged_with(entry)) != before:
                self.report.updated += 1
                # A label that was here keeps its id, which checkpoints record.
                ids = {new.model_dump_json(): x.id for new, x in zip(before.labels, old.labels, strict=True)}
                return self._stage_labels(self._stage_conversation(entry, old), entry, ids)
        if old:
            self.report.already_there += 1
        else:
            self.report.added += 1
            self._stage_labels(self._stage_conversation(entry, None), entry, {})

    def _pseudonym(self, worker: str) -> str:
        if worker.lower() not in self._pseudonyms:
            lookup = "SELECT pseudonym FROM raters WHERE participant = :worker OR pseudonym = :worker"
            [pseudonym] = self.stored.execute(lookup, {"worker": worker}).fetchone() or [new_pseudonym()]
            insert(self.staged, "raters", pseudonym=pseudonym, participant=worker)
            self._pseudonyms[worker.lower()] = pseudonym
        return self._pseudonyms[worker.lower()]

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


def _digest(entry: ComparisonEntry) -> str:
    """Of what was said and judged, so that the file's name, order and spacing do not matter."""
    messages = [(sent.text, [reply.turn for reply in sent.replies.values()]) for sent in entry.messages]
    labels = [(label.message, label.value, label.rater) for label in entry.labels]
    systems = [entry.system_a.casefold(), entry.system_b.casefold()]
    content = [systems, entry.settings, entry.opening, messages, labels]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]
