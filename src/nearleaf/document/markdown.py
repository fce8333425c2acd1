"""Render a document as Markdown, with GitHub's tables and LaTeX formulas between dollar signs."""

import re
from base64 import b64encode
from collections.abc import Iterable, Sequence

from nearleaf.document.blocks import Block, Bullets, Figure, Heading, Note, Outline, Paragraph, Table
from nearleaf.document.characters import escape_unprintable
from nearleaf.document.inline import Bar, Formula, Markup, Muted, Strong, Text, Word, to_plain_text
from nearleaf.document.latex import render_math
from nearleaf.document.text import BAR_WIDTH, render_outline_lines

# Inline markup characters, and those that trigger automatic links.
_MARKUP = re.compile(r"[\\`*_\[\]|~$#@]|:(?=//)|(?<=www)\.|&(?=#?\w+;)")
_BLOCK_MARKER = re.compile(r"^(?:(?=[-+=>])|\d+(?=[.)](?: |$)))")
_SAFE_IN_MATH = re.compile(r"(?:[^\W_]|[ .]|(?<!-)-)*")


def render_markdown(title: str, blocks: Sequence[Block]) -> str:
    parts = [f"# {_render_inline(title)}"] if title else []
    return "\n".join(f"{part}\n" for part in [*parts, *map(_render_block, blocks)] if part)


def _render_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * (level + 1)} {_render_inline(text)}"
        case Paragraph(text):
            return _render_line(text)
        case Note(text):
            return f"> {_render_line(text)}"
        case Bullets(items):
            return "\n".join(f"- {_render_line(item)}" for item in items)
        case Table():
            return _render_table(block) if block.alignments else ""
        case Outline():
            return _render_code_block(render_outline_lines(block))  # many viewers limit the nesting of lists
        case Figure(svg, caption):
            url = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
            return f"![{_render_inline(to_plain_text(caption))}]({url})"
    return _render_line(block)


def _render_line(text: Text) -> str:
    """Render `text` at the start of a line, where block markers must also be escaped."""
    line = _BLOCK_MARKER.sub(lambda match: match[0] + "\\", _render_inline(text))
    return "&#32;" + line[1:] if line.startswith(" ") else line


def _render_inline(text: Text) -> str:
    match text:
        case tuple():
            return "".join(map(_render_inline, text))
        case Strong(inner):
            # CommonMark may not parse asterisks next to punctuation or whitespace as emphasis.
            rendered = _render_inline(inner)
            return f"**{rendered}**" if rendered[:1].isalnum() and rendered[-1].isalnum() else rendered
        case Muted(inner) | Markup(_, inner):
            return _render_inline(inner)
        case Bar(fraction):
            return "█" * round(fraction * BAR_WIDTH)
        case Formula(parts) if all(_SAFE_IN_MATH.fullmatch(part.text) for part in parts if isinstance(part, Word)):
            # Viewers parse escapes in math differently, so a formula that needs any is rendered as plain text.
            return f"${render_math(text)}$"
    return _MARKUP.sub(r"\\\g<0>", escape_unprintable(to_plain_text(text))).replace("<", "&lt;")


def _render_code_block(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _render_table(table: Table) -> str:
    rows = [
        [*map(_render_inline, table.header)] or [""] * len(table.alignments),
        ["--:" if align == "r" else ":--" for align in table.alignments],
    ]
    for i, row in enumerate(table.rows):
        rows.append([_render_inline(Strong(cell) if i in table.highlighted else cell) for cell in row])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
