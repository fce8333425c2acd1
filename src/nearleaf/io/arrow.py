"""Convert columns between Arrow, NumPy and Python by their buffers.

`pyarrow.array`, `scalar` and `to_numpy` import pandas wherever it is installed, which takes longer than most commands
run. So does any compute function that is passed a Python value in place of an array or an option.
"""

from collections.abc import Iterable, Sequence
from math import isfinite, isnan
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TRANSPOSE_BLOCK_BYTES = 1 << 18  # fits in the CPU cache

Array: TypeAlias = Any  # an Arrow array, chunked or not
Batches: TypeAlias = Iterable[Sequence[Array]]  # each batch is a sequence of columns


def is_string(array: Array) -> bool:
    return bool(array.type == pa.string())


def get_chunks(array: Array) -> list[Array]:
    return [chunk for chunk in getattr(array, "chunks", [array]) if len(chunk)]


def concatenate_chunks(array: Array) -> Array:
    chunks = getattr(array, "chunks", [array])
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays([pa.nulls(0, array.type), *chunks])


def from_strings(strings: Sequence[str]) -> Array:
    data = "".join(strings).encode(errors="replace")
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    if lengths.sum() != len(data):
        lengths = np.fromiter((len(string.encode(errors="replace")) for string in strings), np.int64, len(strings))
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    array = pa.Array.from_buffers(pa.large_string(), len(strings), [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    return array.cast(pa.string())


def from_numpy(values: np.ndarray, missing: np.ndarray | None = None) -> Array:
    """Return an Arrow array of numbers, booleans, datetime64[us] or timedelta64[us]."""
    validity = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    buffers = [validity, pa.py_buffer(data.view(np.uint8))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_values(values: np.ndarray) -> Array:
    """Return an Arrow array of any NumPy column. NaN, NaT and None become null."""
    if values.dtype.kind in "biuf":
        return from_numpy(values, np.isnan(values))
    if values.dtype.kind in "Mm":
        return from_numpy(values.astype(f"{values.dtype.kind}8[us]"), np.isnat(values))
    objects = values.tolist()
    missing = np.array([value is None for value in objects], bool)
    if (types := set(map(type, objects)) - {type(None)}) in ({int}, {float}, {bool}):
        return from_numpy(np.array([value or 0 for value in objects], types.pop()), missing)
    strings = from_strings(["" if value is None else str(value) for value in objects])
    return pc.if_else(from_numpy(missing), pa.nulls(1, pa.string())[0], strings)


def to_json_values(array: Array) -> list[Any]:
    """Return Python numbers, booleans and None, and strings for any other type."""
    if pa.types.is_floating(array.type):
        if array.type != pa.float64():
            array = array.cast(pa.string()).cast(pa.float64())  # 0.1, not 0.10000000149
        return [
            value if value is None or isfinite(value) else None if isnan(value) else str(value)
            for value in array.to_pylist()
        ]
    is_json_type = pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)
    return list((array if is_json_type else to_strings(array)).to_pylist())


def to_numpy(array: Array, missing: float = np.nan) -> np.ndarray:
    """Return numbers or booleans, with `missing` for each null. The result may be read-only."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8()), 0).view(bool)
    dtype = np.dtype(array.type.to_pandas_dtype())
    chunks = [
        np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize)
        for chunk in get_chunks(array)
    ]
    values = chunks[0] if len(chunks) == 1 else np.concatenate([np.empty(0, dtype), *chunks])
    return np.where(to_numpy(array.is_null()), missing, values) if array.null_count else values


def transpose_rows(rows: np.ndarray) -> np.ndarray:
    """Return a C-contiguous array with one row for each column of `rows`."""
    columns = np.empty(rows.shape[::-1], rows.dtype)
    block_rows = 64 + TRANSPOSE_BLOCK_BYTES // max(rows[0].nbytes, 1)
    for start in range(0, len(rows), block_rows):
        columns[:, start : start + block_rows] = rows[start : start + block_rows].T
    return columns


def get_string_buffers(chunk: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated UTF-8 bytes of `chunk`, and the len(chunk) + 1 offsets of its strings."""
    _, offset_buffer, data = chunk.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(chunk) + 1, chunk.offset * 4)
    start = offsets[0]
    return np.frombuffer(data or b"", np.uint8)[start : offsets[-1]], offsets - start if start else offsets


def contains_any(array: Array, characters: str) -> bool:
    """Return True if any string contains one of the ASCII `characters`."""
    buffers = (get_string_buffers(chunk)[0].tobytes() for chunk in get_chunks(array))
    return any(character in buffer for buffer in buffers for character in characters.encode())


def factorize(array: Array) -> tuple[list[Any], np.ndarray]:
    """Return the unique values in order of appearance, with None for null, and each element's index in them."""
    chunks = get_chunks(pc.dictionary_encode(array, null_encoding="encode"))  # they share the last one's dictionary
    codes = to_numpy(pa.chunked_array([chunk.indices for chunk in chunks], pa.int32()))
    return chunks[-1].dictionary.to_pylist() if chunks else [], codes


def to_strings(array: Array) -> Array:
    """Return the values of any type as strings, formatted as in a text file."""
    arrow_type = array.type
    if pa.types.is_timestamp(arrow_type):
        timestamps = array.cast(pa.timestamp(arrow_type.unit)).cast(pa.string())  # in UTC, if they have a zone
        timestamps = pc.replace_substring_regex(timestamps, r"\.0+$", "")
        return (
            pc.replace_substring_regex(timestamps, "(.)$", r"\1Z")
            if arrow_type.tz
            else pc.replace_substring_regex(timestamps, " 00:00:00$", "")
        )
    if pa.types.is_primitive(arrow_type) and not pa.types.is_duration(arrow_type):
        return array.cast(pa.string())
    return (
        array
        if is_string(array)
        else from_strings(["" if value is None else str(value) for value in array.to_pylist()])
    )
