"""Hyperparameter search for C4.5: grow one tree per fold and leaf size, and prune it once per confidence."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.model_selection.metrics import Scorer, compute_accuracy
from nearleaf.model_selection.search_results import SCORE_TIE_TOLERANCE, SearchResult, build_cv_results
from nearleaf.model_selection.splitters import Fold, make_holdout_fold, make_stratified_folds
from nearleaf.runtime import threads
from nearleaf.trees import prediction
from nearleaf.trees.builder import grow_tree, select_grow_kernel
from nearleaf.trees.params import TreeParams
from nearleaf.trees.pruning import find_retained_splits, prune_tree, select_prune_kernel
from nearleaf.trees.training_data import prepare_dataset
from nearleaf.trees.tree import Tree

Task = TypeVar("Task")
Result = TypeVar("Result")

# The default comes first in each, so it wins a tie.
LEAF_SIZES = (2, 1, 5, 10, 20, 50, 100, 200, 500)
CONFIDENCES = (0.25, 0.1, 0.01, 0.5, None)
CLASS_WEIGHTS = ("balanced", None)
MIN_LEAF_COUNT = 20  # a leaf size is tried only if the table has enough rows for this many leaves

# A small table gets a coarser grid, since a fine one would overfit the validation folds.
SMALL_TABLE_ROWS = 300
SMALL_TABLE_LEAF_SIZES = (2, 5)
SMALL_TABLE_CONFIDENCES = (0.25, 0.05, None)

MAX_VALIDATION_ROWS = 20_000  # further folds would barely reduce the scores' variance
SAMPLE_TRAINING_ROWS, SAMPLE_VALIDATION_ROWS = 60_000, 40_000
MIN_SAMPLE_ROWS_PER_CLASS = 200
SAMPLE_SCORE_TOLERANCE = 0.01  # a sample represents the table if training on all rows changes the score by at most this
MIN_ELEMENTS_FOR_THREADS = 5_000
MAX_ELEMENTS_FOR_CONCURRENT_TREES = 2_000_000  # larger trees are grown one at a time, on all threads, to save memory


def tune_tree(
    dataset: Dataset,
    params: TreeParams,
    tuned_parameters: Collection[str],
    *,
    score: Scorer = compute_accuracy,
    folds: Sequence[Fold] | None = None,
    thread_count: int = 1,
) -> SearchResult[TreeParams]:
    """Search the `tuned_parameters` among confidence, min_samples_leaf and class_weight."""
    search = partial(_search_grid, dataset, score=score, thread_count=thread_count)
    if folds is None and (sample := _make_sample_fold(dataset)):
        result = search(params, tuned_parameters, [sample])
        full_result = search(result.params, (), [Fold(np.delete(np.arange(len(dataset)), sample.test), sample.test)])
        if abs(full_result.score - result.score) <= SAMPLE_SCORE_TOLERANCE:
            return result
    return search(params, tuned_parameters, make_default_folds(dataset) if folds is None else folds)


def _search_grid(
    dataset: Dataset,
    params: TreeParams,
    tuned_parameters: Collection[str],
    folds: Sequence[Fold],
    score: Scorer,
    thread_count: int,
) -> SearchResult[TreeParams]:
    grid = {
        name: values if name in tuned_parameters else (getattr(params, name),)
        for name, values in _get_default_candidates(dataset).items()
    }
    unpruned_params = [
        replace(params, class_weight=class_weight, min_samples_leaf=leaf_size)
        for class_weight, leaf_size in product(grid["class_weight"], grid["min_samples_leaf"])
    ]
    tasks = list(product(folds, unpruned_params))
    row_count, column_count = max((len(fold.train) for fold in folds), default=0), len(dataset.schema)
    select_grow_kernel(row_count, column_count, params.max_depth, len(tasks))
    select_prune_kernel(row_count, len(tasks) * len(grid["confidence"]))
    outcomes = map_tree_tasks(
        lambda task, inner_threads: _score_pruned_trees(
            dataset, task[0], task[1], grid["confidence"], score, inner_threads
        ),
        tasks,
        row_count * column_count,
        thread_count,
    )

    candidates = [replace(unpruned, confidence=value) for unpruned in unpruned_params for value in grid["confidence"]]
    scores, leaf_counts = np.reshape(outcomes, (len(folds), len(candidates), 2)).T
    results = _rank_candidates(candidates, [name for name in grid if name in tuned_parameters], scores, leaf_counts)
    best, validation_count = results["rank_test_score"].argmin(), sum(len(fold.test) for fold in folds)
    return SearchResult(candidates[best], float(results["mean_test_score"][best]), results, validation_count)


def map_tree_tasks(
    fit: Callable[[Task, int], Result], tasks: Sequence[Task], element_count: int, thread_count: int
) -> list[Result]:
    """Return `fit(task, inner thread count)` for each task, which fits a tree on `element_count` values."""
    concurrent = len(tasks) > 1 and MIN_ELEMENTS_FOR_THREADS < element_count < MAX_ELEMENTS_FOR_CONCURRENT_TREES
    outer_threads, inner_threads = (thread_count, 1) if concurrent else (1, thread_count)
    return threads.map_threaded(lambda task: fit(task, inner_threads), tasks, outer_threads, label="Tuning the tree")


def _make_sample_fold(dataset: Dataset) -> Fold | None:
    """Return a fold on a sample with enough rows of every class, or None if it would train on over 1/4 of the rows."""
    totals = dataset.target.sum_class_weights()
    training_count = max(SAMPLE_TRAINING_ROWS, int(MIN_SAMPLE_ROWS_PER_CLASS * len(dataset) / totals[totals > 0].min()))
    if 4 * training_count > len(dataset):
        return None
    rows = make_holdout_fold(dataset.target, training_count + SAMPLE_VALIDATION_ROWS).test
    train, test = make_holdout_fold(dataset.target.take(rows), SAMPLE_VALIDATION_ROWS)
    return Fold(rows[train], rows[test])


def make_default_folds(dataset: Dataset) -> list[Fold]:
    folds = [fold for fold in make_stratified_folds(dataset.target) if len(fold.train)]
    return folds[: -(-MAX_VALIDATION_ROWS // len(folds[0].test))] if folds else []


def _get_default_candidates(dataset: Dataset) -> dict[str, tuple[Any, ...]]:
    total_weight = dataset.target.sum_class_weights(dataset.sample_weight).sum()
    leaf_sizes = SMALL_TABLE_LEAF_SIZES if total_weight < SMALL_TABLE_ROWS else LEAF_SIZES
    return {
        "class_weight": CLASS_WEIGHTS,
        "min_samples_leaf": tuple(size for size in leaf_sizes if size <= max(2, total_weight / MIN_LEAF_COUNT)),
        "confidence": SMALL_TABLE_CONFIDENCES if total_weight < SMALL_TABLE_ROWS else CONFIDENCES,
    }


def _score_pruned_trees(
    dataset: Dataset, fold: Fold, params: TreeParams, confidences: Sequence[Any], score: Scorer, thread_count: int
) -> list[tuple[float, int]]:
    """Return, for each confidence, the score on the fold's test rows and the leaf count."""
    rows, test_matrix = prepare_dataset(dataset.take(fold.train), params.class_weight), dataset.matrix[fold.test]
    y_true = dataset.target.codes[fold.test]
    weights = None if dataset.sample_weight is None else dataset.sample_weight[fold.test]

    def score_tree(tree: Tree) -> tuple[float, int]:
        if score is compute_accuracy:  # avoids the matrix of probabilities
            is_correct = prediction.predict_codes(tree, test_matrix, thread_count) == y_true
            return float(np.average(is_correct, weights=weights)), tree.leaf_count
        return score(prediction.predict_proba(tree, test_matrix, thread_count), y_true, weights), tree.leaf_count

    unpruned = grow_tree(rows, replace(params, confidence=None), thread_count)
    splits = find_retained_splits(unpruned)
    return [score_tree(prune_tree(rows, unpruned, splits, confidence, thread_count)) for confidence in confidences]


def _rank_candidates(
    candidates: list[TreeParams], names: list[str], scores: np.ndarray, leaf_counts: np.ndarray
) -> dict[str, Any]:
    """Return `cv_results_`, from arrays of shape (candidates, folds). Folds with an undefined score are skipped."""
    scored = scores[:, ~np.isnan(scores).any(axis=0)]
    undefined = np.full(len(candidates), np.nan)
    means, deviations, sizes = (scored.mean(1), scored.std(1), leaf_counts.mean(1)) if scored.size else (undefined,) * 3
    by_score = np.sort(-means)
    tiers = np.append(0, np.cumsum(np.diff(by_score) > SCORE_TIE_TOLERANCE))[by_score.searchsorted(-means)]
    unweighted = np.array([candidate.class_weight is None for candidate in candidates])
    results = build_cv_results([*map(vars, candidates)], names, scores.T, np.lexsort((sizes, unweighted, tiers)))
    return results | {"mean_test_score": means, "std_test_score": deviations, "mean_n_leaves": sizes}
