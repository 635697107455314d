"""An encoder-decoder model, such as Flan-T5, that reads a dialogue's history and writes the reply."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from luster.model import turn_format
from luster.model.backbone import load_merged
from luster.model.checkpoints import Checkpoint
from luster.model.reference import cache_argument
from luster.model.vocabulary import Vocabulary
from luster.types import Message

Tokens = tuple[int, ...]

_SPEAKERS = {"user": "User:", "assistant": "Assistant:"}


class Written(NamedTuple):
    tokens: Tokens  # with the end token, unless the reply was cut off
    log_probabilities: list[float]


def _padded(rows: Sequence[Tokens], filler: int, device: torch.device, multiple: int = 1) -> Tensor:
    table = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler)
    return torch.nn.functional.pad(table, (0, -table.shape[1] % multiple), value=filler).to(device)


class Seq2Seq:
    """Training, sampling and scoring all go through it."""

    def __init__(self, model: PreTrainedModel, vocabulary: Vocabulary, history_tokens: int) -> None:
        self.model, self.vocabulary, self._history_tokens = model, vocabulary, history_tokens
        self._special = {*vocabulary.banned, vocabulary.end}
        # T5's output layer has more rows than its tokenizer has tokens.
        unused = range(len(vocabulary.tokenizer), model.get_output_embeddings().out_features)
        self._banned = torch.tensor([*vocabulary.banned, *unused], device=model.device)

    @classmethod
    def load(cls, checkpoint: Checkpoint, device: torch.device) -> Self:
        """In fp32. It reads as much of a history as its last supervised training did."""
        model, vocabulary = load_merged(checkpoint)
        *_, taught = (layer for layer in checkpoint.stack() if layer.training.get("method") == "supervised")
        return cls(model.to(device), vocabulary, taught.training["settings"]["history_tokens"])

    def history(self, messages: Sequence[Message]) -> Tokens:
        """The earliest tokens give way."""
        pieces = [*(f"{_SPEAKERS[role]} {text}" for role, text in messages), _SPEAKERS["assistant"]]
        tokens = [token for piece in pieces for token in self._plain(piece)]
        return (*tokens, self.vocabulary.end)[-self._history_tokens :]

    def reply(self, text: str) -> Tokens:
        return (*self._plain(text), self.vocabulary.end)[: turn_format.RESPONSE_TOKENS]

    def text(self, tokens: Tokens) -> str:
        return self.vocabulary.decode(tokens).strip()

    def _plain(self, text: str) -> list[int]:
        """SentencePiece holds "</s>" as an ordinary piece, so text that spells it would end the input."""
        return [token for token in self.vocabulary.encode(text) if token not in self._special]

    def _encoded(self, histories: Sequence[Tokens], copies: int, multiple: int = 1) -> tuple[Tensor, Tensor]:
        """The encoder's states and their mask. Each history is read once, however many replies it gets."""
        tokens = _padded(histories, -1, self.model.device, multiple)
        mask = tokens >= 0
        states = self.model.get_encoder()(input_ids=tokens.clamp(min=0), attention_mask=mask)[0]
        return states.repeat_interleave(copies, 0), mask.repeat_interleave(copies, 0)

    def distributions(self, logits: Tensor, temperature: float) -> Tensor:
        return (logits.float().index_fill(-1, self._banned, -torch.inf) / temperature).log_softmax(-1)

    def read(
        self, histories: Sequence[Tokens], replies: Sequence[Tokens], multiple: int = 1
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The logits and the last hidden state before each token of the replies, and those tokens, in a row.

        Each history has the same number of replies. Lengths are padded to a `multiple`.
        """
        states, mask = self._encoded(histories, len(replies) // len(histories), multiple)
        targets = _padded(replies, -1, self.model.device, multiple)
        start = torch.full_like(targets[:, :1], self.model.config.decoder_start_token_id)
        output = self.model(
            encoder_outputs=(states,),
            attention_mask=mask,
            decoder_input_ids=torch.cat([start, targets[:, :-1].clamp(min=0)], 1),
            use_cache=False,
            output_hidden_states=True,
        )
        real = targets >= 0
        return output.logits[real], output.decoder_hidden_states[-1][real], targets[real]

    @torch.no_grad()
    def write(
        self, histories: Sequence[Tokens], count: int, temperature: float, draws: torch.Generator
    ) -> list[Written]:
        """`count` replies to each history in turn.

        Not `generate`, which draws from the generator that all threads share, and applies the backbone's own
        settings, such as beams, that scoring would not.
        """
        states, mask = self._encoded(histories, count)
        written = [Written((), []) for _ in states]
        rows, cache, argument = list(range(len(states))), None, cache_argument(self.model)
        last = torch.full((len(rows), 1), self.model.config.decoder_start_token_id, device=states.device)
        for _ in range(turn_format.RESPONSE_TOKENS):
            output = self.model(
                encoder_outputs=(states,),
                attention_mask=mask,
                decoder_input_ids=last,
                use_cache=True,
                **{argument: cache},
            )
            cache, chances = (
                output[argument],
                self.distributions(output.logits[:, -1], temperature or 1),
            )
            if temperature:
                below = chances.exp().cumsum(-1)
                # In (0, 1], so that a token with no chance is never drawn.
                drawn = 1 - torch.rand(len(rows), 1, generator=draws).to(below.device)
                last = torch.searchsorted(below, drawn * below[:, -1:])
            else:
                last = chances.argmax(-1, keepdim=True)
            chosen = zip(rows, last[:, 0].tolist(), chances.gather(1, last)[:, 0].tolist(), strict=True)
            for row, token, chance in chosen:
                tokens, before = written[row]
                written[row] = Written((*tokens, token), [*before, chance])
            [going] = (last[:, 0] != self.vocabulary.end).nonzero(as_tuple=True)
            if not len(going):
                break
            if len(going) < len(rows):
                cache.batch_select_indices(going)
                states, mask, last = states[going], mask[going], last[going]
                rows = [rows[place] for place in going.tolist()]
        return written
