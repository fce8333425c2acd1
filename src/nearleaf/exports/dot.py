"""Export a tree in Graphviz's DOT language."""

from nearleaf.document import escape_unprintable
from nearleaf.document.svg import get_class_color
from nearleaf.explanation.outline import truncate_tree
from nearleaf.exports.tree_values import get_node_labels
from nearleaf.models.tree import TreeModel
from nearleaf.trees.tree import LEAF

# Graphviz interprets backslash escapes, such as \n and \G, and entities, such as &lt;, inside quoted strings.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def export_dot(model: TreeModel, max_nodes: int | None = None) -> str:
    tree = model.tree
    nodes, hidden_leaf_counts = truncate_tree(tree, max_nodes)
    lines = [
        "ordering=out",
        'node [shape=box, style="rounded,filled", color="#8a969d", fillcolor="#f6f7f8", fontname="Helvetica"]',
        'edge [color="#8a969d", fontname="Helvetica"]',
    ]
    for node in nodes:
        labels = get_node_labels(model, node, hidden_leaf_counts[node])
        color = get_class_color(model.predicted_classes[node])
        style = f', color="{color}", fillcolor="{color}29"' if tree.feature[node] == LEAF else ""
        lines.append(f"{node} [label={_quote_label(labels.title, labels.detail)}{style}]")
        if node:
            lines.append(f"{tree.parents[node]} -> {node} [label={_quote_label(labels.branch)}]")
    return "digraph tree {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def _quote_label(*lines: str) -> str:
    return '"' + "\\n".join(escape_unprintable(line).translate(_ESCAPES) for line in lines) + '"'
