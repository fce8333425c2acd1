"""Tree contents that several exports share, as plain Python values."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from nearleaf.data.parsing.missing import NUMERIC_NA_VALUES
from nearleaf.data.parsing.settings import ParseSettings, get_feature_na_values
from nearleaf.data.parsing.values import AMBIGUITIES
from nearleaf.data.schema import Feature, Schema
from nearleaf.data.table import ColumnType
from nearleaf.explanation.formatting import format_comparison, format_missing_suffix
from nearleaf.explanation.outline import format_node_class, format_support, translate_condition
from nearleaf.explanation.translator import ENGLISH, Translator
from nearleaf.explanation.values import to_json_label
from nearleaf.models.tree import TreeModel
from nearleaf.trees.tree import LEAF, Tree

_OPERATOR_PREFIXES = {"=": "", "<=": "≤ ", "!=": "≠ ", "in": "", "is": "", "is not": "not "}
_PRESENCE_KEYS = {"is": "branch_missing", "is not": "branch_present"}


class NodeLabels(NamedTuple):
    """The labels of a node in a diagram."""

    branch: str  # label of the incoming edge: "Sunny", "≤ 2.45"
    title: str  # the split column, or the predicted class of a leaf
    detail: str


def get_node_labels(model: TreeModel, node: int, hidden_leaf_count: int, tr: Translator = ENGLISH) -> NodeLabels:
    tree = model.tree
    operator, value = format_comparison(model.schema, tree, node) if node else ("=", "")
    title = format_node_class(model, node) if tree.feature[node] == LEAF else model.schema.names[tree.feature[node]]
    detail = format_support(model, node, hidden_leaf_count, approximate=True, tr=tr)
    suffix = format_missing_suffix(model.schema, tree, node) if node else ""
    branch = _OPERATOR_PREFIXES.get(operator, f"{operator} ") + value + suffix
    if operator in _PRESENCE_KEYS:
        branch = tr.format_plain(_PRESENCE_KEYS[operator])
    return NodeLabels(translate_condition(branch, tr), title, detail)


def get_split_features(model: TreeModel) -> dict[int, Feature]:
    """Return the features used in any split, by index."""
    return {j: model.schema.features[j] for j in np.unique(model.tree.feature).tolist() if j != LEAF}


def get_split_codes(tree: Tree, feature_index: int) -> list[int]:
    """Return the category codes that some split on a categorical feature names."""
    if not tree.is_binary:
        return np.unique(tree.branch[1:][tree.feature[tree.parents[1:]] == feature_index]).tolist()
    nodes = np.flatnonzero(tree.feature == feature_index).tolist()
    return sorted({code for node in nodes for code in tree.get_subset(node).tolist()})


def get_missing_fraction(tree: Tree, node: int) -> float:
    """Return the fraction of a row that goes to `node` if its value at the parent is missing."""
    if node and tree.is_binary:
        return float(tree.get_missing_child(tree.parents[node]) == node)
    return float(tree.branch_fractions[node])


def get_convention(schema: Schema, feature: Feature) -> str | None:
    """Return the decimal mark or the date order of a feature's training text, or None if it had none."""
    ambiguity = AMBIGUITIES.get(ColumnType.NUMBER if feature.type is ColumnType.BOOLEAN else feature.type)
    settings = ParseSettings.from_json(schema.parse_settings)
    return feature.value_format.convention or (ambiguity and getattr(settings, ambiguity.option))


def get_na_strings(schema: Schema, feature: Feature) -> tuple[str, ...]:
    """Return the strings that mean missing after stripping and, for a feature without categories, lowercasing."""
    if feature.type in (ColumnType.CATEGORY, ColumnType.ORDERED):
        return get_feature_na_values(schema, feature)
    declared = map(str.lower, ParseSettings.from_json(schema.parse_settings).na_values)
    return tuple(sorted({*NUMERIC_NA_VALUES, *declared}))


def get_na_numbers(schema: Schema) -> list[float]:
    """Return the numbers, such as -999, that were declared as missing values at training time."""
    numbers = []
    for text in ParseSettings.from_json(schema.parse_settings).na_values:
        with suppress(ValueError):
            numbers.append(float(text))
    return [number for number in numbers if np.isfinite(number)]


def get_class_labels(model: TreeModel) -> list[Any]:
    return [*map(to_json_label, model.classes)]


def get_class_probabilities(tree: Tree, node: int) -> dict[int, float]:
    """Return the nonzero class probabilities of `node`, by class code."""
    start, codes, probabilities = tree.sparse_probabilities
    entries = slice(start[node], start[node + 1])
    return dict(zip(codes[entries].tolist(), probabilities[entries].tolist(), strict=True))
