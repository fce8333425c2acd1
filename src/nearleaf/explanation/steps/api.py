"""`worked_steps`: the public entry point for the step-by-step arithmetic of ID3, C4.5, CART and k-NN."""

import re
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from nearleaf.data.dataset import Dataset, make_dataset
from nearleaf.data.table import Column, Table
from nearleaf.document import Displayable, Document
from nearleaf.errors import InputError, format_list, warn
from nearleaf.explanation.predictions.api import explain_rows
from nearleaf.explanation.predictions.base import Explanation
from nearleaf.explanation.translator import Translator
from nearleaf.models.labeled_rows import split_labeled_rows
from nearleaf.models.protocol import Model, Params, get_fitted_model
from nearleaf.runtime import threads
from nearleaf.trees.params import CartParams, TreeParams, make_tree_params
from nearleaf.validation import check_positive_integer

if TYPE_CHECKING:
    from nearleaf.models.tree import TreeModel

METHODS = ("id3", "c45", "cart", "knn")
DEFAULT_K = 5

# Returns the features of a validation set, and labels whose categories start with the model's classes.
ValidationReader: TypeAlias = Callable[["TreeModel"], tuple[Table, Column]]


@dataclass(frozen=True, repr=False)
class Steps(Displayable):
    """The result of `worked_steps`. It prints as text and displays as HTML in a notebook.

    Examples
    --------
    >>> from nearleaf import worked_steps
    >>> steps = worked_steps([["sun"], ["sun"], ["rain"], ["rain"]], ["yes", "yes", "no", "no"])
    >>> steps.render("markdown").splitlines()[0]
    '# ID3, step by step'
    """

    _document: Document
    _serialize: Callable[[], dict[str, Any]]

    def to_document(self) -> Document:
        return self._document

    def to_data(self) -> dict[str, Any]:
        """Return the steps as JSON-serializable data, at full precision.

        Returns
        -------
        dict
            For a tree: `model`, `target`, `depth`, `grown_depth`, `steps`, `collapses`, `prunings`, `leaves` and
            `query`, and `validation` if it was given. For k-NN: the keys of an explanation, `divisors`,
            `feature_weights` and `ranking`.
        """
        return self._serialize()


def worked_steps(
    X: Any,
    y: Any,
    model: Any = None,
    query: Any = None,
    *,
    sample_weight: Any = None,
    validation: tuple[Any, Any] | None = None,
    depth: int | None = None,
    lang: str = "en",
    digits: int = 3,
) -> Steps:
    """Return the step-by-step arithmetic of fitting a tree, or of classifying a query by k-NN.

    Parameters
    ----------
    X : array-like or table of shape (n_samples, n_features)
        The training rows, as for `fit`.
    y : array-like of shape (n_samples,)
        The class labels.
    model : {"id3", "c45", "cart", "knn"} or estimator, default=None
        None means "id3". "knn" uses 5 neighbors, no scaling and ties="include". A nearleaf classifier supplies its
        parameters and is not modified.
    query : dict, flat list or table of one row, default=None
        The row to classify. Required for k-NN. A tree classifies it after the last step.
    sample_weight : array-like of shape (n_samples,), default=None
        The row weights, as for `fit`.
    validation : (X, y), default=None
        For a tree: a validation set, on which pre-pruning and post-pruning are worked through.
    depth : int, default=None
        The number of tree levels to show steps for. None means all levels for up to 40 rows, else the top levels.
    lang : {"en", "zh"}, default="en"
        The language of the rendered text.
    digits : int, default=3
        The decimal places of the rendered text, from 1 to 10. Computation and `to_data` use full precision.

    Returns
    -------
    Steps
        Has `render(to)` and `to_data()`, prints as text and displays in a notebook.

    Examples
    --------
    >>> from nearleaf import worked_steps
    >>> steps = worked_steps([["sun"], ["sun"], ["rain"], ["rain"]], ["yes", "yes", "no", "no"])
    >>> steps.to_data()["steps"][0]["columns"][0]["gain"]
    1.0
    """
    tr, thread_count = Translator(lang, digits), threads.resolve_thread_count(getattr(model, "n_jobs", None))
    check_positive_integer(depth, "depth", allow_none=True)
    if validation is not None and not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise InputError(f"validation must be a pair (X, y), not a {type(validation).__name__}.")

    def read_validation(tree_model: "TreeModel") -> tuple[Table, Column]:
        return split_labeled_rows(tree_model, validation[0], validation[1], None, thread_count)  # type: ignore[index]

    reader = None if validation is None else read_validation
    if hasattr(model, "_make_params") and not isinstance(model, type):
        fitted = get_fitted_model(copy(model).fit(X, y, sample_weight))  # a CV estimator selects its parameters in fit
        if fitted.model_type == "knn":
            return _build_knn_steps(fitted, query, tr, thread_count, reader)
        categorical = model.categorical_features
        dataset = make_dataset(X, y, sample_weight, categorical_features=categorical, thread_count=thread_count)
        return build_steps(dataset, fitted.params, query, tr, depth, thread_count, reader)
    method = "id3" if model is None else re.sub("[-.]", "", str(model).lower())  # accepts "C4.5" and "k-NN"
    if method not in METHODS:
        raise InputError(f"model must be {format_list(METHODS)} or a nearleaf classifier, not {model!r}.")
    dataset = make_dataset(X, y, sample_weight, thread_count=thread_count)
    for note in dataset.schema.get_diagnostics():
        warn(note)
    return build_steps(dataset, make_textbook_params(method, dataset, {}), query, tr, depth, thread_count, reader)


def make_textbook_params(method: str, dataset: Dataset, overrides: Mapping[str, Any]) -> Params:
    """Return untuned parameters for `method`, with no feature scaling unless `overrides` sets it."""
    if method != "knn":
        return make_tree_params(method, **overrides)
    from nearleaf.models.params import KnnParams

    defaults: dict[str, Any] = {"n_neighbors": min(DEFAULT_K, len(dataset)), "scale": None, "ties": "include"}
    return KnnParams(**defaults | dict(overrides))


def build_steps(
    dataset: Dataset,
    params: Params,
    query: Any,
    tr: Translator,
    depth: int | None = None,
    thread_count: int = 1,
    read_validation: ValidationReader | None = None,
) -> Steps:
    if not isinstance(params, TreeParams):
        from nearleaf.models.knn import fit_knn

        return _build_knn_steps(fit_knn(dataset, params, thread_count), query, tr, thread_count, read_validation)
    from nearleaf.explanation.steps.context import build_trace_context
    from nearleaf.explanation.steps.tree import TreeSteps
    from nearleaf.explanation.steps.validation import ValidationSteps, encode_validation_set

    if isinstance(params, CartParams) and (params.distill or params.max_features):
        warn("These steps grow the tree without distill and max_features, which cannot be worked by hand.")
        params = replace(params, distill=False, max_features=None)
    context = build_trace_context(dataset, params, depth, tr)
    validation, unpruned = None, replace(context.model, tree=context.trace.unpruned_tree)
    if read_validation:
        validation = ValidationSteps(context, encode_validation_set(unpruned, *read_validation(unpruned)))
    explanation = None if query is None else _explain_query(context.model, query, tr, thread_count)
    steps = TreeSteps(context, explanation, validation)
    return Steps(steps.to_document(), steps.to_data)


def _build_knn_steps(
    model: Model, query: Any, tr: Translator, thread_count: int, read_validation: ValidationReader | None
) -> Steps:
    from nearleaf.explanation.steps.knn import KnnSteps

    if read_validation:
        raise InputError("`validation=` prunes a tree, and does not apply to `model='knn'`.")
    if query is None:
        raise InputError("k-NN has no steps until it is given a row to classify. Pass one as `query`.")
    steps = KnnSteps(_explain_query(model, query, tr, thread_count))  # type: ignore[arg-type]
    return Steps(steps.to_document(), steps.to_data)


def _explain_query(model: Model, query: Any, tr: Translator, thread_count: int) -> Explanation:
    explanations = explain_rows(model, query, tr, thread_count)
    if len(explanations) > 1:
        raise InputError(f"query must be one row, not {len(explanations):,}.")
    return explanations[0]
