"""The training forward pass: each shared prefix once, with many continuations that branch from it.

A dialogue is its messages, with a branch for each turn's steps. A PPO group is its context, with a
branch for each sample. All tokens go through the linear layers in one unpadded row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface, PreTrainedModel

from luster.model import lean
from luster.model.lean import Memo, Span

# Architectures whose only mixing of tokens is plain attention. The others get a row per branch.
_PACKABLE = {"llama", "mistral", "phi3", "qwen2", "qwen3", "gpt2"}
# The CPU's matrix library keeps a kernel for every shape that it meets, so lengths come from a short list.
_ROW_MULTIPLE = 64
_GPU_BLOCKS = 5
# Not cuDNN's, which compiles a kernel for every new shape.
_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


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


@dataclass(frozen=True)
class _Layout:
    """Spans of like size are padded into blocks, and each block is one attention call."""

    queries: Tensor  # positions in the row, block after block
    keys: Tensor
    masks: list[Tensor]  # (spans, 1, queries, keys), to add to the scores
    back: Tensor  # for each position in the row, its place among the queries


def _blocking(spans: int, device: torch.device) -> tuple[int, int]:
    """Spans a block, and what to pad them to a multiple of. A CPU pays for padding, and a GPU for calls."""
    return (1, 32) if device.type == "cpu" else (-(-spans // _GPU_BLOCKS), 16)


def _layout(spans: list[Span], row_length: int, device: torch.device, dtype: torch.dtype) -> _Layout:
    spans = sorted(spans, key=lambda span: (span.fork == 0, span.length // 48, span.fork + span.length))
    per_block, multiple = _blocking(len(spans), device)
    queries, keys, masks, real = [], [], [], []
    for first in range(0, len(spans), per_block):
        block = spans[first : first + per_block]
        start, length, trunk_start, fork = torch.tensor(block, device=device).T[..., None]
        query = torch.arange(_round_up(max(span.length for span in block), multiple), device=device)
        key = torch.arange(_round_up(max(span.fork + span.length for span in block), multiple), device=device)
        queries.append((start + torch.minimum(query, length - 1)).flatten())
        own = start + torch.minimum(key - fork, length - 1)
        keys.append(torch.where(key < fork, trunk_start + key, own).flatten())
        real.append((query < length).flatten())
        hidden = key > (fork + query)[:, None, :, None]
        masks.append(torch.zeros(hidden.shape, dtype=dtype, device=device).masked_fill_(hidden, -torch.inf))
    places = torch.cat(real).nonzero()[:, 0]
    back = torch.zeros(row_length, dtype=torch.long, device=device)
    back[torch.cat(queries)[places]] = places
    return _Layout(torch.cat(queries), torch.cat(keys), masks, back)


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _attend_by_products(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None
) -> Tensor:
    """The CPU's fused kernel is slow in bf16."""
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    return ((query * scale) @ key.mT).add_(mask).softmax(-1) @ value


def _tree_attention(
    module: torch.nn.Module,
    query: Tensor,  # (1, heads, row, head width)
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    layout: _Layout,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    def blocks(states: Tensor, positions: Tensor, side: int) -> list[Tensor]:
        gathered = states[0].transpose(0, 1).index_select(0, positions)
        if gathered.shape[1] < query.shape[1]:
            gathered = gathered.repeat_interleave(query.shape[1] // gathered.shape[1], dim=1)
        shapes = [(mask.shape[0], mask.shape[side]) for mask in layout.masks]
        parts = gathered.to(value.dtype).split([spans * length for spans, length in shapes])
        return [part.unflatten(0, shape).transpose(1, 2) for part, shape in zip(parts, shapes, strict=True)]

    inputs = blocks(query, layout.queries, 2), blocks(key, layout.keys, 3), blocks(value, layout.keys, 3)
    attend = _attend_by_products if value.device.type == "cpu" else scaled_dot_product_attention
    mixed = [attend(*block, scale=scaling) for block in zip(*inputs, layout.masks, strict=True)]
    mixed = [block.transpose(1, 2).flatten(0, 1) for block in mixed]
    return torch.cat(mixed).index_select(0, layout.back)[None], None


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
    if model.device.type == "cpu" and model.config.model_type in lean.ARCHITECTURES:
        states = lean.lean_states(model, torch.tensor(tokens), torch.tensor(positions), spans, memo)
        return states[starts[len(trunks)] : starts[-1]]
    usual, model.config._attn_implementation = model.config._attn_implementation, "luster_tree"
    try:
        with sdpa_kernel(_BACKENDS):
            states = model.base_model(
                input_ids=torch.tensor([tokens], device=model.device),
                position_ids=torch.tensor([positions], device=model.device),
                use_cache=False,
                layout=_layout(spans, len(tokens), model.device, model.dtype),
            ).last_hidden_state
    finally:
        model.config._attn_implementation = usual
    return states[0, starts[len(trunks)] : starts[-1]]
