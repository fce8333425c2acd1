"""Block-level elements of a document."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from nearleaf.document.inline import Formula, Muted, Text

# Deeper outline levels are numbered instead of indented, because page width and HTML nesting depth are limited.
MAX_INDENT = 40


@dataclass(frozen=True)
class Heading:
    text: Text
    level: int = 1  # 1 to 3, all below the document's title


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Note:
    """A highlighted paragraph, such as a conclusion."""

    text: Text


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Table:
    header: Sequence[Text]  # empty for no header row
    rows: Sequence[Sequence[Text]]
    align: str = "l"  # "l" or "r" per column; the remaining columns are right-aligned
    highlighted: Collection[int] = ()  # row indices; unstyled text has no highlighting, so also mark them in a cell
    key_count: int = 1  # leading columns to repeat when a table is split to fit the terminal width

    @property
    def alignments(self) -> str:
        column_count = len(self.header or (self.rows[0] if self.rows else ()))
        return self.align[:column_count].ljust(column_count, "r")


@dataclass(frozen=True)
class Outline:
    """A tree as (depth, text) entries in preorder. Depth starts at 0 and increases by at most 1 per entry."""

    entries: Sequence[tuple[int, Text]]
    open_depth: int | None = None  # in HTML, entries at this depth or deeper start collapsed

    def iter_entries(self) -> Iterator[tuple[int, Text]]:
        """Yield the (indent, text) of each entry, with the indent limited to MAX_INDENT."""
        for depth, text in self.entries:
            yield (depth, text) if depth < MAX_INDENT else (MAX_INDENT, (Muted(f"[{depth + 1}] "), text))


@dataclass(frozen=True)
class Figure:
    """An SVG image. The HTML and Markdown renderers include it; the text and LaTeX renderers omit it."""

    svg: str  # trusted markup, with user data already escaped
    caption: Text = ""


Block: TypeAlias = Heading | Paragraph | Note | Bullets | Table | Formula | Outline | Figure
