"""Recognize header rows that declare the columns' types and roles, such as the second and third of Orange's files."""

from collections.abc import Sequence
from typing import NamedTuple

from nearleaf.data.table import ColumnType

Row = Sequence[str]

_ORANGE_TYPES = {
    **dict.fromkeys(("continuous", "c"), ColumnType.NUMBER),
    **dict.fromkeys(("discrete", "d"), ColumnType.CATEGORY),
    **dict.fromkeys(("string", "s", "text", "time", "t", "")),
}
_OTHER_TYPE_NAMES = (
    "int integer int32 int64 long float float32 float64 double real decimal number numeric bool boolean str object "
    "character varchar factor nominal category categorical date datetime timestamp"
)
_TYPE_NAMES = {*_ORANGE_TYPES, *_OTHER_TYPE_NAMES.split()}
_TARGET_FLAGS, _IGNORE_FLAGS = {"class", "c"}, {"ignore", "i", "meta", "m", "weight", "w"}


class TypeRows(NamedTuple):
    """Each of the declarations is by column index."""

    row_count: int = 0
    column_types: tuple[tuple[int, ColumnType], ...] = ()
    target: int | None = None
    ignored: tuple[int, ...] = ()


def find_type_rows(body: Sequence[Row]) -> TypeRows:
    """Return what the first rows below the header declare. `body` has no empty rows."""
    if len(body) < 2:
        return TypeRows()
    types = [field.strip().lower() for field in body[0]]
    flags = [{word for word in field.lower().split() if "=" not in word} for field in body[1]]
    has_flags = all(each <= _TARGET_FLAGS | _IGNORE_FLAGS for each in flags) and not all(flags)
    if not (has_flags or _TYPE_NAMES.issuperset(types)):
        return TypeRows()
    data = body[1 + has_flags :]
    # Words such as "text" and "c" can be data, but then they recur in their columns.
    recurs = any(
        name and name == field.strip().lower() for row in data for name, field in zip(types, row, strict=False)
    )
    is_explicit = has_flags and (any(len(flag) > 1 for each in flags for flag in each) or not recurs)
    # Orange lists the values of a discrete column in place of its type.
    types = ["discrete" if is_explicit and " " in name else name for name in types]
    is_spelled_out = len(types) > 1 and all(len(name) > 2 for name in types) and not recurs
    if not (data and _TYPE_NAMES.issuperset(types) and (is_explicit or is_spelled_out)):
        return TypeRows()
    column_types = tuple((j, declared) for j, name in enumerate(types) if (declared := _ORANGE_TYPES.get(name)))
    if not is_explicit:
        return TypeRows(1, column_types)
    target = next((j for j, each in enumerate(flags) if each & _TARGET_FLAGS), None)
    return TypeRows(2, column_types, target, tuple(j for j, each in enumerate(flags) if each & _IGNORE_FLAGS))
