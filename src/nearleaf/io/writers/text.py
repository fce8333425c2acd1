"""Writers for CSV and JSON."""

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearleaf.data.vectors import is_arrow_vector_type
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import format_count
from nearleaf.io import arrow
from nearleaf.runtime.threads import count_usable_cores, map_threaded

MIN_ROWS_FOR_THREADS = 10_001

# A spreadsheet evaluates a cell that starts with one of these characters, unless it is the character alone or a number.
_FORMULA = r"^\s*(=|[+\-@]\s*\S)"
_NUMBER = r"^\s*([+-] ?[$€£¥]?[\d.,' \x{a0}\x{202f}]+([eE][+-]?\d+)? ?[%$€£¥]?|-+)\s*$"
_CAN_START_FORMULA = np.isin(np.arange(256), list(b"=+-@ \t\r\n"))
_NUMBER_BYTES = b"0123456789.-"


def write_csv(file: BinaryIO, names: Sequence[str], batches: arrow.Batches, separator: str) -> list[Diagnostic]:
    """Write CSV with minimal quoting. Arrow's writer quotes every string, which would alter every input field."""
    delimiter, newline, empty = arrow.from_strings([separator, "\n", ""])

    def format_column(column: arrow.Array) -> tuple[arrow.Array, int]:
        formula_count, fields = 0, arrow.concatenate_chunks(arrow.to_strings(column))
        if not (pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)):
            fields, formula_count = _escape_formulas(fields)
            if arrow.contains_any(fields, f'{separator}"\r\n'):
                encoded = pc.dictionary_encode(fields)  # hashing is many times faster than the regular expression
                quoted = pc.replace_substring(encoded.dictionary, '"', '""')
                quoted = pc.replace_substring_regex(quoted, f'(?s)^.*[{separator}"\r\n].*$', r'"\0"')
                fields = quoted.take(encoded.indices)
        return fields, formula_count

    def write_batch(columns: Sequence[arrow.Array]) -> int:
        thread_count = count_usable_cores() if len(columns[0]) >= MIN_ROWS_FOR_THREADS else 1
        (*leading, last), formula_counts = zip(*map_threaded(format_column, columns, thread_count), strict=True)
        last = pc.binary_join_element_wise(last, newline, empty, null_handling="replace")
        lines = pc.binary_join_element_wise(*leading, last, delimiter, null_handling="replace")
        file.write(arrow.get_string_buffers(lines)[0].data)
        return sum(formula_counts)

    formula_count = write_batch([arrow.from_strings([name]) for name in names]) + sum(map(write_batch, batches))
    message = (
        f"Put an apostrophe before {format_count(formula_count, 'cell')} that a spreadsheet would run as a formula."
    )
    return [Diagnostic("escaped_formulas", message)] if formula_count else []


def _escape_formulas(fields: arrow.Array) -> tuple[arrow.Array, int]:
    """Return `fields` with an apostrophe before each formula, and the number of formulas."""
    data, offsets = arrow.get_string_buffers(fields)
    if not len(data):
        return fields, 0
    is_candidate = _CAN_START_FORMULA[data.take(offsets[:-1], mode="clip")] & (offsets[1:] > offsets[:-1])
    if not is_candidate.any():
        return fields, 0
    if np.count_nonzero(data == ord("-")) == is_candidate.sum() and not data.tobytes().translate(None, _NUMBER_BYTES):
        return fields, 0  # only negative numbers
    is_formula = pc.and_not(pc.match_substring_regex(fields, _FORMULA), pc.match_substring_regex(fields, _NUMBER))
    return pc.if_else(is_formula, pc.binary_replace_slice(fields, 0, 0, "'"), fields), pc.sum(is_formula).as_py() or 0


def write_json(file: BinaryIO, names: Sequence[str], batches: arrow.Batches) -> None:
    """Write a JSON array with one object per row, each on its own line."""
    encode, prefix = json.JSONEncoder(ensure_ascii=False).encode, "[\n"
    for columns in batches:
        rows = zip(*map(_to_json_values, columns), strict=True)
        if lines := ",\n".join(encode(dict(zip(names, row, strict=True))) for row in rows):
            file.write((prefix + lines).encode())
            prefix = ",\n"
    file.write(b"[]\n" if prefix == "[\n" else b"\n]\n")


def _to_json_values(column: arrow.Array) -> list[Any]:
    """Return `arrow.to_json_values`, but with a list for each vector of an embedding column."""
    if not is_arrow_vector_type(column.type):
        return arrow.to_json_values(column)
    elements, lengths = iter(arrow.to_json_values(pc.list_flatten(column))), pc.list_value_length(column).to_pylist()
    return [None if length is None else list(islice(elements, length)) for length in lengths]
