"""Exact, fast k-nearest-neighbour and decision-tree classifiers that show their reasoning."""

# Imported eagerly, since they cannot be imported once the main thread has ended, and a later thread may load a name.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use: importing scikit-learn takes longer than most commands run.
_MODULE_BY_NAME = {
    "C45Classifier": "estimators.trees",
    "C45ClassifierCV": "estimators.trees",
    "DecisionTreeClassifier": "estimators.cart",
    "DecisionTreeClassifierCV": "estimators.cart",
    "Diagnostic": "diagnostics",
    "Evaluation": "model_selection.evaluation",
    "ID3Classifier": "estimators.trees",
    "InputError": "errors",
    "KNeighborsClassifier": "estimators.neighbors.classifier",
    "KNeighborsClassifierCV": "estimators.neighbors.classifier_cv",
    "KNeighborsRegressor": "estimators.neighbors.regressor",
    "KNeighborsTransformer": "estimators.neighbors.unsupervised",
    "NearestNeighbors": "estimators.neighbors.unsupervised",
    "NearleafWarning": "errors",
    "PredictionResult": "workflows.prediction",
    "RadiusNeighborsClassifier": "estimators.neighbors.radius_classifier",
    "RadiusNeighborsRegressor": "estimators.neighbors.radius_regressor",
    "RadiusNeighborsTransformer": "estimators.neighbors.unsupervised",
    "Table": "data.table",
    "TrainingResult": "workflows.training",
    "evaluate_model": "workflows.evaluation",
    "explain": "explanation.predictions.api",
    "export": "workflows.exporting",
    "load": "estimators.persistence",
    "predict_file": "workflows.prediction",
    "read_table": "io",
    "save": "estimators.persistence",
    "train_model": "workflows.training",
    "warmup": "workflows.precompile",
    "worked_steps": "explanation.steps.api",
}
__all__ = list(_MODULE_BY_NAME)

if TYPE_CHECKING:
    from nearleaf.data.table import Table as Table
    from nearleaf.diagnostics import Diagnostic as Diagnostic
    from nearleaf.errors import InputError as InputError
    from nearleaf.errors import NearleafWarning as NearleafWarning
    from nearleaf.estimators.cart import DecisionTreeClassifier as DecisionTreeClassifier
    from nearleaf.estimators.cart import DecisionTreeClassifierCV as DecisionTreeClassifierCV
    from nearleaf.estimators.neighbors.classifier import KNeighborsClassifier as KNeighborsClassifier
    from nearleaf.estimators.neighbors.classifier_cv import KNeighborsClassifierCV as KNeighborsClassifierCV
    from nearleaf.estimators.neighbors.radius_classifier import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from nearleaf.estimators.neighbors.radius_regressor import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from nearleaf.estimators.neighbors.regressor import KNeighborsRegressor as KNeighborsRegressor
    from nearleaf.estimators.neighbors.unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from nearleaf.estimators.neighbors.unsupervised import NearestNeighbors as NearestNeighbors
    from nearleaf.estimators.neighbors.unsupervised import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from nearleaf.estimators.persistence import load as load
    from nearleaf.estimators.persistence import save as save
    from nearleaf.estimators.trees import C45Classifier as C45Classifier
    from nearleaf.estimators.trees import C45ClassifierCV as C45ClassifierCV
    from nearleaf.estimators.trees import ID3Classifier as ID3Classifier
    from nearleaf.explanation.predictions.api import explain as explain
    from nearleaf.explanation.steps.api import worked_steps as worked_steps
    from nearleaf.io import read_table as read_table
    from nearleaf.model_selection.evaluation import Evaluation as Evaluation
    from nearleaf.workflows.evaluation import evaluate_model as evaluate_model
    from nearleaf.workflows.exporting import export as export
    from nearleaf.workflows.precompile import warmup as warmup
    from nearleaf.workflows.prediction import PredictionResult as PredictionResult
    from nearleaf.workflows.prediction import predict_file as predict_file
    from nearleaf.workflows.training import TrainingResult as TrainingResult
    from nearleaf.workflows.training import train_model as train_model


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'nearleaf' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"nearleaf.{_MODULE_BY_NAME[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
