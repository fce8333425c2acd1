"""The outline of a finished tree in worked steps."""

from collections.abc import Iterator

from nearleaf.document import Muted, Outline, Text
from nearleaf.explanation.outline import format_node_condition, truncate_tree
from nearleaf.explanation.predictions.tree import format_outcome
from nearleaf.explanation.steps.context import TraceContext
from nearleaf.models.tree import TreeModel
from nearleaf.trees.tree import LEAF

MAX_TREE_NODES_SHOWN = 60


def build_model_outline(context: TraceContext, model: TreeModel) -> Outline:
    """Return the outline of the model's tree. It includes empty branches, as textbooks do."""
    tr, tree = context.translator, model.tree
    nodes, hidden = truncate_tree(tree, MAX_TREE_NODES_SHOWN)

    def iter_entries(node: int) -> Iterator[tuple[int, Text]]:
        depth, root_label = int(tree.depths[node]), model.target or tr("all_rows")
        condition = format_node_condition(model, node, tr) if node else root_label
        if tree.feature[node] == LEAF:
            yield depth, (condition, format_outcome(model, node, tr))
            return
        notice = tr("parenthetical", text=tr("not_shown", items=tr.format_quantity("leaf", hidden[node])))
        yield depth, (condition, Muted(notice)) if hidden[node] else condition
        for child in context.list_children(tree, node):
            if child in nodes:
                yield from iter_entries(child)
        if not hidden[node] and (empty := context.format_empty_branches(tree, node)):
            yield depth + 1, (empty, format_outcome(model, node, tr, tr("no_rows")))

    return Outline([*iter_entries(0)])
