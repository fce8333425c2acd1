"""Convert an array, a list, or a pandas, Polars or Arrow series to a Column. Its dtype or values give the type."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Integral, Real
from types import UnionType
from typing import Any

import numpy as np

from nearleaf.data.table import (
    Category,
    Column,
    ColumnType,
    convert_dates_to_days,
    convert_days_to_dates,
    convert_to_seconds,
)
from nearleaf.errors import InputError

MIN_ROWS_FOR_ARROW_ENCODING = 300


def to_column(values: Any, name: str) -> Column:
    if isinstance(values, Column):
        return values
    if is_instance(values, "pandas", "Series"):
        return convert_pandas_array(values.array, name)
    if isinstance(values, list | tuple):
        return _convert_objects(values, name)
    if not isinstance(values, np.ndarray):
        import narwhals

        series = narwhals.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, narwhals.Series):
            return convert_narwhals_series(series, name)
    return convert_array(np.asarray(values), name)


def is_instance(data: object, module_name: str, class_name: str) -> bool:
    """Return `isinstance(data, module.Class)` without importing the module."""
    return module_name in sys.modules and isinstance(data, getattr(sys.modules[module_name], class_name))


def convert_array(array: np.ndarray, name: str) -> Column:
    type_code = array.dtype.kind
    if type_code == "c":
        raise InputError(f"Complex data not supported, in column {name!r}.")
    if type_code == "b":
        return Column(name, ColumnType.BOOLEAN, array.astype(np.uint8))
    if type_code in "iuf":
        return Column(name, ColumnType.NUMBER, array)
    if type_code == "M":
        return Column(name, ColumnType.DATE, convert_dates_to_days(array))
    if type_code == "m":
        return Column(name, ColumnType.DURATION, convert_to_seconds(array))
    return _convert_objects(array.tolist(), name)


def convert_pandas_array(array: Any, name: str) -> Column:
    type_code = array.dtype.kind
    if array.dtype.name == "category":
        categories = [_to_category(value, name) for value in array.categories.tolist()]
        return Column(name, ColumnType.CATEGORY, array.codes, categories, is_text=False, is_ordered=bool(array.ordered))
    if getattr(getattr(array.dtype, "pyarrow_dtype", None), "ordered", False):
        return to_column(array.__arrow_array__(), name)
    if type_code in "biuf" and array.isna().any():
        numbers = array.to_numpy(np.float32 if array.dtype.name.lower() == "float32" else np.float64, na_value=np.nan)
        if type_code in "iu" and has_unsafe_integers(numbers):
            return _convert_objects(array.tolist(), name)
        return Column(name, ColumnType.BOOLEAN if type_code == "b" else ColumnType.NUMBER, numbers)
    if type_code in "biufc":
        return convert_array(np.asarray(array), name)
    if array.dtype.name.startswith(("date32", "date64")):
        array = array.astype("timestamp[us][pyarrow]")  # to_numpy fails on a null Arrow date
    if type_code in "Mm":
        return convert_array(array.to_numpy(f"{type_code}8[us]", na_value=np.dtype(type_code).type("NaT", "us")), name)
    try:
        codes, distinct = array.factorize()
    except (TypeError, NotImplementedError):  # an unhashable value, which _convert_objects reports
        return _convert_objects(list(array), name)
    return _convert_factorized(codes, distinct.tolist(), name)


def convert_narwhals_series(series: Any, name: str) -> Column:
    import narwhals as nw

    dtype = series.dtype
    if isinstance(dtype, nw.Categorical | nw.Enum) and nw.is_ordered_categorical(series):
        return _convert_ordered_categories(series, name)
    if isinstance(dtype, nw.String | nw.Categorical | nw.Enum):
        return _convert_narwhals_categories(series, name, is_text=isinstance(dtype, nw.String))
    if isinstance(dtype, nw.Boolean):
        return Column(name, ColumnType.BOOLEAN, series.cast(nw.UInt8).to_numpy())
    is_numeric = dtype.is_numeric() or isinstance(dtype, nw.Date | nw.Datetime | nw.Duration)
    if not is_numeric or isinstance(dtype, nw.Int128 | nw.UInt128):  # NumPy has no 128-bit integers
        return _convert_objects(series.to_list(), name)
    if isinstance(dtype, nw.Decimal):
        series = series.cast(nw.Float64)
    if getattr(dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    values = series.to_numpy()
    if dtype.is_integer() and values.dtype.kind == "f" and has_unsafe_integers(values):
        return _convert_objects(series.to_list(), name)
    return convert_array(values, name)


def _convert_ordered_categories(series: Any, name: str) -> Column:
    if hasattr(native := series.to_native(), "chunks"):
        values = [value for chunk in native.chunks for value in chunk.dictionary.drop_null().to_pylist()]
    else:
        values = series.dtype.categories
    return order_categories(_convert_narwhals_categories(series, name, False), [_to_category(v, name) for v in values])


def order_categories(column: Column, order: Sequence[Category]) -> Column:
    """Return a categorical `column` with the categories `order`. It stays unordered if `order` lacks any of its own."""
    ranks = {category: rank for rank, category in enumerate(dict.fromkeys(order))}
    if not all(category in ranks for category in column.categories):
        return column
    codes = np.array([*map(ranks.__getitem__, column.categories), -1], np.int32)[column.values]
    return replace(column, values=codes, categories=list(ranks), is_ordered=True)


def _convert_narwhals_categories(series: Any, name: str, is_text: bool) -> Column:
    """Dictionary-encode a long series with Arrow, because narwhals does not expose category codes."""
    if len(series) <= MIN_ROWS_FOR_ARROW_ENCODING:
        column = _convert_objects(series.to_list(), name)
        return column if is_text else replace(column.to_categorical(), is_text=False)
    encoded = series.to_arrow().dictionary_encode()
    codes = encoded.indices.cast("int32").fill_null(-1).to_numpy()
    if is_text:
        return _convert_factorized(codes, encoded.dictionary.to_pylist(), name)
    dictionary = _convert_objects(encoded.dictionary.to_pylist(), name).to_categorical()  # may have duplicates or nulls
    return replace(dictionary, values=np.append(dictionary.values, np.int32(-1))[codes], is_text=False)


def _convert_objects(values: Sequence[object], name: str) -> Column:
    try:
        indices = {value: index for index, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        raise _make_type_error(next(value for value in values if value.__hash__ is None), name) from None
    return _convert_factorized(np.fromiter(map(indices.__getitem__, values), np.int32, len(values)), [*indices], name)


def _convert_factorized(codes: np.ndarray, distinct: list[Any], name: str) -> Column:
    """Infer the column type from the distinct Python objects. `codes` are indices into them, or -1 for missing."""
    if distinct and all(type(value) is str for value in distinct):
        return Column(name, ColumnType.CATEGORY, codes, distinct)
    present_indices = [index for index, value in enumerate(distinct) if not is_missing(value)]
    values = [distinct[index] for index in present_indices]

    def expand_values(converted: Sequence[object] | np.ndarray, fill_value: float | None = np.nan) -> np.ndarray:
        lookup = np.full(len(distinct) + 1, fill_value)
        lookup[present_indices] = converted
        return lookup[codes]

    def has_only(value_type: type | UnionType) -> bool:
        return all(isinstance(value, value_type) for value in values)

    if values and has_only(bool | np.bool_):
        return Column(name, ColumnType.BOOLEAN, expand_values(values))
    if values and has_only(timedelta | np.timedelta64):  # before numbers, because NumPy's is an Integral
        durations = np.array([np.timedelta64(value).astype("timedelta64[us]") for value in values])
        return Column(name, ColumnType.DURATION, expand_values(convert_to_seconds(durations)))
    if has_only(Real | Decimal | np.bool_):
        try:
            numbers, exact_values = expand_values(values), None
        except OverflowError:
            raise make_overflow_error(name) from None
        if has_unsafe_integers(numbers) and has_only(Integral):  # the column may still be declared categorical
            exact_values = expand_values([*map(int, values)], None)
        return Column(name, ColumnType.NUMBER, numbers, exact_values=exact_values)
    if has_only(date | np.datetime64):
        return Column(name, ColumnType.DATE, expand_values(_convert_to_days(values)))
    categories: dict[Category, int] = {}
    category_codes = [categories.setdefault(_to_category(value, name), len(categories)) for value in values]
    return Column(name, ColumnType.CATEGORY, expand_values(category_codes, -1), list(categories))


def has_unsafe_integers(numbers: np.ndarray) -> bool:
    """Return True if some magnitude is so large that float64 does not represent every integer near it."""
    if numbers.dtype.itemsize < 8 or not numbers.size:
        return False
    return bool(np.fmax.reduce(numbers, axis=None) >= 2**53 or np.fmin.reduce(numbers, axis=None) <= -(2**53))


def is_missing(value: object) -> bool:
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (not isinstance(value, np.ndarray) and bool(value != value))
    )


def _convert_to_days(dates: Sequence[date | np.datetime64]) -> np.ndarray:
    """Return days since 1970. A value with a time zone is converted to UTC."""
    naive = [d.astimezone(UTC).replace(tzinfo=None) if isinstance(d, datetime) and d.tzinfo else d for d in dates]
    return convert_dates_to_days(np.array(naive, "datetime64[us]"))


def _to_category(value: Any, name: str) -> Category:
    """Return `value` as a type that a model file can store."""
    if isinstance(value, datetime):  # the same format as Column.to_categorical gives a date
        return str(np.datetime_as_string(convert_days_to_dates(_convert_to_days([value])), "auto")[0])
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        raise _make_type_error(value, name)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if type(value) in (str, int, float, bool) else str(value)


def make_overflow_error(name: str) -> InputError:
    return InputError(f"Column {name!r} holds a number above the limit of float64, about 1.8e308.")


def _make_type_error(value: object, name: str) -> TypeError:
    expected = "each argument must be a string, a number, a boolean, a date or a vector of numbers"
    return TypeError(f"Column {name!r} holds a {type(value).__name__}: {expected}.")
