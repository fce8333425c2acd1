"""Validate the keyword options that several workflows share."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeAlias

from nearleaf.errors import InputError, format_list
from nearleaf.io import ReadOptions
from nearleaf.modelfile import read_model
from nearleaf.models.protocol import LocalModel, get_fitted_model, require_local

if TYPE_CHECKING:
    from nearleaf.estimators.base import Classifier

FilePath: TypeAlias = str | os.PathLike[str]
ModelSource: TypeAlias = "Classifier | LocalModel | FilePath"

KNN_OPTIONS = ("n_neighbors", "weights", "metric", "p", "scale", "feature_weights", "ties", "algorithm")
TREE_OPTIONS = ("max_depth", "min_samples_leaf", "confidence")
READ_OPTIONS = tuple(field.name for field in fields(ReadOptions))


def make_read_options(options: Mapping[str, Any], other_names: tuple[str, ...] = ()) -> ReadOptions:
    """Return the read options among `options`, whose remaining keys must be in `other_names`."""
    if unknown := [name for name in options if name not in READ_OPTIONS + other_names]:
        valid_names = format_list(other_names + READ_OPTIONS, max_count=len(other_names + READ_OPTIONS))
        raise InputError(f"Unknown option {format_list(unknown)}. Besides the named parameters, use {valid_names}.")
    return ReadOptions(**{name: value for name, value in options.items() if name in READ_OPTIONS})


def split_model_options(model: str, options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the k-NN parameters and the tree parameters in `options`. Reject any that `model` would ignore."""
    knn, tree = ({name: options[name] for name in names if name in options} for names in (KNN_OPTIONS, TREE_OPTIONS))
    if model == "knn" and tree:
        raise InputError(f"`{next(iter(tree))}=` is a setting of trees, not of `model='knn'`.")
    if model in ("id3", "c45", "cart") and knn:
        raise InputError(f"`{next(iter(knn))}=` is a setting of k-NN, not of `model={model!r}`.")
    if model == "id3" and "confidence" in tree:
        raise InputError("ID3 does not prune, so it takes no `confidence=`. Use `model='c45'`.")
    if model == "cart" and "confidence" in tree:
        raise InputError("CART takes no `confidence=`, which sets C4.5's pruning. Use `model='c45'`.")
    return {"metric": "minkowski"} | knn if "p" in knn else knn, tree


def reject_read_options(read_options: ReadOptions, allowed: tuple[str, ...] = ()) -> None:
    """Reject the options that would have no effect on data that is already in memory."""
    for name in READ_OPTIONS:
        if name not in allowed and getattr(read_options, name) not in (None, ()):
            raise InputError(f"`{name}=` applies only to a file, and the data is in memory.")


def resolve_model(source: ModelSource, action: str) -> LocalModel:
    """Return the local, single-output model of an estimator or a model file. `action` is a verb for error messages."""
    model = read_model(source) if isinstance(source, str | os.PathLike) else get_fitted_model(source)
    require_local(model, action)
    check_single_output(model.classes)
    return model


def check_single_output(classes: object) -> None:
    if isinstance(classes, list):
        raise InputError("The model predicts several labels a row. Use the estimator's `predict` or `score` in Python.")
