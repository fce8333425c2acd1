"""Grow a binary tree (CART) with the tasks of `trees.builder`, depth first or best first."""

import heapq
import math
from functools import partial
from numbers import Integral
from typing import NamedTuple

import numpy as np

from nearleaf.errors import InputError
from nearleaf.kernels.trees import binary, grow
from nearleaf.kernels.trees.impurity import BinarySplitParams, BinaryWorkspace, CategoryTable
from nearleaf.kernels.trees.node_buffer import LEAF, NodeBuffer
from nearleaf.runtime.threads import map_threaded
from nearleaf.trees import builder, node_buffer
from nearleaf.trees.builder import BaseBuilder, GrowTask
from nearleaf.trees.node_buffer import cache_per_thread, compute_offsets, concatenate_ranges, grow_array, trim_buffer
from nearleaf.trees.params import CartParams
from nearleaf.trees.training_data import TrainingData
from nearleaf.trees.tree import Tree

MAX_TOTAL_WEIGHT = 1e60  # the criteria multiply up to five weights
MAX_INTEGER = 1 << 62
MIN_SPLITS_FOR_TASKS = 64  # with fewer remaining, too many of the splits that tasks make in advance would be discarded


class GrownTree(NamedTuple):
    tree: Tree
    # Per node, after best-first growth: the number of splits that precede its own. Otherwise, and at a leaf, 0.
    split_ranks: np.ndarray


class BinaryTreeBuilder(BaseBuilder):
    """The builder of trees with two children per split."""

    def __init__(self, data: TrainingData, params: CartParams, thread_count: int) -> None:
        super().__init__(data, thread_count, can_expand=False)
        total_weight, feature_count = float(data.weights.sum()), data.matrix.shape[1]
        if total_weight > MAX_TOTAL_WEIGHT:
            raise InputError(f"The sum of sample_weight x class_weight must be below {MAX_TOTAL_WEIGHT:g} for CART.")
        row_counts = np.ones(len(data)) if data.row_counts is None else data.row_counts
        min_leaf_rows = _resolve_row_count(params.min_samples_leaf, row_counts)
        min_leaf_weight = float(params.min_weight_fraction_leaf) * total_weight
        self.split_params = BinarySplitParams(
            is_categorical=data.category_counts > 0,
            row_counts=row_counts,
            has_unit_counts=data.row_counts is None,
            has_leaf_limits=bool(min_leaf_weight > 0 or min_leaf_rows > row_counts.min()),
            is_gini=params.criterion == "gini",
            is_penalized=bool(params.penalize_splits),
            is_best_first=params.max_leaf_nodes is not None,
            min_leaf_rows=min_leaf_rows,
            min_leaf_weight=min_leaf_weight,
            min_split_rows=max(_resolve_row_count(params.min_samples_split, row_counts), 2 * min_leaf_rows),
            min_gain=float(params.min_impurity_decrease) * total_weight,
            max_depth=min(int(params.max_depth or MAX_INTEGER), MAX_INTEGER),
            max_features=resolve_max_features(params.max_features, feature_count),
            seed=int(params.random_state or 0),
            layout=self.layout,
        )
        self.kernel = binary.grow_binary_nodes.select_implementation(
            builder.estimate_steps(len(data), feature_count, params.max_depth)
        )
        self.get_workspace = cache_per_thread(partial(_make_workspace, data))
        self.get_lookup = cache_per_thread(lambda: grow.RowLookup(data.weights, np.empty(len(data), np.uint8)))


def _resolve_row_count(value: int | float, row_counts: np.ndarray) -> float:
    return float(min(value, MAX_INTEGER) if isinstance(value, Integral) else math.ceil(value * row_counts.sum()))


def resolve_max_features(max_features: int | float | str | None, feature_count: int) -> int:
    """Return the number of features to score at each node."""
    if isinstance(max_features, str):
        return max(1, int(math.sqrt(feature_count) if max_features == "sqrt" else math.log2(feature_count)))
    if max_features is None or isinstance(max_features, Integral):
        return int(min(max_features or feature_count, feature_count))
    return max(1, int(max_features * feature_count))


def _make_workspace(data: TrainingData) -> BinaryWorkspace:
    size = int(data.category_counts.max()) + 2
    run_count = min(len(data), size * data.class_count)
    (run_start, entry_start, order), (weights, row_counts, rates) = np.zeros((3, size), np.int64), np.zeros((3, size))
    table = CategoryTable(
        np.empty(run_count, np.int64), np.empty(run_count), run_start, entry_start, weights, row_counts, rates, order
    )
    node_weights, left_weights, left_terms, right_terms = np.zeros((4, data.class_count))
    return BinaryWorkspace(
        table, node_weights, left_weights, left_terms, right_terms, np.empty(len(data) + 1, np.int64)
    )


def grow_binary_tree(data: TrainingData, params: CartParams, thread_count: int) -> GrownTree:
    """Return the tree before cost-complexity pruning and shrinkage."""
    root = BinaryTreeBuilder(data, params, thread_count).make_root_task()
    if params.max_leaf_nodes is None:
        return _build_tree(data, params, builder.run_tasks(root), root.state.rows, None)
    split_count = int(min(params.max_leaf_nodes, len(data))) - 1
    return _build_tree(data, params, _grow_best_first(root, split_count), root.state.rows, split_count)


def _grow_best_first(root: GrowTask, split_count: int) -> list[NodeBuffer]:
    """Return nodes that include the first `split_count` splits in best-first order."""
    progress, thread_count = root.progress, root.builder.thread_count
    max_serial_rows = 2 * builder.MIN_ELEMENTS_PER_THREAD // len(root.state.scores)
    if thread_count == 1 or root.size * len(root.state.scores) < builder.MIN_ELEMENTS_PER_TASK:
        progress["split_budget"] = split_count
        return [root.grow_subtree()]
    remaining_count = split_count
    root.score_node()
    root.split_node()
    while remaining_count and progress["queue_size"]:
        is_large = root.state.stack[0]["size"] > max_serial_rows
        has_enough_subtrees = progress["queue_size"] >= builder.TASKS_PER_THREAD * thread_count
        if not is_large and has_enough_subtrees and remaining_count >= MIN_SPLITS_FOR_TASKS:
            return [trim_buffer(root.buffer), *_grow_queued_subtrees(root, remaining_count)]
        progress["split_budget"], remaining_count = 1, remaining_count - 1
        if not is_large:
            root.run_stages(grow.ALL_STAGES)
        while progress["split_budget"] or progress["stack_size"] > progress["queue_size"]:
            root.score_node()
            root.split_node()
    return [trim_buffer(root.buffer)]


def _grow_queued_subtrees(root: GrowTask, split_count: int) -> list[NodeBuffer]:
    """Distribute the queue over one best-first task per thread, until they have made the next `split_count` splits.

    Best-first order sorts splits by their *priority*: the lowest score that their task has split so far. The tasks run
    in rounds, and one is finished once `split_count` splits are known to precede its next one.
    """
    queue, thread_count = root.state.stack[: root.progress["queue_size"]], root.builder.thread_count
    owners, loads = np.empty(len(queue), np.int64), np.zeros(thread_count)
    for index in np.argsort(-queue["size"]).tolist():
        owners[index] = loads.argmin()
        loads[owners[index]] += queue["size"][index]
    tasks = []
    for owner in range(thread_count):
        records = queue[owners == owner]
        task = GrowTask(root.builder, 1 + owner, root.state[:3], records[0])
        task.state = task.state._replace(stack=grow_array(records[np.lexsort((records["start"], -records["score"]))]))
        task.progress["stack_size"] = task.progress["queue_size"] = len(records)
        tasks.append(task)

    batches: list[tuple[float, int]] = []  # (lowest priority, split count) of each task in each round

    def get_next_priority(task: GrowTask) -> float:
        return min(task.progress["lowest_score"], task.state.stack[0]["score"])

    own_counts = dict.fromkeys(tasks, 0)
    while pending := [task for task in tasks if task.progress["queue_size"] and own_counts[task] < split_count]:
        ahead = {task: sum(count for low, count in batches if low > get_next_priority(task)) for task in pending}
        if not (pending := [task for task in pending if ahead[task] < split_count]):
            break
        made_count = sum(own_counts.values())
        budget = max(split_count - made_count, split_count // 8, 2 * len(pending)) // (2 * len(pending))
        for task in pending:
            task.progress["split_budget"] = budget
        map_threaded(GrowTask.run_until_done, pending, thread_count)
        for task in pending:
            batches.append((task.progress["lowest_score"], budget - int(task.progress["split_budget"])))
            own_counts[task] += batches[-1][1]
    return [trim_buffer(task.buffer) for task in tasks]


def _rank_splits(parents: np.ndarray, records: np.ndarray, split_count: int) -> np.ndarray:
    """Return each node's index in the best-first order of splits, or `split_count` if it is not among those."""
    children = np.full((len(parents), 2), -1)
    children[parents[1:], records["side"][1:]] = np.arange(1, len(parents))
    keys = [*zip((-records["score"]).tolist(), records["start"].tolist(), range(len(parents)), strict=True)]
    is_split, child_pairs = (children[:, 0] >= 0).tolist(), children.tolist()
    queue, order = [keys[0]] if is_split[0] else [], list[int]()
    while queue and len(order) < split_count:
        order.append(node := heapq.heappop(queue)[2])
        for child in child_pairs[node]:
            if is_split[child]:
                heapq.heappush(queue, keys[child])
    ranks = np.full(len(parents), split_count)
    ranks[order] = np.arange(len(order))
    return ranks


def _build_tree(
    data: TrainingData, params: CartParams, buffers: list[NodeBuffer], rows: np.ndarray, split_count: int | None
) -> GrownTree:
    """Derive the splits. Each node's entries are a range of `rows`."""
    buffers = sorted(buffers, key=lambda buffer: buffer.header[0]["first_id"])
    nodes, records = node_buffer.concatenate_buffers(buffers), np.concatenate([buffer.nodes for buffer in buffers])
    parents, splits, ranks = nodes.parents, nodes.splits, np.zeros(len(records), np.int64)
    if split_count is not None:
        ranks = _rank_splits(parents, records, split_count)
        splits, ranks = np.where(ranks < split_count, splits, LEAF), np.where(ranks < split_count, ranks, 0)
    values = data.matrix[nodes.branches, nodes.splits[parents]].astype(np.float64)  # NaN if a child has only missing
    is_categorical, sides = data.category_counts > 0, records["side"].astype(np.int64)
    if is_categorical.any():
        # The first child of a categorical split is the lighter one, so that unseen categories join the majority.
        weights = np.where(np.isnan(values), np.inf, np.add.reduceat(nodes.class_weight_sums, nodes.class_start[:-1]))
        by_side = np.zeros((len(records), 2))
        by_side[parents[1:], sides[1:]] = weights[1:]
        sides[1:] ^= (is_categorical[nodes.splits] & (by_side[:, 0] > by_side[:, 1]))[parents[1:]]
    order, child_start, classes = node_buffer.sort_nodes(nodes._replace(branches=sides, splits=splits))
    feature = splits[order]
    internal = np.flatnonzero(feature != LEAF)
    left, right = order[child_start[internal]], order[child_start[internal] + 1]

    missing_branch, has_missing, row_counts = (
        np.zeros(len(order), np.int64),
        records["has_missing"],
        records["row_count"],
    )
    is_larger_right = (row_counts[right] >= row_counts[left]) & (has_missing[left] == 0)
    missing_branch[internal] = has_missing[right] | is_larger_right
    is_presence = np.isnan(values[right])
    is_subset = is_categorical[feature[internal]] & ~is_presence
    is_numeric = ~(is_subset | is_presence)
    threshold, left_max, right_min = split_values = np.full((3, len(order)), np.nan)
    numeric, bounds = internal[is_numeric], (values[left[is_numeric]], values[right[is_numeric]])
    split_values[:, numeric] = builder.compute_thresholds(data, params, feature[numeric], *bounds, 1), *bounds
    threshold[internal[is_presence]] = np.inf
    subset_nodes = internal[is_subset]
    owners, codes = _find_categories(data, rows, records[left[is_subset]], feature[subset_nodes])
    subset_start = compute_offsets(np.bincount(subset_nodes[owners], minlength=len(order)))
    tree = Tree(
        *(feature, threshold, left_max, right_min, sides[order], child_start, *classes, data.class_weights),
        missing_branch=missing_branch,
        subset_start=subset_start,
        subset_codes=codes,
    )
    return GrownTree(tree, ranks[order])


def _find_categories(
    data: TrainingData, rows: np.ndarray, records: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted (index in `records`, category code) pairs that occur among those nodes' rows."""
    sizes, stride = records["size"].astype(np.int64), int(data.category_counts.max()) + 1
    values = data.matrix[rows[concatenate_ranges(records["start"], sizes)], features.repeat(sizes)]
    pairs = (np.arange(len(records)) * stride).repeat(sizes) + values.astype(np.float64)
    return np.divmod(np.unique(pairs[~np.isnan(pairs)]).astype(np.int64), stride)
