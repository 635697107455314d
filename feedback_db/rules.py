"""What makes a record valid, whether it comes from the app or from a file."""

import json
import re
from typing import get_args

from feedback_db.records import (
    HUMAN,
    MAX_COMMENT_CHARACTERS,
    MAX_MESSAGES,
    SOURCE_PATTERN,
    Author,
    Choice,
    Comparison,
    CorrectionKind,
    LabelKind,
    Mode,
    Side,
    StoreError,
    Thread,
    UserMessage,
)

THREADS: dict[Mode, tuple[Thread, ...]] = {
    "pick": ("shared",),
    "two_chats": ("a", "b"),
    "single": ("shared",),
}
SCALES: dict[LabelKind, tuple[int, int]] = {"rating": (1, 5), "fluency": (1, 10), "goal_met": (0, 1)}
_MAX_JSON_CHARACTERS = 20_000


def require_author(author: Author) -> None:
    if not re.fullmatch(SOURCE_PATTERN, author.source):
        raise StoreError(f"The source {author.source!r} is not human, simulator, import:NAME or judge:NAME.")
    if author.source == HUMAN and not author.rater:
        raise StoreError("A person's feedback needs a rater.")


def require_room(messages: int) -> None:
    if messages > MAX_MESSAGES:
        raise StoreError(f"A conversation holds at most {MAX_MESSAGES:,} user messages.")


def require_text(text: str) -> None:
    if not text.strip():
        raise StoreError("A user message is empty.")


def require_thread(mode: Mode, thread: Thread) -> None:
    if thread not in THREADS[mode]:
        raise StoreError(f"A comparison in {mode} mode has no thread {thread!r}.")


def require_side(mode: Mode, thread: Thread, side: Side) -> None:
    if side not in (("a", "b") if mode == "pick" else ("a",) if mode == "single" else (thread,)):
        raise StoreError(f"That message cannot have a reply from side {side!r}.")


def require_label(
    comparison: Comparison, kind: LabelKind, message: UserMessage | None, side: Side | None, value: object
) -> None:
    if message and side and side not in message.replies:
        raise StoreError("There is no such reply to label.")
    if not message and side and comparison.mode != "two_chats":
        raise StoreError("This comparison has one dialogue, so a label on it names no side.")
    if kind == "preference":
        _require_preference(comparison, message, side, value)
    elif kind == "comment":
        _require_words("comment", value)
    elif kind in get_args(CorrectionKind):
        if not (message and side):
            raise StoreError("A correction must name the reply that it is about.")
        _require_correction(kind, value)
    else:
        _require_subject(comparison, message, side)
        if kind == "felt":
            _require_words("feeling", value)
        else:
            _require_score(kind, value)


def _require_words(what: str, value: object, limit: int = MAX_COMMENT_CHARACTERS) -> str:
    if not isinstance(value, str):
        raise StoreError(f"A {what} is text.")
    if len(value) > limit:
        raise StoreError(f"The {what} has {len(value):,} characters, and the limit is {limit:,}.")
    return value


def _require_correction(kind: LabelKind, value: object) -> None:
    if kind not in ("state", "actions"):
        _require_words("correction", value)
        return
    try:
        parsed = json.loads(_require_words("correction", value, _MAX_JSON_CHARACTERS))
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict if kind == "state" else list):
        raise StoreError(f"A correction of the {kind} is JSON, in the form that a Turn has.")


def _require_score(kind: LabelKind, score: object) -> None:
    low, high = SCALES[kind]
    if type(score) is not int or not low <= score <= high:
        raise StoreError(f"A {kind} label is a whole number from {low} to {high}, not {score!r}.")


def _require_subject(comparison: Comparison, message: UserMessage | None, side: Side | None) -> None:
    if not side and (message or comparison.mode == "two_chats"):
        raise StoreError("The rating must name the side that it is about.")
    if not message and not any(sent.replies for sent in comparison.thread(side or "shared")):
        raise StoreError("There is nothing to rate until a system has replied.")


def _require_preference(
    comparison: Comparison, message: UserMessage | None, side: Side | None, choice: object
) -> None:
    if choice not in get_args(Choice):
        raise StoreError(f"A preference is a, b, tie or both_bad, not {choice!r}.")
    if side:
        raise StoreError("A preference is about both sides, so it names neither.")
    if not comparison.messages and comparison.source.startswith("import:"):
        return  # a file of votes names the systems, and holds no text
    if len({side for sent in ([message] if message else comparison.messages) for side in sent.replies}) < 2:
        raise StoreError("There is nothing to compare until both systems have replied.")
    if message and message.identical:
        raise StoreError("The two replies are identical, so they take no vote.")
