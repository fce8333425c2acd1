"""The terminal's section on an evaluation, and the tables that it shares with the report."""

from collections import Counter

from nearleaf.document import Block, Bullets, Heading, Muted, Note, Paragraph, Strong, Table, Text, get_display_width
from nearleaf.errors import format_list
from nearleaf.explanation.translator import Translator
from nearleaf.model_selection.evaluation import Evaluation
from nearleaf.report.ranking_section import build_gains_table, describe_gains
from nearleaf.report.scores import describe_decision, describe_random_scheme, describe_scheme, describe_scores
from nearleaf.report.verdict import make_verdict

MAX_CLASSES_IN_MATRIX = 20
MAX_CLASSES_LISTED = 50
MAX_ERRORS_LISTED = 10
MAX_HEADER_WIDTH = 80  # wider class names are replaced by numbers in the header of the confusion matrix


def build_metrics_section(evaluation: Evaluation, tr: Translator) -> list[Block]:
    describers = describe_scores, describe_random_scheme, describe_scheme, describe_decision
    blocks: list[Block] = [
        Heading(tr("heading_scores")),
        make_verdict(evaluation, tr).build_note(tr),
        Bullets([item for describe_items in describers for item in describe_items(evaluation, tr)]),
    ]
    if never_predicted := evaluation.never_predicted:
        blocks.append(Note(tr("never_predicted", labels=format_list(never_predicted))))
    if evaluation.ranking and (curves := evaluation.curves):
        blocks += [Paragraph(describe_gains(curves, tr)), build_gains_table(curves, tr)]
    return [
        *blocks,
        Heading(tr("heading_by_class"), 2),
        *build_class_scores(evaluation, tr),
        Heading(tr("heading_confusion" if len(evaluation.classes) <= MAX_CLASSES_IN_MATRIX else "heading_errors"), 2),
        build_confusion_table(evaluation, tr),
    ]


def build_class_scores(evaluation: Evaluation, tr: Translator) -> list[Block]:
    classes = evaluation.classes
    if len(classes) > MAX_CLASSES_LISTED:
        classes = tuple(sorted(classes, key=lambda scores: -scores.row_count)[:MAX_CLASSES_LISTED])
    rows = [[str(c.label), *map(_format_rate, (c.precision, c.recall, c.f1)), f"{c.row_count:,}"] for c in classes]
    footnote = tr.build_footnote(tr.describe_truncation("classes_truncated", len(classes), len(evaluation.classes)))
    return [Table([tr("class"), tr("precision"), tr("recall"), "F1", tr("rows")], rows), *footnote]


def build_confusion_table(evaluation: Evaluation, tr: Translator) -> Table:
    """Return the confusion matrix or, above MAX_CLASSES_IN_MATRIX classes, its largest off-diagonal entries."""
    names = [str(scores.label) for scores in evaluation.classes]
    if len(names) > MAX_CLASSES_IN_MATRIX:
        errors = Counter({pair: rows for pair, rows in evaluation.confusion.items() if pair[0] != pair[1]})
        listed = [[names[a], names[p], f"{rows:,}"] for (a, p), rows in errors.most_common(MAX_ERRORS_LISTED)]
        return Table([tr("actual"), tr("predicted"), tr("rows")], listed, align="ll")

    def format_cell(actual: int, predicted: int) -> Text:
        rows = evaluation.confusion.get((actual, predicted), 0)
        return Strong(f"{rows:,}") if actual == predicted else f"{rows:,}" if rows else Muted("0")

    headers = names
    if sum(get_display_width(name) + 2 for name in names) > MAX_HEADER_WIDTH:
        headers = [f"#{number}" for number in range(1, len(names) + 1)]
        names = [f"{header} {name}" for header, name in zip(headers, names, strict=True)]
    rows = [[name, *(format_cell(actual, j) for j in range(len(names)))] for actual, name in enumerate(names)]
    return Table([tr("confusion_corner"), *headers], rows)


def _format_rate(rate: float | None) -> str:
    return "–" if rate is None else f"{rate:.3f}"
