"""A modular system. The policy sees no words, and the generator sees one message and no database.

Its checkpoint holds the policy. The generator is the nearest adapter in its stack, and the tracker is the
system that the generator was stacked on, with its own weights.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import Self
from weakref import WeakValueDictionary

from luster.model import turn_format
from luster.model.checkpoints import WEIGHTS, Checkpoint
from luster.model.script import Job, Transcript
from luster.systems.luster import Luster, Reporter, Tell, job_seed, relay
from luster.systems.modular.network import ActNetwork
from luster.systems.modular.situation import Situation, as_read
from luster.types import GREEDY, Conversation, LusterError, Sampling, Turn, Update
from luster.world.venues import load_venues

# Systems that differ only in their policies share the language models.
_MODELS: WeakValueDictionary[str, Luster] = WeakValueDictionary()


def _model(checkpoint: Checkpoint) -> Luster:
    return _MODELS.get(checkpoint.id) or _MODELS.setdefault(checkpoint.id, Luster.load(checkpoint))


class Modular:
    """Its language models are loaded on first use, since training on acts has none."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        checkpoint.verify()
        self.name, self.checkpoint, self.steps = checkpoint.name, checkpoint.id, checkpoint.steps
        self.venues, self.policy = load_venues(), ActNetwork.load(checkpoint.folder)
        self._stack = checkpoint.stack()[::-1]

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        system = cls(checkpoint)
        _ = system.tracker, system.generator
        return system

    @cached_property
    def tracker(self) -> Luster:
        return _model(next(layer for layer in self._stack if layer.steps.tracks))

    @cached_property
    def generator(self) -> Luster:
        return _model(next(layer for layer in self._stack if (layer.folder / WEIGHTS).exists()))

    def respond(
        self, conversations: Sequence[Conversation], sampling: Sampling = GREEDY, seed: int = 0
    ) -> Iterator[Update]:
        situations, errors = self.observe(conversations, sampling)
        seeds = [job_seed(seed, position) for position in situations]
        decisions = self.policy.decide(list(situations.values()), self.steps, sampling, seeds)
        decided = dict(zip(situations, decisions, strict=True))

        def start(position: int, tell: Tell) -> None:
            if position in errors:
                raise errors[position]
            conversation, turn = conversations[position], decided[position].turn
            reporter = Reporter(self.venues, self.checkpoint, position, conversation, sampling, tell)
            reporter.progress(turn)
            reporter.follow(self.word(conversation, turn, sampling, job_seed(seed, position), reporter.hear))

        yield from relay(len(conversations), self.checkpoint, start)

    def observe(
        self, conversations: Sequence[Conversation], sampling: Sampling
    ) -> tuple[dict[int, Situation], dict[int, LusterError]]:
        """By position: what the policy is told of each conversation, or why it could not be read."""
        updates = self.tracker.track(conversations, sampling)
        tracked = {update.position: update.turn for update in updates if not update.error}
        situations = as_read([conversations[at] for at in tracked], list(tracked.values()), self.steps)
        errors = {update.position: update.error for update in updates if update.error}
        return dict(zip(tracked, situations, strict=True)), errors

    def word(
        self,
        conversation: Conversation,
        turn: Turn,
        sampling: Sampling,
        seed: int = 0,
        hear: Callable[[Turn], None] | None = None,
    ) -> Future[Transcript[Turn]]:
        """Have the generator draft a reply that says a turn's actions."""
        engine = self.generator.engine
        prefix = engine.vocabulary.prefix(turn_format.history(conversation.messages[-1:]))
        return engine.submit(Job(prefix, turn_format.reply(turn, self.steps, sampling, hear), seed))
