"""What numba lacks for the kernels: a vector of 64 floats, a tile of 8-bit dot products, and counters.

The dot product needs AVX2, and uses VNNI where there is any. The rest is LLVM's portable vector code.
numba's cache notices edits to `kernels.py` only: delete `__pycache__` here after changing this file.
"""

import math
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

LANES = 64
TILE_ROWS = 6
_PREFETCH_BYTES = 4096

_I8, _I32, _F32 = ir.IntType(8), ir.IntType(32), ir.FloatType()
_FLOATS, _INTEGERS = ir.VectorType(_F32, LANES), ir.VectorType(_I32, LANES)
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
# The columns that one dot-product instruction sums (0 where there is none), and that the registers hold.
_DOT_COLUMNS = 16 if "+avx512vnni" in _FEATURES else 8 if "+avxvnni" in _FEATURES else 0
_HELD_COLUMNS = {16: 64, 8: 16, 0: 8}[_DOT_COLUMNS]
# An unsigned panel holds its numbers plus 128. This much of that stays in each product.
EXCESS = 128 if _DOT_COLUMNS else 0


class LanesType(types.Type):
    pass


Lanes = LanesType("Lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _operation(result: types.Type) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *arguments)` callable from a kernel.

    Arrays reach it as pointers to their first item, floats as lanes, and integers as 32 bits.
    """

    def argument(context: Any, builder: Any, kind: types.Type, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Float):
            return _repeat(builder, context.cast(builder, value, kind, types.float32), LANES)
        return context.cast(builder, value, kind, types.int32) if isinstance(kind, types.Integer) else value

    def define(emit: Callable[..., Any]) -> Any:
        def typed(_: Any, *kinds: types.Type) -> Any:
            def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
                pairs = zip(kinds, cgutils.unpack_tuple(builder, packed[0]), strict=True)
                value = emit(builder, *(argument(context, builder, *pair) for pair in pairs))
                return context.get_dummy_value() if result is types.none else value

            return result(types.StarArgTuple(kinds)), generate

        typed.__name__ = emit.__name__
        return intrinsic(typed)

    return define


def _call(builder: Any, name: str, result: ir.Type, *arguments: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **flags)


def _shuffle(builder: Any, vector: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(order))(list(order)))


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    return _shuffle(builder, builder.bitcast(scalar, ir.VectorType(scalar.type, 1)), [0] * count)


def _at(builder: Any, pointer: Any, offset: Any, kind: ir.Type) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), kind.as_pointer())


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "llvm.fmuladd.v64f32", _FLOATS, a, b, c)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _rounded(builder: Any, x: Any) -> Any:
    return _call(builder, "llvm.rint.v64f32", _FLOATS, x)


def _define_operator(function: Any, instruction: str) -> None:
    apply = _operation(Lanes)(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(function, inline="always")(lambda a, b: (lambda a, b: apply(a, b)) if a == Lanes else None)


for _pair in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define_operator(*_pair)


@_operation(Lanes)
def fill(builder: Any, number: Any) -> Any:
    return number


@_operation(Lanes)
def load(builder: Any, floats: Any, offset: Any) -> Any:
    return builder.load(_at(builder, floats, offset, _FLOATS), align=4)


@_operation(types.none)
def store(builder: Any, floats: Any, offset: Any, x: Any) -> None:
    builder.store(x, _at(builder, floats, offset, _FLOATS), align=4)


@_operation(Lanes)
def store_bytes(builder: Any, codes: Any, offset: Any, x: Any) -> Any:
    """Round to whole numbers, store their low bytes, and return them."""
    whole, kind = _rounded(builder, x), ir.VectorType(_I8, LANES)
    low = builder.trunc(builder.fptosi(whole, _INTEGERS), kind)
    builder.store(low, _at(builder, codes, offset, kind), align=1)
    return whole


@_operation(Lanes)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return _larger(builder, a, b)


@_operation(Lanes)
def absolute(builder: Any, x: Any) -> Any:
    return _call(builder, "llvm.fabs.v64f32", _FLOATS, x)


@_operation(Lanes)
def divide(builder: Any, a: Any, b: Any) -> Any:
    return builder.fdiv(a, b)


@_operation(types.float32)
def largest(builder: Any, x: Any) -> Any:
    return _call(builder, "llvm.vector.reduce.fmax.v64f32", _F32, x, fastmath=("nnan", "nsz"))


@_operation(types.float32)
def total(builder: Any, x: Any) -> Any:
    return _call(builder, "llvm.vector.reduce.fadd.v64f32", _F32, _F32(0), x, fastmath=("reassoc", "nsz"))


@_operation(Lanes)
def keep_first(builder: Any, x: Any, count: Any, otherwise: Any) -> Any:
    kept = builder.icmp_signed("<", _INTEGERS(list(range(LANES))), _repeat(builder, count, LANES))
    return builder.select(kept, x, otherwise)


@_operation(Lanes)
def swap_halves(builder: Any, x: Any) -> Any:
    return _shuffle(builder, x, [lane ^ LANES // 2 for lane in range(LANES)])


@_operation(Lanes)
def hadamard(builder: Any, x: Any) -> Any:
    """The Walsh-Hadamard transform. Applied twice, it multiplies by 64."""
    for bit in (1, 2, 4, 8, 16, 32):
        signs = _FLOATS([-1.0 if lane & bit else 1.0 for lane in range(LANES)])
        x = _fma(builder, x, signs, _shuffle(builder, x, [lane ^ bit for lane in range(LANES)]))
    return x


@_operation(Lanes)
def power_of_two(builder: Any, x: Any) -> Any:
    """2 ** x to five digits, with x held within ±60, clear of the slow subnormal numbers."""
    x = _larger(builder, x, _FLOATS(-60.0))
    x = builder.select(builder.fcmp_ordered("<", x, _FLOATS(60.0)), x, _FLOATS(60.0))
    whole = _rounded(builder, x)
    fraction, series = builder.fsub(x, whole), _FLOATS(math.log(2) ** 5 / 120)
    for power in (4, 3, 2, 1, 0):
        series = _fma(builder, series, fraction, _FLOATS(math.log(2) ** power / math.factorial(power)))
    exponent = builder.shl(builder.fptosi(whole, _INTEGERS), _INTEGERS(23))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)


def _dot(builder: Any, sums: Any, row: Any, columns: Any, rows_are_signed: bool) -> Any:
    """Add to each of `sums` the product of four bytes of a row and four of a column."""
    if _DOT_COLUMNS:
        factors = (columns, row) if rows_are_signed else (row, columns)
        return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _DOT_COLUMNS}", sums.type, sums, *factors)
    # AVX2 adds pairs of products in 16 bits, which overflow unless the unsigned byte is at most 128.
    if rows_are_signed:
        columns = builder.xor(columns, columns.type(-128))
        size = _call(builder, "llvm.abs.v32i8", row.type, columns, ir.IntType(1)(0))
        row, columns = size, _call(builder, "llvm.x86.avx2.psign.b", row.type, row, columns)
    pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(ir.IntType(16), 16), row, columns)
    return builder.add(sums, _call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, pairs.type(1)))


def _tile_product(rows_are_signed: bool) -> Any:
    def tile_product(builder: Any, rows: Any, stride: Any, panel: Any, depth: Any, tile: Any) -> None:
        """tile [6, 64] = rows [6, depth] x panel, whose bytes lie as [depth / 4, 64, 4]."""
        width = _DOT_COLUMNS or _HELD_COLUMNS
        sums, floats = ir.VectorType(_I32, width), ir.VectorType(_F32, width)
        codes, starts = ir.VectorType(_I8, 4 * width), range(0, _HELD_COLUMNS, width)
        cells = {(r, c): cgutils.alloca_once(builder, sums) for r in range(TILE_ROWS) for c in starts}
        with cgutils.for_range_slice(builder, _I32(0), _I32(LANES), _I32(_HELD_COLUMNS), _I32) as (first, _):
            for cell in cells.values():
                builder.store(sums(0), cell)
            held = builder.gep(panel, [builder.mul(first, _I32(4))])
            row_starts = [builder.gep(rows, [builder.mul(stride, _I32(r))]) for r in range(TILE_ROWS)]
            long = ir.IntType(64)
            with cgutils.for_range_slice(builder, long(0), builder.sext(depth, long), long(4)) as (k, _):
                line = builder.gep(held, [builder.mul(k, long(LANES))])
                for ahead in range(0, 4 * LANES, 64):
                    soon = builder.gep(line, [_I32(_PREFETCH_BYTES + ahead)])
                    _call(builder, "llvm.prefetch.p0", ir.VoidType(), soon, _I32(0), _I32(3), _I32(1))
                columns = {c: builder.load(_at(builder, line, _I32(4 * c), codes), align=1) for c in starts}
                for (r, c), cell in cells.items():
                    four = builder.load(_at(builder, row_starts[r], k, _I32), align=1)
                    row = builder.bitcast(_repeat(builder, four, width), codes)
                    builder.store(_dot(builder, builder.load(cell), row, columns[c], rows_are_signed), cell)
            for (r, c), cell in cells.items():
                place = _at(builder, tile, builder.add(first, _I32(r * LANES + c)), floats)
                builder.store(builder.sitofp(builder.load(cell), floats), place, align=4)

    return _operation(types.none)(tile_product)


signed_rows_times_panel = _tile_product(rows_are_signed=True)
unsigned_rows_times_panel = _tile_product(rows_are_signed=False)  # for rows of at most 128


@_operation(types.int64)
def count_up(builder: Any, counter: Any) -> Any:
    """Add one to a counter that threads share, and return what it was."""
    return builder.atomic_rmw("add", counter, ir.IntType(64)(1), "acq_rel")


@_operation(types.int64)
def read_count(builder: Any, counter: Any) -> Any:
    return builder.load_atomic(counter, "acquire", 8)


@_operation(types.int32)
def yield_processor(builder: Any) -> Any:
    return _call(builder, "SwitchToThread" if os.name == "nt" else "sched_yield", _I32)
