import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

import nearleaf
from nearleaf import C45Classifier, C45ClassifierCV, ID3Classifier, InputError, KNeighborsClassifier, load, save
from nearleaf.modelfile import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")

RELEASED = Path(__file__).parent / "released"

VALUE_STRATEGIES = [
    st.floats(-1e300, 1e300) | st.none(),
    st.integers(-3, 3),
    st.booleans(),
    st.sampled_from(["$array", "年龄", "\ud800", "", None]),
    st.sampled_from([1, 2.5, "1", None]),
    st.dates(),
]
LABELS = [np.array(["b", "a"]), np.array(["b", "年"], object), np.array([7, -1], np.int8), np.array([True, False])]
ESTIMATORS = [
    lambda classes: ID3Classifier(max_depth=3),
    lambda classes: C45Classifier(min_samples_leaf=1, confidence=None, class_weight={classes[0]: 2}),
    lambda classes: KNeighborsClassifier(2, weights="distance", feature_weights="gain", ties="include"),
    lambda classes: KNeighborsClassifier(1, metric="manhattan", scale="range", categorical_features=["c0"]),
]


@given(st.data())
def test_loaded_model_equals_saved_model(tmp_path_factory, data):
    def draw_column(values):
        return data.draw(st.lists(values, min_size=8, max_size=8))

    X = {
        f"c{j}": draw_column(values)
        for j, values in enumerate(data.draw(st.lists(st.sampled_from(VALUE_STRATEGIES), min_size=1, max_size=4)))
    }
    y = data.draw(st.sampled_from(LABELS))[np.arange(8) % 2]
    weights = data.draw(st.sampled_from([None, [1, 2, 0, 1, 0.5, 1, 3, 1]]))
    saved = data.draw(st.sampled_from(ESTIMATORS))(y.tolist()).fit(X, y, weights)
    path = tmp_path_factory.mktemp("models") / "model"
    save(saved, path)
    loaded, first_bytes = load(path), path.read_bytes()
    assert (type(loaded), loaded.get_params()) == (type(saved), saved.get_params())
    assert_array_equal(loaded.predict(X), saved.predict(X), strict=True)
    assert_array_equal(loaded.predict_proba(X), saved.predict_proba(X))
    save(loaded, path)
    assert path.read_bytes() == first_bytes


@pytest.mark.parametrize(
    ("estimator", "convert", "output_count"),
    [
        (KNeighborsClassifier(metric="cosine"), sparse.csr_array, 1),
        (KNeighborsClassifier(p=np.inf), np.asfortranarray, 2),
        (KNeighborsClassifier(metric="mahalanobis", metric_params={"VI": np.eye(3)}), np.float32, 1),
        (KNeighborsClassifier(feature_weights=pd.Series({"x2": 3.0, "x0": 0.0})), np.uint8, 1),
        (nearleaf.KNeighborsClassifierCV(), np.float64, 1),
        (C45ClassifierCV(), np.float64, 1),
    ],
)
def test_every_estimator_round_trips(tmp_path, estimator, convert, output_count):
    rng = np.random.default_rng(0)
    X, y = convert(rng.integers(0, 5, (30, 3))), rng.integers(0, 3, (30, output_count)).squeeze()
    save(estimator.fit(X, y), tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(X), estimator.predict_proba(X))


def test_deep_tree_round_trips(tmp_path):
    X, y = np.arange(1200)[:, None], np.arange(1200) % 2
    save(ID3Classifier().fit(X, y), tmp_path / "model")
    assert load(tmp_path / "model").get_depth() == 1199


@pytest.mark.parametrize("model_type", ["tree", "knn"])
def test_format_1_file_gives_its_released_predictions(model_type):
    expected = json.loads((RELEASED / "answers.json").read_text())
    model = load(RELEASED / f"{model_type}-1.nearleaf")
    assert model.classes_.tolist() == expected["classes"]
    assert model.predict_proba(expected["queries"]) == pytest.approx(np.array(expected[model_type]))


def test_newer_format_version_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "nearleaf model", "version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=r"newer nearleaf.*upgrade"):
        load(tmp_path / "model")


def test_other_file_type_is_rejected(examples):
    with pytest.raises(InputError, match=r"iris\.csv is not a nearleaf model"):
        load(examples / "iris.csv")


def test_saving_knn_warns_about_training_rows(tmp_path):
    with pytest.warns(nearleaf.NearleafWarning, match="contains all 2 training rows"):
        save(KNeighborsClassifier(1).fit([[0], [1]], [0, 1]), tmp_path / "model")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: KNeighborsClassifier(1, metric=lambda a, b: 0).fit([[0], [1]], [0, 1]), "metric holds a function"),
        (ID3Classifier, "not fitted"),
        (dict, "not a dict"),
    ],
)
def test_unsupported_model_raises_and_writes_nothing(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        save(model(), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("columns", [{0}, range(1)])
def test_categorical_features_may_be_any_collection(tmp_path, columns):
    save(ID3Classifier(categorical_features=columns).fit([[0], [1], [2]], list("aba")), tmp_path / "model")
    assert load(tmp_path / "model").categorical_features == [0]


@pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")
def test_loaded_model_records_dropped_trailing_rows(tmp_path):
    save(KNeighborsClassifier(1).fit([[0], [1], [2]], list("aba"), [1, 1, 0]), tmp_path / "model")
    with pytest.raises(InputError, match="X=None needs every training row"):
        load(tmp_path / "model").predict(None)
