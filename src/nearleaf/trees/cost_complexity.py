"""Minimal cost-complexity pruning (Breiman et al., 1984), with a tree's total leaf impurity as its cost."""

import heapq
from typing import NamedTuple

import numpy as np

from nearleaf.trees.tree import LEAF, Tree

ALPHA_TOLERANCE = 1e-12  # relative; an alpha of the path prunes every link that is tied with it


class PruningPath(NamedTuple):
    """One element for the whole tree, then one for each pruning of the weakest link, until the root is a leaf."""

    alphas: np.ndarray
    impurities: np.ndarray


def _compute_costs(tree: Tree, criterion: str) -> np.ndarray:
    return tree.compute_impurities(criterion) * (tree.node_weights / tree.node_weights[0])


def prune_by_cost_complexity(tree: Tree, criterion: str, alpha: float) -> Tree:
    """Return the smallest subtree that minimizes its cost plus `alpha` per leaf. An `alpha` of 0 prunes nothing."""
    if not alpha:
        return tree
    costs, is_split = _compute_costs(tree, criterion) + alpha, tree.feature != LEAF
    for level in reversed(tree.levels[:-1]):
        nodes = level.start + np.flatnonzero(is_split[level])
        subtree_costs = costs[tree.child_start[nodes]] + costs[tree.child_start[nodes] + 1]
        is_split[nodes] = subtree_costs < costs[nodes] * (1 - ALPHA_TOLERANCE)
        costs[nodes] = np.minimum(costs[nodes], subtree_costs)
    return tree.keep_splits(is_split)


def compute_pruning_path(tree: Tree, criterion: str) -> PruningPath:
    """Return the effective alphas of a binary tree, in O(n log² n) time.

    Each subtree has a max-heap of its links, as (-alpha, cost increase, split count). A node's own link absorbs the
    links below it that are stronger, since those are never pruned on their own.
    """
    costs, first_children = _compute_costs(tree, criterion), tree.child_start.tolist()
    gains = (costs - np.bincount(tree.parents[1:], costs[1:], len(tree))).clip(0).tolist()
    heaps: dict[int, list[tuple[float, float, int]]] = {}
    for node in np.flatnonzero(tree.feature != LEAF)[::-1].tolist():
        smaller, links = sorted((heaps.pop(first_children[node] + side, []) for side in (0, 1)), key=len)
        for link in smaller:
            heapq.heappush(links, link)
        gain, split_count = gains[node], 1
        while links and -links[0][0] >= gain / split_count * (1 - ALPHA_TOLERANCE):
            _, link_gain, link_count = heapq.heappop(links)
            gain, split_count = gain + link_gain, split_count + link_count
        heapq.heappush(links, (-gain / split_count, gain, split_count))
        heaps[node] = links
    negated_alphas, increases, _ = np.array([(0.0, 0.0, 0), *sorted(heaps.get(0, []), reverse=True)]).T
    return PruningPath(np.abs(negated_alphas), costs[tree.feature == LEAF].sum() + increases.cumsum())
