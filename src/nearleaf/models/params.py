"""The validated parameters of a k-NN model."""

from dataclasses import dataclass
from typing import Any

from nearleaf.data.schema import Schema
from nearleaf.errors import InputError, format_list
from nearleaf.neighbors.metrics.registry import MetricSpec, resolve_metric
from nearleaf.neighbors.voting import KERNEL_WEIGHTS, Weights
from nearleaf.validation import check_positive_integer

LEARNED = "learned"  # the value of feature_weights that selects metric learning

_CHOICES = {
    "weights": ("uniform", "distance", *KERNEL_WEIGHTS, None),
    "algorithm": ("auto", "ball_tree", "kd_tree", "brute"),
    "scale": ("auto", "standard", "range", None),
    "ties": ("first", "include"),
}


@dataclass(frozen=True)
class KnnParams:
    """As in `KNeighborsClassifier`. `feature_weights` and `class_weight` are validated against the data, at fit."""

    n_neighbors: int = 5
    weights: Weights = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float = 2
    metric: Any = "minkowski"
    metric_params: dict[str, Any] | None = None
    scale: str | None = "auto"
    feature_weights: Any = None
    ties: str = "first"
    class_weight: Any = None

    def __post_init__(self) -> None:
        if self.n_neighbors is not None:  # scikit-learn allows None if each kneighbors call passes it
            check_positive_integer(self.n_neighbors, "n_neighbors")
        check_positive_integer(self.leaf_size, "leaf_size")
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if not (isinstance(value, str | None) and value in choices) and not (name == "weights" and callable(value)):
                raise InputError(f"{name} must be one of {format_list(choices)}, not {value!r}.")
        self.resolve_metric()

    def to_data(self) -> dict[str, Any]:
        """Return the parameters by their public names."""
        return {
            "n_neighbors": self.n_neighbors,
            "weights": self.weights,
            "algorithm": self.algorithm,
            "leaf_size": self.leaf_size,
            "p": self.p,
            "metric": self.metric,
            "metric_params": self.metric_params,
            "scale": self.scale,
            "feature_weights": self.feature_weights,
            "ties": self.ties,
            "class_weight": self.class_weight,
        }

    @property
    def learns_metric(self) -> bool:
        return isinstance(self.feature_weights, str) and self.feature_weights == LEARNED

    def resolve_metric(self) -> MetricSpec:
        return resolve_metric(self.metric, self.p, self.metric_params)

    def resolve_scale(self, schema: Schema) -> str | None:
        if self.learns_metric:  # the learned transform replaces any scale
            return None
        if self.scale != "auto":
            return self.scale
        return "standard" if schema.has_categories_or_dates else None
