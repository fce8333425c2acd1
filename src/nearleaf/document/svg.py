"""SVG primitives for diagrams and charts.

Elements carry presentation attributes and use no stylesheet or ids, so an image can be pasted into a page, a notebook
or a slide.
"""

from collections.abc import Iterable
from colorsys import hls_to_rgb
from functools import cache
from html import escape
from unicodedata import category

from nearleaf.document import escape_unprintable

FONT_FAMILY = "Helvetica, Arial, 'Liberation Sans', 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif"
FONT_SIZE = 13
TEXT_COLOR = "#1d2529"
MUTED_OPACITY = 0.68  # opacity works on both light and dark backgrounds

# The first few colors are distinguishable under the common types of color blindness.
PALETTE = ("#2f7fc1", "#e8872b", "#2a9d78", "#c4548f", "#d9b613", "#7b61c9", "#58b9dd", "#9a6239", "#d1443f", "#7f8f2b")
GOLDEN_ANGLE_FRACTION = 0.382

# Advance widths in ems, from the widest of DejaVu Sans, Liberation Sans, Noto Sans, Open Sans, Roboto and WenQuanYi.
BOLD_WIDTH_FACTOR = 1.15
EXCEPTIONAL_WIDTHS = {" ijlftrI.,:;!'()[]-": 0.42, "mwMW@%&#+<=>^~×æœжфшщюыљњÆМФЫ": 1.0, "ŒЖШЩЮЉЊ": 1.16}
WIDTHS_BY_RANGE_END = {  # (uppercase, other) for the code points below each key
    0x80: (0.79, 0.64),  # ASCII
    0x530: (0.85, 0.73),  # Latin, Greek, Cyrillic
    0xB80: (1.0, 1.0),  # Armenian, Hebrew, Arabic, North Indic scripts
    0xE00: (1.6, 1.6),  # South Indic scripts
    0x2600: (1.0, 1.0),  # Southeast Asian scripts, punctuation, mathematical symbols
    0x2C00: (1.3, 1.3),  # symbols that are drawn as emoji
    0x10000: (1.02, 1.02),  # Chinese, Japanese, Korean
    0x110000: (1.3, 1.3),  # emoji
}


def get_class_color(code: int) -> str:
    if code < len(PALETTE):
        return PALETTE[code]
    channels = hls_to_rgb(code * GOLDEN_ANGLE_FRACTION % 1, 0.42 + 0.08 * (code % 3), 0.5)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def escape_text(text: str) -> str:
    return escape(escape_unprintable(text))


def render_element(tag: str, content: str = "", /, **attributes: object) -> str:
    """Return an element. `content` and `attributes` are markup: pass user text through `escape_text`."""
    formatted_attributes = "".join(
        f' {name.replace("_", "-")}="{round(value, 2) if isinstance(value, float) else value}"'
        for name, value in attributes.items()
    )
    return f"<{tag}{formatted_attributes}>{content}</{tag}>" if content else f"<{tag}{formatted_attributes}/>"


def render_label(text: str, x: float, y: float, **attributes: object) -> str:
    """Return a text element with its baseline at `y`."""
    return render_element("text", escape_text(text), x=x, y=y, **attributes)


def render_svg(width: float, height: float, elements: Iterable[str], description: str, **attributes: object) -> str:
    width, height = round(width), round(height)
    return render_element(
        "svg",
        "\n".join(["", *elements, ""]),
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        role="img",
        aria_label=escape_text(description),
        font_family=FONT_FAMILY,
        font_size=FONT_SIZE,
        fill="currentColor",
        **{"xml:space": "preserve"},
        **attributes,
    )


def estimate_text_width(text: str, size: float = FONT_SIZE, bold: bool = False) -> float:
    """Return the width of `text` in pixels in the widest common sans-serif font, since the viewer selects the font."""
    return size * (BOLD_WIDTH_FACTOR if bold else 1) * sum(map(_estimate_character_width, escape_unprintable(text)))


@cache
def _estimate_character_width(character: str) -> float:
    """Return the advance width in ems at regular weight."""
    # The marks of other scripts count in full: a font that lacks the script draws each as a box.
    if category(character) == "Cf" or "\u0300" <= character <= "\u036f" or "\ufe00" <= character <= "\ufe0f":
        return 0
    for characters, width in EXCEPTIONAL_WIDTHS.items():
        if character in characters:
            return width
    upper, other = next(widths for end, widths in WIDTHS_BY_RANGE_END.items() if ord(character) < end)
    return upper if character.isupper() else other


def render_legend(names: dict[int, str], x: float, y: float, width: float) -> tuple[list[str], float]:
    """Return the elements of a legend, wrapped to `width`, and its last baseline. `names` is keyed by class code."""
    elements, left = [], x
    for code, name in names.items():
        entry_width = 16 + estimate_text_width(name)
        if x > left and x + entry_width > left + width:
            x, y = left, y + 20
        elements += [
            render_element("circle", cx=x + 5, cy=y - 4.5, r=5, fill=get_class_color(code)),
            render_label(name, x + 16, y),
        ]
        x += entry_width + 14
    return elements, y
