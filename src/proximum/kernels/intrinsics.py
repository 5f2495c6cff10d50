"""Two processor instructions that Numba does not expose.

Numba's cache does not notice an edit here: clear it after one.
"""

from typing import Any

from llvmlite import ir
from numba import int64, void
from numba.extending import intrinsic


def _count_bits(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


def _prefetch(context: Any, array: Any, position: Any) -> Any:
    """Start to bring an item of a contiguous array into cache. Any position is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.PointerType(ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        reading, keep_near, not_code = word(0), word(3), word(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, reading, keep_near, not_code])

    return void(array, int64), emit


count_bits: Any = intrinsic(_count_bits)
prefetch: Any = intrinsic(_prefetch)
