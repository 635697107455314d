"""The supervised course of an encoder-decoder model: each history and its reply (UGRO's equation 2)."""

import random
from collections.abc import Iterator, Sequence
from itertools import count, islice

import torch
from accelerate import Accelerator
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from torch.nn.functional import cross_entropy

from luster.model.seq2seq import Seq2Seq, Tokens
from luster.types import Dialogue
from trainers.contexts import contexts

Pair = tuple[Tokens, Tokens]

# Of a pass, with padding. A CPU pays for padding, and a GPU for calls.
_CPU_TOKENS, _GPU_TOKENS = 768, 4096
_MULTIPLE = 16  # the CPU's matrix library keeps a kernel for every shape that it meets


class Replies:
    """The corpus as it is. Its order is fixed by the seed, so that a run can resume."""

    def __init__(
        self, network: Seq2Seq, dialogues: Sequence[Dialogue], held_out: Sequence[Dialogue], seed: int
    ) -> None:
        self._network, self._dialogues, self._seed = network, dialogues, seed
        self._validation, self.epoch_length = self._pairs(held_out), len(dialogues)

    def _pairs(self, dialogues: Sequence[Dialogue]) -> list[Pair]:
        return [
            (self._network.history(conversation.messages), self._network.reply(turn.response))
            for dialogue in dialogues
            for conversation, turn in contexts(dialogue.exchanges)
        ]

    def batches(self, first: int, size: int, accelerator: Accelerator) -> Iterator[list[Pair]]:
        epochs = (
            random.Random(f"{self._seed} epoch {epoch}").sample(self._dialogues, self.epoch_length)
            for epoch in count()
        )
        endless = (dialogue for epoch in epochs for dialogue in epoch)
        own = islice(endless, first + accelerator.process_index, None, accelerator.num_processes)
        while True:
            yield self._pairs(list(islice(own, size)))

    def learn(self, batch: Sequence[Pair]) -> Tensor:
        # The backbone's own dropout stays off: its weights are frozen, and on a CPU it is slow.
        for name, module in self._network.model.named_modules():
            module.training = "lora_dropout" in name
        total = torch.zeros((), device=self._network.model.device)
        for loss in self._losses(batch):
            loss.backward()
            total += loss.detach()
        return total

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        self._network.model.eval()
        return {"loss": round(float(sum(self._losses(self._validation))), 4)} if self._validation else {}

    def _losses(self, pairs: Sequence[Pair]) -> Iterator[Tensor]:
        """Each pass's part of the mean loss a token. A pass takes histories of like length."""
        model, tokens = self._network.model, sum(len(reply) for _, reply in pairs)
        left = sorted(pairs, key=lambda pair: -len(pair[0]))
        while left:
            rows = max(
                1, (_CPU_TOKENS if model.device.type == "cpu" else _GPU_TOKENS) // sum(map(len, left[0]))
            )
            (histories, replies), left = zip(*left[:rows], strict=True), left[rows:]
            with (
                torch.autocast(model.device.type, torch.bfloat16, enabled=model.dtype == torch.bfloat16),
                disable_input_dtype_casting(model),
            ):
                logits, _, targets = self._network.read(histories, replies, _MULTIPLE)
            yield cross_entropy(logits.float(), targets, reduction="sum") / tokens
