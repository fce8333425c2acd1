"""A tree as nested HTML cards. Their text wraps, so they replace the SVG diagram where that would not fit."""

from itertools import pairwise

from nearleaf.document.svg import escape_text, get_class_color
from nearleaf.explanation.outline import (
    format_node_class,
    format_node_condition,
    format_support,
    get_class_counts,
    truncate_tree,
)
from nearleaf.explanation.translator import Translator
from nearleaf.models.tree import TreeModel
from nearleaf.report.styling import build_class_bar
from nearleaf.trees.tree import LEAF


def render_tree_cards(model: TreeModel, max_nodes: int | None, tr: Translator) -> str:
    nodes, hidden_leaf_counts = truncate_tree(model.tree, max_nodes)
    depths, parts = [*model.tree.depths[nodes].tolist(), 0], []
    for node, (depth, next_depth) in zip(nodes, pairwise(depths), strict=True):
        closing = "<ul>" if next_depth > depth else "</li>" + "</ul></li>" * (depth - next_depth)
        parts.append(f"<li>{_render_card(model, node, hidden_leaf_counts[node], tr)}{closing}")
    return f'<ul class="nl-cards">{"".join(parts)}</ul>'


def _render_card(model: TreeModel, node: int, hidden_leaf_count: int, tr: Translator) -> str:
    title, style = escape_text(format_node_condition(model, node, tr)), ""
    if model.tree.feature[node] == LEAF:
        title += f" <b>→&nbsp;{escape_text(format_node_class(model, node))}</b>"
        style = f' style="--color:{get_class_color(model.predicted_classes[node])}"'
    support = escape_text(format_support(model, node, hidden_leaf_count, approximate=True, tr=tr))
    return (
        f"<div{style}>{title}<small>{build_class_bar(get_class_counts(model.tree, node)).html}{support}</small></div>"
    )
