"""Convert values in a Java date pattern, as ARFF declares it, to strings that `data.parsing` reads unambiguously."""

import re
from collections.abc import Callable
from datetime import datetime

from nearleaf.data.parsing.dates import expand_year

_PATTERN_TOKEN = re.compile(r"'((?:[^']|'')*)'|(([A-Za-z])\3*)|(.)")
# By pattern letter: the strptime directive for each repeat count. The last applies to any higher count.
_DIRECTIVES = {
    **{"y": "YyY", "Y": "YyY", "M": "mmbB", "L": "mmbB", "d": "d", "D": "j", "E": "aaaA", "a": "p"},
    **{"H": "H", "h": "I", "m": "M", "s": "S", "S": "f", "Z": "z", "X": "z", "z": "z"},
}
_UTC_NAME = re.compile(r"(?:GMT|UTC)(?=[+-])|(GMT|UTC)")


def make_date_decoder(pattern: str, max_year: int | None) -> Callable[[str], str]:
    """Return a function from a value to an ISO timestamp, month or time. Both raise ValueError for invalid input."""

    def translate_token(token: re.Match[str]) -> str:
        quoted, letters, letter, other = token.groups()
        if not letters:
            return (other or quoted.replace("''", "'") or "'").replace("%", "%%")
        if letter not in _DIRECTIVES:
            raise ValueError(f"the date format {pattern!r} has the unsupported letter {letter!r}")
        return "%" + _DIRECTIVES[letter][min(len(letters), len(_DIRECTIVES[letter])) - 1]

    directives = _PATTERN_TOKEN.sub(translate_token, pattern)
    fields = re.findall("%(.)", directives)
    if len(set(fields) - {"%"}) < len(fields) - fields.count("%"):
        raise ValueError(f"the date format {pattern!r} repeats a field")
    has_year, has_month, has_day = (not set(group).isdisjoint(fields) for group in ("Yy", "mbB", "dj"))
    # As in Java, the default year is 1970.
    prefix_directive, prefix = ("", "") if has_year else ("%Y|", "1970|")

    def decode_date(text: str) -> str:
        text = _UTC_NAME.sub(lambda name: "Z" if name[1] else "", text) if "z" in fields else text
        try:
            value = datetime.strptime(prefix + text, prefix_directive + directives)
            value = value.replace(year=expand_year(f"{value.year % 100:02}", max_year)) if "y" in fields else value
        except ValueError:
            raise ValueError(f"does not match the declared date format {pattern!r}") from None
        if not (has_year or has_month or has_day):
            return value.timetz().isoformat()
        return value.isoformat()[:7] if has_year and has_month and len(fields) == 2 else value.isoformat()

    return decode_date
