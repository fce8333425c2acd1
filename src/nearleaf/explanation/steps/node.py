"""The step for one node: its rows and entropy, per-column scores, the chosen split, and its children."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearleaf.document import Bar, Block, Bullets, Heading, Muted, Note, Paragraph, Strong, Table, Text
from nearleaf.explanation.predictions.base import MAX_CLASSES_SHOWN, describe_class_tie, serialize_by_class
from nearleaf.explanation.row_labels import get_row_name, get_row_number
from nearleaf.explanation.steps.column import ColumnSteps, build_formula, expand_entropy
from nearleaf.explanation.steps.context import MAX_BRANCHES_SHOWN, MAX_EXERCISE_ROWS, TraceContext
from nearleaf.explanation.values import select_top_indices
from nearleaf.kernels.trees.arithmetic import GAIN_TOLERANCE
from nearleaf.kernels.trees.criteria import AVERAGE_GAIN_TOLERANCE
from nearleaf.trees.trace import ColumnTrace, NodeTrace, RejectionReason, StopReason
from nearleaf.trees.tree import LEAF

MAX_COLUMNS_EXPANDED = 10
TOP_COLUMNS_EXPANDED = 3  # used above MAX_COLUMNS_EXPANDED
MAX_COLUMNS_COMPARED = 30


@dataclass(frozen=True, eq=False)
class NodeSteps:
    context: TraceContext
    node: NodeTrace

    def build_blocks(self) -> list[Block]:
        tr, node, feature = self.context.translator, self.node, self.node.best_feature
        number, totals = str(self.context.step_numbers[node.node]), node.class_weight_sums
        names = self._format_row_set(node.node, MAX_EXERCISE_ROWS) if node.node else ""
        blocks: list[Block] = [
            Heading(tr("step", n=number, title=self.context.format_path(node.node))),
            Paragraph(tr("node_rows", rows=(tr.format_rows(totals.sum()), names), counts=self._format_counts(totals))),
            *self._build_score_blocks(),
        ]
        if feature is None:
            return [*blocks, Note(self._describe_leaf(node.node))]
        return [*blocks, Note(self._describe_split(feature)), Bullets(self._describe_branches(feature))]

    def _build_score_blocks(self) -> list[Block]:
        tr, node = self.context.translator, self.node
        blocks: list[Block] = [build_formula("entropy", expand_entropy(node.class_weight_sums, tr), node.entropy, tr)]
        if expanded := [column for column in self._columns if column.has_split]:
            if len(expanded) > MAX_COLUMNS_EXPANDED:
                blocks += tr.build_footnote(tr("formulas_truncated", n=TOP_COLUMNS_EXPANDED, total=len(expanded)))
                expanded = self._select_top(expanded, TOP_COLUMNS_EXPANDED)
            blocks += [block for column in expanded for block in column.build_blocks()]
            blocks += [Heading(tr("heading_choice"), 2), *self._build_comparison()]
        return blocks

    def _serialize_scores(self) -> dict[str, Any]:
        columns = [column.to_data() for column in self._columns]
        return {"entropy": float(self.node.entropy), "columns": columns, "average_gain": self.node.average_gain}

    def to_data(self) -> dict[str, Any]:
        context, node, tree = self.context, self.node, self.context.trace.unpruned_tree
        is_small, empty = len(node.row_indices) <= MAX_EXERCISE_ROWS, context.find_empty_branches(tree, node.node)
        feature = None if node.best_feature is None else context.model.schema.features[node.best_feature]
        return {
            "step": context.step_numbers[node.node],
            "parent_step": context.step_numbers[tree.parents[node.node]] if node.node else None,
            "condition": context.format_condition(node.node) if node.node else None,
            "rows": [get_row_number(context.dataset, row) for row in node.row_indices] if is_small else None,
            "counts": serialize_by_class(context.model.classes, node.class_weight_sums),
            **self._serialize_scores(),
            "chosen": feature and feature.name,
            "tied": [*map(context.get_name, node.tied_features)],
            "empty_branches": [feature.categories[code] for code in empty] if feature else [],
            "stop": None if feature else node.stop_reason,
        }

    @cached_property
    def _columns(self) -> list[ColumnSteps]:
        return [ColumnSteps(self.context, self.node, column) for column in self.node.columns]

    def _get_score(self, column: ColumnTrace) -> float:
        return column.gain_ratio if self.context.uses_gain_ratio else column.gain

    def _select_top(self, columns: list[ColumnSteps], max_count: int) -> list[ColumnSteps]:
        """Return the top `max_count` columns in table order: the chosen one, then eligible ones, then by score."""
        traces, best = [steps.column for steps in columns], self.node.best_feature
        priorities = [self._get_score(c) + 100 * c.is_eligible + 100 * (c.feature == best) for c in traces]
        return [columns[i] for i in select_top_indices(np.array(priorities), max_count)]

    def _format_row_set(self, node: int, max_count: int) -> Text:
        """Return " {D1, D2, D8 × 0.4}", or "" if `node` is not traced or has more than `max_count` rows."""
        context, tr = self.context, self.context.translator
        if node >= len(context.trace.nodes) or len((traced := context.trace.nodes[node]).row_indices) > max_count:
            return ""
        names = [get_row_name(context.dataset, row) for row in traced.row_indices]
        factors = ["" if weight == 1 else f" × {tr.format_real(weight)}" for weight in traced.weights]
        return " {", ", ".join(name + factor for name, factor in zip(names, factors, strict=True)), "}"

    def _format_counts(self, totals: np.ndarray) -> Text:
        tr, present, items = self.context.translator, np.flatnonzero(totals), []
        for code in present[select_top_indices(totals[present], MAX_CLASSES_SHOWN)]:
            label = self.context.format_class(code)
            key = "class_count" if label[:1].isalpha() else "class_count_of"  # "5 Yes" is clear, but "5 1" is not
            items.append(tr(key, n=tr.format_weight(totals[code]), label=label))
        return tr.join_items(items, len(present))

    def _build_comparison(self) -> list[Block]:
        tr, uses_gain_ratio = self.context.translator, self.context.uses_gain_ratio
        columns = self._select_top(self._columns, MAX_COLUMNS_COMPARED)
        score_keys = ["gain", "split_information", "gain_ratio"] if uses_gain_ratio else ["expected_entropy", "gain"]
        max_gain = max(steps.column.gain for steps in columns)

        def build_row(steps: ColumnSteps) -> list[Text]:
            column = steps.column
            scores = [column.expected_entropy, column.gain]
            if uses_gain_ratio:
                scores = [column.gain, column.split_information, column.gain_ratio]
            cells: list[Text] = [tr.format_fixed(score) if steps.has_split else "" for score in scores]
            if not uses_gain_ratio:
                cells.append(Bar(max(0, column.gain) / max_gain) if max_gain > 0 else "")
            elif not steps.has_ratio:
                cells[1:] = "", ""
            return [steps.title, *cells, self._describe_status(column)]

        header = [tr("column"), *map(tr, score_keys), *[""] * (4 - len(score_keys))]
        highlighted = {i for i, steps in enumerate(columns) if steps.column.feature == self.node.best_feature}
        table = Table(header, [*map(build_row, columns)], "lrrrll" if uses_gain_ratio else "lrrll", highlighted)
        notice = tr.describe_truncation("comparison_truncated", len(columns), len(self._columns))
        return [table, *tr.build_footnote(notice)]

    def _describe_status(self, column: ColumnTrace) -> Text:
        tr = self.context.translator
        if column.rejection_reason:
            return Muted(tr(f"rejected_{column.rejection_reason}"))
        if column.feature == self.node.best_feature:
            return tr("chosen")
        if column.feature in self.node.tied_features:
            return tr("tied")
        return "" if column.is_eligible else Muted(tr("below_average"))

    def _describe_split(self, feature: int) -> Text:
        tr, node, context = self.context.translator, self.node, self.context
        best = next(steps for steps in self._columns if steps.column.feature == feature)
        score = self._get_score(best.column)
        fields: dict[str, Text] = {
            "name": Strong(context.get_name(feature)),
            "split": Strong(best.title),
            "score": tr.format_fixed(score),
            "names": tr.format_list([*map(context.get_name, (feature, *node.tied_features))]),
        }
        key = f"{context.model.params.algorithm}_{'tie' if node.tied_features else 'best'}"
        too_small = [c for c in node.columns if c.rejection_reason is RejectionReason.SMALL_BRANCHES]
        rejected = [context.get_name(c.feature) for c in too_small if self._get_score(c) >= score]
        min_rows = tr.format_rows(context.model.params.min_samples_leaf)
        exception = tr("columns_rejected", names=tr.format_list(rejected), rows=min_rows) if rejected else None
        if node.average_gain is None:
            return tr.join_sentences(exception, tr(key, **fields))
        is_near_average = any(c.is_eligible and c.gain < node.average_gain - GAIN_TOLERANCE for c in node.columns)
        unaveraged = [context.get_name(c.feature) for c in node.columns if not c.rejection_reason and not c.is_averaged]
        return tr.join_sentences(
            exception,
            tr("average_gain", average=tr.format_fixed(node.average_gain)),
            tr("nearly_average", tolerance=str(AVERAGE_GAIN_TOLERANCE)) if is_near_average else None,
            tr("not_averaged", names=tr.format_list(unaveraged)) if unaveraged else None,
            tr(key, **fields),
        )

    def _describe_branches(self, feature: int) -> list[Text]:
        tr, context, node = self.context.translator, self.context, self.node.node
        tree = context.trace.unpruned_tree
        children = np.array(context.list_children(tree, node))
        shown = children[select_top_indices(tree.node_weights[children], MAX_BRANCHES_SHOWN)].tolist()
        lines = [*map(self._describe_branch, shown)]
        if len(shown) < len(children):
            lines.append(tr.format_others("branch", len(children) - len(shown)))
        if empty := context.format_empty_branches(tree, node):
            outcome = tr("empty_branch", label=Strong(context.format_class(tree.predicted_classes[node])))
            tie = describe_class_tie(context.model.classes, tree.get_probabilities(node), tr)
            lines.append(tr("branch_line", condition=empty, outcome=tr.join_sentences(outcome, tie)))
        if (missing := sum(c.missing_class_weights.sum() for c in self.node.columns if c.feature == feature)) > 0:
            lines.append(tr("missing_rows", rows=tr.format_rows(missing), name=context.get_name(feature)))
        return lines

    def _describe_branch(self, child: int) -> Text:
        tr, context, tree = self.context.translator, self.context, self.context.trace.unpruned_tree
        if child in context.step_numbers:
            outcome = tr("see_step", n=str(context.step_numbers[child]))
        elif tree.feature[child] != LEAF:
            outcome = tr("split_hidden", name=context.get_name(tree.feature[child]))
        else:
            outcome = self._describe_leaf(child)
        condition = context.format_condition(child), self._format_row_set(child, MAX_BRANCHES_SHOWN)
        counts = tr("branch_counts", counts=self._format_counts(tree.get_class_weight_sums(child)))
        return tr("branch_line", condition=condition, outcome=tr.join_sentences(counts, outcome))

    def _describe_leaf(self, node: int) -> Text:
        """Return the stop reason and the predicted class of leaf `node`."""
        tr, context, tree = self.context.translator, self.context, self.context.trace.unpruned_tree
        label, params = Strong(context.format_class(tree.predicted_classes[node])), context.model.params
        if np.count_nonzero(tree.get_class_weight_sums(node)) == 1:
            return tr("leaf_pure", label=label)
        stop = context.trace.nodes[node].stop_reason if node < len(context.trace.nodes) else None
        reason = None
        if stop and stop is not StopReason.PURE:
            reasons = {column.rejection_reason for column in context.trace.nodes[node].columns}
            all_constant = reasons <= {RejectionReason.ONE_VALUE} and (
                not tree.is_binary or params.min_samples_leaf == 1
            )
            key = "stop_all_constant" if stop is StopReason.NO_USABLE_COLUMN and all_constant else f"stop_{stop}"
            reason = tr(key, depth=str(params.max_depth), rows=tr.format_rows(params.min_samples_leaf))
        tie = describe_class_tie(context.model.classes, tree.get_probabilities(node), tr)
        return tr.join_sentences(reason, tr("leaf_tied") if tie else tr("leaf_majority", label=label), tie)
