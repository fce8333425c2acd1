"""The conclusion on an evaluation, drawn from the measure that was tuned."""

from typing import Literal, NamedTuple

from nearleaf.document import Note, Strong, Text
from nearleaf.explanation.formatting import format_percentage
from nearleaf.explanation.translator import Translator
from nearleaf.model_selection.evaluation import Evaluation
from nearleaf.report.scores import (
    BRIER_SCORING,
    describe_alternative,
    format_measure,
    format_names,
    format_score,
    get_tuned_score,
)
from nearleaf.report.styling import apply_style

# The fraction of the baseline's error that a clear improvement removes. A squared error is harder to reduce.
MIN_CLEAR_ERROR_REDUCTION = 1 / 3
MIN_CLEAR_BRIER_REDUCTION = 1 / 5


class Verdict(NamedTuple):
    style_name: Literal["good", "caution", "worse"]
    headline: Text
    details: Text

    def build_note(self, tr: Translator) -> Note:
        return Note(tr.join_sentences(apply_style(self.style_name, Strong(self.headline)), self.details))


def make_verdict(evaluation: Evaluation, tr: Translator) -> Verdict:
    result = _describe_result(evaluation, tr)
    if evaluation.method == "training rows":
        return Verdict("caution", tr("verdict_training_rows"), result)
    if leak := next((other for other in evaluation.alternatives if other.kind == "without_columns"), None):
        details = tr.join_sentences(tr("leak_advice"), describe_alternative(leak, tr))
        return Verdict("caution", tr("verdict_leak", names=format_names(leak.columns, tr)), details)
    score = get_tuned_score(evaluation)
    gain = score.value - score.baseline
    if gain > evaluation.score_gain_margin:
        is_brier = score.scoring == BRIER_SCORING
        min_gain = (
            -MIN_CLEAR_BRIER_REDUCTION * score.baseline
            if is_brier
            else MIN_CLEAR_ERROR_REDUCTION * (1 - score.baseline)
        )
        return Verdict("good", tr("verdict_clear" if gain > min_gain else "verdict_modest"), result)
    if not score.is_worse:
        return Verdict("caution", tr("verdict_unclear"), result)
    if -gain > evaluation.score_gain_margin:
        return Verdict("worse", tr("verdict_worse"), result)
    return Verdict("caution", tr("verdict_slightly_worse"), result)


def _describe_result(evaluation: Evaluation, tr: Translator) -> Text:
    score = get_tuned_score(evaluation)
    if score.scoring in ("accuracy", "roc_auc"):
        percentages = {"score": format_percentage(score.value), "baseline": format_percentage(score.baseline)}
        return tr(f"result_{score.scoring}", label=str(evaluation.majority_class), **percentages)
    fields = {"score": format_score(score.value), "baseline": format_score(score.baseline)}
    if score.scoring == BRIER_SCORING and score.is_worse:
        return tr("result_more_error", **fields)
    if score.scoring == BRIER_SCORING and score.baseline:
        return tr("result_less_error", percent=format_percentage(max(0.0, 1 - score.value / score.baseline)))
    return tr("result_score", measure=format_measure(score.scoring, tr), **fields)
