"""The conversations that every decoder is given, and the engine as a decoder."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from luster.model.engine import Engine
from luster.model.script import Job, Transcript
from luster.types import Conversation, Exchange, Turn

Decoder = Callable[[Sequence[Job[Any]]], list[Transcript[Any]]]


def conversations(exchanges: Sequence[Exchange]) -> Iterator[Conversation]:
    """The conversation at each user message, with the corpus's replies before it."""
    conversation = Conversation()
    for exchange in exchanges:
        yield (conversation := conversation.with_user(exchange.user))
        conversation = conversation.with_turn(Turn(response=exchange.turn.response))


def through(engine: Engine) -> Decoder:
    return lambda jobs: [future.result() for future in [engine.submit(job) for job in jobs]]
