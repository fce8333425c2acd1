"""Inline elements of a document: text, emphasis, formulas and bars."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Strong:
    text: "Text"


@dataclass(frozen=True)
class Muted:
    """De-emphasized text, such as the counts after a leaf."""

    text: "Text"


@dataclass(frozen=True)
class Bar:
    """A horizontal bar for a fraction in [0, 1]. It has no text equivalent, so show the number beside it."""

    fraction: float


@dataclass(frozen=True)
class Markup:
    """Trusted `html`, with user data already escaped, and the fallback `text` for other renderers."""

    html: str
    text: "Text" = ""


@dataclass(frozen=True)
class Word:
    """Text within a formula, such as a column's name."""

    text: str


@dataclass(frozen=True)
class Fraction:
    numerator: str
    denominator: str


@dataclass(frozen=True)
class Root:
    radicand: str


@dataclass(frozen=True)
class Exponent:
    power: str


MathPart: TypeAlias = str | Word | Fraction | Root | Exponent


@dataclass(frozen=True, init=False)
class Formula:
    """A formula. Its strings hold numbers and Unicode symbols (− × ≤ ² log₂), and lines may break at spaces."""

    parts: tuple[MathPart, ...]

    def __init__(self, *parts: MathPart) -> None:
        object.__setattr__(self, "parts", parts)


# A tuple is the concatenation of its items.
Text: TypeAlias = str | Strong | Muted | Bar | Markup | Formula | tuple["Text", ...]


def to_plain_text(text: Text | MathPart) -> str:
    """Return `text` without formatting and without escaping."""
    match text:
        case str():
            return text
        case tuple(parts) | Formula(parts):
            return "".join(map(to_plain_text, parts))
        case Fraction(numerator, denominator):
            return f"{_add_parentheses(numerator)}/{_add_parentheses(denominator)}"
        case Root(radicand):
            return f"√{_add_parentheses(radicand)}"
        case Exponent(power):
            return f"^{_add_parentheses(power)}"
        case Bar():
            return ""
    return to_plain_text(text.text)


def _add_parentheses(expression: str) -> str:
    return expression if expression.strip("0123456789.,e+-−") == "" else f"({expression})"
