"""The dialect of SQLite, where a type belongs to each value and dates are text."""

import json
import math
from collections.abc import Collection, Mapping
from fractions import Fraction
from unicodedata import normalize

from nearleaf.exports.sql.dialects.base import Dialect, Lines, SqlType, format_select_list, indent_lines, wrap_lines

MAX_NESTED_CALLS = 4  # the parser stack holds 100 symbols, and each call takes three


class SQLite(Dialect):
    name, float_type, binary_collation = "sqlite", "real", "binary"
    optimization_fence = " LIMIT 1 OFFSET 0"
    has_arrays = has_booleans = has_temporal_types = False
    max_case_nodes = 100_000
    max_case_depth = 8  # the parser can overflow at depth 19, including any enclosing queries

    def build_query(self, table: str, inputs: Mapping[str, Lines], outputs: Mapping[str, Lines]) -> Lines:
        """SQLite has no lateral join, so each output is a subquery with its own copy of the inputs."""
        if inputs:
            from_clause = ["FROM (SELECT", *format_select_list(inputs.items()), f"{self.optimization_fence}) AS input)"]
            outputs = {
                name: [*wrap_lines("(SELECT ", output), *indent_lines(from_clause)] for name, output in outputs.items()
            }
        return ["SELECT source.*,", *format_select_list(outputs.items()), f"FROM {table} AS source"]

    def build_error(self, message: str, text: str, value_type: type) -> str:
        """SELECT has no RAISE, but the error for an invalid JSON path quotes the path."""
        return f"json_extract('0', {self.format_string(message)} || {text})"

    def format_float(self, number: float) -> str:
        """SQLite parses some decimals with an error of 1 ulp, so write those as an integer scaled by powers of two."""
        if len(repr(number)) <= 15 and not _is_rounding_sensitive(number):
            return repr(number)
        mantissa, exponent = math.frexp(number)
        significand, exponent = int(mantissa * 2**53), exponent - 53
        full_steps, rest = divmod(abs(exponent), 62)
        scaling = "".join(f" {'*' if exponent > 0 else '/'} {2**bits}" for bits in [62] * full_steps + [rest])
        return f"/* {number!r} */ CAST({significand} AS real){scaling}"

    def format_code_points(self, characters: str) -> str:
        """A function takes at most 127 arguments."""
        chunks = (characters[start : start + 100] for start in range(0, len(characters), 100))
        return " || ".join(f"char({', '.join(str(ord(character)) for character in chunk)})" for chunk in chunks)

    def to_text(self, column: str) -> str:
        return f"(({column} || '') COLLATE binary)"  # a cast would add an affinity, which changes comparisons

    def translate_text(self, text: str, replacements: Mapping[str, str]) -> str:
        """SQLite has no translate(). Its lower() handles exactly ASCII."""
        if any(old.isascii() and old.isupper() for old in replacements):
            text = f"lower({text})"
        others = {old: new for old, new in replacements.items() if not " " <= old <= "~"}
        return self._replace_non_ascii(text, others)

    def compose_text(self, text: str, alphabet: Collection[str]) -> str:
        decomposed = {normalize("NFD", letter): letter for letter in alphabet}
        longest_first = sorted(decomposed, key=len, reverse=True)
        return self._replace_non_ascii(text, {old: decomposed[old] for old in longest_first if len(old) > 1})

    def _replace_non_ascii(self, text: str, replacements: Mapping[str, str]) -> str:
        """Return `replace_substrings` for keys that are not printable ASCII, with a loop in place of deep nesting."""
        if len(replacements) <= MAX_NESTED_CALLS:
            return self.replace_substrings(text, replacements)
        pairs = self.format_string(json.dumps(list(replacements.items()), separators=(",", ":")))
        old, new = (f"json_extract(pairs, '$[' || done || '][{index}]')" for index in (0, 1))
        return (
            f"(WITH RECURSIVE loop(done, result, pairs) AS (SELECT 0, {text}, {pairs} UNION ALL "
            f"SELECT done + 1, replace(result, {old}, {new}), pairs FROM loop "
            f"WHERE done < {len(replacements)} AND result GLOB '*[^ -~]*') "
            "SELECT result FROM loop ORDER BY done DESC LIMIT 1)"
        )

    def has_type(self, column: str, sql_type: SqlType) -> str:
        if sql_type == "timestamp":
            return f"{column} LIKE '____-__-__%' AND julianday({column}) IS NOT NULL"
        return f"typeof({column}) " + ("IN ('integer', 'real')" if sql_type == "number" else f"= '{sql_type}'")

    def is_number(self, column: str) -> str:
        """A plain cast would convert '' and 'NA' to 0. Infinity minus itself is NULL."""
        return f"CAST({column} AS numeric) = {column} AND {column} - {column} = 0"

    def is_number_text(self, text: str) -> str:
        return self.is_number(text)

    def to_number(self, column: str, thresholds: Collection[float] = ()) -> str:
        """A plain cast could misparse the text of a threshold by 1 ulp."""
        number, sensitive = self.build_cast(column, float), filter(_is_rounding_sensitive, thresholds)
        if not (corrections := {f"CAST('{value!r}' AS real)": self.format_float(value) for value in sensitive}):
            return number
        return (
            f"CASE typeof({column}) WHEN 'text' THEN {self.build_switch(number, corrections, number)} ELSE {number} END"
        )

    def build_date(self, year: str, month: str, day: str) -> str:
        text = f"printf('%04d-%02d-%02d', {year}, {month}, {day})"
        return f"CASE date({text}, '+0 days') WHEN {text} THEN strftime('%s', {text}) / 86400 END"


def _is_rounding_sensitive(number: float) -> bool:
    """Return True if a slightly inexact parser could round `repr(number)` to an adjacent float."""
    if number and not 1e-15 < abs(number) < 1e22:
        return True
    return abs(Fraction(repr(number)) - Fraction(number)) > Fraction(math.ulp(math.nextafter(number, 0))) * 49 / 100
