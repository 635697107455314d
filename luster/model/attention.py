"""Attention over a packed row, in which each span sees itself and the start of its trunk.

Queries, keys and values are (tokens, heads, width), and the queries are already scaled. A CPU pays for
padding, so it goes span by span. A GPU pays for calls, so it pads spans of like size into a few blocks.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

from luster.model.hardware import ATTENTION_KERNELS

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]  # gives (tokens, heads * width)

_LONGEST_SPAN = 128  # cutting a long one saves most of the scores that its causal mask would hide
# The CPU's matrix library keeps a kernel for every shape that it meets.
_QUERY_MULTIPLE, _KEY_MULTIPLE = 16, 32
_BLOCKS, _BLOCK_MULTIPLE = 5, 16


class Span(NamedTuple):
    """A run of the packed row, and the start of the trunk that it also sees."""

    start: int
    length: int
    trunk_start: int
    fork: int


def by_spans(spans: Sequence[Span]) -> Attend:
    """The CPU's fused kernel is slow in bf16. This takes one product for all the heads that share a key."""
    pieces = [piece for span in spans for piece in _pieces(span)]
    return lambda query, key, value: _SpanAttention.apply(query, key, value, pieces)


def _pieces(span: Span) -> list[Span]:
    if span.fork:
        return [span]
    offsets = range(0, span.length, _LONGEST_SPAN)
    return [Span(span.start + at, min(_LONGEST_SPAN, span.length - at), span.start, at) for at in offsets]


def _rows(heads: Tensor, span: Span, key_heads: int) -> Tensor:
    """A span's (tokens, heads, width) as (key heads, padded tokens * heads of each, width)."""
    own = heads[span.start : span.start + span.length].unflatten(1, (key_heads, -1)).transpose(0, 1)
    return pad(own, (0, 0, 0, 0, 0, -span.length % _QUERY_MULTIPLE)).flatten(1, 2)


def _put_rows(heads: Tensor, span: Span, rows: Tensor) -> None:
    own = heads[span.start : span.start + span.length].unflatten(1, (len(rows), -1)).transpose(0, 1)
    own.copy_(rows.unflatten(1, (-1, own.shape[2]))[:, : span.length])


class _SpanAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, spans: Sequence[Span]) -> Tensor:
        key_heads, memory = key.shape[1], torch.cat([key, value], 1).transpose(0, 1).contiguous()
        longest = max(span.length for span in spans) + _KEY_MULTIPLE
        future = query.new_full((longest, longest), -torch.inf).triu_(1)[:, None]
        mixed, kept = torch.zeros_like(query), []
        for span in spans:
            start, length, trunk_start, fork = span
            filler = memory.new_zeros(len(memory), -(fork + length) % _KEY_MULTIPLE, memory.shape[2])
            seen = [memory[:, trunk_start : trunk_start + fork], memory[:, start : start + length], filler]
            keys, values = torch.cat(seen, 1).chunk(2)
            queries = _rows(query, span, key_heads)
            scores = queries @ keys.mT
            own = scores.unflatten(1, (-1, query.shape[1] // key_heads))[..., fork:]
            own += future[: own.shape[1], :, : own.shape[3]]
            shares = scores.softmax(-1)
            _put_rows(mixed, span, shares @ values)
            kept += [queries, keys, values, shares]
        ctx.save_for_backward(*kept)
        ctx.spans, ctx.memory_shape, ctx.query_shape = spans, memory.shape, query.shape
        return mixed.flatten(1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        gradient, kept = gradient.reshape(ctx.query_shape), ctx.saved_tensors
        of_query = torch.zeros_like(gradient)
        of_key, of_value = gradient.new_zeros(ctx.memory_shape).chunk(2)
        for number, span in enumerate(ctx.spans):
            start, length, trunk_start, fork = span
            queries, keys, values, shares = kept[4 * number : 4 * number + 4]
            of_mixed = _rows(gradient, span, len(keys))
            of_scores = torch._softmax_backward_data(of_mixed @ values.mT, shares, -1, shares.dtype)
            _put_rows(of_query, span, of_scores @ keys)
            for total, part in ((of_key, of_scores.mT @ queries), (of_value, shares.mT @ of_mixed)):
                total[:, trunk_start : trunk_start + fork] += part[:, :fork]
                total[:, start : start + length] += part[:, fork : fork + length]
        return of_query, of_key.transpose(0, 1), of_value.transpose(0, 1), None


def by_blocks(spans: Sequence[Span], row_length: int, device: torch.device, dtype: torch.dtype) -> Attend:
    layout = _layout(spans, row_length, device, dtype)

    def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        def blocks(heads: Tensor, positions: Tensor, side: int) -> list[Tensor]:
            gathered = heads.index_select(0, positions)
            if heads.shape[1] < query.shape[1]:
                gathered = gathered.repeat_interleave(query.shape[1] // heads.shape[1], dim=1)
            shapes = [(mask.shape[0], mask.shape[side]) for mask in layout.masks]
            parts = zip(gathered.split([count * length for count, length in shapes]), shapes, strict=True)
            return [part.unflatten(0, shape).transpose(1, 2) for part, shape in parts]

        inputs = blocks(query, layout.queries, 2), blocks(key, layout.keys, 3), blocks(value, layout.keys, 3)
        with sdpa_kernel(ATTENTION_KERNELS):
            mixed = [
                scaled_dot_product_attention(*block, scale=1.0).transpose(1, 2).flatten(0, 1)
                for block in zip(*inputs, layout.masks, strict=True)
            ]
        return torch.cat(mixed).index_select(0, layout.back).flatten(1)

    return attend


class _Layout(NamedTuple):
    queries: Tensor  # positions in the row, block after block
    keys: Tensor
    masks: list[Tensor]  # (spans, 1, queries, keys), to add to the scores
    back: Tensor  # for each position in the row, its place among the queries


def _layout(spans: Sequence[Span], row_length: int, device: torch.device, dtype: torch.dtype) -> _Layout:
    spans = sorted(spans, key=lambda span: (span.fork == 0, span.length // 48, span.fork + span.length))
    per_block = -(-len(spans) // _BLOCKS)
    queries, keys, masks, real = [], [], [], []
    for first in range(0, len(spans), per_block):
        block = spans[first : first + per_block]
        start, length, trunk_start, fork = torch.tensor(block, device=device).T[..., None]
        query = torch.arange(_round_up(max(span.length for span in block)), device=device)
        key = torch.arange(_round_up(max(span.fork + span.length for span in block)), device=device)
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


def _round_up(count: int) -> int:
    return count + -count % _BLOCK_MULTIPLE
