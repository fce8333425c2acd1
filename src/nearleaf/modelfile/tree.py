"""The stored form of a tree model."""

import numpy as np

from nearleaf.data.schema import Schema
from nearleaf.modelfile import validation
from nearleaf.modelfile.keys import KeyTable, Stored
from nearleaf.models.tree import TreeModel
from nearleaf.trees.params import make_tree_params
from nearleaf.trees.tree import Tree

MODEL_KEYS = KeyTable({"classes": "classes", "target_name": "target"})
PARAM_KEYS = KeyTable(
    {
        "algorithm": "algorithm",
        "max_depth": "max_depth",
        "min_samples_leaf": "min_samples_leaf",
        "confidence": "confidence",
        "class_weight": "class_weight",
        "shrinkage": "shrinkage",
    },
    defaults={"shrinkage": 0.0},
)
CART_PARAM_KEYS = KeyTable(
    {
        **PARAM_KEYS.fields,
        "criterion": "criterion",
        "max_leaf_nodes": "max_leaf_nodes",
        "min_samples_split": "min_samples_split",
        "min_weight_fraction_leaf": "min_weight_fraction_leaf",
        "max_features": "max_features",
        "random_state": "random_state",
        "min_impurity_decrease": "min_impurity_decrease",
        "ccp_alpha": "ccp_alpha",
        "penalize_splits": "penalize_splits",
        "distill": "distill",
    }
)
TREE_KEYS = KeyTable(
    {
        "feature": "feature",
        "threshold": "threshold",
        "left_max": "left_max",
        "right_min": "right_min",
        "branch": "branch",
        "child_start": "child_start",
        "class_start": "class_start",
        "class_codes": "class_codes",
        "class_weight_sums": "class_weight_sums",
        "class_weights": "class_weights",
        "missing_branch": "missing_branch",
        "subset_start": "subset_start",
        "subset_codes": "subset_codes",
        "node_probabilities": "node_probabilities",
        "indicator_features": "indicator_features",
    },
    defaults={
        "missing_branch": None,
        "subset_start": None,
        "subset_codes": None,
        "node_probabilities": None,
        "indicator_features": np.zeros(0, np.int64),
    },
)


def _get_param_keys(algorithm: str) -> KeyTable:
    return CART_PARAM_KEYS if algorithm == "cart" else PARAM_KEYS


def encode_model(model: TreeModel) -> Stored:
    params = _get_param_keys(model.params.algorithm).encode(model.params)
    return MODEL_KEYS.encode(model) | {"params": params, "tree": TREE_KEYS.encode(model.tree)}


def decode_model(stored: Stored, schema: Schema) -> TreeModel:
    params = make_tree_params(**_get_param_keys(stored["params"]["algorithm"]).decode(stored["params"]))
    tree = Tree(**TREE_KEYS.decode(stored["tree"]))
    validation.check_classes(stored["classes"], stored["target_name"])
    tree.validate_arrays(schema, len(stored["classes"]))
    validation.check_field(tree.is_binary == params.strategy.is_binary, "tree arrays for its algorithm")
    return TreeModel(schema=schema, params=params, tree=tree, **MODEL_KEYS.decode(stored))
