"""Render a document as HTML with no script: a fragment for a notebook, or a whole page that works offline."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import pairwise
from pathlib import Path

from nearleaf.document.blocks import Block, Bullets, Figure, Heading, Note, Outline, Paragraph, Table
from nearleaf.document.characters import escape_unprintable
from nearleaf.document.inline import Bar, Exponent, Formula, Fraction, Markup, MathPart, Muted, Root, Strong, Text, Word

_PAGE = """<!DOCTYPE html>
<html lang="{lang}" class="nearleaf-page">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main class="nearleaf">
{body}
</main>
</body>
</html>
"""


def render_page(title: str, blocks: Sequence[Block], lang: str, style: str) -> str:
    body = _render_body(title, blocks)
    head_title, css = _render_inline(title or "nearleaf"), _read_stylesheet() + style
    return _PAGE.format(lang=escape(lang), title=head_title, style=css, body=body)


def render_fragment(title: str, blocks: Sequence[Block], lang: str, style: str) -> str:
    # The "ignore" classes stop a notebook's MathJax from typesetting user data between dollar signs.
    opening = f'<div class="nearleaf tex2jax_ignore mathjax_ignore" lang="{escape(lang)}">'
    return f"{opening}\n<style>\n{_read_stylesheet()}{style}</style>\n{_render_body(title, blocks)}\n</div>"


def _read_stylesheet() -> str:
    return Path(__file__).with_name("style.css").read_text("utf-8")


def _render_body(title: str, blocks: Sequence[Block]) -> str:
    return "\n".join([*([f"<h1>{_render_inline(title)}</h1>"] if title else []), *map(_render_block, blocks)])


def _render_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level + 1}>{_render_inline(text)}</h{level + 1}>"
        case Paragraph(text):
            return f"<p>{_render_inline(text)}</p>"
        case Note(text):
            return f'<p class="nl-note">{_render_inline(text)}</p>'
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{_render_inline(item)}</li>' for item in items)}</ul>"
        case Table():
            return f'<div class="nl-scroll"><table>\n{"".join(_render_table_rows(block))}</table></div>'
        case Outline():
            return f'<div class="nl-outline nl-scroll">\n{"".join(_render_outline(block))}</div>'
        case Figure(svg, caption):
            below = f"<figcaption>{_render_inline(caption)}</figcaption>" if caption else ""
            return f'<figure><div class="nl-scroll">{svg}</div>{below}</figure>'
    return f'<p class="nl-formula">{_render_inline(block)}</p>'


def _render_inline(text: Text | MathPart) -> str:
    match text:
        case str():
            return escape(escape_unprintable(text))
        case Strong(inner):
            return f"<strong>{_render_inline(inner)}</strong>"
        case Muted(inner):
            return f'<span class="nl-muted">{_render_inline(inner)}</span>'
        case Bar(fraction):
            return f'<span class="nl-bar"><span style="width:{fraction:.1%}"></span></span>'
        case Markup(html):
            return html
        case Exponent(power):
            return f"<sup>{_render_inline(power)}</sup>"
        case Word(word):
            return _render_inline(word)
        case Fraction(numerator, denominator):
            # The hidden slash is for screen readers and for copied text.
            content = f"<span>{_render_inline(numerator)}</span><i>/</i><span>{_render_inline(denominator)}</span>"
            return f'<span class="nl-fraction">{content}</span>'
        case Root(radicand):
            return f'<span class="nl-root">√<span>{_render_inline(radicand)}</span></span>'
        case Formula(parts):
            return "".join(map(_render_inline, parts))
    return "".join(map(_render_inline, text))


def _render_table_rows(table: Table) -> Iterator[str]:
    classes = [' class="nl-right"' if align == "r" else "" for align in table.alignments]

    def render_cells(tag: str, row: Sequence[Text]) -> str:
        cells = zip(classes, row, strict=True)
        return "".join(f"<{tag}{attribute}>{_render_inline(cell)}</{tag}>" for attribute, cell in cells)

    if table.header:
        yield f"<thead><tr>{render_cells('th', table.header)}</tr></thead>\n"
    for index, row in enumerate(table.rows):
        opening = '<tr class="nl-marked">' if index in table.highlighted else "<tr>"
        yield f"{opening}{render_cells('td', row)}</tr>\n"


def _render_outline(outline: Outline) -> Iterator[str]:
    for (indent, text), (next_indent, _) in pairwise([*outline.iter_entries(), (0, "")]):
        if next_indent > indent:
            is_open = outline.open_depth is None or indent < outline.open_depth
            yield f"<details{' open' if is_open else ''}><summary>{_render_inline(text)}</summary>\n"
        else:
            yield f'<div class="nl-leaf">{_render_inline(text)}</div>{"</details>" * (indent - next_indent)}\n'
