"""Packs a model for the kernels, and runs them."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from transformers import PreTrainedModel

from luster.jobs.pausing import give_way
from luster.model.engine.int8 import kernels
from luster.model.engine.int8.kernels import BLOCK_ROWS, Batch, Buffers, Model, Scratch, Step
from luster.model.engine.int8.simd import LANES, TILE_ROWS
from luster.model.engine.network import (
    CACHE_BYTES,
    Feed,
    Layout,
    Limits,
    cache_limits,
    lay_out,
    rotary_tables,
)

PASS_ROWS = 576
_SPAN_ROWS = 16
_ROWS_A_PAUSE = 64
_HELPERS = ThreadPoolExecutor(thread_name_prefix="luster-kernels")
_PROCESSORS = threading.Lock()  # two engines take turns, as each pass uses every core


class Int8Network:
    def __init__(self, model: PreTrainedModel) -> None:
        config, decoder = model.config, model.model
        hidden, inner, layers = config.hidden_size, config.intermediate_size, config.num_hidden_layers
        heads, key_heads = config.num_attention_heads, config.num_key_value_heads
        pages, context = cache_limits(config, CACHE_BYTES, layers * key_heads * 2 * LANES * (LANES + 4))
        self.limits = Limits(context, pages, PASS_ROWS, streams=48, pass_cost=16, stream_cost=1)
        self.head = _floats(model.lm_head.weight)
        tied = model.lm_head.weight is decoder.embed_tokens.weight
        self._embeddings = self.head if tied else _floats(decoder.embed_tokens.weight)
        self._final_gain = _floats(decoder.norm.weight)

        self._places: dict[str, list[tuple[int, int]]] = {}  # each panel's number and first byte, by weight
        self._panels = self._bytes = 0
        layer_steps: list[Step] = []
        for layer in range(layers):
            attention, mlp = f"model.layers.{layer}.self_attn", f"model.layers.{layer}.mlp"
            sizes = {"q": heads, "k": key_heads, "v": key_heads}
            qkv = [f"{attention}.{name}_proj" for name, size in sizes.items() for _ in range(size)]
            gate_up = [f"{mlp}.gate_proj", f"{mlp}.up_proj"] * (inner // LANES)
            layer_steps += [
                Step(kernels.NORMALISE, 2 * layer),
                self._product(kernels.HEADS, qkv, hidden, layer),
                Step(kernels.ATTEND, layer, pieces=key_heads),
                Step(kernels.ROUND_ATTENDED),
                self._product(kernels.ADD, [f"{attention}.o_proj"] * (hidden // LANES), heads * LANES),
                Step(kernels.NORMALISE, 2 * layer + 1),
                self._product(kernels.GATE, gate_up, hidden),
                Step(kernels.ROUND_GATED),
                self._product(kernels.ADD, [f"{mlp}.down_proj"] * (hidden // LANES), inner),
            ]
        logits = self._product(kernels.LOGITS, ["lm_head"] * -(-config.vocab_size // LANES), hidden)
        self._layers_plan = np.array(layer_steps)
        self._logits_plan = np.array([Step(kernels.ROUND_ATTENDED), logits])

        norms = [norm for at in decoder.layers for norm in (at.input_layernorm, at.post_attention_layernorm)]
        cosines, sines = rotary_tables(model, context)
        self._model = Model(
            panels=_zeros(self._bytes, dtype=np.uint8),
            panel_scales=_zeros(self._panels, LANES),
            gains=np.stack([_floats(norm.weight) for norm in norms]),
            cosines=_floats(cosines),
            sines=_floats(sines),
            cache=_zeros(pages, layers, key_heads, 2, LANES * LANES, dtype=np.uint8),
            cache_scales=_zeros(pages, layers, key_heads, 2, LANES),
            group=heads // key_heads,
            epsilon=config.rms_norm_eps,
        )
        rows, widest = PASS_ROWS + TILE_ROWS, max(hidden, inner)
        self._buffers = Buffers(
            codes=_zeros(rows, widest, dtype=np.int8),
            code_scales=_zeros(rows, 2),
            queries=_zeros(key_heads, rows * self._model.group, LANES, dtype=np.int8),
            query_scales=_zeros(key_heads, rows * self._model.group, 2),
            attended=_zeros(rows, hidden),
            gated=_zeros(rows, inner),
        )
        self._residual = _zeros(PASS_ROWS, hidden)
        self._logits = _zeros(PASS_ROWS, logits.pieces * LANES)
        self._scratches = [_scratch(max(widest, context + LANES)) for _ in range(torch.get_num_threads())]
        weights = model.state_dict() | {"lm_head.weight": torch.from_numpy(self.head)}
        self.refresh({name: weights[name] for name in self._places})

    def refresh(self, weights: Mapping[str, torch.Tensor]) -> None:
        for name, weight in weights.items():
            weight, shift = weight.detach().to("cpu", torch.float32), torch.zeros(())
            if name == "lm_head.weight":
                self.head[:] = weight.numpy()
                shift = weight.mean(0)  # moves every logit alike, and leaves less to round
            for (panel, start), rows in zip(self._places[name], weight.split(LANES), strict=True):
                codes, scales = _pack(rows - shift)
                self._model.panels[start : start + len(codes)] = codes
                self._model.panel_scales[panel] = scales

    def copy_page(self, source: int, target: int) -> None:
        for array in (self._model.cache, self._model.cache_scales):
            array[target] = array[source]

    def read(self, feeds: Sequence[Feed]) -> np.ndarray:
        layout = lay_out(feeds)
        residual = self._residual[: len(layout.tokens)]
        residual[:] = self._embeddings[layout.tokens]
        self._run(self._layers_plan, layout, len(residual))
        hidden = residual[layout.wanted]
        return hidden * self._final_gain / np.sqrt((hidden**2).mean(1, keepdims=True) + self._model.epsilon)

    def logits(self, hidden: np.ndarray) -> np.ndarray:
        self._buffers.attended[: len(hidden)] = hidden
        self._run(self._logits_plan, lay_out([]), len(hidden))
        return self._logits[: len(hidden), : len(self.head)]

    def _product(self, operation: int, modules: list[str], depth: int, layer: int = 0) -> Step:
        """Make room for a matrix, given the module that each of its panels comes from."""
        pieces = len(modules) // (2 if operation == kernels.GATE else 1)
        step = Step(operation, layer, self._panels, self._bytes, depth, pieces)
        for module in modules:
            self._places.setdefault(f"{module}.weight", []).append((self._panels, self._bytes))
            self._panels += 1
            self._bytes += depth * LANES
        return step

    def _run(self, plan: np.ndarray, layout: Layout, rows: int) -> None:
        spans = [
            (first, min(first + _SPAN_ROWS, end))
            for start, end in pairwise(layout.bounds)
            for first in range(start, end, _SPAN_ROWS)
        ]
        batch = Batch(
            layout.positions,
            layout.feeds,
            layout.tables,
            np.array(spans, np.int64).reshape(-1, 2),
            self._residual[:rows],
            self._logits,
        )
        repeats = np.full(kernels.LOGITS + 1, -(-rows // BLOCK_ROWS))
        repeats[: kernels.ROUND_GATED + 1], repeats[kernels.ATTEND] = -(-rows // TILE_ROWS), len(spans)
        plan = plan.copy()
        plan[:, -1] *= repeats[plan[:, 0]]
        # A full pass takes as long as a whole reply, so a job must be able to pause within it.
        for part in np.array_split(plan, min(1 + rows // _ROWS_A_PAUSE, len(plan))):
            give_way()
            claimed, done = _zeros(2, LANES, dtype=np.int64)  # on cache lines of their own
            work = partial(kernels.work, part, claimed, done, self._model, batch, self._buffers)
            with _PROCESSORS:
                for scratch in self._scratches[1:]:
                    _HELPERS.submit(work, scratch)
                work(self._scratches[0])


def _floats(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().float().contiguous().numpy()


def _zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Aligned to a cache line, and taking up memory only once it is written to."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _scratch(longest: int) -> Scratch:
    tile = TILE_ROWS * LANES
    lines = _zeros(TILE_ROWS, (longest // LANES | 1) * LANES + LANES // 4)  # an odd stride spares the cache
    return Scratch(
        _zeros(2, tile), lines, _zeros(tile, dtype=np.uint8), _zeros(2, tile), _zeros(2, TILE_ROWS)
    )


_HADAMARD = torch.tensor([[(-1.0) ** (i & j).bit_count() for j in range(LANES)] for i in range(LANES)])


def _pack(rows: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Up to 64 rows of a weight as a panel's bytes, and the scale of each."""
    rows = torch.nn.functional.pad(rows, (0, 0, 0, LANES - len(rows)))
    turned = (rows.view(-1, LANES) @ _HADAMARD).view(LANES, -1)
    scales = turned.abs().amax(1, keepdim=True) / 127 + 1e-30
    codes = (turned / scales + 128.5).to(torch.uint8)
    return codes.view(torch.int32).T.contiguous().view(torch.uint8).flatten().numpy(), (
        scales[:, 0] / LANES
    ).numpy()
