"""The candidates of the k-NN search: the values of each parameter, and the combinations that are tried."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nearleaf.data.dataset import Dataset
from nearleaf.errors import InputError
from nearleaf.model_selection.knn_validation import Vote
from nearleaf.models.fitted_metric import MIXED_METRICS
from nearleaf.models.params import LEARNED, KnnParams
from nearleaf.validation import check_positive_integer

DISTANCE_PARAMETERS = ("feature_weights", "metric", "scale")
TUNABLE_PARAMETERS = (*Vote._fields, "class_weight", *DISTANCE_PARAMETERS)

DEFAULT_K_VALUES = (1, 2, 3, 4, 5, 7, 9, 11, 15, 21, 31, 45, 63)
# The default k values of each vote weighting. A smooth kernel is less sensitive to k.
DEFAULT_VOTES = {"uniform": DEFAULT_K_VALUES, "distance": DEFAULT_K_VALUES, "gaussian": (5, 9, 15, 31, 63)}
LEARNED_METRIC_VOTES = {"distance": (1, 3), "gaussian": (5, 9, 15, 31, 63, 127), "softmax": (15, 63, 127)}
K_WINDOW = 3  # after the first distance, only values of k within this factor of the best one are scored
MIN_LEARNING_ROWS, MAX_LEARNING_COLUMNS = 50, 256


class Candidates:
    """`requested` maps each tuned parameter to its values, or to None for the defaults. The first value wins a tie."""

    def __init__(self, dataset: Dataset, params: KnnParams, requested: Mapping[str, Sequence[Any] | None]) -> None:
        self.values = {name: _resolve_candidates(name, requested, dataset, params) for name in TUNABLE_PARAMETERS}
        self.first = {name: values[0] for name, values in self.values.items()}
        self._defaulted = {name for name, values in requested.items() if values is None}
        is_manhattan = [replace(params, metric=m).resolve_metric().name == "manhattan" for m in self.values["metric"]]
        self._learning_metric = self.values["metric"][is_manhattan.index(True)] if any(is_manhattan) else None
        is_dense = isinstance(dataset.matrix, np.ndarray)
        self._can_learn = is_dense and len(dataset) >= MIN_LEARNING_ROWS and len(dataset.schema) <= MAX_LEARNING_COLUMNS

    def list_distance_changes(self) -> list[dict[str, Any]]:
        """Return the steps of the greedy search. Each applies to the best distance parameters so far."""
        values = self.values
        changes = [{}, *({name: value} for name in DISTANCE_PARAMETERS for value in values[name][1:])]
        # Gain weights may have won only by compensating for an unsuitable scale, as on pixels, so retry without them.
        if len(values["scale"]) > 1:
            changes.append({name: self.first[name] for name in DISTANCE_PARAMETERS} | {"scale": values["scale"][-1]})
        if self._can_learn and self._learning_metric and {"feature_weights", "scale"} <= self._defaulted:
            changes.append({"feature_weights": LEARNED, "metric": self._learning_metric, "scale": None})
        return changes

    def list_votes(self, learns_metric: bool, max_k: int, best_k: int | None) -> list[Vote]:
        """Return the votes to score under one distance, with equal values of k adjacent. `best_k` leads so far."""
        k_values, weightings = self.values["n_neighbors"], self.values["weights"]
        defaults = LEARNED_METRIC_VOTES if learns_metric else DEFAULT_VOTES
        if {"n_neighbors", "weights"} <= self._defaulted:
            votes = [Vote(k, weights) for weights, values in defaults.items() for k in values if k <= max_k]
            if best_k and not learns_metric:
                votes = [v for v in votes if best_k / K_WINDOW <= v.n_neighbors <= max(best_k, 3) * K_WINDOW]
            return sorted(votes, key=lambda vote: vote.n_neighbors)
        weightings = list(defaults) if "weights" in self._defaulted else weightings
        return [Vote(k, weights) for k in _select_feasible_k_values(k_values, max_k) for weights in weightings]


def _resolve_candidates(name: str, requested: Mapping[str, Any], dataset: Dataset, params: KnnParams) -> Sequence[Any]:
    if name not in requested:
        return [getattr(params, name)]
    if requested[name] is None:
        return _get_default_candidates(name, dataset, params)
    if not len(requested[name]):
        raise InputError(f"{name} lists no values to try.")
    for value in requested[name]:
        replace(params, **{name: value})  # validates the value before any search
    return requested[name]


def _get_default_candidates(name: str, dataset: Dataset, params: KnnParams) -> Sequence[Any]:
    """Return the candidate values of parameter `name` for this dataset. The first wins a tie."""
    if name == "n_neighbors":
        return DEFAULT_K_VALUES
    if name == "weights":
        return list(DEFAULT_VOTES)
    if name == "class_weight":
        return "balanced", None
    metric, sparse = params.resolve_metric().name, not isinstance(dataset.matrix, np.ndarray)
    if name == "metric":
        if metric != "euclidean" or params.metric_params:
            return [params.metric]
        return ("cosine", "euclidean") if sparse else MIXED_METRICS
    if metric == "precomputed":
        return [None]
    if name == "feature_weights":
        return (None, "sqrt_gain", "gain") if len(dataset.schema) > 1 else [None]
    if sparse or metric in ("hamming", "haversine"):
        return [None]
    if dataset.schema.category_counts.all():
        return ["standard"]
    unscaled = params.scale is None and not dataset.schema.has_categories_or_dates
    return ("standard", "range", None) if unscaled else ("standard", "range")


def _select_feasible_k_values(k_values: Sequence[int], max_k: int) -> list[int]:
    for k in k_values:
        check_positive_integer(k, "n_neighbors")
    if not (feasible := [int(k) for k in k_values if k <= max_k]):
        raise InputError(
            f"`n_neighbors={min(k_values)}` cannot be tested: only {max_k} rows are left to vote on a row that is held "
            "out. Lower it, or train on more rows."
        )
    return feasible
