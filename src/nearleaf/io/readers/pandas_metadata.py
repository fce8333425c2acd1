"""What pandas declares in a Parquet file: its index, its categorical columns, and its periods."""

import json
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow as pa

from nearleaf.data.temporal import EPOCH_DATE
from nearleaf.io import arrow

_EPOCH = datetime(1970, 1, 1)
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")
_TIMEDELTA_UNITS = {"h": "hours", "H": "hours", "min": "minutes", "T": "minutes", "s": "seconds", "S": "seconds"}


class PandasMetadata(NamedTuple):
    index_names: tuple[str, ...] = ()
    unordered_categorical_names: tuple[str, ...] = ()
    period_frequencies: tuple[tuple[str, str], ...] = ()  # (column name, frequency such as "M" or "Q-DEC")


def read_pandas_metadata(schema: pa.Schema) -> PandasMetadata:
    """Return the metadata, which is empty if it is absent or malformed: the columns are valid without it."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        data = json.loads(schema.metadata[b"pandas"])
        columns = [(column.get("field_name", column["name"]), column) for column in data["columns"]]
        categorical = [(name, column["metadata"]) for name, column in columns if column["pandas_type"] == "categorical"]
        dtypes = [(name, column["numpy_type"]) for name, column in columns]
        return PandasMetadata(
            tuple(name for name in data["index_columns"] if isinstance(name, str)),  # a RangeIndex is not stored
            tuple(name for name, details in categorical if not details["ordered"]),
            tuple((name, dtype[len("period[") : -1]) for name, dtype in dtypes if dtype.startswith("period[")),
        )
    return PandasMetadata()


def format_periods(ordinals: arrow.Array, frequency: str) -> arrow.Array:
    """Return the stored ordinals of periods as the strings that pandas writes to a text file."""
    distinct, codes = arrow.factorize(ordinals)
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    texts = ["" if ordinal is None else _format_period(ordinal, unit, anchor) for ordinal in distinct]
    return arrow.from_strings(texts).take(arrow.from_numpy(codes))


def _format_period(ordinal: int, unit: str, anchor: str) -> str:
    if unit == "M":
        return f"{1970 + ordinal // 12}-{ordinal % 12 + 1:02}"
    if unit == "Q":
        return f"{1970 + ordinal // 4}Q{ordinal % 4 + 1}"
    if unit in ("Y", "A"):
        return str(1970 + ordinal)
    if unit == "W":  # week 1 ends on the first anchor day from Sunday, 1970-01-04
        end = EPOCH_DATE + timedelta(7 * ordinal - 4 + (_WEEKDAYS.index(anchor or "SUN") + 1) % 7)
        return f"{end - timedelta(6)}/{end}"
    if unit == "D":
        return str(EPOCH_DATE + timedelta(ordinal))
    return str(_EPOCH + timedelta(**{_TIMEDELTA_UNITS[unit]: ordinal}) if unit in _TIMEDELTA_UNITS else ordinal)
