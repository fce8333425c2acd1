"""The scores of predictions, their 95% intervals, and how they were obtained. Every rate counts rows, unweighted."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from nearleaf.data.targets import ClassTarget, find_class_code
from nearleaf.diagnostics import Diagnostic
from nearleaf.model_selection.curves import RankingCurves
from nearleaf.models.decision import MOST_PROBABLE_CLASS, DecisionRule

ValidationMethod: TypeAlias = Literal[
    "cross-validation",
    "held-out",
    "grouped cross-validation",
    "grouped held-out",
    "later rows",
    "test file",
    "new rows",
    "training rows",
]

Z_95 = 1.96
RARE_CLASS_FRACTION = 0.2


@dataclass(frozen=True)
class ClassScores:
    """The scores of one class.

    Attributes
    ----------
    label : class label
    row_count, predicted_count : int
        The number of rows that have this class, and that are predicted as it.
    precision, recall, f1 : float or None
        None where the denominator is 0.

    Examples
    --------
    >>> ClassScores("yes", row_count=4, predicted_count=0, precision=None, recall=0.0, f1=0.0).recall
    0.0
    """

    label: Any
    row_count: int
    predicted_count: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class RankingScores:
    """How well the probability of one class ranks that class's rows first.

    Attributes
    ----------
    positive : class label
    positive_fraction, top_decile_precision : float
        The fraction of rows that have this class, among all rows and among the 10% ranked highest.
    auc, auc_margin : float
        The area under the ROC curve, and the half-width of its 95% interval.

    Examples
    --------
    >>> RankingScores("yes", positive_fraction=0.1, auc=0.9, auc_margin=0.02, top_decile_precision=0.5).lift
    5.0
    """

    positive: Any
    positive_fraction: float
    auc: float
    auc_margin: float
    top_decile_precision: float

    @property
    def lift(self) -> float:
        """The ratio of `top_decile_precision` to `positive_fraction`."""
        return self.top_decile_precision / self.positive_fraction


class ValidationScheme(NamedTuple):
    """The columns that the folds follow. With neither, folds are random."""

    group: str | None = None
    group_reason: Literal["option", "name", "behavior"] | None = None
    group_count: int | None = None
    time: str | None = None
    # "sorted": the rows are in time order. "drift": they are not, but the score is lower on later rows.
    time_reason: Literal["option", "sorted", "drift"] | None = None


class AlternativeEvaluation(NamedTuple):
    """A second estimate, to show beside the main one.

    "without_columns": without `columns`, each of which restates the class. "random_folds": on random folds, with the
    group or time `columns` as features. "cross_validation": within the training table, where a test file is given.
    """

    kind: Literal["without_columns", "random_folds", "cross_validation"]
    columns: tuple[str, ...]
    evaluation: "Evaluation"


@dataclass(frozen=True)
class Evaluation:
    """The scores of a model on rows with known classes.

    Attributes
    ----------
    method : str
        From `train_model`: "cross-validation", "held-out", either with the prefix "grouped ", "later rows" or
        "test file". From `evaluate_model`: "new rows", or "training rows" if the model learned from most of them.
    fold_count, row_count : int
        The number of folds and of rows that were scored.
    accuracy, margin : float
        The accuracy, and the half-width of its 95% interval.
    baseline : float
        The accuracy of always predicting `majority_class`.
    majority_class : class label
    classes : tuple of ClassScores
    confusion : dict
        Row counts by (true, predicted) index in `classes`, without zeros.
    ranking : RankingScores or None
        None unless a class is rare or was named as positive.
    curves : RankingCurves or None
        For the positive class or, without one, the rarer of two classes.
    brier, brier_margin, baseline_brier : float
        The Brier score, its margin, and that of predicting the class rates for every row. Lower is better.
    scoring : str
        The measure that was tuned.
    score, score_margin, score_baseline : float
        That measure on these rows, its margin, and its value for a constant prediction. Higher is better.
    score_gain_margin : float
        The margin of `score - score_baseline`.
    decision : DecisionRule
        The threshold or costs that gave the predicted classes.
    cost, baseline_cost : float or None
        The mean misclassification cost per row, and that of always predicting `cheapest_class`. None for the default
        rule, and from `train_model` for a threshold that it selected.
    cheapest_class : class label or None
    scheme : ValidationScheme
        The group and time columns that the folds follow, and why.
    alternatives : tuple of AlternativeEvaluation
        Estimates under other assumptions, as (kind, columns, evaluation).
    diagnostics : tuple of Diagnostic
        From `evaluate_model`: how the rows were read and used.

    Examples
    --------
    >>> from nearleaf import ID3Classifier, evaluate_model
    >>> model = ID3Classifier().fit([[1], [9]], ["low", "high"])
    >>> evaluation = evaluate_model(model, [[0], [2]], ["low", "high"])
    >>> evaluation.accuracy, evaluation.never_predicted
    (0.5, ['high'])
    """

    method: ValidationMethod
    fold_count: int
    row_count: int
    accuracy: float
    margin: float
    baseline: float
    majority_class: Any
    classes: tuple[ClassScores, ...]
    confusion: dict[tuple[int, int], int]
    ranking: RankingScores | None
    curves: RankingCurves | None
    brier: float
    brier_margin: float
    baseline_brier: float
    scoring: str
    score: float
    score_margin: float
    score_baseline: float
    score_gain_margin: float
    decision: DecisionRule = MOST_PROBABLE_CLASS
    cost: float | None = None
    baseline_cost: float | None = None
    cheapest_class: Any = None
    scheme: ValidationScheme = ValidationScheme()  # noqa: RUF009 (it is immutable)
    alternatives: tuple[AlternativeEvaluation, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def never_predicted(self) -> list[Any]:
        """The classes that occur in the rows but not in the predictions."""
        return [scores.label for scores in self.classes if scores.row_count and not scores.predicted_count]


def find_rare_class(target: ClassTarget) -> int | None:
    """Return the code of the rarer of two classes, if it is under `RARE_CLASS_FRACTION` of the rows."""
    totals = target.sum_class_weights()
    return int(totals.argmin()) if len(totals) == 2 and 0 < totals.min() < RARE_CLASS_FRACTION * totals.sum() else None


def select_positive_class(target: ClassTarget, requested: object, required: bool = False) -> int | None:
    """Return the class code for AUC and lift: `requested`, else the rarer of two if it is rare or one is `required`."""
    if requested is not None:
        return find_class_code(requested, target.classes.tolist(), "positive")
    if required and len(target.classes) == 2:
        return int(target.sum_class_weights().argmin())
    return find_rare_class(target)
