"""The part of an import that needs the vocabulary or a corpus."""

import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter

from feedback_db import Store, StoreError
from feedback_db.formats.full import ComparisonEntry
from feedback_db.importing import ImportReport, import_file
from luster.corpus.unified import read_unified
from luster.types import Turn

HELD_OUT = "dialogues of the corpus's validation and test splits"
_TURN = TypeAdapter(Turn)


def import_feedback(
    store: Store, path: Path, name: str | None = None, corpus: Path | None = None
) -> ImportReport:
    """With a unified `corpus` archive, leave out the dialogues that it keeps for validation and test."""
    dialogues = [d for split in ("validation", "test") for d in read_unified(corpus, split)] if corpus else []
    held_out = {_fingerprint(exchange.user for exchange in dialogue.exchanges) for dialogue in dialogues}

    def objection(entry: ComparisonEntry) -> str | None:
        for message in entry.messages:
            for reply in message.replies.values():
                _require_turn(reply.turn)
        asked = [text for role, text in entry.opening if role == "user"]
        asked += [message.text for message in entry.messages]
        return HELD_OUT if held_out and _fingerprint(asked) in held_out else None

    return import_file(store, path, name, objection)


def _require_turn(fields: dict[str, object]) -> None:
    """A damaged Turn is refused now, and not when a trainer meets it."""
    _TURN.validate_python(fields)
    try:
        Turn.from_json(fields)
    except (KeyError, TypeError) as error:
        raise StoreError(f"a turn has a missing or unknown field ({error}).") from error


def _fingerprint(user_messages: Iterable[str]) -> tuple[str, ...]:
    # Releases of one corpus differ in case, spacing, punctuation and how a dialogue ends.
    return tuple(re.sub(r"[^a-z0-9]", "", text.lower()) for text in user_messages)[:2]
