"""Reader for the workbooks that calamine opens: xlsx, xls, xlsb and ods."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime, time
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias
from xml.parsers.expat import ExpatError

import numpy as np
import python_calamine as calamine

from nearleaf.data.parsing.numbers import parse_number
from nearleaf.data.table import find_name_index, make_casefold_key
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, NoRowsError, format_count, format_list
from nearleaf.io import arrow
from nearleaf.io.header_detection import MAX_TITLE_ROWS, SAMPLE_ROWS, detect_layout, find_header_row
from nearleaf.io.limits import MAX_WORKSHEET_CELLS, check_archive_size
from nearleaf.io.options import ReadOptions, SchemaHints
from nearleaf.io.readers.worksheet_scan import ODS_MEMBER, WorksheetScan, format_cell, scan_worksheets
from nearleaf.io.row_filters import filter_rows
from nearleaf.io.source import TableSource, slice_batches, translate_read_errors

MIN_SIZE_FRACTION = 0.25  # of the largest worksheet's cell count; a smaller one may hold notes
MIN_TABLE_ROWS = 5  # with the header

Workbook: TypeAlias = calamine.CalamineWorkbook
Worksheet: TypeAlias = calamine.CalamineSheet
_READ_ERRORS = (
    calamine.CalamineError,
    zipfile.BadZipFile,
    OSError,
    ValueError,
    NotImplementedError,
    SyntaxError,
    ExpatError,
    zlib.error,
    EOFError,
    OverflowError,
)
_NOTES_NAME = re.compile(r"(?i)read ?me|notes?\b|info|about|cover|contents|summary|legend|dictionary|codebook|说明")


def open_workbook(path: Path, source_name: str, options: ReadOptions, hints: SchemaHints) -> TableSource:
    diagnostics: list[Diagnostic] = []
    scans: dict[str, WorksheetScan] = {}
    with translate_read_errors(source_name, "a workbook", *_READ_ERRORS):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_archive_size(source_name, archive, path)
                if not any(name.endswith((".xml", ".bin")) for name in archive.namelist()):
                    raise InputError(f"{source_name} is a zip archive, not a workbook. Extract it first.")
                scans = scan_worksheets(archive)
                for name, scan in scans.items() if ODS_MEMBER in archive.namelist() else ():
                    if scan.is_oversized:  # calamine loads every worksheet of this format when it opens the file
                        raise _make_stray_cell_error(source_name, name, scan)
        with calamine.CalamineWorkbook.from_filelike(BytesIO(path.read_bytes())) as workbook:
            if options.sheet is None:
                worksheet = _select_worksheet(workbook, scans, source_name, hints.casefold_names, diagnostics)
            else:
                name = _resolve_name(workbook.sheet_names, source_name, options.sheet)
                if name in scans and scans[name].is_oversized:
                    raise _make_stray_cell_error(source_name, name, scans[name])
                worksheet = _load_worksheet(workbook, name)
            rows = _read_rows(worksheet, source_name, diagnostics)
    row_offset = worksheet.start[0] if worksheet.start else 0
    skipped_count = max(0, (options.skip or 0) - row_offset)
    layout = detect_layout(source_name, _format_rows(rows[skipped_count : skipped_count + SAMPLE_ROWS]), options, hints)
    body = rows[skipped_count + layout.first_data_row :]
    columns = [_to_arrow(values) for values in zip(*body, strict=True)] or [arrow.from_strings([])]
    source: TableSource = TableSource(
        source_name,
        layout.header,
        layout.column_names,
        lambda read_all: filter_rows(source, slice_batches(columns, read_all), hints.keep_empty_rows),
        lambda row_index: f"row {row_offset + skipped_count + layout.first_data_row + row_index + 1:,}",
        [[value if isinstance(value, str) else "" for value in row] for row in body[:SAMPLE_ROWS]],
        diagnostics + layout.diagnostics,
        estimated_row_count=len(body),
    )
    if formulas := scans.get(worksheet.name, WorksheetScan()).formulas_without_result:
        _report_formulas(source, formulas, worksheet.start[1] if worksheet.start else 0)
    return layout.apply_declarations(source)


def _report_formulas(source: TableSource, cells: Sequence[tuple[int, int]], first_column: int) -> None:
    """Make a column of formulas without results unreadable. A single one, such as a total, gets a diagnostic."""
    hint = "Open the workbook in a spreadsheet program and save it, which computes the results"
    rows_by_column: dict[int, list[int]] = {}
    for row, column in cells:
        rows_by_column.setdefault(column, []).append(row)
    errors, names = {}, dict(enumerate(source.column_names, first_column))
    for column, rows in rows_by_column.items():
        if len(rows) > 1 and (name := names.get(column)):
            problem = f"{len(rows):,} formulas have no saved result, from cell {format_cell(rows[0], column)}"
            errors[name] = f"{source.name}, column {name!r}: {problem}. {hint}, or use `ignore={name!r}`."
    source.column_errors = errors
    if others := [format_cell(row, column) for row, column in cells if names.get(column) not in errors]:
        message = f"Read the formulas in {format_list(others, 3)} as empty, because they have no saved result. {hint}."
        source.diagnostics.append(Diagnostic("formulas_without_result", message))


def _make_stray_cell_error(source_name: str, name: str, scan: WorksheetScan) -> InputError:
    size = f"{format_count(scan.shape[0], 'row')} and {format_count(scan.shape[1], 'column')}"
    cells = " and ".join(dict.fromkeys(format_cell(*cell) for cell in (scan.lowest_cell, scan.rightmost_cell)))
    return InputError(
        f"Sheet {name!r} of {source_name} spans {size} for {format_count(scan.value_count, 'value')}, over the "
        f"limit. It extends to {cells}. Clear any stray cell, or save it as CSV."
    )


def _resolve_name(names: list[str], source_name: str, requested: str | int) -> str:
    """Return the name of the worksheet that is `requested` by name or by 1-based number."""
    index = None if isinstance(requested, int) else find_name_index(requested, {n: j for j, n in enumerate(names)})
    if index is None and str(requested) not in map(str, range(1, len(names) + 1)):
        raise InputError(f"{source_name} has no sheet {requested!r}. Its sheets, from 1, are {format_list(names)}.")
    return names[int(requested) - 1 if index is None else index]


def _select_worksheet(
    workbook: Workbook,
    scans: Mapping[str, WorksheetScan],
    source_name: str,
    casefold_names: Collection[str],
    diagnostics: list[Diagnostic],
) -> Worksheet:
    """Return the first visible worksheet that has the expected columns or, failing that, holds a table."""
    visible = (calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible)
    names = [sheet.name for sheet in workbook.sheets_metadata if (sheet.typ, sheet.visible) == visible]
    oversized = [name for name in names if name in scans and scans[name].is_oversized]
    loaded = (_load_worksheet(workbook, name) for name in names if name not in oversized)
    sheets = [sheet for sheet in loaded if sheet.height]
    samples = {sheet.name: _format_rows(sheet.to_python(nrows=MAX_TITLE_ROWS)) for sheet in sheets}
    matching = [sheet for sheet in sheets if find_header_row(samples[sheet.name], casefold_names) is not None]
    sizes = [sheet.height * sheet.width for sheet in sheets] + [scans[name].value_count for name in oversized]
    large = [sheet for sheet in sheets if sheet.height * sheet.width >= MIN_SIZE_FRACTION * max(sizes)]
    tables = [sheet for sheet in sheets if sheet.width > 1 and (sheet in large or _is_table(sheet.name, samples))]
    selected = next(iter(matching or tables or ([] if oversized else large)), None)
    if oversized and not matching and (selected is None or names.index(oversized[0]) < names.index(selected.name)):
        raise _make_stray_cell_error(source_name, oversized[0], scans[oversized[0]])
    if selected is None:
        raise NoRowsError(f"{source_name} is empty.")
    if others := [name for name in names if name != selected.name and (name in samples or name in oversized)]:
        message = f"Read sheet {selected.name!r}, not {format_list(others)}. To choose, use `sheet=`."
        diagnostics.append(Diagnostic("selected_worksheet", message))
    return selected


def _is_table(name: str, samples: Mapping[str, list[list[str]]]) -> bool:
    """Return True if a small worksheet has rows of data, not notes or a list of another worksheet's columns."""
    rows = [row for row in samples[name] if sum(map(bool, row)) > 1]
    if len(rows) < MIN_TABLE_ROWS or _NOTES_NAME.search(name):
        return False
    columns = [[make_casefold_key(value) for value in column if value] for column in zip(*rows[1:], strict=True)]
    for other in (sample for other_name, sample in samples.items() if other_name != name):
        header = {make_casefold_key(value) for value in max(other, key=lambda row: sum(map(bool, row))) if value}
        if any(2 * len(header.intersection(column)) > len(header) for column in columns):
            return False
    return any(2 * len(set(column)) <= len(column) for column in columns if column)  # some column may hold classes


def _load_worksheet(workbook: Workbook, name: str) -> Worksheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # ods
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _read_rows(worksheet: Any, source_name: str, diagnostics: list[Diagnostic]) -> list[list[Any]]:
    """Return the rows of `worksheet`. A vertically merged cell is repeated in each row that it spans."""
    if worksheet.height * worksheet.width > MAX_WORKSHEET_CELLS:
        size = f"{format_count(worksheet.height, 'row')} and {format_count(worksheet.width, 'column')}"
        raise InputError(
            f"Sheet {worksheet.name!r} of {source_name} spans {size}, and the limit is {MAX_WORKSHEET_CELLS:,} cells. "
            "Clear any stray cell, or save it as CSV."
        )
    rows, filled_count = worksheet.to_python(preserve_errors=True), 0
    try:
        merged_ranges = worksheet.merged_cell_ranges if rows else []
    except calamine.CalamineError:  # ods
        merged_ranges = []
    for (top, left), (bottom, right) in merged_ranges:
        top, bottom, column = top - worksheet.start[0], bottom - worksheet.start[0], left - worksheet.start[1]
        if left == right and 0 <= top < len(rows) and 0 <= column < worksheet.width:
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
                filled_count += 1
    if filled_count:
        message = f"Filled {format_count(filled_count, 'cell')} from the merged cell above."
        diagnostics.append(Diagnostic("merged_cells", message))
    return rows


def _to_arrow(values: Sequence[Any]) -> arrow.Array:
    """Return a typed array if the non-empty `values` are all numbers or all dates, and otherwise strings."""
    types, is_empty = set(map(type, values)), np.zeros(len(values), bool)
    if str in types and types != {str}:
        is_empty = np.array([value == "" for value in values])
        if is_empty.sum() == sum(type(value) is str for value in values):
            types.remove(str)
    if types <= {int, float}:
        numbers = np.array([0 if value == "" else value for value in values] if is_empty.any() else values, np.float64)
        is_integral = (np.floor(numbers) == numbers).all() and np.abs(numbers).max() <= 2**53
        return arrow.from_numpy(numbers.astype(np.int64) if is_integral else numbers, is_empty)
    if types <= {date, datetime}:
        return arrow.from_numpy(np.array(values, "datetime64[us]"), is_empty)
    return arrow.from_strings(values if types == {str} else list(map(_format_value, values)))


def _format_rows(rows: Iterable[Iterable[object]]) -> list[list[str]]:
    return [list(map(_format_value, row)) for row in rows]


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return f"{text}0" if "." in text and None not in parse_number(text) else text  # 1.2340 cannot mean 1234
    if isinstance(value, calamine.CellError):
        return value.value
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)
