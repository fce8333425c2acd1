"""Contents of the report and of the notebook display."""

import re
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from nearleaf import C45Classifier, InputError, KNeighborsClassifier, export
from nearleaf.diagnostics import Diagnostic
from nearleaf.report.analysis import ModelAnalysis
from nearleaf.report.options import ReportOptions
from nearleaf.report.page import build_page
from nearleaf.report.projection import project_rows
from tests.document.parsers import ParsedHtml
from tests.exports import cases
from tests.exports.cases import fit_knn_model, fit_tree_model
from tests.report.evaluations import make_evaluation


def render_tree_page(model, diagnostic, evaluation=None, title=None, show_rows=False):
    analysis, options = ModelAnalysis(np.ones(len(model.schema))), ReportOptions(show_rows=show_rows, title=title)
    return build_page(model, analysis, evaluation, [diagnostic], options).render("html")


def test_report_without_evaluation_shows_notice(tennis):
    text = ParsedHtml(render_tree_page(tennis, Diagnostic("encoding", "Read as GBK."), title="Tennis <b>")).text
    assert all(expected_text in text for expected_text in ("No test results.", "Tennis <b>", "Read as GBK."))


def test_test_set_diagnostics_appear_in_summary(tennis):
    evaluation = replace(make_evaluation([[5, 0], [0, 9]]), method="new rows")
    text = ParsedHtml(render_tree_page(tennis, Diagnostic("overlap", "These are its training rows."), evaluation)).text
    assert text.index("These are its training rows.") < text.index("confusion matrix")


@pytest.mark.parametrize("show_rows", [False, True])
def test_diagnostics_are_filtered_by_contains_data_and_not_by_text(tennis, show_rows):
    private, public = Diagnostic("a", "Read 80,078.", contains_data=True), Diagnostic("b", "Units such as kg.")
    assert (private.message in render_tree_page(tennis, private, show_rows=show_rows)) == show_rows
    assert public.message in render_tree_page(tennis, public, show_rows=show_rows)


def test_test_set_may_contain_unknown_classes():
    model = fit_tree_model({"x": [1, 2]}, ["a", "c"])
    assert "right answer for 50.0%" in export(model, "html", X={"x": [2, 2]}, y=["b", "c"])
    with pytest.raises(InputError, match="2 rows and 1 label"):
        export(model, "html", X={"x": [2, 2]}, y=["b"])
    with pytest.raises(InputError, match="both X and y"):
        export(model, "html", X={"x": [2, 2]})


def test_training_rows_are_plotted_only_with_show_rows(iris):
    X, y = iris
    model = fit_knn_model(X.append_column("name", [[f"Flower {row}" for row in range(150)]]), y)
    hidden, shown = (export(model, "html", show_rows=show_rows) for show_rows in (False, True))
    assert shown.count("<circle") - hidden.count("<circle") == 150
    assert hidden.count("<circle") < 20
    assert "Flower" not in hidden + shown


def test_diagnostics_with_data_appear_only_with_show_rows(cli, tmp_path):
    rows = [f'"${80_078 + 997 * n:,}",{1 + n:02}/11/2024,{n % 2}' for n in range(20)]
    (tmp_path / "pay.csv").write_text("\n".join(["salary,born,class", *rows]))
    for flags in [], ["--show-rows"]:
        stderr = cli("train", "pay.csv", "--model", "id3", "--report", "page.html", *flags).err
        page = (tmp_path / "page.html").read_text("utf-8")
        for value in "80,078", "01/11/2024":
            assert value in stderr
            assert (value in page) == bool(flags)


def test_importance_is_adjusted_for_high_cardinality():
    rng = np.random.default_rng(0)
    X = {"town": rng.integers(150, size=450).astype(str), "age": rng.normal(size=450)}
    model = fit_knn_model(X, X["age"] + 2 * rng.normal(size=450) > 0)
    assert float(re.search(r"age([\d.]+)%", ParsedHtml(export(model, "html")).text)[1]) > 75


def test_projection_axes_follow_discriminative_columns():
    X = np.random.default_rng(0).normal(size=(400, 6)) * [1.5, 1.5, 1, 1.5, 0.8, 1.5]
    assert project_rows(fit_knn_model(X, 2 * (X[:, 2] > 0) + (X[:, 4] > 0))).axis_columns == ("x2", "x4")


NOISE = np.random.default_rng(0).normal(size=(40, 3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("X", "settings"),
    [
        (NOISE[:1], {"n_neighbors": 1}),
        (NOISE[:, :1], {}),
        (NOISE[:, :2] * [1, 0], {}),
        (NOISE[:, :2] + 1.7e9, {}),
        (NOISE * 1e200, {}),
        (NOISE[:, :2] * 1e-200, {}),
        (NOISE * 0, {}),
        (np.where(NOISE > 1, np.nan, NOISE * [1, 1, np.nan]), {}),
        (NOISE > 0, {"metric": "hamming"}),
        (NOISE, {"metric": "cosine", "n_neighbors": 40}),
        (NOISE, {"metric": "canberra", "weights": "distance", "feature_weights": [1, 0, 2]}),
        (np.abs(NOISE[:, :1] - NOISE[:, 0]), {"metric": "precomputed"}),
        (scipy.sparse.csr_array(NOISE.clip(0)), {}),
    ],
)
@pytest.mark.parametrize("class_count", [1, 2, 25])
def test_any_knn_model_has_a_report(X, settings, class_count):
    page = export(fit_knn_model(X, np.arange(X.shape[0]) % class_count, **settings), "html", show_rows=class_count == 2)
    assert "How it decides" in page
    assert not re.search(r"\b(nan|inf)\b", page)


def test_a_knn_model_with_no_k_has_no_report():
    with pytest.raises(InputError, match="n_neighbors must be an integer"):
        export(fit_knn_model(NOISE, NOISE[:, 0] > 0, n_neighbors=None), "html")


def test_single_leaf_tree_has_a_report():
    assert "asks no questions" in export(fit_tree_model({"x": [1, 1, 1]}, list("abb")), "html")


def test_notebook_displays_fitted_model(iris):
    def render_html(estimator):
        return estimator._repr_mimebundle_()["text/html"]

    assert "petal_width" in ParsedHtml(render_html(C45Classifier().fit(*iris))).text
    assert "with k = 5, learned from 150 rows" in render_html(KNeighborsClassifier().fit(*iris))
    assert "k = 5" in render_html(KNeighborsClassifier().fit(NOISE, NOISE > 0))
    assert "C45Classifier" in render_html(C45Classifier())


def test_notebook_display_truncates_large_tree():
    estimator = C45Classifier()
    estimator.model_ = cases.fit_deep_tree()
    assert "leaves not shown" in estimator._repr_html_()
