"""The compiled implementation of vector.py. It uses generic LLVM vectors, so it is portable."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearleaf.kernels.simd import codegen, vector
from nearleaf.kernels.simd.builders import INT32, INT64, call_intrinsic, format_type_suffix, mask_prefix, splat_value
from nearleaf.kernels.simd.codegen import Vector, register_lowering
from nearleaf.kernels.simd.vector import LANES
from nearleaf.runtime.compiler.argument_types import convert_to_float64, emit_dtype_dispatch, get_storage_type
from nearleaf.runtime.signatures import DYNAMIC_DTYPES

DOUBLES, _DOUBLES = Vector(types.float64, LANES), ir.VectorType(ir.DoubleType(), LANES)
_OPERANDS = (Vector, Vector), (Vector, types.Number), (types.Number, Vector)


def _find_vector_type(*arg_types: Any) -> Vector | None:
    return next((arg_type for arg_type in arg_types if isinstance(arg_type, Vector)), None)


def _resolve_result_type(a: Any, b: Any) -> Any:
    return _find_vector_type(a, b) or types.float64


def _resolve_mask_type(a: Any, b: Any) -> Vector | None:
    return Vector(types.boolean, vector_type.count) if (vector_type := _find_vector_type(a, b)) else None


def _broadcast_operands(context: Any, builder: Any, arg_types: Any, values: Any) -> list[Any]:
    """Return `values` in one type. Scalars are broadcast if any operand is a vector, and otherwise become float64."""
    vector_type, operands = _find_vector_type(*arg_types), []
    for arg_type, value in zip(arg_types, values, strict=True):
        if arg_type != vector_type:
            value = context.cast(builder, value, arg_type, vector_type.element if vector_type else types.float64)
            value = splat_value(builder, value, vector_type.count) if vector_type else value
        operands.append(value)
    return operands


def _register_binary(function: Any, resolve_type: Any, signatures: Any, combine: Callable[..., Any]) -> None:
    """Lower `function(a, b)` to `combine(builder, a, b)` on broadcast operands."""

    @register_lowering(function, resolve_type, *signatures)
    def emit_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return combine(builder, *_broadcast_operands(context, builder, signature.args, values))


def _register_reduction(function: Any, combine: Callable[..., Any]) -> None:
    """Lower `function(lanes)` to a tree of `combine(builder, low_half, high_half)`."""

    @register_lowering(function, lambda lanes: lanes.element, (Vector,))
    def emit_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (lanes,) = values
        while half := lanes.type.count // 2:
            masks = (ir.VectorType(INT32, half)(list(range(start, start + half))) for start in (0, half))
            lanes = combine(builder, *[builder.shuffle_vector(lanes, lanes, mask) for mask in masks])
        return builder.extract_element(lanes, INT32(0))


def _emit_minimum(builder: Any, values: Any, bound: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", bound, values), bound, values)


def _emit_maximum(builder: Any, values: Any, bound: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", bound, values), bound, values)


def _emit_power(builder: Any, base: Any, exponent: Any) -> Any:
    return call_intrinsic(builder, f"llvm.pow.{format_type_suffix(base.type)}", base.type, base, exponent)


_register_binary(operator.add, lambda a, b: _find_vector_type(a, b), _OPERANDS, ir.IRBuilder.fadd)
_register_binary(operator.sub, lambda a, b: _find_vector_type(a, b), _OPERANDS, ir.IRBuilder.fsub)
_register_binary(operator.mul, lambda a, b: _find_vector_type(a, b), _OPERANDS, ir.IRBuilder.fmul)
_register_binary(operator.truediv, lambda a, b: _find_vector_type(a, b), _OPERANDS, ir.IRBuilder.fdiv)
_register_binary(operator.le, _resolve_mask_type, _OPERANDS, lambda builder, a, b: builder.fcmp_ordered("<=", a, b))
_register_binary(operator.eq, _resolve_mask_type, _OPERANDS, lambda builder, a, b: builder.fcmp_ordered("==", a, b))
_register_binary(operator.ne, _resolve_mask_type, _OPERANDS, lambda builder, a, b: builder.fcmp_unordered("!=", a, b))
_register_binary(vector.minimum, _resolve_result_type, [(types.Any, types.Any)], _emit_minimum)
_register_binary(vector.maximum, _resolve_result_type, [(types.Any, types.Any)], _emit_maximum)
_register_binary(vector.power, _resolve_result_type, [(types.Any, types.Any)], _emit_power)
_register_reduction(vector.reduce_sum, ir.IRBuilder.fadd)
_register_reduction(vector.reduce_max, _emit_maximum)


def _emit_typed_load(builder: Any, dtype: np.dtype, pointer: Any, remaining: Any, emit_partial: Any = None) -> Any:
    """Load min(`remaining`, LANES) elements as float64. `emit_partial()` may replace the masked load of fewer."""
    stored = ir.VectorType(get_storage_type(dtype), LANES)
    pointer, loaded = builder.bitcast(pointer, stored.as_pointer()), cgutils.alloca_once(builder, _DOUBLES)

    def emit_masked_load() -> Any:
        name, mask = f"llvm.masked.load.{format_type_suffix(stored)}.p0", mask_prefix(builder, remaining, LANES)
        values = call_intrinsic(builder, name, stored, pointer, INT32(1), mask, stored(None))
        return convert_to_float64(builder, dtype, values)

    with builder.if_else(builder.icmp_signed(">=", remaining, INT64(LANES))) as (full, masked):
        with full:
            builder.store(convert_to_float64(builder, dtype, builder.load(pointer, align=1)), loaded)
        with masked:
            builder.store((emit_partial or emit_masked_load)(), loaded)
    return builder.load(loaded)


def _get_narrow_load_function(module: Any) -> Any:
    """Return load(pointer, dtype_index, remaining) for dtypes below 32 bits. Inlining it would bloat the code."""
    function_type = ir.FunctionType(_DOUBLES, [cgutils.voidptr_t, INT64, INT64])
    function = cgutils.get_or_insert_function(module, function_type, "load_narrow_lanes")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        function.attributes.add("cold")
        builder, (pointer, dtype_index, remaining) = ir.IRBuilder(function.append_basic_block()), function.args
        dtypes = tuple(dtype for dtype in DYNAMIC_DTYPES if dtype.itemsize < 4)
        emit_load = partial(_emit_typed_load, builder, pointer=pointer, remaining=remaining)
        builder.ret(emit_dtype_dispatch(builder, dtype_index, dtypes, emit_load))
    return function


@register_lowering(vector.load, lambda array, row, first, column_count: DOUBLES, (types.Any, *[types.Integer] * 3))
def _emit_load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = codegen.wrap_argument(context, builder, signature.args[0], values[0])
    row, first, column_count = (context.cast(builder, values[n], signature.args[n], types.intp) for n in (1, 2, 3))
    remaining = builder.sub(column_count, first)
    if isinstance(array, codegen.ArrayValue):
        return _emit_typed_load(
            builder, np.dtype(array.dtype.name), array.get_pointer(array.element, row, first), remaining
        )
    data, dtype_index, offset = array.struct.data, array.struct.dtype_index, array.get_offset(row, first)

    def emit_dynamic_load(dtype: np.dtype) -> Any:
        pointer = builder.gep(data, [builder.mul(offset, INT64(dtype.itemsize))])
        emit_call = partial(builder.call, _get_narrow_load_function(builder.module), [pointer, dtype_index, remaining])
        if dtype == np.float16:
            return emit_call()
        return _emit_typed_load(builder, dtype, pointer, remaining, emit_call if dtype.itemsize < 4 else None)

    return emit_dtype_dispatch(builder, dtype_index, DYNAMIC_DTYPES, emit_dynamic_load)


@register_lowering(vector.make_zeros, lambda: DOUBLES, ())
def _emit_zeros(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _DOUBLES(None)


@register_lowering(vector.get_lane, lambda lanes, position: lanes.element, (Vector, types.Integer))
def _emit_get_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


@register_lowering(vector.set_lane, lambda lanes, position, value: lanes, (Vector, types.Integer, types.Float))
def _emit_set_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    lanes, position, value = values
    return builder.insert_element(lanes, value, position)


@register_lowering(vector.where, lambda condition, a, b: _resolve_result_type(a, b), (types.Any,) * 3)
def _emit_where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.select(values[0], *_broadcast_operands(context, builder, signature.args[1:], values[1:]))


@register_lowering(vector.reduce_any, lambda condition: types.boolean, (types.Any,))
def _emit_reduce_any(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (condition,) = values
    if isinstance(signature.args[0], Vector):
        return cgutils.is_true(builder, builder.bitcast(condition, ir.IntType(condition.type.count)))
    return condition


@register_lowering(abs, lambda values: _find_vector_type(values), (Vector,))
def _emit_abs(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return call_intrinsic(builder, f"llvm.fabs.{format_type_suffix(values[0].type)}", values[0].type, *values)
