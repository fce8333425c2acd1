"""The interface of a SQL dialect, with the syntax that at least two databases share."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

from nearleaf.data.table import ValueFormat
from nearleaf.errors import InputError

MAX_CASE_BRANCHES = 8
MAX_WHITESPACE_CODE_POINT = 0x3000

Lines: TypeAlias = list[str]  # a multi-line expression; an item may contain a newline only within a quoted identifier
Step: TypeAlias = Mapping[str, str]  # the variables that one step of a pipeline defines: name -> expression
SqlType: TypeAlias = Literal["number", "boolean", "timestamp", "time", "interval", "text"]

_CONTROL_CHARACTER = re.compile("([\x00-\x1f\x7f-\xa0\xad\u1680\u2000-\u200f\u2028-\u202f\u205f\u2060\u3000\ufeff]+)")
_NUMBER_PATTERN = "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$'"


class ApproximateFloat(float):
    """A float whose literal may be parsed inexactly, because class ties are resolved with a tolerance."""


class LookupTable(NamedTuple):
    """A constant table that is queried by its first column, `owner`."""

    definition: Lines  # of a WITH clause
    source: str  # item of a FROM clause


def quote_identifier(name: str) -> str:
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"{name!r} is not a valid SQL identifier.")
    return '"' + name.replace('"', '""') + '"'


def indent_lines(lines: Iterable[str]) -> Lines:
    return [f"  {line}" for line in lines]


def wrap_lines(prefix: str, lines: Lines, suffix: str = "") -> Lines:
    """Return `lines` with `prefix` before the first and `suffix` after the last."""
    wrapped = [prefix + lines[0], *lines[1:]]
    return [*wrapped[:-1], wrapped[-1] + suffix]


def format_select_list(items: Iterable[tuple[str, Lines]]) -> Lines:
    """Return the indented, comma-separated expressions of `items`, each with its name as alias."""
    lines = [line for name, item in items for line in wrap_lines("", item, f" AS {quote_identifier(name)},")]
    return indent_lines([*lines[:-1], lines[-1].removesuffix(",")])


@cache
def get_whitespace() -> str:
    """Return the characters that `str.strip` removes."""
    return "".join(filter(str.isspace, map(chr, range(MAX_WHITESPACE_CODE_POINT + 1))))


class Dialect:
    """The `format_*` methods take Python values. Other methods take and return SQL expressions.

    A method that takes a `column` must compile for a column of any type, since the table's types are not known.
    """

    name: str
    float_type: str  # name of the 64-bit float type
    binary_collation: str  # compares strings by code point
    find_function = "instr"
    has_case_insensitive_identifiers = True
    max_identifier_bytes = sys.maxsize
    has_arrays = has_booleans = has_temporal_types = True
    max_case_depth = 32
    max_case_nodes = 2_000  # per query; above this, planning time exceeds the time that CASE expressions save
    optimization_fence = ""  # subquery suffix that prevents inlining, which would duplicate its expressions

    # Queries

    def build_query(self, table: str, inputs: Mapping[str, Lines], outputs: Mapping[str, Lines]) -> Lines:
        """Return a query for all columns of `table`, followed by `outputs`.

        `inputs` are expressions on the row `source`, and `outputs` are expressions on those, as the row `input`.
        """
        raise NotImplementedError

    def build_lookup_table(
        self, name: str, columns: Mapping[str, type], rows: Sequence[Sequence[Any]], owner: str
    ) -> LookupTable:
        """Return a constant table of `rows`, which are sorted by owner. Queries filter it by the expression `owner`."""
        # The first row determines the column types.
        first = map(self.format_typed_literal, rows[0], (int, *columns.values()))
        lines = [f"  ({', '.join(row)})," for row in (first, *(map(self.format_literal, row) for row in rows[1:]))]
        header = f"{name}(owner, {', '.join(columns)}) AS (VALUES"
        return LookupTable([header, *lines[:-1], f"{lines[-1][:-1]}),"], name)

    def build_pipeline(self, steps: Sequence[Step], result: Lines) -> Lines:
        """Return an expression for `result`. It and each step read the variables of earlier steps as `v.name`."""
        lines = ["(WITH"]
        for index, step in enumerate(steps):
            items = ", ".join(f"{expression} AS {name}" for name, expression in step.items())
            select = f"*, {items} FROM step{index - 1} AS v" if index else items
            separator = "," if index < len(steps) - 1 else ""
            lines.append(f"  step{index} AS (SELECT {select}{self.optimization_fence}){separator}")
        return [*lines, *indent_lines(wrap_lines("SELECT ", result, f" FROM step{len(steps) - 1} AS v)"))]

    def build_switch(self, subject: str, results: Mapping[str, str], default: str = "NULL") -> str:
        """Return an expression for the value in `results` whose key equals `subject`, or else `default`.

        A long CASE is slow to plan, whereas an array is a single constant.
        """
        if self.has_arrays and len(results) > MAX_CASE_BRANCHES:
            position = f"array_position(ARRAY[{', '.join(results)}], {subject})"
            return f"COALESCE((ARRAY[{', '.join(results.values())}])[{position}], {default})"
        cases = " ".join(f"WHEN {key} THEN {result}" for key, result in results.items())
        return f"CASE {subject} {cases} ELSE {default} END" if results else default

    def build_cast(self, expression: str, value_type: type) -> str:
        type_names = {float: self.float_type, int: "bigint", str: "text"}
        return f"CAST({expression} AS {type_names[value_type]})"

    def build_error(self, message: str, text: str, value_type: type) -> str:
        """Return an expression of `value_type` that stops the query with `message`, followed by the value `text`."""
        raise NotImplementedError

    # Literals

    def format_literal(self, value: object) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, bool):  # in SQLite, TRUE would denote a column of that name
            return str(value).upper() if self.has_booleans else str(int(value))
        if isinstance(value, int | ApproximateFloat):
            return repr(value)
        return self.format_float(value) if isinstance(value, float) else self.format_string(str(value))

    def format_label(self, value: object) -> str:
        """Return the literal of a class label. A float needs a cast, or it would be returned as a DECIMAL."""
        return self.format_typed_literal(value) if isinstance(value, float) else self.format_literal(value)

    def format_typed_literal(self, value: object, value_type: type = float) -> str:
        return self.build_cast(self.format_literal(value), value_type)

    def format_string(self, text: str) -> str:
        """Return a string literal. Invisible characters are written by code point: an editor may alter them."""
        parts = [
            self.format_code_points(part) if index % 2 else "'" + part.replace("'", "''") + "'"
            for index, part in enumerate(_CONTROL_CHARACTER.split(text))
            if part
        ]
        return " || ".join(parts) or "''"

    def format_strings(self, texts: Collection[str]) -> str:
        """Return the right operand of IN."""
        return f"({', '.join(map(self.format_string, texts)) or 'NULL'})"

    def format_float(self, number: float) -> str:
        """Return a literal that evaluates to exactly `number` when compared with a float."""
        return repr(number)

    def format_code_points(self, characters: str) -> str:
        raise NotImplementedError

    # Text

    def to_text(self, column: str) -> str:
        """Return `column` as text that compares by code point, whatever its own or the default collation is."""
        return f"({self.build_cast(column, str)} COLLATE {self.binary_collation})"

    def strip_text(self, text: str) -> str:
        return f"trim({text}, {self.format_code_points(get_whitespace())})"

    def find_substring(self, text: str, substring: str) -> str:
        """Return the position of `substring` in `text`, counting from 1, or 0 if it is absent."""
        return f"{self.find_function}({text}, {substring})"

    def match_glob(self, text: str, pattern: str) -> str:
        """Return a condition that all of `text` matches `pattern`, which may contain * and character classes."""
        return f"{text} GLOB '{pattern}'"

    def translate_text(self, text: str, replacements: Mapping[str, str]) -> str:
        """Return `text` with each character in `replacements` replaced. lower() is locale-dependent."""
        short = {old: new for length in (1, 0) for old, new in replacements.items() if len(new) == length}
        if short:  # translate() deletes the characters that have no counterpart
            old, new = self.format_string("".join(short)), self.format_string("".join(short.values()))
            text = f"translate({text}, {old}, {new})"
        return self.replace_substrings(text, {old: new for old, new in replacements.items() if old not in short})

    def replace_substrings(self, text: str, replacements: Mapping[str, str]) -> str:
        for old, new in replacements.items():
            text = f"replace({text}, {self.format_string(old)}, {self.format_string(new)})"
        return text

    def compose_text(self, text: str, alphabet: Collection[str]) -> str:
        """Return `text` in Unicode NFC, at least for the composed characters in `alphabet`."""
        raise NotImplementedError

    # Types and conversions

    def has_type(self, column: str, sql_type: SqlType) -> str:
        """Return a condition on the type of `column`. "timestamp" includes dates, and "text" enumerations."""
        raise NotImplementedError

    def is_number(self, column: str) -> str:
        """Return a quick condition under which `to_number(column)` is finite. It may be false for any text."""
        return self.is_number_text(self.to_text(column))

    def is_number_text(self, text: str) -> str:
        """Return a condition that `text` is a plain decimal literal."""
        return f"{text} ~ {_NUMBER_PATTERN}"

    def to_number(self, column: str, thresholds: Collection[float] = ()) -> str:
        """Return a number or a plain literal as a float. `thresholds` are the values that it is compared with."""
        return self.build_cast(column, float)

    def build_date(self, year: str, month: str, day: str) -> str:
        """Return the days since 1970 of three integers. If the date does not exist, it is NULL or an error."""
        fields = ", ".join(f"CAST({field} AS integer)" for field in (year, month, day))
        return self.build_cast(f"make_date({fields}) - DATE '1970-01-01'", int)

    def timestamp_to_microseconds(self, column: str, text_format: ValueFormat | None, error: str) -> str:
        """Return the UTC microseconds since 1970 of a column of the type "timestamp", as a float.

        `text_format` is that of the training text, if there was any. `error` is the result for a value that a CSV
        import may have misread from such text.
        """
        raise NotImplementedError

    def interval_to_seconds(self, column: str) -> str:
        """Return the seconds of a column of the type "interval"."""
        return self.build_cast(f"extract(epoch FROM CAST({self.to_text(column)} AS interval))", float)
