"""Tune each candidate model, and choose between the tree and k-NN by a paired comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.model_selection.balanced_growth import balance_growth, remove_growth_weights
from nearleaf.model_selection.cart_search import CART_TUNABLE, tune_cart
from nearleaf.model_selection.evaluation import find_rare_class
from nearleaf.model_selection.intervals import compute_jackknife_margin
from nearleaf.model_selection.knn_search import tune_knn
from nearleaf.model_selection.metrics import SCORERS, Scorer, make_weighted_scorer
from nearleaf.model_selection.search_results import SearchResult
from nearleaf.model_selection.splitters import Fold, Splitter, limit_test_rows
from nearleaf.model_selection.tree_search import tune_tree
from nearleaf.models.decision import MOST_PROBABLE_CLASS, DecisionRule
from nearleaf.models.knn import KnnParams, fit_knn
from nearleaf.models.protocol import LocalModel, Params
from nearleaf.models.tree import fit_tree
from nearleaf.trees.params import CartParams, TreeParams, make_tree_params

KNN_TUNABLE = frozenset({"n_neighbors", "weights", "metric", "scale", "feature_weights"})
C45_TUNABLE = frozenset({"confidence", "min_samples_leaf"})
C45_SHRINKAGE = 1.0  # keeps a small leaf from claiming 0 or 1, and rarely changes its class
MIN_LEAD_FRACTION = 0.01  # of a constant prediction's loss; a smaller lead is not worth a model that cannot be read
MAX_DISTILLED_ROWS = 2_500  # each fold repeats distillation, which would take longer than a far larger table does
MAX_TUNING_TEST_ROWS = 10_000  # over all grouped or time-ordered folds


@dataclass(frozen=True)
class TrainingConfig:
    """The user's choices. Parameters that are absent from `knn` and `tree` are tuned."""

    model: str = "auto"  # or "knn", "id3", "c45", "cart"
    knn: Mapping[str, Any] = field(default_factory=dict)
    tree: Mapping[str, Any] = field(default_factory=dict)
    scoring: str = "accuracy"
    positive: int | None = None  # the class code for AUC and lift
    decision: DecisionRule = MOST_PROBABLE_CLASS
    tune_threshold: bool = False  # for the rarer of two classes


@dataclass(frozen=True)
class SelectedModel:
    name: str  # a value of `TrainingConfig.model` other than "auto"
    params: Params
    searches: Mapping[str, SearchResult[Any]] = field(default_factory=dict)  # by name
    lead: float | None = None  # k-NN's score minus the tree's on the same rows, if they were compared
    margin: float | None = None  # the lead that k-NN needed: the 95% margin of `lead`, or the minimum if larger


def fit_model(dataset: Dataset, params: Params, thread_count: int) -> LocalModel:
    if isinstance(params, KnnParams):
        return fit_knn(dataset, params, thread_count)
    return remove_growth_weights(fit_tree(dataset, params, thread_count))


def select_default_model(dataset: Dataset, config: TrainingConfig) -> SelectedModel:
    """Return the parameters for rows that are too few to tune on."""
    if config.model == "knn":
        return SelectedModel("knn", _make_knn_params(dataset, config))
    default_name = "cart" if "max_leaf_nodes" in config.tree else "id3"
    name = default_name if config.model == "auto" else config.model
    return SelectedModel(name, make_tree_params(name, **config.tree))


def select_model(dataset: Dataset, config: TrainingConfig, splitter: Splitter, thread_count: int) -> SelectedModel:
    """Tune `config.model`. For "auto", select the tree unless k-NN leads by more than the margin."""
    if config.model == "id3":
        return select_default_model(dataset, config)
    folds = None if splitter.is_random else _make_tuning_folds(dataset, splitter) or None
    score = _make_scorer(dataset, config)
    tree_name = "c45" if "confidence" in config.tree else "cart"
    names = ["knn", tree_name] if config.model == "auto" else [config.model]
    searches = {name: _tune_model(name, dataset, config, score, folds, thread_count) for name in names}
    if config.model != "auto":
        return SelectedModel(config.model, searches[config.model].params, searches)
    knn, tree = (_get_held_out_predictions(dataset, searches[name], splitter, thread_count) for name in names)
    lead, margin = compare_predictions(dataset.target.codes, knn, tree, score, splitter.groups)
    margin = max(margin, MIN_LEAD_FRACTION * _compute_constant_loss(dataset, config.scoring))
    name = "knn" if lead > margin else tree_name
    return SelectedModel(name, searches[name].params, searches, lead, margin)


def compare_predictions(
    y_true: np.ndarray,
    first: tuple[np.ndarray, np.ndarray],
    second: tuple[np.ndarray, np.ndarray],
    score: Scorer,
    groups: np.ndarray | None,
) -> tuple[float, float]:
    """Return the lead of `first` on the rows that both predict, and its margin. Each is (indices, probabilities)."""
    rows, first_indices, second_indices = np.intersect1d(first[0], second[0], return_indices=True)

    def compute_lead(kept: np.ndarray) -> float:
        labels = y_true[rows[kept]]
        return score(first[1][first_indices[kept]], labels, None) - score(second[1][second_indices[kept]], labels, None)

    units = np.random.default_rng(0).permutation(len(rows)) if groups is None else groups[rows]
    if np.isinf(margin := compute_jackknife_margin(compute_lead, units)):
        return 0.0, 1.0
    return compute_lead(np.arange(len(rows))), margin


def _compute_constant_loss(dataset: Dataset, scoring: str) -> float:
    """Return how far the class rates, as a prediction for every row, score below a perfect prediction."""
    totals = dataset.target.sum_class_weights()
    codes = np.flatnonzero(totals)
    score = SCORERS[scoring](np.broadcast_to(totals / totals.sum(), (len(codes), len(totals))), codes, totals[codes])
    return float(np.nan_to_num((0 if scoring == "neg_brier_score" else 1) - score))


def _make_tuning_folds(dataset: Dataset, splitter: Splitter) -> list[Fold]:
    """Return the first folds that together test MAX_TUNING_TEST_ROWS rows."""
    folds, test_count = [], 0
    for fold in splitter.make_tuning_folds(dataset.target):
        if test_count < MAX_TUNING_TEST_ROWS:
            folds.append(limit_test_rows(fold, dataset.target, MAX_TUNING_TEST_ROWS))
            test_count += len(fold.test)
    return folds


def _make_scorer(dataset: Dataset, config: TrainingConfig) -> Scorer:
    score = SCORERS[config.scoring]
    if config.scoring in ("accuracy", "neg_brier_score"):
        return make_weighted_scorer(score, {**config.knn, **config.tree}.get("class_weight"), dataset)
    if config.scoring == "roc_auc" or not config.tune_threshold or find_rare_class(dataset.target) is None:
        return score
    # The threshold is selected later, so candidates are compared at the base rate, where both classes are predicted.
    multipliers = 1 / dataset.target.sum_class_weights()
    return lambda probabilities, y_true, weights: score(probabilities * multipliers, y_true, weights)


def _make_knn_params(dataset: Dataset, config: TrainingConfig) -> KnnParams:
    defaults: dict[str, Any] = {"n_neighbors": min(5, len(dataset)), "scale": "standard", "ties": "include"}
    return KnnParams(**defaults | dict(config.knn))


def _tune_model(
    name: str, dataset: Dataset, config: TrainingConfig, score: Scorer, folds: Sequence[Fold] | None, thread_count: int
) -> SearchResult[Any]:
    options: dict[str, Any] = {"score": score, "folds": folds, "thread_count": thread_count}
    if name == "knn":
        params, names = _make_knn_params(dataset, config), KNN_TUNABLE - set(config.knn)
        return tune_knn(dataset, params, names, sample_folds=True, **options)
    if name == "cart":  # the user's `max_leaf_nodes` is an upper limit, so the size is still tuned
        names = CART_TUNABLE - set(config.tree) | {"max_leaf_nodes"}
        if len(dataset) > MAX_DISTILLED_ROWS:
            names -= {"distill"}
        return tune_cart(dataset, CartParams(**config.tree), names, **options)
    names = C45_TUNABLE - set(config.tree)
    tree_params = TreeParams("c45", **config.tree)
    if "class_weight" not in config.tree and _decides_below_half(dataset, config):
        tree_params, options["score"] = balance_growth(tree_params, score, dataset.target)
    search = tune_tree(dataset, tree_params, names, **options)
    return replace(search, params=replace(search.params, shrinkage=C45_SHRINKAGE)) if names else search


def _decides_below_half(dataset: Dataset, config: TrainingConfig) -> bool:
    return find_rare_class(dataset.target) is not None and (config.tune_threshold or not config.decision.is_default)


def _get_held_out_predictions(
    dataset: Dataset, search: SearchResult[Any], splitter: Splitter, thread_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return row indices and their held-out probabilities. They are recomputed if the search kept none."""
    if search.validation_indices is not None and search.validation_probabilities is not None:
        return search.validation_indices, search.validation_probabilities
    folds = _make_tuning_folds(dataset, splitter) or _make_tuning_folds(dataset, Splitter())
    models = (fit_model(dataset.take(fold.train), search.params, thread_count) for fold in folds)
    parts = [m.predict_proba(dataset.matrix[fold.test], thread_count) for m, fold in zip(models, folds, strict=True)]
    return np.concatenate([fold.test for fold in folds]), np.concatenate(parts)
