"""The bridge between the feedback store's plain records and the vocabulary."""

from feedback_db import Context, Store
from luster.home import home
from luster.types import Conversation, Turn

LEAST_TRAINING_LABELS = 20  # ratings and preferences


def open_store() -> Store:
    return Store(home() / "feedback.db")


def conversation_of(context: Context) -> Conversation:
    """The conversation as the system had it, with its offers and bookings."""
    conversation = Conversation(seed=context.seed)
    for role, content, reply in context.utterances:
        if role == "user":
            conversation = conversation.with_user(content)
        elif role == "assistant":  # an imported system prompt is kept for export, but no System takes one
            conversation = conversation.with_turn(
                Turn.from_json(reply.turn) if reply else Turn(response=content)
            )
    return conversation
