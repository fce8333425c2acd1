"""The --json output of `train` and `evaluate`. Its keys and values do not depend on the language."""

from typing import Any

from nearleaf.data.dataset import Dataset
from nearleaf.explanation.translator import ENGLISH
from nearleaf.model_selection.curves import RankingCurves
from nearleaf.model_selection.evaluation import ClassScores, Evaluation, RankingScores
from nearleaf.model_selection.nested_cv import TrainingConfig, TrainingRun
from nearleaf.models.decision import DecisionRule
from nearleaf.report.ranking_section import GAINS_PERCENTS
from nearleaf.report.training_summary import count_duplicates, describe_column, get_model_name


def serialize_training(dataset: Dataset, config: TrainingConfig, training: TrainingRun) -> dict[str, Any]:
    model, labels = training.model, dataset.target
    data = {
        "rows": len(dataset),
        "copies": count_duplicates(training),
        "target": labels.name,
        "classes": [
            {"label": label, "rows": int(rows)}
            for label, rows in zip(labels.classes.tolist(), labels.sum_class_weights(), strict=True)
        ],
        "columns": [describe_column(dataset, j, ENGLISH) for j in range(len(dataset.schema))],
        "left_out": dict(dataset.schema.dropped_columns),
        "model": get_model_name(model),
        "settings": model.params.to_data(),
        "scoring": config.scoring,
        "tuning_scores": {name: search.score for name, search in training.selection.searches.items()},
        "decision": _serialize_decision(model.decision, labels.classes.tolist()),
        "evaluation": training.evaluation and serialize_evaluation(training.evaluation),
    }
    if model.model_type == "tree":
        data |= {"leaves": model.tree.leaf_count, "depth": model.tree.depth}
    return data


def serialize_evaluation(evaluation: Evaluation) -> dict[str, Any]:
    labels, ranking, scheme = [scores.label for scores in evaluation.classes], evaluation.ranking, evaluation.scheme
    cost = {"model": evaluation.cost, "baseline": evaluation.baseline_cost, "cheapest": evaluation.cheapest_class}
    return {
        "method": evaluation.method,
        "n_folds": evaluation.fold_count,
        "rows": evaluation.row_count,
        "accuracy": evaluation.accuracy,
        "margin": evaluation.margin,
        "baseline": evaluation.baseline,
        "commonest": evaluation.majority_class,
        "classes": [*map(_serialize_class_scores, evaluation.classes)],
        "confusion": [
            {"actual": labels[actual], "predicted": labels[predicted], "rows": rows}
            for (actual, predicted), rows in evaluation.confusion.items()
        ],
        "ranking": ranking and _serialize_ranking(ranking),
        "never_predicted": evaluation.never_predicted,
        "scoring": evaluation.scoring,
        "score": evaluation.score,
        "score_margin": evaluation.score_margin,
        "score_baseline": evaluation.score_baseline,
        "brier": evaluation.brier,
        "brier_margin": evaluation.brier_margin,
        "brier_baseline": evaluation.baseline_brier,
        "decision": _serialize_decision(evaluation.decision, labels),
        "cost": None if evaluation.cost is None else cost,
        "group": scheme.group and {"column": scheme.group, "reason": scheme.group_reason, "count": scheme.group_count},
        "time": scheme.time and {"column": scheme.time, "reason": scheme.time_reason},
        "curves": evaluation.curves and _serialize_curves(evaluation.curves),
        "alternatives": [
            {"kind": other.kind, "columns": list(other.columns), "evaluation": serialize_evaluation(other.evaluation)}
            for other in evaluation.alternatives
        ],
    }


def _serialize_decision(decision: DecisionRule, labels: list[Any]) -> dict[str, Any] | None:
    if decision.is_default:
        return None
    return {
        "positive": None if decision.positive is None else labels[decision.positive],
        "threshold": decision.threshold,
        "costs": decision.costs and dict(zip(map(str, labels), decision.costs, strict=False)),
    }


def _serialize_class_scores(scores: ClassScores) -> dict[str, Any]:
    return {
        "label": scores.label,
        "rows": scores.row_count,
        "predicted": scores.predicted_count,
        "precision": scores.precision,
        "recall": scores.recall,
        "f1": scores.f1,
    }


def _serialize_ranking(ranking: RankingScores) -> dict[str, Any]:
    return {
        "positive": ranking.positive,
        "share": ranking.positive_fraction,
        "auc": ranking.auc,
        "auc_margin": ranking.auc_margin,
        "top_tenth_share": ranking.top_decile_precision,
        "lift": ranking.lift,
    }


def _serialize_curves(curves: RankingCurves) -> dict[str, Any]:
    return {
        "positive": curves.positive,
        "gains": [
            {
                "top": p / 100,
                "recall": curves.gains[p],
                "precision": curves.get_precision(p),
                "lift": curves.get_lift(p),
            }
            for p in GAINS_PERCENTS
        ],
        "calibration": [
            {"probability": entry.mean_probability, "rate": entry.positive_fraction, "rows": entry.row_count}
            for entry in curves.calibration
        ],
    }
