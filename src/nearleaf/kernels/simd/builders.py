"""Helpers for emitting LLVM IR. Kernel modules import them, so they import numba only when they are called."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from llvmlite import ir

from nearleaf.runtime.jit import deferred_registrations

INT32, INT64 = ir.IntType(32), ir.IntType(64)

TypeName = str | tuple[str, int]  # an attribute of `numba.types`, or that and a lane count for a vector


def intrinsic(result_type: TypeName, *parameter_types: TypeName | None) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *arguments)` into a function of `arguments` that only compiled kernels can call.

    Each argument is cast to its entry in `parameter_types` unless that is None, and then goes through
    `codegen.wrap_argument`.
    """

    def defer_registration(emit: Callable[..., Any]) -> Any:
        deferred_registrations.append(
            lambda: import_module("nearleaf.kernels.simd.codegen").register_intrinsic(
                emit, result_type, parameter_types
            )
        )
        return emit

    return defer_registration


def import_cgutils() -> Any:
    """Return numba's code generation utilities."""
    return import_module("numba.core.cgutils")


def splat_value(builder: Any, value: Any, count: int) -> Any:
    """Return a vector with `value` in each of `count` lanes."""
    empty, mask = ir.VectorType(value.type, count)(ir.Undefined), ir.VectorType(INT32, count)([0] * count)
    return builder.shuffle_vector(builder.insert_element(empty, value, INT32(0)), empty, mask)


def mask_prefix(builder: Any, length: Any, count: int) -> Any:
    """Return a mask of `count` lanes that is true in the first `length`."""
    positions = ir.VectorType(length.type, count)(list(range(count)))
    return builder.icmp_signed("<", positions, splat_value(builder, length, count))


def call_intrinsic(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(import_cgutils().get_or_insert_function(builder.module, function_type, name), arguments)


def format_type_suffix(value_type: Any) -> str:
    """Return the type as the names of overloaded LLVM intrinsics spell it, such as "v8f64"."""
    is_vector = isinstance(value_type, ir.VectorType)
    return f"v{value_type.count}{value_type.element.intrinsic_name}" if is_vector else value_type.intrinsic_name
