"""How well the probabilities find one class: a gains table, and ROC and calibration charts."""

from nearleaf.document import Bar, Block, Heading, Paragraph, Strong, Table, Text
from nearleaf.explanation.formatting import format_percentage
from nearleaf.explanation.translator import Translator
from nearleaf.model_selection.curves import RankingCurves
from nearleaf.model_selection.evaluation import Evaluation
from nearleaf.report.charts import build_chart_figure, render_calibration_chart, render_roc_chart

GAINS_PERCENTS = (1, 5, 10, 20, 30, 50)
MIN_GAINS_ROWS = 10  # a smaller top is omitted, because one row would change its rates by over 10 points


def build_ranking_section(evaluation: Evaluation, tr: Translator) -> list[Block]:
    if (curves := evaluation.curves) is None:
        return []
    label, expected = str(curves.positive), f"{curves.expected_count:,.0f}"
    calibration_caption = tr("calibration_caption", label=label, expected=expected, actual=curves.positive_count)
    roc_chart = render_roc_chart(curves, _compute_operating_point(evaluation, curves), tr)
    return [
        Heading(tr("heading_ranking_quality", label=label)),
        Paragraph(tr.join_sentences(Strong(describe_gains(curves, tr)), tr("gains_caption", label=label))),
        build_gains_table(curves, tr),
        build_chart_figure(tr("roc_title"), roc_chart, tr("roc_caption", label=label)),
        build_chart_figure(tr("calibration_title"), render_calibration_chart(curves, tr), calibration_caption),
    ]


def select_headline_percent(curves: RankingCurves) -> int:
    """Return the size of the top to quote: 20% or, for a commoner class, a top that could hold all of its rows."""
    positive_percent = 100 * curves.positive_count / curves.row_count
    return next((percent for percent in (20, 30) if percent >= positive_percent), 50)


def describe_gains(curves: RankingCurves, tr: Translator) -> Text:
    percent = select_headline_percent(curves)
    gain = format_percentage(curves.gains[percent])
    return tr("gains_summary", percent=f"{percent}%", gain=gain, label=str(curves.positive))


def build_gains_table(curves: RankingCurves, tr: Translator) -> Table:
    headline_percent, label = select_headline_percent(curves), str(curves.positive)
    percents = [p for p in GAINS_PERCENTS if p * curves.row_count >= 100 * MIN_GAINS_ROWS or p == headline_percent]
    rows: list[list[Text]] = [
        [
            f"{percent}%",
            f"{percent * curves.row_count / 100:,.0f}",
            format_percentage(curves.get_precision(percent)),
            f"{curves.get_lift(percent):.1f}×",
            format_percentage(curves.gains[percent]),
            Bar(curves.gains[percent]),
        ]
        for percent in percents
    ]
    header = [*(tr(key, label=label) for key in ("gains_top", "rows", "gains_precision", "lift", "gains_recall")), ""]
    return Table(header, rows, "lrrrrl", highlighted={percents.index(headline_percent)})


def _compute_operating_point(evaluation: Evaluation, curves: RankingCurves) -> tuple[float, float]:
    """Return the (false positive rate, true positive rate) of the predicted classes."""
    code = [scores.label for scores in evaluation.classes].index(curves.positive)
    true_positives = evaluation.confusion.get((code, code), 0)
    false_positives = evaluation.classes[code].predicted_count - true_positives
    return false_positives / (curves.row_count - curves.positive_count), true_positives / curves.positive_count
