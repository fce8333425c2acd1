"""Read a whole file as a Table, inferring the column types."""

from collections.abc import Collection
from dataclasses import replace

from nearleaf.data.parsing.missing import AMBIGUOUS_NA_VALUES
from nearleaf.data.parsing.settings import ParseSettings
from nearleaf.data.parsing.strings import normalize_whitespace
from nearleaf.data.table import Column, ColumnType, Table
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_list, warn
from nearleaf.io.categories import infer_categories
from nearleaf.io.format_resolver import FormatResolver
from nearleaf.io.limits import check_column_count
from nearleaf.io.options import ReadOptions, SchemaHints
from nearleaf.io.raw_column import ColumnDiagnostics, RawColumn
from nearleaf.io.readers.dispatch import InputPath, open_source
from nearleaf.io.source import Batch, TableSource
from nearleaf.io.type_inference import attach_value_format, build_column, infer_column, parse_column
from nearleaf.runtime.threads import count_usable_cores, map_threaded

MIN_ROWS_FOR_THREADS = 2000


def read_table(
    path: InputPath,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    labels: InputPath | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    max_year: int | None = None,
    missing: str | Collection[str] = (),
    categorical: str | Collection[str] = (),
    numeric: str | Collection[str] = (),
    ignore: str | Collection[str] = (),
) -> Table:
    """Read a table file, as the command line does.

    Each assumption or change is issued as a `NearleafWarning` and kept in the table's `notes`. An option that is None
    is detected from the file.

    Parameters
    ----------
    path : str or path-like
        Delimited text, a workbook, Parquet, ARFF, npy or npz, optionally compressed with gzip. "-" is standard input.
    encoding : str, optional
        The text encoding.
    separator : str, optional
        The field separator: one character, "tab" or "space".
    header : bool, optional
        Whether the first row holds the column names.
    skip : int, optional
        The number of lines above the table.
    sheet : str or int, optional
        The worksheet, by name or by number from 1.
    labels : str or path-like, optional
        An npy file of classes, or the name of their array in an npz file.
    decimal : {".", ","}, optional
        The decimal mark.
    date_order : {"dmy", "mdy"}, optional
        The order of day and month in dates such as 01/02/2024.
    max_year : int, optional
        The last year that a two-digit year can denote. With 2030, 55 is 1955 and 25 is 2025.
    missing : str or iterable of str, default=()
        Additional strings that denote a missing value, in every column.
    categorical : str or iterable of str, default=()
        Columns to read as categories. They are never dropped as identifiers.
    numeric : str or iterable of str, default=()
        Columns to read as numbers. They are never dropped as identifiers.
    ignore : str or iterable of str, default=()
        Columns to skip.

    Returns
    -------
    Table
        The typed columns. To fit a model, pass `table.drop("label")` and `table["label"]`.

    Examples
    --------
    >>> read_table("examples/iris.csv", ignore="species").shape
    (150, 4)
    """
    lists = missing, categorical, numeric, ignore
    options = ReadOptions(encoding, separator, header, skip, sheet, labels, decimal, date_order, *lists, max_year)
    table = read_file(path, options)
    for note in table.notes:
        warn(note)
    return table


def read_file(path: InputPath, options: ReadOptions | None = None, thread_count: int | None = None) -> Table:
    """Return the file's table, without issuing its diagnostics as warnings."""
    return read_file_with_source(path, options or ReadOptions(), thread_count)[0]


def read_file_with_source(
    path: InputPath, options: ReadOptions, thread_count: int | None
) -> tuple[Table, TableSource, Batch]:
    """Return the file's table, and its source and unparsed rows for writing them out again."""
    with open_source(path, options, SchemaHints()) as source:
        batch = source.read_all()
        return parse_table(source, batch, options, thread_count), source, batch


def parse_table(source: TableSource, batch: Batch, options: ReadOptions, thread_count: int | None) -> Table:
    ignored = source.resolve_columns("ignore", options.ignore)
    numeric = source.resolve_columns("numeric", options.numeric)
    categorical = source.resolve_columns("categorical", options.categorical)
    if conflicts := numeric & categorical:
        raise InputError(f"`numeric=` and `categorical=` both name {format_list(sorted(conflicts))}.")
    if vectors := categorical.intersection(source.vector_names):
        raise InputError(f"`categorical=` names {format_list(sorted(vectors))}, but vectors can only be numeric.")
    if undeclared := [name for name in source.declared_ignored if name not in ignored | numeric | categorical]:
        hint = "To keep a column, use `categorical=` or `numeric=`."
        message = f"Left out {format_list(undeclared)}, as the header declares. {hint}"
        source.diagnostics.append(Diagnostic("declared_ignored", message))
        ignored.update(undeclared)
    requested_types = dict.fromkeys(numeric, ColumnType.NUMBER) | dict.fromkeys(categorical, ColumnType.CATEGORY)
    na_values = tuple(map(normalize_whitespace, options.missing))
    arrays = [pair for pair in zip(source.column_names, batch.columns, strict=True) if pair[0] not in ignored]
    arrays.sort(key=lambda pair: pair[0] == source.declared_target)  # the last column is the default target
    decoded = (RawColumn(source, name, array, batch.row_indices, na_values).decode() for name, array in arrays)
    raw_columns = [element for raw in decoded for element in raw.split_vectors() or [raw]]
    check_column_count(source.name, len(raw_columns))
    resolver = FormatResolver(source, options, ParseSettings())
    thread_count = (thread_count or count_usable_cores()) if len(batch) > MIN_ROWS_FOR_THREADS else 1

    def parse_unless_categorical(raw: RawColumn) -> Column | None:
        column_type = requested_types.get(raw.name, source.declared_types.get(raw.name))
        if column_type is ColumnType.NUMBER:
            column = build_column(raw, column_type, parse_column(raw, column_type, resolver))
            return replace(attach_value_format(column, raw, resolver), is_declared=raw.name in numeric)
        return None if column_type else infer_column(raw, resolver)

    pairs = list(zip(raw_columns, map_threaded(parse_unless_categorical, raw_columns, thread_count), strict=True))
    # R writes NA for every missing value, so if a numeric column contains it, it is not Namibia in a text column.
    seen = {value for raw, column in pairs if column and not column.is_all_missing for value in raw.seen_na_values}
    inferred_na_values = tuple(value for value in AMBIGUOUS_NA_VALUES if value in seen)

    def parse_remaining(pair: tuple[RawColumn, Column | None]) -> Column:
        return pair[1] or infer_categories(pair[0], pair[0].name in categorical, inferred_na_values)

    columns = _drop_margin_columns(source, map_threaded(parse_remaining, pairs, thread_count))
    column_diagnostics = ColumnDiagnostics()
    column_diagnostics.add_columns(raw_columns)
    settings = ParseSettings(
        resolver.get_file_format(ColumnType.NUMBER),
        resolver.get_file_format(ColumnType.DATE),
        source.encoding,
        na_values,
        inferred_na_values,
        tuple(column.name for column in columns if column.is_all_missing),
        () if source.header else tuple(source.column_names),
    )
    diagnostics = source.diagnostics + column_diagnostics.to_list()
    return Table(columns, source=source.name, diagnostics=diagnostics, parse_settings=settings.to_json())


def _drop_margin_columns(source: TableSource, columns: list[Column]) -> list[Column]:
    """Drop unnamed columns that are mostly missing: a spreadsheet's margin must not become the default target."""
    names, min_missing_fraction = source.column_names, 0.5 if source.header else 1.0
    unnamed = {name for index, name in enumerate(names) if not (source.header and source.header[index].strip())}
    margins = {
        each.name for each in columns if each.name in unnamed and each.missing_mask.mean() >= min_missing_fraction
    }
    if margins:
        numbers = format_list(number for number, name in enumerate(names, 1) if name in margins)
        message = f"Left out column {numbers}, with no name and few or no cells."
        source.diagnostics.append(Diagnostic("dropped_margin_columns", message))
    if len(margins) == len(columns):
        raise InputError(f"No column of {source.name} is left to read.")
    return [column for column in columns if column.name not in margins]
