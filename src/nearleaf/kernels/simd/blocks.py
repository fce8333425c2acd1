"""Vector operations on a block of kd-tree leaf rows, with one float32 lane for each row.

Only compiled kernels can call them, without the `builder` argument. They use generic LLVM vectors, so they are
portable.
"""

from typing import TYPE_CHECKING, Any

from llvmlite import ir

from nearleaf.kernels.simd.builders import call_intrinsic, intrinsic, splat_value

if TYPE_CHECKING:
    from nearleaf.kernels.simd.codegen import ArrayValue

BLOCK = 32
FLOATS, _FLOATS = ("float32", BLOCK), ir.VectorType(ir.FloatType(), BLOCK)


@intrinsic(FLOATS)
def make_zero_block(builder: Any) -> Any:
    return _FLOATS(None)


@intrinsic(FLOATS, None, "int64")
def load_block(builder: Any, array: "ArrayValue", first: Any) -> Any:
    """Return array[first : first + BLOCK] of a 1-D float32 or uint16 array."""
    block = builder.load(array.get_pointer(ir.VectorType(array.element, BLOCK), first), align=1)
    return block if array.element == ir.FloatType() else builder.uitofp(block, _FLOATS)


@intrinsic(FLOATS, FLOATS, FLOATS)
def add_squares(builder: Any, totals: Any, differences: Any) -> Any:
    return call_intrinsic(builder, f"llvm.fmuladd.v{BLOCK}f32", _FLOATS, differences, differences, totals)


@intrinsic(FLOATS, FLOATS, "int64")
def mask_tail(builder: Any, block: Any, count: Any) -> Any:
    """Return `block` with NaN after its first `count` lanes."""
    counts = splat_value(builder, builder.sitofp(count, ir.FloatType()), BLOCK)
    is_kept = builder.fcmp_ordered("<", _FLOATS(list(map(float, range(BLOCK)))), counts)
    return builder.select(is_kept, block, _FLOATS([float("nan")] * BLOCK))
