"""The stored form of a schema."""

import numpy as np

from nearleaf.data.parsing.settings import ParseSettings
from nearleaf.data.schema import Schema
from nearleaf.data.table import ColumnType, ValueFormat
from nearleaf.modelfile import validation
from nearleaf.modelfile.keys import KeyTable, Stored

SCHEMA_KEYS = KeyTable(
    {
        "input_count": "input_count",
        "input_names": "input_names",
        "input_indices": "input_indices",
        "has_no_missing": "has_no_missing",
        "column_types": "column_types",
        "categories": "categories",
        "dropped_columns": "dropped_columns",
        "parse_settings": "parse_settings",
        "ordered_categories": "ordered_categories",
        "value_formats": "value_formats",
        "parser_version": "parser_version",
    },
    defaults={"ordered_categories": {}, "value_formats": {}, "parser_version": 1},
)
VALUE_FORMAT_KEYS = KeyTable({key: key for key in ("convention", "max_year", "period_unit", "is_localized")})


def encode_schema(schema: Schema) -> Stored:
    formats = {j: VALUE_FORMAT_KEYS.encode(value_format) for j, value_format in schema.value_formats.items()}
    return SCHEMA_KEYS.encode(schema) | {
        "input_indices": schema.input_indices.astype(np.int64),
        "value_formats": formats,
    }


def decode_schema(stored: Stored) -> Schema:
    names = None if stored["input_names"] is None else validation.to_tuple(stored["input_names"])
    types = {j: ColumnType(name) for j, name in stored["column_types"].items()}
    categories = {j: validation.to_tuple(stored["categories"][j]) for j in types if types[j] is ColumnType.CATEGORY}
    orders = {j: validation.to_tuple(stored["ordered_categories"][j]) for j in types if types[j] is ColumnType.ORDERED}
    formats = {j: ValueFormat(**VALUE_FORMAT_KEYS.decode(each)) for j, each in stored.get("value_formats", {}).items()}
    converted = {"input_names": names, "column_types": types, "categories": categories}
    schema = Schema(**SCHEMA_KEYS.decode(stored | converted | {"ordered_categories": orders, "value_formats": formats}))
    validation.check_schema(schema)
    ParseSettings.from_json(schema.parse_settings)  # raises InputError if a setting is invalid
    return schema
