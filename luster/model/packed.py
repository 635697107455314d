"""The training forward pass: each shared prefix once, with many continuations that branch from it.

A dialogue is its messages, with a branch for each turn's steps. A PPO group is its context, with a
branch for each sample. All tokens go through the linear layers in one unpadded row.
"""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface, PreTrainedModel

from luster.model import lean
from luster.model.attention import Attend, Span, by_blocks, by_spans
from luster.model.lean import Memo

# Architectures whose only mixing of tokens is plain attention. The others get a row per branch.
_PACKABLE = {"llama", "mistral", "phi3", "qwen2", "qwen3", "gpt2"}
# The CPU's matrix library keeps a kernel for every shape that it meets, so lengths come from a short list.
_ROW_MULTIPLE = 64


class Branch(NamedTuple):
    fork: int  # how many of the trunk's tokens come before it
    tokens: Sequence[int]


class Tree(NamedTuple):
    trunk: Sequence[int]
    branches: Sequence[Branch]

    @property
    def size(self) -> int:
        return len(self.trunk) + sum(len(branch.tokens) for branch in self.branches)


def branch_states(model: PreTrainedModel, trees: Sequence[Tree], memo: Memo | None = None) -> Tensor:
    """The last hidden state at every branch token, in order: (tokens, width). peft models work too.

    Passing the same trees again with the same `memo`, at first empty, may save the layers below the adapter.
    """
    model = model.get_base_model() if hasattr(model, "get_base_model") else model
    longest = max(fork + len(tokens) for tree in trees for fork, tokens in tree.branches)
    window = getattr(model.config, "sliding_window", None) or longest
    if model.config.model_type in _PACKABLE and longest <= window:
        return _packed_states(model, trees, memo)
    return _row_states(model, trees)


def _row_states(model: PreTrainedModel, trees: Sequence[Tree]) -> Tensor:
    branches = [(tree.trunk[:fork], tokens) for tree in trees for fork, tokens in tree.branches]
    # Padding comes last, where a causal model cannot see it.
    rows = pad_sequence([torch.tensor([*before, *own]) for before, own in branches], batch_first=True)
    states = model.base_model(input_ids=rows.to(model.device), use_cache=False).last_hidden_state
    pairs = zip(states, branches, strict=True)
    return torch.cat([row[len(before) : len(before) + len(own)] for row, (before, own) in pairs])


def _tree_attention(
    module: torch.nn.Module,
    query: Tensor,  # (1, heads, row, head width)
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    attend: Attend,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    query = query * (query.shape[-1] ** -0.5 if scaling is None else scaling)
    mixed = attend(*(each[0].transpose(0, 1).to(value.dtype).contiguous() for each in (query, key, value)))
    return mixed.unflatten(1, (query.shape[1], -1))[None], None


AttentionInterface.register("luster_tree", _tree_attention)


def _packed_states(model: PreTrainedModel, trees: Sequence[Tree], memo: Memo | None) -> Tensor:
    trunks = [tree.trunk[: max(fork for fork, _ in tree.branches)] for tree in trees]
    branches = [(number, branch) for number, tree in enumerate(trees) for branch in tree.branches]
    runs = [*trunks, *(branch.tokens for _, branch in branches)]
    starts = [0, *accumulate(map(len, runs))]
    seen = [(0, 0)] * len(trunks) + [(starts[number], branch.fork) for number, branch in branches]
    spans = [Span(starts[at], len(run), *seen[at]) for at, run in enumerate(runs) if run]
    padding = [0] * (-starts[-1] % _ROW_MULTIPLE)
    tokens = [*chain.from_iterable(runs), *padding]
    positions = [*chain.from_iterable(range(span.fork, span.fork + span.length) for span in spans), *padding]
    attend = _attention(model, spans, len(tokens))
    if model.device.type == "cpu" and model.config.model_type in lean.ARCHITECTURES:
        states = lean.lean_states(model, torch.tensor(tokens), torch.tensor(positions), attend, memo)
        return states[starts[len(trunks)] : starts[-1]]
    usual, model.config._attn_implementation = model.config._attn_implementation, "luster_tree"
    try:
        states = model.base_model(
            input_ids=torch.tensor([tokens], device=model.device),
            position_ids=torch.tensor([positions], device=model.device),
            use_cache=False,
            attend=attend,
        ).last_hidden_state
    finally:
        model.config._attn_implementation = usual
    return states[0, starts[len(trunks)] : starts[-1]]


def _attention(model: PreTrainedModel, spans: Sequence[Span], row_length: int) -> Attend:
    if model.device.type == "cpu":
        return by_spans(spans)
    return by_blocks(spans, row_length, model.device, model.dtype)
