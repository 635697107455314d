"""The part of an import that needs the vocabulary or a corpus."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from feedback_db import Store, StoreError
from feedback_db.exporting import left_out_lines
from feedback_db.formats.full import ComparisonEntry, LabelEntry
from feedback_db.importing import ImportReport, import_file
from feedback_db.recognising import Overlap
from luster.corpus.reading import read_corpus
from luster.progress import progress
from luster.types import CONDUCTS, EMOTIONS, Turn
from luster.world.goals import Goal

HELD_OUT = "dialogues of the corpus's validation and test splits"
_SHAPES: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in (Turn, Goal)}
_WORDS = {"felt": EMOTIONS, "emotion": EMOTIONS, "conduct": CONDUCTS}


def import_feedback(
    store: Store, path: Path, name: str | None = None, corpus: Path | None = None, overlap: Overlap = "ask"
) -> ImportReport:
    """With a `corpus`, leave out the dialogues that it keeps for validation and test."""
    held_out = _HeldOut(corpus) if corpus else None

    def objection(entry: ComparisonEntry) -> str | None:
        bar.update()
        if entry.goal:
            _require_whole(Goal, entry.goal)
        for message in entry.messages:
            for reply in message.replies.values():
                _require_whole(Turn, reply.turn)
        for label in entry.labels:
            _require_vocabulary(label)
        asked = [text for role, text in entry.opening if role == "user"]
        asked += [message.text for message in entry.messages]
        return HELD_OUT if held_out and held_out.holds(asked) else None

    with progress("Importing", " conversations") as bar:
        return import_file(store, path, name, objection, overlap)


def report_lines(report: ImportReport) -> list[str]:
    return [
        f"Conversations: {report.added:,} added, {report.updated:,} updated, "
        f"{report.already_there:,} already there.",
        *(f"New labels from {source}: {count:,}." for source, count in report.labels.items()),
        *left_out_lines(report.skipped),
    ]


def _require_whole(kind: type[Turn] | type[Goal], fields: dict[str, Any]) -> None:
    """A damaged one is refused now, and not when a trainer or a rater meets it."""
    _SHAPES[kind].validate_python(fields)
    try:
        kind.from_json(fields)
    except (KeyError, TypeError) as error:
        raise StoreError(f"a {kind.__name__.lower()} has a missing or unknown field ({error}).") from error


def _require_vocabulary(label: LabelEntry) -> None:
    if label.kind in _WORDS and label.value not in _WORDS[label.kind]:
        raise StoreError(f"{label.kind} is one of {', '.join(_WORDS[label.kind])}, not {label.value!r:.40}.")
    if label.kind in ("state", "actions"):
        _SHAPES[Turn].validate_json(f'{{"{label.kind}": {label.value}}}')


class _HeldOut:
    """Releases of one corpus differ in case and punctuation, and USS has turns put in and cut off."""

    def __init__(self, corpus: Path) -> None:
        dialogues = list(chain(*read_corpus(corpus, "validation", "test")))
        self._sizes = [len(dialogue.exchanges) for dialogue in dialogues]
        self._said_in: dict[str, list[int]] = {}
        for number, dialogue in enumerate(dialogues):
            for message in _plain(exchange.user for exchange in dialogue.exchanges):
                self._said_in.setdefault(message, []).append(number)

    def holds(self, user_messages: Iterable[str]) -> bool:
        """Whether some dialogue shares most of the shorter one's messages with these."""
        messages = _plain(user_messages)
        shared = Counter(number for message in messages for number in self._said_in.get(message, ()))
        return any(2 * count > min(len(messages), self._sizes[number]) for number, count in shared.items())


def _plain(messages: Iterable[str]) -> set[str]:
    return {re.sub(r"[^a-z0-9]", "", message.lower()) for message in messages}
