"""The notebook display of a model, and the blocks that it shares with the report."""

import numpy as np

from nearleaf.document import Bar, Block, Document, Figure, Markup, Muted, Outline, Paragraph, Strong, Table, Text
from nearleaf.explanation.formatting import format_percentage, format_weight
from nearleaf.explanation.outline import (
    count_leaves,
    format_node_class,
    format_node_condition,
    format_row_count,
    format_support,
    get_class_counts,
    truncate_tree,
)
from nearleaf.explanation.translator import ENGLISH, Translator
from nearleaf.exports.tree_svg import compute_diagram_width, render_tree_svg
from nearleaf.models.privacy import find_identifying_features, mask_categories
from nearleaf.models.protocol import LocalModel
from nearleaf.models.tree import TreeModel
from nearleaf.report.styling import add_class_marker, build_class_bar, read_stylesheet
from nearleaf.report.tree_cards import render_tree_cards
from nearleaf.trees.tree import LEAF

MAX_NODES_DRAWN = 21
MAX_DIAGRAM_WIDTH = 1_200  # pixels; scaled down to the page, a wider one is unreadable
MAX_NODES_IN_NOTEBOOK = 1_000  # the output is stored in the notebook file
MAX_EXPANDED_LINES = 25
MAX_CLASSES_LISTED = 20


def build_overview(model: LocalModel) -> Document:
    """Return the notebook display of `model`. It runs no search or scoring, so it is always fast."""
    if model.model_type == "tree":
        model = mask_categories(model, find_identifying_features(model))
    blocks: list[Block] = [Paragraph(Strong(describe_model(model, ENGLISH)))]
    if model.model_type == "knn":
        blocks += build_class_table(model, ENGLISH) if len(model.dataset.targets) == 1 else []
    elif len(model.tree) <= MAX_NODES_DRAWN:
        blocks.append(build_tree_figure(model, None, ENGLISH))
    else:
        blocks += build_collapsible_tree(model, ENGLISH, MAX_NODES_IN_NOTEBOOK)
    return Document(blocks, style=read_stylesheet())


def describe_model(model: LocalModel, tr: Translator) -> Text:
    if model.model_type == "tree":
        summary = tr(f"model_{model.params.algorithm}", leaves=tr.format_quantity("leaf", model.tree.leaf_count))
        rows = format_row_count(model.tree.node_sample_counts[0], tr)
    else:
        summary, rows = tr("model_knn", k=str(model.params.n_neighbors)), tr.format_rows(len(model.dataset))
    return tr("model_description", model=summary, rows=rows, columns=tr.format_quantity("column", len(model.schema)))


def build_tree_figure(model: TreeModel, max_nodes: int | None, tr: Translator, caption: Text = "") -> Figure:
    """Return the tree as cards and, unless it is too wide for the page, as a diagram. The stylesheet shows one."""
    cards = render_tree_cards(model, max_nodes, tr)
    if compute_diagram_width(model, max_nodes, tr) > MAX_DIAGRAM_WIDTH:
        return Figure(cards, caption)
    return Figure(f'<div class="nl-diagram">{render_tree_svg(model, max_nodes, tr=tr)}</div>{cards}', caption)


def build_class_table(model: LocalModel, tr: Translator) -> list[Block]:
    """Return a table of the training rows per class."""
    if model.model_type == "tree":
        row_counts = model.tree.get_class_counts(0)
    else:
        row_counts = model.dataset.target.sum_class_weights(model.dataset.sample_weight)
    fractions = row_counts / row_counts.sum()
    listed = np.sort(np.argsort(-row_counts, kind="stable")[:MAX_CLASSES_LISTED]).tolist()
    lines: list[list[Text]] = []
    for code, count, fraction in zip(listed, row_counts[listed], fractions[listed], strict=True):
        label = add_class_marker(code, str(model.classes[code]))
        lines.append([label, format_weight(count), format_percentage(fraction), Bar(fraction)])
    table = Table([model.target or tr("class"), tr("training_rows"), tr("class_fraction"), ""], lines, "lrrl")
    return [table, *tr.build_footnote(tr.describe_truncation("classes_truncated", len(listed), len(row_counts)))]


def build_collapsible_tree(model: TreeModel, tr: Translator, max_nodes: int | None = None) -> list[Block]:
    """Return a collapsible outline, initially expanded to as many levels as fit in MAX_EXPANDED_LINES."""
    tree, leaves = model.tree, count_leaves(model.tree).tolist()
    nodes, hidden_leaf_counts = truncate_tree(tree, max_nodes)

    def format_node(node: int) -> Text:
        start = build_class_bar(get_class_counts(tree, node)), format_node_condition(model, node, tr)
        support = format_support(model, node, hidden_leaf_counts[node], approximate=True, tr=tr)
        if tree.feature[node] == LEAF:
            return *start, " → ", Strong(format_node_class(model, node)), Muted(f"  {support}")
        size = () if hidden_leaf_counts[node] else (tr("list_comma"), tr.format_quantity("leaf", leaves[node]))
        return *start, Muted((f"  {support}", size))

    visible_level_count = np.count_nonzero(np.bincount(tree.depths[nodes]).cumsum() <= MAX_EXPANDED_LINES)
    lines = [(int(tree.depths[node]), format_node(node)) for node in nodes]
    outline = Outline(lines, max(1, int(visible_level_count) - 1))
    checkbox = Markup('<label class="nl-open-all"><input type="checkbox"> '), tr("open_all"), Markup("</label>")
    return [Paragraph(checkbox), outline] if len(nodes) > MAX_EXPANDED_LINES else [outline]
