import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import nearleaf
import nearleaf.dask

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


@pytest.fixture
def small_worker(monkeypatch):
    monkeypatch.setattr("nearleaf.dask.trees.find_largest_worker", lambda: (None, 1_000_000))


@pytest.mark.parametrize("name", ["ID3Classifier", "C45Classifier", "DecisionTreeClassifier"])
@pytest.mark.parametrize("boundaries", [(), (0, 2, 2, 70, 118)])
def test_cluster_tree_matches_local_tree(client, customer_data, split_frame, tmp_path, name, boundaries):
    X, y = customer_data
    distributed = getattr(nearleaf.dask, name)().fit(split_frame(X, *boundaries), split_frame(y, *boundaries))
    local = getattr(nearleaf, name)().fit(X, y)
    nearleaf.save(distributed, tmp_path / "model")
    assert nearleaf.export(nearleaf.load(tmp_path / "model"), "text") == nearleaf.export(local, "text")
    assert str(nearleaf.explain(distributed, X.head(3))) == str(nearleaf.explain(local, X.head(3)))
    assert distributed.predict_proba(split_frame(X, 9)).compute() == pytest.approx(local.predict_proba(X), abs=1e-12)


COLUMNS = {
    "number": st.sampled_from([0.0, -0.0, 0.1, 1, 300, np.nan]),
    "word": st.sampled_from(["a", "b", "A", None]),
    "code": st.sampled_from([1, 2, "3", "x", None]),
    "id": st.integers(0, 200),
    "note": st.integers(0, 200).map("n{}".format),
}


@given(st.data())
def test_schema_and_tree_are_independent_of_partitioning(data):
    row_count = data.draw(st.integers(2, 14))
    values = {
        name: data.draw(st.lists(strategy, min_size=row_count, max_size=row_count))
        for name, strategy in COLUMNS.items()
    }
    X = pd.DataFrame(values | {"code": pd.Series(values["code"], dtype=object)})
    y = data.draw(st.lists(st.sampled_from("abc"), min_size=row_count, max_size=row_count))
    boundaries = sorted(data.draw(st.lists(st.integers(0, row_count), max_size=3)))
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        partitions = [
            X.iloc[start:stop] for start, stop in zip([0, *boundaries], [*boundaries, row_count], strict=True)
        ]
        distributed = nearleaf.dask.ID3Classifier().fit(
            dask.dataframe.from_map(lambda partition: partition, partitions, meta=X[:0]), y
        )
    local = nearleaf.ID3Classifier().fit(X, y)
    for attribute in ("names", "column_types", "categories", "dropped_columns"):
        assert getattr(distributed.model_.schema, attribute) == getattr(local.model_.schema, attribute)
    assert nearleaf.export(distributed, "text") == nearleaf.export(local, "text")


def test_memory_limit_applies_to_distinct_rows(client, small_worker):
    X = np.random.default_rng(0).integers(0, 10, (8000, 2))
    y = X.sum(axis=1) > 9
    distributed = nearleaf.dask.C45Classifier().fit(da.from_array(X, (1000, 2)), y)
    assert nearleaf.export(distributed, "text") == nearleaf.export(nearleaf.C45Classifier().fit(X, y), "text")


def test_too_many_distinct_rows_error_suggests_valid_sample(client, small_worker):
    X = np.random.default_rng(0).random((8000, 2))
    with pytest.raises(nearleaf.InputError, match=r"about [78],\d{3} distinct rows.*sample=0\.0") as error_info:
        nearleaf.dask.C45Classifier().fit(da.from_array(X, (1000, 2)), X[:, 0] > 0.5)
    fraction = float(str(error_info.value).rpartition("=")[2].rstrip("`."))
    trees = [
        nearleaf.dask.C45Classifier().fit(da.from_array(X, rows), X[:, 0] > 0.5, sample=fraction)
        for rows in (1000, 3000)
    ]
    assert trees[0].model_.tree.node_sample_counts[0] == pytest.approx(8000 * fraction, rel=0.2)
    assert nearleaf.export(trees[0], "text") == nearleaf.export(trees[1], "text")


@pytest.mark.parametrize("name", ["C45ClassifierCV", "ID3Classifier", "KNeighborsClassifier"])
def test_any_fitted_model_predicts_over_a_collection(client, customer_data, split_frame, name):
    X, y = customer_data
    model, frame = getattr(nearleaf, name)().fit(X, y), split_frame(X, 0, 50)
    assert_array_equal(frame.assign(prediction=model.predict(frame)).compute().prediction, model.predict(X))
    assert_array_equal(model.predict_proba(frame).compute(), model.predict_proba(X))


def test_a_workers_warning_reaches_the_client(client, customer_data, split_frame):
    X, y = customer_data
    model = nearleaf.ID3Classifier().fit(X, y)
    with pytest.warns(nearleaf.NearleafWarning, match="never saw, in 'town'"):
        model.predict(split_frame(X.assign(town="Paris"))).compute()


def test_a_sample_may_take_no_row_from_a_partition():
    X = da.arange(40, chunks=1)[:, None]
    with dask.config.set(scheduler="synchronous"):
        tree = nearleaf.dask.ID3Classifier().fit(X, X[:, 0] > 19, sample=0.5)
    assert (tree.get_n_leaves(), 10 < tree.model_.tree.node_sample_counts[0] < 30) == (2, True)
