import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from nearleaf.model_selection.curves import ROC_STEP_COUNT, compute_curves


def make_sample(row_count, decimals, base_rate):
    rng = np.random.default_rng(0)
    probabilities = rng.beta(1, 1 / base_rate - 1, row_count).round(decimals)
    return rng.random(row_count) < probabilities, probabilities


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("base_rate", [0.1, 0.5])
def test_curves_match_reference_in_any_row_order(decimals, base_rate):
    is_positive, probabilities = make_sample(20_000, decimals, base_rate)
    curves = compute_curves("yes", is_positive, probabilities, probabilities)
    assert curves == compute_curves("yes", is_positive[::-1], probabilities[::-1], probabilities[::-1])

    cutoff = np.sort(probabilities)[-4000]
    above, tied = probabilities > cutoff, probabilities == cutoff
    expected_count = is_positive[above].sum() + (4000 - above.sum()) * is_positive[tied].mean()
    assert curves.gains[20] == pytest.approx(expected_count / is_positive.sum())
    assert curves.get_precision(20) == pytest.approx(expected_count / 4000)

    x, y = np.transpose(curves.roc)
    assert (curves.roc[0], curves.roc[-1]) == ((0, 0), (1, 1))
    assert len(x) <= 2 * ROC_STEP_COUNT + 2
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(is_positive, probabilities), abs=1e-3)

    means, rates, row_counts = np.transpose(curves.calibration)
    assert (row_counts.sum(), curves.expected_count) == pytest.approx((20_000, probabilities.sum()))
    bin_ends = row_counts.cumsum().astype(int)[:-1]
    sorted_bins = np.split(is_positive[np.argsort(probabilities)], bin_ends)
    assert rates == pytest.approx([*map(np.mean, sorted_bins)])
    assert means == pytest.approx([*map(np.mean, np.split(np.sort(probabilities), bin_ends))])


def test_constant_target_has_no_curves():
    assert compute_curves("yes", np.zeros(3, bool), np.arange(3), np.zeros(3)) is None


def test_constant_probability_has_diagonal_curves():
    curves = compute_curves("yes", np.arange(10) < 2, np.zeros(10), np.zeros(10))
    assert (curves.roc, curves.calibration) == (((0, 0), (1, 1)), ((0, 0.2, 10),))
    assert curves.get_lift(30) == pytest.approx(1)
