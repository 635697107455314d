"""What makes a record valid, whether it comes from the app or from a file."""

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
    if kind == "rating":
        _require_rating(comparison, message, side, value)
    elif kind == "preference":
        _require_preference(comparison, message, side, value)
    elif not isinstance(value, str):
        raise StoreError("A comment is text.")
    elif len(value) > MAX_COMMENT_CHARACTERS:
        raise StoreError(
            f"The comment has {len(value):,} characters, and the limit is {MAX_COMMENT_CHARACTERS:,}."
        )


def _require_rating(
    comparison: Comparison, message: UserMessage | None, side: Side | None, score: object
) -> None:
    if type(score) is not int or not 1 <= score <= 5:
        raise StoreError(f"A rating is a whole number from 1 to 5, not {score!r}.")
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
    if len({side for sent in ([message] if message else comparison.messages) for side in sent.replies}) < 2:
        raise StoreError("There is nothing to compare until both systems have replied.")
    if message and message.identical:
        raise StoreError("The two replies are identical, so they take no vote.")
