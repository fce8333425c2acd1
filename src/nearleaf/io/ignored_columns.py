"""Parse the columns that `ignore=` names, which may still group the rows or order them in time."""

from contextlib import suppress
from dataclasses import replace

from nearleaf.data.table import Column
from nearleaf.errors import InputError
from nearleaf.io.options import ReadOptions
from nearleaf.io.source import Batch, TableSource
from nearleaf.io.tables import parse_table


def parse_ignored_columns(source: TableSource, batch: Batch, options: ReadOptions, thread_count: int) -> list[Column]:
    """Return the ignored columns, without those that cannot be parsed, which is a common reason to ignore one."""
    ignored = source.resolve_columns("ignore", options.ignore)
    columns: list[Column] = []
    for name in (name for name in source.column_names if name in ignored):
        others = tuple(other for other in source.column_names if other != name)
        with suppress(InputError):
            columns += parse_table(source, batch, replace(options, ignore=others), thread_count).columns
    return columns
