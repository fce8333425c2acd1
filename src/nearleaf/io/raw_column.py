"""One unparsed column of a batch, its vectorized conversions, and the diagnostics that parsing records on it.

Arrow converts a column of plain numbers or ISO dates in one call. Other columns are parsed once per distinct string.
"""

import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearleaf.data.parsing.numbers import is_digit_code, is_plain_number
from nearleaf.data.parsing.strings import normalize_all_whitespace
from nearleaf.data.parsing.values import is_na_value
from nearleaf.data.table import DEFAULT_FORMAT, ColumnType, ValueFormat
from nearleaf.data.temporal import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND
from nearleaf.data.vectors import is_arrow_vector_type, make_element_names, reshape_vectors
from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError, format_list
from nearleaf.io import arrow
from nearleaf.io.limits import MAX_FIELD_CHARACTERS, check_column_count, make_long_field_error
from nearleaf.io.source import TableSource

MIN_ROWS_FOR_ARROW = 64  # a shorter column parses as fast in Python
PROBE_ROW_COUNT = 32  # a failing cast is slow, so it is tried on this many rows first

_COMMON_NA_VALUES = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "-", ".", "#N/A", "\\N", "NaT")
_ELEMENT_SEPARATOR = re.compile(" ?, ?| ")
_TYPE_TESTS = {
    ColumnType.NUMBER: (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    ColumnType.DATE: (pa.types.is_timestamp, pa.types.is_date),
    ColumnType.BOOLEAN: (pa.types.is_boolean,),
    ColumnType.TIME: (pa.types.is_time,),
    ColumnType.DURATION: (pa.types.is_duration,),
}


@dataclass
class RawColumn:
    source: TableSource
    name: str
    array: arrow.Array
    row_indices: np.ndarray
    na_values: Collection[str] = ()  # the user's missing-value markers
    value_format: ValueFormat = DEFAULT_FORMAT  # as in training, or as inferred
    diagnostics: dict[str, Diagnostic] = field(default_factory=dict)  # by code
    seen_na_values: set[str] = field(default_factory=set)  # the strings that were parsed as missing

    @cached_property
    def stored_type(self) -> ColumnType | None:
        """The column type that the Arrow type implies, or None for strings."""
        arrow_type = self.array.type
        if arrow.is_string(self.array):
            return None
        for column_type, tests in _TYPE_TESTS.items():
            if any(is_type(arrow_type) for is_type in tests):
                return column_type
        raise InputError(
            f"Column {self.name!r} of {self.source.name} holds {arrow_type}, which is not a number, date or category. "
            f"Exclude it with `ignore={self.name!r}`."
        )

    @cached_property
    def factorized(self) -> tuple[list[str], np.ndarray]:
        """The distinct strings, unmodified, and each row's index among them."""
        texts, codes = arrow.factorize(self.array if self.stored_type is None else arrow.to_strings(self.array))
        texts = [text or "" for text in texts]
        if max(map(len, texts)) > MAX_FIELD_CHARACTERS:
            raise make_long_field_error(self.format_location(codes == texts.index(max(texts, key=len))))
        return texts, codes

    @property
    def codes(self) -> np.ndarray:
        return self.factorized[1]

    @cached_property
    def texts(self) -> list[str]:
        """The distinct strings after whitespace normalization, which may make some of them equal."""
        return normalize_all_whitespace(self.factorized[0])

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.texts))

    def decode(self) -> "RawColumn":
        """Return the column after applying what the source declares about it."""
        if message := self.source.column_errors.get(self.name):
            raise InputError(message)
        if not (decode_text := self.source.decoders.get(self.name)):
            return self
        texts = list(self.texts)
        for code, text in enumerate(texts):
            try:
                texts[code] = text if is_na_value(text, self.na_values) else decode_text(text)
            except ValueError as error:
                raise self.make_error(code, f"{error}. Correct it, or name it with `missing=`.") from None
        return replace(self, array=arrow.from_strings(texts).take(arrow.from_numpy(self.codes)))

    def parse_vectors(self) -> "RawColumn":
        """Return a text column of vectors, such as [0.5, 1], [0.5 1] or {0.5,1}, as an Arrow list column."""
        vectors: list[list[float]] = []
        for code, text in enumerate(self.texts):
            body = text[1:-1].strip() if text[:1] + text[-1:] in ("[]", "{}") else None
            fields = [] if is_na_value(text, self.na_values) else _ELEMENT_SEPARATOR.split(body or "")
            if fields and (body is None or not all(is_plain_number(each) or is_na_value(each, ()) for each in fields)):
                raise self.make_error(code, "is not a vector of numbers such as [0.5, 1], as in training.")
            vectors.append([float(each) if is_plain_number(each) else np.nan for each in fields])
        lengths = np.array([*map(len, vectors)])
        offsets = arrow.from_numpy(np.append(0, np.cumsum(lengths)))
        elements = arrow.from_numpy(np.fromiter(chain.from_iterable(vectors), np.float64))
        indices = arrow.from_numpy(self.codes, lengths[self.codes] == 0)
        return replace(self, array=pa.LargeListArray.from_arrays(offsets, elements).take(indices))

    def split_vectors(self) -> list["RawColumn"] | None:
        """Return one column for each element of an embedding column, or None if it is another type of column."""
        if not is_arrow_vector_type(self.array.type):
            return None
        lengths = arrow.to_numpy(pc.list_value_length(self.array), -1)
        check_column_count(f"Column {self.name!r} of {self.source.name}", int(lengths.max()))
        elements = pc.list_flatten(self.array)
        elements = elements.cast(pa.float32()) if elements.type == pa.float16() else elements
        rows = np.arange(len(lengths))
        vectors = reshape_vectors(arrow.to_numpy(elements), lengths, lambda row: self.format_location(rows == row))
        pairs = zip(make_element_names(self.name, vectors.shape[1]), arrow.transpose_rows(vectors), strict=True)
        return [
            RawColumn(self.source, name, arrow.from_numpy(v), self.row_indices, self.na_values) for name, v in pairs
        ]

    def add_diagnostic(self, code: str, message: str, contains_data: bool = False, key: str = "") -> None:
        """Record a diagnostic. Those of several columns are combined if their `code` and `key` are equal."""
        self.diagnostics[code + key] = Diagnostic(code, message, contains_data)

    def format_location(self, mask: np.ndarray) -> str:
        """Return the file, line and column of the first row in `mask`."""
        return f"{self.source.format_location(self.row_indices[np.argmax(mask)])}, column {self.name!r}"

    def make_error(self, code: int, message: str) -> InputError:
        """Return an error about the first row that holds `texts[code]`."""
        return InputError(f"{self.format_location(self.codes == code)}: {self.texts[code][:60]!r} {message}")

    def get_stored_values(self) -> np.ndarray:
        """Return the numbers, days or seconds of a column that has a `stored_type`."""
        array = self.array
        if self.stored_type in (ColumnType.TIME, ColumnType.DURATION):
            unit = pa.time64("us") if self.stored_type is ColumnType.TIME else pa.duration("us")
            return _count_microseconds(array, unit) / MICROSECONDS_PER_SECOND
        if pa.types.is_temporal(array.type):
            return _cast_to_days(array)
        if pa.types.is_decimal(array.type):
            array = array.cast(pa.string()).cast(pa.float64())  # a direct cast may round differently from CSV parsing
        return arrow.to_numpy(array.cast(pa.uint8()) if self.stored_type is ColumnType.BOOLEAN else array)

    def validate_numbers(self, values: np.ndarray) -> np.ndarray:
        """Return `values` with NaN for numeric `na_values`. Infinity is an error: it has no distance or midpoint."""
        for text in filter(is_plain_number, self.na_values):  # such as -999
            if (is_marker := values == float(text)).any():
                values = np.where(is_marker, np.nan, values)
                self.seen_na_values.add(text)
        if values.dtype.kind == "f" and (is_infinite := np.isinf(values)).any():
            location = self.format_location(is_infinite)
            raise InputError(f"{location}: the number is infinite. Correct it, or name it with `missing=`.")
        return values

    def cast_numbers(self, decimal: str | None) -> np.ndarray | None:
        """Return the numbers, if every value is missing or a plain number with this decimal mark."""
        if decimal != ",":
            return self._cast_chunks(_cast_to_floats)
        if arrow.contains_any(self.array, "."):
            return None
        return self._cast_chunks(lambda array: _cast_to_floats(pc.replace_substring(array, ",", ".")))

    def cast_amounts(self, decimal: str) -> np.ndarray | None:
        """Return the numbers, if removing one currency symbol and the thousands separators makes them plain."""
        thousands = "." if decimal == "," else ","
        pattern = rf"^-?[$€£¥]?(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+)(?:[{decimal}]\d+)?(?: ?€)?$"

        def cast_chunk(array: arrow.Array) -> np.ndarray:
            if pc.all(pc.match_substring_regex(array, pattern)).as_py() is False:
                raise pa.ArrowInvalid("not amounts")
            digits = pc.replace_substring_regex(array, f"[$€£¥ {thousands}]", "")
            return _cast_to_floats(pc.replace_substring(digits, ",", "."))

        values = self._cast_chunks(cast_chunk)
        has_symbols = (bool(pc.any(pc.match_substring(self.array, symbol)).as_py()) for symbol in "$€£¥")
        # Mixed currencies take the per-string path, which reports them.
        return None if values is None or sum(has_symbols) > 1 else values

    def cast_dates(self) -> np.ndarray | None:
        """Return the days, if every value is missing or an ISO date, all with a time zone or all without."""
        if (days := self._cast_chunks(_cast_to_days)) is not None:
            return days
        return self._cast_chunks(lambda array: _cast_to_days(array.cast(pa.timestamp("us", "UTC"))))

    def find_digit_code(self) -> str | None:
        """Return the first string of an integer column for which `is_digit_code` is True."""
        for chunk in arrow.get_chunks(self.array):
            data, offsets = arrow.get_string_buffers(chunk)
            lengths = np.diff(offsets)
            if len(data) and (mask := (lengths > 15) | ((lengths > 1) & _has_zero_prefix(data, offsets))).any():
                candidates = pc.utf8_trim_whitespace(chunk.filter(arrow.from_numpy(mask)))
                candidates = candidates.filter(pc.match_substring_regex(candidates, r"^([+-]?0\d+|\d{16,})$"))
                if digit_code := next(filter(is_digit_code, candidates.unique().to_pylist()), None):
                    return digit_code
        return None

    def _cast_chunks(self, cast_chunk: Callable[[arrow.Array], np.ndarray]) -> np.ndarray | None:
        """Cast each chunk: unmodified until that fails once, then trimmed and with its missing values masked."""
        if len(self.array) < MIN_ROWS_FOR_ARROW:
            return None
        na_values = arrow.from_strings([*_COMMON_NA_VALUES, *self.na_values])
        values, offset, seen_na_values, is_clean = np.empty(len(self.array)), 0, set[str](), not self.na_values
        try:
            cast_chunk(_mask_na_values(self.array.slice(0, PROBE_ROW_COUNT), na_values)[0])
            for chunk in arrow.get_chunks(self.array):
                result = None
                if is_clean and np.diff(arrow.get_string_buffers(chunk)[1]).all():
                    with suppress(pa.ArrowInvalid):
                        result = cast_chunk(chunk)
                if result is None or np.isnan(result).any():
                    chunk, chunk_na_values = _mask_na_values(chunk, na_values)
                    result, seen_na_values, is_clean = cast_chunk(chunk), seen_na_values | chunk_na_values, False
                values[offset : (offset := offset + len(result))] = result
        except pa.ArrowInvalid:
            return None
        if not is_clean and np.isnan(values).all():
            return None  # markers such as None and NA may then be categories
        self.seen_na_values |= seen_na_values
        return values


def _has_zero_prefix(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a mask that includes every string that starts with a zero, possibly after a sign or spaces."""
    first = data.take(offsets[:-1], mode="clip")
    return (first == ord("0")) | ((first < ord("0")) & (data.take(offsets[:-1] + 1, mode="clip") <= ord("0")))


def _mask_na_values(array: arrow.Array, na_values: arrow.Array) -> tuple[arrow.Array, set[str]]:
    """Return the trimmed strings with nulls for `na_values`, and those of `na_values` that occurred."""
    array = pc.ascii_trim_whitespace(array)
    mask = pc.is_in(array, value_set=na_values)
    return pc.if_else(mask, pa.nulls(1, pa.string())[0], array), set(array.filter(mask).unique().to_pylist())


def _cast_to_floats(array: arrow.Array) -> np.ndarray:
    return arrow.to_numpy(array.cast(pa.float64()))


def _cast_to_days(array: arrow.Array) -> np.ndarray:
    return _count_microseconds(array, pa.timestamp("us")) / MICROSECONDS_PER_DAY


def _count_microseconds(array: arrow.Array, arrow_type: pa.DataType) -> np.ndarray:
    return arrow.to_numpy(array.cast(arrow_type, safe=False).cast(pa.int64()))


class ColumnDiagnostics:
    """Combines the columns' diagnostics into one per condition, so that their count does not grow with the width."""

    def __init__(self) -> None:
        self._groups: dict[str, tuple[Diagnostic, dict[str, None]]] = {}  # the first diagnostic, and the column names

    def add_columns(self, columns: Iterable[RawColumn]) -> None:
        for column in columns:
            markers = sorted(column.seen_na_values - {""})
            missing = {repr(text): Diagnostic("na_value", f"read {text!r} as missing.") for text in markers}
            for key, diagnostic in (column.diagnostics | missing).items():
                self._groups.setdefault(key, (diagnostic, {}))[1][column.name] = None

    def to_list(self) -> list[Diagnostic]:
        return [replace(item, message=f"In {format_list(names, 6)}: {item}") for item, names in self._groups.values()]
