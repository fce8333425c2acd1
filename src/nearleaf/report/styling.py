"""Inline HTML styling with class colors. Other renderers show only the text."""

from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path

from nearleaf.document import Markup, Text
from nearleaf.document.svg import get_class_color

MIN_STRIPE_FRACTION = 0.005


def read_stylesheet() -> str:
    return Path(__file__).with_name("report.css").read_text("utf-8")


def add_class_marker(code: int, text: Text) -> Text:
    return Markup(f'<i class="nl-dot" style="background:{get_class_color(code)}"></i>'), text


def build_class_bar(row_counts: Mapping[int, float]) -> Markup:
    """Return a stacked bar with one stripe per class code, proportional to `row_counts`."""
    total = sum(row_counts.values())
    stripes = [
        f"{get_class_color(code)} 0 {end / total:.0%}"
        for (code, count), end in zip(row_counts.items(), accumulate(row_counts.values()), strict=True)
        if count > MIN_STRIPE_FRACTION * total
    ]
    return Markup(f'<i class="nl-mix" style="background:linear-gradient(90deg,{",".join(stripes) or "#999 0 0"})"></i>')


def apply_style(style_name: str, text: Text) -> Text:
    """Return `text` in a span with the class `nl-{style_name}` of report.css."""
    return Markup(f'<span class="nl-{style_name}">'), text, Markup("</span>")


def shade_cell(text: Text, fraction: float, is_correct: bool) -> Text:
    """Return table cell content with a background whose opacity increases with `fraction`."""
    return Markup(
        f'<i class="nl-shade{"" if is_correct else " nl-bad"}" style="opacity:{0.55 * fraction**0.7:.2f}"></i>'
    ), text
