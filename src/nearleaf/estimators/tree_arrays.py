"""A binary tree in the arrays of scikit-learn's `tree_` attribute."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from nearleaf.models.tree import TreeModel
from nearleaf.trees.shrinkage import compute_node_means
from nearleaf.trees.tree import LEAF

NO_CHILD, UNDEFINED = -1, -2  # scikit-learn's TREE_LEAF and TREE_UNDEFINED


@dataclass(frozen=True, eq=False)
class TreeArrays:
    """Nodes are in level order. A split of categories has the threshold NaN; see `model_.tree.get_subset`."""

    node_count: int
    n_leaves: int
    max_depth: int
    n_features: int
    n_outputs: int
    n_classes: np.ndarray
    children_left: np.ndarray
    children_right: np.ndarray
    feature: np.ndarray  # the index among the input columns
    threshold: np.ndarray
    missing_go_to_left: np.ndarray
    impurity: np.ndarray
    n_node_samples: np.ndarray  # with sample weights as repeat counts, rounded
    weighted_n_node_samples: np.ndarray
    value: np.ndarray  # the probabilities, with shape (node_count, 1, class_count)


_arrays_by_model: WeakKeyDictionary[TreeModel, TreeArrays] = WeakKeyDictionary()


def get_tree_arrays(model: TreeModel) -> TreeArrays:
    """Return the model's arrays. They are cached, since code that walks `tree_` reads it once per node."""
    if model not in _arrays_by_model:
        _arrays_by_model[model] = _make_tree_arrays(model)
    return _arrays_by_model[model]


def _make_tree_arrays(model: TreeModel) -> TreeArrays:
    tree, is_leaf = model.tree, model.tree.feature == LEAF
    return TreeArrays(
        node_count=len(tree),
        n_leaves=tree.leaf_count,
        max_depth=tree.depth,
        n_features=model.schema.input_count,
        n_outputs=1,
        n_classes=np.array([tree.class_count]),
        children_left=np.where(is_leaf, NO_CHILD, tree.child_start[:-1]),
        children_right=np.where(is_leaf, NO_CHILD, tree.child_start[:-1] + 1),
        feature=np.where(is_leaf, UNDEFINED, model.schema.input_indices[tree.feature]),
        threshold=np.where(is_leaf, UNDEFINED, tree.threshold),
        missing_go_to_left=(~is_leaf & (tree.missing_branch == 0)).astype(np.uint8),
        impurity=tree.compute_impurities(model.params.strategy.criterion),
        n_node_samples=np.rint(tree.node_sample_counts).astype(np.int64),
        weighted_n_node_samples=tree.node_weights.copy(),
        value=compute_node_means(tree)[:, None].copy(),
    )
