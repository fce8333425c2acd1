"""The interface that all fitted models implement. Saving, explaining and reporting dispatch on `model_type`."""

from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, cast, get_args

from nearleaf.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from nearleaf.data.schema import Schema
    from nearleaf.data.table import Matrix
    from nearleaf.models.knn import KnnModel
    from nearleaf.models.params import KnnParams
    from nearleaf.models.tree import TreeModel, TreeParams

ModelType: TypeAlias = Literal["knn", "tree"]
LocalModel: TypeAlias = "KnnModel | TreeModel"  # a tagged union: type checkers narrow it by `model_type`
Params: TypeAlias = "KnnParams | TreeParams"


class Model(Protocol):
    """A fitted model. It predicts from a matrix encoded by its schema, without scikit-learn."""

    @property
    def model_type(self) -> ModelType: ...

    @property
    def is_local(self) -> bool:
        """False if the training rows are on Dask workers. Queries and predictions are then lazy blocks."""

    @property
    def schema(self) -> "Schema": ...

    def predict_codes(self, queries: "Matrix", /, thread_count: int) -> "np.ndarray": ...

    def predict_proba(self, queries: "Matrix", /, thread_count: int) -> "np.ndarray": ...


def require_local(model: Model, action: str) -> None:
    """Raise InputError if the model's training rows are on a cluster. `action` is the verb for the message."""
    if not model.is_local:
        raise InputError(f"This model's rows are on a cluster. To {action} it, `save` it and `load` it on one machine.")


def get_fitted_model(estimator: Any) -> LocalModel:
    """Return `estimator.model_`, or `estimator` itself if it is a model. Call `require_local` to exclude Dask's."""
    model = getattr(estimator, "model_", estimator)
    if getattr(model, "model_type", None) in get_args(ModelType):
        return cast("LocalModel", model)
    name, hint = type(estimator).__name__, ""
    if hasattr(estimator, "_make_params") and model is estimator:
        raise InputError(f"This {name} is not fitted yet. Call fit first.")
    if hasattr(estimator, "best_estimator_"):
        hint = " Pass its best_estimator_."
    elif isinstance(estimator, str | PathLike):
        hint = " Read a model file with nearleaf.load."
    elif model is not estimator and hasattr(model, "model_type"):
        raise InputError(f"This needs a k-NN classifier or a tree, not a {name}.")
    elif name == "Pipeline":
        hint = " Its last step, pipeline[-1], takes only rows that the others have transformed."
    raise InputError(f"Expected a fitted nearleaf classifier, not a {name}.{hint}")
