"""The stored form of a k-NN model. Scales and the index are not stored, but rebuilt on loading."""

from functools import partial
from typing import TypeAlias

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.schema import Schema
from nearleaf.modelfile import validation
from nearleaf.modelfile.dataset import decode_dataset, encode_dataset
from nearleaf.modelfile.keys import KeyTable, Stored
from nearleaf.models.knn import KnnModel, restore_knn
from nearleaf.models.params import KnnParams
from nearleaf.models.search import SearchModel
from nearleaf.neighbors.metrics.monotone import MonotoneTransform

KnnParts: TypeAlias = tuple[Dataset, KnnParams, np.ndarray | None, MonotoneTransform | None]

PARAM_KEYS = KeyTable(
    {
        "n_neighbors": "n_neighbors",
        "weights": "weights",
        "algorithm": "algorithm",
        "leaf_size": "leaf_size",
        "p": "p",
        "metric": "metric",
        "metric_params": "metric_params",
        "scale": "scale",
        "feature_weights": "feature_weights",
        "ties": "ties",
        "class_weight": "class_weight",
    }
)
TRANSFORM_KEYS = KeyTable({"knots": "knots", "knot_values": "knot_values", "fill_values": "fill_values"})


def encode_model(model: SearchModel) -> Stored:
    transform = model.fitted_metric.transform
    return {
        "params": PARAM_KEYS.encode(model.params),
        "feature_weights": model.feature_weights,
        "transform": None if transform is None else TRANSFORM_KEYS.encode(transform),
        "dataset": encode_dataset(model.dataset),
    }


def decode_model(stored: Stored, schema: Schema) -> KnnModel:
    dataset, params, feature_weights, transform = decode_parts(stored, schema)
    validation.check_field(len(dataset.targets), "labels")
    return restore_knn(dataset, params, feature_weights, transform=transform)


def decode_parts(stored: Stored, schema: Schema) -> KnnParts:
    params = KnnParams(**PARAM_KEYS.decode(stored["params"]))
    validation.check_feature_weights(stored["feature_weights"], len(schema))
    transform = _decode_transform(stored["transform"], schema) if params.learns_metric else None
    return decode_dataset(stored["dataset"], schema), params, stored["feature_weights"], transform


def _decode_transform(stored: Stored, schema: Schema) -> MonotoneTransform:
    knots, values, fill_values = transform = MonotoneTransform(**TRANSFORM_KEYS.decode(stored))
    check = partial(validation.check_field, description="column transforms")
    check([array.dtype == np.float64 and len(array) == len(schema) for array in transform])
    check(knots.ndim == 2 and knots.size > 0 and knots.shape == values.shape and fill_values.ndim == 1)
    is_numeric, is_filled = schema.category_counts == 0, ~schema.has_no_missing
    check((np.isfinite(knots).all(axis=1) == is_numeric).all() and np.isnan(knots[~is_numeric]).all())
    check(knots[is_numeric, 1:] >= knots[is_numeric, :-1])
    check((np.diff(values, axis=1, prepend=0, append=1) >= 0).all() and (np.isnan(fill_values) != is_filled).all())
    check(np.where(is_numeric, fill_values.clip(0, 1), schema.category_counts)[is_filled] == fill_values[is_filled])
    return transform
