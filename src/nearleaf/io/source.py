"""`TableSource`: an open input's named columns of raw values, before type inference. Every reader returns one."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, islice

import numpy as np
import pyarrow as pa

from nearleaf.data.parsing.strings import normalize_whitespace
from nearleaf.data.table import ColumnType, find_name_index, make_default_name, make_name_index
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, NoRowsError, format_list, suggest_name
from nearleaf.io import arrow
from nearleaf.io.limits import check_column_count

ELEMENTS_PER_BATCH = 1 << 19
MIN_BATCH_ROWS = 512  # each column of each batch has a fixed cost
ROW_NAMES = "row names"


@dataclass(frozen=True)
class Batch:
    """Consecutive rows. Strings are unmodified; workbooks, Parquet and NumPy files also have typed columns."""

    columns: Sequence[arrow.Array]
    row_indices: np.ndarray  # each row's index among all the source's rows, for messages

    def __len__(self) -> int:
        return len(self.row_indices)

    def filter(self, mask: np.ndarray) -> "Batch":
        if mask.all():
            return self
        if mask[: (row_count := int(mask.sum()))].all():  # a prefix needs no copy
            return Batch([column.slice(0, row_count) for column in self.columns], self.row_indices[:row_count])
        arrow_mask = arrow.from_numpy(mask)
        return Batch([column.filter(arrow_mask) for column in self.columns], self.row_indices[mask])


@dataclass
class TableSource:
    name: str  # the file's name, for messages
    header: Sequence[str] | None  # as in the file, or None if it has none
    column_names: Sequence[str]  # normalized, non-empty and unique
    iterate_batches: Callable[[bool], Iterable[Batch]]  # the argument is True if all rows are requested at once
    format_position: Callable[[int], str] = lambda row_index: f"row {row_index + 1:,}"
    sample_rows: Sequence[Sequence[str]] = ()  # the string values of the first rows
    diagnostics: list[Diagnostic] = field(default_factory=list)
    declared_types: Mapping[str, ColumnType] = field(default_factory=dict)  # by column name, if the file declares any
    category_orders: dict[str, list[str]] = field(default_factory=dict)  # of ordered columns, complete after reading
    decoders: Mapping[str, Callable[[str], str]] = field(default_factory=dict)  # from a declared format to ISO strings
    column_errors: Mapping[str, str] = field(default_factory=dict)  # for columns that must not be parsed
    vector_names: Collection[str] = ()  # the embedding columns
    declared_target: str | None = None
    declared_ignored: Sequence[str] = ()  # the columns that the file declares not to be features
    is_typed: bool = False  # the format has numeric types, so a string seldom represents a number
    separator: str | None = None
    encoding: str | None = None  # None for the Unicode encodings
    estimated_row_count: int = 0  # for progress bars

    def format_location(self, row_index: int) -> str:
        return f"{self.name}, {self.format_position(row_index)}"

    def read_all(self) -> Batch:
        if not (batches := [batch for batch in self.iterate_batches(True) if len(batch)]):
            raise self.make_no_rows_error()
        if len(batches) == 1:
            return batches[0]
        columns = [
            pa.chunked_array([chunk for array in arrays for chunk in arrow.get_chunks(array)], arrays[0].type)
            for arrays in zip(*(batch.columns for batch in batches), strict=True)
        ]
        return Batch(columns, np.concatenate([batch.row_indices for batch in batches]))

    def make_no_rows_error(self) -> InputError:
        return NoRowsError(f"{self.name} has no rows" + (" below its header." if self.header else "."))

    def resolve_columns(self, option: str, entries: Iterable[str]) -> set[str]:
        """Return the columns that the keyword `option` names. An entry is one name, or several joined by commas."""
        name_index, columns = make_name_index(self.column_names), set()
        for entry in entries:
            is_single_name = find_name_index(normalize_whitespace(entry), name_index) is not None
            for name in [entry] if is_single_name else entry.split(","):
                if (index := find_name_index(normalize_whitespace(name), name_index)) is None:
                    hint = suggest_name(name, name_index)
                    raise InputError(f"`{option}=` names no column of {self.name}: {name!r}. {hint}")
                columns.add(self.column_names[index])
        return columns


def make_column_names(source_name: str, header: Sequence[str], diagnostics: list[Diagnostic]) -> list[str]:
    """Return a unique name for each header field. R and pandas leave the first field empty, above the row names."""
    check_column_count(source_name, len(header))
    names = [normalize_whitespace(text) or (make_default_name(j) if j else ROW_NAMES) for j, text in enumerate(header)]
    used_names, suffixes, renamed = set(names), dict[str, Iterator[int]](), []
    for j, name in enumerate(names):
        if name in suffixes:
            names[j] = next(new for suffix in suffixes[name] if (new := f"{name}_{suffix}") not in used_names)
            used_names.add(names[j])
            renamed.append(names[j])
        suffixes.setdefault(name, count(2))
    if renamed:
        message = f"Some columns share a name, so the later ones are called {format_list(renamed)}."
        diagnostics.append(Diagnostic("duplicate_column_names", message))
    return names


def make_default_names(source_name: str, column_count: int) -> list[str]:
    check_column_count(source_name, column_count)
    return [make_default_name(j) for j in range(column_count)]


def compute_batch_size(column_count: int) -> int:
    return max(MIN_BATCH_ROWS, ELEMENTS_PER_BATCH // max(column_count, 8))


def make_string_batches(rows: Iterator[Sequence[str]], column_count: int, start: int = 0) -> Iterator[Batch]:
    while chunk := list(islice(rows, compute_batch_size(column_count))):
        yield Batch([arrow.from_strings(values) for values in zip(*chunk, strict=True)], start + np.arange(len(chunk)))
        start += len(chunk)


def slice_batches(columns: Sequence[arrow.Array], read_all: bool) -> Iterator[Batch]:
    """Yield batches of columns that are already in memory."""
    row_count = len(columns[0])
    size = max(row_count, 1) if read_all else compute_batch_size(len(columns))
    for start in range(0, row_count, size):
        yield Batch([column.slice(start, size) for column in columns], np.arange(start, min(start + size, row_count)))


@contextmanager
def translate_read_errors(source_name: str, format_name: str, *error_types: type[Exception]) -> Iterator[None]:
    """Raise InputError in place of any of a library's `error_types`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except error_types as error:
        reason = str(error).partition("\n")[0].rstrip(".")[:200]
        message = f"{source_name} cannot be read as {format_name}: {reason}. It may be corrupt or truncated."
        raise InputError(message) from None
