"""Estimators for Dask collections. This package partitions work and merges results; the algorithms are elsewhere."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from nearleaf.errors import MissingExtraError

if not all(map(find_spec, ("dask", "distributed", "pandas"))):
    raise MissingExtraError('Running on a cluster needs Dask. Install nearleaf with its extra: pip install ".[dask]".')

__all__ = [
    "C45Classifier",
    "DecisionTreeClassifier",
    "ID3Classifier",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "NearestNeighbors",
]

if TYPE_CHECKING:
    from nearleaf.dask.estimators import (
        C45Classifier,
        DecisionTreeClassifier,
        ID3Classifier,
        KNeighborsClassifier,
        KNeighborsRegressor,
        NearestNeighbors,
    )


def __getattr__(name: str) -> Any:
    """Import the estimators on first access, so that workers do not import scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module 'nearleaf.dask' has no attribute {name!r}")
    return getattr(import_module("nearleaf.dask.estimators"), name)
