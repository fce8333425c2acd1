"""The stored form of the neighbors models other than the k-NN classifier. Their keys are the same as its."""

from nearleaf.data.schema import Schema
from nearleaf.modelfile.keys import Stored
from nearleaf.modelfile.knn import decode_parts, encode_model
from nearleaf.modelfile.validation import check_field
from nearleaf.models.regression import RegressionModel
from nearleaf.models.search import SearchModel, restore_search_model

__all__ = ["decode_model", "encode_model"]


def decode_model(stored: Stored, schema: Schema) -> SearchModel:
    dataset, params, feature_weights, transform = decode_parts(stored, schema)
    model = restore_search_model(dataset, params, feature_weights, transform=transform)
    if stored["model_type"] == SearchModel.model_type:
        return model
    check_field(model.dataset.numeric_target is not None, "target values")
    return RegressionModel.from_search_model(model)
