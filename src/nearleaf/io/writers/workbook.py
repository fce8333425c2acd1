"""Writer for xlsx. Its cells are typed, so a string is never evaluated as a formula."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, BinaryIO

import pyarrow as pa
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from nearleaf.errors import InputError
from nearleaf.io import arrow
from nearleaf.runtime.temporary import make_temporary_directory

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS, MAX_DIGITS = 1_048_576, 16_384, 32_767, 15  # Excel's own limits
MIN_DATE = datetime(1900, 3, 1)  # Excel has no dates before 1900, and miscounts that February

_ROUND_TRIP_NUMBER = re.compile(r"0|-?(?:[1-9]\d*(?:\.\d*[1-9])?|0\.\d*[1-9])", re.A)  # not 02134, nor version 1.10
_ROUND_TRIP_DATE = re.compile(r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d)?", re.A)
_BOOLEANS = {"TRUE": True, "FALSE": False}


def write_workbook(file: BinaryIO, names: Sequence[str], batches: arrow.Batches) -> None:
    if len(names) > MAX_COLUMNS:
        raise _make_limit_error(f"{MAX_COLUMNS:,} columns")
    with make_temporary_directory() as directory:
        workbook = Workbook(file, {"constant_memory": True, "tmpdir": directory, "use_zip64": True})
        worksheet, bold = workbook.add_worksheet(), workbook.add_format({"bold": True})
        date_format = workbook.add_format({"num_format": "yyyy-mm-dd"})
        timestamp_format = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        worksheet.freeze_panes(1, 0)

        def write_text(row: int, column: int, text: str, cell_format: Any = None) -> None:
            if len(text) > MAX_CHARACTERS:
                raise _make_limit_error(f"{MAX_CHARACTERS:,} characters in a cell")
            if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would parse it as rich-text markup
                worksheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
            else:
                worksheet.write_string(row, column, text, cell_format)

        for column, name in enumerate(names):
            worksheet.set_column(column, column, min(max(len(name) + 2, 12), 40))
            write_text(0, column, name, bold)
        row = 0
        for columns in batches:
            if row + len(columns[0]) >= MAX_ROWS:
                raise _make_limit_error(f"{MAX_ROWS - 1:,} rows")
            for values in zip(*map(_to_cell_values, columns), strict=True):
                row += 1
                for column, value in enumerate(values):
                    if isinstance(value, str):
                        write_text(row, column, value)
                    elif isinstance(value, bool):
                        worksheet.write_boolean(row, column, value)
                    elif isinstance(value, date):
                        cell_format = timestamp_format if isinstance(value, datetime) else date_format
                        worksheet.write_datetime(row, column, value, cell_format)
                    elif value is not None:
                        worksheet.write_number(row, column, value)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _to_cell_values(column: arrow.Array) -> list[Any]:
    values, arrow_type = arrow.to_json_values(column), column.type
    if pa.types.is_date(arrow_type) or (pa.types.is_timestamp(arrow_type) and not arrow_type.tz):
        return [value and _parse_date(value) for value in values]
    if pa.types.is_integer(arrow_type):
        return [str(value) if value and abs(value) >= 10**MAX_DIGITS else value for value in values]
    if arrow.is_string(column) or pa.types.is_decimal(arrow_type):
        return [_parse_cell(value) if value else None for value in values]
    return values


def _parse_cell(text: str) -> Any:
    """Return the number, boolean or date that a spreadsheet displays exactly as `text`, or else `text`."""
    if len(text) <= MAX_DIGITS and _ROUND_TRIP_NUMBER.fullmatch(text):
        return float(text)
    return _parse_date(text) if _ROUND_TRIP_DATE.fullmatch(text) else _BOOLEANS.get(text, text)


def _parse_date(text: str) -> date | str:
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:  # an invalid date, or a year of other than four digits
        return text
    return text if timestamp < MIN_DATE else timestamp if ":" in text else timestamp.date()


def _make_limit_error(limit: str) -> InputError:
    return InputError(f"An xlsx file holds at most {limit}. Write CSV or Parquet instead.")
