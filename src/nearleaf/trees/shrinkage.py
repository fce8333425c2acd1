"""Hierarchical shrinkage (Agarwal et al., 2022): damp the change in class probabilities along each edge.

    p(child) = p(parent) + (mean(child) - mean(parent)) / (1 + s / rows(parent) + min(s, 1) / rows(child))

The last term extends the published formula, which barely shrinks a tiny leaf of a large parent. The divisor never
decreases along a path, so each result is a convex combination of the means on that path.
"""

from dataclasses import replace

import numpy as np

from nearleaf.trees.tree import Tree


def compute_node_means(tree: Tree) -> np.ndarray:
    """Return the tree's probabilities, with shape (node_count, class_count)."""
    if tree.node_probabilities is not None:
        return tree.node_probabilities
    return tree.make_class_weight_matrix() / tree.node_weights[:, None]


def shrink_probabilities(tree: Tree, means: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return `means`, from `compute_node_means`, shrunken by the formula above with s = `shrinkage`."""
    parents, row_counts = tree.parents.clip(0), tree.node_sample_counts
    divisors = 1 + shrinkage / row_counts[parents] + min(shrinkage, 1) / row_counts
    probabilities = (means - means[parents]) / divisors[:, None]
    probabilities[0] = means[0]
    for level in tree.levels[1:]:
        probabilities[level] += probabilities[parents[level]]
    return probabilities.clip(0, 1, out=probabilities)


def shrink_tree(tree: Tree, shrinkage: float) -> Tree:
    """Return the tree with shrunken probabilities, or `tree` itself if `shrinkage` is 0."""
    if not shrinkage:
        return tree
    return replace(tree, node_probabilities=shrink_probabilities(tree, compute_node_means(tree), shrinkage))
