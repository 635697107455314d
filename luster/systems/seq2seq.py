"""UGRO's system: from the history straight to a reply, with no state, database or fact check."""

from collections.abc import Iterator, Sequence

import torch

from luster.model.checkpoints import Checkpoint
from luster.model.hardware import best_device
from luster.model.seq2seq import Seq2Seq
from luster.systems.luster import require_answerable
from luster.types import GREEDY, Conversation, LusterError, Sampling, Turn, Update

_BATCH = 32


class Ugro:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, self.checkpoint = checkpoint.name, checkpoint.id
        self.network = Seq2Seq.load(checkpoint, best_device())

    def respond(
        self, conversations: Sequence[Conversation], sampling: Sampling = GREEDY, seed: int = 0
    ) -> Iterator[Update]:
        histories = {}
        for position, conversation in enumerate(conversations):
            try:
                require_answerable(conversation.messages)
            except LusterError as error:
                yield Update(position, Turn(checkpoint=self.checkpoint), True, error)
            else:
                histories[position] = self.network.history(conversation.messages)
        by_length = sorted(histories, key=lambda position: len(histories[position]))
        draws = torch.Generator().manual_seed(seed % 2**63)
        for first in range(0, len(by_length), _BATCH):
            batch = by_length[first : first + _BATCH]
            written = self.network.write(
                [histories[at] for at in batch], 1, sampling.response_temperature, draws
            )
            for position, reply in zip(batch, written, strict=True):
                turn = Turn(response=self.network.text(reply.tokens), checkpoint=self.checkpoint)
                yield Update(position, turn, True)
