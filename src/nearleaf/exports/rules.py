"""Export a tree as if-then rules, one per leaf."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from nearleaf.data.schema import Schema
from nearleaf.data.table import ColumnType
from nearleaf.data.targets import find_class_code
from nearleaf.document import escape_unprintable
from nearleaf.errors import format_count
from nearleaf.explanation.formatting import (
    MISSING_SUFFIX,
    format_comparison,
    format_percentage,
    format_subset_comparison,
)
from nearleaf.explanation.outline import format_row_count, get_correct_count
from nearleaf.exports.tree_values import get_class_labels
from nearleaf.model_selection.evaluation import Z_95
from nearleaf.models.tree import TreeModel
from nearleaf.trees.tree import LEAF


class _Constraint(NamedTuple):
    """The merged conditions on one feature along a path."""

    operands: Mapping[str, str] = MappingProxyType({})  # by operator: "=", "<=" or ">"
    included: frozenset[int] | None = None  # the category codes that a binary tree allows, or None for any
    excluded: frozenset[int] = frozenset()
    allows_present: bool = True
    allows_missing: bool = True


Conditions = dict[int, _Constraint]  # by feature index, in the order of the features' first splits


@dataclass(frozen=True)
class Rule:
    """The rule of one leaf. Its statistics count training rows, without class weights."""

    conditions: list[str]
    prediction: Any
    row_count: float
    rate: float  # fraction of those rows in the predicted class
    lift: float  # rate divided by the base rate of the class

    def to_data(self) -> dict[str, Any]:
        return {
            "conditions": self.conditions,
            "prediction": self.prediction,
            "rows": self.row_count,
            "rate": self.rate,
            "lift": self.lift,
        }


def export_rules(model: TreeModel, top: int | None = None, predicting: Any = None) -> str:
    target, leaves = model.target or "class", _select_leaves(model, predicting)
    scope = "" if predicting is None else f" for {target} = {predicting}"
    if not len(leaves):
        return escape_unprintable(f"There is no rule{scope}: no leaf predicts it.") + "\n"
    count_prefix = "" if top is None or top >= len(leaves) else f"{top:,} of "
    title = f"{count_prefix}{format_count(len(leaves), 'rule')}{scope}"
    lines = [f"{title}, best first (by lift, discounted where rows are few)", ""]
    for rule in build_rules(model, leaves[:top]):
        premise = f"IF {' AND '.join(rule.conditions)} THEN" if rule.conditions else "ALWAYS"
        statistics = f"{format_row_count(rule.row_count)}, rate {format_percentage(rule.rate)}, lift {rule.lift:.2f}"
        lines.append(f"{premise} {target} = {rule.prediction}  ({statistics})")
    return "".join(f"{escape_unprintable(line)}\n" for line in lines)


def extract_rules(model: TreeModel, top: int | None = None, predicting: Any = None) -> list[Rule]:
    return list(build_rules(model, _select_leaves(model, predicting)[:top]))


def rank_leaves(model: TreeModel) -> np.ndarray:
    """Return the leaves by descending lift at the lower bound of the 95% Wilson interval of their rate.

    Ranking by lift itself would put a rule with 2 correct rows of 2 above one with 990 of 1,000.
    """
    tree = model.tree
    leaves = np.flatnonzero(tree.feature == LEAF)
    rows, (rates, base_rates) = tree.node_sample_counts[leaves], _compute_rates(model, leaves)
    spread = Z_95 * np.sqrt(rows * rates * (1 - rates) + Z_95**2 / 4)
    lower_bounds = (rows * rates + Z_95**2 / 2 - spread) / (rows + Z_95**2)
    return leaves[np.argsort(-lower_bounds / base_rates, kind="stable")]


def build_rules(model: TreeModel, leaves: np.ndarray) -> Iterator[Rule]:
    tree, classes, conditions_by_node = model.tree, get_class_labels(model), {0: Conditions()}
    rates, base_rates = _compute_rates(model, leaves)
    for leaf, rate, lift in zip(leaves.tolist(), rates.tolist(), (rates / base_rates).tolist(), strict=True):
        constraints = _collect_conditions(model, leaf, conditions_by_node)
        conditions = [_format_constraint(model.schema, j, constraint) for j, constraint in constraints.items()]
        yield Rule(conditions, classes[model.predicted_classes[leaf]], float(tree.node_sample_counts[leaf]), rate, lift)


def _select_leaves(model: TreeModel, label: Any) -> np.ndarray:
    """Return the ranked leaves that predict `label`, or all of them if it is None."""
    leaves = rank_leaves(model)
    if label is None:
        return leaves
    return leaves[model.predicted_classes[leaves] == find_class_code(label, get_class_labels(model), "predicting")]


def _compute_rates(model: TreeModel, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rate of each leaf's predicted class within the leaf, and within all training rows."""
    tree = model.tree
    correct_counts = np.array([get_correct_count(model, leaf) for leaf in leaves])
    base_rates = tree.get_class_counts(0)[model.predicted_classes[leaves]] / tree.node_sample_counts[0]
    return np.minimum(correct_counts / tree.node_sample_counts[leaves], 1), base_rates


def _collect_conditions(model: TreeModel, node: int, conditions_by_node: dict[int, Conditions]) -> Conditions:
    """Return the conditions on the path to `node`, memoized in `conditions_by_node`."""
    tree, path = model.tree, [node]
    while path[-1] not in conditions_by_node:
        path.append(tree.parents[path[-1]])
    for child in reversed(path[:-1]):
        j, inherited = int(tree.feature[tree.parents[child]]), conditions_by_node[tree.parents[child]]
        conditions_by_node[child] = inherited | {j: _add_condition(model, child, inherited.get(j, _Constraint()))}
    return conditions_by_node[node]


def _add_condition(model: TreeModel, child: int, constraint: _Constraint) -> _Constraint:
    """Return `constraint` narrowed by the edge into `child`. A later bound can only be tighter than an earlier one."""
    tree, parent = model.tree, model.tree.parents[child]
    if tree.get_missing_child(parent) != child:
        constraint = constraint._replace(allows_missing=False)
    if tree.is_presence_split(parent):
        return constraint._replace(allows_present=False) if tree.branch[child] else constraint
    if tree.is_binary and model.schema.features[tree.feature[parent]].type is ColumnType.CATEGORY:
        subset = frozenset(tree.get_subset(parent).tolist())
        if tree.branch[child]:
            return constraint._replace(excluded=constraint.excluded | subset)
        return constraint._replace(included=subset if constraint.included is None else constraint.included & subset)
    operator, operand = format_comparison(model.schema, tree, child)
    return constraint._replace(operands={**constraint.operands, operator: operand})


def _format_constraint(schema: Schema, feature_index: int, constraint: _Constraint) -> str:
    feature, operands = schema.features[feature_index], constraint.operands
    included = None if constraint.included is None else constraint.included - constraint.excluded
    if not constraint.allows_present or included == frozenset():
        return f"{feature.name} is missing"
    if included or constraint.excluded:
        comparison = format_subset_comparison(feature, sorted(included or constraint.excluded), not included)
        condition = " ".join((feature.name, *comparison))
    elif operands.keys() == {"<=", ">"}:
        condition = f"{operands['>']} < {feature.name} <= {operands['<=']}"
    elif operands:
        condition = " ".join((feature.name, *min(operands.items())))
    else:
        return f"{feature.name} is not missing"
    is_missing_shown = constraint.allows_missing and not schema.has_no_missing[feature_index]
    return f"({condition}{MISSING_SUFFIX})" if is_missing_shown else condition
