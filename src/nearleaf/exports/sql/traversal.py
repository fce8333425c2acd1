"""A recursive CTE that traverses a tree stored as a table, for rows that the nested CASE does not answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearleaf.data.schema import Schema
from nearleaf.data.table import ColumnType
from nearleaf.data.targets import CLASS_TIE_TOLERANCE
from nearleaf.exports.sql.categories import get_category_key
from nearleaf.exports.sql.dialects.base import ApproximateFloat, Dialect, Lines, quote_identifier
from nearleaf.exports.tree_values import (
    get_class_labels,
    get_class_probabilities,
    get_missing_fraction,
    get_split_codes,
    get_split_features,
)
from nearleaf.models.tree import TreeModel
from nearleaf.trees.tree import LEAF

ROOT_PARENT = -1


def build_traversal(model: TreeModel, dialect: Dialect, target_class: int | None) -> Lines:
    """Return a subquery on the row `input` for its predicted label, or for the probability of `target_class`.

    Each row of `path` is a visited node with the key of the branch to follow, or NULL for a missing value, which
    follows each branch with a positive fraction. A key that no training row had joins no branch, so traversal ends at
    that node. `is_terminal` is an integer because PostgreSQL estimates far more rows for a boolean, and would then
    JIT-compile the query even for a small table.
    """
    columns = {"branch_key": str, "node": int, "fraction": float, "feature": int, "threshold": float}
    columns |= {"subset": str} if model.tree.is_binary else {}
    branches = dialect.build_lookup_table("branch", columns, list(_generate_branch_rows(model)), "path.node")
    vote_rows = list(_generate_vote_rows(model, model.decision.costs if target_class is None else None))
    votes = dialect.build_lookup_table("vote", {"class": int, "fraction": float}, vote_rows, "path.node")
    selectors = [f"      WHEN {j} THEN {_build_branch_selector(model, dialect, j)}" for j in get_split_features(model)]
    start = f"{dialect.format_typed_literal(ROOT_PARENT, int)}, {dialect.format_typed_literal(1.0)}"
    return [
        "(WITH RECURSIVE",
        *branches.definition,
        *votes.definition,
        "path(node, fraction, is_terminal, branch_key) AS (",
        f"  SELECT {start}, 0, {dialect.to_text('NULL')}",
        "  UNION ALL",
        "  SELECT COALESCE(branch.node, path.node),",
        "    path.fraction * CASE WHEN path.branch_key IS NULL THEN branch.fraction ELSE 1 END,",
        "    CAST(branch.feature IS NULL AS integer),",
        "    CASE branch.feature",
        *selectors,
        "    END",
        f"  FROM path LEFT JOIN {branches.source}",
        "    ON branch.owner = path.node",
        "    AND (path.branch_key IS NULL AND branch.fraction > 0 OR path.branch_key = branch.branch_key)",
        "  WHERE path.is_terminal = 0),",
        "total(class, fraction) AS (",
        "  SELECT vote.class, sum(path.fraction * vote.fraction)",
        f"  FROM path CROSS JOIN {votes.source}",
        "  WHERE path.is_terminal = 1 AND vote.owner = path.node GROUP BY vote.class)",
        f"{_build_final_select(model, dialect, target_class)})",
    ]


def get_input_name(schema: Schema, feature_index: int) -> str:
    """Return a feature's column name in the row `input`. SQLite would rename a subquery's column true or false."""
    name = schema.names[feature_index]
    if name.lower() in ("true", "false"):
        while name.lower() in schema.casefold_names:
            name += "_"
    return name


def get_branch_key(model: TreeModel, child: int) -> str:
    """Return the key of the branch into `child`: a category key in a multiway split, and otherwise "<=" or ">"."""
    tree = model.tree
    feature, branch = model.schema.features[tree.feature[tree.parents[child]]], int(tree.branch[child])
    is_multiway = feature.type is ColumnType.CATEGORY and not tree.is_binary
    return get_category_key(feature, branch) if is_multiway else ("<=", ">")[branch]


def _build_branch_selector(model: TreeModel, dialect: Dialect, feature_index: int) -> str:
    """Return the key of the branch that the row takes. A presence split has neither a threshold nor a subset."""
    feature = model.schema.features[feature_index]
    column = f"input.{quote_identifier(get_input_name(model.schema, feature_index))}"
    if feature.type is not ColumnType.CATEGORY:
        is_second = f"{column} > branch.threshold"
    elif model.tree.is_binary:
        codes = get_split_codes(model.tree, feature_index)
        tokens = {dialect.format_string(get_category_key(feature, code)): f"' {code} '" for code in codes}
        is_second = dialect.find_substring("branch.subset", dialect.build_switch(column, tokens, "'other'")) + " = 0"
    else:
        return column
    return f"CASE WHEN {column} IS NULL THEN NULL WHEN {is_second} THEN '>' ELSE '<=' END"


def _generate_branch_rows(model: TreeModel) -> Iterator[tuple[Any, ...]]:
    """Yield (parent, branch key, node, missing fraction, feature, threshold) for each node, and a CART subset."""
    tree = model.tree
    nodes = zip(*(array.tolist() for array in (tree.parents, tree.feature, tree.threshold)), strict=True)
    for node, (parent, j, threshold) in enumerate(nodes):
        edge = parent, get_branch_key(model, node) if node else "", node
        split = [None if j == LEAF else j, threshold if np.isfinite(threshold) else None]
        if tree.is_binary:
            codes = tree.get_subset(node).tolist()
            split.append(f" {' '.join(map(str, codes))} " if codes else None)
        yield *edge, ApproximateFloat(get_missing_fraction(tree, node)), *split


def _generate_vote_rows(model: TreeModel, costs: tuple[float, ...] | None) -> Iterator[tuple[Any, ...]]:
    """Yield (node, class code, probability x cost) for each possible terminal node: leaves and multiway splits."""
    tree = model.tree
    for node in np.flatnonzero(tree.feature == LEAF if tree.is_binary else np.isnan(tree.threshold)).tolist():
        for code, probability in get_class_probabilities(tree, node).items():
            yield node, code, ApproximateFloat(probability * (costs[code] if costs else 1))


def _build_final_select(model: TreeModel, dialect: Dialect, target_class: int | None) -> str:
    """Return the probability of `target_class` or, if it is None, the label that `DecisionRule` selects."""
    if target_class is not None:
        return f"SELECT COALESCE(sum(total.fraction), 0.0) FROM total WHERE total.class = {target_class}"
    decision, tolerance = model.decision, repr(CLASS_TIE_TOLERANCE)
    score, selected = "total.fraction", "min(CASE WHEN ranked.score >= ranked.cutoff THEN ranked.class END)"
    if decision.threshold is not None:
        score = f"CASE WHEN total.class <> {decision.positive} THEN total.fraction END"
        probability = f"sum(CASE WHEN ranked.class = {decision.positive} THEN ranked.fraction ELSE 0 END)"
        is_positive = f"{probability} >= {dialect.format_float(decision.threshold - CLASS_TIE_TOLERANCE)}"
        selected = f"CASE WHEN {is_positive} THEN {decision.positive} ELSE {selected} END"
    cutoff = f"max({score}) OVER () - {tolerance} * sum(total.fraction) OVER ()"
    ranked = f"(SELECT total.class, total.fraction, {score} AS score, {cutoff} AS cutoff FROM total) AS ranked"
    labels = {str(code): dialect.format_label(label) for code, label in enumerate(get_class_labels(model))}
    return f"SELECT {dialect.build_switch(f'CAST({selected} AS integer)', labels)} FROM {ranked}"
