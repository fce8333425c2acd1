from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearleaf.data.dataset import make_dataset
from nearleaf.model_selection import knn_search, knn_validation
from nearleaf.model_selection.knn_search import tune_knn
from nearleaf.model_selection.metrics import (
    compute_accuracy,
    compute_balanced_accuracy,
    compute_neg_brier_score,
    compute_roc_auc,
)
from nearleaf.model_selection.splitters import Fold
from nearleaf.models.knn import fit_knn
from nearleaf.models.params import KnnParams
from nearleaf.runtime.jit import use_compile_mode

INITIAL_PARAMS = KnnParams(scale="standard", ties="include")
ALL_PARAMETERS = {"n_neighbors", "weights", "metric", "scale", "feature_weights"}


@pytest.fixture(autouse=True)
def interpreted():
    with use_compile_mode("never"):
        yield


def make_noisy_table(row_count, seed=0):
    """The first of six columns determines the class, with some noise."""
    random = np.random.default_rng(seed)
    rows = random.standard_normal((row_count, 6)).round(1)
    return rows, rows[:, 0] + random.normal(0, 0.3, row_count) > 0


@pytest.mark.parametrize("ties", ["first", "include"])
@settings(max_examples=10)
@given(seed=st.integers(0, 999), weighted=st.booleans(), levels=st.sampled_from([2, 5, 1000]))
def test_grid_scores_match_separately_fitted_models(ties, seed, weighted, levels):
    random = np.random.default_rng(seed)
    sample_weight = random.choice([0.5, 1, 3], 40) if weighted else None
    dataset = make_dataset(random.integers(levels, size=(40, 2)), random.integers(3, size=40), sample_weight)
    candidates = {
        "n_neighbors": [1, 2, 5, 12],
        "weights": ["uniform", "distance", "gaussian", "softmax", lambda distances: 2 + distances[:, -1:] - distances],
        "class_weight": [None, "balanced"],
    }
    start = replace(INITIAL_PARAMS, ties=ties)
    results = tune_knn(dataset, start, candidates, score=compute_neg_brier_score).cv_results
    expected = [
        compute_neg_brier_score(
            fit_knn(dataset, replace(start, **params)).predict_proba(None), dataset.target.codes, dataset.sample_weight
        )
        for params in results["params"]
    ]
    np.testing.assert_allclose(results["mean_test_score"], expected)


@pytest.mark.parametrize("feature_weights", ["gain", "learned"])
@use_compile_mode("always")
def test_feature_weights_do_not_leak_validation_labels(feature_weights):
    random, labels = np.random.default_rng(0), np.arange(60) % 2
    datasets = [make_dataset(random.integers(2, size=(60, 200)), labels) for _ in range(8)]  # pure noise
    gain = replace(INITIAL_PARAMS, n_neighbors=9, metric="manhattan", feature_weights=feature_weights)
    assert np.mean([compute_accuracy(fit_knn(dataset, gain).predict_proba(None), labels) for dataset in datasets]) > 0.7
    assert np.mean([tune_knn(dataset, gain, ()).score for dataset in datasets]) < 0.55


def test_gain_is_selected_for_noisy_columns():
    assert (
        tune_knn(make_dataset(*make_noisy_table(200)), INITIAL_PARAMS, ALL_PARAMETERS).params.feature_weights
        is not None
    )


@pytest.mark.parametrize("noise_columns", [0, 4])
def test_unscaled_euclidean_is_scored_exactly_once(noise_columns):
    rows, labels = make_noisy_table(100)
    dataset = make_dataset(rows[:, : 1 + noise_columns], labels)
    tried = tune_knn(dataset, KnnParams(scale=None), {"metric", "scale", "feature_weights"}).cv_results["params"]
    assert tried.count({"feature_weights": None, "metric": "euclidean", "scale": None}) == 1
    assert all(tried.count(params) == 1 for params in tried)


def test_validation_sample_is_independent_of_row_order(monkeypatch):
    monkeypatch.setattr(knn_search, "MAX_VALIDATION_ROWS", 60)
    rows, labels = make_noisy_table(200)
    rows[::7, 2] = np.nan
    order = np.random.default_rng(1).permutation(200)
    first, second = (
        tune_knn(make_dataset(rows[r], labels[r]), INITIAL_PARAMS, ALL_PARAMETERS) for r in (slice(None), order)
    )
    assert first.validation_row_count == 60
    assert first.params == second.params
    np.testing.assert_allclose(*(tuned.cv_results["mean_test_neg_brier_score"] for tuned in (first, second)))


def test_brier_decides_among_accuracies_within_a_standard_error():
    dataset = make_dataset(*make_noisy_table(100))
    lenient, strict = (
        tune_knn(dataset, INITIAL_PARAMS, {"n_neighbors", "weights"}, strict=strict) for strict in (False, True)
    )
    scores, neg_briers = lenient.cv_results["mean_test_score"], lenient.cv_results["mean_test_neg_brier_score"]
    near_best = scores >= scores.max() - np.sqrt(scores.max() * (1 - scores.max()) / 100)
    assert lenient.score < strict.score == scores.max()
    assert lenient.cv_results["rank_test_score"][np.where(near_best, neg_briers, -1).argmax()] == 1


@pytest.mark.parametrize(
    ("score", "class_weight"),
    [(compute_accuracy, None), (compute_balanced_accuracy, "balanced"), (compute_roc_auc, "balanced")],
)
def test_class_weight_follows_the_score(score, class_weight):
    rows, _ = make_noisy_table(300)
    rare = rows[:, 0] + np.random.default_rng(1).standard_normal(300) > 1.8
    tuned = tune_knn(make_dataset(rows, rare), replace(INITIAL_PARAMS, n_neighbors=15), {"class_weight"}, score=score)
    assert tuned.params.class_weight == class_weight


def test_scores_are_independent_of_thread_count(monkeypatch):
    monkeypatch.setattr(knn_validation, "MIN_VOTES_FOR_THREADS", 0)
    dataset = make_dataset(*make_noisy_table(60))
    np.testing.assert_equal(
        *(tune_knn(dataset, INITIAL_PARAMS, ALL_PARAMETERS, thread_count=n).cv_results for n in (1, 3))
    )


def test_auc_is_not_biased_by_leaving_a_row_out():
    """Among equal rows, leave-one-out gives each positive row a lower rate than each negative row."""
    rows = np.repeat([[0], [1]], [200, 400], axis=0)
    labels = np.concatenate([np.arange(200) < 20, np.arange(400) < 8])
    result = tune_knn(make_dataset(rows, labels), INITIAL_PARAMS, {"n_neighbors"}, score=compute_roc_auc)
    assert result.score == pytest.approx(compute_roc_auc(np.hstack([rows, -rows]), labels.astype(int)), abs=0.01)


@pytest.mark.parametrize("sample_folds", [False, True])
def test_validation_probabilities_come_from_the_training_rows_of_each_fold(monkeypatch, sample_folds):
    monkeypatch.setattr(knn_search, "MAX_VALIDATION_ROWS", 40)
    dataset = make_dataset(*make_noisy_table(200))
    folds = [Fold(np.arange(stop), np.arange(stop + 10, stop + 50)) for stop in (70, 150)]  # ordered, with gaps
    params = replace(INITIAL_PARAMS, metric="manhattan", feature_weights="learned")
    options = {"score": compute_neg_brier_score, "folds": folds, "sample_folds": sample_folds}
    result = tune_knn(dataset, params, {"n_neighbors", "weights"}, **options)
    assert result.validation_row_count == (40 if sample_folds else 80)
    by_fold = zip(
        folds, np.split(result.validation_indices, 2), np.split(result.validation_probabilities, 2), strict=True
    )
    for fold, indices, probabilities in by_fold:
        assert np.isin(indices, fold.test).all()
        model = fit_knn(dataset.take(fold.train), result.params)
        np.testing.assert_allclose(probabilities, model.predict_proba(dataset.matrix[indices]))


def test_learned_metric_is_selected_for_an_interaction():
    """Neither of the two relevant columns has any gain by itself."""
    rows = np.random.default_rng(0).standard_normal((240, 8))
    result = tune_knn(make_dataset(rows, rows[:, 0] * rows[:, 1] > 0), INITIAL_PARAMS, ALL_PARAMETERS)
    is_learned = result.cv_results["param_feature_weights"] == "learned"
    assert result.params.feature_weights == "learned"
    assert result.score > result.cv_results["mean_test_score"][~is_learned].max() + 0.05


def test_plain_metric_is_selected_where_it_is_clearly_better():
    """The class alternates along the first column, so only the unscaled distance finds the right rows."""
    random = np.random.default_rng(0)
    rows = random.standard_normal((240, 3))
    rows[:, 0] += 1000 * np.repeat(np.arange(80), 3)
    result = tune_knn(make_dataset(rows, np.repeat(np.arange(80) % 2, 3)), KnnParams(scale=None), ALL_PARAMETERS)
    assert (result.params.scale, result.params.learns_metric, result.score) == (None, False, 1)
