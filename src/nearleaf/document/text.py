"""Render a document for a terminal."""

import math
import re
from collections.abc import Iterator, Sequence

from nearleaf.document.blocks import Block, Bullets, Heading, Note, Outline, Paragraph, Table
from nearleaf.document.characters import escape_unprintable, get_display_width
from nearleaf.document.inline import Bar, Formula, Muted, Strong, Text, to_plain_text

BAR_WIDTH = 12
_BOLD, _FAINT, _NORMAL = "\x1b[1m", "\x1b[2m", "\x1b[22m"
_STYLE = re.compile(r"\x1b\[\d+m")  # matches only our codes: those in user data are already escaped

# A line may break after spaces, or after a Chinese character that is not followed by closing punctuation.
_BREAK = re.compile(r"(?<= )(?=[^ ])|(?<=[\u4e00-\u9fff，。；：、])(?=[^ ，。；：、）”])")
_WIDE = re.compile("[\u2e80-\ud7af]")
_BEFORE_EQUALS = re.compile("(?<= )(?== )")
_BEFORE_TERM = re.compile("(?<= )(?=[+−] )")
_FORMULA_INDENT = " " * 6
_MIN_WIDTH = 20


def render_text(title: str, blocks: Sequence[Block], width: int | None, styled: bool) -> str:
    parts = [_render_heading(title, 0, width)] if title else []
    previous = None
    for block in blocks:
        if isinstance(block, Formula) and isinstance(previous, Formula):
            parts[-1] += _render_block(block, width)
        elif lines := _render_block(block, width):
            parts.append(lines)
        previous = block
    text = "\n".join("".join(f"{line}\n" for line in lines) for lines in parts)
    return text if styled else _STYLE.sub("", text)


def render_outline_lines(outline: Outline) -> list[str]:
    """Return the outline's lines with branch guides and without ANSI styles."""
    return [_STYLE.sub("", line) for line in _render_outline(outline)]


def _render_block(block: Block, width: int | None) -> list[str]:
    match block:
        case Heading(text, level):
            return _render_heading(text, level, width)
        case Paragraph(text) | Note(text):
            return _wrap_text(_render_inline(text), width)
        case Formula():
            return _render_formula(_render_inline(block), width)
        case Bullets(items):
            return [line for item in items for line in _wrap_text(_render_inline(item), width, "- ", "  ")]
        case Table():
            return _render_table(block, width)
        case Outline():
            return list(_render_outline(block))
    return []


def _render_inline(text: Text) -> str:
    match text:
        case tuple():
            return "".join(map(_render_inline, text))
        case Strong(inner):
            return f"{_BOLD}{_render_inline(inner)}{_NORMAL}"
        case Muted(inner):
            return f"{_FAINT}{_render_inline(inner)}{_NORMAL}"
        case Bar(fraction):
            return "█" * round(fraction * BAR_WIDTH)
    return escape_unprintable(to_plain_text(text))


def _get_width(line: str) -> int:
    return get_display_width(_STYLE.sub("", line))


def _render_heading(text: Text, level: int, width: int | None) -> list[str]:
    lines = _wrap_text(_render_inline(Strong(text)), width)
    return [*lines, "=-"[level] * max(map(_get_width, lines))] if level < 2 else lines


def _render_formula(text: str, width: int | None) -> list[str]:
    """Wrap a formula before an equals sign if possible, else between terms, else at spaces."""
    max_width, words = (width or math.inf) - len(_FORMULA_INDENT), [text]
    for breaks in (_BEFORE_EQUALS, _BEFORE_TERM, _BREAK):
        groups = (breaks.split(word) if _get_width(word.rstrip()) > max_width else [word] for word in words)
        words = [part for group in groups for part in group]
    return _fill_lines(words, width, "  ", _FORMULA_INDENT)


def _wrap_text(text: str, width: int | None, first_indent: str = "", indent: str = "") -> list[str]:
    return _fill_lines(_BREAK.split(text), width, first_indent, indent)


def _fill_lines(words: list[str], width: int | None, first_indent: str, indent: str) -> list[str]:
    if width is None:
        return [first_indent + "".join(words)]
    lines, used = [first_indent], len(first_indent)
    for index, word in enumerate(words):
        if index and used + _get_width(word.rstrip()) > max(width, _MIN_WIDTH):
            lines.append(indent)
            used = len(indent)
        lines[-1] += word
        used += _get_width(word)
    return [line.rstrip() for line in lines]


def _render_table(table: Table, width: int | None) -> list[str]:
    rows = [[_render_inline(Strong(cell) if cell else cell) for cell in table.header]] if table.header else []
    for index, row in enumerate(table.rows):
        rows.append([_render_inline(Strong(cell) if index in table.highlighted and cell else cell) for cell in row])
    widths = [max(map(_get_width, column)) for column in zip(*rows, strict=True)]
    if table.header:
        headers = zip(table.header, widths, strict=True)
        # CJK fonts often draw box-drawing characters at double width.
        stroke = "-" if any(_WIDE.search(cell) for row in rows for cell in row) else "─"
        rows.insert(1, [_render_inline(Muted(stroke * length)) if header else "" for header, length in headers])
    padded = [[*map(_pad_cell, row, widths, table.alignments)] for row in rows]
    lines = []
    for columns in _partition_columns(widths, table.key_count, width):
        lines += ["", *("".join(f"  {row[j]}" for j in columns).rstrip() for row in padded)]
    return lines[1:]


def _partition_columns(widths: list[int], key_count: int, width: int | None) -> list[list[int]]:
    """Split the column indices into groups that fit `width`, so that the terminal does not wrap rows."""

    def can_fit(columns: list[int]) -> bool:
        return width is None or sum(2 + widths[j] for j in columns) <= width

    repeated = [*range(len(widths))][:key_count]
    parts = [repeated]
    for j in range(key_count, len(widths)):
        if not can_fit([*parts[-1], j]) and parts[-1] != repeated and can_fit([*repeated, j]):
            parts.append(repeated)
        parts[-1] = [*parts[-1], j]
    return parts


def _pad_cell(cell: str, width: int, align: str) -> str:
    padding = " " * (width - _get_width(cell))
    return padding + cell if align == "r" else cell + padding


def _render_outline(outline: Outline) -> Iterator[str]:
    entries = list(outline.iter_entries())
    guides: list[str] = []  # margin prefix of each non-root ancestor
    for (indent, text), last in zip(entries, _find_last_siblings([indent for indent, _ in entries]), strict=True):
        del guides[max(indent - 1, 0) :]
        if indent:
            yield "".join(guides) + ("└─ " if last else "├─ ") + _render_inline(text)
            guides.append("   " if last else "│  ")
        else:
            yield _render_inline(text)


def _find_last_siblings(indents: list[int]) -> list[bool]:
    last = []
    stack: list[int] = []  # ascending indents that have a later sibling
    for indent in reversed(indents):
        while stack and stack[-1] > indent:
            stack.pop()
        last.append(stack[-1:] != [indent])
        if last[-1]:
            stack.append(indent)
    return last[::-1]
