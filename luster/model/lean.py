"""The packed pass for Llama-like models on a CPU, where passes over memory cost as much as the products.

It computes what transformers and peft do, with LoRA added in place and no round trips to fp32.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import PreTrainedModel

from luster.model.attention import Attend

ARCHITECTURES = {"llama", "mistral", "qwen2"}

# For one row of tokens: the first layer with an adapter, and the states that enter it, which cannot change.
Memo = dict[int, Tensor]


def lean_states(
    model: PreTrainedModel, tokens: Tensor, positions: Tensor, attend: Attend, memo: Memo | None = None
) -> Tensor:
    """The last hidden state at every token of the row: (tokens, width)."""
    body = model.base_model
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
            mixed = attend(query, _rotated(key, cos, sin), value)
            states = _project(attention.o_proj, mixed).add_(states)
            normed = _normed(layer.post_attention_layernorm, states)
            inner = mlp.act_fn(_project(mlp.gate_proj, normed)) * _project(mlp.up_proj, normed)
            states = _project(mlp.down_proj, inner).add_(states)
        return body.norm(states)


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
