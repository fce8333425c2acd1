"""A document model of headings, tables and formulas, rendered as terminal text, Markdown, LaTeX or HTML.

Every string in a document is plain text that each renderer escapes, so user data needs no escaping by the caller.
The exceptions are `Figure.svg`, `Markup.html` and `Document.style`.
"""

from nearleaf.document.base import FORMATS, Displayable, Document
from nearleaf.document.blocks import Block, Bullets, Figure, Heading, Note, Outline, Paragraph, Table
from nearleaf.document.characters import escape_unprintable, get_display_width
from nearleaf.document.inline import (
    Bar,
    Exponent,
    Formula,
    Fraction,
    Markup,
    MathPart,
    Muted,
    Root,
    Strong,
    Text,
    Word,
    to_plain_text,
)

__all__ = [
    "FORMATS",
    "Bar",
    "Block",
    "Bullets",
    "Displayable",
    "Document",
    "Exponent",
    "Figure",
    "Formula",
    "Fraction",
    "Heading",
    "Markup",
    "MathPart",
    "Muted",
    "Note",
    "Outline",
    "Paragraph",
    "Root",
    "Strong",
    "Table",
    "Text",
    "Word",
    "escape_unprintable",
    "get_display_width",
    "to_plain_text",
]
