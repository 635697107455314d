"""Chats, ratings and preferences in one SQLite file."""

from feedback_db.records import (
    HUMAN,
    MAX_COMMENT_CHARACTERS,
    SIMULATOR,
    Author,
    Choice,
    Comparison,
    Context,
    Label,
    Mode,
    Reply,
    Side,
    StoreError,
    Thread,
    UserMessage,
    Utterance,
)
from feedback_db.snapshot import Answer, Correction, Preference, Rating, Snapshot
from feedback_db.store import LabelCount, Store

__all__ = [
    "HUMAN",
    "MAX_COMMENT_CHARACTERS",
    "SIMULATOR",
    "Answer",
    "Author",
    "Choice",
    "Comparison",
    "Context",
    "Correction",
    "Label",
    "LabelCount",
    "Mode",
    "Preference",
    "Rating",
    "Reply",
    "Side",
    "Snapshot",
    "Store",
    "StoreError",
    "Thread",
    "UserMessage",
    "Utterance",
]
