"""The dialect of DuckDB."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import count

from nearleaf.data.table import ValueFormat
from nearleaf.exports.sql.dialects.base import (
    Dialect,
    Lines,
    SqlType,
    Step,
    format_select_list,
    indent_lines,
    wrap_lines,
)

_TYPE_PATTERNS: dict[SqlType, str] = {
    "number": "[A-Z]*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL[(0-9,)]*",
    "boolean": "BOOLEAN",
    "timestamp": "DATE|TIMESTAMP[A-Z_ ]*",
    "time": "TIME",
    "interval": "INTERVAL",
    "text": "(VARCHAR|ENUM|UUID|JSON)(.*[^]])?",
}
_VARIABLE = re.compile(r"""'[^']*'|"[^"]*"|\bv\.(\w+)""")  # the first two alternatives skip quoted text
_WHITESPACE_PATTERN = r"[\pZ\x09-\x0d\x1c-\x1f\x85]+"


class DuckDB(Dialect):
    name, float_type, binary_collation = "duckdb", "double", '"binary"'

    def build_query(self, table: str, inputs: Mapping[str, Lines], outputs: Mapping[str, Lines]) -> Lines:
        """DuckDB turns a correlated subquery into a join, which reorders rows and merges values that collate equal.

        So the inputs are converted outside any such subquery, and the rows are numbered. The table's own columns are
        packed into a struct, where their names cannot collide with others.
        """
        used_names = {name.lower() for name in inputs}
        suffix = next(filter(lambda n: used_names.isdisjoint((f"row_{n}", f"columns_{n}")), count()))
        extra_inputs = {f"row_{suffix}": ["row_number() OVER ()"], f"columns_{suffix}": ["struct_pack(*COLUMNS(*))"]}
        return [
            f"SELECT unnest(input.columns_{suffix}),",
            *format_select_list(outputs.items()),
            "FROM (SELECT",
            *format_select_list({**inputs, **extra_inputs}.items()),
            f"  FROM {table} AS source",
            f") AS input ORDER BY input.row_{suffix}",
        ]

    def build_pipeline(self, steps: Sequence[Step], result: Lines) -> Lines:
        """Use comprehensions over a list of one struct: unlike a subquery, they run only in the CASE branch taken."""
        lines = wrap_lines("[", result, " FOR v IN")
        for index, step in reversed(list(enumerate(steps))):
            fields = ", ".join(f"{name} := {expression}" for name, expression in step.items())
            lines += indent_lines([f"[struct_insert(v, {fields}) FOR v IN" if index else f"[struct_pack({fields})"])
        # In v.name, a table column named v would take precedence over the variable. In v['name'] it does not.
        lines = [_VARIABLE.sub(lambda match: f"v['{match[1]}']" if match[1] else match[0], line) for line in lines]
        return wrap_lines("", lines, "]" * len(steps) + "][1]")

    def build_error(self, message: str, text: str, value_type: type) -> str:
        return self.build_cast(f"error({self.format_string(message)} || {text})", value_type)

    def format_float(self, number: float) -> str:
        # A literal with no exponent is a DECIMAL, and a long one is rounded twice when converted to a float.
        text = repr(number)
        return text if "e" in text or len(text) <= 15 else f"{text}e0"

    def format_code_points(self, characters: str) -> str:
        calls = [f"chr({ord(character)})" for character in characters]
        return calls[0] if len(calls) == 1 else f"concat({', '.join(calls)})"

    def strip_text(self, text: str) -> str:
        return f"regexp_replace({text}, '^{_WHITESPACE_PATTERN}|{_WHITESPACE_PATTERN}$', '', 'g')"

    def compose_text(self, text: str, alphabet: Collection[str]) -> str:
        return f"nfc_normalize({text})"

    def has_type(self, column: str, sql_type: SqlType) -> str:
        return f"typeof({column}) ~ '{_TYPE_PATTERNS[sql_type]}'"

    def is_number(self, column: str) -> str:
        return f"{self.has_type(column, 'number')} AND isfinite(TRY_CAST({column} AS double))"

    def timestamp_to_microseconds(self, column: str, text_format: ValueFormat | None, error: str) -> str:
        """The CSV import guesses one format for a file. It prefers yy/mm/dd, then dd/mm/yy, and years up to 2068.

        Its guess is known to equal `text_format` only if some row is invalid in each format that it prefers.
        """
        zoned, plain = (f"TRY_CAST({self.to_text(column)} AS {name})" for name in ("timestamptz", "timestamp"))
        year, branches = f"year({plain})", [f"WHEN typeof({column}) LIKE '%ZONE' THEN epoch_us({zoned})"]
        is_month_first = text_format is not None and text_format.convention == "mdy"
        if is_month_first:
            is_ambiguous = f"max(day({plain})) OVER () <= 12 AND day({plain}) <> month({plain})"
            branches.append(f"WHEN {is_ambiguous} THEN {error}")
        if text_format is not None and (max_year := text_format.max_year):
            is_ambiguous = f"bool_and({year} % 100 BETWEEN 1 AND {12 if is_month_first else 31}) OVER ()"
            correction = f"to_years(CAST({max_year} - ({max_year} - {year} % 100) % 100 - {year} AS integer))"
            branches.append(f"WHEN {is_ambiguous} THEN {error}")
            branches.append(f"WHEN {year} < 100 OR {year} BETWEEN 1969 AND 2068 THEN epoch_us({plain} + {correction})")
        elif text_format is not None:  # two digits that were read by the format of another column
            branches.append(f"WHEN {year} < 100 THEN {error}")
        return self.build_cast(f"CASE {' '.join(branches)} ELSE epoch_us({plain}) END", float)
