"""Hyperparameter search for CART. One tree per fold, grown best first, scores every size and every shrinkage."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.kernels.trees.binary import grow_binary_nodes
from nearleaf.model_selection.evaluation import Z_95
from nearleaf.model_selection.metrics import Scorer, compute_neg_brier_score
from nearleaf.model_selection.search_results import SCORE_TIE_TOLERANCE, SearchResult, build_cv_results
from nearleaf.model_selection.splitters import Fold
from nearleaf.model_selection.tree_search import CLASS_WEIGHTS, make_default_folds, map_tree_tasks
from nearleaf.trees.builder import estimate_steps
from nearleaf.trees.distillation import MAX_SYNTHETIC_ROWS_PER_ROW, grow_cart
from nearleaf.trees.params import CartParams
from nearleaf.trees.prediction import find_terminal_nodes
from nearleaf.trees.shrinkage import compute_node_means, shrink_probabilities
from nearleaf.trees.training_data import prepare_dataset
from nearleaf.trees.tree import LEAF, Tree

CART_TUNABLE = frozenset({"max_leaf_nodes", "shrinkage", "distill", "min_samples_leaf"})

SHRINKAGES = (10.0, 3.0, 30.0, 0.3, 100.0, 300.0)  # the first wins a tie
DISTILLED_LEAF_SIZE = 3
ROWS_PER_DISTILLED_LEAF = 10  # sets a limit that is not raised, since that would fit every teacher again
INITIAL_MAX_LEAVES = 512
MAX_LEAVES_GROWTH = 16  # the factor on the limit, while the selected size is within half of it
# A smaller tree may lose this fraction of the best one's loss, or of its gain over one leaf if that is less.
SCORE_TOLERANCE = 0.01
READABLE_LEAF_COUNT = 32  # a larger tree must gain more than the sampling error of the score
MIN_SIGNIFICANCE_TEST_ROWS = 50  # on fewer rows, the test against one leaf has too little power

# Beyond these limits, the training rows alone determine the splits, or the teacher costs too much.
MIN_DISTILLED_ROWS, MAX_DISTILLED_ROWS = 50, 10_000
MAX_DISTILLED_FEATURES, MAX_DISTILLED_CLASSES = 128, 32


@dataclass(frozen=True, eq=False)
class _FoldTree:
    """The largest tree of one fold, and the fold's test rows."""

    tree: Tree
    split_ranks: np.ndarray
    test_leaves: np.ndarray
    y_true: np.ndarray
    weights: np.ndarray | None

    @cached_property
    def means(self) -> np.ndarray:
        return compute_node_means(self.tree)

    def find_test_nodes(self, leaf_count: int) -> np.ndarray:
        """Return the leaf of each test row in the tree that stops growing at `leaf_count` leaves."""
        parents, nodes = self.tree.parents, np.arange(len(self.tree))
        for level in self.tree.levels[1:]:
            is_reached = self.split_ranks[parents[level]] < leaf_count - 1
            nodes[level] = np.where(is_reached, nodes[level], nodes[parents[level]])
        return nodes[self.test_leaves]

    def score_candidates(self, leaf_counts: np.ndarray, shrinkages: Sequence[float], score: Scorer) -> np.ndarray:
        """Return the scores, with shape (len(leaf_counts), len(shrinkages))."""
        tables = (shrink_probabilities(self.tree, self.means, shrinkage) for shrinkage in shrinkages)
        if score is compute_neg_brier_score:
            return np.transpose([self._compute_brier_scores(table, leaf_counts) for table in tables])
        test_nodes = [self.find_test_nodes(leaf_count) for leaf_count in leaf_counts]
        return np.transpose(
            [[score(table[nodes], self.y_true, self.weights) for nodes in test_nodes] for table in tables]
        )

    @cached_property
    def _test_weight_sums(self) -> np.ndarray:
        sums = np.bincount(self.test_leaves * self.tree.class_count + self.y_true, self.weights, self.means.size)
        return self.tree.sum_subtrees(sums.reshape(self.means.shape).astype(np.float64))

    def _compute_brier_scores(self, probabilities: np.ndarray, leaf_counts: np.ndarray) -> np.ndarray:
        """Return `compute_neg_brier_score` for every size at once, from the change in loss that each split makes."""
        tree, sums = self.tree, self._test_weight_sums
        losses = (((probabilities**2).sum(axis=1, keepdims=True) + 1 - 2 * probabilities) * sums).sum(axis=1)
        changes = np.where(tree.feature == LEAF, 0, np.bincount(tree.parents[1:], losses[1:], len(tree)) - losses)
        totals = np.append(losses[0], np.bincount(self.split_ranks, changes)).cumsum()
        return -totals.take(leaf_counts - 1, mode="clip") / (sums[0].sum() * (2 if tree.class_count == 2 else 1))


def tune_cart(
    dataset: Dataset,
    params: CartParams,
    tuned_parameters: Collection[str] = CART_TUNABLE,
    *,
    score: Scorer = compute_neg_brier_score,
    folds: Sequence[Fold] | None = None,
    thread_count: int = 1,
) -> SearchResult[CartParams]:
    """Select the smallest tree that scores within a tolerance of the best.

    `tuned_parameters` are among CART_TUNABLE and "class_weight". If the size is tuned, `params.max_leaf_nodes` is its
    upper limit. The search sets `criterion` and `penalize_splits`.
    """
    folds = make_default_folds(dataset) if folds is None else folds
    tunes_size, size_limit = (
        "max_leaf_nodes" in tuned_parameters,
        min(params.max_leaf_nodes or len(dataset), len(dataset)),
    )
    variants = [
        replace(
            variant,
            max_leaf_nodes=min(size_limit, _get_initial_limit(variant, len(dataset))) if tunes_size else size_limit,
        )
        for variant in _list_variants(dataset, params, tuned_parameters)
    ]
    shrinkages = SHRINKAGES if "shrinkage" in tuned_parameters else (params.shrinkage,)
    names = sorted({*tuned_parameters, "criterion", "penalize_splits", "distill"})
    if not folds:
        best = replace(variants[0], shrinkage=shrinkages[0])
        return SearchResult(best, np.nan, _build_results([vars(best)], names, np.empty((1, 0)), np.zeros(1, int)), 0)

    def list_sizes(variant: CartParams) -> np.ndarray:
        limit = variant.max_leaf_nodes or size_limit
        sizes = np.unique(np.outer([4, 5, 6, 7], 2 ** np.arange(int(limit).bit_length())) // 4)
        return np.append(sizes[(sizes < limit) & tunes_size], limit)

    def score_variants(indices: Sequence[int]) -> None:
        def score_fold(task: tuple[int, Fold], inner_thread_count: int) -> tuple[_FoldTree, np.ndarray]:
            fold_tree = _grow_fold_tree(dataset, task[1], variants[task[0]], inner_thread_count)
            return fold_tree, fold_tree.score_candidates(list_sizes(variants[task[0]]), shrinkages, score).ravel()

        results = map_tree_tasks(score_fold, list(product(indices, folds)), dataset.matrix.size, thread_count)
        for offset, index in enumerate(indices):
            outcomes[index] = results[offset * len(folds) : (offset + 1) * len(folds)]

    tree_count = len(folds) * sum(2 * MAX_SYNTHETIC_ROWS_PER_ROW if variant.distill else 1 for variant in variants)
    grow_binary_nodes.select_implementation(
        tree_count * estimate_steps(len(dataset), len(dataset.schema), params.max_depth)
    )
    outcomes: list[list[tuple[_FoldTree, np.ndarray]]] = [[] for _ in variants]
    score_variants(range(len(variants)))
    while True:
        grid = [
            (i, *pair)
            for i, variant in enumerate(variants)
            for pair in product(list_sizes(variant).tolist(), shrinkages)
        ]
        scores = np.concatenate([np.transpose([fold_scores for _, fold_scores in outcome]) for outcome in outcomes])
        order = _rank_candidates(_average_folds(scores), np.array([size for _, size, _ in grid]), len(dataset))
        index, size, shrinkage = grid[order[0]]
        limit = variants[index].max_leaf_nodes or size_limit
        is_final = limit == size_limit or variants[index].distill
        if is_final or 2 * size <= limit or all(tree.tree.leaf_count < limit for tree, _ in outcomes[index]):
            break
        variants[index] = replace(variants[index], max_leaf_nodes=min(size_limit, MAX_LEAVES_GROWTH * limit))
        score_variants([index])

    candidates = [vars(variants[i]) | {"max_leaf_nodes": count, "shrinkage": value} for i, count, value in grid]
    results, indices = _build_results(candidates, names, scores, order), np.concatenate([fold.test for fold in folds])
    probabilities = np.concatenate(
        [
            shrink_probabilities(tree.tree, tree.means, shrinkage)[tree.find_test_nodes(size)]
            for tree, _ in outcomes[index]
        ]
    )
    best_score = float(results["mean_test_score"][order[0]])
    return SearchResult(CartParams(**candidates[order[0]]), best_score, results, len(indices), indices, probabilities)


def _list_variants(dataset: Dataset, params: CartParams, tuned_parameters: Collection[str]) -> list[CartParams]:
    """Return the candidates that need trees of their own. A teacher's probabilities have no noise to penalize."""
    can_distill = (
        MIN_DISTILLED_ROWS <= len(dataset) <= MAX_DISTILLED_ROWS
        and len(dataset.schema) <= MAX_DISTILLED_FEATURES
        and len(dataset.target.classes) <= MAX_DISTILLED_CLASSES
    )
    distill_values = (False, True)[: 1 + can_distill] if "distill" in tuned_parameters else (params.distill,)
    class_weights = CLASS_WEIGHTS if "class_weight" in tuned_parameters else (params.class_weight,)
    variants = [
        replace(params, criterion="entropy", penalize_splits=not value, distill=value, class_weight=weight)
        for weight in class_weights
        for value in distill_values
    ]
    if "min_samples_leaf" not in tuned_parameters:
        return variants
    return [replace(variant, min_samples_leaf=DISTILLED_LEAF_SIZE if variant.distill else 1) for variant in variants]


def _get_initial_limit(params: CartParams, row_count: int) -> int:
    return max(2 * READABLE_LEAF_COUNT, row_count // ROWS_PER_DISTILLED_LEAF) if params.distill else INITIAL_MAX_LEAVES


def _grow_fold_tree(dataset: Dataset, fold: Fold, params: CartParams, thread_count: int) -> _FoldTree:
    tree, ranks = grow_cart(prepare_dataset(dataset.take(fold.train), params.class_weight), params, thread_count)
    weights = None if dataset.sample_weight is None else dataset.sample_weight[fold.test]
    leaves = find_terminal_nodes(tree, dataset.matrix[fold.test], thread_count)
    return _FoldTree(tree, ranks, leaves, dataset.target.codes[fold.test], weights)


def _select_scored_folds(scores: np.ndarray) -> np.ndarray:
    """Return the columns of `scores` that are defined for every candidate, or one column of NaN if there are none."""
    scored = scores[:, ~np.isnan(scores).any(axis=0)]
    return scored if scored.size else np.full((len(scores), 1), np.nan)


def _average_folds(scores: np.ndarray) -> np.ndarray:
    return _select_scored_folds(scores).mean(axis=1)


def _rank_candidates(means: np.ndarray, sizes: np.ndarray, row_count: int) -> np.ndarray:
    """Return the indices, best first. Within the tolerance of the best score, the size takes precedence."""
    if np.isnan(best := means.max()):
        return np.argsort(-sizes, kind="stable")
    best_smallest = means[sizes == sizes.min()].max()
    # On noise, row_count x the relative reduction in a mean loss is about chi-squared with one degree of freedom.
    if row_count >= MIN_SIGNIFICANCE_TEST_ROWS and row_count * (best - best_smallest) < Z_95**2 * -best:
        best = best_smallest
    scale = min(abs(best), best - best_smallest)
    best_readable = means[sizes <= READABLE_LEAF_COUNT].max(initial=-np.inf)
    sampling_error = (-best if best < 0 else scale) / row_count**0.5  # a negative score is a mean loss
    if best - best_readable < sampling_error:
        best = min(best, best_readable)
    tolerance = SCORE_TOLERANCE * scale + SCORE_TIE_TOLERANCE
    return np.lexsort((-np.round(means / SCORE_TIE_TOLERANCE), np.where(means >= best - tolerance, sizes, np.inf)))


def _build_results(
    candidates: list[dict[str, Any]], names: list[str], scores: np.ndarray, order: np.ndarray
) -> dict[str, Any]:
    statistics = {"mean_test_score": _average_folds(scores), "std_test_score": _select_scored_folds(scores).std(axis=1)}
    return build_cv_results(candidates, names, scores.T, order) | statistics
