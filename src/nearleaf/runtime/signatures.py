"""Kernel signatures, which are declared by the annotations of a kernel and of the named tuples that it takes.

    class Rows(NamedTuple):
        values: DynamicMatrix
        weights: Float64Array

    @kernel
    def sum_rows(rows: Rows, start: int, out: Float64Matrix) -> None: ...

Declared signatures are compiled ahead of time. Arguments of other types still work, but are compiled on demand.
Writability and alignment are not part of a type, so a kernel must write only to arrays that its caller allocated.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias, get_args, get_origin

import numpy as np

DYNAMIC_DTYPES = tuple(map(np.dtype, (np.float64, np.float32, np.uint8, np.int8, np.float16)))
MAX_DTYPE_CHOICES = 4


class ScalarType(NamedTuple):
    classes: tuple[type, ...]  # the accepted classes; a value is converted to the first


class ArrayType(NamedTuple):
    """In an annotation, `dtype` may be a tuple of choices: a kernel's n-th signature takes the n-th of each tuple."""

    dtype: Any
    ndim: int = 1
    is_contiguous: bool = True


class DynamicArrayType(NamedTuple):
    """A C-contiguous array of any of DYNAMIC_DTYPES, which one specialization tests at run time.

    Compiled code supports `shape`, `itemsize`, `len`, reading one element as float64, and `vector.load`.
    """

    dtypes: tuple[np.dtype, ...]
    ndim: int


class TupleType(NamedTuple):
    cls: type
    items: tuple["ArgumentType", ...]


class ConstantType(NamedTuple):
    value: Any  # available during code generation; its repr identifies it in the cache


class ByLevel(NamedTuple):
    """Annotates a constant argument, with the function that maps the name of a CPU level to its value."""

    get_value: Callable[[str], Any]


ArgumentType: TypeAlias = ScalarType | ArrayType | DynamicArrayType | TupleType | ConstantType

BoolArray: TypeAlias = Annotated[np.ndarray, ArrayType(np.bool_)]
UInt8Array: TypeAlias = Annotated[np.ndarray, ArrayType(np.uint8)]
UInt16Array: TypeAlias = Annotated[np.ndarray, ArrayType(np.uint16)]
UInt32Array: TypeAlias = Annotated[np.ndarray, ArrayType(np.uint32)]
Int16Array: TypeAlias = Annotated[np.ndarray, ArrayType(np.int16)]
Int32Array: TypeAlias = Annotated[np.ndarray, ArrayType(np.int32)]
Int64Array: TypeAlias = Annotated[np.ndarray, ArrayType(np.int64)]
Float32Array: TypeAlias = Annotated[np.ndarray, ArrayType(np.float32)]
Float64Array: TypeAlias = Annotated[np.ndarray, ArrayType(np.float64)]
DynamicArray: TypeAlias = Annotated[np.ndarray, DynamicArrayType(DYNAMIC_DTYPES, 1)]
UInt32Matrix: TypeAlias = Annotated[np.ndarray, ArrayType(np.uint32, 2)]
Int16Matrix: TypeAlias = Annotated[np.ndarray, ArrayType(np.int16, 2)]
Int32Matrix: TypeAlias = Annotated[np.ndarray, ArrayType(np.int32, 2)]
Int64Matrix: TypeAlias = Annotated[np.ndarray, ArrayType(np.int64, 2)]
Float32Matrix: TypeAlias = Annotated[np.ndarray, ArrayType(np.float32, 2)]
Float64Matrix: TypeAlias = Annotated[np.ndarray, ArrayType(np.float64, 2)]
DynamicMatrix: TypeAlias = Annotated[np.ndarray, DynamicArrayType(DYNAMIC_DTYPES, 2)]

_SCALAR_TYPES = {  # narrowest first
    bool: ScalarType((bool, np.bool_)),
    int: ScalarType((int, np.integer)),
    float: ScalarType((float, int, np.floating, np.integer)),
}


class UndeclaredTypeError(TypeError):
    """An annotation does not determine an argument's type."""


def list_signatures(function: Callable[..., Any], level: str) -> list[TupleType]:
    """Return the signatures that the annotations of `function` declare for the CPU level named `level`."""
    annotation = _get_parameter_annotation(function)
    return list(dict.fromkeys(_declare_tuple(annotation, level, choice) for choice in range(MAX_DTYPE_CHOICES)))


def infer_signature(function: Callable[..., Any], arguments: tuple[Any, ...]) -> TupleType:
    """Return the signature of a call, which is a declared one if `arguments` match the annotations."""
    return _infer_tuple(_get_parameter_annotation(function), arguments)


def format_type(argument_type: ArgumentType) -> str:
    """Return a description that identifies the type under any version of Python and NumPy."""
    match argument_type:
        case ScalarType(classes):
            return classes[0].__name__
        case ArrayType(dtype, ndim, is_contiguous):
            return f"{dtype.descr if dtype.names else dtype.str}[{ndim}{'C' if is_contiguous else 'A'}]"
        case DynamicArrayType(_, ndim):
            return f"dynamic[{ndim}C]"
        case TupleType(cls, items):
            return f"{cls.__name__}({', '.join(map(format_type, items))})"
    return repr(argument_type.value)


def _get_parameter_annotation(function: Callable[..., Any]) -> Any:
    parameters = inspect.signature(function).parameters.values()
    return tuple[tuple(parameter.annotation for parameter in parameters)]  # type: ignore[misc]


def _get_metadata(annotation: Any) -> Any:
    return get_args(annotation)[1] if get_origin(annotation) is Annotated else None


def _get_item_annotations(annotation: Any) -> Sequence[Any]:
    if hasattr(annotation, "_fields"):
        return list(inspect.get_annotations(annotation).values())
    return get_args(annotation) if get_origin(annotation) is tuple else ()


def _declare_tuple(annotation: Any, level: str, choice: int) -> TupleType:
    if not (items := _get_item_annotations(annotation)):
        raise UndeclaredTypeError(f"The annotation {annotation!r} does not declare a kernel argument's type.")
    return TupleType(get_origin(annotation) or annotation, tuple(_declare_type(item, level, choice) for item in items))


def _declare_type(annotation: Any, level: str, choice: int) -> ArgumentType:
    match metadata := _get_metadata(annotation):
        case ArrayType(dtype):
            choices = dtype if isinstance(dtype, tuple) else (dtype,)
            return metadata._replace(dtype=np.dtype(choices[choice % len(choices)]))
        case DynamicArrayType():
            return metadata
        case ByLevel(get_value):
            return _infer_type(None, get_value(level))
    return _SCALAR_TYPES.get(annotation) or _declare_tuple(annotation, level, choice)


def _infer_tuple(annotation: Any, values: tuple[Any, ...]) -> TupleType:
    annotations = _get_item_annotations(type(values)) or _get_item_annotations(annotation)
    if len(annotations) != len(values):
        annotations = [None] * len(values)
    return TupleType(type(values), tuple(map(_infer_type, annotations, values)))


def _infer_type(annotation: Any, value: Any) -> ArgumentType:
    if isinstance(value, tuple):
        return _infer_tuple(annotation, value)
    if isinstance(value, np.ndarray):
        metadata, is_contiguous = _get_metadata(annotation), value.flags.c_contiguous
        is_dynamic = isinstance(metadata, DynamicArrayType) and is_contiguous and value.dtype in metadata.dtypes
        return metadata._replace(ndim=value.ndim) if is_dynamic else ArrayType(value.dtype, value.ndim, is_contiguous)
    candidates = _SCALAR_TYPES.get(annotation), *_SCALAR_TYPES.values()
    return next((scalar for scalar in candidates if scalar and isinstance(value, scalar.classes)), ConstantType(value))
