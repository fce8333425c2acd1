"""The sections on pre-pruning and post-pruning with a validation set."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearleaf.data.encoding import encode_table
from nearleaf.data.table import Column
from nearleaf.data.table import Table as DataTable
from nearleaf.document import Block, Heading, Paragraph, Table, Text
from nearleaf.errors import InputError, format_count, format_list, warn
from nearleaf.explanation.formatting import format_percentage
from nearleaf.explanation.steps.context import TraceContext
from nearleaf.explanation.steps.outline import build_model_outline
from nearleaf.models.tree import TreeModel
from nearleaf.trees.validation_pruning import ValidationPruner, ValidationPruning, ValidationSet, ValidationStep

MAX_DECISIONS_SHOWN = 40


def encode_validation_set(model: TreeModel, features: DataTable, labels: Column) -> ValidationSet:
    """Return the rows that have a label. `labels.categories` must start with the model's classes."""
    is_labeled = ~labels.missing_mask
    if not (labels.values[is_labeled] < len(model.classes)).any():
        raise InputError(
            f"No row of `validation=` has one of the training classes: {format_list(model.classes.tolist())}."
        )
    if not is_labeled.all():
        warn(f"Dropped {format_count(int(np.count_nonzero(~is_labeled)), 'validation row')} with no class.")
    matrix = encode_table(model.schema, features, required_mask=model.required_features)
    return ValidationSet(matrix[is_labeled], labels.values[is_labeled])


@dataclass(frozen=True, eq=False)
class ValidationSteps:
    context: TraceContext
    validation: ValidationSet

    def build_blocks(self) -> list[Block]:
        return [block for name, result in self._results.items() for block in self._build_section(name, result)]

    def to_data(self) -> dict[str, Any]:
        return {"rows": len(self.validation.codes)} | {
            name: self._serialize(result) for name, result in self._results.items()
        }

    @cached_property
    def _results(self) -> dict[str, ValidationPruning]:
        pruner = ValidationPruner(self.context.trace.unpruned_tree, self.validation)
        return {
            "pre_pruning": pruner.pre_prune(self._list_preorder(is_mirrored=False)),
            "post_pruning": pruner.post_prune(self._list_preorder(is_mirrored=True)[::-1]),
        }

    def _list_preorder(self, is_mirrored: bool) -> list[int]:
        tree, nodes, stack = self.context.trace.unpruned_tree, [], [0]
        while stack:
            nodes.append(stack.pop())
            if tree.get_children(nodes[-1]):
                stack += self.context.list_children(tree, nodes[-1])[:: 1 if is_mirrored else -1]
        return nodes

    def _serialize(self, result: ValidationPruning) -> dict[str, Any]:
        context, row_count = self.context, len(self.validation.codes)
        decisions = [
            {
                "step": context.step_numbers.get(step.node),
                "condition": context.format_condition(step.node) if step.node else None,
                "column": context.get_name(context.trace.unpruned_tree.feature[step.node]),
                "rows": float(step.row_count),
                "accuracy_as_leaf": step.correct_as_leaf / row_count,
                "accuracy_as_split": step.correct_as_split / row_count,
                "split": step.is_split,
            }
            for step in result.steps
        ]
        return {"decisions": decisions, "accuracy": result.correct_count / row_count, "leaves": result.tree.leaf_count}

    def _format_accuracy(self, correct_count: int) -> str:
        row_count = len(self.validation.codes)
        return f"{correct_count:,}/{row_count:,} = {format_percentage(correct_count / row_count)}"

    def _build_section(self, name: str, result: ValidationPruning) -> list[Block]:
        context, tr, tree = self.context, self.context.translator, self.context.trace.unpruned_tree
        top_nodes = set(sorted(step.node for step in result.steps)[:MAX_DECISIONS_SHOWN])
        shown = [step for step in result.steps if step.node in top_nodes]

        def build_row(step: ValidationStep) -> list[Text]:
            return [
                context.format_path(step.node),
                context.get_name(tree.feature[step.node]),
                tr.format_weight(step.row_count),
                *map(self._format_accuracy, (step.correct_as_leaf, step.correct_as_split)),
                tr(f"{name}_split" if step.is_split else "action_leaf"),
            ]

        header = [*map(tr, ("node", "split", "rows", "accuracy_as_leaf", "accuracy_as_split", "decision"))]
        leaves = {i for i, step in enumerate(shown) if not step.is_split}
        summary = tr(
            "pruning_result",
            leaves=tr.format_quantity("leaf", result.tree.leaf_count),
            accuracy=self._format_accuracy(result.correct_count),
        )
        return [
            Heading(tr(f"heading_{name}")),
            Paragraph(tr(f"{name}_rule", rows=tr.format_rows(len(self.validation.codes)))),
            *([Table(header, [*map(build_row, shown)], "llrrrl", leaves)] if shown else []),
            *tr.build_footnote(tr.describe_truncation("validation_truncated", len(shown), len(result.steps))),
            Paragraph(summary),
            build_model_outline(context, replace(context.model, tree=result.tree)),
        ]
