"""Remove the rows of a spreadsheet that are not data: empty rows, repeated headers, totals and footnotes."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow.compute as pc

from nearleaf.data.parsing.numbers import NO_CANDIDATES, parse_number
from nearleaf.data.parsing.strings import normalize_whitespace
from nearleaf.data.parsing.values import is_na_value, is_valid_value
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import format_count
from nearleaf.io import arrow
from nearleaf.io.source import Batch, TableSource

MAX_FOOTER_ROWS = 10
COMPARED_ROWS = 20  # above a possible footer, to find the columns that hold numbers or dates

_ANNOTATION = re.compile(
    r"(?i)[*†‡©]+ ?\w|(?:\w+ )?(?:source|note|remark|quelle|fuente|注|备注|数据来源|资料来源)s? ?[:：]"
)
_TOTAL_LABEL = re.compile(r"(?i)(?:(?:grand )?totals?|sum|summe|gesamt|totale|合计|总计|合計|總計|итого)[:：]?")


def is_annotation(text: str) -> bool:
    """Return True if `text` starts as a footnote does: with a mark, or with a label such as "Source:"."""
    return bool(_ANNOTATION.match(text))


def filter_rows(source: TableSource, batches: Iterable[Batch], keep_empty_rows: bool) -> Iterator[Batch]:
    """Yield the filtered `batches` with a lag of one, because only the last batch can end in a footer."""
    has_one_column = len(source.column_names) == 1  # then an empty row is a missing value
    pending, empty_count, header_count = None, 0, 0
    for batch in batches:
        is_empty = _find_empty_rows(batch) & (not has_one_column)
        is_header = _match_rows(batch, source.header) & ~is_empty if source.header and not has_one_column else False
        empty_count, header_count = empty_count + int(is_empty.sum()), header_count + int(np.sum(is_header))
        if len(batch := batch.filter(~((is_empty & (not keep_empty_rows)) | is_header))):
            if pending is not None:
                yield pending
            pending = batch
    if header_count:
        copies = format_count(header_count, "copy", "copies")
        source.diagnostics.append(Diagnostic("repeated_header", f"Left out {copies} of the header."))
    if pending is not None:
        is_empty = _find_empty_rows(pending)
        if (last_index := _find_last_data_row(source, pending.filter(~is_empty))) is not None:
            empty_count -= int(np.count_nonzero(is_empty & (pending.row_indices > last_index)))
            pending = pending.filter(pending.row_indices <= last_index)
        yield pending
    if empty_count:
        rows = format_count(empty_count, "empty row")
        message = f"Kept {rows}, with every cell missing." if keep_empty_rows else f"Left out {rows}."
        source.diagnostics.append(Diagnostic("empty_rows", message))


def _find_empty_rows(batch: Batch) -> np.ndarray:
    return _match_rows(batch, [""] * len(batch.columns))


def _match_rows(batch: Batch, fields: Iterable[str]) -> np.ndarray:
    """Return a mask of the rows that equal `fields`. The first column nearly always excludes every row."""
    mask = np.ones(len(batch), bool)
    for column, field in zip(batch.columns, fields, strict=True):
        if arrow.is_string(column):
            mask &= np.concatenate(
                [mask[:0], *(_match_strings(chunk, field.strip()) for chunk in arrow.get_chunks(column))]
            )
        else:
            mask &= arrow.to_numpy(column.is_null()) & (not field)
        if not mask.any():
            break
    return mask


def _match_strings(chunk: arrow.Array, field: str) -> np.ndarray:
    """Return a mask of the strings that equal `field` once trimmed. Their first bytes usually rule out all."""
    data, offsets = arrow.get_string_buffers(chunk)
    if len(data) and (offsets[1:] > offsets[:-1]).all():
        first_bytes = data.take(offsets[:-1])
        if first_bytes.min() > ord(" ") and not (field and (first_bytes == field.encode()[0]).any()):
            return np.zeros(len(chunk), bool)
    return arrow.to_numpy(pc.equal(pc.ascii_trim_whitespace(chunk), arrow.from_strings([field])[0]))


def _find_last_data_row(source: TableSource, batch: Batch) -> int | None:
    """Return the index of the last row above a footer, or None if there is no footer. `batch` has no empty rows."""

    def get_field(i: int, j: int) -> str:
        value = batch.columns[j][i].as_py()
        return "" if value is None else normalize_whitespace(str(value))

    def get_row(i: int) -> list[str]:
        return [get_field(i, j) for j in range(len(batch.columns))]

    if not (end := len(batch)):
        return None

    def holds_values(j: int, stop: int) -> bool:
        texts = [get_field(i, j) for i in range(max(0, stop - COMPARED_ROWS), stop)]
        present = [text for text in texts if not is_na_value(text, ())]
        return len(present) > 1 and all(map(is_valid_value, present))

    def is_footer(i: int) -> bool:
        """Text is a footer if an empty row precedes it, it is marked as one, or it is in a column of values."""
        row = get_row(i)
        if len(row) > 2 and not any(row[1:]) and batch.row_indices[i] > batch.row_indices[i - 1] + 1:
            return True
        filled = [j for j, text in enumerate(row) if not is_na_value(text, ())]
        if not any(row[1:]) and is_annotation(row[0]):
            return True
        return not any(is_valid_value(row[j]) for j in filled) and any(holds_values(j, i) for j in filled)

    for i in range(end - 1, max(0, end - MAX_FOOTER_ROWS), -1):
        row = get_row(i)
        if len(row) < 2 or row[-1] or not (" " in row[0] or is_annotation(row[0]) or row[0].endswith((":", "："))):
            break
        if is_footer(i):
            end = i
    if end < len(batch):
        position = source.format_position(batch.row_indices[end])
        source.diagnostics.append(Diagnostic("footnote", f"Left out the text below the table, from {position}."))
    last_row = get_row(end - 1)
    label, *sums = list(filter(None, last_row)) or [""]
    if _TOTAL_LABEL.fullmatch(label) and sums and NO_CANDIDATES not in map(parse_number, sums):
        labels, codes = arrow.factorize(batch.columns[last_row.index(label)].slice(0, end))
        if end > 2 and np.count_nonzero(codes == codes[-1]) == 1:
            end -= 1
            message = f"Left out {source.format_position(batch.row_indices[end])}, a row of totals: {labels[-1]!r}."
            source.diagnostics.append(Diagnostic("totals_row", message))
    return int(batch.row_indices[end - 1]) if end < len(batch) else None
