"""The metric names, and the joint meaning of scikit-learn's `metric`, `p` and `metric_params`."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

from nearleaf.errors import InputError, format_list
from nearleaf.neighbors.metrics.column_metric import NATIVE_METRICS

MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
OTHER_METRICS = (
    *("braycurtis", "canberra", "correlation", "haversine", "mahalanobis", "nan_euclidean", "precomputed"),
    *("seuclidean", "sqeuclidean", *BOOLEAN_METRICS),
)
ALLOWED_PARAMS: dict[Any, set[str]] = {name: {"w"} for name in NATIVE_METRICS} | {
    "correlation": {"w", "centered"},
    "haversine": set(),
    "mahalanobis": {"V", "VI"},
    "seuclidean": {"V"},
    "sqeuclidean": {"w"},
}
ALIASES = {
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    "infinity": "chebyshev",
    "sokalmichener": "rogerstanimoto",  # the same formula
}


class MetricSpec(NamedTuple):
    name: str | Callable[..., float]
    p: float
    params: dict[str, Any]  # without p


def resolve_metric(metric: Any, p: Any, metric_params: Any) -> MetricSpec:
    """Return the canonical name (or the callable), power and parameters, or raise InputError."""
    if not isinstance(metric_params, Mapping | None):
        raise InputError(f"metric_params must be a dict or None, not {metric_params!r}.")
    params = dict(metric_params or {})
    if callable(metric):
        return MetricSpec(metric, 2.0, params)
    if not isinstance(metric, str):
        raise InputError(f"metric must be a string or a callable, not {metric!r}.")
    if metric == "pyfunc":
        if not callable(function := params.pop("func", None)):
            raise InputError('metric="pyfunc" needs metric_params={"func": function}.')
        return MetricSpec(function, 2.0, params)
    if metric in ("minkowski", "p"):
        p = params.pop("p", p if metric == "minkowski" else 2)  # scikit-learn passes p to "minkowski" only
        if not isinstance(p, Real) or not float(p) > 0:
            raise InputError(f"p must be a number above 0, not {p!r}.")
        if params.get("w") is None:
            params.pop("w", None)
        return _check_params(MetricSpec(MINKOWSKI_NAMES.get(float(p), "minkowski"), float(p), params), metric)
    name = ALIASES.get(metric, metric)
    if name not in (known := (*NATIVE_METRICS, *OTHER_METRICS)):
        raise InputError(f"metric must be a function or one of {format_list(known, len(known))}, not {metric!r}.")
    powers = {name: float(power) for power, name in MINKOWSKI_NAMES.items()}
    return _check_params(MetricSpec(name, powers.get(name, 2.0), params), metric)


def _check_params(spec: MetricSpec, metric: str) -> MetricSpec:
    """Reject unknown parameters of the metrics in ALLOWED_PARAMS. SciPy and scikit-learn validate the others."""
    if spec.name in ALLOWED_PARAMS:
        spec.params.pop("p", None)  # scikit-learn ignores it too
        if unknown := sorted(set(spec.params) - ALLOWED_PARAMS[spec.name]):
            raise InputError(f"metric={metric!r} takes no metric_params {format_list(unknown)}.")
    return spec
