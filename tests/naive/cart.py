"""CART by its definition: score every candidate split from scratch. A case is (values, class, weight)."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import combinations, pairwise

MAX_EXHAUSTIVE_CATEGORIES = 8
PRIOR_WEIGHT = 5


def sum_weights(cases, code=None):
    return sum(weight for _, label, weight in cases if code in (None, label))


def compute_impurity(cases, criterion):
    """Return the impurity multiplied by the weight."""
    total, sums = sum_weights(cases), Counter()
    for _, label, weight in cases:
        sums[label] += weight
    if criterion == "gini":
        return total * (1 - sum((weight / total) ** 2 for weight in sums.values()))
    return -sum(weight * math.log2(weight / total) for weight in sums.values())


def get_value(case, column):
    return None if math.isnan(case[0][column]) else case[0][column]


@dataclass
class SplitFinder:
    is_categorical: list
    criterion: str = "gini"
    min_leaf_rows: int = 1
    min_leaf_weight: float = 0.0
    is_penalized: bool = False

    def list_left_values(self, cases, column):
        """Return the candidate sets of values for the left side, with None for missing, and their penalty."""
        present = {get_value(case, column) for case in cases}
        values, missing = sorted(present - {None}), present & {None}
        if not self.is_categorical[column]:
            candidates = [set(values[: i + 1]) for i, _ in enumerate(pairwise(values))]
            if missing and values:
                candidates += [set(values), *(candidate | missing for candidate in candidates)]
            return candidates, math.log2(len(candidates) or 1)
        values, classes = [*values, *missing], sorted({case[1] for case in cases})
        penalty = len(values) - 1 if len(values) > 2 else 0
        if len(classes) > 2 and len(values) <= MAX_EXHAUSTIVE_CATEGORIES:
            return [set(subset) for size in range(1, len(values)) for subset in combinations(values, size)], penalty
        orders = [
            self.sort_by_rate(cases, column, values, code) for code in classes[: 1 if len(classes) == 2 else None]
        ]
        return [set(order[:size]) for order in orders for size in range(1, len(values))], penalty

    def sort_by_rate(self, cases, column, values, code):
        prior_weight = PRIOR_WEIGHT if self.is_penalized else 0
        prior = prior_weight * sum_weights(cases, code) / sum_weights(cases)

        def compute_rate(value):
            group = [case for case in cases if get_value(case, column) == value]
            return (sum_weights(group, code) + prior) / (sum_weights(group) + prior_weight)

        return sorted(values, key=compute_rate)

    def compute_gain(self, left, right):
        """Return the impurity that the split removes, or None if a side is too small."""
        if any(len(side) < self.min_leaf_rows or sum_weights(side) < self.min_leaf_weight for side in (left, right)):
            return None
        impurities = [compute_impurity(cases, self.criterion) for cases in (left + right, left, right)]
        return impurities[0] - impurities[1] - impurities[2]

    def score_column(self, cases, column):
        """Return the column's best gain less its penalty, or -inf, and the penalty."""
        candidates, penalty = self.list_left_values(cases, column)
        gains = [
            self.compute_gain(
                [case for case in cases if get_value(case, column) in left_values],
                [case for case in cases if get_value(case, column) not in left_values],
            )
            for left_values in candidates
        ]
        penalty = penalty if self.is_penalized else 0
        return max((gain - penalty for gain in gains if gain is not None), default=-math.inf), penalty
