"""UGRO as a Policy: a fresh LoRA adapter on top of a checkpoint. It samples and scores in fp32."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from peft import get_peft_model

from luster.model.backbone import save_adapter
from luster.model.checkpoints import Checkpoint, register_child
from luster.model.seq2seq import Seq2Seq, Tokens, Written
from luster.systems.policy import Group, Sample, Scores
from luster.systems.policy_causal import top_lora
from luster.types import Conversation, Sampling, Turn

Trace = tuple[Tokens, float]  # a sample's reply or a group's history, and the temperature


class Seq2SeqPolicy:
    def __init__(
        self, parent: Checkpoint, device: torch.device, rank: int, layer_share: float, context_tokens: int
    ) -> None:
        self._parent, self._context_tokens = parent, context_tokens
        self._network = Seq2Seq.load(parent, device)
        model = self._network.model
        self.width: int = model.get_output_embeddings().in_features
        lora = top_lora(model, rank, layer_share)
        lora.task_type = "SEQ_2_SEQ_LM"
        # Never in training mode: dropout would make the scores differ from what was sampled.
        self.model = get_peft_model(model, lora).eval()

    def sample(
        self, conversations: Sequence[Conversation], count: int, sampling: Sampling, seed: int
    ) -> list[Group[Trace]]:
        histories = ((each, self._network.history(each.messages)) for each in conversations)
        if not (readable := [pair for pair in histories if len(pair[1]) <= self._context_tokens]):
            return []
        temperature, draws = sampling.response_temperature, torch.Generator().manual_seed(seed % 2**63)
        written = iter(self._network.write([history for _, history in readable], count, temperature, draws))
        return [
            Group(
                conversation,
                tuple(self._sample(next(written), temperature) for _ in range(count)),
                (history, temperature),
            )
            for conversation, history in readable
        ]

    def _sample(self, reply: Written, temperature: float) -> Sample[Trace]:
        text, chances = self._network.text(reply.tokens), torch.tensor(reply.log_probabilities)
        no_acts = torch.zeros(len(chances), dtype=torch.bool)
        return Sample(Turn(draft=text, response=text), chances, no_acts, (reply.tokens, temperature))

    def score(self, group: Group[Trace], start: bool = False) -> Scores:
        history, temperature = group.shared
        with self.model.disable_adapter() if start else nullcontext():
            logits, features, tokens = self._network.read(
                [history], [each.trace[0] for each in group.samples]
            )
        chances, nothing = self._network.distributions(logits, temperature), features.new_zeros(0)
        entropies = nothing if start else torch.special.entr(chances.detach().exp()).sum(-1)
        return Scores(chances.gather(1, tokens[:, None])[:, 0], entropies, features, nothing)

    def register(self, name: str, training: dict[str, Any]) -> Checkpoint:
        return register_child(name, partial(save_adapter, self.model), self._parent, training)

    def close(self) -> None:
        """It holds no thread and no engine."""
