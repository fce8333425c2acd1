"""What is known of a file before it is opened: the user's options, and hints from a model's schema."""

import os
from collections.abc import Collection
from dataclasses import dataclass

from nearleaf.data.parsing.settings import DATE_ORDERS, DECIMAL_MARKS
from nearleaf.data.schema import PARSER_VERSION
from nearleaf.errors import InputError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass
class ReadOptions:
    """The keywords of `read_table`, validated. None leaves a choice to the reader.

    `missing`, `categorical`, `numeric` and `ignore` take one string or any iterable, and become tuples of strings.
    """

    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip: int | None = None  # the number of lines above the table
    sheet: str | int | None = None
    labels: str | os.PathLike[str] | None = None  # for NumPy files: the file or the array that holds the labels
    decimal: str | None = None
    date_order: str | None = None
    missing: Collection[str] = ()
    categorical: Collection[str] = ()
    numeric: Collection[str] = ()
    ignore: Collection[str] = ()
    max_year: int | None = None  # the last year that a two-digit year can denote

    def __post_init__(self) -> None:
        self.missing, self.categorical, self.numeric, self.ignore = (
            (entry,) if isinstance(entry, str) else tuple(map(str, () if entry is None else entry))
            for entry in (self.missing, self.categorical, self.numeric, self.ignore)
        )
        self.date_order = self.date_order.lower() if isinstance(self.date_order, str) else self.date_order
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator.casefold(), self.separator)
            if len(self.separator) != 1 or self.separator in '"\r\n\0':
                raise InputError(f"`separator=` takes one character, tab or space, not {self.separator!r}.")
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise InputError(f"`decimal=` takes '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"`date_order=` takes dmy or mdy, not {self.date_order!r}.")
        if self.max_year is not None and not (isinstance(self.max_year, int) and 1000 <= self.max_year <= 9999):
            raise InputError(f"`max_year=` takes a year of four digits, not {self.max_year!r}.")
        if self.skip is not None and self.skip < 0:
            raise InputError(f"`skip=` takes a number of lines, not {self.skip}.")
        if self.encoding is not None and not is_encoding(self.encoding):
            raise InputError(f"`encoding=` names no encoding: {self.encoding!r}. Try utf-8, utf-16, gbk or cp1252.")


@dataclass(frozen=True)
class SchemaHints:
    """Properties of a model's training file that a later file probably shares."""

    casefold_names: frozenset[str] = frozenset()
    is_headerless: bool = False
    encoding: str | None = None
    keep_empty_rows: bool = False  # so that the predictions align with the rows of the file
    parser_version: int = PARSER_VERSION


def is_encoding(name: str) -> bool:
    try:
        return bool("a".encode(name))
    except (LookupError, ValueError):
        return False
