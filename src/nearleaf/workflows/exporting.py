"""`export`, and its table of formats."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from nearleaf.errors import InputError, format_list, warn
from nearleaf.validation import check_positive_integer

if TYPE_CHECKING:
    from nearleaf.models.tree import TreeModel


class ExportFormat(NamedTuple):
    module: str  # imported on first use
    function: str
    options: tuple[str, ...]


FORMATS = {
    "text": ExportFormat("nearleaf.explanation.outline", "render_tree_text", ("max_nodes", "show_rows")),
    "rules": ExportFormat("nearleaf.exports.rules", "export_rules", ("top", "predicting", "show_rows")),
    "sql": ExportFormat("nearleaf.exports.sql.query", "export_sql", ("table", "dialect", "schema", "column", "proba")),
    "python": ExportFormat("nearleaf.exports.python", "export_python", ()),
    "dot": ExportFormat("nearleaf.exports.dot", "export_dot", ("max_nodes", "show_rows")),
    "svg": ExportFormat("nearleaf.exports.tree_svg", "export_svg", ("max_nodes", "show_rows")),
    "html": ExportFormat("nearleaf.workflows.reporting", "export_html", ("title", "show_rows", "X", "y", "lang")),
}


def export(model: Any, to: str = "text", **options: Any) -> str:
    """Export a fitted tree in any format, or any fitted model as an HTML report.

    Parameters
    ----------
    model : estimator
        A fitted nearleaf classifier. A k-NN model supports only "html".
    to : {"text", "rules", "sql", "python", "dot", "svg", "html"}, default="text"
        An indented outline, if-then rules, a SELECT that adds a prediction column, a module with `predict` and
        `predict_proba`, a Graphviz or SVG diagram, or a self-contained report.
    **options
        text, dot, svg: `max_nodes` keeps only the nodes with the most training rows.
        rules: `top` keeps only the best rules, and `predicting` only those of one class.
        sql: `table="t"`, `schema`, `dialect="sqlite"` (or "duckdb", "postgresql"), `column="prediction"`, and
        `proba=True` to add the probability of each class.
        html: `title`; `lang="zh"`; `X` and `y`, a test set.
        All but sql and python: `show_rows=True` to show individual rows, and values that identify individuals.

    Returns
    -------
    text : str
        The exported document or source code.

    Examples
    --------
    >>> from nearleaf import ID3Classifier, export
    >>> print(export(ID3Classifier().fit([[1], [2]], ["a", "b"]), "rules", predicting="a").splitlines()[-1])
    IF x0 <= 1.5 THEN class = a  (1 row, rate 100%, lift 2.00)
    """
    from nearleaf.models.protocol import get_fitted_model, require_local

    model = get_fitted_model(model)
    require_local(model, "export")
    if (export_format := FORMATS.get(str(to).lower())) is None:
        raise InputError(f"Cannot export to {to!r}. The formats are {format_list(FORMATS)}.")
    if export_format is not FORMATS["html"] and model.model_type != "tree":
        raise InputError(
            f"A k-NN model cannot be exported to {to}, because it has no tree. "
            "Use `to='html'` for a report, or train a tree (CART, C4.5 or ID3)."
        )
    options = {name: value for name, value in options.items() if value is not None}
    if unknown_options := [name for name in options if name not in export_format.options]:
        supported = format_list(export_format.options) or "none"
        raise InputError(f"The {to} export has no option {format_list(unknown_options)}. It takes {supported}.")
    for name in options.keys() & {"top", "max_nodes"}:
        check_positive_integer(options[name], name)
    if model.model_type == "tree" and export_format is not FORMATS["html"]:
        model = protect_individuals(model, export_format, options.pop("show_rows", False))
    return getattr(import_module(export_format.module), export_format.function)(model, **options)


def protect_individuals(model: "TreeModel", export_format: ExportFormat, show_rows: bool) -> "TreeModel":
    """Return the tree to export. An executable format keeps the identifying values that its splits compare with."""
    from nearleaf.models.privacy import drop_private_categories, find_identifying_features, mask_categories

    if show_rows:
        return model
    indices = [j for j in find_identifying_features(model, require_name=True) if model.required_features[j]]
    is_masked = "show_rows" in export_format.options
    if indices:
        effect = "They are shown as numbers, unless you use `show_rows=True`" if is_masked else "The code holds them"
        names = format_list(model.schema.names[j] for j in indices)
        warn(f"The tree splits on {names}, whose values may identify individuals. {effect}.")
    return mask_categories(model, indices) if is_masked else drop_private_categories(model)
