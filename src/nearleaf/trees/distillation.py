"""Distillation: grow a tree on a teacher's probabilities, for the training rows and for synthetic rows near them.

The teacher's smooth probabilities and the additional rows remove much of the variance of greedy splits. The result is
still one plain tree, and its counts are those of the real training rows.
"""

from dataclasses import replace

import numpy as np

from nearleaf.trees.binary_builder import GrownTree, grow_binary_tree
from nearleaf.trees.builder import compute_thresholds
from nearleaf.trees.node_buffer import compute_offsets
from nearleaf.trees.params import CartParams
from nearleaf.trees.prediction import find_terminal_nodes
from nearleaf.trees.shrinkage import compute_node_means
from nearleaf.trees.teacher import predict_with_teacher
from nearleaf.trees.training_data import TrainingData, make_training_data

MAX_SYNTHETIC_ROWS = 1_500
MAX_SYNTHETIC_ROWS_PER_ROW = 6
REPLACEMENT_PROBABILITY = 0.15  # that a synthetic row takes a value from its donor
TEACHER_ROW_COUNT = 60.0  # a node's probabilities count the teacher's mean as this many rows, beside the real labels
MAX_FLOAT32_INTEGER = 2**24
MIN_ENTRY_WEIGHT = 0.125
PROBABILITY_QUANTUM = 2.0**-12  # absorbs the rounding differences between BLAS builds


def grow_cart(data: TrainingData, params: CartParams, thread_count: int) -> GrownTree:
    """Return the tree before cost-complexity pruning and shrinkage, distilled if `params.distill`."""
    if not params.distill:
        return grow_binary_tree(data, params, thread_count)
    random, sorted_values = np.random.default_rng(params.random_state or 0), np.sort(data.matrix.T.astype(np.float64))
    ranked = replace(data, matrix=_convert_to_ranks(data, sorted_values))
    matrix, weights = _add_synthetic_rows(ranked, random)
    probabilities = predict_with_teacher(ranked, matrix, random, thread_count)
    student, ranks = grow_binary_tree(_make_entries(data, matrix, weights, probabilities, random), params, thread_count)

    sums = np.zeros((len(student), data.class_count))
    np.add.at(sums, (find_terminal_nodes(student, ranked.matrix), data.samples.class_codes), data.weights)
    sums = student.sum_subtrees(sums)
    posterior = sums / data.weights.mean() + TEACHER_ROW_COUNT * compute_node_means(student)
    threshold, left_max, right_min = split_values = np.array([student.threshold, student.left_max, student.right_min])
    numeric = np.flatnonzero(np.isfinite(threshold))
    left, right = sorted_values[student.feature[numeric], split_values[1:, numeric].astype(np.int64) // 2]
    split_values[:, numeric] = compute_thresholds(data, params, student.feature[numeric], left, right, 1), left, right
    tree = replace(
        student,
        threshold=threshold,
        left_max=left_max,
        right_min=right_min,
        class_start=compute_offsets(np.count_nonzero(sums, axis=1)),
        class_codes=sums.nonzero()[1].copy(),
        class_weight_sums=sums[sums > 0],
        class_weights=data.class_weights,
        node_probabilities=posterior / posterior.sum(axis=1, keepdims=True),
    )
    return GrownTree(tree, ranks)


def _convert_to_ranks(data: TrainingData, sorted_values: np.ndarray) -> np.ndarray:
    """Replace each number by the sum of its first and last index in `sorted_values`. Integers sort fastest."""
    is_narrow = 2 * max(len(data), data.category_counts.max()) < MAX_FLOAT32_INTEGER
    ranks = np.empty(data.matrix.shape, np.float32 if is_narrow else np.float64)
    ranks[:, data.category_counts > 0] = data.matrix[:, data.category_counts > 0]
    for feature in np.flatnonzero(data.category_counts == 0):
        values, column = sorted_values[feature], data.matrix[:, feature]
        indices = values.searchsorted(column) + values.searchsorted(column, "right") - 1
        ranks[:, feature] = np.where(np.isnan(column), np.nan, indices)
    return ranks


def _add_synthetic_rows(data: TrainingData, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the training rows followed by the synthetic rows, and the weights of all."""
    count = min(MAX_SYNTHETIC_ROWS, MAX_SYNTHETIC_ROWS_PER_ROW * len(data))
    bases, donors = random.choice(len(data), (2, count), p=data.weights / data.weights.sum())
    is_replaced = random.random((count, data.matrix.shape[1]), np.float32) < REPLACEMENT_PROBABILITY
    matrix = np.concatenate([data.matrix, np.where(is_replaced, data.matrix[donors], data.matrix[bases])])
    return matrix, np.append(data.weights / data.weights.mean(), np.ones(count))


def _make_entries(
    data: TrainingData, matrix: np.ndarray, weights: np.ndarray, probabilities: np.ndarray, random: np.random.Generator
) -> TrainingData:
    """Return one weighted row for each probable class of each row. Only the real rows count in the leaf size.

    A small probability is rounded at random to 0 or to a minimum, which keeps its expectation and bounds the size.
    """
    probabilities = np.rint(probabilities / PROBABILITY_QUANTUM) * PROBABILITY_QUANTUM
    minima = np.minimum(MIN_ENTRY_WEIGHT, probabilities.mean(axis=0) / 2 + PROBABILITY_QUANTUM)
    minima = np.maximum(minima, MIN_ENTRY_WEIGHT * (data.class_count - 2) / data.class_count)
    is_top = probabilities.argmax(axis=1)[:, None] == np.arange(data.class_count)
    rows, codes = (is_top | (probabilities > minima * random.random(probabilities.shape))).nonzero()
    entry_weights = np.maximum(probabilities[rows, codes], minima[codes]) * weights[rows]
    entries = make_training_data(matrix[rows], data.category_counts, codes, np.arange(data.class_count), entry_weights)
    row_counts = np.zeros(len(matrix))
    row_counts[: len(data)] = 1 if data.row_counts is None else data.row_counts
    return replace(entries, row_counts=row_counts[rows] * is_top[rows, codes])
