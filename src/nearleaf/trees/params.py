"""The validated parameters of a tree, and the strategy that each named algorithm stands for."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np

from nearleaf.errors import InputError, format_list
from nearleaf.validation import check_positive_integer

ClassWeight = str | Mapping[Any, float] | None


class TreeStrategy(NamedTuple):
    """Independent settings of the builder. Growing and pruning read these, and never the algorithm's name."""

    criterion: Literal["information_gain", "gain_ratio", "gini"]
    # "training_value" is the greatest value of the whole column that does not exceed the midpoint.
    threshold_rule: Literal["midpoint", "training_value"]
    # Subtract log2(threshold count) / weight from a numeric gain, and require larger branches in a large node.
    penalize_thresholds: bool
    pruning: Literal["error_based"] | None  # "error_based" collapses subtrees, then prunes at `confidence`
    default_min_samples_leaf: int
    # Split categories into two subsets, and send missing values to one side. "gini" requires this.
    is_binary: bool = False


ALGORITHMS = {
    "id3": TreeStrategy("information_gain", "midpoint", False, None, 1),
    "c45": TreeStrategy("gain_ratio", "training_value", True, "error_based", 2),
}
CART_CRITERIA = ("gini", "entropy", "log_loss")


@dataclass(frozen=True)
class TreeParams:
    """The parameters of `ID3Classifier` and `C45Classifier`. `class_weight` is validated against the classes at fit."""

    algorithm: str = "c45"  # a key of ALGORITHMS
    max_depth: int | None = None
    min_samples_leaf: Any = None  # an int after validation: None is replaced by the strategy's default
    confidence: float | None = 0.25  # replaced by None if the strategy has no error-based pruning
    class_weight: ClassWeight = None
    shrinkage: float = 0.0  # of the probabilities; see `trees.shrinkage`

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise InputError(f"algorithm must be one of {format_list(ALGORITHMS)}, not {self.algorithm!r}.")
        if self.min_samples_leaf is None:
            object.__setattr__(self, "min_samples_leaf", self.strategy.default_min_samples_leaf)
        if self.strategy.pruning != "error_based":
            object.__setattr__(self, "confidence", None)
        self._check_shared_params()
        check_positive_integer(self.min_samples_leaf, "min_samples_leaf")
        if self.confidence is not None and not (isinstance(self.confidence, Real) and 0 < self.confidence <= 0.5):
            raise InputError(f"confidence must be in (0, 0.5], or None for no pruning, not {self.confidence!r}.")

    def _check_shared_params(self) -> None:
        check_positive_integer(self.max_depth, "max_depth", allow_none=True)
        if not _is_number(self.shrinkage):
            raise InputError(f"shrinkage must be a finite number of at least 0, not {self.shrinkage!r}.")

    @property
    def strategy(self) -> TreeStrategy:
        return ALGORITHMS[self.algorithm]

    def to_data(self) -> dict[str, Any]:
        """Return the parameters by their public names, which are the keys of `train --json`."""
        return {
            "algorithm": self.algorithm,
            "max_depth": self.max_depth,
            "min_samples_leaf": self.min_samples_leaf,
            "confidence": self.confidence,
            "class_weight": self.class_weight,
        }


@dataclass(frozen=True)
class CartParams(TreeParams):
    """The parameters of `DecisionTreeClassifier`, which documents them. A float row count is a fraction of all rows."""

    algorithm: str = "cart"
    min_samples_leaf: int | float = 1
    confidence: None = None
    criterion: str = "gini"
    max_leaf_nodes: int | None = None
    min_samples_split: int | float = 2
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    random_state: int | None = None  # the seed for `max_features` and `distill`; None is 0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    penalize_splits: bool = False
    distill: bool = False

    def __post_init__(self) -> None:
        is_named = isinstance(self.max_features, str) and self.max_features in ("sqrt", "log2")
        requirements = {
            "algorithm": (self.algorithm == "cart", "'cart'"),
            "confidence": (self.confidence is None, "None for CART, which prunes by ccp_alpha"),
            "criterion": (
                isinstance(self.criterion, str) and self.criterion in CART_CRITERIA,
                f"one of {format_list(CART_CRITERIA)}",
            ),
            "max_leaf_nodes": (
                self.max_leaf_nodes is None or _is_integer(self.max_leaf_nodes, 1),
                "None or an integer of at least 1",
            ),
            "min_samples_leaf": (
                _is_integer(self.min_samples_leaf, 1)
                or (_is_fraction(self.min_samples_leaf) and self.min_samples_leaf < 1),
                "an integer of at least 1 or a float in (0, 1)",
            ),
            "min_samples_split": (
                _is_integer(self.min_samples_split, 2) or _is_fraction(self.min_samples_split),
                "an integer of at least 2 or a float in (0, 1]",
            ),
            "min_weight_fraction_leaf": (_is_number(self.min_weight_fraction_leaf, 0.5), "a number in [0, 0.5]"),
            "max_features": (
                self.max_features is None
                or is_named
                or _is_integer(self.max_features, 1)
                or _is_fraction(self.max_features),
                "None, 'sqrt', 'log2', an integer of at least 1 or a float in (0, 1]",
            ),
            "random_state": (
                self.random_state is None or (_is_integer(self.random_state, 0) and self.random_state < 2**32),
                "None, a RandomState or an integer from 0 to 2**32 - 1",
            ),
        }
        for name in ("min_impurity_decrease", "ccp_alpha"):
            requirements[name] = _is_number(getattr(self, name)), "a finite number of at least 0"
        for name in ("penalize_splits", "distill"):
            requirements[name] = isinstance(getattr(self, name), bool | np.bool_), "True or False"
        for name, (is_valid, requirement) in requirements.items():
            if not is_valid:
                raise InputError(f"{name} must be {requirement}, not {getattr(self, name)!r}.")
        self._check_shared_params()
        if self.penalize_splits and self.criterion == "gini":
            raise InputError("penalize_splits=True requires criterion='entropy', not 'gini': the penalty is in bits.")

    @property
    def strategy(self) -> TreeStrategy:
        criterion: Literal["gini", "information_gain"] = "gini" if self.criterion == "gini" else "information_gain"
        return TreeStrategy(criterion, "midpoint", bool(self.penalize_splits), None, 1, is_binary=True)

    def to_data(self) -> dict[str, Any]:
        return dict(vars(self))


def make_tree_params(algorithm: str, **values: Any) -> TreeParams:
    """Return the parameters of "id3", "c45" or "cart"."""
    return CartParams(**values) if algorithm == "cart" else TreeParams(algorithm, **values)


def _is_integer(value: object, minimum: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum


def _is_number(value: object, maximum: float = sys.float_info.max) -> bool:
    value = float(value) if isinstance(value, np.floating) else value  # `maximum` would overflow float32
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= value <= maximum  # type: ignore[operator]


def _is_fraction(value: object) -> bool:
    return _is_number(value, 1) and not isinstance(value, Integral) and value != 0


def compute_confidence_params(confidence: float | None) -> tuple[float, float]:
    """Return (confidence, z-score) for the kernels, or zeros for None."""
    return (0.0, 0.0) if confidence is None else (float(confidence), -NormalDist().inv_cdf(confidence))
