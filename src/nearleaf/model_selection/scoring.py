"""Compute an `Evaluation` from the predictions of rows with known classes."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearleaf.data.targets import ClassTarget
from nearleaf.model_selection.curves import compute_curves
from nearleaf.model_selection.evaluation import ClassScores, Evaluation, RankingScores, ValidationMethod
from nearleaf.model_selection.intervals import MarginEstimator, compute_auc_margin, compute_rate_margin
from nearleaf.model_selection.metrics import compute_auc, sum_weights_by_class
from nearleaf.model_selection.row_scores import RowScores
from nearleaf.models.decision import DecisionRule


class _Score(NamedTuple):
    value: float
    margin: float
    baseline: float
    gain_margin: float


def select_ranked_classes(target: ClassTarget, positive: int | None, scoring: str) -> list[int]:
    """Return the codes of the classes whose probabilities are needed. The first is the class of the curves."""
    if len(target.classes) == 2:
        return [int(target.sum_class_weights().argmin()) if positive is None else positive]
    others = [code for code in range(len(target.classes)) if code != positive] if scoring == "roc_auc" else []
    return others if positive is None else [positive, *others]


def evaluate_predictions(
    y_true: ClassTarget,
    rows: RowScores,
    ranked_classes: list[int],
    *,
    method: ValidationMethod,
    scoring: str,
    positive: int | None,
    class_count: int,
    margins: MarginEstimator,
) -> Evaluation:
    """Return the scores of `rows`. `y_true` may have more classes than the model's `class_count`."""
    labels, codes, row_count = y_true.classes.tolist(), y_true.codes, len(y_true.codes)
    correct, actual, predicted_counts = np.array(sum_weights_by_class(rows.predicted, codes, len(labels))).tolist()
    pairs, counts = np.unique(codes.astype(np.int64) * len(labels) + rows.predicted, return_counts=True)
    classes = tuple(map(_compute_class_scores, labels, correct, actual, predicted_counts))
    is_correct = (rows.predicted == codes).astype(np.float64)
    accuracy = _score_rate(sum(correct) / row_count, row_count, max(actual) / row_count, is_correct, margins)
    brier = _score_neg_brier(codes, rows.squared_errors, class_count, margins)
    aucs = {
        code: _score_auc(ranking, codes == code, margins)
        for code, ranking in zip(ranked_classes, rows.percentiles.T, strict=True)
        if 0 < actual[code] < row_count
    }
    ranking_scores = curves = None
    if (positive is not None or class_count == 2) and (code := ranked_classes[0]) in aucs:
        curves = compute_curves(labels[code], codes == code, rows.percentiles[:, 0], rows.probabilities[:, 0])
        if positive is not None:
            ranking_scores = _score_ranking(labels[code], rows.percentiles[:, 0], codes == code, aucs[code])
    if scoring == "roc_auc" and aucs:
        score = _Score(*np.mean([*aucs.values()], axis=0).tolist())
    elif scoring in ("balanced_accuracy", "f1_macro"):
        score = _score_macro_average(scoring, classes, codes, is_correct, margins)
    else:  # AUC is undefined on rows of one class
        scoring, score = (scoring, brier) if scoring == "neg_brier_score" else ("accuracy", accuracy)
    return Evaluation(
        method,
        margins.fold_count,
        row_count,
        accuracy.value,
        margin=accuracy.margin,
        baseline=accuracy.baseline,
        majority_class=labels[actual.index(max(actual))],
        classes=classes,
        confusion={divmod(pair, len(labels)): n for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)},
        ranking=ranking_scores,
        curves=curves,
        brier=abs(brier.value),
        brier_margin=brier.margin,
        baseline_brier=abs(brier.baseline),
        scoring=scoring,
        score=score.value,
        score_margin=score.margin,
        score_baseline=score.baseline,
        score_gain_margin=score.gain_margin,
    )


def add_expected_cost(evaluation: Evaluation, decision: DecisionRule, class_count: int) -> Evaluation:
    """Return `evaluation` with `decision` and, unless that is the default, its cost and that of the best constant."""
    if decision.is_default:
        return evaluation
    costs = np.ones(len(evaluation.classes))  # a class that the model does not know costs 1
    if (rule_costs := decision.compute_costs(class_count)) is not None:
        costs[:class_count] = rule_costs
    cost = sum(costs[true] * count for (true, predicted), count in evaluation.confusion.items() if true != predicted)
    class_costs = costs * [scores.row_count for scores in evaluation.classes]
    return replace(
        evaluation,
        decision=decision,
        cost=float(cost / evaluation.row_count),
        baseline_cost=float((class_costs.sum() - class_costs.max()) / evaluation.row_count),
        cheapest_class=evaluation.classes[class_costs.argmax()].label,
    )


def _compute_class_scores(label: Any, correct: int, row_count: int, predicted_count: int) -> ClassScores:
    ratios = (correct, predicted_count), (correct, row_count), (2 * correct, row_count + predicted_count)
    precision, recall, f1 = (numerator / denominator if denominator else None for numerator, denominator in ratios)
    return ClassScores(label, row_count, predicted_count, precision, recall, f1)


def _score_rate(
    rate: float, row_count: float, baseline: float, influences: np.ndarray, margins: MarginEstimator
) -> _Score:
    margin = min(
        max(rate, 1 - rate),
        margins.widen_margin(lambda fraction: compute_rate_margin(rate, fraction * row_count), influences),
    )
    return _Score(rate, margin, baseline, margin)


def _score_macro_average(
    scoring: str, classes: tuple[ClassScores, ...], codes: np.ndarray, is_correct: np.ndarray, margins: MarginEstimator
) -> _Score:
    sizes, recalls = np.array([(scores.row_count, scores.recall or 0) for scores in classes]).T
    present = sizes[sizes > 0]
    value, baseline = recalls.sum() / len(present), 1 / len(present)
    if scoring == "f1_macro":
        value = np.mean([scores.f1 for scores in classes if scores.f1 is not None])
        baseline *= 2 * sizes.max() / (sizes.max() + len(codes))
    influences = (is_correct - recalls[codes]) * len(codes) / (len(present) * sizes[codes])
    # The smallest classes dominate the variance of a macro average.
    return _score_rate(float(value), len(present) ** 2 / (1 / present).sum(), float(baseline), influences, margins)


def _score_neg_brier(codes: np.ndarray, errors: np.ndarray, class_count: int, margins: MarginEstimator) -> _Score:
    rates = np.bincount(codes) / len(codes)
    constant_errors = (rates @ rates - 2 * rates[codes] + 1) / (2 if class_count == 2 else 1)
    margin, gain_margin = map(margins.compute_mean_margin, (errors, constant_errors - errors))
    return _Score(-float(errors.mean()), margin, -float(constant_errors.mean()), gain_margin)


def _score_auc(ranking: np.ndarray, is_positive: np.ndarray, margins: MarginEstimator) -> _Score:
    auc, sides = compute_auc(ranking, is_positive), (np.sort(ranking[is_positive]), np.sort(ranking[~is_positive]))
    positives, negatives = map(len, sides)
    influences = np.zeros(len(ranking))
    if not margins.splitter.is_random:  # DeLong's placement values, centered and scaled
        below = [(side.searchsorted(ranking) + side.searchsorted(ranking, "right")) / (2 * len(side)) for side in sides]
        influences = len(ranking) * np.where(
            is_positive, (below[1] - auc) / positives, (1 - below[0] - auc) / negatives
        )

    def compute_margin(fraction: float) -> float:
        return compute_auc_margin(auc, max(1, fraction * positives), max(1, fraction * negatives))

    margin = min(max(auc, 1 - auc), margins.widen_margin(compute_margin, influences))
    return _Score(auc, margin, 0.5, margin)


def _score_ranking(label: Any, ranking: np.ndarray, positive: np.ndarray, auc: _Score) -> RankingScores:
    # Rows tied at the cutoff count in proportion, so that the result does not depend on row order.
    decile_size = math.ceil(len(ranking) / 10)
    cutoff = np.partition(ranking, -decile_size)[-decile_size]
    above = ranking > cutoff
    top_positives = positive[above].sum() + (decile_size - above.sum()) * positive[ranking == cutoff].mean()
    return RankingScores(label, float(positive.mean()), auc.value, auc.margin, float(top_positives / decile_size))
