"""Reader for npy and npz files. Pickled objects are never loaded, because unpickling runs code from the file."""

import zipfile
import zlib
from collections.abc import Iterator
from math import prod
from pathlib import Path
from tokenize import TokenError

import numpy as np

from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, NoRowsError, format_count, format_list
from nearleaf.io import arrow, limits
from nearleaf.io.options import ReadOptions
from nearleaf.io.source import (
    Batch,
    TableSource,
    compute_batch_size,
    make_column_names,
    make_default_names,
    translate_read_errors,
)

LABEL_COLUMN = "label"

_LABEL_NAMES = ("y", "label", "labels", "target", "targets", "class", "classes")
_READ_ERRORS = (ValueError, TypeError, EOFError, OSError, SyntaxError, TokenError, RuntimeError, OverflowError)


def open_numpy(path: Path, source_name: str, options: ReadOptions) -> TableSource:
    arrays, labels, diagnostics = _load_arrays(path, source_name), None, []
    name = None if options.labels is None else str(options.labels)
    if name is None and len(arrays) > 1:
        vectors = [name for name, array in arrays.items() if array.ndim == 1 and not array.dtype.names]
        candidates = [name for name in arrays if name.casefold() in _LABEL_NAMES] or vectors
        if len(candidates) != 1:
            raise InputError(f"{source_name} holds the arrays {format_list(arrays)}. Name the labels with `labels=`.")
        message = f"Took the array {(name := candidates[0])!r} for the classes. To choose, use `labels=`."
        diagnostics.append(Diagnostic("selected_labels", message))
    if name is not None:
        if name in arrays and len(arrays) > 1:
            labels = arrays.pop(name)
        elif Path(name).is_file() and len(label_arrays := _load_arrays(Path(name), name)) == 1:
            (labels,) = label_arrays.values()
        else:
            raise InputError(f"`labels=` names neither a file of one array nor an array of {source_name}: {name!r}.")
        if labels.ndim == 0 or labels.size != len(labels):
            raise InputError(f"`labels=` needs one class for each row, but {name!r} has the shape {labels.shape}.")
        labels = labels.reshape(-1)
    table = _select_table(arrays, labels, source_name, diagnostics)

    header, label_names = None, [] if labels is None else [LABEL_COLUMN]
    if fields := table.dtype.names:
        names = make_column_names(source_name, header := [*fields, *label_names], diagnostics)
    else:
        table = table.reshape(len(table), prod(table.shape[1:]))  # an image becomes a row of pixels
        names = make_default_names(source_name, table.shape[1]) + label_names

    def iterate_batches(read_all: bool) -> Iterator[Batch]:
        size = len(table) if read_all else compute_batch_size(len(names))
        for start in range(0, len(table), size):
            rows = table[start : start + size]
            columns = [rows[field] for field in fields] if fields else list(arrow.transpose_rows(rows))
            columns += [] if labels is None else [labels[start : start + size]]
            yield Batch([_to_arrow(column, source_name) for column in columns], start + np.arange(len(rows)))

    return TableSource(
        source_name, header, names, iterate_batches, diagnostics=diagnostics, estimated_row_count=len(table)
    )


def _load_arrays(path: Path, source_name: str) -> dict[str, np.ndarray]:
    with translate_read_errors(source_name, "a NumPy file", zipfile.BadZipFile, zlib.error, *_READ_ERRORS):
        try:
            with path.open("rb") as file:
                if file.read(2) != b"PK":
                    return {"": np.lib.format.open_memmap(path, "r")}
            with np.load(path, allow_pickle=False) as archive:
                limits.check_archive_size(source_name, archive.zip, path)
                return {name: array for name, array in archive.items() if isinstance(array, np.ndarray)}
        except ValueError as error:
            if "object" in str(error).lower():
                raise InputError(
                    f"{source_name} holds pickled objects, which are never loaded because they can run code. "
                    "Save numbers, or text as array.astype(str)."
                ) from None
            raise


def _select_table(
    arrays: dict[str, np.ndarray], labels: np.ndarray | None, source_name: str, diagnostics: list[Diagnostic]
) -> np.ndarray:
    if not (tables := {name: array for name, array in arrays.items() if array.ndim and array.nbytes}):
        raise NoRowsError(f"{source_name} has no rows.")
    matching = {name: array for name, array in tables.items() if labels is None or len(array) == len(labels)}
    if not matching and labels is not None:
        rows = format_count(len(next(iter(tables.values()))), "row")
        raise InputError(f"{source_name} has {rows}, but there are {format_count(len(labels), 'label')}.")
    tables = {name: array for name, array in matching.items() if array.ndim > 1 or array.dtype.names} or matching
    if len(tables) > 1:
        raise InputError(f"{source_name} holds several tables: {format_list(tables)}. Save one in a file of its own.")
    ((name, table),) = tables.items()
    if others := [other for other in arrays if other != name]:
        diagnostics.append(Diagnostic("selected_array", f"Read the array {name!r}, not {format_list(others)}."))
    limits.check_column_count(source_name, prod(table.shape[1:]))
    return table


def _to_arrow(values: np.ndarray, source_name: str) -> arrow.Array:
    type_code, item_size = values.dtype.kind, values.dtype.itemsize
    if values.ndim != 1 or not item_size or type_code not in "biufMmSU":
        raise InputError(f"{source_name} holds values of dtype {values.dtype}, which are not numbers, dates or text.")
    if type_code in "SU":
        encoding = "utf-8" if type_code == "S" else "utf-32-le"
        buffers = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(f"V{item_size}")
        return arrow.from_strings([buffer.decode(encoding, "replace").rstrip("\0") for buffer in buffers.tolist()])
    if type_code in "Mm":
        return arrow.from_values(values)
    dtype = np.dtype(np.float64 if item_size > 4 else np.float32) if type_code == "f" else values.dtype
    return arrow.from_numpy(np.asarray(values, dtype.newbyteorder("=")))
