"""Embedding columns. A column "emb" of numeric vectors of length n becomes the features "emb[0]" to "emb[n-1]"."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nearleaf.data.series import is_missing, make_overflow_error
from nearleaf.errors import InputError

_ELEMENT_NAME = re.compile(r"(.*)\[(0|[1-9]\d{0,8})\]", re.S)


def make_element_names(name: str, length: int) -> tuple[str, ...]:
    return tuple(f"{name}[{index}]" for index in range(length))


def split_element_name(name: str) -> tuple[str, int | None]:
    """Return ("emb", 3) for "emb[3]", and (name, None) for any other name."""
    parts = _ELEMENT_NAME.fullmatch(name) if name.endswith("]") else None
    return (parts[1], int(parts[2])) if parts else (name, None)


def count_elements(names: Iterable[str]) -> dict[str, int]:
    """Return the length of each vector that has all of its elements among `names`."""
    elements = [pair for pair in map(split_element_name, names) if pair[1] is not None]
    counts = Counter(name for name, _ in elements)
    incomplete = {name for name, index in elements if (index or 0) >= counts[name]}
    return {name: count for name, count in counts.items() if name not in incomplete}


def make_length_error(location: str, length: int, expected_length: int, origin: str) -> InputError:
    return InputError(
        f"{location}: found a vector of length {length:,}, but {origin} has length {expected_length:,}. "
        "The vectors of a column must have equal lengths."
    )


def reshape_vectors(elements: np.ndarray, lengths: np.ndarray, format_location: Callable[[int], str]) -> np.ndarray:
    """Return the concatenated `elements` with one row for each of `lengths`, in which -1 is a missing vector.

    A missing vector is a row of NaN. The result has no columns if every vector is missing or empty.
    """
    is_present = lengths >= 0
    length = int(lengths[is_present][0]) if is_present.any() else 0
    if (is_unequal := is_present & (lengths != length)).any():
        row = int(np.argmax(is_unequal))
        raise make_length_error(format_location(row), int(lengths[row]), length, "the first")
    vectors = elements.reshape(np.count_nonzero(is_present), length)
    if is_present.all():
        return vectors
    matrix = np.full((len(lengths), length), np.nan, np.promote_types(elements.dtype, np.float32))
    matrix[is_present] = vectors
    return matrix


def is_arrow_vector_type(arrow_type: Any) -> bool:
    from pyarrow import types

    list_tests = types.is_list, types.is_large_list, types.is_fixed_size_list, types.is_list_view
    if not any(is_type(arrow_type) for is_type in list_tests):
        return False
    return bool(types.is_floating(arrow_type.value_type) or types.is_integer(arrow_type.value_type))


def find_vectors(values: Any, name: str) -> np.ndarray | None:
    """Return a column as a matrix if it holds numeric vectors, and otherwise None.

    `values` is an Arrow array, or any sequence of objects.
    """

    def format_location(row: int) -> str:
        return f"Column {name!r}, row {row + 1:,} counting from 1"

    if hasattr(values, "null_count"):
        import pyarrow.compute as pc

        if not is_arrow_vector_type(values.type):
            return None
        lengths = np.asarray(pc.list_value_length(values).fill_null(-1))
        return reshape_vectors(np.asarray(pc.list_flatten(values)), lengths, format_location)
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind in "biuf":
        return values
    if not _is_vector(next((value for value in values if _is_vector(value) or not is_missing(value)), None)):
        return None
    lengths = np.array([len(value) if _is_vector(value) else -1 if is_missing(value) else 1 for value in values])
    try:
        elements = _concatenate_numbers([value for value, length in zip(values, lengths, strict=True) if length > 0])
    except OverflowError:
        raise make_overflow_error(name) from None
    return None if elements is None else reshape_vectors(elements, lengths, format_location)


def _is_vector(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _concatenate_numbers(vectors: Sequence[Any]) -> np.ndarray | None:
    try:
        elements = np.concatenate([np.atleast_1d(vector) for vector in vectors])
        elements = elements.astype(np.float64) if elements.dtype == object else elements  # None becomes NaN
    except (TypeError, ValueError):
        return None
    return elements if elements.ndim == 1 and elements.dtype.kind in "biuf" else None
