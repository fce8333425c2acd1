"""The verdict and the scores, in the report and in the terminal."""

import re
from dataclasses import replace

import pytest

from nearleaf.document import Document
from nearleaf.explanation.translator import ENGLISH
from nearleaf.model_selection.evaluation import AlternativeEvaluation, ValidationScheme
from nearleaf.model_selection.scoring import add_expected_cost
from nearleaf.models.decision import DecisionRule
from nearleaf.report.json_output import serialize_evaluation
from nearleaf.report.metrics import build_metrics_section
from nearleaf.report.ranking_section import build_ranking_section
from nearleaf.report.summary import build_summary_section
from tests.document.parsers import ParsedHtml
from tests.report.evaluations import make_evaluation

RARE_CLASS = [[800, 150], [10, 40]]  # accuracy 84%, where guessing gives 95%


def render_summary(evaluation):
    return Document(build_summary_section(evaluation, ENGLISH))._repr_html_().partition("</style>")[2]


@pytest.fixture(params=[build_summary_section, build_metrics_section], ids=["report", "terminal"])
def render_text(request):
    return lambda evaluation: Document(request.param(evaluation, ENGLISH)).render()


@pytest.mark.parametrize(
    ("confusion", "expected_text", "style_name"),
    [
        ([[90, 10], [10, 90]], "clearly beats guessing. It gave the right answer for 90.0%", "good"),
        ([[600, 400], [400, 600]], "beats guessing, but only modestly", "good"),
        ([[6, 4], [4, 6]], "not clearly better than guessing", "caution"),
        ([[4, 6], [6, 4]], "did worse than guessing, though within the margin", "caution"),
        (RARE_CLASS, "is worse than guessing", "worse"),
        ([[180, 0], [20, 0]], "never answered “yes”", "caution"),
        ([[180, 0], [15, 5]], "weakest on “yes”, and finds only 25.0%", "caution"),
    ],
)
def test_verdict_matches_accuracy(confusion, expected_text, style_name):
    summary = render_summary(make_evaluation(confusion))
    assert expected_text in ParsedHtml(summary).text
    assert re.findall('span class="nl-(good|caution|worse)"', summary) == [style_name]


@pytest.mark.parametrize(
    ("scoring", "expected_text"),
    [
        ("roc_auc", "above a row of another 82.1% of the time"),
        ("balanced_accuracy", "balanced accuracy is 0.821, where guessing scores 0.500"),
        ("neg_brier_score", "12.7% less squared error"),
    ],
)
def test_headline_is_the_tuned_measure_and_lower_accuracy_is_called_worse(render_text, scoring, expected_text):
    evaluation = make_evaluation(RARE_CLASS, scoring, probabilities=(10 / 810, 40 / 190))
    headline, _, rest = render_text(evaluation).partition(expected_text)
    assert "beats guessing" in headline
    assert "84" not in headline
    assert "worse" in rest
    assert re.search(r'nl-tile-worse"><span>Right answers</span><b>84.0%', render_summary(evaluation))


def test_overconfident_probabilities_are_called_worse(render_text):
    text = render_text(make_evaluation(RARE_CLASS, "neg_brier_score"))
    assert re.search(r"is worse than guessing.*more squared error.*0\.160 against 0\.04[78]", text)


def test_verdict_names_a_leak_beside_the_score_without_it(render_text):
    without = AlternativeEvaluation("without_columns", ("refund",), make_evaluation([[60, 40], [40, 60]]))
    evaluation = replace(make_evaluation([[100, 0], [0, 100]]), alternatives=(without,))
    assert re.search(r"leaking through “refund”.*Without “refund”: accuracy 0\.600", render_text(evaluation))
    assert "nl-good" not in render_summary(evaluation)
    assert serialize_evaluation(evaluation)["alternatives"][0]["evaluation"]["accuracy"] == 0.6


def test_scores_on_training_rows_get_no_positive_verdict(render_text):
    text = render_text(replace(make_evaluation([[100, 0], [0, 100]]), method="training rows"))
    assert "the model learned from these rows" in text
    assert "beats" not in text


def test_scheme_and_other_reading_are_stated(render_text):
    other = AlternativeEvaluation("random_folds", ("shop",), make_evaluation([[90, 10], [10, 90]]))
    scheme = ValidationScheme("shop", "behavior", 1200, "day", "sorted")
    text = render_text(replace(make_evaluation(RARE_CLASS), method="later rows", scheme=scheme, alternatives=(other,)))
    assert re.search(r"(?s)“shop”.*1,200 groups.*are alike.*later “day”.*in its order.*random folds.*0\.900", text)
    assert "drawn at random" not in text


@pytest.mark.parametrize(("cost", "expected_text"), [(20, "0.350 per row, against 0.950"), (2, "0.170 per row")])
def test_expected_cost_is_shown_beside_the_best_constant(render_text, cost, expected_text):
    text = render_text(add_expected_cost(make_evaluation(RARE_CLASS), DecisionRule(costs=(1, cost)), 2))
    (line,) = (line for line in text.splitlines() if expected_text in line)
    assert ("worse" in line) == (cost == 2)
    assert f"costs {cost} for “yes”" in text


def test_threshold_is_stated_with_its_effect(render_text):
    text = render_text(replace(make_evaluation(RARE_CLASS), decision=DecisionRule(1, 0.15)))
    assert "at least 0.15. That finds 80.0% of the “yes” rows, and 21.1% of such answers are right." in text


def test_ranking_section_has_gains_and_both_charts():
    document = Document(build_ranking_section(make_evaluation(RARE_CLASS, probabilities=(0.01, 0.2)), ENGLISH))
    assert "the top 20% holds 80.2% of the “yes” rows" in document.render()
    assert re.search(r"(?m)^ *10% +100 +21\.1% +4\.2× +42\.1%", document.render())
    page = document.render("html")
    assert len(re.findall(r'aria-label="[^"]*\((?:ROC|calibration)\)"', page)) == 2
    assert "add up to 46, and 50 rows" in page
