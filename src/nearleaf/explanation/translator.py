"""Localized messages, lists and number formats. The catalogs are the files messages/*LANG.toml."""

import math
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache, partial
from pathlib import Path
from string import Formatter

from nearleaf.document import Block, Muted, Paragraph, Text, to_plain_text
from nearleaf.errors import InputError, format_list
from nearleaf.validation import check_positive_integer

LANGUAGES = ("en", "zh")
CATALOG_PREFIXES = ("", "cart.", "report.")
MAX_DIGITS = 10
MIN_POSITIONAL_VALUE = 1e-7  # format_real uses scientific notation below this
SIGNIFICANT_DIGITS = 12  # further digits are floating-point error, which must not affect rounding half up


@dataclass(frozen=True)
class Translator:
    """Messages and number formats for one language. As in Qt, a local variable that holds one is named `tr`."""

    lang: str = "en"
    digits: int = 3  # decimal places

    def __post_init__(self) -> None:
        if self.lang not in LANGUAGES:
            raise InputError(f"`lang=` must be one of {format_list(LANGUAGES)}, not {self.lang!r}.")
        check_positive_integer(self.digits, "digits", max_value=MAX_DIGITS)

    def __call__(self, key: str, /, **fields: Text | int) -> Text:
        """Return message `key` with its placeholders replaced by `fields`. An int gets thousands separators."""
        texts = {name: f"{value:,}" if isinstance(value, int) else value for name, value in fields.items()}
        segments = Formatter().parse(load_messages(self.lang)[key])
        return tuple((literal, texts[field] if field else "") for literal, field, _, _ in segments)

    def format_plain(self, key: str, /, **fields: Text | int) -> str:
        return to_plain_text(self(key, **fields))

    def translate_message(self, message: str) -> str:
        """Return an English diagnostic in this language. Sentences that the catalog lacks stay in English."""
        for pattern, template in load_diagnostic_templates(self.lang):
            message = pattern.sub(partial(_fill_template, template), message)
        return message

    def format_quantity(self, noun: str, number: float) -> str:
        """Return `number` with the singular or plural of `noun`: "1 row", "2.5 rows"."""
        count = self.format_weight(number)
        return self.format_plain(f"one_{noun}" if count == "1" else f"n_{noun}", n=count)

    def format_rows(self, weight: float) -> str:
        return self.format_quantity("row", weight)

    def format_others(self, noun: str, count: int) -> Muted:
        """Return the label of a line that aggregates hidden items, such as "the other 3 classes"."""
        return Muted(self("others", items=self.format_quantity(noun, count)))

    def describe_truncation(self, key: str, shown_count: int, total: int) -> Text | None:
        """Return message `key` if only `shown_count` of `total` items are shown, else None."""
        return self(key, n=shown_count, total=total) if shown_count < total else None

    def build_footnote(self, *sentences: Text | None) -> list[Block]:
        """Return a muted paragraph of `sentences`, or no blocks if all are None."""
        return [Paragraph(Muted(text))] if (text := self.join_sentences(*sentences)) else []

    def join_sentences(self, *sentences: Text | None) -> Text:
        return _join_texts([sentence for sentence in sentences if sentence], self("space"))

    def join_items(self, items: Sequence[Text], total: int = 0) -> Text:
        """Return "a, b, c", or "a, b and 7 more" if `total` exceeds len(items)."""
        shown = _join_texts(items, self("comma"))
        return self("and_more", items=shown, n=total - len(items)) if total > len(items) else shown

    def format_list(self, items: Sequence[Text], max_count: int = 8) -> Text:
        """Return "a, b and c", truncated to `max_count` items."""
        if not 2 <= len(items) <= max_count:
            return self.join_items(items[:max_count], len(items))
        return self("and", items=self.join_items(items[:-1]), last=items[-1])

    def format_fixed(self, number: float) -> str:
        """Format `number` with exactly `digits` decimal places, rounding half up as a manual calculation does."""
        return _use_minus_sign(f"{_round_half_up(number, self.digits):f}")

    def format_real(self, number: float) -> str:
        """Format `number` of any magnitude with at least `digits` significant digits.

        Trailing zeros are removed only if the result is exact: 0.5, but 0.500 for 0.4999.
        """
        if not math.isfinite(number):
            return _use_minus_sign(str(number)).replace("inf", "∞")
        if not number:
            return "0"
        if not MIN_POSITIONAL_VALUE <= abs(number) < 10**SIGNIFICANT_DIGITS:
            return _use_minus_sign(f"{number:.{self.digits + 1}g}")
        decimals = self.digits + max(0, -1 - math.floor(math.log10(abs(number))))
        rounded = _round_half_up(number, decimals)
        is_exact = math.isclose(rounded, number, rel_tol=10**-SIGNIFICANT_DIGITS)
        return _use_minus_sign(f"{rounded:f}".rstrip("0").rstrip(".") if is_exact else f"{rounded:f}")

    def format_weight(self, weight: float) -> str:
        """Format a row count, which missing values and sample weights can make fractional."""
        if not 1 <= weight < 1e15:
            return self.format_real(weight)
        return f"{_round_half_up(weight, self.digits):,f}".rstrip("0").rstrip(".")

    def format_aligned(self, numbers: Sequence[float], negligible: float = 0) -> list[str]:
        """Format `numbers` with equal decimal places. Those below `negligible` may round to 0."""
        texts = [self.format_real(number) for number in numbers]
        coarsest = self.format_real(negligible)
        samples = [
            min(text, coarsest, key=len) if 0 < n < negligible else text for n, text in zip(numbers, texts, strict=True)
        ]
        if any("e" in text or "∞" in text for text in samples):
            return texts
        decimals = max((len(text.partition(".")[2]) for text in samples), default=0)
        return [_use_minus_sign(f"{_round_half_up(number, decimals):f}") for number in numbers]


@cache
def load_messages(lang: str) -> dict[str, str]:
    paths = (Path(__file__).with_name("messages") / f"{prefix}{lang}.toml" for prefix in CATALOG_PREFIXES)
    return tomllib.loads("\n".join(path.read_text("utf-8") for path in paths))  # a repeated key is an error


@cache
def load_diagnostic_templates(lang: str) -> list[tuple[re.Pattern[str], str]]:
    """Return each pattern of messages/diagnostics.LANG.toml with its translation.

    As in gettext, the keys are the English texts, so the layers that issue diagnostics need no translator.
    """
    if lang == "en":
        return []
    catalog = tomllib.loads((Path(__file__).with_name("messages") / f"diagnostics.{lang}.toml").read_text("utf-8"))
    return [(_compile_template(english), translation) for english, translation in catalog.items()]


def _compile_template(template: str) -> re.Pattern[str]:
    """Return the pattern of `template`, in which {n} and {total} are numbers, and "(s)" is an optional plural."""
    pattern = ""
    for literal, field, _, _ in Formatter().parse(template):
        pattern += re.escape(literal).replace(re.escape("(s)"), "s?")
        pattern += f"(?P<{field}>{'[0-9,]+' if field in ('n', 'total') else '.+?'})" if field else ""
    return re.compile(pattern)


def _fill_template(template: str, match: re.Match[str]) -> str:
    return template.format_map(match.groupdict())


ENGLISH = Translator()


def _join_texts(items: Sequence[Text], separator: Text) -> Text:
    return tuple((separator, item) if index else item for index, item in enumerate(items))


def _round_half_up(number: float, decimals: int) -> Decimal:
    exact = Decimal(f"{number:.{SIGNIFICANT_DIGITS + 3 if abs(number) > 1e6 else SIGNIFICANT_DIGITS}g}")
    rounded = exact.quantize(Decimal(1).scaleb(-decimals), ROUND_HALF_UP, Context(prec=400))
    return rounded or abs(rounded)  # avoids negative zero


def _use_minus_sign(text: str) -> str:
    return "−" + text[1:] if text.startswith("-") else text
