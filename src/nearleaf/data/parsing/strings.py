"""Normalize strings, and merge the variants of a category."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from unicodedata import normalize

import numpy as np

from nearleaf.data.parsing.numbers import FULL_WIDTH_TO_ASCII

# ANSI color sequences, NUL padding, soft hyphens and zero-width characters.
_INVISIBLE_CHARACTERS = re.compile("\x1b\\[[0-9;]*m|[\0\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_GENOTYPE = re.compile(r"(?:([a-z])\1)+")
_SHORT_WORDS = {"no", "ok", "on", "up", "ja", "si", "sí", "да"}


def normalize_whitespace(text: str) -> str:
    """Return `text` stripped, in Unicode NFC, with single spaces and no invisible characters."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(normalize("NFC", _INVISIBLE_CHARACTERS.sub("", text)).split())


def normalize_all_whitespace(texts: list[str]) -> list[str]:
    """Apply `normalize_whitespace` to each string. A few calls on their concatenation detect that none changes."""
    joined = f"|{'|'.join(texts)}|"
    is_normalized = joined.isascii() and joined.isprintable() and not any(pair in joined for pair in ("  ", " |", "| "))
    return texts if is_normalized else list(map(normalize_whitespace, texts))


def make_match_key(text: str) -> str:
    """Return a key of a normalized string that ignores letter case, character width and a final period."""
    key = (text if text.isascii() else text.translate(FULL_WIDTH_TO_ASCII)).casefold()
    return key[:-1] if key.endswith(".") and len(key) > 2 and key[-2].isalpha() else key


def is_short_code(key: str) -> bool:
    """Return True if letter case may be significant, as in the genotypes AA, Aa and AaBb."""
    has_letters = key.upper() != key
    return has_letters and ((len(key) <= 2 and key not in _SHORT_WORDS) or bool(_GENOTYPE.fullmatch(key)))


def merge_variants(
    texts: Sequence[str], na_values: Collection[str], get_counts: Callable[[], np.ndarray]
) -> tuple[dict[str, str], list[str]]:
    """Return {variant: most frequent string with the same match key}, and the short codes that stay distinct.

    `texts` are normalized. `get_counts` returns their row counts, and is called only if two keys are equal.
    """
    joined = "\n".join(texts)  # lowercases all strings in one call
    keys = joined.lower().split("\n") if joined.isascii() and ".\n" not in joined + "\n" else map(make_match_key, texts)
    if len(set(keys)) == len(texts):
        return {}, []
    counts: Counter[str] = Counter()
    for text, count in zip(texts, get_counts().tolist(), strict=True):
        counts[text] += count
    groups: dict[str, list[str]] = {}
    for text, _ in counts.most_common():
        if text not in na_values:
            groups.setdefault(make_match_key(text), []).append(text)
    replacements: dict[str, str] = {}
    short_codes = []
    for key, variants in groups.items():
        if len(variants) > 1 and is_short_code(key):
            short_codes += variants
        else:
            replacements |= dict.fromkeys(variants[1:], variants[0])
    return replacements, short_codes
