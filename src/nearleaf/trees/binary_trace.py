"""The candidate splits of a binary tree's nodes, with their impurities, for worked steps.

The growing kernel skips most candidates, so they are enumerated here from each node's rows.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nearleaf.kernels.trees.arithmetic import GAIN_TOLERANCE
from nearleaf.kernels.trees.subsets import MAX_EXHAUSTIVE_CATEGORIES
from nearleaf.trees.binary_builder import BinaryTreeBuilder
from nearleaf.trees.params import CartParams
from nearleaf.trees.prediction import find_terminal_nodes
from nearleaf.trees.trace import NodeTrace, StopReason, Trace
from nearleaf.trees.training_data import TrainingData
from nearleaf.trees.tree import LEAF, Tree


@dataclass(frozen=True, eq=False)
class BinaryCandidates:
    """One feature's valid splits at one node. A split sends a set of the indices of `values` to the left."""

    feature: int
    values: np.ndarray  # the distinct values at the node, ascending, with NaN last if any are missing
    subsets: list[tuple[int, ...]] | None  # per split of a categorical feature
    stops: np.ndarray  # per split of a numeric feature: values[:stop] go left
    is_missing_left: np.ndarray  # per split
    class_weights: np.ndarray  # with shape (split, side, class)
    impurities: np.ndarray  # with shape (split, side)
    weighted_impurities: np.ndarray  # per split: the sides' mean, by weight
    penalty: float  # per unit of weight
    best_index: int


@dataclass(frozen=True, eq=False)
class BinaryNodeTrace(NodeTrace):
    """A `NodeTrace` whose `entropy` is the impurity under the tree's criterion, and whose `columns` are empty."""

    candidates: tuple[BinaryCandidates, ...]  # of the features that have a valid split


def trace_binary_tree(data: TrainingData, tree: Tree, params: CartParams, node_count: int) -> Trace:
    """Return the trace of the first `node_count` nodes of the unpruned `tree`."""
    limits, nodes = BinaryTreeBuilder(data, params, 1).split_params, find_terminal_nodes(tree, data.matrix)
    rows_by_node, impurities = {}, tree.compute_impurities(params.criterion)
    for depth in range(tree.depth, -1, -1):
        for node in np.unique(nodes[(nodes < node_count) & (tree.depths[nodes] == depth)]).tolist():
            rows_by_node[node] = np.flatnonzero(nodes == node)
        nodes = np.where(tree.depths[nodes] == depth, tree.parents[nodes], nodes)

    def trace_node(node: int) -> BinaryNodeTrace:
        rows, sums, is_leaf = rows_by_node[node], tree.get_class_weight_sums(node), tree.feature[node] == LEAF
        stop_reason = None
        if np.count_nonzero(sums) == 1:
            stop_reason = StopReason.PURE
        elif tree.depths[node] >= limits.max_depth:
            stop_reason = StopReason.MAX_DEPTH
        elif len(rows) < 2 * limits.min_leaf_rows:
            stop_reason = StopReason.TOO_FEW_ROWS
        features = range(0 if stop_reason else len(data.category_counts))
        found = (
            _list_candidates(data, tree, node, rows, j, params, limits.min_leaf_rows, limits.min_leaf_weight)
            for j in features
        )
        candidates = tuple(column for column in found if column)
        if is_leaf and not stop_reason:
            stop_reason = StopReason.SIZE_LIMIT if candidates else StopReason.NO_USABLE_COLUMN
        scores = {c.feature: c.weighted_impurities[c.best_index] + c.penalty for c in candidates}
        best = None if is_leaf else int(tree.feature[node])
        return BinaryNodeTrace(
            node=node,
            row_indices=rows if data.original_indices is None else data.original_indices[rows],
            weights=data.weights[rows],
            class_weight_sums=sums,
            entropy=float(impurities[node]),
            columns=(),
            average_gain=None,
            best_feature=best,
            tied_features=tuple(
                j for j in scores if best not in (None, j) and abs(scores[j] - scores[best]) <= GAIN_TOLERANCE
            ),  # type: ignore[index]
            stop_reason=stop_reason,
            candidates=() if is_leaf else candidates,
        )

    return Trace(tree, tuple(map(trace_node, range(node_count))), (), ())


def _list_candidates(
    data: TrainingData,
    tree: Tree,
    node: int,
    rows: np.ndarray,
    feature: int,
    params: CartParams,
    min_rows: float,
    min_weight: float,
) -> BinaryCandidates | None:
    """Return the splits whose sides have `min_rows` and `min_weight`, or None. The tree's own split is the best."""
    values, indices = np.unique(data.matrix[rows, feature].astype(np.float64), return_inverse=True)
    table = np.zeros((len(values), data.class_count + 1))  # the last column counts rows
    np.add.at(table, (indices, data.samples.class_codes[rows]), data.weights[rows])
    table[:, -1], has_missing = np.bincount(indices), bool(np.isnan(values[-1]))
    if len(values) < 2:
        return None
    is_selected, subsets, stops = tree.feature[node] == feature, None, np.arange(1, len(values))
    if data.category_counts[feature]:
        subsets = _list_subsets(table[:, :-1], has_missing)
        if is_selected and not tree.is_presence_split(node):
            is_left = np.where(
                np.isnan(values),
                tree.get_missing_child(node) == tree.child_start[node],
                np.isin(values, tree.get_subset(node)),
            )
            selected, complement = (tuple(np.flatnonzero(mask).tolist()) for mask in (is_left, ~is_left))
            subsets = [selected if subset == complement else subset for subset in subsets]
            subsets += [] if selected in subsets else [selected]
        left = np.array([table[list(subset)].sum(axis=0) for subset in subsets])
        is_missing_left = np.array([has_missing and len(values) - 1 in subset for subset in subsets])
        stops, penalty = np.zeros(len(subsets), np.int64), len(values) - 1.0 if len(values) > 2 else 0.0
    else:
        stops = np.append(stops, stops[:-1] if has_missing else stops[:0])
        is_missing_left = np.arange(len(stops)) >= len(values) - 1
        left, penalty = table.cumsum(axis=0)[stops - 1] + is_missing_left[:, None] * table[-1], np.log2(len(stops))
    sides = np.stack([left, table.sum(axis=0) - left], axis=1)
    valid = np.flatnonzero(((sides[..., -1] >= min_rows) & (sides[..., :-1].sum(axis=2) >= min_weight)).all(axis=1))
    if not len(valid):
        return None
    class_weights = sides[valid, :, :-1]
    side_weights = class_weights.sum(axis=2)
    frequencies = class_weights / side_weights[..., None]
    losses = 1 - frequencies if params.criterion == "gini" else 0.0 - np.log2(np.where(frequencies > 0, frequencies, 1))
    impurities = (frequencies * losses).sum(axis=2)
    weighted = (impurities * side_weights).sum(axis=1) / tree.node_weights[node]
    subsets = subsets and [subsets[i] for i in valid]
    best_index = int((weighted <= weighted.min() + GAIN_TOLERANCE).argmax())
    if is_selected and subsets:
        best_index = subsets.index(tuple(range(len(values) - 1)) if tree.is_presence_split(node) else selected)
    penalty = float(penalty / tree.node_weights[node]) if params.penalize_splits else 0.0
    arrays = stops[valid], is_missing_left[valid], class_weights, impurities, weighted
    return BinaryCandidates(feature, values, subsets, *arrays, penalty, best_index)


def _list_subsets(table: np.ndarray, has_missing: bool) -> list[tuple[int, ...]]:
    """Return one side of each split of the categories in `table`. Of many categories, only prefixes by class rate."""
    count = len(table)
    if count <= MAX_EXHAUSTIVE_CATEGORIES:
        subsets = (subset for size in range(1, count // 2 + 1) for subset in combinations(range(count), size))
        candidates = [subset for subset in subsets if 2 * len(subset) < count or subset[0] == 0]
    else:
        classes = np.flatnonzero(table.any(axis=0))
        rates = table[:, classes[: 1 if len(classes) == 2 else None]] / table.sum(axis=1, keepdims=True)
        orders = np.argsort(rates.T, kind="stable").tolist()
        candidates = [tuple(sorted(min(order[:i], order[i:], key=len))) for order in orders for i in range(1, count)]
        candidates += [(count - 1,)] if has_missing else []
    # Missing values alone are the right side, as in the tree.
    presence: dict[tuple[int, ...], tuple[int, ...]] = {(count - 1,): tuple(range(count - 1))} if has_missing else {}
    return list(dict.fromkeys(presence.get(subset, subset) for subset in candidates))
