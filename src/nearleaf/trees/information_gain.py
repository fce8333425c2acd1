"""The information gain of each feature on its own: its gain at the root of a tree."""

import numpy as np

from nearleaf.kernels.trees.criteria import VALID
from nearleaf.trees.builder import TreeBuilder
from nearleaf.trees.params import TreeParams
from nearleaf.trees.training_data import make_training_data


def compute_information_gains(
    matrix: np.ndarray,
    category_counts: np.ndarray,
    codes: np.ndarray,
    class_count: int,
    sample_weight: np.ndarray | None = None,
    thread_count: int = 1,
) -> np.ndarray:
    """Return each feature's information gain in bits. A numeric feature is scored at its best threshold."""
    data = make_training_data(matrix, category_counts, codes, np.arange(class_count), sample_weight)
    root = TreeBuilder(data, TreeParams("id3", max_depth=1), thread_count).make_root_task()
    root.score_node()
    if not root.progress["needs_scoring"]:
        return np.zeros(matrix.shape[1])
    return np.where(root.state.scores["rejection"] == VALID, root.state.scores["gain"], 0.0)
