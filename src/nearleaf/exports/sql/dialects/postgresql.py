"""The dialect of PostgreSQL."""

import json
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import Any

from nearleaf.data.table import ValueFormat
from nearleaf.errors import InputError
from nearleaf.exports.sql.dialects.base import Dialect, Lines, LookupTable, SqlType, format_select_list

_TYPE_NAMES: dict[SqlType, str] = {
    "number": "int2,int4,int8,float4,float8,numeric",
    "boolean": "bool",
    "timestamp": "date,timestamp,timestamptz",
    "time": "time",
    "interval": "interval",
}


class PostgreSQL(Dialect):
    name, float_type, binary_collation = "postgresql", "float8", '"C"'
    find_function = "strpos"
    has_case_insensitive_identifiers = False
    max_identifier_bytes = 63
    optimization_fence = " OFFSET 0"
    # On a large table, PostgreSQL JIT-compiles every expression. A large one takes minutes and cannot be cancelled.
    max_case_nodes = 200

    def build_query(self, table: str, inputs: Mapping[str, Lines], outputs: Mapping[str, Lines]) -> Lines:
        lines = ["SELECT source.*,", *format_select_list(outputs.items()), f"FROM {table} AS source"]
        if inputs:
            lines += ["CROSS JOIN LATERAL (SELECT", *format_select_list(inputs.items()), "OFFSET 0) AS input"]
        return lines

    def build_lookup_table(
        self, name: str, columns: Mapping[str, type], rows: Sequence[Sequence[Any]], owner: str
    ) -> LookupTable:
        """Use a jsonb object for key lookup: PostgreSQL would scan a VALUES table at every traversal step."""
        entries = [
            f'  "{key}": {json.dumps([row[1:] for row in group])}'.replace("'", "''")
            for key, group in groupby(rows, lambda row: row[0])
        ]
        definition = [f"{name}_data(rows) AS (SELECT CAST('{{", *(f"{entry}," for entry in entries[:-1]), entries[-1]]
        casts = (self.build_cast(f"item.value ->> {j}", value_type) for j, value_type in enumerate(columns.values()))
        fields = (f"{cast} AS {column}" for cast, column in zip(casts, columns, strict=True))
        items = f"jsonb_array_elements((SELECT rows FROM {name}_data) -> {self.build_cast(owner, str)})"
        source = f"LATERAL (SELECT {owner} AS owner, {', '.join(fields)} FROM {items} AS item) AS {name}"
        return LookupTable([*definition, "}' AS jsonb)),"], source)

    def build_error(self, message: str, text: str, value_type: type) -> str:
        """SELECT has no RAISE, but the error for an invalid integer quotes it."""
        return self.build_cast(self.build_cast(f"{self.format_string(message)} || {text}", int), value_type)

    def format_string(self, text: str) -> str:
        if "\0" in text:
            raise InputError(f"PostgreSQL cannot hold the value {text!r}, which contains a NUL character.")
        return super().format_string(text)

    def format_code_points(self, characters: str) -> str:
        return "E'" + "".join(f"\\u{ord(character):04x}" for character in characters) + "'"

    def match_glob(self, text: str, pattern: str) -> str:
        return f"{text} ~ '^{pattern.replace('.', '[.]').replace('*', '.*')}$'"

    def compose_text(self, text: str, alphabet: Collection[str]) -> str:
        return f"normalize({text})"

    def has_type(self, column: str, sql_type: SqlType) -> str:
        if sql_type == "text":  # any other scalar type, such as an enumeration, citext or uuid
            is_other = self._is_any_type(column, ",".join([*_TYPE_NAMES.values(), "bytea"]))
            return f"(NOT {is_other} AND jsonb_typeof(to_jsonb({column})) = 'string')"
        return self._is_any_type(column, _TYPE_NAMES[sql_type])

    def to_number(self, column: str, thresholds: Collection[float] = ()) -> str:
        """Convert through text, since a direct cast does not compile for a boolean. A float4 is widened exactly."""
        text = self.build_cast(column, str)
        widened = self.build_cast(f"CAST({text} AS float4)", float)
        return f"CASE WHEN {self._is_any_type(column, 'float4')} THEN {widened} ELSE {self.build_cast(text, float)} END"

    def timestamp_to_microseconds(self, column: str, text_format: ValueFormat | None, error: str) -> str:
        text = self.build_cast(column, str)
        zoned, plain = (f"extract(epoch FROM CAST({text} AS {name}))" for name in ("timestamptz", "timestamp"))
        seconds = f"CASE WHEN {self._is_any_type(column, 'timestamptz')} THEN {zoned} ELSE {plain} END"
        return self.build_cast(f"round(1000000 * {seconds})", float)

    def _is_any_type(self, column: str, type_names: str) -> str:
        """COALESCE converts a domain to its base type."""
        return f"pg_typeof(COALESCE({column}, NULL)) = ANY (CAST('{{{type_names}}}' AS regtype[]))"
