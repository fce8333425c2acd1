"""The strings that denote a missing value. Which of them apply depends on the column's type."""

from collections.abc import Container, Iterable

from nearleaf.data.table import Category

# Missing in every column, because none of them can be a category.
UNCONDITIONAL_NA_VALUES = (
    *("", "?", "？", "\\N", "<NA>"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
# Missing in text columns too, unless the user declares the column categorical.
TEXT_NA_VALUES = ("n/a", "N/A", "NaN", "nan", "NULL", "null")
# Categories (a country code, a severity, a grade), unless a numeric column of the same file uses them for missing.
AMBIGUOUS_NA_VALUES = ("NA", "na", "None", "none", "-", "--", ".")
_C_NAN_VALUES = (
    "-nan",
    "+nan",
    "nan(ind)",
    "-nan(ind)",
    "1.#qnan",
    "-1.#qnan",
    "1.#ind",
    "-1.#ind",
)  # as printf writes it
# Missing in numeric and date columns: all of the above and these, in any letter case.
NUMERIC_NA_VALUES = frozenset(
    value.casefold()
    for values in (UNCONDITIONAL_NA_VALUES, TEXT_NA_VALUES, AMBIGUOUS_NA_VALUES)
    for value in (
        *values,
        *_C_NAN_VALUES,
        "n.a.",
        "n.a",
        "nat",
        "nil",
        "missing",
        "unknown",
        "(blank)",
        "–",
        "—",
        "..",
        "无",
        "缺失",
    )
)


def remove_na_categories(categories: Iterable[Category]) -> list[Category]:
    """Return a data frame's categories without UNCONDITIONAL_NA_VALUES, which a file's reader has already removed."""
    markers = frozenset(UNCONDITIONAL_NA_VALUES)
    return [each for each in categories if not (isinstance(each, str) and each.strip() in markers)]


def select_na_values(na_values: Iterable[str], categories: Container[object]) -> set[str]:
    """Return the `na_values` that apply to a text column. Where "+" is a category, so are "-" and "--"."""
    return set(na_values) - ({"-", "--"} if "+" in categories else set())
