"""The report: one self-contained HTML page with no script, for non-programmers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearleaf import __version__
from nearleaf.diagnostics import Diagnostic, convert_options_to_flags
from nearleaf.document import Bar, Block, Bullets, Document, Heading, Muted, Paragraph, Strong, Table, Text
from nearleaf.document.characters import get_display_width
from nearleaf.document.inline import to_plain_text
from nearleaf.explanation.decision import describe_decision_rule
from nearleaf.explanation.formatting import format_percentage
from nearleaf.explanation.translator import Translator
from nearleaf.model_selection.evaluation import Evaluation
from nearleaf.models.privacy import find_identifying_features, mask_categories
from nearleaf.models.protocol import LocalModel
from nearleaf.report import metrics, scores
from nearleaf.report.analysis import ModelAnalysis
from nearleaf.report.knn_section import build_knn_section
from nearleaf.report.options import ReportOptions
from nearleaf.report.overview import build_class_table, describe_model
from nearleaf.report.ranking_section import build_ranking_section
from nearleaf.report.styling import add_class_marker, apply_style, read_stylesheet, shade_cell
from nearleaf.report.summary import build_summary_section
from nearleaf.report.tree_section import build_tree_section
from nearleaf.report.verdict import Verdict

MAX_COLUMNS_LISTED = 10
MAX_HORIZONTAL_HEADER_WIDTH = 24  # characters that fit on a phone; wider class headers are rotated


def build_page(
    model: LocalModel,
    analysis: ModelAnalysis,
    evaluation: Evaluation | None,
    diagnostics: Sequence[Diagnostic],
    options: ReportOptions,
    selection: Sequence[Text] = (),
) -> Document:
    """Return the report. `selection` says how the model was chosen.

    `diagnostics` describe the test rows if `evaluation` is from `evaluate_model`, and the training otherwise.
    """
    tr = options.translator
    test_diagnostics = diagnostics if evaluation and evaluation.method in ("new rows", "training rows") else ()
    if test_diagnostics or not diagnostics:
        diagnostics = model.schema.get_diagnostics()
    notes = [*selection, *_format_diagnostics(diagnostics, options)]
    if evaluation:
        notes[:0] = scores.describe_random_scheme(evaluation, tr)
    blocks = [
        Paragraph(Muted(describe_model(model, tr))),
        *_build_evaluation_section(evaluation, _format_diagnostics(test_diagnostics, options), tr),
        *_build_importance_section(model, analysis.importances, tr),
        *_build_model_section(model, analysis, options),
        Heading(tr("heading_method")),
        *build_class_table(model, tr),
        *map(Paragraph, scores.describe_scores(evaluation, tr) if evaluation else ()),
        *([Bullets(notes)] if notes else []),
        Paragraph(Muted(tr("made_with", version=__version__))),
    ]
    default_title = tr.format_plain("page_title", target=model.target or tr("default_target"))
    return Document(blocks, default_title if options.title is None else str(options.title), tr.lang, read_stylesheet())


def _format_diagnostics(diagnostics: Sequence[Diagnostic], options: ReportOptions) -> list[str]:
    """Return the messages that may be shown. Like the rest of the page, they refer to the command line."""
    messages = (item.message for item in diagnostics if options.show_rows or not item.contains_data)
    return [convert_options_to_flags(options.translator.translate_message(message)) for message in messages]


def _build_evaluation_section(evaluation: Evaluation | None, messages: Sequence[str], tr: Translator) -> list[Block]:
    if evaluation is None:
        return [Verdict("caution", tr("no_evaluation"), tr("no_evaluation_advice")).build_note(tr)]
    confusion, is_matrix = (
        metrics.build_confusion_table(evaluation, tr),
        len(evaluation.classes) <= metrics.MAX_CLASSES_IN_MATRIX,
    )
    terms = {key: Strong(scores.capitalize_first_letter(tr.format_plain(key))) for key in ("precision", "recall")}
    return [
        *build_summary_section(evaluation, tr, messages),
        *build_ranking_section(evaluation, tr),
        Heading(tr("heading_right_and_wrong")),
        Paragraph(tr("confusion_caption" if is_matrix else "errors_caption")),
        _shade_confusion_matrix(confusion, evaluation) if is_matrix else confusion,
        Paragraph(tr("class_scores_caption", f1=Strong("F1"), **terms)),
        *metrics.build_class_scores(evaluation, tr),
    ]


def _shade_confusion_matrix(confusion: Table, evaluation: Evaluation) -> Table:
    def shade_row(actual: int, name: Text, *cells: Text) -> list[Text]:
        row_count = evaluation.classes[actual].row_count or 1
        fractions = [evaluation.confusion.get((actual, j), 0) / row_count for j in range(len(cells))]
        shaded = (shade_cell(cell, fractions[j], j == actual) for j, cell in enumerate(cells))
        return [add_class_marker(actual, name), *shaded]

    corner, *headers = confusion.header
    if get_display_width(to_plain_text(tuple(headers))) > MAX_HORIZONTAL_HEADER_WIDTH:
        headers = [apply_style("upright", header) for header in headers]
    rows = [shade_row(actual, *row) for actual, row in enumerate(confusion.rows)]
    return replace(confusion, header=[corner, *headers], rows=rows)


def _build_importance_section(model: LocalModel, importances: np.ndarray, tr: Translator) -> list[Block]:
    heading = Heading(tr("heading_importance"))
    if not (ranked := np.argsort(-importances, kind="stable")[: np.count_nonzero(importances > 0)].tolist()):
        return [heading, Paragraph(tr("no_importance"))]
    listed, total, maximum = ranked[:MAX_COLUMNS_LISTED], importances.sum(), importances.max()
    rows: list[list[Text]] = [
        [model.schema.names[j], Bar(importances[j] / maximum), format_percentage(importances[j] / total)]
        for j in listed
    ]
    if omitted_count := len(importances) - len(listed):
        rest = format_percentage(importances[ranked[len(listed) :]].sum() / total)
        rows.append([tr.format_others("column", omitted_count), "", Muted(rest)])
    caption = tr.join_sentences(tr(f"importance_{model.model_type}"), tr("importance_caveat"))
    return [heading, Paragraph(caption), Table((), rows, "llr")]


def _build_model_section(model: LocalModel, analysis: ModelAnalysis, options: ReportOptions) -> list[Block]:
    tr = options.translator
    notes = [describe_decision_rule(model.decision, model.classes.tolist(), tr)]
    if model.model_type == "knn":
        heading, *blocks = build_knn_section(model, analysis.knn_charts, options)
    else:
        masked = [] if options.show_rows else find_identifying_features(model)
        if names := [model.schema.names[j] for j in masked if model.required_features[j]]:
            notes.append(tr("masked_columns", names=scores.format_names(names, tr)))
        heading, *blocks = build_tree_section(mask_categories(model, masked), tr)
    return [heading, blocks[0], *map(Paragraph, filter(None, notes)), *blocks[1:]]
