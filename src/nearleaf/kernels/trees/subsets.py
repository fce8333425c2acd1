"""Find the best split of a node's categories into two subsets. Missing values are one more category.

With two classes, the best subset is a prefix of the categories in the order of their class rate (Breiman et al.,
1984). With more classes, every subset of up to MAX_EXHAUSTIVE_CATEGORIES is scored, and beyond that the prefixes of
one order per class. A split's *variant* is that class, with the prefix length as its *position*; or it is EXHAUSTIVE,
with a bit mask of the left categories.
"""

import numpy as np

from nearleaf.kernels.trees.arithmetic import to_unsigned
from nearleaf.kernels.trees.impurity import (
    BinaryNode,
    BinarySplitParams,
    BinaryWorkspace,
    CategoryTable,
    clear_class_weights,
    compute_side_impurity,
    is_large_enough,
    round_gain,
)
from nearleaf.runtime.jit import jitable

EXHAUSTIVE = -1
MAX_EXHAUSTIVE_CATEGORIES = 8
MAX_ORDERS = 32  # with more classes than this, only those of at least 1 / MAX_ORDERS of the weight, and the largest
PRIOR_WEIGHT = 5.0  # with penalized gains, a category's rate is smoothed by this much weight at the node's rate


@jitable
def collect_categories(
    params: BinarySplitParams, table: CategoryTable, keys: np.ndarray, weights: np.ndarray, has_unit_weights: bool
) -> int:
    """Fill in `table` from the sort keys of a categorical feature, and return the number of categories."""
    class_shift, rank_shift, _ = params.layout
    row_mask, class_mask = (1 << class_shift) - 1, (1 << rank_shift - class_shift) - 1
    run_count = category_count = start = 0
    table.run_start[0], table.entry_start[0], category_weight, category_rows = 0, 0, 0.0, 0.0
    while start < len(keys):
        key, stop, step = keys[to_unsigned(start)], start + 1, 1
        while step:  # a galloping search for the end of the run
            if stop + step <= len(keys) and not (key ^ keys[to_unsigned(stop + step - 1)]) >> class_shift:
                stop, step = stop + step, 2 * step
            else:
                step >>= 1
        weight = row_count = float(stop - start)
        if not (has_unit_weights and params.has_unit_counts):
            weight = row_count = 0.0
            for i in range(start, stop):
                weight += weights[to_unsigned(keys[to_unsigned(i)] & row_mask)]
                row_count += params.row_counts[to_unsigned(keys[to_unsigned(i)] & row_mask)]
        table.run_classes[run_count], table.run_weights[run_count] = key >> class_shift & class_mask, weight
        run_count, start = run_count + 1, stop
        category_weight, category_rows = category_weight + weight, category_rows + row_count
        if stop == len(keys) or (key ^ keys[to_unsigned(stop)]) >> rank_shift:
            table.weights[category_count], table.row_counts[category_count] = category_weight, category_rows
            category_count, category_weight, category_rows = category_count + 1, 0.0, 0.0
            table.run_start[category_count], table.entry_start[category_count] = run_count, stop
    return category_count


@jitable
def sort_categories(params: BinarySplitParams, table: CategoryTable, category_count: int, class_code: int) -> None:
    """Set `table.order` to the categories by ascending rate of `class_code`, and equal rates by index."""
    rates, order, class_weight, total = table.rates, table.order, 0.0, 0.0
    for category in range(category_count):
        rates[category], order[category] = 0.0, category
        for run in range(table.run_start[category], table.run_start[category + 1]):
            rates[category] += table.run_weights[run] * (table.run_classes[run] == class_code)
        class_weight, total = class_weight + rates[category], total + table.weights[category]
    prior_weight = PRIOR_WEIGHT if params.is_penalized else 0.0
    for category in range(category_count):
        rates[category] = (rates[category] + prior_weight * class_weight / total) / (
            table.weights[category] + prior_weight
        )
    gap = category_count
    while gap > 1:  # Shellsort, since a kernel cannot allocate
        gap = max(1, gap * 5 // 11)
        for i in range(gap, category_count):
            category, j = order[i], i
            while j >= gap and (rates[order[j - gap]], order[j - gap]) > (rates[category], category):
                order[j] = order[j - gap]
                j -= gap
            order[j] = category


@jitable
def score_subsets(
    params: BinarySplitParams,
    workspace: BinaryWorkspace,
    node: BinaryNode,
    keys: np.ndarray,
    min_score: float,
    out: np.void,
) -> None:
    """Write the best subset to the FEATURE_SCORE `out`, if its gain less its penalty exceeds `min_score`."""
    table, left_weights, class_sums = workspace.categories, workspace.left_weights, node.class_sums
    category_count = collect_categories(params, table, keys, node.weights, node.has_unit_weights)
    penalty = category_count - 1.0 if params.is_penalized and category_count > 2 else 0.0
    is_exhaustive = category_count == 2 or (len(class_sums) > 2 and category_count <= MAX_EXHAUSTIVE_CATEGORIES)
    min_class_weight, best_gain = 0.0, min_score + penalty
    if len(class_sums) > MAX_ORDERS:
        for i in range(len(class_sums)):
            min_class_weight = min(max(min_class_weight, class_sums[i]["weight"]), node.weight / MAX_ORDERS)
    for i in range(1 if is_exhaustive or len(class_sums) == 2 else len(class_sums)):
        variant = EXHAUSTIVE if is_exhaustive else class_sums[i]["code"]
        if not is_exhaustive:
            if class_sums[i]["weight"] < min_class_weight:
                continue
            sort_categories(params, table, category_count, variant)
        clear_class_weights(node, left_weights)
        left = left_rows = 0.0
        for step in range(1, 1 << category_count - 1 if is_exhaustive else category_count):
            position, category, sign = step, table.order[0 if is_exhaustive else step - 1], 1.0
            if is_exhaustive:  # in Gray code order, each subset differs from the previous one by one category
                position, category = step ^ step >> 1, 0
                while not step >> category & 1:
                    category += 1
                sign = 1.0 if position >> category & 1 else -1.0
            for run in range(table.run_start[category], table.run_start[category + 1]):
                left_weights[table.run_classes[run]] += sign * table.run_weights[run]
            left, left_rows = left + sign * table.weights[category], left_rows + sign * table.row_counts[category]
            right, right_rows = node.weight - left, node.row_count - left_rows
            if is_large_enough(params, left, left_rows) and is_large_enough(params, right, right_rows):
                impurity = compute_side_impurity(params.is_gini, node, left_weights, left, False)
                impurity += compute_side_impurity(params.is_gini, node, left_weights, left, True)
                gain = round_gain(node.impurity - impurity, node.weight)
                if gain > best_gain:
                    best_gain = out["gain"] = gain
                    out["split_score"], out["position"], out["variant"] = gain - penalty, position, variant
