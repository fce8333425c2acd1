"""The estimators inside scikit-learn's meta-estimators, and its conventions for metadata and feature names."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, neighbors
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import nearleaf
from nearleaf import C45Classifier, ID3Classifier, KNeighborsClassifier

CV_CLASSES = [getattr(nearleaf, name) for name in nearleaf.__all__ if name.endswith("CV")]
X, y = np.random.default_rng(0).random((30, 2)), np.arange(30) % 2
SAMPLE_WEIGHT, GROUPS = np.linspace(1, 3, 30), np.arange(30) // 3


@pytest.mark.parametrize(
    "estimator", [ID3Classifier(), C45Classifier(class_weight="balanced"), KNeighborsClassifier(1)]
)
def test_bagging_scores_out_of_bag_rows_when_a_bag_lacks_a_class(estimator):
    labels = np.array([0, *(y[1:] + 1)])
    bagging = BaggingClassifier(estimator, n_estimators=20, oob_score=True, random_state=0).fit(X, labels)
    assert any(0 not in rows for rows in bagging.estimators_samples_)
    assert_allclose(bagging.oob_decision_function_.sum(axis=1), 1)
    assert bagging.oob_decision_function_[0, 0] == 0


@pytest.mark.parametrize("estimator_class", [ID3Classifier, KNeighborsClassifier, *CV_CLASSES])
def test_class_with_zero_sample_weight_has_probability_zero(estimator_class):
    model = estimator_class().fit(X, np.arange(30) % 3, sample_weight=np.arange(30) % 3)
    assert model.classes_.tolist() == [0, 1, 2]
    assert not model.predict_proba(X)[:, 0].any()


@config_context(enable_metadata_routing=True)
def test_sample_weight_is_routed_to_score_alone():
    models = [module.KNeighborsClassifier().set_score_request(sample_weight=True) for module in (nearleaf, neighbors)]
    assert_allclose(*(cross_val_score(model, X, y, params={"sample_weight": SAMPLE_WEIGHT}, cv=2) for model in models))
    searches = [GridSearchCV(model, {"p": [1, 2]}, cv=2).fit(X, y, sample_weight=SAMPLE_WEIGHT) for model in models]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))


@config_context(enable_metadata_routing=True)
def test_sample_weight_is_routed_to_fit_on_request():
    pipeline = make_pipeline(KNeighborsClassifier().set_fit_request(sample_weight=True))
    expected = KNeighborsClassifier().fit(X, y, SAMPLE_WEIGHT).predict_proba(X)
    assert_allclose(pipeline.fit(X, y, sample_weight=SAMPLE_WEIGHT).predict_proba(X), expected)


@pytest.mark.parametrize("estimator_class", CV_CLASSES)
def test_groups_are_routed_to_cross_validated_estimators(estimator_class):
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(estimator_class(cv=GroupKFold(2))).fit(X, y, groups=GROUPS)
        options = {"params": {"groups": GROUPS}, "cv": GroupKFold(2), "error_score": "raise"}
        assert np.isfinite(cross_val_score(estimator_class(cv=GroupKFold(2)), X, y, **options)).all()
    assert pipeline[-1].best_score_ == estimator_class(cv=GroupKFold(2)).fit(X, y, groups=GROUPS).best_score_


@pytest.mark.parametrize("estimator", [ID3Classifier(), KNeighborsClassifier()])
@pytest.mark.parametrize("make_frame", [pd.DataFrame, pa.table])
def test_named_columns_warn_if_fitted_on_array(estimator, make_frame):
    with pytest.warns(UserWarning, match="X has feature names, but .* was fitted without feature names"):
        estimator.fit(X, y).predict(make_frame({"b": X[:, 1], "a": X[:, 0]}))


@pytest.mark.filterwarnings("error")
def test_frame_with_default_column_labels_does_not_warn():
    assert ID3Classifier().fit(X, y).score(pd.DataFrame(X), y) == 1


@pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")
@pytest.mark.parametrize("estimator", [ID3Classifier(n_jobs=1), KNeighborsClassifier(n_jobs=-2)])
def test_n_jobs_is_saved_and_loaded(estimator, tmp_path):
    nearleaf.save(estimator.fit(X, y), tmp_path / "model")
    assert nearleaf.load(tmp_path / "model").n_jobs == estimator.n_jobs
