"""Networks that give a text a value."""

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain

import torch
from torch import Tensor, nn

from luster.model.downloads import fetch_backbone
from luster.types import LusterError
from trainers.critics.progress import OBSTACLES
from trainers.critics.texts import SEPARATOR
from trainers.rewards.simulator import FAILURE, SUCCESS, TURN
from trainers.rl_settings import PHRASES, PROGRESS

_BUCKETS, _HIDDEN = 4096, 15
_SCALE = 5  # a dialogue's rewards are large beside a step of the optimiser
_PHRASE_END = re.compile(f" ; |{re.escape(SEPARATOR)}")
_MESSAGE = re.compile("(system|user) : ")


def value_network(name: str) -> nn.Module:
    return ProgressValue() if name == PROGRESS else PhraseValue() if name == PHRASES else EncoderValue(name)


class ProgressValue(nn.Module):
    """Each obstacle lowers the chance of success by some factor, and costs some turns.

    Neither can turn into a gain, so a few dozen dialogues cannot teach it that a fault is worth making.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_hazards = nn.Parameter(torch.tensor([*OBSTACLES.values()]).log())
        self.log_turns = nn.Parameter(torch.zeros(len(OBSTACLES)))

    def forward(self, texts: Sequence[str]) -> Tensor:
        counts = self.log_turns.new_tensor([*map(_counts, texts)])
        chances = (-counts @ self.log_hazards.exp()).exp()
        return FAILURE + (SUCCESS - FAILURE) * chances + TURN * counts @ self.log_turns.exp()


@lru_cache(maxsize=1 << 16)
def _counts(text: str) -> tuple[int, ...]:
    return tuple(map(text.split(" ; ").count, OBSTACLES))


class PhraseValue(nn.Module):
    """A weight for each phrase, and a narrow hidden layer for the ways in which they combine."""

    def __init__(self) -> None:
        super().__init__()
        self.phrases = nn.EmbeddingBag(_BUCKETS, 1 + _HIDDEN, mode="sum")
        nn.init.normal_(self.phrases.weight, std=0.01)
        self.combined = nn.Linear(_HIDDEN, 1)

    def forward(self, texts: Sequence[str]) -> Tensor:
        bags, device = list(map(_buckets, texts)), self.phrases.weight.device
        starts = [0, *accumulate(map(len, bags[:-1]))]
        sums = self.phrases(torch.tensor([*chain(*bags)], device=device), torch.tensor(starts, device=device))
        return _SCALE * (sums[:, 0] + self.combined(sums[:, 1:].relu()).squeeze(-1))


@lru_cache(maxsize=1 << 16)
def _buckets(text: str) -> tuple[int, ...]:
    """A message counts word by word."""
    phrases = []
    for phrase in _PHRASE_END.split(text):
        if speaker := _MESSAGE.match(phrase):
            phrases += [f"{speaker[1]} {word}" for word in re.findall(r"\w+", phrase.lower())]
        else:
            phrases.append(phrase)
    return tuple(zlib.crc32(phrase.encode()) % _BUCKETS for phrase in phrases)


class EncoderValue(nn.Module):
    """A linear projection of an encoder's [CLS] embedding, as in figure A.1."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModel, AutoTokenizer

        super().__init__()
        folder = fetch_backbone(name)
        try:
            self.encoder = AutoModel.from_pretrained(folder, dtype=torch.float32)
            # The end of a text has the latest message and the action, so it is the start that may be cut.
            self.tokenizer = AutoTokenizer.from_pretrained(folder, truncation_side="left")
        except (OSError, ValueError) as error:
            raise LusterError(f"{name} cannot be loaded as a critic: {error}") from error
        if not self.tokenizer.cls_token:
            raise LusterError(f"{name} cannot be a critic: it is not an encoder with a [CLS] token.")
        self.projection = nn.Linear(self.encoder.config.hidden_size, 1)

    def forward(self, texts: Sequence[str]) -> Tensor:
        longest = min(self.tokenizer.model_max_length, self.encoder.config.max_position_embeddings)
        batch = self.tokenizer(
            [*texts], padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        states = self.encoder(**batch.to(self.encoder.device)).last_hidden_state
        return self.projection(states[:, 0]).squeeze(-1)
