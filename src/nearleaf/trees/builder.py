"""Grow an unpruned tree. Algorithms differ only in the `TreeStrategy` that configures the kernel.

Near the root, the features of one node are distributed over threads. Each smaller subtree becomes one task.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nearleaf.kernels.trees import criteria, grow, status
from nearleaf.kernels.trees.arithmetic import MAX_PADDING
from nearleaf.kernels.trees.node_buffer import LEAF, NO_PARENT, NodeBuffer
from nearleaf.kernels.trees.runs import Runs
from nearleaf.runtime.threads import make_slices, map_threaded
from nearleaf.trees import node_buffer
from nearleaf.trees.node_buffer import UnorderedNodes, cache_per_thread, grow_array, trim_buffer
from nearleaf.trees.params import TreeParams, compute_confidence_params
from nearleaf.trees.presort import make_key_layout, sort_columns
from nearleaf.trees.training_data import TrainingData
from nearleaf.trees.tree import Tree

# From this many categories per training row, a feature's gain is inflated and is excluded from the average gain.
MAX_CATEGORY_RATIO = 0.3
MIN_ELEMENTS_PER_TASK = 60_000
MAX_ELEMENTS_PER_TASK = 20_000_000  # bounds the latency of KeyboardInterrupt
MIN_ELEMENTS_PER_THREAD = 300_000  # of one node; fewer are processed faster than they move to another core's cache
MIN_ROWS_FOR_THREADS = 50_000  # to sort a column
TASKS_PER_THREAD = 4
MIN_PENDING_ELEMENTS = 4_000_000  # lower limit of the memory budget for tasks that wait to run
STEPS_PER_KEY = 10  # when interpreted

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # sorted_columns, rows and weights of a BuilderState


def select_grow_kernel(
    row_count: int, feature_count: int, max_depth: int | None, tree_count: int = 1
) -> Callable[..., int]:
    """Return the growing kernel. It is compiled from now on if this much work amortizes the compilation."""
    return grow.grow_nodes.select_implementation(tree_count * estimate_steps(row_count, feature_count, max_depth))


def estimate_steps(row_count: int, feature_count: int, max_depth: int | None) -> float:
    """Return the cost of growing one tree with an interpreted kernel."""
    return STEPS_PER_KEY * row_count * feature_count * min(max_depth or row_count, math.log2(row_count + 1) / 2)


class BaseBuilder:
    """The training data, the kernel, its parameters and the per-thread workspaces that all tasks share."""

    kernel: Callable[..., int]
    split_params: Any  # this and the workspace have the types that `kernel` takes
    get_workspace: Callable[[], Any]
    get_lookup: Callable[[], grow.RowLookup]

    def __init__(self, data: TrainingData, thread_count: int, can_expand: bool) -> None:
        self.data, self.thread_count, self.layout = data, thread_count, make_key_layout(data)
        self.can_expand = can_expand  # whether an entry with a missing value may be copied to both sides

    def make_root_task(self) -> "GrowTask":
        """Sort the columns, and return a task that holds all rows."""
        row_count, feature_count = self.data.matrix.shape
        capacity = row_count + row_count // 4 if self.can_expand else row_count
        sorted_columns = np.empty((feature_count, capacity), np.int64)
        sort_columns(self.data, self.layout, sorted_columns[:, :row_count], self.thread_count)
        rows, weights, root = np.empty(capacity, np.int32), np.empty(capacity), np.zeros(1, grow.STACK_RECORD)[0]
        rows[:row_count], weights[:row_count] = np.arange(row_count), self.data.weights
        root["size"], root["parent"] = row_count, NO_PARENT
        root["bisected_feature"], root["node"] = grow.SINGLE_NODE, grow.UNSCORED
        return GrowTask(self, 0, (sorted_columns, rows, weights), root)


class TreeBuilder(BaseBuilder):
    """The builder of trees with one child per category."""

    def __init__(self, data: TrainingData, params: TreeParams, thread_count: int, all_thresholds: bool = False) -> None:
        super().__init__(data, thread_count, can_expand=not data.is_complete)
        is_categorical, strategy = data.category_counts > 0, params.strategy
        is_excluded = is_categorical & (data.category_counts >= MAX_CATEGORY_RATIO * data.total_sample_weight - 1e-6)
        max_depth, is_averaged = min(int(params.max_depth or 1 << 62), 1 << 62), ~is_excluded | is_excluded.all()
        limits = float(min(params.min_samples_leaf, 10**300)), max_depth, *compute_confidence_params(params.confidence)
        criterion = criteria.CRITERIA.index(strategy.criterion)
        self.split_params = criteria.SplitParams(
            is_categorical, is_averaged, criterion, strategy.penalize_thresholds, all_thresholds, *limits, self.layout
        )
        self.kernel = select_grow_kernel(len(data), len(is_categorical), max_depth)
        self.get_workspace = cache_per_thread(partial(_make_workspace, data))
        self.get_lookup = cache_per_thread(lambda: grow.RowLookup(np.empty(len(data)), np.empty(len(data), np.uint8)))


def _make_workspace(data: TrainingData) -> criteria.Workspace:
    size = len(data) + data.class_count + MAX_PADDING
    (cumulative_weights, gains, right_bits), (ends, run_classes) = np.zeros((3, size)), np.zeros((2, size), np.int32)
    runs = Runs(np.zeros(size, bool), ends, cumulative_weights)
    per_class = np.zeros(data.class_count), np.zeros(data.class_count), np.zeros(data.class_count)
    return criteria.Workspace(runs, gains, right_bits, run_classes, *per_class, np.zeros(size, np.int64))


class GrowTask:
    """The growth of the subtree of one node range."""

    def __init__(self, builder: BaseBuilder, task_id: int, entries: Entries, node_range: np.void) -> None:
        stack, progress = np.empty(32, grow.STACK_RECORD), np.zeros(1, grow.PROGRESS)
        stack[0], progress["stack_size"], progress["lowest_score"] = node_range, 1, np.inf
        self.builder, self.progress, self.size = builder, progress[0], int(node_range["size"])
        self.state = grow.BuilderState(*entries, stack, progress, np.empty(len(entries[0]), criteria.FEATURE_SCORE))
        self.buffer = node_buffer.make_node_buffer(task_id, self.size, builder.data.class_count)

    @property
    def top(self) -> np.void:
        return self.state.stack[self.progress["stack_size"] - 1]

    def run_stages(self, stages: int, features: slice = slice(None), lookup: grow.RowLookup | None = None) -> int:
        """Call the kernel, enlarging any buffer that it reports as full. Return DONE or PAUSED."""
        builder, (start, stop, _) = self.builder, features.indices(len(self.state.scores))
        shared = builder.split_params, builder.data.samples, builder.get_workspace(), lookup or builder.get_lookup()
        while True:
            code = builder.kernel(*shared, self.state, self.buffer, stages, start, stop)
            if code == status.NEEDS_ENTRIES:
                sorted_columns, rows, weights = (grow_array(array, 1.5) for array in self.state[:3])
                self.state = self.state._replace(sorted_columns=sorted_columns, rows=rows, weights=weights)
            elif code == status.NEEDS_STACK:
                self.state = self.state._replace(stack=grow_array(self.state.stack))
            elif code == status.NEEDS_NODES:
                self.buffer = node_buffer.grow_buffer(self.buffer)
            else:
                return code

    def score_node(self) -> None:
        """Run the OPEN and SCORE stages on the top range, with the features distributed over threads."""
        self.run_stages(grow.OPEN)
        if self.progress["needs_scoring"]:
            self._run_threaded(grow.SCORE, self.top["size"])

    def split_node(self) -> None:
        """Run the SPLIT and PARTITION stages on the top range, with the features distributed over threads."""
        self.run_stages(grow.SPLIT)
        if self.progress["partition_size"]:
            self._run_threaded(grow.PARTITION, self.progress["partition_size"])

    def _run_threaded(self, stage: int, size: int) -> None:
        feature_count = len(self.state.scores)
        thread_count = max(1, min(self.builder.thread_count, size * feature_count // MIN_ELEMENTS_PER_THREAD))
        batch_size = max(1, min(-(-feature_count // thread_count), 2 * MIN_ELEMENTS_PER_THREAD // size))
        run_stage = partial(self.run_stages, stage, lookup=self.builder.get_lookup())
        map_threaded(run_stage, make_slices(feature_count, batch_size), thread_count)

    def split_off_task(self, task_id: int, has_missing_values: bool) -> "GrowTask":
        """Pop the top range as a new task. Without missing values it cannot expand, so it needs no copy."""
        node_range, (columns, rows, weights) = self.top.copy(), self.state[:3]
        self.progress["stack_size"] -= 1
        if has_missing_values:
            entries = slice(node_range["start"], node_range["start"] + node_range["size"])
            columns, rows, weights = (grow_array(array[..., entries], 1.25) for array in (columns, rows, weights))
            node_range["start"] = 0
        return GrowTask(self.builder, task_id, (columns, rows, weights), node_range)

    def run_until_done(self) -> None:
        """Run until no work remains. Each kernel call goes through `map_threaded`, which can cancel the fit."""
        while map_threaded(self.run_stages, [grow.ALL_STAGES], 1) == [status.PAUSED]:
            pass

    def grow_subtree(self) -> NodeBuffer:
        self.run_until_done()
        return trim_buffer(self.buffer)


def grow_tree(data: TrainingData, params: TreeParams, thread_count: int) -> Tree:
    """Return the unpruned tree, without the splits that pruning at `params.confidence` is certain to remove."""
    nodes = node_buffer.concatenate_buffers(run_tasks(TreeBuilder(data, params, thread_count).make_root_task()))
    return _build_tree(data, params, nodes, thread_count)


def run_tasks(root: GrowTask) -> list[NodeBuffer]:
    """Grow the whole tree depth first, and return the tasks' buffers."""
    (row_count, feature_count), thread_count = root.builder.data.matrix.shape, root.builder.thread_count
    target_size = row_count * feature_count // (1 if thread_count == 1 else TASKS_PER_THREAD * thread_count)
    max_task_rows = min(max(target_size, MIN_ELEMENTS_PER_TASK), MAX_ELEMENTS_PER_TASK) // feature_count
    if row_count <= max_task_rows:
        return [root.grow_subtree()]
    max_key = root.state.sorted_columns[:, row_count - 1].max()
    has_missing_values = root.builder.can_expand and max_key >= root.builder.layout.min_missing_key
    buffers: list[NodeBuffer] = []
    while root.progress["stack_size"]:
        tasks: list[GrowTask] = []
        pending_count = 0  # missing values can multiply the entries, so tasks run in batches of bounded size
        while root.progress["stack_size"] and pending_count <= max(row_count, MIN_PENDING_ELEMENTS // feature_count):
            if root.top["size"] > max_task_rows:
                root.score_node()
                root.split_node()
            else:
                tasks.append(root.split_off_task(1 + len(buffers) + len(tasks), has_missing_values))
                pending_count += tasks[-1].size
        tasks.sort(key=lambda task: -task.size)
        buffers += map_threaded(GrowTask.grow_subtree, tasks, thread_count, label="Growing the tree")
    return [trim_buffer(root.buffer), *buffers]


def _build_tree(data: TrainingData, params: TreeParams, nodes: UnorderedNodes, thread_count: int) -> Tree:
    """Derive branches and thresholds. `nodes.branches` holds training rows, whose values identify the branches."""
    parent_features, groups = nodes.splits[nodes.parents], nodes.parents + 1
    values = data.matrix[nodes.branches, parent_features].astype(np.float64)
    values[0], group_minima = 0, np.full(len(values) + 1, np.inf)  # node 0 is the root
    np.minimum.at(group_minima, groups, values)
    is_categorical = data.category_counts > 0
    branches = np.where(is_categorical[parent_features], values, values > group_minima[groups]).astype(np.int64)
    order, child_start, classes = node_buffer.sort_nodes(nodes._replace(branches=branches))
    feature = nodes.splits[order]
    numeric = np.flatnonzero((feature != LEAF) & ~is_categorical[feature])
    bounds = values[order[child_start[numeric]]], values[order[child_start[numeric] + 1]]
    threshold, left_max, right_min = split_values = np.full((3, len(order)), np.nan)
    split_values[:, numeric] = compute_thresholds(data, params, feature[numeric], *bounds, thread_count), *bounds
    return Tree(feature, threshold, left_max, right_min, branches[order], child_start, *classes, data.class_weights)


def compute_thresholds(
    data: TrainingData, params: TreeParams, features: np.ndarray, left: np.ndarray, right: np.ndarray, thread_count: int
) -> np.ndarray:
    """Return a threshold in [left, right) for each split of `features`, by `params.strategy.threshold_rule`."""
    midpoints = left / 2 + right / 2
    thresholds = np.where((left <= midpoints) & (midpoints < right), midpoints, left)
    if params.strategy.threshold_rule == "midpoint":
        return thresholds
    # 0.4 is the decimal midpoint of 0.1 and 0.7, but exceeds their binary midpoint by a rounding error.
    tolerance = 2 * np.finfo(float).eps * np.maximum(-left, right)
    thresholds += np.where(tolerance < right / 2 - thresholds / 2, tolerance, 0.0)

    def round_down(feature: int) -> None:
        values, mask = np.sort(data.matrix[:, feature]).astype(np.float64, copy=False), features == feature
        thresholds[mask] = values[values.searchsorted(thresholds[mask], "right") - 1]

    map_threaded(round_down, np.unique(features).tolist(), thread_count if len(data) > MIN_ROWS_FOR_THREADS else 1)
    return thresholds + 0.0  # normalizes -0.0, since either zero may be sorted last
