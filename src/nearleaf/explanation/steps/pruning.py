"""The pruning section of C4.5's steps: collapsed subtrees, and each pruning decision with its error estimates."""

from typing import Any

from nearleaf.document import Block, Bullets, Heading, Paragraph, Table, Text
from nearleaf.explanation.formatting import format_number
from nearleaf.explanation.steps.context import TraceContext
from nearleaf.kernels.trees.prune import estimate_errors
from nearleaf.trees.params import CartParams, compute_confidence_params
from nearleaf.trees.trace import PruningAction, PruningStep

MAX_LEAVES_SHOWN = 40


def build_pruning_section(context: TraceContext) -> list[Block]:
    blocks = _build_collapse_blocks(context)
    if (confidence := context.model.params.confidence) is not None and context.trace.pruning_steps:
        blocks += [*_build_leaf_blocks(context, confidence), *_build_decision_blocks(context)]
    if isinstance(params := context.model.params, CartParams) and params.ccp_alpha:
        tr, total = context.translator, context.trace.unpruned_tree.leaf_count
        leaves = tr.format_quantity("leaf", context.model.tree.leaf_count)
        blocks.append(
            Paragraph(tr("cost_complexity_rule", alpha=tr.format_real(params.ccp_alpha), leaves=leaves, total=total))
        )
    return [Heading(context.translator("heading_pruning")), *blocks] if blocks else []


def serialize_pruning(context: TraceContext) -> dict[str, Any]:
    steps = context.step_numbers
    collapses = [
        {"step": steps[record.node], "leaf_errors": record.leaf_errors, "subtree_errors": record.subtree_errors}
        for record in context.trace.collapse_steps
        if record.node in steps
    ]
    prunings = [
        {
            "step": steps[record.node],
            "weight": record.weight,
            "errors": record.errors,
            "as_leaf": record.leaf_error,
            "as_subtree": record.subtree_error,
            "as_branch": record.raised_error,
            "verdict": record.action,
        }
        for record in context.trace.pruning_steps
        if record.node in steps
    ]
    return {"collapses": collapses, "prunings": prunings}


def _build_collapse_blocks(context: TraceContext) -> list[Block]:
    tr, records, lines = context.translator, context.trace.collapse_steps, []
    for record in records:
        if step := context.step_numbers.get(record.node):
            subtree, leaf = map(tr.format_weight, (record.subtree_errors, record.leaf_errors))
            lines.append(tr("collapse", n=str(step), path=context.format_path(record.node), subtree=subtree, leaf=leaf))
    hidden = len(records) - len(lines)
    rule = tr.join_sentences(tr("collapse_rule"), tr("collapses_truncated", n=hidden) if hidden else None)
    return [Paragraph(rule), *([Bullets(lines)] if lines else [])] if records else []


def _build_leaf_blocks(context: TraceContext, confidence: float) -> list[Block]:
    """Return the error estimate's rule and, if all splits have steps, a table of up to MAX_LEAVES_SHOWN leaves."""
    tr, tree = context.translator, context.trace.unpruned_tree
    rule = Paragraph(tr("estimate_rule", confidence=format_number(confidence)))
    splits = {record.node for record in context.trace.pruning_steps}
    parents = [node for node in context.step_numbers if node in splits]
    leaves = [child for node in parents for child in context.list_children(tree, node) if child not in splits]
    if len(parents) < len(splits) or len(leaves) > MAX_LEAVES_SHOWN:
        return [rule]

    def build_row(leaf: int) -> list[Text]:
        weight = float(tree.node_weights[leaf])
        errors = weight - tree.get_class_weight_sums(leaf).max()
        estimate = estimate_errors(weight, errors, *compute_confidence_params(confidence))
        keys = str(context.step_numbers[tree.parents[leaf]]), context.format_condition(leaf)
        return [*keys, *map(tr.format_weight, (weight, errors)), *map(tr.format_fixed, (estimate / weight, estimate))]

    header = [tr("step_number"), tr("leaf_error"), "N", "E", "U", "N × U"]
    return [rule, Table(header, [*map(build_row, leaves)], "rl", key_count=2)]


def _build_decision_blocks(context: TraceContext) -> list[Block]:
    tr, tree = context.translator, context.trace.unpruned_tree
    shown = [record for record in context.trace.pruning_steps if record.node in context.step_numbers]

    def build_row(record: PruningStep) -> list[Text]:
        raised = context.get_name(tree.feature[record.largest_child]) if record.action is PruningAction.RAISE else ""
        return [
            str(context.step_numbers[record.node]),
            context.get_name(tree.feature[record.node]),
            *map(tr.format_weight, (record.weight, record.errors)),
            *map(tr.format_fixed, (record.leaf_error, record.subtree_error, record.raised_error)),
            tr(f"action_{record.action}", name=raised),
        ]

    error_headers = map(tr, ("leaf_error", "subtree_error", "raised_error"))
    header = [tr("step_number"), tr("split"), "N", "E", *error_headers, tr("decision")]
    changed = {i for i, record in enumerate(shown) if record.action is not PruningAction.KEEP}
    hidden = len(context.trace.pruning_steps) - len(shown)
    footnote = tr.build_footnote(
        tr("after_raise") if any(record.action is PruningAction.RAISE for record in shown) else None,
        tr("decisions_truncated", n=hidden) if hidden else None,
    )
    return [Paragraph(tr("pruning_rule")), Table(header, [*map(build_row, shown)], "rlrrrrrl", changed), *footnote]
