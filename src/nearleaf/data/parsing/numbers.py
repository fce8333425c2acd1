"""Parse localized numbers: 1234.5, 1.234,5, 1 234,5, $1,234.50, 12 EUR, (12), 12-, −12, 12%, １２."""

import re

FULL_WIDTH_TO_ASCII = {0xFF01 + offset: 0x21 + offset for offset in range(94)}  # Chinese input methods emit these

# The value of a string in each of two formats, with None where the string is invalid in that format.
ParseCandidates = tuple[float | None, float | None]
NO_CANDIDATES: ParseCandidates = (None, None)

_TO_ASCII = FULL_WIDTH_TO_ASCII | str.maketrans("−–’", "--'")
_PLAIN = re.compile(r"[+-]?(?:\d+(?P<point>\.\d*)?|(?P<fraction>\.\d+))(?:[eE][+-]?\d+)?|[+-]?(?i:inf|infinity)", re.A)
CURRENCY_SYMBOLS = ("R$", "US$", *"$€£¥￥₹₩₽元")
CURRENCY_NAMES = "USD EUR GBP CHF JPY CNY RMB INR CAD AUD SEK NOK DKK PLN CZK kr zł Kč".split()
_CURRENCY = rf"(?:{'|'.join(map(re.escape, CURRENCY_SYMBOLS))}|\b(?:{'|'.join(CURRENCY_NAMES)})(?!\S))"
_FORMATTED = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-])?(?:{_CURRENCY} ?(?(sign)|(?P<late_sign>[+-])?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]{0,60}\d)?)(?P<exponent>[eE][+-]?\d{1,4})?"
    rf"(?: ?(?:{_CURRENCY}|(?P<percent>%)))?(?(open)\)|(?P<trailing>-)?)",
    re.A,
)
# A spreadsheet's accounting format puts the currency outside the brackets, and writes zero as a dash.
_LEADING_CURRENCY = re.compile(rf"^({_CURRENCY} ?)\(")
_ACCOUNTING_ZERO = re.compile(rf"{_CURRENCY} ?-|- ?{_CURRENCY}")
_DIGIT_CODE = re.compile(r"[+-]?0\d+|\d{16,}", re.A)


def _compile_digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<mark>[{thousands}' ])(?:\d{{3}}(?P=mark))*\d{{3}}"
    indian = rf"[1-9]\d?(?:[{thousands}]\d\d)+,\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{grouped}|{indian})(?:[{decimal}](?P<fraction>\d+))?")


_POINT_DIGITS, _COMMA_DIGITS = _compile_digits_pattern(".", ","), _compile_digits_pattern(",", ".")
_DELETE_SEPARATORS = str.maketrans("", "", ".,' ")


def parse_number(text: str) -> ParseCandidates:
    """Return the value of a normalized string with a decimal point, and with a decimal comma."""
    if plain := _PLAIN.fullmatch(text):
        if not (plain["point"] or plain["fraction"]):
            return float(text), float(text)
        if len(plain["point"] or "") != 4 or "e" in text.lower():  # the point cannot be a thousands separator
            return float(text), None
    text = text.translate(_TO_ASCII)
    if not (parts := _FORMATTED.fullmatch(_LEADING_CURRENCY.sub(r"(\1", text) if "(" in text else text)):
        return (0.0, 0.0) if _ACCOUNTING_ZERO.fullmatch(text) else NO_CANDIDATES
    sign = "".join("-" for mark in parts.group("open", "trailing", "sign", "late_sign") if mark in ("(", "-"))
    if len(sign) > 1:
        return NO_CANDIDATES
    exponent = int((parts["exponent"] or "e0")[1:]) - (2 if parts["percent"] else 0)

    def parse_digits(pattern: re.Pattern[str]) -> float | None:
        if not (digits := pattern.fullmatch(parts["digits"])):
            return None
        whole = digits["whole"].translate(_DELETE_SEPARATORS)
        return float(f"{sign}{whole}.{digits['fraction'] or ''}e{exponent}")

    return parse_digits(_POINT_DIGITS), parse_digits(_COMMA_DIGITS)


def find_currencies(texts: list[str]) -> list[str]:
    return sorted(set(re.findall(_CURRENCY, "\n".join(texts))))


def is_plain_number(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text))


def is_digit_code(text: str) -> bool:
    """Return True if conversion to float64 would lose digits: a leading zero, as in 02134, or those beyond 2**53."""
    return bool(_DIGIT_CODE.fullmatch(text)) and (text.lstrip("+-")[0] == "0" or len(text) > 16 or int(text) > 2**53)
