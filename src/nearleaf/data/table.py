"""Typed columns and tables: the form of all input before a schema encodes it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nearleaf.data.temporal import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND, format_period
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_count, format_list, suggest_name

Category: TypeAlias = str | int | float | bool
Matrix: TypeAlias = Any  # a two-dimensional NumPy array of uint8, float32 or float64, or a SciPy CSR array
RowSelector: TypeAlias = slice | list[int] | np.ndarray

EPOCH = np.datetime64(0, "us")


class ColumnType(StrEnum):
    NUMBER = "number"
    BOOLEAN = "boolean"  # stored as 0 and 1
    DATE = "date"  # stored as days since 1970-01-01, with the time of day as the fraction
    CATEGORY = "category"
    TIME = "time"  # time of day, stored as seconds since midnight
    DURATION = "duration"  # stored as seconds
    PERIOD = "period"  # a week, month or quarter, stored as the date of its first day
    ORDERED = "ordered"  # the feature of a categorical column with `is_ordered`, stored as the category's rank


class ValueFormat(NamedTuple):
    """What a column's strings leave open individually, as decided for the whole column."""

    convention: str | None = None  # the decimal mark, the date order, or "m:s" if a duration 59:30 is in minutes
    max_year: int | None = None  # the last year that a two-digit year can denote
    period_unit: str | None = None  # one of PERIOD_UNITS
    is_localized: bool = False  # whether some number was not a plain literal, as in $1,000, 12% or 1,5


DEFAULT_FORMAT = ValueFormat()


def make_casefold_key(value: object) -> str:
    """Return the key that matches a column name or category when there is no exact match."""
    return str(_narrow_to_int(value)).strip().casefold()


def _narrow_to_int(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def convert_dates_to_days(dates: np.ndarray) -> np.ndarray:
    """Return days since 1970 for datetime64 values, and NaN for NaT."""
    return (dates.astype("datetime64[us]") - EPOCH) / np.timedelta64(1, "D")


def convert_days_to_dates(days: np.ndarray) -> np.ndarray:
    return EPOCH + np.rint(np.asarray(days, np.float64) * MICROSECONDS_PER_DAY).astype("timedelta64[us]")


def convert_to_seconds(durations: np.ndarray) -> np.ndarray:
    """Return seconds for timedelta64 values, and NaN for NaT."""
    return durations.astype("timedelta64[us]") / np.timedelta64(1, "s")


def convert_seconds_to_days(seconds: np.ndarray) -> np.ndarray:
    return np.rint(seconds * MICROSECONDS_PER_SECOND) / MICROSECONDS_PER_DAY


@dataclass(frozen=True, eq=False)
class Column:
    """One typed column of a `Table`. Estimators accept it as y, and `numpy.asarray` decodes it.

    Parameters
    ----------
    name : str
        The column name.
    type : ColumnType
        Number, boolean, date, time, duration, period or category.
    values : ndarray of shape (row_count,)
        Numbers with NaN for missing or, for categories, indices into `categories` with -1 for missing.
    categories : sequence, default=()
        Distinct categories, in any order. Some may be unused.
    is_declared : bool, default=False
        Whether the user set the type. A declared column is never dropped as an identifier.
    is_text : bool, default=True
        False if the categories come from a categorical dtype, not from strings.
    exact_values : ndarray of objects or None, default=None
        The original values, for use as categories: Python integers that float64 may have rounded, or the strings of
        times, durations and periods.
    is_ordered : bool, default=False
        Whether `categories` are in a meaningful order, from lowest to highest.
    value_format : ValueFormat, optional
        How the column's strings were parsed.

    Examples
    --------
    >>> Column("color", ColumnType.CATEGORY, np.array([1, -1, 0]), ["blue", "red"]).missing_mask.tolist()
    [False, True, False]
    """

    name: str
    type: ColumnType
    values: np.ndarray
    categories: Sequence[Category] = ()
    is_declared: bool = False
    is_text: bool = True
    exact_values: np.ndarray | None = None
    is_ordered: bool = False
    value_format: ValueFormat = DEFAULT_FORMAT

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        """Return the decoded values: datetime64 for dates, timedelta64 for durations, and otherwise None if missing."""
        values = self.values
        if self.type is ColumnType.CATEGORY:
            values = np.array([*self.categories, None], object)[values]
        elif self.type is ColumnType.DATE:
            values = convert_days_to_dates(values)
        elif self.type is ColumnType.DURATION:
            values = np.rint(values * MICROSECONDS_PER_SECOND).astype("timedelta64[us]")
        elif self.type in (ColumnType.TIME, ColumnType.PERIOD):
            distinct, codes = np.unique(values, return_inverse=True)
            values = np.array([*map(self._decode_time_or_period, distinct.tolist())], object)[codes]
        elif self.type is ColumnType.BOOLEAN and not self.missing_mask.any():
            values = values.astype(bool)
        return np.array(values, dtype, copy=copy or None)

    def _decode_time_or_period(self, value: float) -> object:
        if np.isnan(value):
            return None
        if self.type is ColumnType.PERIOD:
            return format_period(value, self.value_format.period_unit)
        return (datetime.min + timedelta(seconds=value)).time()

    @property
    def missing_mask(self) -> np.ndarray:
        """Boolean array that is True where the value is missing."""
        return self.values < 0 if self.type is ColumnType.CATEGORY else np.isnan(self.values)

    @property
    def is_all_missing(self) -> bool:
        """Whether every value is missing. A non-negative first value decides this without a scan."""
        return not (len(self) and self.values[0] >= 0) and bool(self.missing_mask.all())

    def get_used_categories(self) -> list[Category]:
        """Return the categories that occur in some row.

        Returns
        -------
        list
            A subset of `categories`, in the same order.
        """
        is_used = np.zeros(len(self.categories) + 1, bool)
        is_used[self.values] = True
        return [self.categories[code] for code in np.flatnonzero(is_used[:-1]).tolist()]

    def take(self, rows: RowSelector) -> "Column":
        """Select rows.

        Parameters
        ----------
        rows : slice, boolean mask or integer indices
            The rows to keep.

        Returns
        -------
        Column
            The selected rows, with the same categories.
        """
        exact_values = None if self.exact_values is None else self.exact_values[rows]
        return replace(self, values=self.values[rows], exact_values=exact_values)

    def to_categorical(self) -> "Column":
        """Convert the column to categories.

        Returns
        -------
        Column
            A column with one category for each distinct value. Dates and times become ISO strings, and durations days.
        """
        if self.type is ColumnType.CATEGORY:
            return self
        is_present = ~self.missing_mask
        values = np.asarray(self.take(is_present)) if self.exact_values is None else self.exact_values[is_present]
        codes = np.full(len(self), -1, np.int32)
        distinct, codes[is_present] = np.unique(values, return_inverse=True)
        if self.type is ColumnType.DATE:
            distinct = np.datetime_as_string(distinct, "auto")
        elif distinct.dtype.kind == "m":
            distinct = distinct / np.timedelta64(1, "D")
        categories = [*map(str if self.type is ColumnType.TIME else _narrow_to_int, distinct.tolist())]
        return Column(self.name, ColumnType.CATEGORY, codes, categories, self.is_declared, is_text=False)


class Table:
    """Typed columns of equal length, as `read_table` returns them. Every estimator accepts one as X.

    `table["name"]` is a column as a NumPy array, `table[["a", "b"]]` selects columns, and `table[rows]` selects rows
    by slice, mask or indices. A column name matches exactly or, if that is unambiguous, ignoring case.

    Parameters
    ----------
    columns : iterable of Column
        The columns, in order.
    has_names : bool, default=True
        False if the names are generated, in which case a model matches the columns by index.
    source : str or None, default=None
        The name of the file that the table was read from.
    diagnostics : sequence of Diagnostic, default=()
        What the reader changed or assumed.
    parse_settings : mapping or None, default=None
        The file's number format, date order and missing-value markers, as JSON data.

    Attributes
    ----------
    names : tuple of str
        The column names.
    shape : tuple of int
        The row count and the column count.

    Examples
    --------
    >>> from nearleaf import read_table
    >>> table = read_table("examples/iris.csv")
    >>> table.drop("species").shape
    (150, 4)
    """

    block: Matrix | None = None  # all values, if the table is one numeric matrix

    def __init__(
        self,
        columns: Iterable[Column],
        *,
        has_names: bool = True,
        source: str | None = None,
        diagnostics: Sequence[Diagnostic] = (),
        parse_settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.columns = tuple(columns)
        self.names = tuple(column.name for column in self.columns)
        self.shape = (len(self.columns[0]) if self.columns else 0, len(self.columns))
        self.has_names, self.source = has_names, source
        self.diagnostics, self.parse_settings = tuple(diagnostics), parse_settings

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<Table of {format_count(len(self), 'row')}: {format_list(self.names)}>"

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return np.asarray(self.column(key))
        if isinstance(key, list) and key and isinstance(key[0], str):
            return self.replace_columns(self.column(name) for name in key)
        if isinstance(key, tuple) and key[1:] == (...,):  # scikit-learn selects rows as X[rows, ...]
            key = key[0]
        return self.take([int(key)] if isinstance(key, int | np.integer) else key)

    @property
    def notes(self) -> tuple[str, ...]:
        """The messages of `diagnostics`."""
        return tuple(map(str, self.diagnostics))

    def column(self, name: str) -> Column:
        """Return a column by name.

        Parameters
        ----------
        name : str
            The column name. An unknown name raises `InputError`.

        Returns
        -------
        Column
            The column, which keeps its name when passed to `fit` as y.
        """
        if (index := self.find_column_index(name)) is None:
            raise InputError(f"There is no column {name!r}. {suggest_name(name, self.names)}")
        return self.columns[index]

    def find_column_index(self, name: str) -> int | None:
        """Look up a column's index.

        Parameters
        ----------
        name : str
            The column name.

        Returns
        -------
        int or None
            The index, or None if `name` matches no column or several.
        """
        return find_name_index(name, self._name_indices)

    def take(self, rows: RowSelector) -> "Table":
        """Select rows.

        Parameters
        ----------
        rows : slice, boolean mask or integer indices
            The rows to keep.

        Returns
        -------
        Table
            The selected rows of every column.
        """
        return self.replace_columns(column.take(rows) for column in self.columns)

    def drop(self, *names: str) -> "Table":
        """Remove columns.

        Parameters
        ----------
        *names : str
            The columns to remove. An unknown name raises `InputError`.

        Returns
        -------
        Table
            The other columns, in order.
        """
        dropped_names = {self.column(name).name for name in names}
        return self.replace_columns(column for column in self.columns if column.name not in dropped_names)

    def to_dict(self) -> dict[str, np.ndarray]:
        """Convert the table to the input format of `pandas.DataFrame` and `pyarrow.table`.

        Returns
        -------
        dict of str to ndarray
            Each column's decoded values, by name.
        """
        return {column.name: np.asarray(column) for column in self.columns}

    def replace_columns(self, columns: Iterable[Column]) -> "Table":
        """Build a table from other columns and this table's metadata.

        Parameters
        ----------
        columns : iterable of Column
            The new columns.

        Returns
        -------
        Table
            A table with the same `has_names`, `source`, `diagnostics` and `parse_settings`.
        """
        table = Table(columns, has_names=self.has_names, source=self.source, diagnostics=self.diagnostics)
        table.parse_settings = self.parse_settings
        return table

    @cached_property
    def _name_indices(self) -> dict[str, int]:
        return make_name_index(self.names)


class MatrixTable(Table):
    """A table backed by one dense or sparse numeric matrix. Its `Column` objects are built only on demand."""

    block: Matrix
    source = parse_settings = None
    diagnostics = ()

    def __init__(self, block: Matrix, names: tuple[str, ...] | None = None) -> None:
        self.block, self.shape, self.has_names = block, block.shape, names is not None
        if names is not None:
            self.names = names

    @cached_property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(map(make_default_name, range(self.shape[1])))

    @cached_property
    def columns(self) -> tuple[Column, ...]:  # type: ignore[override]
        if not isinstance(self.block, np.ndarray):
            raise InputError("Sparse input can hold only numbers, with no categories, dates or dropped columns.")
        return tuple(Column(name, ColumnType.NUMBER, self.block[:, index]) for index, name in enumerate(self.names))

    def take(self, rows: RowSelector) -> Table:
        return MatrixTable(self.block[rows], self.names if self.has_names else None)


def make_default_name(index: int) -> str:
    return f"x{index}"


def make_name_index(names: Sequence[str]) -> dict[str, int]:
    """Return the index of each name. Duplicate names raise InputError."""
    indices = {name: index for index, name in enumerate(names)}
    if len(indices) < len(names):
        duplicates = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"More than one column is named {format_list(duplicates)}. Column names must be unique.")
    return indices


def make_unique_index(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Return a dict of the (key, index) pairs, without the keys that occur more than once."""
    indices: dict[str, int | None] = {}
    for key, index in pairs:
        indices[key] = None if key in indices else index
    return {key: index for key, index in indices.items() if index is not None}


def find_name_index(name: str, indices: Mapping[str, int]) -> int | None:
    """Return the index of `name`, or of the only name with the same casefold key, or None."""
    return match_names([name], indices)[0]


def match_names(
    names: Sequence[str],
    indices: Mapping[str, int],
    reserved_names: Iterable[str] = (),
    make_key: Callable[[str], str] = make_casefold_key,
) -> list[int | None]:
    """Return the index of each name: that of its exact match, else of the only name with an equal key, else None.

    `reserved_names` match only exactly, so that "a" cannot substitute for "A" where training had both.
    """
    if all(name in indices for name in names):
        return [indices[name] for name in names]
    reserved = set(reserved_names)
    by_key = make_unique_index((make_key(name), index) for name, index in indices.items() if name not in reserved)
    return [indices.get(name, by_key.get(make_key(name))) for name in names]
