"""The vector type, and the registration of LLVM IR emitters with numba. Only the compiler process imports it."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

from nearleaf.kernels.simd.builders import INT64, TypeName
from nearleaf.runtime.compiler.argument_types import DynamicArray, DynamicArrayValue


class Vector(types.Type):
    """The numba type of an LLVM vector."""

    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(name=f"Vector({element} x {count})")


@extending.register_model(Vector)
class VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.count))


class ArrayValue:
    """An array argument during code generation. `dtype` is its numba element type, and `element` the LLVM one."""

    def __init__(self, context: Any, builder: Any, array_type: Any, value: Any) -> None:
        self.dtype, self.element = array_type.dtype, context.get_value_type(array_type.dtype)
        self.struct = context.make_array(array_type)(context, builder, value)
        self._context, self._builder, self._type = context, builder, array_type

    def get_pointer(self, pointee: Any, *indices: Any) -> Any:
        """Return the address of the element at `indices` as a pointer to `pointee`. Omitted indices are zero."""
        indices += (INT64(0),) * (self._type.ndim - len(indices))
        pointer = cgutils.get_item_pointer(self._context, self._builder, self._type, self.struct, indices)
        return self._builder.bitcast(pointer, pointee.as_pointer())


def wrap_argument(context: Any, builder: Any, arg_type: Any, value: Any) -> Any:
    """Return a wrapper for an array, the `constant` of a type that has one, and otherwise the LLVM value."""
    if isinstance(arg_type, DynamicArray):
        return DynamicArrayValue(context, builder, arg_type, value)
    is_array = isinstance(arg_type, types.Array)
    return ArrayValue(context, builder, arg_type, value) if is_array else getattr(arg_type, "constant", value)


def _get_named_type(name: TypeName) -> Any:
    return getattr(types, name) if isinstance(name, str) else Vector(getattr(types, name[0]), name[1])


def register_intrinsic(emit: Callable[..., Any], result: TypeName, parameters: Sequence[TypeName | None]) -> None:
    """Register the typing and the lowering of a function that `builders.intrinsic` decorates."""

    @templates.infer_global(emit)
    class Template(templates.AbstractTemplate):
        def generic(self, arg_types: Any, _: Any) -> Any:
            pairs = zip(parameters, arg_types, strict=True)
            return _get_named_type(result)(*(_get_named_type(name) if name else actual for name, actual in pairs))

    @extending.lower_builtin(emit, types.VarArg(types.Any))
    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = zip(signature.args, values, strict=True)
        return emit(builder, *(wrap_argument(context, builder, *argument) for argument in arguments))


def register_lowering(function: Any, resolve_type: Callable[..., Any], *signatures: Any) -> Callable[..., Any]:
    """Register the decorated emitter as the compiled implementation of the Python `function` for `signatures`.

    `resolve_type` maps the argument types to the result type, or to None if they are not supported.
    """
    extending.type_callable(function)(lambda _: resolve_type)
    return lambda emit: [extending.lower_builtin(function, *signature)(emit) for signature in signatures]
