"""Emit a kernel's entry point, which checks and unpacks Python arguments, and calls the kernel without the GIL.

    entry_point((signature, numpy.ndarray, NotImplemented, RuntimeError), arguments) -> result or NotImplemented

It walks the `signature` object alongside `arguments`, to find the classes and dtypes to compare with.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearleaf.runtime.compiler.argument_types import to_numba_type
from nearleaf.runtime.loader import ENTRY_POINT
from nearleaf.runtime.signatures import ArgumentType, ArrayType, DynamicArrayType, ScalarType, TupleType

_INT, _INT64, _DOUBLE, _VOID = ir.IntType(32), ir.IntType(64), ir.DoubleType(), ir.VoidType()
_OBJECT, _SIZES = ir.IntType(8).as_pointer(), _INT64.as_pointer()
# The fields of NumPy's PyArrayObject after the object header. They are the same in every version.
_ARRAY_FIELDS = {
    "data": _OBJECT,
    "nd": _INT,
    "dimensions": _SIZES,
    "strides": _SIZES,
    "base": _OBJECT,
    "descr": _OBJECT,
    "flags": _INT,
}
_C_CONTIGUOUS, _PY_EQ = 1, 2


class _WrapperEmitter:
    def __init__(self, context: Any, module: ir.Module) -> None:
        function = ir.Function(module, ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT]), ENTRY_POINT)
        function.attributes.add("noinline")  # these two keep a long function that runs once from being optimized
        function.attributes.add("optnone")
        self.context, self.builder = context, ir.IRBuilder(function.append_basic_block())
        constants, self.arguments = function.args
        self.signature, self.array_class, not_implemented, self.error_class = self.get_items(constants, 4)
        self.mismatch_block = function.append_basic_block()
        with self.builder.goto_block(self.mismatch_block):
            self.call_api("Py_IncRef", _VOID, not_implemented)
            self.builder.ret(not_implemented)

    def call_api(self, name: str, result_type: Any, *arguments: Any) -> Any:
        function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, function_type, name), arguments)

    def get_items(self, values: Any, count: int) -> list[Any]:
        return [self.call_api("PyTuple_GetItem", _OBJECT, values, _INT64(index)) for index in range(count)]

    def require_equal(self, actual: Any, expected: int) -> None:
        """Return NotImplemented unless `actual` is `expected`."""
        next_block = self.builder.append_basic_block()
        self.builder.cbranch(
            self.builder.icmp_signed("==", actual, actual.type(expected)), next_block, self.mismatch_block
        )
        self.builder.position_at_end(next_block)

    def require_instance(self, value: Any, classes: Any) -> None:
        self.require_equal(self.call_api("PyObject_IsInstance", _INT, value, classes), 1)

    def compare_objects(self, first: Any, second: Any) -> Any:
        return self.call_api("PyObject_RichCompareBool", _INT, first, second, _INT(_PY_EQ))

    def unpack_value(self, argument_type: ArgumentType, type_object: Any, value: Any) -> Any:
        """Return the native form of `value`. `type_object` is `argument_type` at run time."""
        (first_field,) = self.get_items(type_object, 1)
        if isinstance(argument_type, TupleType):
            items = self.unpack_items(argument_type, type_object, value)
            return self.context.make_tuple(self.builder, to_numba_type(argument_type), items)
        if isinstance(argument_type, ScalarType):
            self.require_instance(value, first_field)
            return self.unpack_scalar(argument_type.classes[0], value)
        if isinstance(argument_type, ArrayType | DynamicArrayType):
            return self.unpack_array(argument_type, first_field, value)
        self.require_equal(self.compare_objects(value, first_field), 1)
        return self.context.get_dummy_value()

    def unpack_items(self, tuple_type: TupleType, type_object: Any, value: Any) -> list[Any]:
        (cls, item_types), count = self.get_items(type_object, 2), len(tuple_type.items)
        self.require_instance(value, cls)
        self.require_equal(self.call_api("PyTuple_Size", _INT64, value), count)
        return list(
            map(self.unpack_value, tuple_type.items, self.get_items(item_types, count), self.get_items(value, count))
        )

    def unpack_scalar(self, cls: type, value: Any) -> Any:
        if cls is bool:
            return cgutils.is_not_null(self.builder, self.call_api("PyObject_IsTrue", _INT, value))
        name, result_type = ("PyLong_AsLongLong", _INT64) if cls is int else ("PyFloat_AsDouble", _DOUBLE)
        result = self.call_api(name, result_type, value)
        with self.builder.if_then(cgutils.is_not_null(self.builder, self.call_api("PyErr_Occurred", _OBJECT))):
            self.builder.ret(_OBJECT(None))  # an OverflowError
        return result

    def unpack_array(self, array_type: ArrayType | DynamicArrayType, expected_dtype: Any, value: Any) -> Any:
        builder = self.builder
        self.require_instance(value, self.array_class)
        start = builder.gep(value, [_INT64(object.__basicsize__)])
        struct = builder.bitcast(start, ir.LiteralStructType(_ARRAY_FIELDS.values()).as_pointer())
        fields = {name: builder.load(cgutils.gep(builder, struct, 0, n)) for n, name in enumerate(_ARRAY_FIELDS)}
        self.require_equal(fields["nd"], array_type.ndim)
        if isinstance(array_type, DynamicArrayType) or array_type.is_contiguous:
            self.require_equal(builder.and_(fields["flags"], _INT(_C_CONTIGUOUS)), _C_CONTIGUOUS)

        def load_sizes(name: str) -> list[Any]:
            return [builder.load(builder.gep(fields[name], [_INT64(axis)])) for axis in range(array_type.ndim)]

        shape, numba_type = load_sizes("dimensions"), to_numba_type(array_type)
        if isinstance(array_type, DynamicArrayType):
            self.require_equal(self.call_api("PySequence_Contains", _INT, expected_dtype, fields["descr"]), 1)
            array = self.context.make_helper(builder, numba_type)
            array.data, array.shape = fields["data"], cgutils.pack_array(builder, shape)
            array.dtype_index = self.call_api("PySequence_Index", _INT64, expected_dtype, fields["descr"])
            itemsizes = ir.VectorType(_INT64, len(array_type.dtypes))([dtype.itemsize for dtype in array_type.dtypes])
            array.itemsize = builder.extract_element(itemsizes, array.dtype_index)
            return array._getvalue()
        self.require_equal(self.compare_objects(fields["descr"], expected_dtype), 1)
        array, itemsize = self.context.make_array(numba_type)(self.context, builder), _INT64(array_type.dtype.itemsize)
        strides = load_sizes("strides")
        if array_type.is_contiguous:  # NumPy leaves the stride of an axis of length 1 arbitrary
            strides = [itemsize]
            for length in shape[:0:-1]:
                strides.insert(0, builder.mul(strides[0], length))
        data = builder.bitcast(fields["data"], array.data.type)
        self.context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
        return array._getvalue()

    def pack_result(self, result_type: Any, result: Any) -> Any:
        builder = self.builder
        if isinstance(result_type, types.BaseTuple):
            packed = self.call_api("PyTuple_New", _OBJECT, _INT64(len(result_type)))
            for index, item in enumerate(map(self.pack_result, result_type, cgutils.unpack_tuple(builder, result))):
                self.call_api("PyTuple_SetItem", _INT, packed, _INT64(index), item)
            return packed
        if isinstance(result_type, types.Float):
            return self.call_api(
                "PyFloat_FromDouble", _OBJECT, self.context.cast(builder, result, result_type, types.float64)
            )
        if result_type == types.none:
            return self.call_api("Py_BuildValue", _OBJECT, self.context.insert_const_string(builder.module, ""))
        integer = self.context.cast(builder, result, result_type, types.int64)
        is_boolean = isinstance(result_type, types.Boolean)
        return self.call_api("PyBool_FromLong" if is_boolean else "PyLong_FromLongLong", _OBJECT, integer)


def build_wrapper_module(context: Any, descriptor: Any, signature: TupleType) -> ir.Module:
    """Return a module with the entry point of the lowered function that `descriptor` names."""
    module = context.create_module("wrapper")
    emitter = _WrapperEmitter(context, module)
    builder, kernel = emitter.builder, context.declare_function(module, descriptor)
    arguments = emitter.unpack_items(signature, emitter.signature, emitter.arguments)
    thread_state = emitter.call_api("PyEval_SaveThread", _OBJECT)
    status, result = context.call_conv.call_function(
        builder, kernel, descriptor.restype, descriptor.argtypes, arguments
    )
    emitter.call_api("PyEval_RestoreThread", _VOID, thread_state)
    with builder.if_then(status.is_error):
        message = context.insert_const_string(module, f"The kernel {descriptor.qualname} raised an exception.")
        emitter.call_api("PyErr_SetString", _VOID, emitter.error_class, message)
        builder.ret(_OBJECT(None))
    builder.ret(emitter.pack_result(descriptor.restype, result))
    return module
