import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf import InputError, KNeighborsClassifier
from nearleaf.data.targets import select_classes
from nearleaf.neighbors import voting
from tests.naive import voting as naive


@pytest.mark.parametrize("weights", ["uniform", "distance", "gaussian", "softmax"])
@pytest.mark.parametrize("ties", ["first", "include"])
@given(seed=st.integers(0, 999), k=st.integers(1, 12), weighted=st.booleans(), class_count=st.integers(2, 4))
def test_probabilities_match_reference(weights, ties, seed, k, weighted, class_count):
    random = np.random.default_rng(seed)
    rows, queries = random.integers(6, size=(12, 1)), np.arange(-1, 7, 0.5)[:, None]
    codes = random.permutation(np.arange(12) % class_count)
    sample_weight = np.append(random.choice([0.25, 1, 1.5, 3], 11), 9.5) if weighted else None
    class_weights = np.append(random.choice([0, 0.5, 4], class_count - 1), 1) if seed % 2 else None
    class_weight = None if class_weights is None else dict(enumerate(class_weights))
    model = KNeighborsClassifier(k, weights=weights, ties=ties, class_weight=class_weight).fit(
        rows, codes, sample_weight
    )

    options = {"weights": weights, "ties": ties, "sample_weight": sample_weight, "class_weights": class_weights}
    expected = [
        naive.compute_probabilities(np.abs(rows - query)[:, 0], codes, class_count, k, **options) for query in queries
    ]
    np.testing.assert_allclose(model.predict_proba(queries), expected, atol=1e-12)
    np.testing.assert_array_equal(model.predict(queries), select_classes(np.array(expected)))
    details = model.model_.compute_vote_details(queries)
    np.testing.assert_allclose(details.probabilities, expected, atol=1e-12)
    total_votes = details.votes.sum(axis=1) + (0 if details.tie_votes is None else details.tie_votes.sum(axis=1))
    np.testing.assert_allclose(total_votes, details.class_votes.sum(axis=1))


@given(seed=st.integers(0, 999), k=st.integers(1, 5))
def test_compact_voting_matches_dense_voting(seed, k):
    random = np.random.default_rng(seed)
    codes, class_weights = random.choice([3, 9, 70, 199], (20, k)), random.choice([0.0, 1, 2], 200)
    vote_weights = voting.VoteWeights(random.integers(1, 3, (20, k)).astype(float), None)
    expected = voting.normalize_votes(voting.sum_class_votes(vote_weights, codes, 200), class_weights)
    np.testing.assert_array_equal(voting.compute_probabilities(vote_weights, codes, 200, None, class_weights), expected)
    np.testing.assert_array_equal(
        voting.predict_codes(vote_weights, codes, 200, None, class_weights), select_classes(expected)
    )


@pytest.mark.parametrize("unit", [1e-320, 1e-200, 1.0, 1e200, 5e307])
def test_distance_weights_hold_at_any_magnitude(unit):
    model = KNeighborsClassifier(2, weights="distance").fit([[unit], [3 * unit]], ["a", "b"])
    np.testing.assert_allclose(model.predict_proba([[0]]), [[0.75, 0.25]])


def test_zero_distance_neighbor_gets_probability_one():
    for weights in ("distance", lambda distances: 1 / distances**2):
        model = KNeighborsClassifier(3, weights=weights).fit([[5], [5.1], [5.2]], list("abb"))
        with np.errstate(divide="ignore"):
            assert model.predict_proba([[5]]).tolist() == [[1, 0]]


def test_tied_vote_selects_first_class_despite_rounding():
    model = KNeighborsClassifier(2, weights="distance").fit([[0.1], [0.3]], ["a", "b"])
    assert abs(0.2 - 0.1) > abs(0.2 - 0.3)
    assert model.predict([[0.2]]).tolist() == ["a"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.zeros_like, "zero weights"), (lambda d: d[:, :1], "shape"), (lambda d: d * np.nan, "NaN")],
)
def test_invalid_weights_function_raises_input_error(weights, message):
    with pytest.raises(InputError, match=message):
        KNeighborsClassifier(2, weights=weights).fit([[0], [1]], [0, 1]).predict([[3]])


@pytest.mark.parametrize("weights", ["gaussian", "softmax"])
def test_kernel_votes_are_finite_at_extreme_distances(weights):
    distances = np.array([[np.inf] * 3, [1, 2, np.inf], [0, 5e-324, 1e-323], [0, 1e308, 1.7e308], [1, 1, 1 + 1e-12]])
    votes = voting.compute_distance_weights(distances, weights)
    assert (votes[:, 0] == 1).all()
    assert (np.diff(votes, axis=1, append=0) <= 0).all()
    np.testing.assert_allclose(votes[[0, -1]], 1)
