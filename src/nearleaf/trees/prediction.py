"""Apply a tree to encoded rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearleaf.data.table import Matrix
from nearleaf.data.targets import select_classes
from nearleaf.kernels.trees import traversal
from nearleaf.kernels.trees.traversal import BLOCK_SIZE, FlatMatrix
from nearleaf.runtime.threads import make_slices, map_threaded
from nearleaf.trees.training_data import flatten_matrix, make_contiguous
from nearleaf.trees.tree import Tree

MAX_ROWS_PER_TASK = 16_384
MAX_STEPS_PER_TASK = 50_000_000  # if every row visited every node; bounds the latency of KeyboardInterrupt
MAX_PROBABILITIES_PER_TASK = 1 << 20
FRAGMENTS_PER_ROW = 16  # workspace capacity of `accumulate_probabilities`, for a full block
MAX_PREFETCH_BYTES = 512  # per row; the splits read too small a fraction of a wider row
STEPS_PER_ROW = 60  # when interpreted


class NodeVisit(NamedTuple):
    node: int
    fraction: float
    is_terminal: bool  # a leaf, or a split that has no branch for the row's category


def find_decision_path(tree: Tree, row: np.ndarray) -> list[NodeVisit]:
    """Return every node that one row reaches, in pre-order."""
    visits, stack, matrix = [], [(0, 1.0)], FlatMatrix(row, 0, 1)
    while stack:
        node, fraction = stack.pop()
        stack_size = len(stack)
        if not tree.is_binary and traversal.is_missing(tree.packed, matrix, 0, node):
            stack += [(i, fraction * float(tree.branch_fractions[i])) for i in reversed(tree.get_children(node))]
        elif (child := int(traversal.get_next_node(tree.packed, matrix, 0, node, True))) != node:
            stack.append((child, fraction))
        visits.append(NodeVisit(node, fraction, len(stack) == stack_size))
    return visits


def find_terminal_nodes(tree: Tree, matrix: Matrix, thread_count: int = 1) -> np.ndarray:
    """Return the last node that each row reaches with fraction 1: where it stops, or first takes every child."""
    job, result = _PredictionJob(tree, matrix), np.empty(len(matrix), np.int64)

    def predict_batch(rows: slice) -> None:
        nodes, _ = job.apply_tree(rows)
        result[rows] = np.maximum(nodes, ~nodes)

    job.map_batches(predict_batch, thread_count)
    return result


def predict_proba(tree: Tree, matrix: Matrix, thread_count: int = 1) -> np.ndarray:
    """Return the class probabilities, with shape (row_count, class_count)."""
    job, result = _PredictionJob(tree, matrix), np.zeros((len(matrix), tree.class_count))

    def predict_batch(rows: slice) -> None:
        nodes, _ = job.apply_tree(rows)
        job.accumulate_probabilities(rows, np.arange(len(nodes)), nodes, result[rows])

    job.map_batches(predict_batch, thread_count)
    return result


def predict_codes(tree: Tree, matrix: Matrix, thread_count: int = 1) -> np.ndarray:
    """Return each row's class code. Probabilities are computed only for the rows that reach several nodes."""
    job, result = _PredictionJob(tree, matrix), np.empty(len(matrix), np.int64)

    def predict_batch(rows: slice) -> None:
        nodes, fractional_count = job.apply_tree(rows)
        tree.predicted_classes.take(nodes, out=result[rows], mode="clip")
        if fractional_count:
            indices, probabilities = np.flatnonzero(nodes < 0), np.zeros((fractional_count, tree.class_count))
            job.accumulate_probabilities(rows, indices, nodes, probabilities)
            result[rows][indices] = select_classes(np.asfortranarray(probabilities))

    job.map_batches(predict_batch, thread_count)
    return result


class _PredictionJob:
    """Runs the kernels of `kernels.trees.traversal` on batches of one matrix."""

    def __init__(self, tree: Tree, matrix: Matrix) -> None:
        self.tree, self.matrix = tree, flatten_matrix(make_contiguous(matrix))
        self.row_count, column_count = matrix.shape
        self.prefetch_count = column_count if column_count * matrix.dtype.itemsize <= MAX_PREFETCH_BYTES else 0

    def map_batches(self, predict_batch: Callable[[slice], None], thread_count: int) -> None:
        if self.row_count == 1:
            predict_batch(slice(0, 1))
            return
        max_rows = min(MAX_STEPS_PER_TASK // len(self.tree), MAX_PROBABILITIES_PER_TASK // self.tree.class_count)
        batch_size = max(BLOCK_SIZE, min(max_rows, MAX_ROWS_PER_TASK))
        map_threaded(predict_batch, make_slices(self.row_count, batch_size), thread_count)

    def apply_tree(self, rows: slice) -> tuple[np.ndarray, int]:
        nodes, workspace = np.empty(rows.stop - rows.start, np.int64), np.empty((4, BLOCK_SIZE), np.int64)
        kernel = traversal.apply_tree.select_implementation(STEPS_PER_ROW * self.row_count)
        return nodes, kernel(self.tree.packed, self._slice_matrix(rows), self.prefetch_count, workspace, nodes)

    def accumulate_probabilities(self, rows: slice, indices: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
        tree, capacity = self.tree, max(len(self.tree), FRAGMENTS_PER_ROW * min(len(indices), BLOCK_SIZE))
        values = tree.branch_fractions, *tree.sparse_probabilities
        workspaces = np.empty((8, capacity), np.int64), np.empty((2, capacity))
        kernel = traversal.accumulate_probabilities.select_implementation(STEPS_PER_ROW * self.row_count)
        kernel(tree.packed, self._slice_matrix(rows), values, indices, nodes, *workspaces, out)

    def _slice_matrix(self, rows: slice) -> FlatMatrix:
        values, row_stride, column_stride = self.matrix
        return FlatMatrix(values[rows.start * row_stride :], row_stride, column_stride) if rows.start else self.matrix
