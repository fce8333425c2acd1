"""The steps of a tree: each node, pruning, the final tree, and the query's decision path."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nearleaf.document import Block, Document, Heading, Paragraph, Strong
from nearleaf.explanation.predictions.base import Explanation
from nearleaf.explanation.steps.binary_node import BinaryNodeSteps
from nearleaf.explanation.steps.context import MAX_EXERCISE_ROWS, TraceContext
from nearleaf.explanation.steps.node import NodeSteps
from nearleaf.explanation.steps.outline import build_model_outline
from nearleaf.explanation.steps.pruning import build_pruning_section, serialize_pruning
from nearleaf.explanation.steps.validation import ValidationSteps
from nearleaf.trees.binary_trace import BinaryNodeTrace

METHOD_NAMES = {"id3": "ID3", "c45": "C4.5", "cart": "CART"}


@dataclass(frozen=True, eq=False)
class TreeSteps:
    context: TraceContext
    explanation: Explanation | None  # None without a query
    validation: ValidationSteps | None = None

    def to_document(self) -> Document:
        tr = self.context.translator
        blocks = [
            *self._build_introduction(),
            *(block for node in self._nodes for block in node.build_blocks()),
            *build_pruning_section(self.context),
            Heading(tr("heading_tree")),
            build_model_outline(self.context, self.context.model),
            *(self.validation.build_blocks() if self.validation else ()),
        ]
        if explanation := self.explanation:
            blocks += [Heading(tr("heading_query")), *explanation.build_details(), explanation.build_summary()]
        method = METHOD_NAMES[self.context.model.params.algorithm]
        return Document(blocks, tr.format_plain("steps_title", method=method), tr.lang)

    def to_data(self) -> dict[str, Any]:
        context, tree = self.context, self.context.trace.unpruned_tree
        return {
            "model": context.model.params.algorithm,
            "target": context.model.target,
            "depth": min(context.depth, tree.depth),
            "grown_depth": tree.depth,
            "steps": [node.to_data() for node in self._nodes],
            **serialize_pruning(context),
            "leaves": context.model.tree.leaf_count,
            "query": self.explanation and self.explanation.to_data(),
            **({"validation": self.validation.to_data()} if self.validation else {}),
        }

    @cached_property
    def _nodes(self) -> list[NodeSteps]:
        context, nodes = self.context, (self.context.trace.nodes[node] for node in self.context.step_numbers)
        return [BinaryNodeSteps(context, n) if isinstance(n, BinaryNodeTrace) else NodeSteps(context, n) for n in nodes]

    def _build_introduction(self) -> list[Block]:
        context, tr, dataset = self.context, self.context.translator, self.context.dataset
        tree, target = context.trace.unpruned_tree, Strong(context.model.target or tr("default_target"))
        rows, columns = tr.format_rows(len(dataset)), tr.format_quantity("column", len(dataset.schema))
        task = tr.join_sentences(
            tr("tree_task", target=target, rows=rows, columns=columns),
            tr(f"{context.model.params.algorithm}_rule"),
            tr("counts_weighted") if dataset.sample_weight is not None or (tree.class_weights != 1).any() else None,
        )
        names = dataset.identifiers
        naming = tr("rows_numbered") if names is None else tr("rows_named", name=names.name)
        is_exercise = len(dataset) <= MAX_EXERCISE_ROWS
        logarithms = None if context.model.params.strategy.criterion == "gini" else tr("logarithms")
        footnote = tr.build_footnote(naming if is_exercise else None, logarithms, tr("rounding"))
        blocks: list[Block] = [Paragraph(task), *footnote]
        if context.depth < tree.depth:
            notice = Strong(tr("depth_truncated", depth=int(context.depth), total=int(tree.depth)))
            hint = tr("depth_hint") if context.can_increase_depth else None
            blocks.append(Paragraph(tr.join_sentences(notice, hint)))
        return blocks
