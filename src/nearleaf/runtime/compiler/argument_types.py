"""The numba types of the argument types in signatures.py, and the operations on dynamic arrays."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, types
from numba.core import cgutils

from nearleaf.runtime import signatures
from nearleaf.runtime.signatures import DYNAMIC_DTYPES, ArgumentType

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64}


class Constant(types.Type):
    """The type of one Python object, which intrinsics read during code generation."""

    def __init__(self, constant: Any) -> None:
        self.constant = constant
        super().__init__(name=f"Constant({constant!r})")


class DynamicArray(types.Type):
    """See `signatures.DynamicArrayType`. The field `dtype_index` is an index into DYNAMIC_DTYPES."""

    def __init__(self, ndim: int) -> None:
        self.ndim = ndim
        super().__init__(name=f"DynamicArray({ndim})")


@extending.register_model(DynamicArray)
class _DynamicArrayModel(extending.models.StructModel):
    def __init__(self, manager: Any, array: DynamicArray) -> None:
        shape = types.UniTuple(types.intp, array.ndim)
        members = [("data", types.voidptr), ("shape", shape), ("itemsize", types.intp), ("dtype_index", types.intp)]
        super().__init__(manager, array, members)


extending.register_model(Constant)(extending.models.OpaqueModel)
extending.make_attribute_wrapper(DynamicArray, "shape", "shape")
extending.make_attribute_wrapper(DynamicArray, "itemsize", "itemsize")


def to_numba_type(argument_type: ArgumentType) -> Any:
    match argument_type:
        case signatures.ScalarType(classes):
            return _SCALARS[classes[0]]
        case signatures.ArrayType(dtype, ndim, is_contiguous):
            return types.Array(from_dtype(dtype), ndim, "C" if is_contiguous else "A")
        case signatures.DynamicArrayType(_, ndim):
            return DynamicArray(ndim)
        case signatures.TupleType(cls, items):
            return types.BaseTuple.from_types(list(map(to_numba_type, items)), cls)
    return Constant(argument_type.value)


class DynamicArrayValue:
    """A dynamic array during code generation."""

    def __init__(self, context: Any, builder: Any, array_type: DynamicArray, value: Any) -> None:
        self.struct, self._builder = context.make_helper(builder, array_type, value), builder

    def get_offset(self, *indices: Any) -> Any:
        """Return the position of the element at `indices` in the flattened array."""
        offset = indices[0]
        for length, index in zip(cgutils.unpack_tuple(self._builder, self.struct.shape)[1:], indices[1:], strict=True):
            offset = self._builder.add(self._builder.mul(offset, length), index)
        return offset

    def get_pointer(self, pointee: Any, *indices: Any) -> Any:
        """Return the address of the element at `indices` as a pointer to `pointee`."""
        byte_offset = self._builder.mul(self.get_offset(*indices), self.struct.itemsize)
        return self._builder.bitcast(self._builder.gep(self.struct.data, [byte_offset]), pointee.as_pointer())


def get_storage_type(dtype: np.dtype) -> Any:
    """Return the LLVM type to load an element as. float16 is loaded as bits, because some CPUs cannot convert it."""
    return {"float64": ir.DoubleType(), "float32": ir.FloatType()}.get(dtype.name) or ir.IntType(8 * dtype.itemsize)


def convert_to_float64(builder: Any, dtype: np.dtype, stored: Any) -> Any:
    """Convert a scalar or a vector of the storage type of `dtype`."""

    def make_type(element: Any) -> Any:
        return ir.VectorType(element, stored.type.count) if isinstance(stored.type, ir.VectorType) else element

    doubles, floats, integers = make_type(ir.DoubleType()), make_type(ir.FloatType()), make_type(_INT32)
    if dtype.kind != "f":
        return (builder.sitofp if dtype.kind == "i" else builder.uitofp)(stored, doubles)
    if dtype == np.float16:
        bits = builder.zext(stored, integers)
        magnitude = builder.and_(bits, integers(0x7FFF))
        is_finite = builder.icmp_signed("<", magnitude, integers(0x7C00))
        exponent_bias = builder.select(is_finite, integers(127 - 15 << 23), integers(255 - 31 << 23))
        normal = builder.add(builder.shl(magnitude, integers(13)), exponent_bias)
        subnormal = builder.bitcast(builder.fmul(builder.sitofp(magnitude, floats), floats(2.0**-24)), integers)
        unsigned = builder.select(builder.icmp_signed("<", magnitude, integers(0x400)), subnormal, normal)
        sign = builder.shl(builder.xor(bits, magnitude), integers(16))
        stored = builder.bitcast(builder.or_(unsigned, sign), floats)
    return stored if dtype == np.float64 else builder.fpext(stored, doubles)


def emit_dtype_dispatch(
    builder: Any, dtype_index: Any, dtypes: tuple[np.dtype, ...], emit: Callable[[np.dtype], Any]
) -> Any:
    """Return `emit(dtype)` for the dtype at `dtype_index`. The last of `dtypes` stands for all that are not listed."""
    if len(dtypes) == 1:
        return emit(dtypes[0])
    is_first, results = builder.icmp_signed("==", dtype_index, _INT64(DYNAMIC_DTYPES.index(dtypes[0]))), []
    with builder.if_else(is_first) as branches:
        for branch, branch_dtypes in zip(branches, (dtypes[:1], dtypes[1:]), strict=True):
            with branch:
                results.append((emit_dtype_dispatch(builder, dtype_index, branch_dtypes, emit), builder.block))
    result = builder.phi(results[0][0].type)
    for value, block in results:
        result.add_incoming(value, block)
    return result


@extending.type_callable(len)
def _type_length(_: Any) -> Any:
    return lambda array: types.intp if isinstance(array, DynamicArray) else None


@extending.lower_builtin(len, DynamicArray)
def _emit_length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(context.make_helper(builder, signature.args[0], values[0]).shape, 0)


@extending.type_callable(operator.getitem)
def _type_element(_: Any) -> Any:
    def resolve_type(array: Any, index: Any) -> Any:
        indices = list(index) if isinstance(index, types.BaseTuple) else [index]
        is_element = isinstance(array, DynamicArray) and len(indices) == array.ndim
        return types.float64 if is_element and all(isinstance(item, types.Integer) for item in indices) else None

    return resolve_type


@extending.lower_builtin(operator.getitem, DynamicArray, types.Any)
def _emit_element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Negative indices do not wrap around."""
    array, index_type = DynamicArrayValue(context, builder, signature.args[0], values[0]), signature.args[1]
    is_tuple = isinstance(index_type, types.BaseTuple)
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True) if is_tuple else None
    indices = [context.cast(builder, *pair, types.intp) for pair in pairs or [(values[1], index_type)]]
    for axis, index in enumerate(indices if context.enable_boundscheck else ()):
        cgutils.do_boundscheck(context, builder, index, builder.extract_value(array.struct.shape, axis), axis)
    data, offset = array.struct.data, array.get_offset(*indices)

    def emit_load(dtype: np.dtype) -> Any:
        elements = builder.bitcast(data, get_storage_type(dtype).as_pointer())
        return convert_to_float64(builder, dtype, builder.load(builder.gep(elements, [offset]), align=1))

    # Derived from `itemsize` where that determines it, so that a kernel's test of `itemsize` removes the dispatch.
    dtype_index = array.struct.dtype_index
    for dtype in map(np.dtype, (np.float32, np.float64)):
        has_itemsize = builder.icmp_signed("==", array.struct.itemsize, _INT64(dtype.itemsize))
        dtype_index = builder.select(has_itemsize, _INT64(DYNAMIC_DTYPES.index(dtype)), dtype_index)
    return emit_dtype_dispatch(builder, dtype_index, DYNAMIC_DTYPES, emit_load)
