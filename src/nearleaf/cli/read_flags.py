"""Flags that override what the readers detect."""

from typing import Annotated, Any

from typer import Option


def _make_option(metavar: str | None, text: str, is_detected: bool = False) -> Any:
    return Option(metavar=metavar, help=f"Reading: {text}" + ("  [default: guess]" if is_detected else ""))


def parse_read_flags(
    encoding: Annotated[str | None, _make_option("NAME", "utf-8, utf-16, gbk, cp1252...", is_detected=True)] = None,
    separator: Annotated[str | None, _make_option("CHAR", "a character, tab or space.", is_detected=True)] = None,
    header: Annotated[bool | None, _make_option(None, "whether the first row holds names.", is_detected=True)] = None,
    skip: Annotated[int | None, _make_option("N", "the lines above the table.", is_detected=True)] = None,
    sheet: Annotated[str | None, _make_option("NAME", "a workbook's sheet, by name or number.")] = None,
    labels: Annotated[str | None, _make_option("NAME", "the .npy file, or the .npz's array, of classes.")] = None,
    decimal: Annotated[str | None, _make_option(".|,", "the decimal mark.", is_detected=True)] = None,
    date_order: Annotated[str | None, _make_option("dmy|mdy", "whether the day or the month comes first.")] = None,
    max_year: Annotated[
        int | None, _make_option("YEAR", "the last year that two digits can denote.", is_detected=True)
    ] = None,
    missing: Annotated[list[str] | None, _make_option("TEXT", "a string that means missing. May be repeated.")] = None,
    categorical: Annotated[list[str] | None, _make_option("COL,COL", "these columns hold categories.")] = None,
    numeric: Annotated[list[str] | None, _make_option("COL,COL", "these columns hold numbers.")] = None,
    ignore: Annotated[list[str] | None, _make_option("COL,COL", "leave these columns out.")] = None,
) -> dict[str, Any]:
    """Return the flags that were given, as keywords of `read_table`."""
    return {name: value for name, value in locals().items() if value is not None}
