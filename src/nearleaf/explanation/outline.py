"""Rendering of a tree as an indented outline, truncated to a maximum node count."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearleaf.document import Document, Muted, Outline, Strong, Text
from nearleaf.explanation.formatting import MISSING_SUFFIX, format_branch_condition, format_weight
from nearleaf.explanation.translator import ENGLISH, Translator
from nearleaf.trees.tree import LEAF, Tree

if TYPE_CHECKING:
    from nearleaf.models.tree import TreeModel

_CONDITION_SUFFIX_KEYS = {
    MISSING_SUFFIX: "rule_or_missing",
    " is missing": "rule_is_missing",
    " is not missing": "rule_is_not_missing",
}


class TruncatedTree(NamedTuple):
    """The displayed subset of a tree."""

    nodes: list[int]  # in preorder
    hidden_leaf_counts: list[int]  # per node: the leaf count of its hidden child subtrees


def render_tree_text(model: "TreeModel", max_nodes: int | None = None) -> str:
    return Document([build_tree_outline(model, max_nodes)]).render()


def build_tree_outline(model: "TreeModel", max_nodes: int | None = None, tr: Translator = ENGLISH) -> Outline:
    """Return one entry per node. Beyond `max_nodes`, the subtrees with the fewest rows become leaf counts."""
    tree = model.tree
    nodes, hidden = truncate_tree(tree, max_nodes)

    def format_node(node: int) -> Text:
        condition = format_node_condition(model, node, tr)
        if node and tree.feature[node] != LEAF and not hidden[node]:
            return condition
        support = Muted(tr("parenthetical", text=format_support(model, node, hidden[node], tr=tr)))
        if tree.feature[node] == LEAF:
            return condition, tr("colon"), Strong(format_node_class(model, node)), support
        return condition, support

    return Outline([(int(tree.depths[node]), format_node(node)) for node in nodes])


def truncate_tree(tree: Tree, max_nodes: int | None) -> TruncatedTree:
    """Select at most `max_nodes` nodes: the root, then the children of the splits with the most rows."""
    parents, counts = tree.parents[1:], tree.node_sample_counts
    kept = 1 + np.lexsort((-counts[1:], parents, -counts[parents]))[: None if max_nodes is None else max_nodes - 1]
    if np.count_nonzero(np.isin(tree.parents[kept], tree.parents[kept[-1:]])) == 1:
        kept = kept[:-1]  # do not show a split with a single child
    shown = np.zeros(len(tree), bool)
    shown[0] = shown[kept] = True
    hidden = np.bincount(tree.parents[~shown], count_leaves(tree)[~shown], len(tree))
    return TruncatedTree(list(iter_preorder(tree, shown)), hidden.astype(int).tolist())


def iter_preorder(tree: Tree, shown: np.ndarray | None = None) -> Iterator[int]:
    """Yield the node indices in preorder, skipping subtrees whose root is False in `shown`."""
    stack = [0]
    while stack:
        yield (node := stack.pop())
        stack.extend(child for child in reversed(tree.get_children(node)) if shown is None or shown[child])


def count_leaves(tree: Tree) -> np.ndarray:
    """Return the leaf count of each node's subtree."""
    counts, parents = (tree.feature == LEAF).astype(int).tolist(), tree.parents.tolist()
    for node in range(len(tree) - 1, 0, -1):
        counts[parents[node]] += counts[node]
    return np.array(counts)


def translate_condition(condition: str, tr: Translator) -> str:
    """Return `condition` with its final words on missing values in the language of `tr`."""
    if condition.startswith("(") and condition.endswith(f"{MISSING_SUFFIX})"):  # as a term of a rule
        return f"({translate_condition(condition[1:-1], tr)})"
    for suffix, key in _CONDITION_SUFFIX_KEYS.items():
        if condition.endswith(suffix):
            return tr.format_plain(key, condition=condition.removesuffix(suffix))
    return condition


def format_node_condition(model: "TreeModel", node: int, tr: Translator = ENGLISH) -> str:
    """Return the condition on the edge into `node`, or the target name for the root."""
    if not node:
        return model.target or tr.format_plain("root_node")
    return translate_condition(format_branch_condition(model.schema, model.tree, node), tr)


def format_node_class(model: "TreeModel", node: int) -> str:
    """Return the label predicted at `node`."""
    return str(model.classes[model.predicted_classes[node]])


def get_class_counts(tree: Tree, node: int) -> dict[int, float]:
    """Return the nonzero training row counts at `node`, keyed by class code."""
    span = slice(tree.class_start[node], tree.class_start[node + 1])
    return dict(zip(tree.class_codes[span].tolist(), tree.class_sample_counts[span].tolist(), strict=True))


def get_correct_count(model: "TreeModel", node: int) -> float:
    """Return the training row count of the predicted class at `node`."""
    return get_class_counts(model.tree, node).get(model.predicted_classes[node], 0.0)


def format_row_count(rows: float, tr: Translator = ENGLISH) -> str:
    count = format_weight(rows)
    return tr.format_plain("one_row" if count == "1" else "n_row", n=count)


def round_count(count: float, node_row_count: float) -> float:
    """Round a fractional count, which missing values cause, for non-technical readers."""
    return round(count) if node_row_count >= 10 else round(count, 1) or count


def format_support(
    model: "TreeModel", node: int, hidden: int | None = None, approximate: bool = False, tr: Translator = ENGLISH
) -> str:
    """Return "90 of 100 rows", or "4 rows" if all rows at `node` have its predicted class.

    For a split node with a `hidden` leaf count, return "100 rows, 3 leaves not shown".
    """
    rows, correct = float(model.tree.node_sample_counts[node]), get_correct_count(model, node)
    if approximate:
        rows, correct = round_count(rows, rows), round_count(correct, rows)
    text = format_row_count(rows, tr)
    if hidden is not None and model.tree.feature[node] != LEAF:
        leaves = tr.format_quantity("leaf", hidden)
        return tr.format_plain("support_with_hidden", rows=text, leaves=leaves) if hidden else text
    if format_weight(correct) == format_weight(rows):
        return text
    return tr.format_plain("n_of", n=format_weight(correct), rows=text)
