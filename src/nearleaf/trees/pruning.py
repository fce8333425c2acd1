"""Error-based pruning, as in C4.5: collapse subtrees that remove no training error, then prune by estimated error."""

import math
from collections.abc import Callable
from functools import partial
from threading import Lock

import numpy as np

from nearleaf.kernels.trees import prune, route, status
from nearleaf.kernels.trees.node_buffer import LEAF, NO_PARENT, NodeBuffer
from nearleaf.runtime.threads import map_threaded
from nearleaf.trees import node_buffer
from nearleaf.trees.node_buffer import UnorderedNodes, cache_per_thread, grow_array
from nearleaf.trees.params import compute_confidence_params
from nearleaf.trees.training_data import TrainingData, flatten_matrix
from nearleaf.trees.tree import Tree

MIN_ERROR_REDUCTION = 1e-3  # the training error that a subtree must remove to avoid being collapsed
MAX_ENTRIES_PER_CALL = 10_000_000
MIN_ENTRIES_PER_TASK = 1_500
MIN_ROWS_FOR_THREADS = 200_000
ROWS_PER_NODE = 40  # pruning one node costs as much as this many rows
TASKS_PER_THREAD = 8
MAX_PENDING_ENTRIES_PER_ROW = 8  # held by the tasks that wait for their descendants
INITIAL_STACK_CAPACITY = 64
STEPS_PER_ENTRY = 12  # when interpreted


def select_prune_kernel(row_count: int, tree_count: int = 1) -> Callable[..., int]:
    """Return the pruning kernel. It is compiled from now on if this much work amortizes the compilation."""
    level_count = math.log2(row_count + 1) / 2
    return prune.prune_nodes.select_implementation(STEPS_PER_ENTRY * tree_count * row_count * level_count)


def compute_training_errors(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's misclassified training weight as a leaf, and the sum of that over its subtree's leaves."""
    leaf_errors = tree.node_weights - np.maximum.reduceat(tree.class_weight_sums, tree.class_start[:-1])
    return leaf_errors, tree.sum_subtrees(np.where(tree.feature == LEAF, leaf_errors, 0.0))


def find_retained_splits(tree: Tree) -> np.ndarray:
    """Return, for each node, its index if its subtree has a lower training error than a leaf, and otherwise LEAF."""
    leaf_errors, subtree_errors = compute_training_errors(tree)
    return np.where(subtree_errors < leaf_errors - MIN_ERROR_REDUCTION, np.arange(len(tree)), LEAF)


def collapse_tree(tree: Tree, splits: np.ndarray) -> Tree:
    """Return the tree without the descendants of the nodes for which `splits` is LEAF."""
    return tree.keep_splits(splits != LEAF)


def _build_tree(source: Tree, nodes: UnorderedNodes) -> Tree:
    """Return the tree of `nodes`, whose splits are node indices in `source`."""
    order, child_start, classes = node_buffer.sort_nodes(nodes)
    splits = nodes.splits[order]
    arrays = source.threshold, source.left_max, source.right_min
    threshold, left_max, right_min = (np.where(splits == LEAF, np.nan, array[splits]) for array in arrays)
    feature, branch = np.where(splits == LEAF, LEAF, source.feature[splits]), nodes.branches[order]
    return Tree(feature, threshold, left_max, right_min, branch, child_start, *classes, source.class_weights)


class PruneTask:
    """The pruning of one node's subtree, apart from the descendants that have their own tasks."""

    def __init__(self, job: "PruningJob", node: int, parent_id: int, rows: np.ndarray, weights: np.ndarray) -> None:
        self.job, self.node, self.size, self.pending_count = job, node, len(rows), 0
        self.parent: PruneTask | None = None
        state, decision = np.zeros(1, prune.PRUNING_STATE), np.zeros(1, prune.DECISION)
        self.pruner = prune.Pruner(job.results, state, decision, job.data.samples, *job.confidence)
        self.state, state["stack_size"], state["parent"] = state[0], 1, parent_id
        self.rows, self.weights = grow_array(rows, 3), grow_array(weights, 3)
        self.frames = np.zeros(INITIAL_STACK_CAPACITY, route.PRUNING_FRAME)
        root = self.frames[0]
        root["node"], root["branch"], root["buffer_index"] = node, job.tree.branch[node], route.UNOPENED
        root["stop"] = root["free"] = self.size
        self.buffer = node_buffer.make_node_buffer(node, min(self.size, 4 * len(job.tree)), job.data.class_count)

    def run_kernel(self, budget: int) -> int:
        """Route about `budget` entries, enlarging any buffer that the kernel reports as full. Return DONE or PAUSED."""
        job, self.state["budget"] = self.job, budget
        while True:
            stack = route.PruningStack(self.rows, self.weights, self.frames, *job.get_sort_buffers())
            code = job.kernel(job.splits, self.pruner, stack, self.buffer)
            if code == status.NEEDS_ENTRIES:
                self.rows, self.weights = grow_array(self.rows), grow_array(self.weights)
            elif code == status.NEEDS_STACK:
                self.frames = grow_array(self.frames)
            elif code == status.NEEDS_NODES:
                self.buffer = node_buffer.grow_buffer(self.buffer)
            else:
                return code

    def find_large_branches(self, min_count: int) -> list[np.void]:
        """Route the node's entries, and return the frames of the child splits with `min_count` non-missing entries."""
        self.run_kernel(budget=1)
        frames = self.frames[1 : self.state["stack_size"]]
        is_split = self.job.results["split"][frames["node"]] != LEAF
        return list(frames[is_split & (frames["stop"] - frames["start"] >= min_count)])

    def split_off_task(self, frame: np.void) -> "PruneTask":
        """Return a task for a frame from `find_large_branches`. It must finish before this task continues."""
        known, extra = slice(frame["start"], frame["stop"]), slice(frame["extra_start"], frame["extra_stop"])
        entries = (np.concatenate((array[known], array[extra])) for array in (self.rows, self.weights))
        task = PruneTask(self.job, int(frame["node"]), int(self.buffer.header[0]["first_id"]), *entries)
        root, task.parent = task.frames[0], self
        root["stop"] = root["extra_start"] = known.stop - known.start
        root["extra_stop"], root["fraction"] = task.size, frame["fraction"]
        self.pending_count += 1
        return task

    def prune_subtree(self) -> NodeBuffer:
        """Run until the stack is empty. Each kernel call goes through `map_threaded`, which can cancel the fit."""
        while map_threaded(self.run_kernel, [MAX_ENTRIES_PER_CALL], 1) != [status.DONE]:
            pass
        self.job.results[self.node]["is_done"] = True
        del self.rows, self.weights
        return node_buffer.trim_buffer(self.buffer)


class PruningJob:
    """The state that all tasks of one pruning share. `splits` is from `find_retained_splits(tree)`."""

    def __init__(self, data: TrainingData, tree: Tree, splits: np.ndarray, confidence: float) -> None:
        self.data, self.tree, self.confidence = data, tree, compute_confidence_params(confidence)
        matrix = flatten_matrix(data.matrix)
        self.splits = route.Splits(tree.feature, tree.threshold, tree.branch, tree.child_start, matrix)
        self.results = np.zeros(len(tree) + 1, prune.NODE_RESULT)
        self.results["split"][:-1], self.results["split"][-1] = splits, LEAF
        self.get_sort_buffers = cache_per_thread(partial(_make_sort_buffers, data))
        self.kernel = select_prune_kernel(len(data))

    def make_root_task(self) -> PruneTask:
        return PruneTask(self, 0, NO_PARENT, np.arange(len(self.data), dtype=np.int32), self.data.weights)

    def run_tasks(self, thread_count: int) -> list[NodeBuffer]:
        """Prune bottom-up. The thread that finishes the last child task of a node continues with that node's task."""
        if thread_count == 1 or len(self.data) + ROWS_PER_NODE * len(self.tree) < MIN_ROWS_FOR_THREADS:
            return [self.make_root_task().prune_subtree()]
        lock, buffers = Lock(), []

        def prune_upward(task: PruneTask) -> None:
            buffers.append(task.prune_subtree())
            while task.parent:
                task = task.parent
                with lock:
                    task.pending_count -= 1
                    if task.pending_count:
                        return
                buffers.append(task.prune_subtree())

        ready_tasks = [task for task in reversed(self._make_tasks(thread_count)) if not task.pending_count]
        map_threaded(prune_upward, ready_tasks, thread_count)
        return buffers

    def build_tree(self, buffers: list[NodeBuffer]) -> Tree:
        return _build_tree(self.tree, node_buffer.concatenate_buffers(buffers))

    def _make_tasks(self, thread_count: int) -> list[PruneTask]:
        """Return tasks for the top of the tree, in level order."""
        min_count = max(MIN_ENTRIES_PER_TASK, len(self.data) // (TASKS_PER_THREAD * thread_count))
        tasks, capacity = [self.make_root_task()], MAX_PENDING_ENTRIES_PER_ROW * len(self.data)
        for task in tasks:
            for frame in task.find_large_branches(min_count) if capacity > 0 and task.size > 2 * min_count else ():
                if capacity > 0:
                    tasks.append(task.split_off_task(frame))
                    capacity -= tasks[-1].size
        return tasks


def _make_sort_buffers(data: TrainingData) -> tuple[np.ndarray, ...]:
    row_buffer, codes, ranks = np.empty((3, len(data)), np.int32)
    return row_buffer, np.empty(len(data)), codes, ranks, np.zeros(max(2, data.category_counts.max()) + 1, np.int64)


def prune_tree(data: TrainingData, tree: Tree, splits: np.ndarray, confidence: float | None, thread_count: int) -> Tree:
    """Return the tree collapsed to `splits`, from `find_retained_splits`, and pruned unless `confidence` is None."""
    if confidence is None or splits[0] == LEAF:
        return collapse_tree(tree, splits)
    job = PruningJob(data, tree, splits, confidence)
    return job.build_tree(job.run_tasks(thread_count))
