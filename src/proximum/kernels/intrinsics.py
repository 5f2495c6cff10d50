"""Two processor instructions that Numba does not expose.

Numba's cache does not notice an edit here: clear it after one.
"""

from typing import Any

from llvmlite import ir
from numba import config, int64, void
from numba.extending import intrinsic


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


def _count_bits_uncompiled(word: Any) -> Any:
    """Return the number of bits that are set, in the type of `word`."""
    return type(word)(word.bit_count())


def _prefetch_uncompiled(array: Any, position: Any) -> None:
    """Do nothing, as the hint changes no result."""


count_bits: Any
prefetch: Any
if config.DISABLE_JIT:  # type: ignore[attr-defined]
    count_bits, prefetch = _count_bits_uncompiled, _prefetch_uncompiled
else:
    count_bits, prefetch = intrinsic(_count_bits), intrinsic(_prefetch)
