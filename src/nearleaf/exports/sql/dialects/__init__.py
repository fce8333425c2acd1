"""The SQL dialects, by name."""

from nearleaf.errors import InputError, format_list
from nearleaf.exports.sql.dialects.base import Dialect
from nearleaf.exports.sql.dialects.duckdb import DuckDB
from nearleaf.exports.sql.dialects.postgresql import PostgreSQL
from nearleaf.exports.sql.dialects.sqlite import SQLite

DIALECTS = {dialect.name: dialect for dialect in (SQLite(), DuckDB(), PostgreSQL())}


def get_dialect(name: str) -> Dialect:
    key = str(name).lower()
    if (dialect := DIALECTS.get("postgresql" if key == "postgres" else key)) is None:
        raise InputError(f"There is no SQL dialect {name!r}. `dialect=` must be one of {format_list(DIALECTS)}.")
    return dialect
