"""A tree's reason for each row: the rule of its leaf, with the training counts."""

from functools import cache

import numpy as np

from nearleaf.explanation.formatting import format_weight
from nearleaf.explanation.outline import round_count, translate_condition
from nearleaf.explanation.translator import Translator
from nearleaf.exports.rules import Rule, build_rules
from nearleaf.io import arrow
from nearleaf.models.tree import TreeModel
from nearleaf.trees.prediction import find_terminal_nodes
from nearleaf.trees.tree import LEAF
from nearleaf.workflows.reasons.column import format_by_key


class TreeReasons:
    """Reasons count the class `focus_code` or, if that is None, each row's predicted class."""

    def __init__(self, model: TreeModel, focus_code: int | None, tr: Translator) -> None:
        self._model, self._focus_code, self._tr = model, focus_code, tr
        self._format_cached_reason, self._select_cached_value = cache(self._format_reason), cache(self._select_value)
        self._rules: dict[int, Rule] = {}  # by node

    def predict_with_reasons(self, matrix: np.ndarray, thread_count: int) -> tuple[np.ndarray, arrow.Array]:
        """Return the class probabilities and the reasons of the encoded rows."""
        model, tree = self._model, self._model.tree
        probabilities = model.predict_proba(matrix, thread_count)
        codes = model.decision.select_classes(probabilities)
        nodes, blended_features = find_terminal_nodes(tree, matrix, thread_count), np.full(len(matrix), LEAF)
        rows = self._find_blended_rows(matrix, nodes)
        blended_features[rows] = tree.feature[nodes[rows]]
        nodes[rows] = self._find_supporting_nodes(matrix[rows], nodes[rows], codes[rows], thread_count)
        self._add_rules(nodes)
        if self._focus_code is not None:
            codes = np.full(len(matrix), self._focus_code)
        return probabilities, format_by_key(self._format_cached_reason, nodes, codes, blended_features - LEAF)

    def _add_rules(self, nodes: np.ndarray) -> None:
        """Build the missing rules in one call, which formats each shared condition once."""
        if new_nodes := [node for node in np.flatnonzero(np.bincount(nodes)).tolist() if node not in self._rules]:
            self._rules.update(zip(new_nodes, build_rules(self._model, np.array(new_nodes)), strict=True))

    def _find_blended_rows(self, matrix: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Return the indices of the rows that take every branch of their node, because its feature is missing."""
        features = self._model.tree.feature[nodes]
        rows = np.flatnonzero(features != LEAF)
        return rows[np.isnan(matrix[rows, features[rows]])]

    def _find_supporting_nodes(
        self, matrix: np.ndarray, nodes: np.ndarray, codes: np.ndarray, thread_count: int
    ) -> np.ndarray:
        """Return one terminal node of each blended row, by imputing the branches that favor its class in `codes`."""
        tree, matrix = self._model.tree, matrix.astype(np.float64)
        while len(rows := self._find_blended_rows(matrix, nodes)):
            pairs, inverse = np.unique(nodes[rows] * tree.class_count + codes[rows], return_inverse=True)
            values = np.array([self._select_cached_value(*divmod(pair, tree.class_count)) for pair in pairs.tolist()])
            matrix[rows, tree.feature[nodes[rows]]] = values[inverse]
            nodes[rows] = find_terminal_nodes(tree, matrix[rows], thread_count)
        return nodes

    def _select_value(self, node: int, code: int) -> float:
        """Return a feature value that leads from `node` to the child with the most training rows of class `code`."""
        tree = self._model.tree
        child = max(tree.get_children(node), key=lambda child: tree.get_class_weight_sums(child)[code])
        if np.isnan(tree.threshold[node]):
            return float(tree.branch[child])
        return float((tree.right_min if tree.branch[child] else tree.left_max)[node])

    def _format_reason(self, node: int, code: int, blended_key: int) -> str:
        model, tree, tr = self._model, self._model.tree, self._tr
        rule = self._rules[node]
        conditions = [translate_condition(condition, tr) for condition in rule.conditions]
        if tree.feature[node] != LEAF:
            conditions.append(tr.format_plain("reason_no_branch", name=model.schema.names[tree.feature[node]]))
        reason = tr.format_plain(
            "reason_rule",
            conditions=tr.format_plain("rule_and").join(conditions) or tr("all_rows"),
            label=str(model.classes[code]),
            n=format_weight(round_count(tree.get_class_counts(node)[code], rule.row_count)),
            total=format_weight(round_count(rule.row_count, rule.row_count)),
        )
        if blended_key:
            return tr.format_plain("reason_blended", name=model.schema.names[blended_key + LEAF], rule=reason)
        return reason
