"""The grammars of `data.parsing` as SQL, for columns that a CSV import leaves as text.

Each parser reads the stripped string `v.text`, and yields NULL for a string that it does not accept. They use only
string functions that every dialect has, since SQLite has no regular expressions. A tokenizer step removes a prefix
with ltrim(), and the prefix itself is then the difference between two variables.
"""

from collections.abc import Collection
from string import ascii_lowercase
from typing import NamedTuple

from nearleaf.data.parsing.dates import MONTHS
from nearleaf.data.parsing.numbers import CURRENCY_NAMES, CURRENCY_SYMBOLS
from nearleaf.data.parsing.times import UNIT_SECONDS
from nearleaf.data.temporal import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND
from nearleaf.exports.sql.dialects.base import Dialect, Step

MAX_DURATION_COMPONENTS = 5

_DIGITS = "'0123456789'"
_DATE_WORD_CHARACTERS = f"'{ascii_lowercase} ,./-''年月日'"
_SIGNS_BY_AFFIX = {"#": "", "+#": "", "-#": "-", "#-": "-", "(#)": "-"}


class TextParser(NamedTuple):
    steps: list[Step]
    result: str


def build_number_parser(dialect: Dialect, decimal: str, thresholds: Collection[float]) -> TextParser:
    """Parse numbers with a currency, a percent sign, accounting brackets, thousands marks or a decimal comma."""
    thousands = "," if decimal == "." else "."
    point = dialect.find_substring(f"v.digits || '{decimal}'", f"'{decimal}'")
    signs = {f"'{affix}'": f"'{sign}'" for affix, sign in _SIGNS_BY_AFFIX.items()}
    ungrouped = dialect.replace_substrings("v.whole", {thousands: ""})
    is_grouped = dialect.match_glob("v.whole", f"[1-9]*{thousands}[0-9][0-9][0-9]")
    first_mark = dialect.find_substring("v.whole", f"'{thousands}'")
    exponent = "CASE WHEN v.bare LIKE '%!%%' ESCAPE '!' THEN '0e-2' ELSE '0' END"
    steps: list[Step] = [
        {"ascii": dialect.replace_substrings("v.text", {"\xa0": " ", "\u202f": " ", "−": "-", "’": "'"})},
        {"currency": "trim(v.ascii, '0123456789.,+-()% ''')"},
        {"bare": "replace(v.ascii, v.currency, '')"},
        {"digits": "trim(v.bare, '+-()% ')"},
        {
            "affix": "replace(replace(replace(v.bare, v.digits, '#'), ' ', ''), '#%', '#')",
            "whole": dialect.replace_substrings(f"substr(v.digits, 1, {point} - 1)", dict.fromkeys(" '", thousands)),
            "fraction": f"substr(v.digits, {point} + 1)",
        },
        {"literal": f"{dialect.build_switch('v.affix', signs)} || {ungrouped} || '.' || v.fraction || {exponent}"},
    ]
    is_valid = (
        f"{dialect.match_glob('v.digits', '*[0-9]')} AND {dialect.is_number_text('v.literal')} "
        f"AND ({first_mark} = 0 OR {first_mark} <= 4 AND {is_grouped})"
    )
    result = (
        f"CASE WHEN v.currency NOT IN {dialect.format_strings(('', *CURRENCY_SYMBOLS, *CURRENCY_NAMES))} THEN NULL "
        "WHEN v.currency <> '' AND trim(v.bare) = '-' THEN 0 "  # a spreadsheet's accounting format
        f"WHEN {is_valid} THEN {dialect.to_number('v.literal', thresholds)} END"
    )
    return TextParser(steps, result)


def build_time_parser(dialect: Dialect) -> TextParser:
    """Parse a time of day as seconds since midnight UTC."""
    steps = [{"clock": "replace(lower(v.text), 'h', ':')"}, *_build_clock_steps(dialect)]
    microseconds = f"(v.microseconds + {5 * MICROSECONDS_PER_DAY}) % {MICROSECONDS_PER_DAY}"
    return TextParser(steps, f"{dialect.build_cast(microseconds, float)} / {MICROSECONDS_PER_SECOND}")


def build_date_parser(dialect: Dialect, date_order: str | None, max_year: int) -> TextParser:
    """Parse a date with an optional time, or a month, quarter or week, as days since 1970."""
    steps = [*_build_clock_split_steps(dialect), *_build_clock_steps(dialect)]
    # Tokens: word0 number1 word1 number2 word2 number3. A week as 2024-01-01/2024-01-07 is cut to its first day.
    day = "CASE WHEN v.clock <> '' THEN rtrim(v.head, ' t,') WHEN v.head LIKE '____-__-__/____-__-__' "
    steps.append({"rest0": f"{day}THEN substr(v.head, 1, 10) ELSE v.head END"})
    steps += [
        {f"rest{index + 1}": f"ltrim(v.rest{index}, {_DIGITS if index % 2 else _DATE_WORD_CHARACTERS})"}
        for index in range(6)
    ]
    tokens = [_get_prefix(f"v.rest{index}", f"v.rest{index + 1}") for index in range(6)]
    steps.append(
        {f"number{index}": dialect.build_cast(f"NULLIF({tokens[2 * index - 1]}, '')", int) for index in (1, 2, 3)}
        | {f"size{index}": f"length({tokens[2 * index - 1]})" for index in (1, 2, 3)}
        | {
            "word": f"trim(CASE {tokens[0]} WHEN '' THEN {tokens[2]} ELSE {tokens[0]} END, ' ,./-''')",
            "marks": f"replace({tokens[0]} || '#' || {tokens[2]} || {tokens[4]}, ' ', '')",
        }
    )
    months = {f"'{name}'": str(number) for name, number in MONTHS.items()}
    steps.append({"month_name": dialect.build_switch("v.word", months)})
    formats = _list_date_formats(date_order, max_year)
    cases = " ".join(f"WHEN {condition} THEN {index}" for index, (condition, *_) in enumerate(formats))
    steps.append({"form": f"CASE WHEN trim(v.rest6, ' 日') <> '' THEN NULL {cases} END"})
    steps.append(
        {
            name: f"CASE v.form {' '.join(f'WHEN {i} THEN {each[field]}' for i, each in enumerate(formats))} END"
            for field, name in enumerate(("y", "m", "d"), 1)
        }
    )
    date = dialect.build_date("v.y", "v.m", "v.d")
    steps.append({"date": f"CASE WHEN v.m BETWEEN 1 AND 12 AND v.d BETWEEN 1 AND 31 THEN {date} END"})
    # ISO week 1 contains January 4. 1970-01-01 was a Thursday, and a multiple of 7 keeps the dividend positive.
    days = "CASE v.word WHEN 'w' THEN v.date - (v.date + 7000003) % 7 + 7 * (v.number2 - 1) ELSE v.date END"
    microseconds = f"{days} * {MICROSECONDS_PER_DAY} + CASE v.clock WHEN '' THEN 0 ELSE v.microseconds END"
    return TextParser(steps, f"{dialect.build_cast(microseconds, float)} / {MICROSECONDS_PER_DAY}")


def build_duration_parser(dialect: Dialect, starts_with_minutes: bool) -> TextParser:
    """Parse components such as 1d 2h or PT90M, followed by an optional clock reading, as seconds."""
    steps = _build_clock_split_steps(dialect)
    # In ISO 8601, M before T is months, which have no fixed length.
    is_iso = "ltrim(v.head, '-') LIKE 'p%' AND (v.head NOT LIKE '%m%' OR v.head LIKE '%t%m%')"
    rest = f"CASE WHEN {is_iso} THEN replace(ltrim(v.head, '-p'), 't', '') ELSE ltrim(v.head, '-') END"
    steps.append({"rest0": rest, "total0": dialect.format_typed_literal(0.0)})
    unit_characters = dialect.format_string("".join(sorted(set("".join(UNIT_SECONDS) + " ,+"))))
    units = {dialect.format_string(name): dialect.format_float(float(size)) for name, size in UNIT_SECONDS.items()}
    for index in range(MAX_DURATION_COMPONENTS):
        rest, unit, following = f"v.rest{index}", f"v.unit{index}", f"v.rest{index + 1}"
        amount, name = _get_prefix(rest, unit), f"trim({_get_prefix(unit, following)}, ' ,+')"
        seconds = f"{dialect.build_cast(amount, float)} * {dialect.build_switch(name, units)}"
        component = f"CASE WHEN {rest} = '' THEN 0 WHEN {dialect.is_number_text(amount)} THEN {seconds} END"
        steps += [
            {f"unit{index}": f"ltrim({rest}, '0123456789.')"},
            {f"rest{index + 1}": f"ltrim({unit}, {unit_characters})"},
            {f"total{index + 1}": f"v.total{index} + {component}"},
        ]
    has_minutes_first = "v.clock NOT LIKE '%:%:%'" + ("" if starts_with_minutes else " AND v.clock LIKE '%.%'")
    full_clock = f"CASE WHEN v.clock = '' THEN '0:00' WHEN {has_minutes_first} THEN '0:' || v.clock ELSE v.clock END"
    steps.append({"full_clock": full_clock})
    steps.append({"after_hours": f"ltrim(v.full_clock, {_DIGITS})"})
    steps.append({"after_minutes": f"ltrim(substr(v.after_hours, 2), {_DIGITS})"})
    fields = _get_prefix("v.full_clock", "v.after_hours"), _get_prefix("substr(v.after_hours, 2)", "v.after_minutes")
    steps.append({"h": fields[0], "m": fields[1], "s": "'0' || substr(v.after_minutes, 2)"})
    hours, minutes, seconds = (dialect.build_cast(f"v.{name}", float) for name in "hms")
    clock = f"(3600 * {hours} + 60 * {minutes} + {seconds})"
    # Python and pandas write -1 hour as "-1 day, 23:00:00": the sign applies only to the days.
    total = f"v.total{MAX_DURATION_COMPONENTS}"
    signed = (
        f"CASE WHEN v.head = '-' THEN -{clock} WHEN v.head LIKE '-%' THEN {clock} - {total} ELSE {clock} + {total} END"
    )
    is_valid = (
        f"v.rest{MAX_DURATION_COMPONENTS} = '' AND (v.rest0 <> '' OR v.clock <> '') AND v.h <> '' AND v.m <> '' "
        f"AND substr(v.after_minutes, 1, 1) IN ('', ':') AND {dialect.is_number_text('v.s')}"
    )
    return TextParser(
        steps, f"CASE WHEN {is_valid} THEN round({signed} * {MICROSECONDS_PER_SECOND}) / {MICROSECONDS_PER_SECOND} END"
    )


def _get_prefix(text: str, suffix: str) -> str:
    return f"substr({text}, 1, length({text}) - length({suffix}))"


def _build_clock_split_steps(dialect: Dialect) -> list[Step]:
    """Split the lowercase text into `head` and `clock`, which starts at the digits before the first colon."""
    colon = dialect.find_substring("v.text", "':'")
    head = f"CASE {colon} WHEN 0 THEN v.text ELSE rtrim(substr(v.text, 1, {colon} - 1), {_DIGITS}) END"
    return [{"head": f"lower({head})"}, {"clock": "lower(substr(v.text, length(v.head) + 1))"}]


def _build_clock_steps(dialect: Dialect) -> list[Step]:
    """Parse `clock` as `microseconds` since midnight UTC, which a time zone can make negative."""
    after_hour = f"ltrim({_get_prefix('v.clock', 'v.tail')}, {_DIGITS})"
    zone = "substr(v.suffix, CASE WHEN substr(v.suffix, 1, 2) IN ('am', 'pm') THEN 3 ELSE 1 END)"

    def parse_field(text: str, start: int, length: int = 2) -> str:
        return dialect.build_cast(f"substr({text}, {start}, {length})", int)

    has_offset = dialect.match_glob("substr(v.zone || '00', 1, 5)", "[+-][0-9][0-9][0-9][0-9]")
    offset = f"60 * {parse_field('v.zone', 2)} + " + parse_field("v.zone || '00'", 4)
    is_valid = (
        f"v.h < 24 AND (v.after_hour <> '' OR v.suffix IN ('am', 'pm')) AND ltrim(substr(v.padded, 8), {_DIGITS}) = '' "
        f"AND {dialect.match_glob('v.padded', ':[0-5][0-9]:[0-5][0-9].*')}"
    )
    hour = (
        "CASE WHEN v.h > 12 THEN v.h WHEN v.suffix LIKE 'am%' THEN v.h % 12 "
        "WHEN v.suffix LIKE 'pm%' THEN v.h % 12 + 12 ELSE v.h END"
    )
    seconds = f"60 * (60 * {hour} + {parse_field('v.padded', 2)} - v.zone_minutes) + {parse_field('v.padded', 5)}"
    fraction = parse_field("v.padded || '000000'", 8, 6)
    return [
        {"tail": "ltrim(v.clock, '0123456789:.')"},
        {
            "h": dialect.build_cast(f"NULLIF({_get_prefix('v.clock', f'ltrim(v.clock, {_DIGITS})')}, '')", int),
            "after_hour": after_hour,
            "suffix": dialect.replace_substrings("v.tail", dict.fromkeys(" .:", "")),
        },
        {"padded": "v.after_hour || substr(':00:00.0', length(v.after_hour) + 1)", "zone": zone},
        {
            "zone_minutes": "CASE WHEN v.zone IN ('', 'z', 'utc', 'gmt') THEN 0 "
            f"WHEN length(v.zone) IN (3, 5) AND {has_offset} "
            f"THEN ({offset}) * CASE WHEN v.zone LIKE '-%' THEN -1 ELSE 1 END END"
        },
        {"microseconds": f"CASE WHEN {is_valid} THEN ({seconds}) * {MICROSECONDS_PER_SECOND} + {fraction} END"},
    ]


def _list_date_formats(date_order: str | None, max_year: int) -> list[tuple[str, str, str, str]]:
    """Return (condition, year, month, day) for each format of a date or period. The first that matches applies."""

    def expand_year(index: int) -> str:
        number = f"v.number{index}"
        return f"CASE v.size{index} WHEN 4 THEN {number} WHEN 2 THEN {max_year} - ({max_year} - {number}) % 100 END"

    # A row is read alone, so it cannot reveal the order of other rows. One that contradicts `date_order` is invalid.
    day_first = {"dmy": "1 = 1", "mdy": "1 = 0", None: "(v.number1 > 12 OR v.number1 = v.number2)"}[date_order]
    month_first = {"dmy": "1 = 0", "mdy": "1 = 1", None: "v.number2 > 12"}[date_order]
    first, second, third = "v.number1", "v.number2", "v.number3"
    return [
        ("v.size1 = 4 AND v.size3 > 0 AND v.marks IN ('#--', '#//', '#..', '#年月')", first, second, third),
        (f"v.marks = '#..' OR v.marks IN ('#--', '#//') AND {day_first}", expand_year(3), second, first),
        (f"v.marks IN ('#--', '#//') AND {month_first}", expand_year(3), first, second),
        ("v.size3 > 0", "NULL", "NULL", "NULL"),
        ("v.month_name > 0 AND v.size2 > 0", expand_year(2), "v.month_name", first),
        ("v.month_name > 0", expand_year(1), "v.month_name", "1"),
        ("v.size1 = 4 AND v.marks IN ('#-', '#/', '#m', '#年月')", first, second, "1"),
        ("v.size2 = 4 AND v.marks IN ('#-', '#/')", second, first, "1"),
        ("v.size1 = 4 AND v.word = 'q'", first, f"3 * {second} - 2", "1"),
        ("v.size2 = 4 AND v.word = 'q'", second, f"3 * {first} - 2", "1"),
        (f"v.size1 = 4 AND v.word = 'w' AND {second} BETWEEN 1 AND 53", first, "1", "4"),
    ]
