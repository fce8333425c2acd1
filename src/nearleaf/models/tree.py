"""A fitted tree with the schema and the classes of its training data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.data.schema import Schema
from nearleaf.data.table import Matrix
from nearleaf.models.decision import MOST_PROBABLE_CLASS, DecisionRule
from nearleaf.models.training_record import EMPTY_RECORD, TrainingRecord
from nearleaf.trees import prediction
from nearleaf.trees.builder import grow_tree
from nearleaf.trees.cost_complexity import prune_by_cost_complexity
from nearleaf.trees.distillation import grow_cart
from nearleaf.trees.params import CartParams, TreeParams
from nearleaf.trees.pruning import find_retained_splits, prune_tree
from nearleaf.trees.shrinkage import shrink_tree
from nearleaf.trees.trace import Trace
from nearleaf.trees.training_data import prepare_dataset
from nearleaf.trees.tree import LEAF, Tree

__all__ = ["TreeModel", "TreeParams", "fit_tree", "trace_tree"]


@dataclass(frozen=True, eq=False)
class TreeModel:
    """The `model_` of a tree estimator. `target` is the name of the class column, if it has one."""

    schema: Schema
    classes: np.ndarray
    target: str | None
    params: TreeParams
    tree: Tree
    decision: DecisionRule = MOST_PROBABLE_CLASS
    record: TrainingRecord = EMPTY_RECORD

    model_type: ClassVar[Literal["tree"]] = "tree"
    is_local: ClassVar[bool] = True

    @cached_property
    def required_features(self) -> np.ndarray:
        """For each feature, whether any node splits on it."""
        return np.bincount(self.tree.feature[self.tree.feature != LEAF], minlength=len(self.schema)) > 0

    @cached_property
    def predicted_classes(self) -> np.ndarray:
        """For each node, the class code that `decision` gives to a row that stops only there."""
        if self.decision.is_default:
            return self.tree.predicted_classes
        return self.decision.select_classes(np.array([*map(self.tree.get_probabilities, range(len(self.tree)))]))

    def compute_importances(self) -> np.ndarray:
        """Return each feature's fraction of the total impurity reduction, or all zeros for a single leaf."""
        return self.tree.compute_importances(len(self.schema), self.params.strategy.criterion)

    def predict_proba(self, matrix: Matrix, thread_count: int = 1) -> np.ndarray:
        """Return the class probabilities of the encoded rows, with shape (row_count, class_count)."""
        return prediction.predict_proba(self.tree, matrix, thread_count)

    def predict_codes(self, matrix: Matrix, thread_count: int = 1) -> np.ndarray:
        """Return the index in `classes` that `decision` gives to each encoded row."""
        if not self.decision.is_default:
            return self.decision.select_classes(self.predict_proba(matrix, thread_count))
        return prediction.predict_codes(self.tree, matrix, thread_count)


def fit_tree(
    dataset: Dataset, params: TreeParams, thread_count: int = 1, row_counts: np.ndarray | None = None
) -> TreeModel:
    """Grow a tree, and prune it as `params` specifies. `row_counts` are the multiplicities of deduplicated rows."""
    data = prepare_dataset(dataset, params.class_weight, row_counts)
    if isinstance(params, CartParams):
        tree = grow_cart(data, params, thread_count).tree
        return _make_model(dataset, params, prune_by_cost_complexity(tree, params.criterion, params.ccp_alpha))
    tree = grow_tree(data, params, thread_count)
    if params.strategy.pruning == "error_based":
        tree = prune_tree(data, tree, find_retained_splits(tree), params.confidence, thread_count)
    return _make_model(dataset, params, tree)


def trace_tree(
    dataset: Dataset, params: TreeParams, depth: int | None = None, max_nodes: int | None = None
) -> tuple[TreeModel, Trace]:
    """Fit a tree, and record a trace of at most `max_nodes` nodes from the top `depth` levels."""
    from nearleaf.trees.binary_trace import trace_binary_tree
    from nearleaf.trees.trace_recorder import count_traced_nodes, fit_and_trace

    data = prepare_dataset(dataset, params.class_weight)
    if isinstance(params, CartParams):
        tree = grow_cart(data, params, 1).tree
        trace = trace_binary_tree(data, tree, params, count_traced_nodes(tree, depth, max_nodes))
        tree = prune_by_cost_complexity(tree, params.criterion, params.ccp_alpha)
    else:
        tree, trace = fit_and_trace(data, params, depth, max_nodes)
    return _make_model(dataset, params, tree), trace


def _make_model(dataset: Dataset, params: TreeParams, tree: Tree) -> TreeModel:
    tree = replace(shrink_tree(tree, params.shrinkage), indicator_features=_find_indicator_features(dataset, tree))
    return TreeModel(dataset.schema, dataset.target.classes, dataset.target.name, params, tree)


def _find_indicator_features(dataset: Dataset, tree: Tree) -> np.ndarray:
    """Return the numeric split features that have no value in `dataset` other than 0 and 1."""

    def is_indicator(index: int) -> bool:
        values = dataset.matrix[:, index]
        return index not in dataset.schema.column_types and not ((values < 0) | (values > 0) & (values != 1)).any()

    candidates = np.unique(tree.feature[(tree.left_max == 0) & (tree.right_min == 1)])
    return np.array([*filter(is_indicator, candidates.tolist())], np.int64)
