"""A conversation as a chat model is given it."""

from collections.abc import Sequence

from luster.types import Message
from luster.world.ontology import DOMAINS

PROMPT = (
    "You work at a help desk for visitors to Cambridge, England, and you find and book things for them. "
    f"The desk covers: {', '.join(DOMAINS)}. Answer in a few plain sentences, without lists or formatting."
)


def chat_messages(prompt: str, messages: Sequence[Message]) -> list[dict[str, str]]:
    opening = [{"role": "system", "content": prompt}] if prompt else []
    return [*opening, *(message._asdict() for message in messages)]
