"""Processor instructions that Numba does not expose.

Numba's cache does not notice an edit here: clear it after one.
"""

from typing import Any

from llvmlite import ir
from numba import config, int64, none, void
from numba.extending import intrinsic

LANES = 64  # items that `sum_equal` compares at once


def _count_bits(context: Any, word: Any) -> Any:
    """Return the signature and the code of a count of the bits that are set in a word."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        return builder.ctpop(value)

    return word(word), emit


def _prefetch(context: Any, array: Any, position: Any) -> Any:
    """Return the signature and the code of a hint to load an item of a contiguous array.

    Any position is harmless.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.PointerType(ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        array_value, position_value = arguments
        data = context.make_array(array)(context, builder, array_value).data
        address = builder.bitcast(builder.gep(data, [position_value]), pointer)
        reading, keep_near, not_code = word(0), word(3), word(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, reading, keep_near, not_code])

    return void(array, int64), emit


def _load(context: Any, builder: Any, array: Any, value: Any, position: Any) -> Any:
    """Return the code that loads `LANES` items of a contiguous array as one vector."""
    data = context.make_array(array)(context, builder, value).data
    vector = ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES)
    return builder.load(
        builder.bitcast(builder.gep(data, [position]), vector.as_pointer()), align=1
    )


def _sum_equal(context: Any, a: Any, start: Any, b: Any, points: Any, lane: Any) -> Any:
    """Return the signature and the code of `_sum_equal_uncompiled`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a_value, start, b_value, points_value, lane = arguments
        left = _load(context, builder, a, a_value, builder.add(start, lane))
        is_equal = builder.icmp_unsigned("==", left, _load(context, builder, b, b_value, lane))
        if points == none:
            return builder.ctpop(builder.bitcast(is_equal, ir.IntType(LANES)))
        loaded = _load(context, builder, points, points_value, lane)
        kind = ir.FunctionType(loaded.type.element, [loaded.type])
        add = builder.module.declare_intrinsic(f"llvm.vector.reduce.add.v{LANES}i16", fnty=kind)
        total = builder.call(add, [builder.select(is_equal, loaded, loaded.type(None))])
        return builder.zext(total, ir.IntType(64))

    return int64(a, int64, b, points, int64), emit


def _sum_equal_uncompiled(a: Any, start: int, b: Any, points: Any, lane: int) -> int:
    """Return the sum of the two-byte `points` where two arrays are equal; if None, the count.

    It compares `LANES` items: of `b` from `lane` on, and of the flattened `a` from start + lane on.
    """
    is_equal = a.ravel()[start + lane :][:LANES] == b[lane:][:LANES]
    return int(is_equal.sum() if points is None else points[lane:][:LANES][is_equal].sum())


def _count_bits_uncompiled(word: Any) -> Any:
    """Return the number of bits that are set, in the type of `word`."""
    return type(word)(word.bit_count())


def _prefetch_uncompiled(array: Any, position: Any) -> None:
    """Do nothing, as the hint changes no result."""


count_bits: Any
prefetch: Any
sum_equal: Any
if config.DISABLE_JIT:  # type: ignore[attr-defined]
    count_bits, prefetch = _count_bits_uncompiled, _prefetch_uncompiled
    sum_equal = _sum_equal_uncompiled
else:
    count_bits, prefetch = intrinsic(_count_bits), intrinsic(_prefetch)
    sum_equal = intrinsic(_sum_equal)
