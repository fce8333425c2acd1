"""Locate the table in a file's first rows: skip any title, detect the header, and skip further header rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from nearleaf.data.parsing.dates import parse_date
from nearleaf.data.parsing.missing import NUMERIC_NA_VALUES
from nearleaf.data.parsing.numbers import NO_CANDIDATES, parse_number
from nearleaf.data.parsing.strings import normalize_whitespace
from nearleaf.data.table import make_casefold_key
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import NoRowsError, format_count
from nearleaf.io.options import ReadOptions, SchemaHints
from nearleaf.io.source import TableSource, make_column_names, make_default_names
from nearleaf.io.type_rows import TypeRows, find_type_rows

SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 50
MAX_EXTRA_HEADER_ROWS = 4
SAMPLE_COLUMNS = 20  # at each end of a wide table

Row = Sequence[str]
_BRACKETED = re.compile(r"[(\[（].*[)\]）]")
_YEAR = re.compile(r"(?:19|20)\d\d")
_HORIZONTAL_RULE = re.compile(r"(?=.*(?:--|==|:-|-:))[-=:+ ]+")


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    column_names: list[str]
    first_data_row: int
    diagnostics: list[Diagnostic]
    type_rows: TypeRows = TypeRows()  # noqa: RUF009 (it is immutable)

    def apply_declarations(self, source: TableSource) -> TableSource:
        """Return `source` after recording in it what the header rows declare."""
        names = dict(enumerate(self.column_names))
        source.declared_types = {names[j]: declared for j, declared in self.type_rows.column_types if j in names}
        source.declared_target = next((name for j, name in names.items() if j == self.type_rows.target), None)
        source.declared_ignored = [names[j] for j in self.type_rows.ignored if j in names]
        return source


def detect_layout(source_name: str, rows: Sequence[Row], options: ReadOptions, hints: SchemaHints) -> Layout:
    """Return the layout of `rows`, which begin after the first `options.skip` lines."""
    nonempty_indices = [i for i, row in enumerate(rows) if _count_nonempty(row)]
    if not nonempty_indices:
        suffix = f" after {format_count(options.skip, 'line')}" if options.skip else ""
        raise NoRowsError(f"{source_name} is empty{suffix}.")
    table, diagnostics = [rows[i] for i in nonempty_indices], []
    candidates = table[: MAX_TITLE_ROWS if options.skip is None else 1]
    start = matched_index = None if options.header is False else find_header_row(candidates, hints.casefold_names)
    if start is None:
        start = _find_table_start(table, options.header) if options.skip is None else 0
    if start:
        skipped = f"Skipped {format_count(start, 'line')} above the table, from {_format_preview(table[0])!r}."
        diagnostics.append(Diagnostic("skipped_title", f"{skipped} If not, use `skip=`.", contains_data=True))
    first_row, body = table[start], table[start + 1 :]
    if options.header is False or (
        options.header is None
        and matched_index is None
        and not find_type_rows(body).row_count
        and _is_data(first_row, body, hints.is_headerless)
    ):
        if options.header is None and not hints.is_headerless:
            message = "The first row looks like data, so the columns are called x0, x1… If not, use `header=True`."
            diagnostics.append(Diagnostic("no_header", message))
        names = make_default_names(source_name, _count_columns(first_row, body))
        return Layout(None, names, nonempty_indices[start], diagnostics)

    header = list(first_row)
    if _has_unnamed_row_names(header, body):
        header.insert(0, "")
        message = "The header is one name short, as R writes it, so the first column is taken for row names."
        diagnostics.append(Diagnostic("short_header", message))
    header = header[: _count_columns(header, body)]
    type_rows = find_type_rows(body)
    extra_count = type_rows.row_count
    while extra_count < min(MAX_EXTRA_HEADER_ROWS, len(body)) and _is_units(body[extra_count], body[extra_count + 1 :]):
        extra_count += 1
    if extra_count:
        lines, verb = ("the line", "holds") if extra_count == 1 else (f"{extra_count} lines", "hold")
        message = f"Skipped {lines} below the header, {_format_preview(body[0])!r}, which {verb} no data."
        diagnostics.append(Diagnostic("skipped_units", message, contains_data=True))
    names = make_column_names(source_name, header, diagnostics)
    return Layout(header, names, nonempty_indices[start + extra_count] + 1, diagnostics, type_rows)


def find_header_row(table: Sequence[Row], casefold_names: Collection[str]) -> int | None:
    """Return the index of the row that contains the most `casefold_names`, or None if no row contains half."""
    if not casefold_names:
        return None
    counts = [len(set(map(make_casefold_key, _get_nonempty(row))).intersection(casefold_names)) for row in table]
    return counts.index(max(counts)) if 2 * max(counts) >= len(casefold_names) else None


def is_horizontal_rule(row: Row) -> bool:
    """Return True for a separator line of dashes, as in Markdown and the output of SQL shells."""
    return bool(fields := _get_nonempty(row)) and all(map(_HORIZONTAL_RULE.fullmatch, fields))


def _get_nonempty(row: Row) -> list[str]:
    return list(filter(None, map(normalize_whitespace, row)))


def _count_nonempty(row: Row) -> int:
    return sum(1 for field in row if field and not field.isspace())


def _format_preview(row: Row) -> str:
    return " ".join(_get_nonempty(row[:20]))[:40]


def _count_columns(first_row: Row, body: Sequence[Row]) -> int:
    """Return the length of `first_row`, without trailing empty fields that the other rows lack."""
    width = max(map(len, body), default=len(first_row))
    return width if width < len(first_row) and not _count_nonempty(first_row[width:]) else len(first_row)


def _find_table_start(table: Sequence[Row], has_header: bool | None) -> int:
    """Return the number of title rows: comments, single fields, and longer rows that a better header follows."""
    counts = list(map(_count_nonempty, table))
    max_count, candidates = max(counts), range(min(len(table), MAX_TITLE_ROWS))
    if 2 * counts.count(1) > len(counts) and len(table[0]) == 1 and counts[-1] == 1:
        return 0  # one column, in which some value contains the separator

    def is_title(i: int) -> bool:
        is_comment = table[i][0].startswith("#") and len(table[i]) != len(table[-1])
        is_above_row_names = len(table[i]) == 2 and not table[i][0] and max_count == 2
        is_single_field = counts[i] == 1 < max_count and not is_above_row_names
        return is_comment or (is_single_field and not _is_number_or_date(normalize_whitespace("".join(table[i]))))

    start = next((i for i in candidates if not is_title(i)), 0)
    for i in candidates[start + 1 :] if has_header is not False else ():
        has_better_width = counts[i] > counts[start] or counts[start] > len(table[i]) == len(table[-1])
        if has_better_width and _is_header(table[i], table[i + 1 :]):
            start = i
        elif 2 * counts[i] > max_count and len(table[i]) == len(table[-1]):
            break
    return start


def _is_number_or_date(field: str) -> bool:
    return parse_number(field) != NO_CANDIDATES or parse_date(field) != NO_CANDIDATES


def _is_text(field: str) -> bool:
    return field.casefold() not in NUMERIC_NA_VALUES and not _is_number_or_date(field)


def _compare_with_body(row: Row, body: Sequence[Row]) -> tuple[list[str], list[bool]]:
    """Return `row`'s fields above numeric or date columns, and whether each field above a categorical one recurs."""
    body = [other for other in body if len(other) == len(row) and other != row]
    above_numeric, recurs = [], []
    for j in sorted({*range(len(row))[:SAMPLE_COLUMNS], *range(len(row))[-SAMPLE_COLUMNS:]}):
        field, *column = (normalize_whitespace(other[j]) for other in [row, *body])
        present = [value for value in column if value.casefold() not in NUMERIC_NA_VALUES]
        if 2 * sum(map(_is_number_or_date, present[:9])) > len(present[:9]):
            above_numeric.append(field)
        elif field and present and (field in column or len(set(present)) < len(present)):
            recurs.append(field in column)
    return above_numeric, recurs


def _is_header(row: Row, body: Sequence[Row]) -> bool:
    above_numeric, recurs = _compare_with_body(row, body)
    return bool(above_numeric or recurs) and all(map(_is_text, above_numeric)) and not any(recurs)


def _is_data(row: Row, body: Sequence[Row], expect_data: bool) -> bool:
    above_numeric, recurs = _compare_with_body(row, body)
    if any(map(_is_text, above_numeric)):
        return False
    if expect_data or not body:
        return expect_data or 2 * sum(map(_is_number_or_date, _get_nonempty(row))) >= len(row)
    if not (values := list(filter(_is_number_or_date, above_numeric))):
        return len(recurs) > 1 and all(recurs)
    if not any(recurs) and _has_year_headings(row, body):
        return False
    # Column names can be numeric: years, wavelengths, or the default 0, 1, 2 of a data frame.
    numbers = [parse_number(value)[0] or parse_date(value)[0] or 0 for value in values]
    if recurs:
        return 2 * sum(recurs) >= len(recurs) or any(left >= right for left, right in pairwise(numbers))
    return len(values) < 3 or values[:SAMPLE_COLUMNS] != [str(j) for j in range(len(values))[:SAMPLE_COLUMNS]]


def _has_year_headings(row: Row, body: Sequence[Row]) -> bool:
    """Return True if the numbers in `row` are distinct years or dates, above columns that hold neither."""

    def is_year_or_date(field: str) -> bool:
        return bool(_YEAR.fullmatch(field := normalize_whitespace(field))) or parse_date(field) != NO_CANDIDATES

    indices = [j for j, field in enumerate(row) if _is_number_or_date(normalize_whitespace(field))]
    if len({row[j] for j in indices}) < len(indices) or not all(is_year_or_date(row[j]) for j in indices):
        return False
    below = [other[j] for other in body if len(other) == len(row) for j in indices[:SAMPLE_COLUMNS]]
    return len(indices) > 1 and 10 * sum(map(is_year_or_date, below)) < len(below)


def _has_unnamed_row_names(header: Row, body: Sequence[Row]) -> bool:
    """Return True for the output of R's `write.table`, whose header has no field for the column of row names."""
    longer_rows = [row for row in body if len(row) == len(header) + 1]
    has_unique_keys = len({row[0] for row in longer_rows}) == len(longer_rows)
    return 2 * len(longer_rows) > len(body) and has_unique_keys and any(row[-1].strip() for row in longer_rows)


def _is_units(row: Row, body: Sequence[Row]) -> bool:
    """Return True if the `row` below the header holds units or is a horizontal rule."""
    fields = _get_nonempty(row)
    if is_horizontal_rule(row) or (len(fields) < len(row) and set(fields) == {"-"}):
        return True
    above_numeric, recurs = _compare_with_body(row, body)
    units = list(filter(_is_text, above_numeric))
    if any(map(_is_number_or_date, above_numeric)) or any(recurs) or not units:
        return False
    return len(units) > 1 or len(fields) == 1 < len(row) or bool(_BRACKETED.fullmatch(units[0]))
