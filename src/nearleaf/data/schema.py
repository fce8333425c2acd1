"""The fitted description of each column, by which every later table is encoded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nearleaf.data.parsing.strings import make_match_key, normalize_whitespace
from nearleaf.data.table import (
    DEFAULT_FORMAT,
    Category,
    ColumnType,
    ValueFormat,
    make_casefold_key,
    make_default_name,
    make_unique_index,
)
from nearleaf.data.vectors import count_elements
from nearleaf.diagnostics import Diagnostic

# In an encoded matrix, a category is its index in `Feature.categories`, and a missing value is NaN.
UNSEEN = -1  # the code of a category that is absent from the training data
EMPTY_CATEGORIES = ("(no values)",)  # of a text column of only missing-value markers; a feature needs one category

# A model reads its columns as it learned them. Version 1, that of model file format 1, ignores the date formats and
# periods that a file declares, keeps single quotes, and has a fixed range of two-digit years.
PARSER_VERSION = 2
_VERSION_1_FORMAT = ValueFormat(max_year=2068)
_BOOLEAN_KEYS = dict.fromkeys(("yes", "y", "t"), "true") | dict.fromkeys(("no", "n", "f"), "false")


@dataclass(frozen=True, eq=False)
class Feature:
    """One column of the encoded matrix."""

    name: str
    type: ColumnType
    categories: tuple[Category, ...] = ()  # sorted, numbers before strings; for ORDERED, in their declared order
    value_format: ValueFormat = DEFAULT_FORMAT

    def get_code(self, value: Category) -> int:
        """Return the code of the category equal to `value`, or of the only one with its casefold key, or UNSEEN.

        Readers of data frames and databases convert text, so 2134 also matches 02134, and True matches yes.
        """
        code = self._codes.get(value)
        if code is None:
            code = self.casefold_codes.get(key := make_casefold_key(value))
            if code is None and not isinstance(value, str):
                code = self._converted_codes.get(key)
        return UNSEEN if code is None else code

    @cached_property
    def _converted_codes(self) -> dict[str, int]:
        """Codes by the casefold key of the integer or boolean to which a reader converts the category."""
        keys = enumerate(map(make_casefold_key, self.categories))
        pairs = ((key.lstrip("0") or "0" if key.isdigit() else _BOOLEAN_KEYS.get(key, ""), code) for code, key in keys)
        return make_unique_index(pair for pair in pairs if pair[0])

    @cached_property
    def casefold_codes(self) -> dict[str, int]:
        """Codes by casefold key, without the keys that two categories have in common."""
        return make_unique_index((make_casefold_key(category), code) for code, category in enumerate(self.categories))

    def get_variant_code(self, text: str) -> int:
        """Return the code of a normalized string from a file, which may be a variant or in Weka's quotes, or UNSEEN."""
        code = self.variant_codes.get(make_match_key(text), UNSEEN)
        if code == UNSEEN and len(text) > 2 and text[0] == text[-1] == "'":
            return self.get_code(text[1:-1].replace("\\'", "'").replace("\\%", "%"))
        return code

    @cached_property
    def variant_codes(self) -> dict[str, int]:
        """Codes by the key under which a file's variants of a category are merged, if it is unambiguous."""
        keys = (make_match_key(normalize_whitespace(str(category))) for category in self.categories)
        return make_unique_index((key, code) for code, key in enumerate(keys))

    @cached_property
    def _codes(self) -> dict[Category, int]:
        return {category: code for code, category in enumerate(self.categories)}


@dataclass(frozen=True, eq=False)
class Schema:
    """The features of a model. Numeric features need no object each, since sparse input can have millions."""

    input_count: int  # columns passed to fit, including dropped ones
    input_names: tuple[str, ...] | None  # None if the input had no column names
    input_indices: np.ndarray  # each feature's index among the input columns
    has_no_missing: np.ndarray  # for each feature, whether it had no missing value in training
    column_types: Mapping[int, ColumnType] = field(default_factory=dict)  # by feature index; NUMBER is omitted
    categories: Mapping[int, tuple[Category, ...]] = field(default_factory=dict)  # by feature index
    dropped_columns: Mapping[str, str] = field(default_factory=dict)  # identifier name -> reason
    parse_settings: Mapping[str, Any] = field(default_factory=dict)  # the training file's ParseSettings, as JSON
    ordered_categories: Mapping[int, tuple[Category, ...]] = field(default_factory=dict)  # of the ORDERED features
    value_formats: Mapping[int, ValueFormat] = field(default_factory=dict)  # by feature index; the default is omitted
    parser_version: int = PARSER_VERSION

    def __len__(self) -> int:
        return len(self.input_indices)

    @cached_property
    def names(self) -> tuple[str, ...]:
        get_name = self.input_names.__getitem__ if self.input_names else make_default_name
        return tuple(map(get_name, self.input_indices.tolist()))

    @cached_property
    def casefold_names(self) -> frozenset[str]:
        """The keys of the columns that the features come from."""
        return frozenset(map(make_casefold_key, (*self.names, *self.vector_lengths)))

    @cached_property
    def vector_lengths(self) -> dict[str, int]:
        """The length of each embedding column, by name."""
        return count_elements(self.input_names or ())

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        categories = {**self.categories, **self.ordered_categories}
        default_format = _VERSION_1_FORMAT if self.parser_version == 1 else DEFAULT_FORMAT
        return tuple(
            Feature(
                name,
                self.column_types.get(index, ColumnType.NUMBER),
                categories.get(index, ()),
                self.value_formats.get(index, default_format),
            )
            for index, name in enumerate(self.names)
        )

    @cached_property
    def category_counts(self) -> np.ndarray:
        """Each feature's category count: at least 1, or 0 for any feature that is split by a threshold."""
        counts = np.zeros(len(self), np.int64)
        counts[list(self.categories)] = [len(categories) for categories in self.categories.values()]
        return counts

    @cached_property
    def has_categories_or_dates(self) -> bool:
        return any(column_type is not ColumnType.BOOLEAN for column_type in self.column_types.values())

    def get_diagnostics(self) -> list[Diagnostic]:
        """Return one diagnostic for each column that was dropped as an identifier."""
        return [
            Diagnostic("dropped_identifier", f"Left out column {name!r} as an identifier: {reason}.")
            for name, reason in self.dropped_columns.items()
        ]
