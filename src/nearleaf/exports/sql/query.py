"""Export a tree as one SELECT that adds a prediction column to a table.

For each row, the query first converts the column values (columns.py). A nested CASE then evaluates the tree, which
suffices for most rows. It yields NULL if a missing value takes several branches, and in the rarely reached subtrees of
a large tree. Only then does a recursive CTE traverse the same tree, stored as a constant table (traversal.py).
"""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, count

from nearleaf.data.table import ColumnType
from nearleaf.errors import InputError, format_list
from nearleaf.explanation.formatting import format_comparison
from nearleaf.explanation.outline import count_leaves, truncate_tree
from nearleaf.exports.sql.categories import get_category_key
from nearleaf.exports.sql.columns import build_column_expression
from nearleaf.exports.sql.dialects import get_dialect
from nearleaf.exports.sql.dialects.base import (
    ApproximateFloat,
    Dialect,
    Lines,
    indent_lines,
    quote_identifier,
    wrap_lines,
)
from nearleaf.exports.sql.traversal import build_traversal, get_branch_key, get_input_name
from nearleaf.exports.tree_values import get_class_labels, get_class_probabilities, get_split_features
from nearleaf.models.tree import TreeModel
from nearleaf.trees.tree import LEAF

_TEMPORAL_TYPES = (ColumnType.DATE, ColumnType.PERIOD, ColumnType.TIME, ColumnType.DURATION)


def export_sql(
    model: TreeModel,
    table: str = "t",
    dialect: str = "sqlite",
    schema: str | None = None,
    column: str = "prediction",
    proba: bool = False,
) -> str:
    sql_dialect, features = get_dialect(dialect), get_split_features(model)
    _check_distinct_names(sql_dialect, [feature.name for feature in features.values()])
    quote_identifier(column)
    probability_classes = range(len(model.classes) if proba else 0)
    names = [column, *(f"probability_{model.classes[code]}" for code in probability_classes)]
    names = _make_unique_names(sql_dialect, names, model.schema.input_names or ())
    builder = _OutputBuilder(model, sql_dialect, output_count=len(names))
    outputs = dict(zip(names, map(builder.build_output, (None, *probability_classes)), strict=True))
    inputs = {get_input_name(model.schema, j): build_column_expression(sql_dialect, model, j) for j in features}
    table_name = ".".join(quote_identifier(name) for name in (schema, table) if name is not None)
    return "\n".join([*sql_dialect.build_query(table_name, inputs, outputs), ""])


def _truncate_name(name: str, max_bytes: int) -> str:
    return name.encode()[:max_bytes].decode(errors="ignore")


def _make_name_key(dialect: Dialect, name: str) -> bytes:
    """Return the key under which the database compares identifiers. Only ASCII letters are case-insensitive."""
    key = _truncate_name(name, dialect.max_identifier_bytes).encode()
    return key.lower() if dialect.has_case_insensitive_identifiers else key


def _check_distinct_names(dialect: Dialect, names: list[str]) -> None:
    key_counts = Counter(_make_name_key(dialect, name) for name in names)
    if ambiguous_names := [name for name in names if key_counts[_make_name_key(dialect, name)] > 1]:
        raise InputError(
            f"{dialect.name} cannot distinguish the columns {format_list(ambiguous_names)}. Rename one and retrain."
        )


def _make_unique_names(dialect: Dialect, names: list[str], reserved_names: Iterable[str]) -> list[str]:
    """Return `names`, with the suffix _2, _3 and so on where the database would confuse one with an earlier name."""
    used_keys, unique_names = {_make_name_key(dialect, name) for name in reserved_names}, []
    for name in names:
        suffixes = chain([""], (f"_{number}" for number in count(2)))
        candidates = (_truncate_name(name, dialect.max_identifier_bytes - len(suffix)) + suffix for suffix in suffixes)
        unique_names.append(next(each for each in candidates if _make_name_key(dialect, each) not in used_keys))
        used_keys.add(_make_name_key(dialect, unique_names[-1]))
    return unique_names


class _OutputBuilder:
    """Builds one expression on the row `input` per output column.

    `target_class` is the code of the class whose probability is output, or None for the predicted label.
    """

    def __init__(self, model: TreeModel, dialect: Dialect, output_count: int) -> None:
        self.model, self.tree, self.dialect = model, model.tree, dialect
        max_nodes = max(1, dialect.max_case_nodes // output_count)
        self.hidden_leaf_counts = truncate_tree(self.tree, max_nodes).hidden_leaf_counts
        self.labels = [dialect.format_label(label) for label in get_class_labels(model)]
        self._is_truncated = False  # whether some subtree is left out of the CASE

    def build_output(self, target_class: int | None) -> Lines:
        case = self._build_case(0, self.dialect.max_case_depth, target_class)
        if len(self.tree) == 1 or (self.tree.is_binary and not self._is_truncated):
            return case
        return [
            "COALESCE(",
            *indent_lines(wrap_lines("", case, ",")),
            "  -- The whole tree, for rows that the CASE leaves NULL.",
            *indent_lines(build_traversal(self.model, self.dialect, target_class)),
            ")",
        ]

    def _build_case(self, node: int, max_depth: int, target_class: int | None) -> Lines:
        """Return the subtree of `node` as an expression of at most `max_depth` nested CASEs."""
        tree = self.tree
        if tree.feature[node] == LEAF:
            return [self._format_result(node, target_class)]
        if not max_depth or self.hidden_leaf_counts[node]:
            self._is_truncated = True
            return ["NULL"]
        lines = []
        while True:
            # If the subtree exceeds max_depth, the largest child continues this CASE after all other branches.
            children = tree.get_children(node)
            largest = max(children, key=self._leaf_counts.__getitem__) if self._heights[node] > max_depth else None
            for child in children:
                if child != largest:
                    subtree = self._build_case(child, max_depth - 1, target_class)
                    lines += wrap_lines(f"WHEN {self._format_condition(child)} THEN ", subtree)
            column = self._format_column(node)
            if self.model.schema.features[tree.feature[node]].type is ColumnType.CATEGORY and not tree.is_binary:
                other = "IS NOT NULL" if largest is None else f"<> {self._format_branch_key(largest)}"
                lines.append(f"WHEN {column} {other} THEN {self._format_result(node, target_class)}")
            if largest is None or self.hidden_leaf_counts[largest]:
                self._is_truncated |= largest is not None
                is_always_null = all(line.endswith("THEN NULL") for line in lines)  # such a CASE would have no type
                return ["NULL"] if is_always_null else ["CASE", *indent_lines(lines), "END"]
            if not tree.is_binary:
                lines.append(f"WHEN {column} IS NULL THEN NULL")
            node = largest

    def _format_condition(self, child: int) -> str:
        tree, dialect, parent = self.tree, self.dialect, self.tree.parents[child]
        feature, column = self.model.schema.features[tree.feature[parent]], self._format_column(parent)
        if tree.is_presence_split(parent):
            return f"{column} IS {'NULL' if tree.branch[child] else 'NOT NULL'}"
        if feature.type is not ColumnType.CATEGORY:
            condition = f"{get_branch_key(self.model, child)} {dialect.format_float(float(tree.threshold[parent]))}"
            if feature.type in _TEMPORAL_TYPES:
                condition += f" /* {format_comparison(self.model.schema, tree, child)[1]} */"
        elif tree.is_binary:
            keys = [get_category_key(feature, code) for code in tree.get_subset(parent).tolist()]
            condition = f"{'NOT IN' if tree.branch[child] else 'IN'} {dialect.format_strings(keys)}"
        else:
            condition = f"= {self._format_branch_key(child)}"
        return f"{column} {condition}" + (f" OR {column} IS NULL" if tree.get_missing_child(parent) == child else "")

    def _format_result(self, node: int, target_class: int | None) -> str:
        """Return the output literal for a row whose only terminal node is `node`."""
        if target_class is None:
            return self.labels[self.model.predicted_classes[node]]
        probability = get_class_probabilities(self.tree, node).get(target_class, 0)
        return self.dialect.format_typed_literal(ApproximateFloat(probability))

    def _format_branch_key(self, child: int) -> str:
        return self.dialect.format_string(get_branch_key(self.model, child))

    def _format_column(self, node: int) -> str:
        return f"input.{quote_identifier(get_input_name(self.model.schema, self.tree.feature[node]))}"

    @cached_property
    def _leaf_counts(self) -> list[int]:
        return count_leaves(self.tree).tolist()

    @cached_property
    def _heights(self) -> list[int]:
        """The number of splits on the longest path from each node to a leaf."""
        heights, parents = [0] * len(self.tree), self.tree.parents.tolist()
        for node in range(len(heights) - 1, 0, -1):
            heights[parents[node]] = max(heights[parents[node]], heights[node] + 1)
        return heights
