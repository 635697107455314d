"""A bidirectional LSTM that tags values, and marks the acts that have no value in the text."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from luster.types import Act

UNKNOWN = 0  # the number of a feature that training never saw
_WIDTH, _HIDDEN = 128, 160


@dataclass(frozen=True)
class Inventory:
    """Everything that the network can be shown, and everything that it can say."""

    features: list[str]
    spans: list[Act]  # the intents, domains and slots whose values are found in the text
    marks: list[Act]  # whole acts

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {feature: number for number, feature in enumerate(self.features, 1)}

    @cached_property
    def slots(self) -> list[str]:
        """Tag 0 is outside any value; tag 2n + 1 begins a value of slot n, and 2n + 2 continues it."""
        return sorted({act.slot for act in self.spans})

    def encode(self, features: Sequence[str]) -> list[int]:
        return [self.numbers.get(feature, UNKNOWN) for feature in features]


class Scores(NamedTuple):
    tags: Tensor  # (batch, tokens, tags)
    spans: Tensor  # (batch, tokens, spans)
    marks: Tensor  # (batch, tokens, marks); a message's score is its best token's


class _ActHead(nn.Module):
    """Scores an act as the sum of its parts, so that a rare domain borrows what the others taught."""

    def __init__(self, acts: Sequence[Act]) -> None:
        super().__init__()
        parts = [
            {act, (act.domain,), (act.intent, act.slot), (act.intent, act.slot, act.value)} for act in acts
        ]
        every = sorted(set().union(*parts))
        self.linear = nn.Linear(2 * _HIDDEN, len(every))
        self.sums: Tensor
        self.register_buffer(
            "sums", torch.tensor([[float(part in own) for part in every] for own in parts]), False
        )

    def forward(self, hidden: Tensor) -> Tensor:
        return nn.functional.linear(hidden, self.sums @ self.linear.weight, self.sums @ self.linear.bias)


class Network(nn.Module):
    def __init__(self, inventory: Inventory, dropout: float = 0.0) -> None:
        super().__init__()
        self.inventory = inventory
        self.embedding = nn.EmbeddingBag(len(inventory.features) + 1, _WIDTH, mode="sum", padding_idx=UNKNOWN)
        self.context = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.GELU())
        self.norm = nn.LayerNorm(_WIDTH)
        self.lstm = nn.LSTM(2 * _WIDTH, _HIDDEN, 2, batch_first=True, bidirectional=True, dropout=dropout)
        self.dropout = nn.Dropout(dropout)
        self.tags = nn.Linear(2 * _HIDDEN, 2 * len(inventory.slots) + 1)
        self.spans, self.marks = _ActHead(inventory.spans), _ActHead(inventory.marks)
        with torch.no_grad():
            self.embedding.weight.mul_(0.1)
            self.marks.linear.bias.fill_(-1.5)  # nearly every act is absent

    def forward(self, tokens: Tensor, context: Tensor) -> Scores:
        """`tokens` is (batch, tokens, features), all of one length; `context` is (batch, features)."""
        words = self.norm(self.embedding(tokens.flatten(0, 1))).unflatten(0, tokens.shape[:2])
        setting = self.context(self.embedding(context))[:, None].expand_as(words)
        hidden = self.dropout(self.lstm(self.dropout(torch.cat([words, setting.to(words.dtype)], -1)))[0])
        return Scores(self.tags(hidden).float(), self.spans(hidden).float(), self.marks(hidden).float())

    def save(self, path: Path) -> None:
        weights = {name: weight.half() for name, weight in self.state_dict().items()}
        save_file(weights, path, {"inventory": json.dumps(asdict(self.inventory))})

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            lists = json.loads(file.metadata()["inventory"])
            acts = ([Act(*act) for act in lists[name]] for name in ("spans", "marks"))
            network = cls(Inventory(lists["features"], *acts))
            network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        return network.eval()


def padded(rows: Sequence[Sequence[int]]) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[UNKNOWN] * (width - len(row))] for row in rows])
