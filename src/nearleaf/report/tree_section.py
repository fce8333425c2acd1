"""The report's section on a tree: a diagram, the best rules and a collapsible outline."""

from itertools import chain, repeat

import numpy as np

from nearleaf.document import Block, Bullets, Heading, Muted, Paragraph, Strong, Text
from nearleaf.explanation.formatting import format_percentage
from nearleaf.explanation.outline import format_support, translate_condition
from nearleaf.explanation.translator import Translator
from nearleaf.exports.rules import Rule, build_rules, rank_leaves
from nearleaf.models.tree import TreeModel
from nearleaf.report.overview import MAX_NODES_DRAWN, build_collapsible_tree, build_tree_figure
from nearleaf.report.styling import add_class_marker, apply_style

MAX_RULES_LISTED = 6
MIN_RULE_ROWS = 10
TRUNCATED_TREE_NODE_COUNT = 13


def build_tree_section(model: TreeModel, tr: Translator) -> list[Block]:
    heading, is_complete = Heading(tr("heading_decisions")), len(model.tree) <= MAX_NODES_DRAWN
    if len(model.tree) == 1:
        return [heading, Paragraph(tr("single_leaf")), build_tree_figure(model, None, tr)]
    return [
        heading,
        Paragraph(tr.join_sentences(tr("diagram_guide"), None if is_complete else tr("diagram_truncated"))),
        build_tree_figure(model, None if is_complete else TRUNCATED_TREE_NODE_COUNT, tr, tr("diagram_caption")),
        Heading(tr("heading_rules")),
        Paragraph(tr("rules_caption")),
        _build_rule_list(model, tr),
        Heading(tr("heading_whole_tree")),
        Paragraph(
            tr.join_sentences(tr("outline_guide"), None if model.tree.is_binary else tr("outline_missing_values"))
        ),
        *build_collapsible_tree(model, tr),
    ]


def _build_rule_list(model: TreeModel, tr: Translator) -> Bullets:
    """Return the best rules, selected round-robin by class so that a rare class's high lifts do not fill the list."""
    tree, leaves = model.tree, rank_leaves(model)
    leaves = leaves[tree.node_sample_counts[leaves] >= min(MIN_RULE_ROWS, tree.node_sample_counts[leaves].mean() / 2)]
    codes = model.predicted_classes[leaves]
    by_class = np.argsort(codes, kind="stable")
    ranks_in_class = np.empty(len(leaves), int)
    ranks_in_class[by_class] = np.arange(len(leaves)) - np.searchsorted(codes[by_class], codes[by_class])
    selected = leaves[np.sort(np.argsort(ranks_in_class, kind="stable")[:MAX_RULES_LISTED])]

    def format_rule(leaf: int, rule: Rule) -> Text:
        label = apply_style("unbroken", add_class_marker(model.predicted_classes[leaf], Strong(str(rule.prediction))))
        support, rate = format_support(model, leaf, approximate=True, tr=tr), format_percentage(rule.rate)
        statistics = Muted(tr("rule_statistics", support=support, rate=rate, lift=f"{rule.lift:.1f}"))
        prefixes = chain([tr("rule_first_condition")], repeat(tr("rule_next_condition")))
        conditions = (
            (" ", apply_style("unbroken", (Muted(prefix), translate_condition(condition, tr))))
            for prefix, condition in zip(prefixes, rule.conditions, strict=False)
        )
        return apply_style("rule", (label, apply_style("unbroken", statistics))), *conditions

    return Bullets([*map(format_rule, selected, build_rules(model, selected))])
