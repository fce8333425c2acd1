"""The explanation of a tree prediction: the decision path, and the mixture of leaves for missing values."""

from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Any

import numpy as np

from nearleaf.data.table import ColumnType
from nearleaf.document import Block, Formula, Heading, Muted, Outline, Paragraph, Strong, Table, Text, Word
from nearleaf.explanation.formatting import format_threshold_condition
from nearleaf.explanation.outline import format_node_class, format_node_condition, get_correct_count, iter_preorder
from nearleaf.explanation.predictions.base import MAX_CLASSES_SHOWN, Explanation, serialize_by_class
from nearleaf.explanation.translator import Translator
from nearleaf.explanation.values import Query, select_top_indices
from nearleaf.models.tree import TreeModel
from nearleaf.trees.prediction import NodeVisit, find_decision_path
from nearleaf.trees.tree import LEAF

MAX_CONDITIONS_SHOWN = 30
MAX_TERMINAL_NODES_SHOWN = 12
MAX_OUTLINE_LINES = 60


def format_outcome(model: TreeModel, node: int, tr: Translator, support: Text | None = None) -> Text:
    """Return the suffix of a terminal node's condition, such as ": Yes (9 of 12 rows)"."""
    weight = model.tree.node_sample_counts[node]
    correct, rows = tr.format_weight(get_correct_count(model, node)), tr.format_rows(weight)
    support = support or (rows if correct == tr.format_weight(weight) else tr("n_of", n=correct, rows=rows))
    return tr("colon"), Strong(format_node_class(model, node)), Muted(tr("parenthetical", text=support))


@dataclass(frozen=True, eq=False, repr=False)
class TreeExplanation(Explanation):
    model: TreeModel

    @cached_property
    def visits(self) -> dict[int, NodeVisit]:
        """The visits keyed by node index, parents before children."""
        return {visit.node: visit for visit in find_decision_path(self.model.tree, self.query.values)}

    @cached_property
    def path(self) -> list[int]:
        """The nodes from the root to the terminal node, or to the first split on a missing value."""
        tree, path = self.model.tree, [0]
        while not self.visits[path[-1]].is_terminal and not self._is_missing_at(path[-1]):
            path.append(next(child for child in tree.get_children(path[-1]) if child in self.visits))
        return path

    def build_details(self) -> list[Block]:
        tr, last = self.translator, self.path[-1]
        weighted = tr("tree_class_weight") if (self.model.tree.class_weights != 1).any() else None
        blocks: list[Block] = [Heading(tr("heading_path"), 2), self._build_path_table()]
        if self.visits[last].is_terminal:
            smoothed = None if self.model.tree.node_probabilities is None else tr("smoothed_probabilities")
            sentences = self._describe_terminal_node(last), self._describe_missing_sides(), weighted, smoothed
            return [*blocks, Paragraph(tr.join_sentences(*sentences))]
        notice = tr.join_sentences(tr("path_missing_value", name=Strong(self._get_split_name(last))), weighted)
        mixture = [Heading(tr("heading_mixture"), 2), Paragraph(notice), *self._build_mixture_section()]
        return blocks + mixture if last else mixture

    def serialize_details(self) -> dict[str, Any]:
        return {"model": self.model.params.algorithm, "path": [*map(self._serialize_visit, self.visits.values())]}

    def _serialize_visit(self, visit: NodeVisit) -> dict[str, Any]:
        model, node = self.model, int(visit.node)
        tree, parent = model.tree, int(model.tree.parents[node])
        return {
            "node": node,
            "parent": parent if node else None,
            "column": self._get_split_name(parent) if node else None,
            "condition": self._format_condition(node) if node else None,
            "value": self.query.get_value(tree.feature[parent]) if node else None,
            "share": float(visit.fraction),
            "rows": float(tree.node_sample_counts[node]),
            "counts": serialize_by_class(model.classes, tree.get_class_counts(node)),
            "stops": bool(visit.is_terminal),
            "probabilities": serialize_by_class(model.classes, tree.get_probabilities(node))
            if visit.is_terminal
            else None,
        }

    @cached_property
    def _shown_classes(self) -> list[int]:
        """The codes of the MAX_CLASSES_SHOWN most probable classes. Ties go to the more frequent class."""
        priority = 2.0 * (np.arange(len(self.proba)) == self.predicted_code) + self.proba
        return select_top_indices(priority + 1e-9 * self.model.tree.get_probabilities(0), MAX_CLASSES_SHOWN).tolist()

    def _build_class_header(self) -> list[Text]:
        others = [self.translator("other_classes")] if len(self._shown_classes) < len(self.model.classes) else []
        return [*map(self.format_class, self._shown_classes), *others]

    def _group_by_class(self, values: np.ndarray) -> list[float]:
        others = np.delete(values, self._shown_classes)
        return [*values[self._shown_classes], *([others.sum()] if len(others) else [])]

    def _build_path_table(self) -> Table:
        tr, tree = self.translator, self.model.tree

        def build_row(node: int) -> list[Text]:
            weights = self._group_by_class(tree.get_class_counts(node))
            counts = [tr.format_weight(weight) if weight else Muted("0") for weight in weights]
            if not node:
                return [tr("all_rows"), "", tr.format_weight(tree.node_sample_counts[node]), *counts]
            value = self.query.format_value(tree.feature[tree.parents[node]], tr)
            return [self._format_condition(node), value, tr.format_weight(tree.node_sample_counts[node]), *counts]

        header = [tr("condition"), tr("this_row"), tr("training_rows"), *self._build_class_header()]
        if (skipped := len(self.path) - 1 - MAX_CONDITIONS_SHOWN) > 1:
            half = MAX_CONDITIONS_SHOWN // 2
            ellipsis: list[Text] = [Muted(tr("conditions_truncated", n=f"{skipped:,}")), *[""] * (len(header) - 1)]
            rows = [*map(build_row, self.path[: half + 1]), ellipsis, *map(build_row, self.path[-half:])]
        else:
            rows = [*map(build_row, self.path)]
        return Table(header, rows, "ll", highlighted={len(rows) - 1})

    def _describe_terminal_node(self, node: int) -> Text:
        tr, tree = self.translator, self.model.tree
        support = tr(
            "support",
            n=tr.format_weight(tree.get_class_counts(node)[self.predicted_code]),
            rows=tr.format_quantity("training_row", tree.node_sample_counts[node]),
            label=self.format_class(self.predicted_code),
        )
        if tree.feature[node] == LEAF:
            return tr.join_sentences(tr("path_ends" if node else "tree_is_a_leaf"), support)
        return tr.join_sentences(tr("no_branch", condition=self._format_unmatched_condition(node)), support)

    def _describe_missing_sides(self) -> Text | None:
        tree, values = self.model.tree, self.query.values
        splits = [
            node for node in self.path[:-1] if np.isnan(values[tree.feature[node]]) and not tree.is_presence_split(node)
        ]
        names = [*dict.fromkeys(map(self._get_split_name, splits))]
        return self.translator("learned_missing_side", names=self.translator.format_list(names)) if names else None

    def _build_mixture_section(self) -> list[Block]:
        """Return the outline and table of the terminal nodes, and the weighted sum of their probabilities."""
        tr, tree, code = self.translator, self.model.tree, self.predicted_code
        nodes = self._select_mixture_nodes()
        terminals = [node for node in nodes if self.visits[node].is_terminal]
        letters = dict(zip(terminals, ascii_uppercase, strict=False))
        fractions = np.array([self.visits[node].fraction for node in terminals])
        distributions = np.array([tree.get_probabilities(node) for node in terminals]).reshape(-1, tree.class_count)
        # One (label, fraction, class probabilities) per term of the sum.
        terms: list[tuple[Text, float, np.ndarray]] = [*zip(letters.values(), fractions, distributions, strict=True)]
        if hidden := [v.fraction for v in self.visits.values() if v.is_terminal and v.node not in letters]:
            pooled = np.maximum(0, self.proba - fractions @ distributions) / sum(hidden)
            terms.append((tr.format_others("terminal_node", len(hidden)), sum(hidden), pooled))
        header = [tr("terminal_node"), tr("fraction"), *self._build_class_header()]
        rows = [
            [label, *map(tr.format_fixed, [fraction, *self._group_by_class(proba)])]
            for label, fraction, proba in [*terms, (tr("mixture"), 1, self.proba)]
        ]
        products = (f"{tr.format_fixed(fraction)} × {tr.format_fixed(proba[code])}" for _, fraction, proba in terms)
        result = tr.format_fixed(self.proba[code])
        return [
            Outline([self._build_outline_entry(node, letters) for node in nodes]),
            Table(header, rows, highlighted={len(terms)}),
            Formula("P(", Word(self.format_class(code)), f") = {' + '.join(products)} = {result}"),
        ]

    def _select_mixture_nodes(self) -> list[int]:
        """Return in preorder the paths from the first missing value to the terminal nodes of largest fraction."""
        parents = self.model.tree.parents
        terminals = sorted((v for v in self.visits.values() if v.is_terminal), key=lambda visit: -visit.fraction)
        shown = np.zeros(len(parents), bool)
        shown[self.path] = True
        for terminal in terminals[:MAX_TERMINAL_NODES_SHOWN]:
            ancestors = [terminal.node]
            while not shown[parents[ancestors[-1]]]:
                ancestors.append(parents[ancestors[-1]])
            shown[ancestors] = shown.sum() + len(ancestors) <= len(self.path) + MAX_OUTLINE_LINES
        return [*iter_preorder(self.model.tree, shown)][len(self.path) - 1 :]

    def _build_outline_entry(self, node: int, letters: dict[int, str]) -> tuple[int, Text]:
        tr, tree, branch_node = self.translator, self.model.tree, self.path[-1]
        parent = tree.parents[node]
        line: list[Text] = [self._format_condition(node) if node else tr("all_rows")]
        if node != branch_node and self._is_missing_at(parent):
            weights = tree.node_weights[node], tree.node_weights[tree.get_children(parent)].sum()
            line.append(tr("parenthetical", text=(tr("fraction"), " ", "/".join(map(tr.format_weight, weights)))))
        if node in letters:
            if tree.feature[node] != LEAF:
                line.append(tr("no_branch_short", condition=self._format_unmatched_condition(node)))
            line += [" → ", letters[node], format_outcome(self.model, node, tr)]
        return int(tree.depths[node] - tree.depths[branch_node]), tuple(line)

    def _format_condition(self, node: int) -> str:
        """Return the condition into `node`, with enough threshold digits that the query satisfies it as printed."""
        schema, tree, parent = self.model.schema, self.model.tree, self.model.tree.parents[node]
        feature, value = schema.features[tree.feature[parent]], float(self.query.values[tree.feature[parent]])
        if feature.type is ColumnType.CATEGORY or not tree.left_max[parent] < value < tree.right_min[parent]:
            return format_node_condition(self.model, node, self.translator)
        left_max, right_min = (tree.left_max[parent], value) if tree.branch[node] else (value, tree.right_min[parent])
        return format_threshold_condition(feature, tree.threshold[parent], left_max, right_min, bool(tree.branch[node]))

    def _is_missing_at(self, node: int) -> bool:
        """Return True if the row takes every branch of `node`."""
        return not self.model.tree.is_binary and bool(np.isnan(self.query.values[self.model.tree.feature[node]]))

    def _get_split_name(self, node: int) -> str:
        return self.model.schema.names[self.model.tree.feature[node]]

    def _format_unmatched_condition(self, node: int) -> str:
        return f"{self._get_split_name(node)} = {self.query.get_value(self.model.tree.feature[node])}"


def explain_tree(model: TreeModel, queries: list[Query], tr: Translator, thread_count: int) -> list[Explanation]:
    probabilities = model.predict_proba(queries[0].matrix, thread_count)
    return [TreeExplanation(model, query, probabilities[query.index], tr) for query in queries]
