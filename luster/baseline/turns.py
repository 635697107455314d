"""The work that every decoder is given: whole greedy turns, from the history to the draft."""

from luster.model import turn_format
from luster.model.script import Job, Script
from luster.model.steps import Steps
from luster.model.vocabulary import Vocabulary
from luster.systems.luster import read_context
from luster.types import Conversation, State, Turn
from luster.world.venues import load_venues


def turn_job(vocabulary: Vocabulary, steps: Steps, conversation: Conversation, previous: State) -> Job[Turn]:
    def script() -> Script[Turn]:
        turn = yield from read_context(load_venues(), conversation, steps, previous)
        return (yield from turn_format.reply(turn, steps))

    return Job(vocabulary.prefix(turn_format.history(conversation.messages)), script())


def carried(previous: State, turn: Turn) -> State:
    latest = turn.state or {}
    return {domain: slots for domain, slots in previous.items() if domain not in latest} | latest
