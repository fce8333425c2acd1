import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nearleaf.data.targets import ClassTarget
from nearleaf.model_selection.intervals import MarginEstimator, compute_t_95
from nearleaf.model_selection.metrics import compute_neg_brier_score
from nearleaf.model_selection.model_choice import compare_predictions
from nearleaf.model_selection.splitters import Splitter


def make_rows(seed, has_groups, has_times):
    rng = np.random.default_rng(seed)
    groups, times = rng.integers(rng.integers(10, 60), size=200), rng.integers(rng.integers(2, 99), size=200) * 1.0
    splitter = Splitter(groups if has_groups else None, times if has_times else None)
    return ClassTarget(np.arange(3), rng.integers(3, size=200)), splitter


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_test_rows_are_later_and_of_other_groups(seed, has_groups, has_times):
    target, splitter = make_rows(seed, has_groups, has_times)
    for folds in (splitter.make_test_folds(target), splitter.make_tuning_folds(target)):
        assert folds
        for train, test in folds:
            assert not set(train) & set(test)
            assert not has_groups or not set(splitter.groups[train]) & set(splitter.groups[test])
            assert not has_times or splitter.times[train].max() < splitter.times[test].min()


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_covering_folds_test_every_row_once(seed, has_groups, has_times):
    target, splitter = make_rows(seed, has_groups, has_times)
    folds = splitter.make_covering_folds(target)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(200))
    assert not has_groups or not any(set(splitter.groups[train]) & set(splitter.groups[test]) for train, test in folds)


@pytest.mark.parametrize("degrees_of_freedom", [2, 4, 19, 500])
def test_t_quantile_matches_scipy(degrees_of_freedom):
    assert compute_t_95(degrees_of_freedom) == pytest.approx(stats.t.ppf(0.975, degrees_of_freedom), rel=0.03)


def test_margin_of_repeated_values_is_that_of_their_groups():
    values, groups = np.random.default_rng(0).normal(size=40), np.arange(40).repeat(9)
    expected = stats.sem(values) * stats.t.ppf(0.975, 39)
    assert MarginEstimator(Splitter(groups)).compute_mean_margin(values[groups]) == pytest.approx(expected, rel=0.01)


def test_drift_widens_the_margin():
    noise, times = np.random.default_rng(0).normal(size=1000), np.linspace(0, 1, 1000)
    estimator = MarginEstimator(Splitter(times=times))
    assert estimator.compute_mean_margin(noise + times) > 3 * estimator.compute_mean_margin(noise)


def test_paired_comparison_detects_a_lead_within_the_unpaired_margin():
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.2, 0.8, 4000)
    y_true, rows = (rng.random(4000) < rates).astype(int), np.arange(4000)
    exact, noisy = (np.c_[1 - p, p] for p in (rates, rates + rng.choice([-0.055, 0.055], 4000)))
    lead, margin = compare_predictions(y_true, (rows, exact), (rows[::-1], noisy[::-1]), compute_neg_brier_score, None)
    assert lead == pytest.approx(compute_neg_brier_score(exact, y_true) - compute_neg_brier_score(noisy, y_true))
    assert margin < lead < MarginEstimator().compute_mean_margin((rates - y_true) ** 2)
