"""Remove features from an encoded dataset."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.schema import Schema


def drop_features(dataset: Dataset, reasons: Mapping[str, str]) -> Dataset:
    """Return `dataset` without the features that are keys of `reasons`, which join the schema's `dropped_columns`."""
    if not reasons:
        return dataset
    kept = [index for index, name in enumerate(dataset.schema.names) if name not in reasons]
    schema = _select_features(dataset.schema, kept)
    schema = replace(schema, dropped_columns={**schema.dropped_columns, **reasons})
    return replace(dataset, schema=schema, matrix=np.take(dataset.matrix, kept, axis=1))


def _select_features(schema: Schema, kept: list[int]) -> Schema:
    changes: dict[str, Any] = {
        "input_indices": schema.input_indices[kept],
        "has_no_missing": schema.has_no_missing[kept],
    }
    for field in fields(schema):
        by_index = getattr(schema, field.name)
        if isinstance(by_index, Mapping) and not any(isinstance(key, str) for key in by_index):
            changes[field.name] = {new: by_index[old] for new, old in enumerate(kept) if old in by_index}
    return replace(schema, **changes)
