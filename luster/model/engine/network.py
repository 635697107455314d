"""What the scheduler needs from a forward pass, and what the two that exist have in common."""

import os
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from transformers import PreTrainedConfig, PreTrainedModel

PAGE = 64  # tokens in a page of the key-value cache
CACHE_BYTES = 320 << 20  # so that four systems with full caches stay under 4 GB
_LEAST_CONTEXT = 8192  # the cache outgrows its budget rather than hold less than this


class Feed(NamedTuple):
    """Tokens for one sequence to read."""

    tokens: Sequence[int]
    start: int  # the position of the first
    pages: Sequence[int]  # hold the sequence from its beginning to the last of `tokens`
    wanted: int  # how many of the last tokens need a hidden state


class Limits(NamedTuple):
    context: int
    pages: int
    rows: int  # tokens in one pass
    streams: int  # sequences under way
    # In units of the time that one more token takes. They decide how likely a guess must be.
    pass_cost: float
    stream_cost: float


class Network(Protocol):
    """Its arrays are torch's or numpy's, and are used only in ways that the two share."""

    limits: Limits
    head: Any  # [vocabulary, hidden]

    def read(self, feeds: Sequence[Feed]) -> Any:
        """Add the tokens to the cache, and return the wanted hidden states, end to end."""

    def logits(self, hidden: Any) -> Any:
        """[rows, vocabulary], valid until the next call. Each row may be off by a constant."""

    def copy_page(self, source: int, target: int) -> None: ...

    def refresh(self, weights: Mapping[str, torch.Tensor]) -> None: ...


def is_llama_like(config: PreTrainedConfig) -> bool:
    return config.model_type in ("llama", "mistral", "phi3", "qwen2") and config.hidden_act == "silu"


def processor_has_int8() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def suits_int8(model: PreTrainedModel) -> bool:
    """Whether the kernels are to run a model: they work in blocks of 64, a head to a block."""
    config = model.config
    return (
        model.device.type == "cpu"
        and os.environ.get("LUSTER_PRECISION") != "fp32"
        and is_llama_like(config)
        and processor_has_int8()
        and config.model_type in ("llama", "mistral")
        and config.hidden_size == PAGE * config.num_attention_heads
        and model.model.layers[0].self_attn.head_dim == PAGE
        and config.intermediate_size % PAGE == 0
        and not any(name.endswith(".bias") for name, _ in model.named_parameters())
    )


def cache_limits(config: PreTrainedConfig, budget: int, page_bytes: int) -> tuple[int, int]:
    """The number of pages, and the longest sequence."""
    # Past these lengths, transformers drops the oldest keys or changes every position's encoding.
    context = min(config.max_position_embeddings, getattr(config, "sliding_window", None) or 1 << 30)
    if config.rope_parameters["rope_type"] == "longrope":
        context = min(context, config.rope_parameters["original_max_position_embeddings"])
    spare = 2  # for a part-filled page, and its copy
    pages = max(budget // page_bytes, min(context, _LEAST_CONTEXT) // PAGE + spare)
    return pages, min(context, (pages - spare) * PAGE + context % PAGE)


@torch.no_grad()
def rotary_tables(model: PreTrainedModel, context: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Cosines and sines [position, lanes], such that a head turns to x * cos + swapped halves of x * sin."""
    positions = torch.arange(context, device=model.device)[None]
    cosines, sines = model.model.rotary_emb(positions.float(), positions)
    first, second = sines[0].chunk(2, dim=-1)
    return cosines[0], torch.cat([-first, second], dim=-1)


class Layout(NamedTuple):
    """Feeds end to end, a row for each token."""

    tokens: np.ndarray
    positions: np.ndarray
    feeds: np.ndarray  # which feed each row is from
    tables: np.ndarray  # [feeds, pages], padded with page 0
    bounds: list[int]  # each feed's first row, and then the number of rows
    wanted: list[int]


def lay_out(feeds: Sequence[Feed]) -> Layout:
    bounds = [0, *accumulate(len(feed.tokens) for feed in feeds)]
    tables = np.zeros((len(feeds), max((len(feed.pages) for feed in feeds), default=0)), np.int64)
    for table, feed in zip(tables, feeds, strict=True):
        table[: len(feed.pages)] = feed.pages
    positions = (range(feed.start, feed.start + len(feed.tokens)) for feed in feeds)
    return Layout(
        tokens=np.fromiter(chain.from_iterable(feed.tokens for feed in feeds), np.int64),
        positions=np.fromiter(chain.from_iterable(positions), np.int64),
        feeds=np.repeat(np.arange(len(feeds), dtype=np.int64), np.diff(bounds)),
        tables=tables,
        bounds=bounds,
        wanted=[
            row for feed, end in zip(feeds, bounds[1:], strict=True) for row in range(end - feed.wanted, end)
        ],
    )
