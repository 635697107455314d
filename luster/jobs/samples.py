"""The conversations that a run answers before and after training, for people to read."""

import tomllib
from collections.abc import Callable, Sequence
from importlib.resources import files

from luster.types import Conversation, Message, Turn

Answer = Callable[[Sequence[Conversation]], Sequence[Turn]]


def sample_replies(answer: Answer) -> dict[str, str]:
    """By the message that each answers. They hold no rater's words, which erasing would miss."""
    written = tomllib.loads(files(__package__).joinpath("samples.toml").read_text("utf-8"))["conversations"]
    conversations = [
        Conversation(tuple(Message("assistant" if at % 2 else "user", text) for at, text in enumerate(texts)))
        for texts in written
    ]
    return {texts[-1]: turn.response for texts, turn in zip(written, answer(conversations), strict=False)}
