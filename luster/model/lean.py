"""The packed pass for Llama-like models on a CPU, where passes over memory cost as much as the products.

It computes what transformers and peft do, with LoRA added in place, no round trips to fp32, and one
attention product for all the query heads that share a key head.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad
from transformers import PreTrainedModel

ARCHITECTURES = {"llama", "mistral", "qwen2"}
_LONGEST_SPAN = 128  # cutting a long one saves most of the scores that its causal mask would hide
# The CPU's matrix library keeps a kernel for every shape that it meets.
_QUERY_MULTIPLE, _KEY_MULTIPLE = 16, 32


# For one row of tokens: the first layer with an adapter, and the states that enter it, which cannot change.
Memo = dict[int, Tensor]


class Span(NamedTuple):
    """A run of the packed row, and the start of the trunk that it also sees."""

    start: int
    length: int
    trunk_start: int
    fork: int


def lean_states(
    model: PreTrainedModel, tokens: Tensor, positions: Tensor, spans: Sequence[Span], memo: Memo | None = None
) -> Tensor:
    """The last hidden state at every token of the row: (tokens, width)."""
    body, spans = model.base_model, [piece for span in spans for piece in _pieces(span)]
    with torch.autocast("cpu", enabled=False):
        states = body.embed_tokens(tokens)
        cos, sin = (
            each[0, :, None].unflatten(-1, (2, -1)) for each in body.rotary_emb(states, positions[None])
        )
        sin = sin * sin.new_tensor([[-1], [1]])
        first, states = next(iter(memo.items())) if memo else (0, states)
        for number, layer in enumerate(body.layers[first:], first):
            attention, mlp = layer.self_attn, layer.mlp
            if memo is not None and not memo and any(hasattr(module, "lora_A") for module in layer.modules()):
                memo[number] = states
            normed = _normed(layer.input_layernorm, states)
            query, key, value = (
                _project(each, normed).view(len(tokens), -1, attention.head_dim)
                for each in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            query = _rotated(query, cos * attention.scaling, sin * attention.scaling)
            mixed = _Attention.apply(query, _rotated(key, cos, sin), value, spans)
            states = _project(attention.o_proj, mixed).add_(states)
            normed = _normed(layer.post_attention_layernorm, states)
            inner = mlp.act_fn(_project(mlp.gate_proj, normed)) * _project(mlp.up_proj, normed)
            states = _project(mlp.down_proj, inner).add_(states)
        return body.norm(states)


def _pieces(span: Span) -> list[Span]:
    if span.fork:
        return [span]
    offsets = range(0, span.length, _LONGEST_SPAN)
    return [Span(span.start + at, min(_LONGEST_SPAN, span.length - at), span.start, at) for at in offsets]


def _project(layer: Any, inputs: Tensor) -> Tensor:
    outputs = linear(inputs, layer.weight, layer.bias)
    if hasattr(layer, "lora_A") and not layer.disable_adapters:
        down, up = (factor["default"].weight.to(inputs.dtype) for factor in (layer.lora_A, layer.lora_B))
        narrow = linear(layer.lora_dropout["default"](inputs), down) * layer.scaling["default"]
        outputs.addmm_(narrow, up.T.contiguous())
    return outputs


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    halves = heads.unflatten(-1, (2, -1))
    return torch.addcmul(halves * cos, halves.flip(-2), sin).flatten(-2)


def _normed(norm: nn.Module, states: Tensor) -> Tensor:
    return _UnitScale.apply(states, norm.variance_epsilon) * norm.weight


class _UnitScale(torch.autograd.Function):
    """RMS normalisation."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(states, dim=-1, keepdim=True, dtype=torch.float32)
        scale = (length.square() / states.shape[-1] + epsilon).rsqrt().to(states.dtype)
        ctx.save_for_backward(scaled := states * scale, scale)
        return scaled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        scaled, scale = ctx.saved_tensors
        along = (gradient * scaled).sum(-1, keepdim=True) / scaled.shape[-1]
        return torch.addcmul(gradient, scaled, along, value=-1).mul_(scale), None


def _rows(heads: Tensor, span: Span, key_heads: int) -> Tensor:
    """A span's (tokens, heads, width) as (key heads, padded tokens * heads of each, width)."""
    own = heads[span.start : span.start + span.length].unflatten(1, (key_heads, -1)).transpose(0, 1)
    return pad(own, (0, 0, 0, 0, 0, -span.length % _QUERY_MULTIPLE)).flatten(1, 2)


def _put_rows(heads: Tensor, span: Span, rows: Tensor) -> None:
    own = heads[span.start : span.start + span.length].unflatten(1, (len(rows), -1)).transpose(0, 1)
    own.copy_(rows.unflatten(1, (-1, own.shape[2]))[:, : span.length])


class _Attention(torch.autograd.Function):
    """Span by span, on (tokens, heads, width). The queries are already scaled."""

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
