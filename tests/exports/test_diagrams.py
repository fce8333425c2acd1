"""Labels in the SVG export and in the DOT export as rendered by Graphviz, and density contours."""

import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from nearleaf import export
from nearleaf.models.decision import DecisionRule
from nearleaf.report.contours import find_dense_regions, trace_contours
from tests.exports import cases
from tests.exports.cases import fit_tree_model


def extract_svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def render_with_graphviz(dot):
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    command = ["dot", "-Tsvg", "-Gnslimit=0"]  # skip the slow optimization of node positions
    result = subprocess.run(command, input=dot, capture_output=True, encoding="utf-8", check=True, timeout=100)
    return result.stdout


@pytest.fixture(params=["svg", "dot"])
def render_texts(request):
    """Return a function that exports a diagram of a model and returns its texts."""
    convert = render_with_graphviz if request.param == "dot" else str
    return lambda model, **options: extract_svg_texts(convert(export(model, request.param, **options)))


def test_diagram_labels_every_split_branch_and_count(render_texts, tennis):
    texts = render_texts(tennis)
    assert {"Outlook", "Overcast", "Rain", "Sunny", "Wind", "Strong", "Weak", "Humidity", "High", "Normal"} < set(texts)
    assert sorted(int(text.split()[0]) for text in texts if text.endswith("rows")) == [2, 2, 3, 3, 4, 5, 5, 14]


def test_truncated_diagram_reports_hidden_leaves(render_texts, tennis):
    assert render_texts(tennis, max_nodes=4).count("5 rows, 2 leaves not shown") == 2


def test_special_characters_are_preserved(render_texts):
    categories = [*cases.SPECIAL_NAMES, "&lt;", r"\G\N\l", "<b>x</b>"]
    texts = render_texts(fit_tree_model({"</text>\\": categories * 2}, categories * 2))
    assert "</text>\\" in texts
    assert all(texts.count(category) >= 2 for category in categories)


def test_single_leaf_tree(render_texts):
    assert {"b", "2 of 3 rows"} <= set(render_texts(fit_tree_model({"x": [1, 1, 1]}, list("abb"))))


def test_a_tree_of_depth_1199(render_texts):
    assert render_texts(cases.fit_deep_tree()).count("1 row") == 1200


def test_contours_follow_a_ring():
    radius = np.hypot(*(np.indices((41, 41)) - 20))
    loops = trace_contours(np.maximum(0, 10 - np.abs(radius - 10)), 5)
    radii = sorted((np.hypot(*(loop - 20).T) for loop in loops), key=len)
    assert [pytest.approx(5, abs=0.05), pytest.approx(15, abs=0.05)] == [loop.mean() for loop in radii]
    assert all(np.hypot(*np.diff(loop, axis=0, append=loop[:1]).T).max() < 1.5 for loop in loops)


def test_no_contour_encloses_fewer_than_three_rows():
    cluster = np.random.default_rng(0).normal(0.25, 0.03, (8, 2))
    (loops,) = find_dense_regions(np.vstack([cluster, [[0.9, 0.9]] * 2, [[0.1, 0.9]]]), (0.99,))
    assert len(loops) == 1
    assert loops[0].max() < 0.5


def test_cart_diagram_labels_subsets_and_missing_values(render_texts):
    X = {"color": ["red", "blue", "green", "green", "pink", "pink", None, None]}
    texts = render_texts(cases.fit_tree_model(X, list("aabbbbbb"), "cart"))
    assert {"{blue, red}", "not in {blue, red} or missing"} <= set(texts)


def test_leaves_show_the_class_under_the_decision_rule(render_texts):
    model = cases.fit_tree_model({"x": [1, 1, 1, 2]}, list("aabb"))
    default, lowered = render_texts(model), render_texts(replace(model, decision=DecisionRule(1, 0.3)))
    assert (lowered.count("a"), lowered.count("b")) == (default.count("a") - 1, default.count("b") + 1)
