"""Stores, bit operations and processor hints. Only compiled kernels can call them, without the `builder` argument."""

from typing import TYPE_CHECKING, Any

from llvmlite import ir

from nearleaf.kernels.simd.builders import INT32, INT64, call_intrinsic, import_cgutils, intrinsic

if TYPE_CHECKING:
    from nearleaf.kernels.simd.codegen import ArrayValue


_BIT = ir.IntType(1)


def _emit_store(builder: Any, pointer: Any, vector: Any) -> None:
    stored_type = ir.VectorType(element := pointer.type.pointee, vector.type.count)
    if isinstance(element, ir.IntType):
        vector = builder.trunc(builder.fptosi(vector, ir.VectorType(INT32, vector.type.count)), stored_type)
    elif vector.type != stored_type:
        vector = builder.fptrunc(vector, stored_type)
    builder.store(vector, builder.bitcast(pointer, stored_type.as_pointer()), align=1)


@intrinsic("void", None, "int64", None)
def store_vector(builder: Any, array: "ArrayValue", first: Any, vector: Any) -> None:
    """Write every lane to array[first:], which must be long enough. An integer dtype must hold the values."""
    _emit_store(builder, array.get_pointer(array.element, first), vector)


@intrinsic("void", None, "int64", "int64", None)
def store_lanes(builder: Any, array: "ArrayValue", row: Any, first: Any, vector: Any) -> None:
    """Write every lane to array[row, first:], under the conditions of `store_vector`."""
    _emit_store(builder, array.get_pointer(array.element, row, first), vector)


@intrinsic("void", None, "int64", "int64", None, "int64")
def store_codes(builder: Any, words: "ArrayValue", row: Any, first: Any, vector: Any, code_bytes: Any) -> None:
    """Write every lane from position `first` of words[row], viewed as integers of `code_bytes`, which is 1 or 2."""
    with builder.if_else(builder.icmp_signed("==", code_bytes, INT64(1))) as branches:
        for branch, bits in zip(branches, (8, 16), strict=True):
            with branch:
                _emit_store(builder, builder.gep(words.get_pointer(ir.IntType(bits), row), [first]), vector)


@intrinsic("int64", None)
def to_bitmask(builder: Any, conditions: Any) -> Any:
    """Return a vector comparison as an integer, with lane n in bit n."""
    return builder.zext(builder.bitcast(conditions, ir.IntType(conditions.type.count)), INT64)


@intrinsic("int64", "int64")
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@intrinsic("int64", "int64")
def find_lowest_bit(builder: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit, or 64 if `bits` is 0."""
    return builder.cttz(bits, _BIT(0))


@intrinsic("boolean", "boolean")
def force_branch(builder: Any, condition: Any) -> Any:
    """Return `condition` through a branch that LLVM cannot turn into a select, so that the processor speculates."""
    result = import_cgutils().alloca_once_value(builder, _BIT(0))
    with builder.if_then(condition):
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)  # emits no instruction
        builder.store(_BIT(1), result)
    return builder.load(result)


@intrinsic("void", None, "int64", "int64")
def prefetch_element(builder: Any, array: "ArrayValue", row: Any, column: Any) -> None:
    read_only_data = INT32(0), INT32(3), INT32(1)  # for reading, with maximum locality, into the data cache
    pointer = array.get_pointer(ir.IntType(8), row, column)
    call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *read_only_data)
