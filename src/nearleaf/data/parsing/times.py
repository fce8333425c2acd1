"""Parse times of day (16:30, 4:30 PM) and durations (36:15:00, 2 days 03:00:00, 1h 30m, PT90M) as seconds."""

import re

from nearleaf.data.parsing.dates import parse_clock
from nearleaf.data.parsing.numbers import FULL_WIDTH_TO_ASCII, NO_CANDIDATES, ParseCandidates
from nearleaf.data.temporal import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND, SECONDS_PER_DAY

MAX_TEXT_LENGTH = 64
MAX_DURATION_SECONDS = 2**62 / MICROSECONDS_PER_SECOND  # within timedelta64[us]

_WHOLE_HOUR = re.compile(r"^(\d\d?)(?= ?[ap]m$)", re.A)
_FRENCH_TIME = re.compile(r"^(\d\d?)h(\d\d)$", re.A)
# Months and years have no fixed length, so they are not units.
_UNIT_NAMES = {
    7 * SECONDS_PER_DAY: "w wk wks week weeks 周",
    SECONDS_PER_DAY: "d day days 天",
    3600: "h hr hrs hour hours 小时",
    60: "m min mins minute minutes 分 分钟",
    1: "s sec secs second seconds 秒",
    1e-3: "ms millisecond milliseconds",
    1e-6: "us µs μs microsecond microseconds",
}
UNIT_SECONDS = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names.split()}
_AMOUNT = r"\d{1,15}(?:\.\d+)?"
_COMPONENT = re.compile(rf"({_AMOUNT}) ?({'|'.join(sorted(UNIT_SECONDS, key=len, reverse=True))}),? ?", re.A)
_CLOCK = r"(?P<clock_sign>\+)?(?P<clock>\d{1,9}(?::[0-5]\d){1,2}(?:\.\d+)?)"
_DURATION = re.compile(rf"(?P<sign>-)?(?P<components>(?:{_COMPONENT.pattern})*)(?:{_CLOCK})?", re.A)
_ISO_DURATION = re.compile(rf"(-?)p((?:{_AMOUNT}[wd])*)(?:t((?:{_AMOUNT}[hms])+))?", re.A)
_ONE_LETTER_UNIT = re.compile(rf"-?{_AMOUNT} ?[wdms]", re.A | re.I)


def parse_time(text: str) -> ParseCandidates:
    """Return the seconds since midnight of a normalized string, twice. A time with a zone is converted to UTC."""
    if len(text) > MAX_TEXT_LENGTH:
        return NO_CANDIDATES
    text = (text if text.isascii() else text.translate(FULL_WIDTH_TO_ASCII)).lower().replace(".m.", "m")
    if ":" not in text:
        text = _FRENCH_TIME.sub(r"\1:\2", _WHOLE_HOUR.sub(r"\1:00", text))
    if (microseconds := parse_clock(text)) is None:
        return NO_CANDIDATES
    seconds = microseconds % MICROSECONDS_PER_DAY / MICROSECONDS_PER_SECOND
    return seconds, seconds


def parse_duration(text: str, starts_with_minutes: bool = False) -> ParseCandidates:
    """Return the seconds of a normalized string, twice. 12:30 is hours and minutes, unless `starts_with_minutes`."""
    text = text.lower()
    if iso := _ISO_DURATION.fullmatch(text):
        text = "".join(filter(None, iso.groups()))
    if len(text) > MAX_TEXT_LENGTH or not text.strip("-") or not (parts := _DURATION.fullmatch(text)):
        return NO_CANDIDATES
    components = _COMPONENT.findall(parts["components"])
    seconds, clock_seconds = sum(float(amount) * UNIT_SECONDS[unit] for amount, unit in components), 0.0
    if clock := parts["clock"]:
        fields = clock.split(":")
        has_hours = len(fields) == 3 or not (starts_with_minutes or "." in clock)
        units = (3600, 60, 1) if has_hours else (60, 1)
        clock_seconds = sum(float(field) * unit for field, unit in zip(fields, units, strict=False))
    # Python and pandas write -1 hour as "-1 day, 23:00:00": the sign applies only to the days.
    total = (-seconds + (clock_seconds if components else -clock_seconds)) if parts["sign"] else seconds + clock_seconds
    if abs(total) > MAX_DURATION_SECONDS:
        return NO_CANDIDATES
    total = round(total * MICROSECONDS_PER_SECOND) / MICROSECONDS_PER_SECOND
    return total, total


def has_ambiguous_unit(text: str) -> bool:
    """Return True for strings such as 5m, 3D and 1990s, which need not be durations."""
    return bool(_ONE_LETTER_UNIT.fullmatch(text))
