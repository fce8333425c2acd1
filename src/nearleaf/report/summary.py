"""The top of the report: the verdict, the main figures, and what qualifies them."""

from collections.abc import Sequence
from typing import NamedTuple

from nearleaf.document import Block, Bullets, Figure, Text
from nearleaf.document.svg import escape_text
from nearleaf.explanation.formatting import format_percentage
from nearleaf.explanation.translator import Translator
from nearleaf.model_selection.evaluation import Evaluation
from nearleaf.report import scores
from nearleaf.report.ranking_section import select_headline_percent
from nearleaf.report.scores import Score, format_score
from nearleaf.report.verdict import make_verdict

MIN_RECALL_SHORTFALL = 0.15  # warn about a class whose recall is this far below the accuracy
MIN_ROWS_FOR_CLASS_WARNING = 10


class _Tile(NamedTuple):
    name: str
    value: str
    detail: str
    margin: str = ""
    is_worse: bool = False

    def render_html(self) -> str:
        name, value, detail, margin = map(escape_text, self[:4])
        opening = '<div class="nl-tile-worse">' if self.is_worse else "<div>"
        return f"{opening}<span>{name}</span><b>{value}</b><span>{margin}</span><span>{detail}</span></div>"


def build_summary_section(evaluation: Evaluation, tr: Translator, messages: Sequence[str] = ()) -> list[Block]:
    bullets = [
        *messages,
        *scores.describe_scheme(evaluation, tr),
        *scores.describe_decision(evaluation, tr),
        *_describe_lower_accuracy(evaluation, tr),
        *_describe_weakest_class(evaluation, tr),
    ]
    tiles = "".join(tile.render_html() for tile in _make_tiles(evaluation, tr))
    blocks: list[Block] = [make_verdict(evaluation, tr).build_note(tr), Figure(f'<div class="nl-tiles">{tiles}</div>')]
    return [*blocks, Bullets(bullets)] if bullets else blocks


def _describe_lower_accuracy(evaluation: Evaluation, tr: Translator) -> list[Text]:
    if evaluation.scoring == "accuracy" or not scores.get_accuracy_score(evaluation).is_worse:
        return []
    fields = {"score": format_percentage(evaluation.accuracy), "baseline": format_percentage(evaluation.baseline)}
    return [tr("accuracy_is_worse", label=str(evaluation.majority_class), **fields)]


def _describe_weakest_class(evaluation: Evaluation, tr: Translator) -> list[Text]:
    if labels := evaluation.never_predicted:
        key = "never_answered_several" if labels[1:] else "never_answered"
        return [tr(key, label=str(labels[0]), others=tr.format_quantity("class", len(labels) - 1))]
    candidates = [entry for entry in evaluation.classes if entry.row_count >= MIN_ROWS_FOR_CLASS_WARNING]
    weakest = min(candidates, key=lambda entry: entry.recall or 0, default=None)
    if weakest is None or (recall := weakest.recall or 0) > evaluation.accuracy - MIN_RECALL_SHORTFALL:
        return []
    if evaluation.classes.index(weakest) == evaluation.decision.positive:
        return []  # the sentence on the threshold has this figure
    return [tr("weakest_class", label=str(weakest.label), recall=format_percentage(recall))]


def _make_tiles(evaluation: Evaluation, tr: Translator) -> list[_Tile]:
    tiles = [_make_score_tile(score, tr) for score in scores.list_scores(evaluation)]
    if (cost := evaluation.cost) is not None and (baseline := evaluation.baseline_cost) is not None:
        is_worse = cost > baseline + scores.SCORE_TOLERANCE
        detail = tr.format_plain("tile_worse" if is_worse else "tile_baseline_lower", baseline=format_score(baseline))
        tiles.append(_Tile(tr.format_plain("tile_cost"), format_score(cost), detail, is_worse=is_worse))
    if curves := evaluation.curves:
        percent = select_headline_percent(curves)
        name = tr.format_plain("tile_gain", percent=f"{percent}%")
        detail = tr.format_plain("tile_gain_detail", label=str(curves.positive))
        tiles.append(_Tile(name, format_percentage(curves.gains[percent]), detail))
    errors = tr.format_plain("tile_errors", n=round(evaluation.row_count * (1 - evaluation.accuracy)))
    return [*tiles, _Tile(tr.format_plain("tile_rows"), f"{evaluation.row_count:,}", errors)]


def _make_score_tile(score: Score, tr: Translator) -> _Tile:
    if score.scoring == "accuracy":
        name, margin = tr.format_plain("tile_accuracy"), tr.format_plain("tile_points", n=f"{100 * score.margin:.1f}")
        value, baseline = format_percentage(score.value), format_percentage(score.baseline)
    else:
        name = scores.format_measure(score.scoring, tr, capitalize=True)
        value, margin, baseline = (format_score(number, score.value) for number in score[1:])
    key = "tile_baseline_lower" if score.scoring == scores.BRIER_SCORING else "tile_baseline"
    detail = tr.format_plain("tile_worse" if score.is_worse else key, baseline=baseline)
    return _Tile(name, value, detail, f"± {margin}", score.is_worse)
