"""Detect how the lines of a text file are split into fields.

`csv.Sniffer` does not serve: it has no dialect for whitespace-aligned columns or mixed full-width separators, and
titles and table borders mislead it.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _csv import Reader

SEPARATORS = "\t;|,；，"  # in order of preference for a tie: the rarer inside a field comes first

_ASCII_SEPARATORS = {"，": ",", "；": ";"}
_QUOTED = re.compile(r'"[^"]*"')
_ALIGNMENT_WHITESPACE = re.compile(r"\s{2,}|\t")
_OTHER_SPACES = re.compile(r"[\t\u3000\u00a0]")
_COMMA_OUTSIDE_NUMBER = re.compile(r"(?<!\d),|,(?!\d)")


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space represents any run of whitespace
    is_aligned: bool = False  # only a tab or several spaces separate, so a field may contain single spaces
    has_padded_quotes: bool = False  # a space comes between a separator and an opening quote
    quote: str = '"'
    escape: str | None = None

    def make_reader(self, lines: Iterable[str], strict: bool = False) -> "Reader":
        """Return a `csv.reader` of `lines`. Hand-typed tables mix separators, so these are normalized first."""
        separator = self.separator
        if self.is_aligned:
            lines, separator = (_ALIGNMENT_WHITESPACE.sub("\t", line.strip()) + "\n" for line in lines), "\t"
        elif separator == " ":
            lines = (_OTHER_SPACES.sub(" ", line.strip()) + "\n" for line in lines)
        elif ascii_separator := _ASCII_SEPARATORS.get(separator):
            lines, separator = (line.replace(self.separator, ascii_separator) for line in lines), ascii_separator
        is_padded = self.has_padded_quotes or separator == " "
        return csv.reader(
            lines,
            delimiter=separator,
            skipinitialspace=is_padded,
            quotechar=self.quote,
            escapechar=self.escape,
            strict=strict,
        )

    def is_arrow_compatible(self, lines: Sequence[str]) -> bool:
        """Return True if a parser with one ASCII separator splits `lines` as `make_reader` does."""
        if self.separator == " ":
            return not self.is_aligned and all(" ".join(line.split()) == line.rstrip("\r\n") for line in lines)
        return self.separator.isascii() and not self.has_padded_quotes


def detect_dialect(lines: Sequence[str], separator: str | None, allow_single_quotes: bool = True) -> Dialect:
    """Return the dialect under which the most lines have the same number of fields."""
    text = "".join(lines)
    unquoted_text = _QUOTED.sub('"', text)

    def make_dialect(character: str) -> Dialect:
        if allow_single_quotes and "'" in text and (dialect := _detect_single_quotes(text, character)):
            return dialect
        return Dialect(character, has_padded_quotes=bool(re.search(re.escape(character) + ' +"', unquoted_text)))

    def select_best(candidates: Iterable[Dialect]) -> tuple[Dialect, int]:
        scored = ((dialect, _count_consistent_rows(dialect, lines)) for dialect in candidates)
        return max(scored, key=lambda pair: pair[1], default=(Dialect(","), 0))

    whitespace_dialects = (Dialect(" ", is_aligned=True), Dialect(" "))
    if separator is not None:
        return select_best(whitespace_dialects)[0] if separator == " " else make_dialect(separator)
    best, score = select_best(make_dialect(character) for character in SEPARATORS if character in text)
    # Tabs may only align the columns, and commas may only be decimal marks.
    if not score or best.separator == "\t" or (best.separator == "," and not _COMMA_OUTSIDE_NUMBER.search(text)):
        whitespace_dialect, whitespace_score = select_best(whitespace_dialects)
        if whitespace_score > score:
            return whitespace_dialect
    return best if score else Dialect(",")


def _detect_single_quotes(text: str, separator: str) -> Dialect | None:
    """Return Weka's dialect if single quotes enclose whole fields, and no other field starts with a quote."""
    boundary = rf"{re.escape(separator)}\r\n"
    rest, quoted_count = re.subn(rf"(?<![^{boundary}])'(?:[^'\\\r\n]|\\.|'')*+'(?![^{boundary}])", "x", text)
    if not quoted_count or re.search(rf"""(?<![^{boundary}]) *['"]""", rest):
        return None
    return Dialect(separator, quote="'", escape=None if "\\" in rest else "\\")


def _count_consistent_rows(dialect: Dialect, lines: Sequence[str]) -> int:
    """Return the number of rows with the modal field count, or 0 if `dialect` leaves many rows unsplit."""
    try:
        rows = list(dialect.make_reader(line for line in lines if not line.isspace()))
    except csv.Error:
        return 0
    widths = list(map(len, rows))
    if not (split_widths := [width for width in widths if width > 1]):
        return 0
    below_title = widths[widths.index(split_widths[0]) :]
    if 3 * len(split_widths) < 2 * len(below_title) or (len(split_widths) == 1 and len(widths) > 2):
        return 0
    width, row_count = Counter(split_widths).most_common(1)[0]
    # R writes a header that is one field short, and no empty fields.
    has_r_header = split_widths[0] == width - 1 and dialect.separator not in ",，" and all(map(all, rows))
    return row_count + 1 if has_r_header else row_count
