"""The work that every decoder is given: whole greedy turns, from the history to the draft."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from luster.model import turn_format
from luster.model.engine import Engine
from luster.model.script import Job, Script, Transcript
from luster.model.steps import Steps
from luster.model.vocabulary import Vocabulary
from luster.systems.luster import read_context
from luster.types import Conversation, Exchange, State, Turn
from luster.world.venues import load_venues

Decoder = Callable[[Sequence[Job[Any]]], list[Transcript[Any]]]


def conversations(exchanges: Sequence[Exchange]) -> Iterator[Conversation]:
    """The conversation at each user message, with the corpus's replies before it."""
    conversation = Conversation()
    for exchange in exchanges:
        yield (conversation := conversation.with_user(exchange.user))
        conversation = conversation.with_turn(Turn(response=exchange.turn.response))


def turn_job(vocabulary: Vocabulary, steps: Steps, conversation: Conversation, previous: State) -> Job[Turn]:
    def script() -> Script[Turn]:
        turn = yield from read_context(load_venues(), conversation, steps, previous)
        return (yield from turn_format.reply(turn, steps))

    return Job(vocabulary.prefix(turn_format.history(conversation.messages)), script())


def carried(previous: State, turn: Turn) -> State:
    latest = turn.state or {}
    return {domain: slots for domain, slots in previous.items() if domain not in latest} | latest


def through(engine: Engine) -> Decoder:
    return lambda jobs: [future.result() for future in [engine.submit(job) for job in jobs]]
