"""Export a tree as a Python module that needs only the standard library."""

from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Any

from nearleaf.data.parsing.dates import parse_date
from nearleaf.data.parsing.numbers import is_digit_code, parse_number
from nearleaf.data.parsing.periods import parse_period
from nearleaf.data.parsing.strings import make_match_key, normalize_whitespace
from nearleaf.data.parsing.times import parse_duration, parse_time
from nearleaf.data.schema import UNSEEN, Feature, Schema
from nearleaf.data.table import ColumnType, make_casefold_key
from nearleaf.data.targets import CLASS_TIE_TOLERANCE
from nearleaf.document import escape_unprintable
from nearleaf.explanation.formatting import format_branch_condition
from nearleaf.explanation.outline import format_node_class, iter_preorder
from nearleaf.exports.source_extraction import extract_source
from nearleaf.exports.tree_values import (
    get_class_labels,
    get_class_probabilities,
    get_convention,
    get_missing_fraction,
    get_na_numbers,
    get_na_strings,
    get_split_features,
)
from nearleaf.models.tree import TreeModel
from nearleaf.trees.tree import LEAF

_PARSERS: dict[ColumnType, tuple[Callable[..., Any], ...]] = {
    ColumnType.NUMBER: (parse_number,),
    ColumnType.BOOLEAN: (parse_number,),
    ColumnType.DATE: (parse_date, parse_period),
    ColumnType.PERIOD: (parse_date, parse_period),
    ColumnType.TIME: (parse_time,),
    ColumnType.DURATION: (parse_duration,),
    ColumnType.CATEGORY: (make_match_key, parse_number, is_digit_code),
    ColumnType.ORDERED: (make_match_key, parse_number, is_digit_code),
}


def export_python(model: TreeModel) -> str:
    """Return the module source. The tree is a table of nodes, because Python limits indentation to 100 levels."""
    schema, names, features = model.schema, model.schema.input_names or (), get_split_features(model)
    parsers = [normalize_whitespace, *(parser for feature in features.values() for parser in _PARSERS[feature.type])]
    return Template(Path(__file__).with_name("python.txt").read_text("utf-8")).substitute(
        classes=repr(get_class_labels(model)),
        tolerance=repr(CLASS_TIE_TOLERANCE),
        positive=model.decision.positive if model.decision.threshold is not None else None,
        threshold=model.decision.threshold,
        costs=model.decision.costs,
        column_count=schema.input_count,
        dropped_indices=[names.index(name) for name in schema.dropped_columns] if names else [],
        names=repr(names),
        is_from_file=bool(schema.parse_settings),
        na_numbers=get_na_numbers(schema),
        columns="".join(f"    {feature.name!r}: {_format_column(schema, j)},\n" for j, feature in features.items()),
        nodes="".join(
            f"    {node}: {_format_node(model, node)},{_format_comment(model, node)}\n"
            for node in iter_preorder(model.tree)
        ),
        parsers=extract_source(parsers),
    )


def _format_column(schema: Schema, index: int) -> str:
    feature = schema.features[index]
    fields = [repr(value) for value in (index, feature.type.value, get_na_strings(schema, feature))]
    if feature.categories:
        aliases = {key: feature.categories[code] for key, code in _find_alias_codes(feature).items()}
        fields += [f"categories={feature.categories!r}", *([f"aliases={aliases!r}"] if aliases else [])]
    if convention := get_convention(schema, feature):
        fields.append(f"convention={convention!r}")
    if feature.type in (ColumnType.DATE, ColumnType.PERIOD) and feature.value_format.max_year:
        fields.append(f"max_year={feature.value_format.max_year}")
    return f"Column({', '.join(fields)})"


def _find_alias_codes(feature: Feature) -> dict[str, int]:
    """Return the codes that booleans and integers match by `Feature.get_code`, by their casefold key."""
    padded = (text for text in map(str, feature.categories) if text.isdecimal() and text.startswith("0"))
    codes = {make_casefold_key(value): feature.get_code(value) for value in (*map(int, padded), False, True)}
    return {key: code for key, code in codes.items() if code != UNSEEN}


def _format_node(model: TreeModel, node: int) -> str:
    tree = model.tree
    if tree.feature[node] == LEAF:
        return f"Node(classes={get_class_probabilities(tree, node)})"
    feature = model.schema.features[tree.feature[node]]
    children = [(child, get_missing_fraction(tree, child)) for child in tree.get_children(node)]
    if tree.is_presence_split(node):
        keys, condition = ("present", "missing"), ""
    elif feature.type is not ColumnType.CATEGORY:
        keys, condition = ("<=", ">"), f", threshold={float(tree.threshold[node])!r}"
    elif tree.is_binary:
        subset = ", ".join(repr(feature.categories[code]) for code in tree.get_subset(node).tolist())
        keys, condition = ("in", "not in"), f", subset={{{subset}}}"
    else:
        by_category = {feature.categories[tree.branch[child]]: (child, fraction) for child, fraction in children}
        return f"Node({feature.name!r}, {by_category}, classes={get_class_probabilities(tree, node)})"
    return f"Node({feature.name!r}, {dict(zip(keys, children, strict=True))}{condition})"


def _format_comment(model: TreeModel, node: int) -> str:
    if not node:
        return ""
    prediction = f": {format_node_class(model, node)}" if model.tree.feature[node] == LEAF else ""
    return escape_unprintable(f"  # {format_branch_condition(model.schema, model.tree, node)}{prediction}")
