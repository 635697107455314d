"""The forward pass of a Llama-like model in plain torch, for GPUs and for exact arithmetic on a CPU."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional
from torch.nn.attention import sdpa_kernel
from transformers import PreTrainedModel

from luster.model.engine.network import (
    CACHE_BYTES,
    PAGE,
    Feed,
    Layout,
    Limits,
    cache_limits,
    lay_out,
    rotary_tables,
)
from luster.model.hardware import ATTENTION_KERNELS

_SHARE_OF_GPU = 0.2
_MOST_PAGES = 8192


class Group(NamedTuple):
    """Feeds of about one length, padded to the longest."""

    rows: torch.Tensor  # [feeds, tokens]; padding repeats a feed's last row
    pages: torch.Tensor  # [feeds * pages]
    mask: torch.Tensor  # [feeds, 1, query heads to a key head * tokens, pages * PAGE]


class TorchNetwork:
    """Uses the model's own weights, not copies."""

    def __init__(self, model: PreTrainedModel) -> None:
        config, self._model = model.config, model
        self._key_heads, self._width = config.num_key_value_heads, model.model.layers[0].self_attn.head_dim
        self._group = config.num_attention_heads // self._key_heads
        self._device, self._dtype = model.device, model.dtype
        self.head = model.lm_head.weight.detach()
        self._cache = self.head.new_zeros(config.num_hidden_layers, 0, PAGE, 2 * self._key_heads, self._width)
        page_bytes = config.num_hidden_layers * self._cache.shape[2:].numel() * self._dtype.itemsize
        on_cuda = self._device.type == "cuda"
        budget = int(torch.cuda.mem_get_info(self._device)[1] * _SHARE_OF_GPU) if on_cuda else CACHE_BYTES
        pages, context = cache_limits(config, min(budget, _MOST_PAGES * page_bytes), page_bytes)
        if on_cuda:
            self.limits = Limits(context, pages, rows=8192, streams=384, pass_cost=2000, stream_cost=8)
        else:
            self.limits = Limits(context, pages, rows=512, streams=32, pass_cost=16, stream_cost=2)
        self._cosines, self._sines = (table.to(self._dtype) for table in rotary_tables(model, context))

    def refresh(self, weights: Mapping[str, torch.Tensor]) -> None:
        for name, weight in weights.items():
            self._model.get_parameter(name).detach().copy_(weight)

    def copy_page(self, source: int, target: int) -> None:
        self._hold(target)
        self._cache[:, target] = self._cache[:, source]

    def read(self, feeds: Sequence[Feed]) -> torch.Tensor:
        layout, decoder = lay_out(feeds), self._model.model
        self._hold(int(layout.tables.max()))
        pages = layout.tables[layout.feeds, layout.positions // PAGE]
        slots, positions = (
            self._tensor(pages * PAGE + layout.positions % PAGE),
            self._tensor(layout.positions),
        )
        cosines, sines = self._cosines[positions, None], self._sines[positions, None]
        groups, order = self._groups(layout, positions)
        heads = self._group * self._key_heads
        x = decoder.embed_tokens(self._tensor(layout.tokens))
        with sdpa_kernel(ATTENTION_KERNELS):
            for layer, cache in zip(decoder.layers, self._cache, strict=True):
                attention, mlp = layer.self_attn, layer.mlp
                projected = _project(attention, _normalise(layer.input_layernorm, x))
                projected = projected.view(len(x), -1, self._width)  # queries, keys, values
                turning = projected[:, : heads + self._key_heads, : cosines.shape[-1]]
                swapped = turning.roll(cosines.shape[-1] // 2, -1)
                turning.mul_(cosines).addcmul_(swapped, sines)
                cache.flatten(0, 1)[slots] = projected[:, heads:]
                attended = torch.cat([self._attend(projected[:, :heads], cache, group) for group in groups])
                x = x + attention.o_proj(attended[order])
                x = x + mlp(_normalise(layer.post_attention_layernorm, x))
        return _normalise(decoder.norm, x[self._tensor(np.array(layout.wanted, np.int64))]).float()

    def logits(self, hidden: torch.Tensor) -> torch.Tensor:
        return functional.linear(hidden.to(self._dtype), self.head).float()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)

    def _hold(self, page: int) -> None:
        """Grow the cache as it is used, so that an idle engine leaves the memory to others."""
        layers, held, *rest = self._cache.shape
        if page >= held:
            grown = self._cache.new_zeros(layers, min(2 * page + 1, self.limits.pages), *rest)
            grown[:, :held] = self._cache
            self._cache = grown

    def _groups(self, layout: Layout, positions: torch.Tensor) -> tuple[list[Group], torch.Tensor]:
        """The groups, and where each row is among all their padded rows."""
        bounds = np.array(layout.bounds)
        lengths, page_counts = np.diff(bounds), layout.positions[bounds[1:] - 1] // PAGE + 1
        # A GPU pays for each call, and a CPU for each padded row.
        bits = 1 if self._device.type == "cpu" else 4
        alike = defaultdict(list)
        for feed, length in enumerate(lengths.tolist()):
            alike[(length.bit_length() - 1) // bits].append(feed)
        groups, firsts, padded = [], np.zeros_like(lengths), 0
        for feeds in alike.values():
            longest, page_count = int(lengths[feeds].max()), int(page_counts[feeds].max())
            rows = self._tensor(
                bounds[feeds, None] + np.minimum(np.arange(longest), lengths[feeds, None] - 1)
            )
            ahead = torch.arange(page_count * PAGE, device=self._device) > positions[rows][:, None, :, None]
            mask = torch.zeros_like(ahead, dtype=self._dtype).masked_fill_(ahead, -torch.inf)
            pages = self._tensor(layout.tables[feeds, :page_count].flatten())
            groups.append(Group(rows, pages, mask.repeat(1, 1, self._group, 1)))
            firsts[feeds] = padded + longest * np.arange(len(feeds))
            padded += rows.numel()
        return groups, self._tensor((firsts - bounds[:-1])[layout.feeds] + np.arange(bounds[-1]))

    def _attend(self, queries: torch.Tensor, cache: torch.Tensor, group: Group) -> torch.Tensor:
        feeds, tokens = group.rows.shape
        held = cache.index_select(0, group.pages).view(feeds, -1, 2 * self._key_heads, self._width)
        keys, values = held.transpose(1, 2).chunk(2, dim=1)
        # The queries that share a key head attend as one long sequence, so no key is repeated.
        queries = queries[group.rows].transpose(1, 2).reshape(feeds, self._key_heads, -1, self._width)
        attended = functional.scaled_dot_product_attention(queries, keys, values, group.mask)
        return attended.unflatten(2, (self._group, tokens)).permute(0, 3, 1, 2, 4).reshape(feeds * tokens, -1)


def _normalise(norm: Any, x: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, x.shape[-1:], norm.weight, norm.variance_epsilon)


def _project(attention: Any, x: torch.Tensor) -> torch.Tensor:
    if hasattr(attention, "qkv_proj"):
        return attention.qkv_proj(x)
    return torch.cat([attention.q_proj(x), attention.k_proj(x), attention.v_proj(x)], dim=-1)
