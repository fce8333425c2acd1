"""Save and load estimators, in the model file format that the command line also uses."""

import os
from inspect import signature
from typing import Any, TypeVar, cast, get_args

from numpy.typing import ArrayLike

from nearleaf.errors import InputError, warn
from nearleaf.estimators.base import Estimator
from nearleaf.estimators.cart import DecisionTreeClassifier
from nearleaf.estimators.neighbors.base import NeighborsBase
from nearleaf.estimators.neighbors.classifier import KNeighborsClassifier
from nearleaf.estimators.neighbors.radius_classifier import RadiusNeighborsClassifier
from nearleaf.estimators.neighbors.radius_regressor import RadiusNeighborsRegressor
from nearleaf.estimators.neighbors.regressor import KNeighborsRegressor
from nearleaf.estimators.neighbors.unsupervised import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from nearleaf.estimators.trees import C45Classifier, ID3Classifier
from nearleaf.io.atomic import check_output_path
from nearleaf.modelfile import make_privacy_warning, read_saved_model, write_model
from nearleaf.modelfile.streams import PathOrFile, get_file_name
from nearleaf.models.protocol import LocalModel, ModelType, get_fitted_model
from nearleaf.models.regression import RegressionModel
from nearleaf.models.search import SearchModel

EstimatorT = TypeVar("EstimatorT", bound=Estimator)
LoadedEstimator = KNeighborsClassifier | ID3Classifier | C45Classifier | DecisionTreeClassifier

_TREE_CLASSES: dict[str, type[LoadedEstimator]] = {
    "id3": ID3Classifier,
    "c45": C45Classifier,
    "cart": DecisionTreeClassifier,
}
# The classes whose model does not identify them, by their stored name.
_NEIGHBORS_CLASSES: dict[str, type[NeighborsBase]] = {
    "KNeighborsRegressor": KNeighborsRegressor,
    "KNeighborsTransformer": KNeighborsTransformer,
    "NearestNeighbors": NearestNeighbors,
    "RadiusNeighborsClassifier": RadiusNeighborsClassifier,
    "RadiusNeighborsRegressor": RadiusNeighborsRegressor,
    "RadiusNeighborsTransformer": RadiusNeighborsTransformer,
}
_ESTIMATOR_PARAMS = "categorical_features", "n_jobs", "radius", "mode", "outlier_label"  # not in `model.params`


def save(model: Estimator, path: PathOrFile) -> None:
    """Write a fitted estimator to a model file, which holds only data.

    A write to a path is atomic: if it fails, an existing file is unchanged.

    Parameters
    ----------
    model : estimator
        A fitted nearleaf estimator.
    path : str, path-like or binary file object
        The output file. A file object is written from its current offset, and stays open.

    Warns
    -----
    NearleafWarning
        If the file contains the training rows, as that of a k-NN model does.
    """
    parameters = {name: getattr(model, name) for name in _ESTIMATOR_PARAMS if hasattr(model, name)}
    class_name = next((name for name, class_ in _NEIGHBORS_CLASSES.items() if isinstance(model, class_)), None)
    if class_name and model.__sklearn_is_fitted__():
        fitted_model, parameters["class_name"] = model.model_, class_name
    else:
        fitted_model = get_fitted_model(model)
    if isinstance(path, str | os.PathLike):
        check_output_path(path)
    write_model(fitted_model, path, parameters)
    if warning := make_privacy_warning(fitted_model):
        warn(warning)


def load(path: PathOrFile, mmap: bool = False) -> Any:
    """Read a model file as a fitted estimator. Loading executes no code from the file.

    Parameters
    ----------
    path : str, path-like or binary file object
        A file written by `save` or `nearleaf train -o`. A file object is read to its end, and stays open.
    mmap : bool, default=False
        Whether to map the training rows from the file, so that all processes share one copy. The file may then be
        replaced, as `save` does, but must not be overwritten in place.

    Returns
    -------
    estimator : estimator
        Of the class that was saved. A cross-validated one has the selected parameters, and no suffix CV.
    """
    model, parameters = read_saved_model(path, mmap)
    if model.model_type in get_args(ModelType):
        return make_estimator(model, parameters.get("categorical_features"), parameters.get("n_jobs"))
    estimator_class = _NEIGHBORS_CLASSES.get(str(parameters.get("class_name")))
    if estimator_class is None or not _has_targets_for(estimator_class, cast("SearchModel", model)):
        raise InputError(f"The model file {get_file_name(path)} is corrupt. It has an invalid estimator class.")
    return _wrap_model(estimator_class, model, parameters)


def _has_targets_for(estimator_class: type[NeighborsBase], model: SearchModel) -> bool:
    task, dataset = estimator_class._TASK, model.dataset
    actual = bool(dataset.targets), dataset.numeric_target is not None, isinstance(model, RegressionModel)
    return actual == (task == "classification", task == "regression", estimator_class is KNeighborsRegressor)


def make_estimator(
    model: LocalModel, categorical_features: ArrayLike | None = None, n_jobs: int | None = None
) -> LoadedEstimator:
    """Return a fitted estimator that wraps `model` and has its parameters."""
    estimator_class = _TREE_CLASSES[model.params.algorithm] if model.model_type == "tree" else KNeighborsClassifier
    return _wrap_model(estimator_class, model, {"categorical_features": categorical_features, "n_jobs": n_jobs})


def _wrap_model(estimator_class: type[EstimatorT], model: LocalModel, parameters: dict[str, Any]) -> EstimatorT:
    values = vars(model.params) | parameters
    estimator = estimator_class(
        **{name: values[name] for name in values.keys() & signature(estimator_class).parameters}
    )
    estimator.model_ = model
    return estimator
