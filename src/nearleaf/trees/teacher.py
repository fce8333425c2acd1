"""The teacher of distillation: the mean of an additive logistic model and a small random forest.

The additive model is accurate where many columns each contribute a little, and the forest where columns interact.
"""

from dataclasses import replace

import numpy as np

from nearleaf.runtime.blas import limit_blas_threads
from nearleaf.trees.binary_builder import grow_binary_tree
from nearleaf.trees.params import CartParams
from nearleaf.trees.prediction import find_terminal_nodes
from nearleaf.trees.shrinkage import compute_node_means, shrink_probabilities
from nearleaf.trees.training_data import TrainingData

FOREST_SIZE = 8
FOREST_ROW_FRACTION = 0.6
FOREST_SHRINKAGE = 10.0
FOREST_PARAMS = CartParams(max_features=0.33, min_samples_leaf=2)
FOREST_WEIGHT = 0.5

SEGMENT_COUNT = 4  # a numeric column's effect is piecewise linear in its rank
MAX_INDICATORS_PER_COLUMN = 32  # for the most frequent categories
LINEAR_SCALE, SEGMENT_SCALE = 3.0, 0.5  # a larger input has a weaker penalty, so effects are shrunk toward a line
RIDGE_PENALTY = 2.0
ITERATION_COUNT = 20


def predict_with_teacher(
    data: TrainingData, matrix: np.ndarray, random: np.random.Generator, thread_count: int
) -> np.ndarray:
    """Fit the teacher on `data`, and return its class probabilities for `matrix`, which starts with `data.matrix`.

    The numeric values of both must be ranks from 0 to 2 x len(data).
    """
    forest_probabilities = _predict_with_forest(data, matrix, random, thread_count)
    with limit_blas_threads():
        additive_probabilities = _predict_with_additive_model(data, matrix)
    return FOREST_WEIGHT * forest_probabilities + (1 - FOREST_WEIGHT) * additive_probabilities


def _predict_with_forest(
    data: TrainingData, matrix: np.ndarray, random: np.random.Generator, thread_count: int
) -> np.ndarray:
    total = np.zeros((len(matrix), data.class_count))
    for seed in random.integers(2**31, size=FOREST_SIZE).tolist():
        rows = random.permutation(len(data))[: 1 + int(FOREST_ROW_FRACTION * len(data))]
        tree = grow_binary_tree(data.take(rows), replace(FOREST_PARAMS, random_state=seed), thread_count).tree
        probabilities = shrink_probabilities(tree, compute_node_means(tree), FOREST_SHRINKAGE)
        total += probabilities.take(find_terminal_nodes(tree, matrix), axis=0)
    return total / FOREST_SIZE


def _make_basis(data: TrainingData, matrix: np.ndarray) -> np.ndarray:
    """Return the additive model's inputs, one per row of the result. The first is the intercept."""
    columns, is_numeric = np.ascontiguousarray(matrix.T), data.category_counts == 0
    is_missing = np.isnan(columns)
    inputs = [np.ones((1, len(matrix)), bool), is_missing[is_missing.any(axis=1)]]
    for column in columns[~is_numeric]:
        counts = np.bincount(np.nan_to_num(column[: len(data)], nan=-1).astype(np.int64) + 1)[1:]
        inputs.append(column == np.argsort(-counts, kind="stable")[:MAX_INDICATORS_PER_COLUMN, None])
    quantiles = np.where(is_missing, 0.5, columns / (2 * len(data)))[is_numeric]
    has_segments = np.count_nonzero(np.diff(np.sort(quantiles[:, : len(data)])), axis=1) >= SEGMENT_COUNT
    scaled = SEGMENT_COUNT * quantiles[has_segments]
    inputs += [SEGMENT_SCALE * (scaled - segment).clip(0, 1) for segment in range(SEGMENT_COUNT)]
    return np.concatenate([*inputs, LINEAR_SCALE * quantiles], dtype=np.float64)


def _predict_with_additive_model(data: TrainingData, matrix: np.ndarray) -> np.ndarray:
    """Fit a multinomial logistic ridge regression, by accelerated steps under Böhning's bound on the Hessian."""
    basis = _make_basis(data, matrix)
    inputs, weights = basis[:, : len(data)], data.weights / data.weights.mean()
    targets = (data.samples.class_codes == np.arange(data.class_count)[:, None]).astype(np.float64)
    penalties = np.full(len(basis), RIDGE_PENALTY)
    penalties[0] *= 1e-3
    weighted_inputs = inputs * weights
    inverse_bound = np.linalg.inv(weighted_inputs @ inputs.T / 2 + np.diag(penalties))
    coefficients = previous = np.zeros((data.class_count, len(basis)))
    for iteration in range(ITERATION_COUNT):
        point = coefficients + iteration / (iteration + 3) * (coefficients - previous)
        gradient = (targets - _compute_softmax(point @ inputs)) @ weighted_inputs.T - penalties * point
        previous, coefficients = coefficients, point + gradient @ inverse_bound
    return _compute_softmax(coefficients @ basis).T


def _compute_softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(axis=0))
    return exponentials / exponentials.sum(axis=0)
