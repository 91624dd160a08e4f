"""Arithmetic modulo the prime 2⁶¹ − 1, for kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

PRIME = 2**61 - 1


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """(a · b + c) mod PRIME, for residues held in int64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide, narrow = ir.IntType(128), ir.IntType(64)
        x, y, z = (builder.zext(value, wide) for value in args)
        full = builder.add(builder.mul(x, y), z)
        # 2⁶¹ ≡ 1, so the high bits fold onto the low ones.
        high = builder.trunc(builder.lshr(full, wide(61)), narrow)
        folded = builder.add(high, builder.and_(builder.trunc(full, narrow), narrow(PRIME)))
        over = builder.icmp_unsigned(">=", folded, narrow(PRIME))
        return builder.select(over, builder.sub(folded, narrow(PRIME)), folded)

    return types.int64(types.int64, types.int64, types.int64), generate
