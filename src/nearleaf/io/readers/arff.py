"""Reader for ARFF, Weka's format: attribute declarations, then dense (`a,1`) or sparse (`{0 a, 1 1}`) rows."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from nearleaf.data.table import ColumnType
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_count
from nearleaf.io.limits import check_column_count, check_decompressed_size
from nearleaf.io.options import ReadOptions, SchemaHints
from nearleaf.io.readers.date_patterns import make_date_decoder
from nearleaf.io.readers.delimited import iterate_lines
from nearleaf.io.source import TableSource, make_column_names, make_string_batches

BYTES_PER_VALUE = 16  # while reading: a short string with its offset, and a float64

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s++({_QUOTED}|[^\s{{]++)\s*+((\{{|numeric|real|integer|string|date).*)")
_TOKEN = re.compile(rf"""({_QUOTED}|[^\s,'"%{{}}][^\s,%{{}}]*+|[{{}},])|%.*|(\S)""")
_SPECIAL_CHARACTER = re.compile(r"""[\s'"%{}]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_SPARSE_HINT = "Its sparse rows would be read as dense. In Python, pass them to k-NN as a SciPy sparse matrix."
# The type of a string attribute is inferred from its values, and so is that of a date, once it is in ISO format.
_COLUMN_TYPES = {"{": ColumnType.CATEGORY} | dict.fromkeys(("numeric", "real", "integer"), ColumnType.NUMBER)


def open_arff(path: Path, source_name: str, options: ReadOptions, hints: SchemaHints) -> TableSource:
    header: list[str] = []
    defaults: list[str] = []  # the values that a sparse row omits
    column_types: list[ColumnType | None] = []
    decoders: dict[int, Callable[[str], str]] = {}
    for number, line in _iterate_statements(path, source_name):
        if line.lower().startswith("@data"):
            data_line = number
            break
        if line.lower().startswith("@relation"):
            continue
        location = f"{source_name}, line {number:,}"
        if not (attribute := _ATTRIBUTE.match(line)):
            raise InputError(f"{location}: expected @attribute with a numeric, nominal, string or date type, or @data.")
        header.append(_parse_token(attribute[1]))
        column_types.append(_COLUMN_TYPES.get(attribute[3].lower()))
        defaults.append(_parse_token([*_split_tokens(attribute[2], location), "?"][1]) if attribute[3] == "{" else "0")
        if attribute[3].lower() == "date" and hints.parser_version > 1:
            for pattern in _split_tokens(attribute[2], location)[1:2]:
                try:
                    decoders[len(header) - 1] = make_date_decoder(_parse_token(pattern), options.max_year)
                except ValueError as error:
                    raise InputError(f"{location}: {error}.") from None
        check_column_count(source_name, len(header))
    else:
        raise InputError(f"{source_name} has no @data line. It may be truncated.")
    if not header:
        raise InputError(f"{source_name} has no @attribute lines.")

    def iterate_data_lines() -> Iterator[tuple[int, str]]:
        return ((number, line) for number, line in _iterate_statements(path, source_name) if number > data_line)

    def iterate_rows() -> Iterator[list[str]]:
        return (_parse_row(line, defaults, f"{source_name}, line {number:,}") for number, line in iterate_data_lines())

    sparse_row_count = sum(line.startswith("{") for _, line in iterate_data_lines())
    dense_bytes = sparse_row_count * len(header) * BYTES_PER_VALUE
    check_decompressed_size(source_name, dense_bytes, path.stat().st_size, _SPARSE_HINT)
    diagnostics: list[Diagnostic] = []
    names = make_column_names(source_name, header, diagnostics)
    return TableSource(
        source_name,
        header,
        names,
        lambda _: make_string_batches(iterate_rows(), len(names)),
        lambda row_index: f"line {next(islice(iterate_data_lines(), row_index, None))[0]:,}",
        diagnostics=diagnostics,
        declared_types={name: declared for name, declared in zip(names, column_types, strict=True) if declared},
        decoders={names[j]: decoder for j, decoder in decoders.items()},
        separator=",",
    )


def _iterate_statements(path: Path, source_name: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iterate_lines(path, source_name), 1):
        if (line := line.removeprefix("\ufeff").strip()) and not line.startswith("%"):
            yield number, line


def _split_tokens(line: str, location: str) -> list[str]:
    matches = _TOKEN.findall(line)
    if any(stray_quote for _, stray_quote in matches):
        raise InputError(f"{location}: a quote is not closed.")
    return [token for token, _ in matches if token]


def _parse_token(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _parse_row(line: str, defaults: list[str], location: str) -> list[str]:
    # To Weka a comma is whitespace, so a row may have too many. An empty field is missing if the count is right.
    if line.count(",") == len(defaults) - 1 and not _SPECIAL_CHARACTER.search(line):
        values = ["" if value == "?" else value for value in line.split(",")]
    else:
        tokens = [token for token in _split_tokens(line, location) if token != ","]
        if "{" in tokens[1:]:
            raise InputError(f"{location}: the row has a weight, which a table cannot hold. Remove the weights.")
        values = ["" if token == "?" else _parse_token(token) for token in tokens]
        if tokens[:1] == ["{"]:
            return _expand_sparse_row(values, defaults, location)
    if len(values) != len(defaults):
        attributes = format_count(len(defaults), "attribute")
        raise InputError(f"{location} has {format_count(len(values), 'value')}, but there are {attributes}.")
    return values


def _expand_sparse_row(tokens: list[str], defaults: list[str], location: str) -> list[str]:
    values, indices = list(defaults), tokens[1:-1:2]
    is_in_range = all(index.isdecimal() and len(index) < 9 and int(index) < len(defaults) for index in indices)
    if tokens[-1] != "}" or len(tokens) % 2 or not is_in_range:
        raise InputError(f"{location}: expected {{index value, …}}, with indices from 0 to {len(defaults) - 1:,}.")
    for index, value in zip(indices, tokens[2::2], strict=True):
        values[int(index)] = value
    return values
