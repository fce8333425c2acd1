"""Scores of class probabilities against true classes. Higher is better.

They equal scikit-learn's scorers of the same names, whose import would take longer than most training does.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from nearleaf.data.dataset import Dataset, check_label_count
from nearleaf.data.targets import compute_class_weights, make_class_targets, select_classes, validate_sample_weight
from nearleaf.errors import InputError
from nearleaf.models.labeled_rows import check_label_types

# Maps (probabilities, true class codes, sample weights or None) to a score, or to NaN if it is undefined on these rows.
Scorer: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray | None], float]


def compute_accuracy(probabilities: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None = None) -> float:
    return float(np.average(select_classes(probabilities) == y_true, weights=weights))


def make_weighted_accuracy(class_weight: Any, dataset: Dataset) -> Scorer:
    return make_weighted_scorer(compute_accuracy, class_weight, dataset)


def make_weighted_scorer(score: Scorer, class_weight: Any, dataset: Dataset) -> Scorer:
    """Return `score` with rows weighted by class. Unweighted, it would select whatever cancels `class_weight`."""
    totals = dataset.target.sum_class_weights(dataset.sample_weight)
    if (class_weights := compute_class_weights(class_weight, dataset.target.classes, totals)) is None:
        return score

    def compute_weighted_score(probabilities: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None) -> float:
        weights = class_weights[y_true] * (1 if weights is None else weights)
        return score(probabilities, y_true, weights) if weights.any() else np.nan

    return compute_weighted_score


def compute_balanced_accuracy(
    probabilities: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the mean recall of the classes that occur."""
    correct, actual, _ = sum_weights_by_class(select_classes(probabilities), y_true, probabilities.shape[1], weights)
    return float(np.mean(correct[actual > 0] / actual[actual > 0]))


def compute_f1_macro(probabilities: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the mean F1 of the classes that occur or are predicted."""
    correct, actual, predicted = sum_weights_by_class(
        select_classes(probabilities), y_true, probabilities.shape[1], weights
    )
    present = actual + predicted > 0
    return float(np.mean(2 * correct[present] / (actual + predicted)[present]))


def compute_roc_auc(probabilities: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the area under the ROC curve or, for more than two classes, the mean one-vs-rest area."""
    present = np.unique(y_true)
    if len(present) < 2:
        return float("nan")
    positive_codes = [1] if probabilities.shape[1] == 2 else present
    return float(np.mean([compute_auc(probabilities[:, code], y_true == code, weights) for code in positive_codes]))


def compute_neg_brier_score(probabilities: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the negated mean squared error of the probabilities, halved for two classes."""
    return -float(np.average(compute_squared_errors(probabilities, y_true), weights=weights))


def compute_squared_errors(probabilities: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    """Return each row's term of the Brier score. A class code beyond the last column has probability 0."""
    class_count = probabilities.shape[1]
    true_probabilities = probabilities[np.arange(len(y_true)), y_true.clip(max=class_count - 1)] * (
        y_true < class_count
    )
    errors = np.einsum("ij,ij->i", probabilities, probabilities) - 2 * true_probabilities + 1
    return errors / 2 if class_count == 2 else errors


SCORERS: dict[str, Scorer] = {
    "accuracy": compute_accuracy,
    "balanced_accuracy": compute_balanced_accuracy,
    "f1_macro": compute_f1_macro,
    "roc_auc": compute_roc_auc,
    "neg_brier_score": compute_neg_brier_score,
}


def sum_correct_weights(predicted: np.ndarray, y: Any, sample_weight: Any = None) -> tuple[float, float]:
    """Return the weight of the rows with every output correct, and the total weight. `y` is parsed as in `fit`."""
    outputs, by_output = make_class_targets(y), predicted.reshape(len(predicted), -1).T
    if len(outputs) != len(by_output):
        raise InputError(f"y has {len(outputs)} columns, but the model predicts {len(by_output)}.")
    correct = np.ones(len(predicted), bool)
    for labels, predictions in zip(outputs, by_output, strict=True):
        check_label_count(len(predictions), len(labels.codes))
        check_label_types(labels.classes, predictions)
        correct &= predictions == labels.classes[labels.codes]
    weights = validate_sample_weight(sample_weight, len(correct))
    return (correct.sum(), len(correct)) if weights is None else (weights @ correct, weights.sum())


def compute_correct_fraction(correct: float, total: float) -> float:
    if not total:
        raise InputError("There are no rows to score, or sample_weight is zero for all of them.")
    return float(correct / total)


def sum_weights_by_class(
    predicted: np.ndarray, y_true: np.ndarray, class_count: int, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return three weights per class: of its true positives, of its rows, and of the rows predicted as it."""
    correct = predicted == y_true
    return (
        np.bincount(y_true[correct], None if weights is None else weights[correct], class_count),
        np.bincount(y_true, weights, class_count),
        np.bincount(predicted, weights, class_count),
    )


def compute_auc(ranking: np.ndarray, positive: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the probability that a positive row ranks above a negative row, with ties counting half."""
    unique_values, inverse = np.unique(ranking, return_inverse=True)
    weights = np.ones(len(ranking)) if weights is None else weights
    positives = np.bincount(inverse, weights * positive, len(unique_values))
    negatives = np.bincount(inverse, weights * ~positive, len(unique_values))
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / (positives.sum() * negatives.sum()))
