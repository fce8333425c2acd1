"""Escaping of unprintable characters and display widths, shared by all renderers."""

import re

# Control characters, line separators, bidirectional overrides, and code points invalid in UTF-8 or XML.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_unprintable(text: str) -> str:
    r"""Replace each unprintable character with its escape sequence, such as `\x1b`, to block terminal injection."""
    return text if text.isprintable() else _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def get_display_width(text: str) -> int:
    """Return the terminal column count of printable `text`: 2 per CJK character, 0 per combining mark."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
