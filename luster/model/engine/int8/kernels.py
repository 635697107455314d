"""A Llama forward pass as one call that holds no Python lock, shared among any number of threads.

Everything that is multiplied goes through a Hadamard transform first, in blocks of 64, which spreads the
few huge channels over their neighbours so that 8 bits and one scale a row are enough. The processor
multiplies unsigned bytes by signed ones, so weights and keys are stored plus 128, and the excess is taken
off each sum. No row's result depends on the other rows, so batching changes nothing, to the last bit.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from luster.model.engine.int8.simd import (
    EXCESS,
    LANES,
    TILE_ROWS,
    LanesType,
    absolute,
    count_up,
    divide,
    fill,
    hadamard,
    keep_first,
    largest,
    load,
    maximum,
    power_of_two,
    read_count,
    signed_rows_times_panel,
    store,
    store_bytes,
    swap_halves,
    total,
    unsigned_rows_times_panel,
    yield_processor,
)

# What a step of a plan does. The first three round rows to bytes for the product that follows.
NORMALISE, ROUND_ATTENDED, ROUND_GATED, HEADS, ATTEND, GATE, ADD, LOGITS = range(8)
BLOCK_ROWS = 16 * TILE_ROWS  # of a product, in one piece of work
_LOG2_E = math.log2(math.e)
_SPINS = 20_000
_TINY = 1e-30

Array = np.ndarray
# Without reference counting, which would cost an atomic operation for each view of an array.
_kernel: Any = partial(njit, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_part = _kernel(no_cpython_wrapper=True, forceinline=True)


class Step(NamedTuple):
    """A row of a plan. Its pieces may run in any order, once all of the step before are done."""

    operation: int
    layer: int = 0  # for NORMALISE, the row of `gains`
    first_panel: int = 0  # a panel is 64 outputs of a matrix
    first_byte: int = 0
    depth: int = 0
    pieces: int = 1


class Model(NamedTuple):
    panels: Array  # uint8, every matrix end to end
    panel_scales: Array  # [panels, 64]
    gains: Array  # [norms, hidden]
    cosines: Array  # [positions, 64]
    sines: Array  # the same, with the first half negated
    cache: Array  # uint8 [pages, layers, key heads, keys | values, 64 * 64]
    cache_scales: Array  # [pages, layers, key heads, keys | values, 64]
    group: int  # query heads to a key head
    epsilon: float


class Batch(NamedTuple):
    positions: Array  # [rows]
    feeds: Array  # [rows], which row of `tables`
    tables: Array  # [feeds, pages]
    spans: Array  # [spans, first row | end row], each within one feed
    residual: Array  # [rows, hidden]
    logits: Array  # [rows, padded vocabulary]


class Buffers(NamedTuple):
    """Each has room for a whole tile past its last row."""

    codes: Array  # int8 [rows, widest], the left side of the next product
    code_scales: Array  # [rows, scale | excess]
    queries: Array  # int8 [key heads, rows * group, 64]
    query_scales: Array  # [key heads, rows * group, scale | excess]
    attended: Array  # [rows, heads * 64]
    gated: Array  # [rows, intermediate]


class Scratch(NamedTuple):
    """One thread's own."""

    tiles: Array  # [2, 6 * 64]
    lines: Array  # [6, longest context or row]
    codes: Array  # uint8 [6 * 64]
    sums: Array  # [2, 6 * 64]
    scalars: Array  # [2, 6]


@_part
def _round_row(
    row: Array, gains: Array, normalise: bool, epsilon: float, line: Array, codes: Array, scales: Array
) -> None:
    top = squares = sums = fill(0.0)
    for column in range(0, len(row), LANES):
        x = load(row, column)
        squares = squares + x * x
        x = hadamard(x * load(gains, column) if normalise else x)
        top = maximum(top, absolute(x))
        store(line, column, x)
    scale = largest(top) / 127 + _TINY
    for column in range(0, len(row), LANES):
        sums = sums + store_bytes(codes, column, load(line, column) * (1 / scale))
    scales[0] = scale / math.sqrt(total(squares) / len(row) + epsilon) if normalise else scale
    scales[1] = EXCESS * total(sums)


@_part
def _store_head(
    model: Model, batch: Batch, buffers: Buffers, codes: Array, layer: int, head: int, row: int, x: LanesType
) -> None:
    """Keep one head of one row: queries come first, then keys, then values."""
    key_heads, position = model.cache.shape[2], batch.positions[row]
    is_value = head >= key_heads * (model.group + 1)
    if not is_value:
        x = x * load(model.cosines[position], 0) + swap_halves(x) * load(model.sines[position], 0)
    x = hadamard(x)
    scale = largest(absolute(x)) / 127 + _TINY
    x = x * (1 / scale)
    if head < key_heads * model.group:
        key_head, query = head // model.group, row * model.group + head % model.group
        excess = EXCESS * total(store_bytes(buffers.queries[key_head, query], 0, x))
        buffers.query_scales[key_head, query, 0] = scale * _LOG2_E / LANES**1.5
        buffers.query_scales[key_head, query, 1] = excess
        return
    page, slot = batch.tables[batch.feeds[row], position // LANES], position % LANES
    model.cache_scales[page, layer, head % key_heads, int(is_value), slot] = scale
    panel = model.cache[page, layer, head % key_heads, int(is_value)]
    # A page's keys are a panel whose columns are tokens, and its values one whose depth is tokens.
    store_bytes(codes, 0, x if is_value else x + 128.0)
    if is_value:
        for lane in range(LANES):
            panel[slot // 4 * 4 * LANES + lane * 4 + slot % 4] = codes[lane]
    else:
        for lane in range(LANES):
            panel[lane // 4 * 4 * LANES + slot * 4 + lane % 4] = codes[lane]


@_part
def _multiply(
    model: Model, batch: Batch, buffers: Buffers, scratch: Scratch, step: Array, piece: int
) -> None:
    """A block of rows times one panel, or for GATE times a gate's panel and the matching one of `up`."""
    operation, layer, first_panel, first_byte, depth = step[0], step[1], step[2], step[3], step[4]
    rows, sides = len(batch.residual), 2 if operation == GATE else 1
    blocks = (rows + BLOCK_ROWS - 1) // BLOCK_ROWS
    column, start = piece // blocks, piece % blocks * BLOCK_ROWS
    panel = column * sides
    for first in range(start, min(start + BLOCK_ROWS, rows), TILE_ROWS):
        for side in range(sides):
            weights = model.panels[first_byte + (panel + side) * depth * LANES :]
            signed_rows_times_panel(
                buffers.codes[first], buffers.codes.shape[1], weights, depth, scratch.tiles[side]
            )
        for row in range(first, min(first + TILE_ROWS, rows)):
            scale, excess, at = (
                buffers.code_scales[row, 0],
                buffers.code_scales[row, 1],
                (row - first) * LANES,
            )
            x = (
                (load(scratch.tiles[0], at) - excess)
                * load(model.panel_scales[first_panel + panel], 0)
                * scale
            )
            if operation == ADD:
                store(batch.residual[row], column * LANES, load(batch.residual[row], column * LANES) + x)
            elif operation == GATE:
                up = (load(scratch.tiles[1], at) - excess) * load(
                    model.panel_scales[first_panel + panel + 1], 0
                )
                store(
                    buffers.gated[row],
                    column * LANES,
                    divide(x * up * scale, power_of_two(x * -_LOG2_E) + 1.0),
                )
            elif operation == HEADS:
                _store_head(model, batch, buffers, scratch.codes, layer, column, row, x)
            else:
                store(batch.logits[row], column * LANES, x)


@_part
def _attend(model: Model, batch: Batch, buffers: Buffers, scratch: Scratch, layer: int, piece: int) -> None:
    """One key head for one span of rows, six queries at a time."""
    span, head, group = piece // model.cache.shape[2], piece % model.cache.shape[2], model.group
    table, end = batch.tables[batch.feeds[batch.spans[span, 0]]], batch.spans[span, 1] * group
    tile, scores, mixed, masses = scratch.tiles[0], scratch.lines, scratch.sums[0], scratch.sums[1]
    peaks, units = scratch.scalars[0], scratch.scalars[1]
    for first in range(batch.spans[span, 0] * group, end, TILE_ROWS):
        count = min(TILE_ROWS, end - first)
        pages = batch.positions[(first + count - 1) // group] // LANES + 1
        for index in range(pages):
            keys = model.cache[table[index], layer, head, 0]
            signed_rows_times_panel(buffers.queries[head, first], LANES, keys, LANES, tile)
            key_scales = load(model.cache_scales[table[index], layer, head, 0], 0)
            for query in range(count):
                scales = buffers.query_scales[head, first + query]
                store(
                    scores[query],
                    index * LANES,
                    (load(tile, query * LANES) - scales[1]) * key_scales * scales[0],
                )
        for query in range(count):
            seen, top = batch.positions[(first + query) // group] + 1, fill(-math.inf)
            for at in range(0, pages * LANES, LANES):
                x = load(scores[query], at)
                if at + LANES > seen:
                    x = keep_first(x, seen - at, -math.inf)
                    store(scores[query], at, x)
                top = maximum(top, x)
            peaks[query] = largest(top)
            store(mixed, query * LANES, 0.0)
            store(masses, query * LANES, 0.0)
        for index in range(pages):
            value_scales = load(model.cache_scales[table[index], layer, head, 1], 0)
            for query in range(count):
                x = load(scores[query], index * LANES) - peaks[query]
                seen = batch.positions[(first + query) // group] + 1
                x = keep_first(power_of_two(x), seen - index * LANES, 0.0)
                store(masses, query * LANES, load(masses, query * LANES) + x)
                x = x * value_scales
                units[query] = largest(x) / 128 + _TINY
                store_bytes(scratch.codes, query * LANES, x * (1 / units[query]))
            unsigned_rows_times_panel(
                scratch.codes, LANES, model.cache[table[index], layer, head, 1], LANES, tile
            )
            for query in range(count):
                at = query * LANES
                store(mixed, at, load(mixed, at) + load(tile, at) * units[query])
        for query in range(count):
            row, column = (first + query) // group, (head * group + (first + query) % group) * LANES
            x = hadamard(load(mixed, query * LANES)) * (1 / (LANES * total(load(masses, query * LANES))))
            store(buffers.attended[row], column, x)


@_kernel(nogil=True, cache=True)
def work(
    plan: Array, claimed: Array, done: Array, model: Model, batch: Batch, buffers: Buffers, scratch: Scratch
) -> None:
    """Claim pieces of the plan until all are done. A thread that is late or busy holds nobody up."""
    index = start = 0
    while True:
        piece = count_up(claimed)
        while index < len(plan) and piece >= start + plan[index, 5]:
            start += plan[index, 5]
            index += 1
        spins = 0
        while read_count(done) < start:
            spins += 1
            if spins > _SPINS:
                yield_processor()
        if index == len(plan):
            return
        operation, layer, piece = plan[index, 0], plan[index, 1], piece - start
        if operation == ATTEND:
            _attend(model, batch, buffers, scratch, layer, piece)
        elif operation > ROUND_GATED:
            _multiply(model, batch, buffers, scratch, plan[index], piece)
        else:
            normalise = operation == NORMALISE
            source = (
                batch.residual
                if normalise
                else buffers.gated
                if operation == ROUND_GATED
                else buffers.attended
            )
            for row in range(piece * TILE_ROWS, min((piece + 1) * TILE_ROWS, len(batch.residual))):
                codes, scales = buffers.codes[row], buffers.code_scales[row]
                _round_row(
                    source[row], model.gains[layer], normalise, model.epsilon, scratch.lines[0], codes, scales
                )
        count_up(done)
