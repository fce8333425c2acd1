"""ID3 and C4.5 reference implementations: recursive, on lists, with every value recomputed from scratch.

A row is a list of numbers, with NaN for a missing value. A case is (row, class, weight).
"""

from dataclasses import dataclass, field
from itertools import pairwise
from math import isnan, log2, sqrt
from statistics import NormalDist
from sys import float_info

GAIN_TOLERANCE = 1e-10
WEIGHT_TOLERANCE = 1e-6
# (criterion, threshold_rule, penalize_thresholds, pruning)
STRATEGIES = {
    "id3": ("information_gain", "midpoint", False, None),
    "c45": ("gain_ratio", "training_value", True, "error_based"),
}


@dataclass
class Node:
    cases: list
    column: int | None = None
    threshold: float | None = None
    children: dict = field(default_factory=dict)  # by category, or 0 for <= and 1 for >


@dataclass
class Split:
    column: int
    threshold: float | None
    gain: float
    split_information: float


def sum_weights(cases):
    return sum(weight for _, _, weight in cases)


def sum_class_weights(cases):
    totals = {}
    for _, label, weight in cases:
        totals[label] = totals.get(label, 0) + weight
    return totals


def sum_errors(cases):
    return sum_weights(cases) - max(sum_class_weights(cases).values())


def compute_entropy(weights):
    return -sum(weight / sum(weights) * log2(weight / sum(weights)) for weight in weights if weight > 0)


def get_branch(value, threshold):
    return int(value) if threshold is None else int(value > threshold)


def group_by_branch(cases, column, threshold):
    branches = {}
    for case in cases:
        if not isnan(case[0][column]):
            branches.setdefault(get_branch(case[0][column], threshold), []).append(case)
    return dict(sorted(branches.items()))


def partition_cases(cases, column, threshold):
    """Return the cases of each branch, including its fraction of the cases with a missing value."""
    branches = group_by_branch(cases, column, threshold)
    known = sum(map(sum_weights, branches.values()))
    missing = [case for case in cases if isnan(case[0][column])]
    return {
        branch: known_cases
        + [(row, label, weight * sum_weights(known_cases) / known) for row, label, weight in missing]
        for branch, known_cases in branches.items()
    }


def score_split(cases, column, threshold, min_weight):
    """Return the Split, or None unless two branches have at least `min_weight`."""
    branches = list(group_by_branch(cases, column, threshold).values())
    sizes = [sum_weights(branch) for branch in branches]
    if sum(size >= min_weight - WEIGHT_TOLERANCE for size in sizes) < 2:
        return None
    before = compute_entropy(sum_class_weights([case for branch in branches for case in branch]).values())
    after = sum(
        sum_weights(branch) / sum(sizes) * compute_entropy(sum_class_weights(branch).values()) for branch in branches
    )
    missing = sum_weights([case for case in cases if isnan(case[0][column])])
    return Split(
        column, threshold, sum(sizes) / sum_weights(cases) * (before - after), compute_entropy([*sizes, missing])
    )


def select_best(splits, criterion):
    best = max(map(criterion, splits))
    return next(split for split in splits if criterion(split) >= best - GAIN_TOLERANCE)


def estimate_errors(weight, errors, confidence):
    """Return C4.5's pessimistic estimate of a leaf's errors."""
    if errors < 1:
        zero_error_estimate = weight * (1 - confidence ** (1 / weight))
        return zero_error_estimate + errors * (estimate_errors(weight, 1, confidence) - zero_error_estimate)
    if errors + 0.5 >= weight:
        return max(weight, errors)
    z, rate = NormalDist().inv_cdf(1 - confidence), (errors + 0.5) / weight
    spread = z * sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + spread) / (1 + z * z / weight)


@dataclass
class Learner:
    cases: list
    category_counts: list  # 0 for a numeric column
    class_count: int
    row_count: float  # includes sample weights, but not class weights
    min_weight: float
    max_depth: int | None
    confidence: float | None
    criterion: str
    threshold_rule: str
    penalize_thresholds: bool
    pruning: str | None

    @property
    def has_many_values(self):
        return [count > 0 and count >= 0.3 * self.row_count - WEIGHT_TOLERANCE for count in self.category_counts]

    def fit(self):
        root = self.grow_node(self.cases, 0)
        if self.pruning:
            root = self.collapse_node(root)
        return root if self.confidence is None else self.prune_node(root)

    def find_best_split(self, cases, column):
        if self.category_counts[column]:
            return score_split(cases, column, None, self.min_weight)
        known = [case for case in cases if not isnan(case[0][column])]
        min_weight = self.min_weight
        if self.penalize_thresholds:
            min_weight = max(min_weight, min(0.1 * sum_weights(known) / self.class_count, 25))
        values = sorted({row[column] for row, _, _ in known})
        splits = [
            score_split(cases, column, self.compute_threshold(column, *pair), min_weight) for pair in pairwise(values)
        ]
        if not (splits := [split for split in splits if split]):
            return None
        best = select_best(splits, lambda split: split.gain)
        if self.penalize_thresholds:
            best.gain -= log2(len(splits)) / sum_weights(cases)
        return None if self.penalize_thresholds and best.gain <= GAIN_TOLERANCE else best

    def compute_threshold(self, column, low, high):
        middle = low / 2 + high / 2
        middle = middle if low <= middle < high else low
        if self.threshold_rule == "midpoint":
            return middle
        rounding = 2 * float_info.epsilon * max(abs(low), abs(high))
        upper_limit = middle + rounding if 2 * rounding < high - middle else middle
        return max(row[column] for row, _, _ in self.cases if row[column] <= upper_limit)

    def select_split(self, splits):
        uses_ratio = self.criterion == "gain_ratio"
        if uses_ratio:
            gains = [s.gain for s in splits if all(self.has_many_values) or not self.has_many_values[s.column]]
            splits = [split for split in splits if gains and split.gain >= sum(gains) / len(gains) - 1e-3]
        splits = [split for split in splits if split.gain > GAIN_TOLERANCE]
        return splits and select_best(splits, lambda s: s.gain / s.split_information if uses_ratio else s.gain)

    def grow_node(self, cases, depth):
        if sum_errors(cases) < WEIGHT_TOLERANCE or depth == self.max_depth:
            return Node(cases)
        splits = [self.find_best_split(cases, column) for column in range(len(self.category_counts))]
        if not (split := self.select_split([split for split in splits if split])):
            return Node(cases)
        subsets = partition_cases(cases, split.column, split.threshold)
        return Node(
            cases,
            split.column,
            split.threshold,
            {b: self.grow_node(subset, depth + 1) for b, subset in subsets.items()},
        )

    def collapse_node(self, node):
        if sum(sum_errors(leaf.cases) for leaf in list_leaves(node)) >= sum_errors(node.cases) - 1e-3:
            return Node(node.cases)
        return Node(
            node.cases, node.column, node.threshold, {b: self.collapse_node(c) for b, c in node.children.items()}
        )

    def estimate_subtree_errors(self, node):
        return sum(
            estimate_errors(sum_weights(leaf.cases), sum_errors(leaf.cases), self.confidence)
            for leaf in list_leaves(node)
        )

    def prune_node(self, node):
        if not node.children:
            return node
        node = Node(node.cases, node.column, node.threshold, {b: self.prune_node(c) for b, c in node.children.items()})
        sizes = {
            b: sum_weights(known_cases)
            for b, known_cases in group_by_branch(node.cases, node.column, node.threshold).items()
        }
        largest = max(branch for branch, size in sizes.items() if size >= max(sizes.values()) - WEIGHT_TOLERANCE)
        leaf, raised = Node(node.cases), reassign_cases(node.children[largest], node.cases)
        if (
            self.estimate_subtree_errors(leaf)
            <= min(self.estimate_subtree_errors(node), self.estimate_subtree_errors(raised)) + 0.1 + WEIGHT_TOLERANCE
        ):
            return leaf
        return (
            self.prune_node(raised)
            if self.estimate_subtree_errors(raised) <= self.estimate_subtree_errors(node) + 0.1 + WEIGHT_TOLERANCE
            else node
        )


def list_leaves(node):
    return [leaf for child in node.children.values() for leaf in list_leaves(child)] if node.children else [node]


def reassign_cases(node, cases):
    """Return the same splits applied to `cases`. A category that had no branch gets a leaf."""
    if not node.children:
        return Node(cases)
    subsets = partition_cases(cases, node.column, node.threshold)
    children = {
        branch: reassign_cases(node.children.get(branch, Node([])), subset) for branch, subset in subsets.items()
    }
    return Node(cases, node.column, node.threshold, children)


def predict_proba(node, row, class_count):
    if node.children and isnan(row[node.column]):
        contributions = [
            [
                sum_weights(child.cases) / sum_weights(node.cases) * probability
                for probability in predict_proba(child, row, class_count)
            ]
            for child in node.children.values()
        ]
        return [sum(terms) for terms in zip(*contributions, strict=True)]
    if node.children and (child := node.children.get(get_branch(row[node.column], node.threshold))):
        return predict_proba(child, row, class_count)
    totals = sum_class_weights(node.cases)
    return [totals.get(label, 0) / sum_weights(node.cases) for label in range(class_count)]
