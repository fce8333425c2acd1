"""SQL expressions that match a column of any type to a feature's categories.

A CSV import may convert yes to TRUE, 1.50 to 1.5 or 9:05 to 09:05:00. Such a value matches the category whose text has
that value. The query stops if several categories have it, or if no category is of the column's type.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import TypeVar

import numpy as np

from nearleaf.data.parsing.dates import find_year_text, get_default_max_year, parse_date
from nearleaf.data.parsing.numbers import is_digit_code, is_plain_number
from nearleaf.data.parsing.strings import FULL_WIDTH_TO_ASCII, normalize_whitespace
from nearleaf.data.parsing.times import parse_time
from nearleaf.data.schema import Feature
from nearleaf.data.table import Category, ValueFormat, convert_dates_to_days, convert_days_to_dates
from nearleaf.data.temporal import MICROSECONDS_PER_DAY
from nearleaf.exports.sql.dialects.base import Lines, Step, get_whitespace, indent_lines, wrap_lines
from nearleaf.exports.sql.source_column import SourceColumn
from nearleaf.exports.sql.text_parsers import build_date_parser
from nearleaf.exports.tree_values import get_na_numbers, get_na_strings

MAX_CASED_CODE_POINT = 0x1FFFF
MAX_EXACT_INTEGER = 2**53
# The words that type inference converts to a boolean, then those that only an explicit cast does.
BOOLEAN_WORDS = {
    True: (("true", "t", "yes"), ("y", "on", "1")),
    False: (("false", "f", "no"), ("n", "off", "0")),
}

_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d(T[\d:.]+)?")
_HEXADECIMAL_OR_BINARY = re.compile("0x[0-9a-f]{1,16}|0b[01]{1,64}", re.IGNORECASE)
_INVISIBLE_CHARACTERS = "\u00ad\u200b\u200e\u200f\u2060\ufeff"

Value = TypeVar("Value")


def get_category_key(feature: Feature, code: int) -> str:
    """Return the string that identifies a category. A column may contain both the number 1 and the string "1"."""
    category = feature.categories[code]
    return str(category) if feature.get_code(str(category)) == code else f"{category} (not text)"


class CategoryMatcher:
    """Builds an expression for the key of the category among `codes` that a value matches.

    Any other value stays unchanged, so that the query does not list categories that the tree does not use.
    """

    def __init__(self, column: SourceColumn, codes: Iterable[int]) -> None:
        self.column, self.dialect, self.feature = column, column.dialect, column.feature
        self.keys = {code: get_category_key(self.feature, code) for code in codes}
        self.literals = {code: self.dialect.format_string(key) for code, key in self.keys.items()}
        self.na_strings = get_na_strings(column.schema, self.feature)

    def build_key(self) -> Lines:
        column, dialect = self.column, self.dialect
        branches = [*self._build_number_branches(), *self._build_boolean_branches()]
        exact_keys = [key for key in self.keys.values() if key.strip() not in self.na_strings]
        branches.append(f"WHEN {column.text} IN {dialect.format_strings(exact_keys)} THEN {column.text}")
        branches += [*self._build_date_branches(), *self._build_time_branches()]
        branches += wrap_lines(f"WHEN {column.reference} IS NOT NULL THEN ", self._build_text_match())
        return ["CASE", *indent_lines(branches), f"END COLLATE {dialect.binary_collation}"]

    def build_rank(self) -> Lines:
        """Return the code of an ordered category, or NULL if it is unseen."""
        ranks = {literal: str(code) for code, literal in self.literals.items()}
        prefix, suffix = self.dialect.build_switch("\0", ranks).split("\0")
        return wrap_lines(prefix, self.build_key(), suffix)

    def _build_lookup(self, subject: str, candidates: Mapping[str, Collection[int]], default: str) -> str:
        """Return the key of the category for `subject`. `candidates` maps a literal to the codes with that value."""
        used = {literal: codes for literal, codes in candidates.items() if not self.keys.keys().isdisjoint(codes)}
        results = {literal: self.literals[next(iter(codes))] for literal, codes in used.items() if len(codes) == 1}
        lookup = self.dialect.build_switch(subject, results, default)
        if not (ambiguous := ", ".join(literal for literal in used if literal not in results)):
            return lookup
        return f"CASE WHEN {subject} IN ({ambiguous}) THEN {self.column.build_import_error(str)} ELSE {lookup} END"

    def _build_number_branches(self) -> Iterator[str]:
        column, dialect, numbers = self.column, self.dialect, _group_by_number(self.feature.categories)
        is_numeric, value = dialect.has_type(column.reference, "number"), dialect.to_number(column.reference)
        if not numbers:
            booleans = {str(int(boolean)): self._find_boolean_codes(boolean) for boolean in BOOLEAN_WORDS}
            if not dialect.has_booleans and all(booleans.values()):  # booleans are stored as integers
                is_boolean = f"{is_numeric} AND {value} IN (0, 1)"
                yield f"WHEN {is_boolean} THEN {self._build_lookup(value, booleans, column.text)}"
            return
        if na_numbers := get_na_numbers(column.schema):
            is_missing = f"{value} IN ({', '.join(map(dialect.format_typed_literal, na_numbers))})"
            yield f"WHEN CASE WHEN {is_numeric} THEN {is_missing} END THEN NULL"
        is_number = f"{is_numeric} AND lower({column.text}) <> 'nan'"
        literals = {number: dialect.format_typed_literal(number) for number in numbers}
        exact = {literals[number]: codes for number, codes in numbers.items() if abs(number) < MAX_EXACT_INTEGER}
        if len(exact) < len(numbers):  # a float would round a large integer, so that matches only as text
            is_float = f"{is_number} AND ({column.text} LIKE '%.%' OR {column.text} LIKE '%e%')"
            candidates = {literals[number]: codes for number, codes in numbers.items()}
            yield f"WHEN {is_float} THEN {self._build_lookup(value, candidates, column.text)}"
        yield f"WHEN {is_number} THEN {self._build_lookup(value, exact, column.text)}"

    def _build_boolean_branches(self) -> Iterator[str]:
        column = self.column
        booleans = {f"'{str(boolean).lower()}'": self._find_boolean_codes(boolean) for boolean in BOOLEAN_WORDS}
        if self.dialect.has_booleans and any(booleans.values()):
            known = ", ".join(literal for literal, codes in booleans.items() if codes)
            is_boolean = self.dialect.has_type(column.reference, "boolean")
            if not any(isinstance(category, bool) for category in self.feature.categories):
                is_boolean += f" AND {column.text} IN ({known})"
            yield f"WHEN {is_boolean} THEN {self._build_lookup(column.text, booleans, column.text)}"

    def _find_boolean_codes(self, boolean: bool) -> list[int]:
        for words in BOOLEAN_WORDS[boolean]:
            texts = enumerate(map(str, self.feature.categories))
            if codes := [code for code, text in texts if text.strip().lower() in words]:
                return codes
        return []

    def _build_date_branches(self) -> Iterator[str]:
        column, dialect = self.column, self.dialect
        if not (dates := _group_by_date(self.feature.categories)):
            return
        candidates = {dialect.format_typed_literal(days): codes for days, codes in dates.items()}
        is_date = dialect.has_type(column.reference, "timestamp")
        if dialect.has_temporal_types:
            text_format, error = _infer_date_format(self.feature.categories), column.build_import_error(float)
            microseconds = dialect.timestamp_to_microseconds(column.reference, text_format, error)
            steps: list[Step] = [{"epoch_days": f"{microseconds} / {MICROSECONDS_PER_DAY}"}]
        else:
            parser = build_date_parser(dialect, None, get_default_max_year())
            steps = [{"text": column.text}, *parser.steps, {"epoch_days": parser.result}]
        lookup = self._build_lookup("v.epoch_days", candidates, column.text)
        yield from wrap_lines(f"WHEN {is_date} THEN ", dialect.build_pipeline(steps, [lookup]))

    def _build_time_branches(self) -> Iterator[str]:
        column, dialect = self.column, self.dialect
        seconds = (parse_time(text)[0] if ":" in text else None for text in map(str, self.feature.categories))
        if dialect.has_temporal_types and (times := _group_codes(seconds)):
            candidates = {dialect.format_typed_literal(time): codes for time, codes in times.items()}
            lookup = self._build_lookup(dialect.interval_to_seconds(column.reference), candidates, column.text)
            yield f"WHEN {dialect.has_type(column.reference, 'time')} THEN {lookup}"

    def _build_text_match(self) -> Lines:
        """Return the match of a value that is not exactly a key, or an error if it is not text."""
        column, dialect, feature = self.column, self.dialect, self.feature
        is_from_file = bool(column.schema.parse_settings)
        codes_by_key = feature.variant_codes if is_from_file else feature.casefold_codes
        codes_by_key = {key: code for key, code in codes_by_key.items() if code in self.keys}
        steps = [{"text": dialect.strip_text(column.text)}, *self._build_folding_steps(codes_by_key, is_from_file)]
        branches = [
            f"WHEN v.text IN {dialect.format_strings(self.na_strings)} THEN NULL",
            f"WHEN NOT {dialect.has_type(column.reference, 'text')} "
            f"THEN CASE WHEN lower(v.text) <> 'nan' THEN {column.build_value_error(str)} END",
        ]
        if is_from_file and (
            short_codes := [key for code, key in self.keys.items() if code not in codes_by_key.values()]
        ):
            branches.append(f"WHEN v.text IN {dialect.format_strings(short_codes)} THEN v.text")
        numbers = {
            dialect.format_typed_literal(float(category)): [code]
            for code, category in enumerate(feature.categories)
            if type(category) in (int, float) and abs(category) < MAX_EXACT_INTEGER  # type: ignore[arg-type]
        }
        if numbers:  # the text 2.0 matches the number 2, but 02 is a code
            is_number = f"{dialect.is_number_text('v.text')} AND NOT {dialect.match_glob('v.text', '0[0-9]*')}"
            branches.append(
                f"WHEN {is_number} THEN {self._build_lookup(dialect.to_number('v.text'), numbers, 'v.text')}"
            )
        candidates = {dialect.format_string(key): [code] for key, code in codes_by_key.items()}
        branches.append(f"ELSE {self._build_lookup('v.match_key', candidates, column.text)}")
        return dialect.build_pipeline(steps, ["CASE", *indent_lines(branches), "END"])

    def _build_folding_steps(self, keys: Iterable[str], merges_variants: bool) -> list[Step]:
        """Define `match_key` as `make_casefold_key` or, if `merges_variants`, `make_match_key` of the text.

        Only the characters that fold to a part of some key are replaced.
        """
        dialect, all_keys = self.dialect, " ".join(keys)
        letters = {letter: folded for letter, folded in _get_casefold_map().items() if folded in all_keys}
        if not merges_variants:
            return [{"match_key": dialect.translate_text("v.text", letters)}]
        alphabet = sorted({*letters, *all_keys})
        narrow = {chr(wide): chr(code).lower() for wide, code in FULL_WIDTH_TO_ASCII.items()}
        letters |= {wide: letter for wide, letter in narrow.items() if letter in f"{all_keys}."}
        letters |= dict.fromkeys(get_whitespace().replace(" ", ""), " ") if " " in "".join(keys) else {}
        letters |= dict.fromkeys(_INVISIBLE_CHARACTERS, "")
        # Each space becomes a pair of markers, and a run of pairs is reduced to its outer two.
        collapsed = dialect.replace_substrings("v.folded", {" ": "\x01\x02", "\x02\x01": "", "\x01\x02": " "})
        before_period = "substr(v.collapsed, length(v.collapsed) - 1, 1)"
        has_final_period = f"v.collapsed LIKE '%__.' AND {before_period} NOT BETWEEN ' ' AND '@'"
        return [
            {"composed": "v.text" if all_keys.isascii() else dialect.compose_text("v.text", alphabet)},
            {"folded": dialect.translate_text("v.composed", letters)},
            {"collapsed": f"trim({collapsed})"},
            {"match_key": f"CASE WHEN {has_final_period} THEN rtrim(v.collapsed, '.') ELSE v.collapsed END"},
        ]


def _group_codes(values: Iterable[Value | None]) -> dict[Value, list[int]]:
    """Return the indices of each value other than None."""
    groups = defaultdict(list)
    for code, value in enumerate(values):
        if value is not None:
            groups[value].append(code)
    return dict(groups)


def _group_by_number(categories: tuple[Category, ...]) -> dict[float, list[int]]:
    """Return codes by numeric value. A number precedes text, and plain text precedes a code with leading zeros."""

    def get_precedence(code: int) -> int:
        category = categories[code]
        return 1 + is_digit_code(category) if isinstance(category, str) else 0

    groups = _group_codes(map(_parse_number, categories))
    return {
        number: [code for code in codes if get_precedence(code) == min(map(get_precedence, codes))]
        for number, codes in groups.items()
    }


def _parse_number(category: Category) -> float | None:
    if isinstance(category, str):
        if _HEXADECIMAL_OR_BINARY.fullmatch(category):
            return float(int(category, 0))
        if not is_plain_number(category.strip()):
            return None
    with suppress(OverflowError):
        if math.isfinite(number := float(category)):
            return number
    return None


def _infer_date_format(categories: tuple[Category, ...]) -> ValueFormat | None:
    """Return the format of the dates among `categories`, or None if it is ISO 8601."""
    texts = [normalize_whitespace(str(category)) for category in categories]
    is_month_first = any(day_first is None and other is not None for day_first, other in map(parse_date, texts))
    max_year = get_default_max_year() if any(len(find_year_text(text)) == 2 for text in texts) else None
    return ValueFormat("mdy" if is_month_first else None, max_year) if is_month_first or max_year else None


def _group_by_date(categories: tuple[Category, ...]) -> dict[float, list[int]]:
    """Return codes by days since 1970, in each order of day and month in which all of the dates are valid."""
    pairs = [parse_date(normalize_whitespace(str(category))) for category in categories]
    orders = [j for j in (0, 1) if all(pair[j] is not None or pair[1 - j] is None for pair in pairs)] or [0, 1]
    groups = defaultdict(list)
    for code, (category, pair) in enumerate(zip(categories, pairs, strict=True)):
        days = {value for j in orders if (value := pair[j]) is not None}
        if days and _ISO_TIMESTAMP.fullmatch(str(category)):  # conversion from days may be off by one microsecond
            time = np.datetime64(str(category), "us")
            candidates = convert_dates_to_days(time + np.array([-1, 0, 1], "timedelta64[us]"))
            days.update(candidates[convert_days_to_dates(candidates) == time].tolist())
        for value in sorted(days):
            groups[value].append(code)
    return dict(groups)


@cache
def _get_casefold_map() -> dict[str, str]:
    """Return the replacement of each character that `str.casefold` changes."""
    letters = map(chr, range(MAX_CASED_CODE_POINT))
    return {letter: letter.casefold() for letter in letters if letter.casefold() != letter}
