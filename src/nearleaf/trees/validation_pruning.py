"""Pre-pruning and post-pruning by accuracy on a validation set, as textbooks teach them. A tie changes nothing."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearleaf.data.targets import select_classes
from nearleaf.trees.prediction import find_decision_path
from nearleaf.trees.tree import LEAF, Tree


class ValidationSet(NamedTuple):
    matrix: np.ndarray
    codes: np.ndarray  # a code that is not one of the tree's classes is always an error


class ValidationStep(NamedTuple):
    """One decision. The counts are of the correctly classified rows of the whole validation set."""

    node: int
    row_count: float  # of the validation rows that reach the node
    correct_as_leaf: int
    correct_as_split: int
    is_split: bool


class ValidationPruning(NamedTuple):
    tree: Tree
    steps: list[ValidationStep]
    correct_count: int


class ValidationPruner:
    """A node's *contribution* is what its subtree adds to the probabilities of the rows that reach it."""

    def __init__(self, tree: Tree, validation: ValidationSet) -> None:
        self.tree, self.codes = tree, validation.codes
        visits = defaultdict(list)
        for row, values in enumerate(validation.matrix):
            for visit in find_decision_path(tree, values):
                visits[visit.node].append((row, visit.fraction, visit.is_terminal))
        dtype = np.dtype([("row", np.int64), ("fraction", np.float64), ("is_terminal", bool)])
        self.visits = [np.array(visits[node], dtype) for node in range(len(tree))]

    def pre_prune(self, preorder: Sequence[int]) -> ValidationPruning:
        """From the root down, make a split only if it raises the accuracy."""
        probabilities, is_split, steps = self._contribute_as_leaf(0), np.zeros(len(self.tree), bool), []
        for node in preorder:
            if self.tree.feature[node] != LEAF and (not node or is_split[self.tree.parents[node]]):
                split = self._join_children(node, [*map(self._contribute_as_leaf, self.tree.get_children(node))])
                before, after = self._try_change(probabilities, node, split - self._contribute_as_leaf(node))
                is_split[node] = after > before
                steps.append(ValidationStep(node, self.visits[node]["fraction"].sum(), before, after, after > before))
        return ValidationPruning(self.tree.keep_splits(is_split), steps, self._count_correct(probabilities))

    def post_prune(self, postorder: Sequence[int]) -> ValidationPruning:
        """From the leaves up, replace a subtree by a leaf only if that raises the accuracy."""
        probabilities, is_split, steps = (
            np.zeros((len(self.codes), self.tree.class_count)),
            self.tree.feature != LEAF,
            [],
        )
        for node, visits in enumerate(self.visits):
            probabilities[visits["row"]] += self._contribute_as_leaf(node) * visits["is_terminal"][:, None]
        contributions: dict[int, np.ndarray] = {}
        for node in postorder:
            contributions[node] = leaf = self._contribute_as_leaf(node)
            if is_split[node]:
                split = self._join_children(node, [*map(contributions.pop, self.tree.get_children(node))])
                before, after = self._try_change(probabilities, node, leaf - split)
                is_split[node], contributions[node] = (False, leaf) if after > before else (True, split)
                steps.append(ValidationStep(node, self.visits[node]["fraction"].sum(), after, before, after <= before))
        return ValidationPruning(self.tree.keep_splits(is_split), steps, self._count_correct(probabilities))

    def _contribute_as_leaf(self, node: int) -> np.ndarray:
        return np.outer(self.visits[node]["fraction"], self.tree.get_probabilities(node))

    def _join_children(self, node: int, contributions: list[np.ndarray]) -> np.ndarray:
        joined = self._contribute_as_leaf(node) * self.visits[node]["is_terminal"][:, None]
        for child, contribution in zip(self.tree.get_children(node), contributions, strict=True):
            joined[self.visits[node]["row"].searchsorted(self.visits[child]["row"])] += contribution
        return joined

    def _try_change(self, probabilities: np.ndarray, node: int, change: np.ndarray) -> tuple[int, int]:
        """Return the correct counts without and with `change` to the node's rows, and apply it if it raises them."""
        rows, before = self.visits[node]["row"], self._count_correct(probabilities)
        changed = probabilities[rows] + change
        after = before + self._count_correct(changed, rows) - self._count_correct(probabilities[rows], rows)
        if after > before:
            probabilities[rows] = changed
        return before, after

    def _count_correct(self, probabilities: np.ndarray, rows: np.ndarray | slice = slice(None)) -> int:
        return int(np.count_nonzero(select_classes(probabilities) == self.codes[rows]))
