"""`explain`: the public entry point for explanations of predictions."""

from pkgutil import resolve_name
from typing import Any

from nearleaf.data.encoding import encode_table
from nearleaf.data.frames import to_table
from nearleaf.data.table import make_casefold_key
from nearleaf.document import Block, Displayable, Document, Heading
from nearleaf.errors import InputError
from nearleaf.explanation.predictions.base import Explanation
from nearleaf.explanation.translator import Translator
from nearleaf.explanation.values import Query
from nearleaf.models.protocol import get_fitted_model, require_local
from nearleaf.runtime import threads

MAX_EXPLANATIONS_SHOWN = 20

# model_type -> the function that explains a list of queries. Imported on demand, to keep start-up short.
_EXPLAINERS = {
    "knn": "nearleaf.explanation.predictions.knn:explain_knn",
    "knn_regressor": "nearleaf.explanation.predictions.regression:explain_regression",
    "tree": "nearleaf.explanation.predictions.tree:explain_tree",
}


class Explanations(Displayable, list[Explanation]):
    """The list that `explain` returns, with one explanation per row.

    It prints as text and displays as HTML in a notebook, truncated to the first 20 items. A slice has the same type.

    Examples
    --------
    >>> from nearleaf import KNeighborsClassifier, explain
    >>> model = KNeighborsClassifier(1).fit([[0], [10]], ["a", "b"])
    >>> [data["prediction"] for data in explain(model, [[1], [9]]).to_data()]
    ['a', 'b']
    """

    def __getitem__(self, index: Any) -> Any:
        selected = super().__getitem__(index)
        return Explanations(selected) if isinstance(index, slice) else selected

    def to_document(self) -> Document:
        if len(self) == 1:
            return self[0].to_document()
        tr = self[0].translator if self else Translator()
        blocks: list[Block] = []
        for explanation in self[:MAX_EXPLANATIONS_SHOWN]:
            blocks += [Heading(explanation.format_title()), *explanation.to_document().blocks]
        notice = tr.describe_truncation("explanations_truncated", MAX_EXPLANATIONS_SHOWN, len(self))
        return Document(blocks + tr.build_footnote(notice), lang=tr.lang)

    def to_data(self) -> list[dict[str, Any]]:
        """Return all explanations as JSON-serializable data, at full precision.

        Returns
        -------
        list of dict
            The result of `Explanation.to_data` for each row.
        """
        return [explanation.to_data() for explanation in self]


def explain(model: Any, rows: Any, *, lang: str = "en", digits: int = 3) -> Explanations:
    """Explain the class or value that a fitted model predicts for each row.

    For a tree, an explanation has the decision path with its class counts, and the weighted mixture of leaves where a
    value is missing. For k-NN, it has the neighbors, their votes, and each column's contribution to the distance.

    Parameters
    ----------
    model : estimator
        A fitted tree, k-NN classifier or `KNeighborsRegressor`, or a fitted Pipeline or hyperparameter search that ends
        in one. For a Pipeline, the values shown are the transformed ones.
    rows : array-like or table of shape (n_samples, n_features)
        Any input of `predict`, or one row as a dict, a Series or a flat list.
    lang : {"en", "zh"}, default="en"
        The language of the rendered text.
    digits : int, default=3
        The decimal places of the rendered text, from 1 to 10. Computation and `to_data` use full precision.

    Returns
    -------
    Explanations
        A list with one explanation per row. Each has `prediction`, `probabilities`, `to_data()` and `render(to)`.

    Examples
    --------
    >>> from nearleaf import KNeighborsClassifier, explain
    >>> model = KNeighborsClassifier(1).fit([[0], [10]], ["a", "b"])
    >>> explain(model, [9])[0].to_data()["neighbors"][0]["distance"]
    1.0
    """
    if hasattr(model, "best_estimator_"):
        return explain(model.best_estimator_, rows, lang=lang, digits=digits)
    if hasattr(model, "named_steps"):
        transformed = model[:-1].transform(_wrap_single_row(rows)) if len(model) > 1 else rows
        return explain(model[-1], transformed, lang=lang, digits=digits)
    thread_count = threads.resolve_thread_count(getattr(model, "n_jobs", None))
    fitted_model = getattr(model, "model_", None)
    if getattr(fitted_model, "model_type", None) != "knn_regressor":
        fitted_model = get_fitted_model(model)
    return explain_rows(fitted_model, rows, Translator(lang, digits), thread_count)


def explain_rows(
    model: Any, rows: Any, tr: Translator, thread_count: int = 1, first_row_number: int | None = None
) -> Explanations:
    """Explain `rows`. `first_row_number` is the 1-based number of the first one in its source file."""
    schema = model.schema
    if isinstance(getattr(model, "classes", None), list):
        raise InputError(f"This model has {len(model.classes)} outputs. To explain one, fit on that column of y alone.")
    require_local(model, "explain")
    requested = schema.casefold_names | set(map(make_casefold_key, schema.dropped_columns))
    table = to_table(_wrap_single_row(rows), requested if schema.input_names else None, thread_count)
    # Explanations are computed lazily, so copy the matrix in case the caller mutates rows.
    matrix = encode_table(schema, table, required_mask=model.required_features, thread_count=thread_count).copy()
    numbers = [first_row_number] if len(table) == 1 else [(first_row_number or 1) + i for i in range(len(table))]
    queries = [Query(schema, table, matrix, index, number) for index, number in enumerate(numbers)]
    return Explanations(resolve_name(_EXPLAINERS[model.model_type])(model, queries, tr, thread_count))


def _wrap_single_row(rows: Any) -> Any:
    """Wrap a single 1-D row as a table of one row. Return other input unchanged."""
    if len(getattr(rows, "shape", ())) == 1 and not getattr(rows.dtype, "names", None):
        if hasattr(rows, "to_dict") and all(isinstance(name, str) for name in rows.index):
            return rows.to_dict()
        return [rows.to_list()] if hasattr(rows, "to_list") else rows.reshape(1, -1)
    if isinstance(rows, list | tuple) and rows and (isinstance(rows[0], str) or not hasattr(rows[0], "__len__")):
        return [rows]
    return rows
