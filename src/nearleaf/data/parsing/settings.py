"""The parse settings of a training file. The schema stores them as JSON, so that later files parse identically."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nearleaf.data.parsing.missing import TEXT_NA_VALUES, UNCONDITIONAL_NA_VALUES
from nearleaf.data.schema import UNSEEN, Feature, Schema
from nearleaf.errors import InputError

DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy")

# Key in model file format 1 -> field of ParseSettings.
_SCALAR_FIELDS = {"decimal": "decimal", "date_order": "date_order", "encoding": "encoding"}
_LIST_FIELDS = {
    "missing": "na_values",
    "missing_words": "inferred_na_values",
    "empty_columns": "empty_columns",
    "unnamed_columns": "default_names",
}


@dataclass(frozen=True)
class ParseSettings:
    decimal: str | None = None  # disambiguates 1,234 and 1.234
    date_order: str | None = None  # disambiguates 01/02/2024
    encoding: str | None = None  # None for Unicode
    na_values: tuple[str, ...] = ()  # the user's missing-value markers, for every column
    inferred_na_values: tuple[str, ...] = ()  # the AMBIGUOUS_NA_VALUES that meant missing in this file
    empty_columns: tuple[str, ...] = ()  # columns in which every value was missing
    default_names: tuple[str, ...] = ()  # the generated column names, if the file had no header

    def to_json(self) -> dict[str, Any]:
        """Return every key, so that empty `Schema.parse_settings` means that the training data was not a file."""
        lists = {key: list(getattr(self, name)) for key, name in _LIST_FIELDS.items()}
        return {key: getattr(self, name) for key, name in _SCALAR_FIELDS.items()} | lists

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "ParseSettings":
        fields: dict[str, Any] = {name: data.get(key) for key, name in _SCALAR_FIELDS.items()}
        lists: dict[str, Any] = {name: data.get(key, []) for key, name in _LIST_FIELDS.items()}
        if not (
            fields["decimal"] in (None, *DECIMAL_MARKS)
            and fields["date_order"] in (None, *DATE_ORDERS)
            and isinstance(fields["encoding"], str | None)
            and all(isinstance(texts, list) and all(type(text) is str for text in texts) for texts in lists.values())
        ):
            raise InputError("The model is corrupt: the parse settings of its training file are invalid.")
        fields.update((name, tuple(texts)) for name, texts in lists.items())
        return cls(**fields)

    def get_na_values(self, feature: Feature) -> tuple[str, ...]:
        """Return the stripped strings that denote a missing value of a categorical feature in later input."""
        defaults = [value for value in (*TEXT_NA_VALUES, "NA") if feature.get_code(value) == UNSEEN]
        values = dict.fromkeys([*UNCONDITIONAL_NA_VALUES, *self.na_values, *self.inferred_na_values, *defaults])
        categories = set(feature.categories)
        return tuple(value for value in values if not value or value not in categories)


def get_feature_na_values(schema: Schema, feature: Feature) -> tuple[str, ...]:
    """Return a categorical feature's missing-value markers. Parser version 1 has them only after a training file."""
    if schema.parse_settings:
        return ParseSettings.from_json(schema.parse_settings).get_na_values(feature)
    if schema.parser_version == 1:
        return ()
    categories = {str(category).strip() for category in feature.categories}
    return tuple(value for value in ParseSettings().get_na_values(feature) if value not in categories)
