"""The state shared by all sections of a tree's steps: the trace, and the numbering and order of its nodes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.document import Text
from nearleaf.explanation.formatting import format_branch_condition, format_value
from nearleaf.explanation.outline import translate_condition
from nearleaf.explanation.translator import Translator
from nearleaf.models.tree import TreeModel, trace_tree
from nearleaf.trees.params import TreeParams
from nearleaf.trees.trace import NodeTrace, Trace
from nearleaf.trees.tree import LEAF, Tree

MAX_EXERCISE_ROWS = 40  # up to this row count, every level is traced by default
DEFAULT_MAX_STEPS = 9
MAX_STEPS = 500  # also applies to an explicit depth
LEAF_COST = 1 / 64  # tracing cost of a leaf, relative to a split
MAX_CONDITIONS_NAMED = 4
MAX_BRANCHES_SHOWN = 12


@dataclass(frozen=True, eq=False)
class TraceContext:
    dataset: Dataset
    model: TreeModel
    trace: Trace
    depth: int  # number of traced levels
    can_increase_depth: bool  # True if a larger depth argument would add steps
    translator: Translator
    _first_rows: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def uses_gain_ratio(self) -> bool:
        return self.model.params.strategy.criterion == "gain_ratio"

    @cached_property
    def step_numbers(self) -> dict[int, int]:
        """Step numbers in preorder, keyed by unpruned node index: the root and each node with a candidate split."""
        nodes, numbers, stack = self.trace.nodes, dict[int, int](), [0]
        while stack:
            node = stack.pop()
            if node < len(nodes) and (not node or _has_candidate_split(nodes[node])):
                numbers[node] = len(numbers) + 1
                stack += reversed(self.list_children(self.trace.unpruned_tree, node))
        return numbers

    def list_children(self, tree: Tree, node: int) -> list[int]:
        if tree.is_binary:
            return list(tree.get_children(node))
        children = np.arange(tree.child_start[node], tree.child_start[node + 1])
        return children[self.order_branches(tree.feature[node], tree.branch[children])].tolist()

    def order_branches(self, feature: int, branches: np.ndarray) -> np.ndarray:
        """Return the display order of `branches`. Categories are ordered by first occurrence, as in textbooks."""
        if not (category_count := self.model.schema.category_counts[feature]):
            return np.argsort(branches)
        if feature not in self._first_rows:
            values = self.dataset.matrix[:, feature]
            known = np.flatnonzero(~np.isnan(values))
            self._first_rows[feature] = np.full(category_count, len(values))
            np.minimum.at(self._first_rows[feature], values[known].astype(np.intp), known)
        return np.argsort(self._first_rows[feature][branches], kind="stable")

    def find_empty_branches(self, tree: Tree, node: int) -> np.ndarray:
        """Return the category codes of the split feature that no row at `node` has."""
        feature, children = tree.feature[node], tree.get_children(node)
        if feature == LEAF or tree.is_binary or not (category_count := self.model.schema.category_counts[feature]):
            return np.arange(0)
        empty = np.delete(np.arange(category_count), tree.branch[children])
        return empty[self.order_branches(feature, empty)]

    def format_empty_branches(self, tree: Tree, node: int) -> Text | None:
        """Return one condition for all empty branches of `node`, which predict the same class, or None."""
        if not len(empty := self.find_empty_branches(tree, node)):
            return None
        feature = self.model.schema.features[tree.feature[node]]
        values = [format_value(feature, code) for code in empty[:MAX_BRANCHES_SHOWN]]
        return feature.name, " = ", self.translator.join_items(values, len(empty))

    def format_path(self, node: int) -> Text:
        """Return the last MAX_CONDITIONS_NAMED conditions on the path to `node` in the unpruned tree."""
        tr, conditions = self.translator, list[Text]()
        while node and len(conditions) < MAX_CONDITIONS_NAMED:
            conditions.insert(0, self.format_condition(node))
            node = self.trace.unpruned_tree.parents[node]
        return tr.join_items(["…", *conditions] if node else conditions) if conditions else tr("all_rows")

    def format_condition(self, node: int) -> str:
        """Return the condition on the edge into `node` of the unpruned tree."""
        condition = format_branch_condition(self.model.schema, self.trace.unpruned_tree, node)
        return translate_condition(condition, self.translator)

    def format_class(self, code: int) -> str:
        return str(self.model.classes[code])

    def get_name(self, feature: int) -> str:
        return self.model.schema.names[feature]


def _has_candidate_split(node: NodeTrace) -> bool:
    return node.best_feature is not None or any(len(column.branches) > 1 for column in node.columns)


def build_trace_context(dataset: Dataset, params: TreeParams, depth: int | None, tr: Translator) -> TraceContext:
    """Fit a tree and trace `depth` levels, or the levels within DEFAULT_MAX_STEPS if `depth` is None."""
    if len(dataset) <= MAX_EXERCISE_ROWS:
        model, trace = trace_tree(dataset, params, depth)
        return TraceContext(dataset, model, trace, depth or trace.unpruned_tree.depth + 1, True, tr)
    unpruned = trace_tree(dataset, replace(params, confidence=None), 0)[1].unpruned_tree
    steps = np.bincount(unpruned.depths, np.where(unpruned.feature == LEAF, LEAF_COST, 1)).cumsum()
    default_depth, max_depth = (max(1, int((steps <= limit).sum())) for limit in (DEFAULT_MAX_STEPS, MAX_STEPS))
    depth = min(depth or default_depth, max_depth)
    return TraceContext(dataset, *trace_tree(dataset, params, depth), depth, depth < max_depth, tr)
