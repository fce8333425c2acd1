import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse

import nearleaf
from nearleaf import InputError, KNeighborsClassifier
from nearleaf.modelfile import write_model
from nearleaf.neighbors.metrics import nca, row_sample
from nearleaf.neighbors.metrics.row_sample import merge_samples, sample_rows
from nearleaf.runtime.jit import use_compile_mode

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")

LEARNED = {"metric": "manhattan", "feature_weights": "learned", "weights": "softmax", "n_neighbors": 15}


def make_table(row_count=150, seed=0):
    """The class depends on `income` and `plan`. Both of them and `noise` have missing values."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": np.exp(3 * random.standard_normal(row_count)),
            "noise": random.standard_normal(row_count),
            "age": random.integers(20, 25, row_count),
            "plan": random.choice(["basic", "plus", "pro"], row_count),
        }
    )
    y = (X.income > 1) & (X.plan != "pro")
    return X.mask((random.random(X.shape) < 0.08) & (X.columns != "age")), y


def get_learned_arrays(model):
    return model.feature_weights_, *model.model_.fitted_metric.transform


@pytest.fixture(scope="module")
def model():
    return KNeighborsClassifier(**LEARNED).fit(*make_table())


@pytest.fixture(scope="module")
def queries():
    return make_table(12, seed=1)[0].assign(age=[np.nan, 1, 99] * 4, plan=["new", None, "pro", "plus"] * 3)


def test_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    rows = np.column_stack([random.standard_normal((30, 2)), random.integers(3, size=30)])
    rows[::4, 0] = np.nan
    sample = sample_rows(rows, random.integers(3, size=30), random.choice([1.0, 2.0], 30), 3)
    binned = nca._bin_sample(sample, np.array([False, False, True]))
    weights, offsets = random.uniform(0.2, 1, (3, nca.RAMP_COUNT)), np.array([[0.31], [0], [0]])

    def compute_loss(params):
        values = np.einsum("jbr,jr->jb", binned.basis, params[:, :-1])
        values[:, nca.MISSING_BIN] += params[:, -1]
        points, total = np.take_along_axis(values, binned.bins, axis=1), 0
        for q in range(30):
            mismatches = (binned.bins[2] != binned.bins[2, q]) * params[2, :-1].mean()
            distances = np.abs(points[:2] - points[:2, [q]]).sum(axis=0) + mismatches
            votes = np.exp(-distances) * (sample.weights - (np.arange(30) == q))
            probability = votes[sample.codes == sample.codes[q]].sum() / votes.sum()
            total -= sample.weights[q] * np.log(probability + nca.MIN_PROBABILITY)
        return total / sample.weights.sum()

    params = np.hstack([weights, offsets])
    steps = 1e-6 * np.eye(params.size).reshape(-1, *params.shape)
    expected = [(compute_loss(params + step) - compute_loss(params - step)) / 2e-6 for step in steps]
    gradient = nca._compute_gradient(binned, np.hstack([np.sqrt(weights), offsets]), np.arange(30))
    assert_allclose(gradient.ravel(), expected, atol=5e-4)


def test_relevant_columns_get_the_largest_weights(model):
    income, noise, age, plan = model.feature_weights_
    assert min(income, plan) > 3 * max(noise, age)


def test_missing_value_can_decide_the_class():
    random = np.random.default_rng(0)
    rows, labels = random.standard_normal((200, 2)), random.random(200) < 0.3
    rows[labels, 0] = np.nan
    assert KNeighborsClassifier(**LEARNED).fit(rows[:150], labels[:150]).score(rows[150:], labels[150:]) == 1


@pytest.mark.parametrize("mode", ["never", "always"])
def test_result_is_independent_of_compilation_threads_and_row_order(model, mode):
    X, y = make_table()
    with use_compile_mode(mode):
        other = KNeighborsClassifier(**LEARNED, n_jobs=3).fit(X[::-1], y[::-1])
    assert_equal(get_learned_arrays(other), get_learned_arrays(model))


def test_sample_weights_equal_repeated_rows():
    (X, y), counts = make_table(60), np.arange(60) % 3 + 1
    weighted, repeats = KNeighborsClassifier(**LEARNED).fit(X, y, counts), np.arange(60).repeat(counts)
    repeated = KNeighborsClassifier(**LEARNED).fit(X.iloc[repeats], y.iloc[repeats])
    assert_equal(get_learned_arrays(weighted), get_learned_arrays(repeated))


@given(seed=st.integers(0, 999), boundary=st.integers(0, 80))
def test_merged_samples_equal_sample_of_all_rows(seed, boundary):
    random = np.random.default_rng(seed)
    rows, codes = random.choice([0.0, -0.0, 1, 2, np.nan], (80, 2)), random.integers(2, size=80)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_sample, "MAX_ROWS", 12)
        parts = [sample_rows(rows[part], codes[part], None, 2) for part in (slice(boundary, None), slice(boundary))]
        merged, expected = merge_samples(*parts, class_count=2), sample_rows(rows, codes, None, 2)
    assert len(expected.codes) == 12
    for array, expected_array in zip(merged, expected, strict=True):
        assert_array_equal(array, expected_array)


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
def test_search_equals_distances_of_transformed_rows(algorithm):
    X, y = make_table(400)
    with use_compile_mode("never" if algorithm == "auto" else "always"):
        fitted = KNeighborsClassifier(**LEARNED, algorithm=algorithm).fit(X, y)
        distances, _ = fitted.kneighbors(X)
    points = fitted.model_.fitted_metric.transform_rows(fitted.model_.dataset.matrix).astype(np.float64)
    differences = np.minimum(np.abs(points[:, None] - points), 1)  # numbers are in [0, 1], and categories are codes
    assert_allclose(distances, np.sort(differences @ fitted.feature_weights_)[:, :15], atol=1e-12)


@pytest.mark.parametrize("values", [[-1.7e308, 0, 1.7e308], [0, 5e-324, 1e-323], [7, 7, 7], [np.nan] * 3])
def test_transform_is_monotone_for_extreme_columns(values):
    rows = np.column_stack([np.tile(values, 10), np.arange(30)])
    fitted = KNeighborsClassifier(**LEARNED).fit(rows, np.arange(30) % 3)
    probes = np.array([-1.79e308, -1, 0, 5e-324, 1, 7, 1.79e308])[:, None].repeat(2, axis=1)
    points = fitted.model_.fitted_metric.transform_rows(probes)
    assert (np.diff(points, axis=0, prepend=0, append=1) >= 0).all()
    assert np.isfinite(fitted.predict_proba(probes)).all()


def test_terms_sum_to_distances_in_steps(model, queries):
    for explanation, distances in zip(nearleaf.explain(model, queries), model.kneighbors(queries)[0], strict=True):
        assert_allclose(explanation.ranking.terms[:15].sum(axis=1), distances, atol=1e-12)
        assert sum(explanation.to_data()["shares"].values()) == pytest.approx(1)
        assert "transform learned" in " ".join(str(explanation).split())


def test_saved_and_pickled_models_keep_their_answers(model, queries, tmp_path, monkeypatch):
    nearleaf.save(model, tmp_path / "model")
    monkeypatch.setattr(nca, "LEARNING_RATE", 0)  # loading must not learn again
    for restored in nearleaf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(restored.predict_proba(queries), model.predict_proba(queries))


@pytest.mark.parametrize("field", ["knots", "knot_values", "fill_values"])
@pytest.mark.parametrize(
    "corrupt",
    [np.negative, lambda array: array.astype(np.float32), lambda array: array[1:], lambda array: array * np.nan],
)
def test_corrupt_transform_is_refused(model, tmp_path, field, corrupt):
    fitted, transform = model.model_, model.model_.fitted_metric.transform
    metric = replace(fitted.fitted_metric, transform=transform._replace(**{field: corrupt(getattr(transform, field))}))
    write_model(replace(fitted, neighbors=replace(fitted.neighbors, fitted_metric=metric)), tmp_path / "model")
    with pytest.raises(InputError, match="invalid column transforms"):
        nearleaf.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("rows", "metric", "message"),
    [(sparse.csr_array(np.eye(4)), "manhattan", "needs dense rows"), (np.eye(4), "cosine", "not 'cosine'")],
)
def test_unsupported_input_is_refused(rows, metric, message):
    with pytest.raises(InputError, match=f"feature_weights='learned'.*{message}"):
        KNeighborsClassifier(1, metric=metric, feature_weights="learned").fit(rows, [0, 0, 1, 1])
