"""The training summary (inferred schema, selected model and scores) for the terminal."""

from collections import Counter
from typing import Any

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.table import ColumnType
from nearleaf.diagnostics import convert_options_to_flags
from nearleaf.document import (
    Block,
    Document,
    Heading,
    Muted,
    Note,
    Paragraph,
    Strong,
    Table,
    Text,
    get_display_width,
    to_plain_text,
)
from nearleaf.explanation.decision import describe_decision_rule
from nearleaf.explanation.formatting import format_value
from nearleaf.explanation.outline import build_tree_outline
from nearleaf.explanation.translator import Translator
from nearleaf.model_selection.nested_cv import MIN_VALIDATION_ROWS, TrainingConfig, TrainingRun
from nearleaf.models.protocol import LocalModel
from nearleaf.report.metrics import build_metrics_section
from nearleaf.report.scores import format_measure, format_score

MAX_COLUMNS_LISTED = 60
MAX_TREE_LINES = 40
MAX_EXAMPLES = 4
MAX_EXAMPLE_LENGTH = 18
MAX_VALUES_LENGTH = 40  # keeps the column table within a terminal's width

TREE_NAMES = {"id3": "ID3", "c45": "C4.5", "cart": "CART"}
TREE_FLAGS = {"id3": [], "c45": ["confidence", "min_samples_leaf"], "cart": ["max_leaf_nodes"]}


def build_training_summary(dataset: Dataset, config: TrainingConfig, training: TrainingRun, tr: Translator) -> Document:
    blocks: list[Block] = [
        Heading(tr("heading_data")),
        *_build_data_section(dataset, tr),
        Heading(tr("heading_model")),
        *map(Paragraph, describe_selection(config, training, tr)),
        *_build_model_section(training.model, tr),
    ]
    if training.evaluation:
        blocks += build_metrics_section(training.evaluation, tr)
    else:
        if rule := describe_decision_rule(training.model.decision, dataset.target.classes.tolist(), tr):
            blocks.append(Paragraph(rule))
        blocks.append(Note(tr("too_few_rows", rows=tr.format_rows(len(dataset)), n=MIN_VALIDATION_ROWS)))
    return Document(blocks, lang=tr.lang)


def get_model_name(model: LocalModel) -> str:
    return model.params.algorithm if model.model_type == "tree" else "knn"


def _build_data_section(dataset: Dataset, tr: Translator) -> list[Block]:
    schema, labels = dataset.schema, dataset.target
    fractions = labels.sum_class_weights() / len(dataset)
    order = np.argsort(-fractions, kind="stable")
    summary = tr(
        "data_summary",
        rows=tr.format_rows(len(dataset)),
        columns=tr.format_quantity("column", len(schema)),
        target=Strong(labels.name or tr("last_column")),
        classes=tr.format_quantity("class", len(fractions)),
        fractions=_format_examples([f"{_truncate_text(labels.classes[c])} {fractions[c]:.1%}" for c in order], 6, tr),
    )
    columns = [describe_column(dataset, j, tr) for j in range(min(len(schema), MAX_COLUMNS_LISTED))]
    rows: list[list[Text]] = [
        [c["name"], tr(f"type_{c['kind']}"), f"{c['missing']:,}" if c["missing"] else "", c["values"]] for c in columns
    ]
    for name, reason in schema.dropped_columns.items():
        rows.append([name, Muted(tr("left_out")), "", Muted(tr.translate_message(reason))])
    header = [tr("column"), tr("read_as"), tr("missing_count"), tr("values")]
    blocks: list[Block] = [Paragraph(summary), Table(header, rows, align="llrl")]
    if counts := Counter(feature.type for feature in schema.features[MAX_COLUMNS_LISTED:]):
        type_counts = [tr("type_count", n=count, type=tr(f"type_{name}")) for name, count in counts.most_common()]
        blocks += tr.build_footnote(tr("other_column_types", counts=tr.join_items(type_counts)))
    return blocks


def describe_column(dataset: Dataset, feature_index: int, tr: Translator) -> dict[str, Any]:
    feature, column = dataset.schema.features[feature_index], dataset.matrix[:, feature_index]
    missing = 0 if dataset.schema.has_no_missing[feature_index] else int(np.count_nonzero(np.isnan(column)))
    if missing == len(column):
        values = tr.format_plain("no_values")
    elif feature.type is ColumnType.CATEGORY:
        texts = [*map(_truncate_text, feature.categories)]
        lists = [_format_examples(texts, max_count, tr) for max_count in range(MAX_EXAMPLES, 0, -1)]
        values = next((listed for listed in lists if get_display_width(listed) <= MAX_VALUES_LENGTH), lists[-1])
    else:
        low, high = (
            format_value(feature, _round_value(feature.type, end.reduce(column))) for end in (np.fmin, np.fmax)
        )
        key = "value_pair" if feature.type is ColumnType.BOOLEAN else "value_range"
        values = low if low == high else tr.format_plain(key, low=low, high=high)
    return {"name": feature.name, "kind": feature.type.value, "missing": missing, "values": values}


def _round_value(column_type: ColumnType, value: float) -> float:
    """Return a number rounded to seven significant digits, but with its whole integer part."""
    if column_type is not ColumnType.NUMBER:
        return value
    return float(f"{value:.7g}" if abs(value) < 1e7 else f"{value:.0f}")


def describe_selection(config: TrainingConfig, training: TrainingRun, tr: Translator) -> list[Text]:
    selection, paragraphs = training.selection, list[Text]()
    if training.duplicates:
        paragraphs.append(tr("duplicates", n=count_duplicates(training)))
    if selection.margin is not None and len(training.model.classes) > 1:
        tree_name = next(name for name in selection.searches if name != "knn")
        comparison = tr(
            "tuning_scores",
            measure=format_measure(config.scoring, tr),
            tree=TREE_NAMES[tree_name],
            tree_score=format_score(selection.searches[tree_name].score),
            knn_score=format_score(selection.searches["knn"].score),
        )
        conclusion = tr(f"selected_{training.model.model_type}", margin=format_score(selection.margin))
        paragraphs.append(tr.join_sentences(comparison, conclusion))
    return paragraphs


def count_duplicates(training: TrainingRun) -> int:
    duplicates = training.duplicates
    return len(duplicates.inverse_indices) - len(duplicates.unique_indices) if duplicates else 0


def _build_model_section(model: LocalModel, tr: Translator) -> list[Block]:
    flags = Muted(_format_flags(model))
    if model.model_type == "tree":
        tree, name = model.tree, TREE_NAMES[get_model_name(model)]
        size = tr("tree_size", name=name, leaves=tr.format_quantity("leaf", tree.leaf_count), depth=tree.depth)
        footnote = tr.build_footnote(tr("tree_truncated") if len(tree) > MAX_TREE_LINES else None)
        return [Paragraph((Strong(size), flags)), build_tree_outline(model, MAX_TREE_LINES, tr), *footnote]
    blocks: list[Block] = [Paragraph((Strong(tr("knn_size", k=str(model.params.n_neighbors))), flags))]
    if (weights := model.feature_weights) is not None:
        sorted_weights = [f"{model.schema.names[j]} {weights[j]:.3g}" for j in np.argsort(-weights, kind="stable")]
        blocks.append(Paragraph(tr("column_weights", weights=_format_examples(sorted_weights, 8, tr))))
    return blocks


def _format_flags(model: LocalModel) -> str:
    """Return the model's hyperparameters as the equivalent command-line flags."""
    params = model.params.to_data()
    if model.model_type == "tree":
        names = [name for name in TREE_FLAGS[model.params.algorithm] if name == "confidence" or params[name]]
    else:
        metric_names = ["metric", "p"] if params["metric"] == "minkowski" else ["metric"]
        names = ["weights", *metric_names, "scale", "feature_weights", "ties"]
    names += [name for name in ("max_depth", "class_weight") if params.get(name) is not None]
    flags = [f"{convert_options_to_flags(f'`{name}=`')} {_format_flag_value(params[name])}" for name in names]
    return f" ({' '.join(flags)})" if flags else ""


def _format_flag_value(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{name}={weight:g}" for name, weight in value.items())
    return "none" if value is None else str(value)


def _format_examples(texts: list[str], max_count: int, tr: Translator) -> str:
    return to_plain_text(tr.join_items(texts if len(texts) <= max_count + 1 else texts[:max_count], len(texts)))


def _truncate_text(value: object) -> str:
    text = str(value)
    return text if len(text) <= MAX_EXAMPLE_LENGTH else f"{text[: MAX_EXAMPLE_LENGTH - 1]}…"
