"""Reader for CSV and other delimited text, in UTF-8.

Arrow parses a regular file. At the first irregular row Python's csv module takes over. It is several times slower but
tracks line numbers, so it can skip a comment or a trailing separator and report the line of any other error.
"""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import TextIOWrapper
from itertools import islice, tee
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from nearleaf.data.parsing.strings import normalize_whitespace
from nearleaf.data.table import make_casefold_key
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_count
from nearleaf.io import arrow, limits
from nearleaf.io.header_detection import SAMPLE_ROWS, detect_layout, is_horizontal_rule
from nearleaf.io.options import ReadOptions, SchemaHints
from nearleaf.io.readers.dialect import Dialect, detect_dialect
from nearleaf.io.row_filters import filter_rows, is_annotation
from nearleaf.io.source import Batch, TableSource, compute_batch_size, make_string_batches

SAMPLE_CHARACTERS = 1 << 18
MIN_SAMPLE_LINES, MAX_SAMPLE_LINES = 5, 100_000
BULK_BLOCK_BYTES, STREAM_BLOCK_BYTES = 1 << 21, 1 << 17  # Arrow reads a stream dozens of blocks ahead
MAX_BLOCK_BYTES = 1 << 25

_SEPARATOR_DIRECTIVE = re.compile(r'"?sep=([^"\r\n\0])"?\s*')  # Excel's declaration of the separator
_SQL_ROW_COUNT = re.compile(r"\(\d+ rows?(?: affected)?\)|\d+ rows? (?:in set|selected).*")  # an SQL shell's footer


def iterate_lines(path: Path, source_name: str, offset: int = 0, first_line: int = 1) -> Iterator[str]:
    with path.open("rb") as raw, TextIOWrapper(raw, "utf-8", newline="") as file:
        raw.seek(offset)
        for number, line in enumerate(iter(lambda: file.readline(limits.MAX_LINE_CHARACTERS), ""), first_line):
            if (length := len(line)) == limits.MAX_LINE_CHARACTERS:
                raise InputError(f"{source_name}, line {number:,} is longer than the limit of {length:,} characters.")
            yield line


def open_delimited(path: Path, source_name: str, options: ReadOptions, hints: SchemaHints) -> TableSource:
    with path.open("rb") as file:
        offset = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
    lines, skipped_count, separator = iterate_lines(path, source_name, offset), 0, options.separator
    for line in islice(lines, options.skip or 0):
        offset, skipped_count = offset + len(line.encode()), skipped_count + 1
    sample = _read_sample(lines)
    if sample and (directive := _SEPARATOR_DIRECTIVE.fullmatch(sample[0])):
        separator, sample[0] = separator or directive[1], " " * len(sample[0].encode())
    if sample and hints.casefold_names == {make_casefold_key(normalize_whitespace(sample[0]))}:
        separator = separator or "\x1f"  # one column, whatever its values contain
    dialect = detect_dialect(sample, separator, allow_single_quotes=hints.parser_version > 1)

    reader, rows, line_offsets = dialect.make_reader(sample), [], [0]
    try:
        for row in reader:
            limits.check_column_count(source_name, len(row))
            rows.append(row)
            line_offsets.append(reader.line_num)
    except csv.Error:
        raise limits.make_long_field_error(f"{source_name}, line {skipped_count + line_offsets[-1] + 1:,}") from None
    layout = detect_layout(source_name, rows, options, hints)
    start, width = line_offsets[layout.first_data_row], len(layout.column_names)
    offset += len("".join(sample[:start]).encode())
    line_bytes = max(1, len("".join(sample[start:])) // max(1, len(sample) - start))
    body = _Body(path, source_name, dialect, offset, skipped_count + start + 1, width, line_bytes, layout.diagnostics)
    use_arrow = width > 1 and dialect.is_arrow_compatible(sample[start:])  # Arrow skips a lone column's empty values
    source: TableSource = TableSource(
        source_name,
        layout.header,
        layout.column_names,
        lambda read_all: filter_rows(source, body.iterate_batches(read_all, use_arrow), hints.keep_empty_rows),
        lambda row_index: f"line {next(islice(body.iterate_rows([]), row_index, None))[0]:,}",
        [row for row in rows[layout.first_data_row :] if len(row) == width],
        layout.diagnostics,
        separator=dialect.separator,
        estimated_row_count=path.stat().st_size // line_bytes,
    )
    return layout.apply_declarations(source)


def _read_sample(lines: Iterator[str]) -> list[str]:
    sample, length, row_count = [], 0, 0
    for line in islice(lines, MAX_SAMPLE_LINES):
        sample.append(line)
        length, row_count = length + len(line), row_count if line.isspace() else row_count + 1
        if row_count >= SAMPLE_ROWS or length > SAMPLE_CHARACTERS * (1 if row_count >= MIN_SAMPLE_LINES else 64):
            break
    return sample


@dataclass
class _Body:
    """The lines below the header."""

    path: Path
    source_name: str
    dialect: Dialect
    offset: int  # in bytes
    first_line: int
    column_count: int
    line_bytes: int  # the mean over the sample
    diagnostics: list[Diagnostic]

    def iterate_batches(self, read_all: bool, use_arrow: bool) -> Iterator[Batch]:
        row_count = 0
        # A failed bulk read is retried as a stream, so that Arrow still parses the rows above the irregular one.
        for is_bulk in ((True, False) if read_all else (False,)) if use_arrow else ():
            with suppress(pa.ArrowInvalid):
                for table in self._read_with_arrow(is_bulk):
                    if self._has_quotes and any(map(self._may_be_misparsed, table.columns)):
                        break
                    yield Batch(table.columns, np.arange(row_count, row_count + len(table)))
                    row_count += len(table)
                else:
                    return
        comment_lines: list[int] = []
        rows = (row for _, row in islice(self.iterate_rows(comment_lines), row_count, None))
        yield from make_string_batches(rows, self.column_count, row_count)
        if comment_lines:
            summary = f"{format_count(len(comment_lines), 'line')} of comment, from line {comment_lines[0]:,}"
            self.diagnostics.append(Diagnostic("comment_lines", f"Left out {summary}."))

    def iterate_rows(self, comment_lines: list[int]) -> Iterator[tuple[int, list[str]]]:
        """Yield (line number, fields) for each row, and append the other non-blank lines to `comment_lines`."""
        lines, consumed_lines = tee(iterate_lines(self.path, self.source_name, self.offset, self.first_line))
        reader, width = self.dialect.make_reader(lines), self.column_count
        line, footnote_error, is_below_rule = self.first_line, None, False
        blank_lines: list[int] = []  # since the last row
        try:
            for row in reader:
                next_line = self.first_line + reader.line_num
                if len(row_lines := list(islice(consumed_lines, next_line - line))) > 1:
                    self._check_quotes(row_lines, line)
                if len(row) == width or (len(row) > width and not "".join(row[width:]).strip()):
                    if footnote_error:
                        raise footnote_error
                    if blank_lines and width == 1:
                        yield from ((blank_line, [""]) for blank_line in blank_lines)
                    yield line, row[:width]
                    blank_lines, is_below_rule = [], False
                elif not "".join(row).strip():
                    blank_lines.append(line)
                elif row[0].startswith(("#", "```") if len(row) == 1 else ("# ", "##")):
                    comment_lines.append(line)
                elif is_horizontal_rule(row):
                    is_below_rule = True
                elif (is_below_rule and len(row) < width) or _is_footnote(row, is_after_blank=bool(blank_lines)):
                    footnote_error = footnote_error or self._make_ragged_row_error(line, row)  # raised if rows follow
                    comment_lines.append(line)
                else:
                    raise footnote_error or self._make_ragged_row_error(line, row)
                line = next_line
        except csv.Error:
            raise limits.make_long_field_error(f"{self.source_name}, line {line:,}") from None

    @cached_property
    def _has_quotes(self) -> bool:
        """Without quotes every newline ends a row, so Arrow can split the file between threads without scanning it."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return any(
                self.dialect.quote.encode() in block for block in iter(lambda: file.read(STREAM_BLOCK_BYTES), b"")
            )

    def _read_with_arrow(self, is_bulk: bool) -> Iterator[pa.Table]:
        names = [str(j) for j in range(self.column_count)]
        # Each column of each block has a fixed cost, so long lines need large blocks.
        min_bytes, min_lines = (BULK_BLOCK_BYTES, 8192) if is_bulk else (STREAM_BLOCK_BYTES, 128)
        block_size = min(max(min_bytes, min_lines * self.line_bytes), MAX_BLOCK_BYTES)
        options = (
            arrow_csv.ReadOptions(column_names=names, block_size=block_size),
            arrow_csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=self.dialect.quote,
                escape_char=self.dialect.escape or False,
                newlines_in_values=self._has_quotes,
            ),
            # decoding.py has validated the UTF-8.
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        # Arrow closes the file, once its own threads have stopped reading ahead.
        file = (pa.memory_map if is_bulk else pa.OSFile)(bytes(self.path))
        file.seek(self.offset)
        if is_bulk:
            yield arrow_csv.read_csv(file, *options)
            return
        blocks, row_count = [], 0
        for block in arrow_csv.open_csv(file, *options):
            blocks.append(block)
            if (row_count := row_count + len(block)) >= compute_batch_size(self.column_count):
                yield pa.Table.from_batches(blocks).combine_chunks()
                blocks, row_count = [], 0
        if row_count:
            yield pa.Table.from_batches(blocks).combine_chunks()

    def _may_be_misparsed(self, column: arrow.Array) -> bool:
        """Arrow extends an unclosed quote through the rows below it, and drops the LF of a CRLF that spans blocks."""
        lengths = (np.diff(arrow.get_string_buffers(chunk)[1]).max() for chunk in arrow.get_chunks(column))
        if max(lengths, default=0) > limits.MAX_FIELD_CHARACTERS:
            return True
        if not arrow.contains_any(column, "\r\n"):
            return False
        multiline = column.filter(pc.match_substring_regex(column, "[\r\n]"))
        if pc.any(pc.match_substring_regex(multiline, r"\r([^\n]|$)")).as_py():
            return True
        return bool(pc.max(pc.count_substring(multiline, self.dialect.separator)).as_py() >= self.column_count - 1)

    def _check_quotes(self, row_lines: list[str], line: int) -> None:
        try:
            list(self.dialect.make_reader(row_lines, strict=True))
        except csv.Error:
            problem = f"a field opens with a quote ({self.dialect.quote}) that is not closed"
            raise InputError(f"{self.source_name}, line {line:,}: {problem}. Close or remove it.") from None

    def _make_ragged_row_error(self, line: int, row: list[str]) -> InputError:
        hint = "Quote a field that contains the separator" if len(row) > self.column_count else "Complete or remove it"
        return InputError(
            f"{self.source_name}, line {line:,} has {format_count(len(row), 'field')}, but the table has "
            f"{format_count(self.column_count, 'column')}. {hint}, or check `separator=` and `skip=`."
        )


def _is_footnote(row: list[str], is_after_blank: bool) -> bool:
    text = " ".join(row).strip()
    is_sentence = len(row) == 1 and (" " in text or "：" in text)
    return (is_sentence and (is_after_blank or is_annotation(text))) or bool(_SQL_ROW_COUNT.fullmatch(text))
