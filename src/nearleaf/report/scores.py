"""Sentences on an evaluation's scores and on how they were obtained, for both the terminal and the report."""

from typing import NamedTuple

from nearleaf.document import Strong, Text
from nearleaf.explanation.decision import describe_decision_rule
from nearleaf.explanation.formatting import format_percentage
from nearleaf.explanation.translator import Translator
from nearleaf.model_selection.evaluation import AlternativeEvaluation, Evaluation

BRIER_SCORING = "neg_brier_score"
SCORE_TOLERANCE = 1e-9


class Score(NamedTuple):
    """One measure of a model, beside that of the best constant prediction. Higher is better."""

    scoring: str
    value: float
    margin: float
    baseline: float

    @property
    def is_worse(self) -> bool:
        return self.value < self.baseline - SCORE_TOLERANCE


def get_tuned_score(evaluation: Evaluation) -> Score:
    return Score(evaluation.scoring, evaluation.score, evaluation.score_margin, evaluation.score_baseline)


def get_accuracy_score(evaluation: Evaluation) -> Score:
    return Score("accuracy", evaluation.accuracy, evaluation.margin, evaluation.baseline)


def list_scores(evaluation: Evaluation) -> list[Score]:
    """Return the score that was tuned and, if that is another, the accuracy."""
    tuned = get_tuned_score(evaluation)
    return [tuned] if tuned.scoring == "accuracy" else [tuned, get_accuracy_score(evaluation)]


def format_score(value: float, reference: float | None = None) -> str:
    """Format a score without its sign, which is negative only for an error.

    It has three decimals, or four if `reference`, by default the score itself, is below 0.01.
    """
    is_small = SCORE_TOLERANCE < abs(value if reference is None else reference) < 0.01
    return f"{abs(value):.{4 if is_small else 3}f}"


def format_measure(scoring: str, tr: Translator, capitalize: bool = False) -> str:
    name = tr.format_plain(f"measure_{scoring}")
    return capitalize_first_letter(name) if capitalize else name


def capitalize_first_letter(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_with_margin(score: Score, tr: Translator, capitalize: bool = False) -> Text:
    measure = format_measure(score.scoring, tr, capitalize)
    margin = format_score(score.margin, score.value)
    return tr("score_with_margin", measure=measure, score=format_score(score.value), margin=margin)


def format_names(names: tuple[str, ...] | list[str], tr: Translator) -> Text:
    return tr.format_list([tr("quoted", text=name) for name in names])


def describe_scores(evaluation: Evaluation, tr: Translator) -> list[Text]:
    """Return one paragraph for each measure, with the tuned one first."""
    paragraphs: list[Text] = []
    for score in list_scores(evaluation):
        baseline = format_score(score.baseline)
        if score.scoring == "accuracy":
            fields = {"validation": _describe_method(evaluation, tr), "label": repr(evaluation.majority_class)}
            details = tr("accuracy_details", baseline=baseline, **fields)
        elif score.scoring == "roc_auc" and evaluation.ranking and len(evaluation.classes) == 2:
            continue  # the paragraph on the ranking has this figure
        else:
            details = tr("brier_details" if score.scoring == BRIER_SCORING else "score_details", baseline=baseline)
        sentence = Strong(format_with_margin(score, tr, capitalize=True)), details
        paragraphs.append(tr.join_sentences(sentence, tr("score_is_worse") if score.is_worse else None))
    if ranking := evaluation.ranking:
        details = tr(
            "ranking_details",
            label=repr(ranking.positive),
            precision=f"{ranking.top_decile_precision:.1%}",
            base_rate=f"{ranking.positive_fraction:.1%}",
            lift=f"{ranking.lift:.1f}",
        )
        auc = Strong(format_with_margin(Score("roc_auc", ranking.auc, ranking.auc_margin, 0.5), tr))
        paragraphs.insert(0 if evaluation.scoring == "roc_auc" else len(paragraphs), (auc, details))
    return paragraphs


def describe_scheme(evaluation: Evaluation, tr: Translator) -> list[Text]:
    """Return which rows were tested and why, followed by the estimates under other assumptions."""
    scheme, paragraphs = evaluation.scheme, list[Text]()
    if evaluation.method not in ("test file", "new rows", "training rows"):
        if scheme.group is not None:
            sentence = tr("scheme_group", name=scheme.group, n=scheme.group_count or 0)
            paragraphs.append(tr.join_sentences(sentence, tr(f"group_reason_{scheme.group_reason}")))
        if scheme.time is not None:
            sentence = tr("scheme_time", name=scheme.time)
            paragraphs.append(tr.join_sentences(sentence, tr(f"time_reason_{scheme.time_reason}")))
    others = [other for other in evaluation.alternatives if other.kind != "without_columns"]  # that is in the verdict
    return [*paragraphs, *(describe_alternative(other, tr) for other in others)]


def describe_random_scheme(evaluation: Evaluation, tr: Translator) -> list[Text]:
    return [tr("scheme_random")] if evaluation.method in ("cross-validation", "held-out") else []


def describe_alternative(alternative: AlternativeEvaluation, tr: Translator) -> Text:
    scores = tr.join_items([format_with_margin(score, tr) for score in list_scores(alternative.evaluation)])
    return tr(f"alternative_{alternative.kind}", names=format_names(alternative.columns, tr), scores=scores)


def describe_decision(evaluation: Evaluation, tr: Translator) -> list[Text]:
    """Return the threshold or costs with their effect, and the expected cost. Nothing for the default rule."""
    decision, paragraphs = evaluation.decision, list[Text]()
    if rule := describe_decision_rule(decision, [scores.label for scores in evaluation.classes], tr):
        outcome = None
        if decision.positive is not None and (scores := evaluation.classes[decision.positive]).recall is not None:
            rates = {"recall": format_percentage(scores.recall), "precision": format_percentage(scores.precision or 0)}
            outcome = tr("decision_outcome", label=str(scores.label), **rates) if scores.predicted_count else None
        paragraphs.append(tr.join_sentences(rule, outcome))
    if evaluation.cost is not None and evaluation.baseline_cost is not None:
        costs = {"cost": format_score(evaluation.cost), "baseline": format_score(evaluation.baseline_cost)}
        is_worse = evaluation.cost > evaluation.baseline_cost + SCORE_TOLERANCE
        sentence = tr("expected_cost", label=str(evaluation.cheapest_class), **costs)
        paragraphs.append(tr.join_sentences(sentence, tr("score_is_worse") if is_worse else None))
    return paragraphs


def _describe_method(evaluation: Evaluation, tr: Translator) -> Text:
    key = "method_" + evaluation.method.replace("-", "_").replace(" ", "_")
    return tr(key, folds=evaluation.fold_count, rows=tr.format_rows(evaluation.row_count))
