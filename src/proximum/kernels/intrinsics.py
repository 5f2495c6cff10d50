"""Processor instructions that Numba does not expose.

Numba's cache does not notice an edit here: clear it after one.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, int64, none, void
from numba.extending import intrinsic

LANES = 64  # items that the two sums below take at once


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


def _total(builder: Any, is_met: Any, points: Any) -> Any:
    """Return the code that counts the lanes that are met, or sums their points modulo 2**16."""
    if points is None:
        return builder.ctpop(builder.bitcast(is_met, ir.IntType(LANES)))
    kind = ir.FunctionType(points.type.element, [points.type])
    add = builder.module.declare_intrinsic(f"llvm.vector.reduce.add.v{LANES}i16", fnty=kind)
    total = builder.call(add, [builder.select(is_met, points, points.type(None))])
    return builder.zext(total, ir.IntType(64))


def _lane_sum(test: Any) -> Any:
    """Return an intrinsic that sums over the lanes in which two vectors pass a test."""

    def define(context: Any, a: Any, start: Any, b: Any, points: Any, lane: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            a_value, start, b_value, points_value, lane = arguments
            left = _load(context, builder, a, a_value, builder.add(start, lane))
            right = _load(context, builder, b, b_value, lane)
            has_points = points != none
            loaded = _load(context, builder, points, points_value, lane) if has_points else None
            return _total(builder, test(builder, left, right), loaded)

        return int64(a, int64, b, points, int64), emit

    return intrinsic(define)


def _are_equal(builder: Any, left: Any, right: Any) -> Any:
    return builder.icmp_unsigned("==", left, right)


def _share_a_bit(builder: Any, left: Any, right: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.and_(left, right), left.type(None))


def _lane_sum_uncompiled(test: Any) -> Any:
    """Return a function of (a, start, b, points, lane), for arrays `a` and `b` of one type.

    It tests `LANES` items of `b` from `lane` on against those of the flattened `a` from
    start + lane on, and sums the two-byte `points` of those that pass; if None, it counts them.
    """

    def total(a: Any, start: int, b: Any, points: Any, lane: int) -> int:
        passed = test(a.ravel()[start + lane :][:LANES], b[lane:][:LANES]) != 0
        return int(passed.sum() if points is None else points[lane:][:LANES][passed].sum())

    return total


def _count_bits_uncompiled(word: Any) -> Any:
    """Return the number of bits that are set, in the type of `word`."""
    return type(word)(word.bit_count())


def _prefetch_uncompiled(array: Any, position: Any) -> None:
    """Do nothing, as the hint changes no result."""


count_bits: Any
prefetch: Any
sum_equal: Any
sum_overlapping: Any
if config.DISABLE_JIT:  # type: ignore[attr-defined]
    count_bits, prefetch = _count_bits_uncompiled, _prefetch_uncompiled
    sum_equal, sum_overlapping = map(_lane_sum_uncompiled, (np.equal, np.bitwise_and))
else:
    count_bits, prefetch = intrinsic(_count_bits), intrinsic(_prefetch)
    sum_equal, sum_overlapping = map(_lane_sum, (_are_equal, _share_a_bit))
