"""Keep values that identify individuals out of a tree's file, exports and report."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from nearleaf.data.entity_names import PERSONAL_NAME, STAFF_NOUN, has_identifier_name
from nearleaf.data.identifiers import MAX_ORDINARY_CATEGORIES
from nearleaf.data.parsing.settings import get_feature_na_values
from nearleaf.data.schema import Feature
from nearleaf.data.table import Category, ColumnType, make_casefold_key
from nearleaf.models.tree import TreeModel

MIN_ROWS_PER_CATEGORY = 10
PLACEHOLDER_CATEGORY = "(withheld)"  # a categorical feature needs at least one category


def find_identifying_features(model: TreeModel, require_name: bool = False) -> list[int]:
    """Return the indices of the categorical features whose values probably identify individuals.

    Personal names and e-mail addresses always do. Any other feature needs two of three signs: the name of an identifier
    or a person, many categories, and few rows for each. With `require_name`, the first sign must be among them.
    """
    row_count, indices = model.tree.node_sample_counts[0], []
    for index, feature in _get_categorical_features(model).items():
        count, is_named = len(feature.categories), _is_named_identifier(feature)
        sign_count = sum([is_named, count > MAX_ORDINARY_CATEGORIES, row_count < MIN_ROWS_PER_CATEGORY * count])
        if _holds_personal_data(feature) or (sign_count >= 2 and (is_named or not require_name)):
            indices.append(index)
    return indices


def mask_categories(model: TreeModel, feature_indices: Iterable[int]) -> TreeModel:
    """Return `model` for display, with the categories of these features replaced by "#1", "#2" and so on."""
    counts = model.schema.category_counts
    return _replace_categories(model, {j: tuple(f"#{n + 1}" for n in range(counts[j])) for j in feature_indices})


def drop_private_categories(model: TreeModel) -> TreeModel:
    """Return a model with the same predictions, without the possibly identifying categories that no split names.

    A dropped category is later read as unseen, which takes the same branches.
    """
    features, tree = _get_categorical_features(model), model.tree
    unused = [
        index
        for index, feature in features.items()
        if not model.required_features[index]
        and (len(feature.categories) > MAX_ORDINARY_CATEGORIES or _is_named_identifier(feature))
    ]
    if not (private := {*unused, *find_identifying_features(model)}):
        return model
    if tree.subset_start is not None and tree.subset_codes is not None:
        codes, owners = tree.subset_codes.copy(), tree.feature.repeat(np.diff(tree.subset_start))
    else:
        codes, owners = tree.branch.copy(), np.append(-1, tree.feature[tree.parents[1:]])
    categories, has_no_missing = {}, model.schema.has_no_missing.copy()
    for index in private:
        feature, is_owned = features[index], owners == index
        kept = _select_required_codes(model, feature, codes[is_owned]) if model.required_features[index] else []
        codes[is_owned] = np.searchsorted(kept, codes[is_owned])
        categories[index] = tuple(feature.categories[code] for code in kept) or (PLACEHOLDER_CATEGORY,)
        has_no_missing[index] &= model.required_features[index]  # a dropped category such as "NA" reads as missing
    schema = replace(model.schema, has_no_missing=has_no_missing)
    tree = replace(tree, subset_codes=codes) if tree.is_binary else replace(tree, branch=codes)
    return _replace_categories(replace(model, schema=schema, tree=tree), categories)


def _select_required_codes(model: TreeModel, feature: Feature, split_codes: np.ndarray) -> list[int]:
    """Return `split_codes`, and the codes of the categories that would be read as one of those or as missing."""
    na_values = get_feature_na_values(model.schema, replace(feature, categories=()))
    keys = {*map(make_casefold_key, [*na_values, *(feature.categories[code] for code in split_codes.tolist())])}
    return [code for code, category in enumerate(feature.categories) if make_casefold_key(category) in keys]


def _get_categorical_features(model: TreeModel) -> dict[int, Feature]:
    schema = model.schema
    return {j: schema.features[j] for j in schema.categories if schema.column_types[j] is ColumnType.CATEGORY}


def _holds_personal_data(feature: Feature) -> bool:
    address_count = sum("@" in str(category) for category in feature.categories)
    return PERSONAL_NAME.matches_name(feature.name) or 2 * address_count > len(feature.categories)


def _is_named_identifier(feature: Feature) -> bool:
    return has_identifier_name(feature.name) or STAFF_NOUN.matches_name(feature.name) or _holds_personal_data(feature)


def _replace_categories(model: TreeModel, categories: Mapping[int, tuple[Category, ...]]) -> TreeModel:
    return replace(model, schema=replace(model.schema, categories={**model.schema.categories, **categories}))
