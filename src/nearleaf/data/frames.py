"""Convert arrays, lists, sparse matrices, and pandas, Polars and Arrow tables to a Table."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from nearleaf.data.series import (
    convert_array,
    convert_narwhals_series,
    convert_pandas_array,
    has_unsafe_integers,
    is_instance,
    to_column,
)
from nearleaf.data.table import Column, ColumnType, Matrix, MatrixTable, Table, make_casefold_key, make_default_name
from nearleaf.data.vectors import find_vectors, make_element_names
from nearleaf.errors import InputError
from nearleaf.runtime.threads import map_threaded

MIN_ELEMENTS_FOR_THREADS = 100_000


def to_table(data: Any, requested_names: Collection[str] | None = None, thread_count: int = 1) -> Table:
    """Return `data` as a table, copying as little as possible.

    If `requested_names` is given, a data frame's columns whose casefold keys are not in it may be skipped.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if is_instance(data, "pandas", "DataFrame"):
        return _from_pandas(data, requested_names, thread_count)
    if is_sparse(data):
        return MatrixTable(_to_canonical_csr(data))
    if isinstance(data, Mapping):
        if not all(isinstance(values, list | tuple) or np.ndim(values) for values in data.values()):
            data = {name: _wrap_row_value(value) for name, value in data.items()}
        pairs = [(values, str(name)) for name, values in data.items()]
        if len({len(values) for values, _ in pairs}) > 1:
            raise InputError("The columns of X have different lengths.")
        return _convert_columns(to_column, pairs, None, 1)
    if isinstance(data, list | tuple):
        return _from_rows(data)
    if is_dask_collection(data):
        return to_table(data.compute(), requested_names, thread_count)

    import narwhals

    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        series = list(zip(frame.iter_columns(), frame.columns, strict=True))
        return _convert_columns(convert_narwhals_series, series, requested_names, thread_count)
    if not (array := np.asarray(data)).ndim and array.dtype.kind in "OU":
        hint = " Call its collect() first." if hasattr(data, "collect") else ""
        hint = " To read a file, use nearleaf.read_table." if isinstance(data, str | PathLike) else hint
        raise InputError(f"Expected a 2D array or a table of rows and columns, not a {type(data).__name__}.{hint}")
    return _from_array(array)


def convert_index_levels(data: Any) -> list[Column]:
    """Return the levels of a pandas frame's index that have a name or hold dates, unless a column has that name."""
    if not is_instance(data, "pandas", "DataFrame"):
        return []
    levels = map(data.index.get_level_values, range(data.index.nlevels))
    by_name = {
        "index" if level.name is None else str(level.name): level
        for level in levels
        if (level.name is not None or level.dtype.kind == "M") and level.inferred_type != "mixed"  # such as tuples
    }
    keys = {make_casefold_key(str(name)) for name in data.columns}
    return [
        to_column(level.to_series(), name) for name, level in by_name.items() if make_casefold_key(name) not in keys
    ]


def _wrap_row_value(value: Any) -> Any:
    """Return a value of a single row as a column. A sequence of several numbers is a vector."""
    return value if np.ndim(value) and len(value) == 1 else [value]


def is_sparse(data: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_dask_collection(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def select_matrix_dtype(dtype: np.dtype) -> type:
    """Return the narrowest kernel dtype (uint8, float32 or float64) that represents every value of `dtype`."""
    if dtype.itemsize == 1 and dtype.kind in "bu":
        return np.uint8
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def _check_matrix(data: Matrix) -> None:
    if data.ndim != 2:
        raise InputError(
            f"Expected a 2D array of rows and columns, got a {data.ndim}D array. Reshape your data with "
            "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if data.dtype.kind == "c":
        raise InputError("Complex data not supported.")


def _to_canonical_csr(data: Matrix) -> Matrix:
    _check_matrix(data)
    dtype = np.promote_types(select_matrix_dtype(data.dtype), np.float32)
    matrix = sys.modules["scipy.sparse"].csr_array(data, dtype=dtype)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()  # the caller's matrix uses the same buffers
        matrix.sum_duplicates()
    return matrix


def _loses_integers(array: np.ndarray) -> bool:
    return array.dtype.kind in "iu" and has_unsafe_integers(array)


def _from_array(array: np.ndarray) -> Table:
    if array.dtype.names:
        return Table(convert_array(array[name], name) for name in array.dtype.names)
    _check_matrix(array)
    if isinstance(array, np.ma.MaskedArray):
        is_numeric = array.dtype.kind in "biuf" and not _loses_integers(array.data)
        array = np.where(array.mask, np.nan if is_numeric else np.array(None), array.data)
    if array.dtype.kind in "biuf" and not _loses_integers(array):
        return MatrixTable(np.asarray(array, select_matrix_dtype(array.dtype)))
    names = map(make_default_name, range(array.shape[1]))
    return Table(map(convert_array, np.asarray(array).T, names), has_names=False)


def _from_rows(rows: Sequence[Any]) -> Table:
    if not rows:
        return MatrixTable(np.empty((0, 0)))
    if isinstance(rows[0], Mapping):
        names = dict.fromkeys(name for row in rows for name in row)
        return to_table({name: [row.get(name) for row in rows] for name in names})
    try:
        array = np.array(rows)
    except ValueError:
        raise InputError("The rows of X have different lengths.") from None
    # NumPy converts every number to the type of a string, duration or float among the values.
    is_lossy = array.dtype.kind in "USm" or (array.dtype.kind == "f" and has_unsafe_integers(array))
    return _from_array(np.array(rows, object) if is_lossy else array)


def _from_pandas(frame: Any, requested_names: Collection[str] | None, thread_count: int) -> Table:
    """Convert without narwhals, whose overhead exceeds the cost of predicting one row."""
    labels = frame.columns.tolist()
    has_names = any(isinstance(label, str) for label in labels)
    names = tuple(map(str, labels) if has_names else map(make_default_name, range(len(labels))))
    dtypes = set(frame.dtypes.tolist())
    if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        return MatrixTable(_to_canonical_csr(frame.sparse.to_coo()), names if has_names else None)
    # Integers need a conversion, which for a long frame is faster column by column, on threads.
    matrix_dtypes = "f" if len(frame) > MIN_ELEMENTS_FOR_THREADS else "iuf"
    is_matrix = len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in matrix_dtypes
    if is_matrix and not _loses_integers(block := frame.to_numpy()):
        return MatrixTable(np.asarray(block, select_matrix_dtype(dtype)), names if has_names else None)
    arrays = [(series.array, name) for (_, series), name in zip(frame.items(), names, strict=True)]
    table = _convert_columns(convert_pandas_array, arrays, requested_names if has_names else None, thread_count)
    table.has_names = has_names
    return table


def _convert_columns(
    convert: Callable[[Any, str], Column], pairs: list[tuple[Any, str]], keys: Collection[str] | None, thread_count: int
) -> Table:
    """Convert the (values, name) pairs whose casefold keys are in `keys`, or all of them if none is."""
    pairs = [pair for pair in pairs if keys is None or make_casefold_key(pair[1]) in keys] or pairs
    is_large = pairs and len(pairs) * len(pairs[0][0]) > MIN_ELEMENTS_FOR_THREADS

    def convert_pair(pair: tuple[Any, str]) -> Column | MatrixTable:
        values, name = pair
        if (vectors := _find_vectors(values, name)) is None:
            return convert(values, name)
        if not vectors.shape[1]:
            return Column(name, ColumnType.NUMBER, np.full(len(vectors), np.nan))
        block: np.ndarray = np.asarray(vectors, select_matrix_dtype(vectors.dtype))
        return MatrixTable(block, make_element_names(name, block.shape[1]))

    parts = map_threaded(convert_pair, pairs, thread_count if is_large else 1)
    if len(parts) == 1 and isinstance(parts[0], MatrixTable):
        return parts[0]
    return Table(column for part in parts for column in (part.columns if isinstance(part, Table) else [part]))


def _find_vectors(values: Any, name: str) -> np.ndarray | None:
    """Call `find_vectors` if the dtype of a list, an array or any library's series allows vectors."""
    dtype = getattr(values, "dtype", None)
    if isinstance(values, list | tuple) or is_instance(values, "pyarrow", "ChunkedArray"):
        return find_vectors(values, name)
    if hasattr(dtype, "pyarrow_dtype"):
        return find_vectors(getattr(values, "array", values).__arrow_array__(), name)
    if hasattr(dtype, "inner"):  # the list dtypes of Polars and narwhals
        return find_vectors(values.to_arrow(), name)
    if isinstance(values, np.ndarray) or getattr(dtype, "name", None) == "object":
        array = np.asarray(values)
        return find_vectors(array, name) if array.dtype == object or array.ndim == 2 else None
    return None
