import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from nearleaf.data.targets import ClassTarget
from nearleaf.model_selection.intervals import MarginEstimator
from nearleaf.model_selection.metrics import SCORERS
from nearleaf.model_selection.row_scores import RowScores
from nearleaf.model_selection.scoring import evaluate_predictions
from nearleaf.model_selection.splitters import make_holdout_fold, make_stratified_folds


def make_labels(codes):
    return ClassTarget(np.arange(max(codes) + 1), np.array(codes, np.int32))


@given(st.integers(0, 2**32), st.integers(2, 4))
def test_scores_equal_scikit_learns(seed, n_classes):
    rng = np.random.default_rng(seed)
    y_true, weights = np.arange(40) % n_classes, rng.integers(1, 4, 40).astype(float)
    votes = rng.integers(1, 5, (40, n_classes))
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    predicted, ranking = votes.argmax(axis=1), probabilities[:, 1] if n_classes == 2 else probabilities
    expected = {
        "accuracy": metrics.accuracy_score(y_true, predicted, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(y_true, predicted, sample_weight=weights),
        "f1_macro": metrics.f1_score(y_true, predicted, average="macro", sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(y_true, ranking, multi_class="ovr", sample_weight=weights),
        "neg_brier_score": -metrics.brier_score_loss(y_true, ranking, sample_weight=weights),
    }
    actual = {name: score(probabilities, y_true, weights) for name, score in SCORERS.items()}
    assert actual == pytest.approx(expected)


def evaluate_codes(y_true, predicted, ranking):
    rows = RowScores(predicted, np.zeros(len(predicted)), np.zeros((len(predicted), 1)), ranking[:, None])
    options = {"method": "new rows", "scoring": "accuracy", "class_count": len(y_true.classes)}
    return evaluate_predictions(y_true, rows, [1], positive=1, margins=MarginEstimator(), **options)


def test_evaluation_matches_known_counts():
    y_true, predicted = make_labels([0, 0, 0, 1, 1, 2]), np.array([0, 0, 1, 1, 1, 0])
    evaluation = evaluate_codes(y_true, predicted, np.zeros(6))
    assert (evaluation.accuracy, evaluation.baseline, evaluation.never_predicted) == (4 / 6, 0.5, [2])
    assert [(c.precision, c.recall, c.f1) for c in evaluation.classes] == [(2 / 3,) * 3, (2 / 3, 1, 0.8), (None, 0, 0)]
    assert evaluation.confusion == {(0, 0): 2, (0, 1): 1, (1, 1): 2, (2, 0): 1}


@pytest.mark.parametrize(("ranking", "auc", "lift"), [(-np.arange(100), 1, 10), (np.zeros(100), 0.5, 1)])
def test_lift_is_independent_of_tied_row_order(ranking, auc, lift):
    y_true = make_labels([1] * 10 + [0] * 90)
    found = evaluate_codes(y_true, np.zeros(100, int), ranking).ranking
    assert (found.auc, found.lift) == pytest.approx((auc, lift))


@given(st.lists(st.integers(0, 4), min_size=5, max_size=60))
def test_folds_test_every_row_once_with_classes_in_proportion(codes):
    labels = make_labels(codes)
    folds = make_stratified_folds(labels)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(codes)))
    for fold in [*folds, make_holdout_fold(labels, len(codes) // 5)]:
        assert sorted([*fold.train, *fold.test]) == list(range(len(codes)))
        expected = labels.sum_class_weights() * len(fold.test) / len(codes)
        assert np.abs(labels.take(fold.test).sum_class_weights() - expected).max() < 2
