"""C4.5 for a rare class. It collapses every split that changes no majority, so by itself it grows a single leaf.

The tree is therefore grown on balanced classes, and its probabilities then come from the unweighted rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearleaf.data.targets import ClassTarget
from nearleaf.model_selection.metrics import Scorer
from nearleaf.models.tree import TreeModel
from nearleaf.trees.params import TreeParams
from nearleaf.trees.shrinkage import shrink_tree


@dataclass(frozen=True)
class _BalancedGrowthParams(TreeParams):
    """Parameters whose `class_weight` applies to growing and pruning only."""


def balance_growth(params: TreeParams, score: Scorer, target: ClassTarget) -> tuple[TreeParams, Scorer]:
    """Return `params` with balanced growth, and a scorer that first converts its trees' probabilities to rates."""
    class_totals = target.sum_class_weights()

    def score_rates(probabilities: np.ndarray, y_true: np.ndarray, weights: np.ndarray | None) -> float:
        rates = probabilities * class_totals
        return score(rates / rates.sum(axis=1, keepdims=True), y_true, weights)

    return replace(_BalancedGrowthParams(**vars(params)), class_weight="balanced"), score_rates


def remove_growth_weights(model: TreeModel) -> TreeModel:
    """Return a model from `balance_growth`'s parameters without its class weights, and any other model unchanged."""
    if not isinstance(model.params, _BalancedGrowthParams):
        return model
    counts, weights = model.tree.class_sample_counts, np.ones(model.tree.class_count)
    tree = replace(model.tree, class_weight_sums=counts, class_weights=weights, node_probabilities=None)
    params = replace(TreeParams(**vars(model.params)), class_weight=None)
    return replace(model, params=params, tree=shrink_tree(tree, params.shrinkage))
