import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import futures_of, get_task_stream
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import nearleaf
import nearleaf.dask

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


def assert_same_results(distributed, local, lazy_queries, queries):
    results = (
        distributed.predict(lazy_queries),
        distributed.predict_proba(lazy_queries),
        *distributed.kneighbors(lazy_queries),
    )
    expected = local.predict(queries), local.predict_proba(queries), *local.kneighbors(queries)
    assert all(isinstance(result, da.Array) for result in results)
    for result, expected_result in zip(dask.compute(*results), expected, strict=True):
        assert_array_equal(result, expected_result, strict=True)


@pytest.mark.parametrize(
    ("boundaries", "parameters"),
    [
        ((), {}),
        ((0, 2, 2, 70, 118), {"ties": "include", "weights": "distance"}),
        ((40, 80), {"ties": "include", "metric": "manhattan", "feature_weights": "gain", "class_weight": "balanced"}),
        ((0, 2, 2, 70), {"ties": "include", "metric": "manhattan", "feature_weights": "learned", "weights": "softmax"}),
        ((1, 2, 3), {"n_neighbors": 120, "scale": "range", "categorical_features": ["visits"]}),
    ],
)
def test_cluster_matches_local_model_on_data_frame(client, customer_data, split_frame, boundaries, parameters):
    X, y = customer_data
    queries = X.head(30).assign(visits=[np.nan, 1, 2] * 10, town=["oslo", "Paris", None] * 10)
    distributed = nearleaf.dask.KNeighborsClassifier(**parameters).fit(split_frame(X, *boundaries), split_frame(y, 50))
    local = nearleaf.KNeighborsClassifier(**parameters).fit(X, y)
    assert_same_results(distributed, local, split_frame(queries, 0, 11), queries)
    assert distributed.score(split_frame(X, 7), split_frame(y, 99)) == local.score(X, y)


@given(st.data())
def test_results_are_independent_of_partitioning(data):
    """Distances differ by less than, about as much as, and more than the tie tolerance."""
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    lengths = (*data.draw(st.lists(st.integers(0, 9), max_size=4)), 6)
    X = rng.integers(1, 3, (sum(lengths), 2)) * (1 + 4e-10 * rng.integers(0, 6, (sum(lengths), 1)))
    y, queries = rng.integers(0, 3, len(X)), rng.integers(0, 2, (6, 2)).astype(float)
    weights = data.draw(st.sampled_from([None, np.append(rng.choice([0, 1, 2.5], len(X) - 4), [1, 1, 3, 1])]))
    parameters = {
        "n_neighbors": data.draw(st.integers(1, 4)),
        "ties": data.draw(st.sampled_from(["include", "first"])),
        "weights": data.draw(st.sampled_from(["uniform", "distance"])),
        "metric": data.draw(st.sampled_from(["euclidean", "manhattan", "cosine", "canberra"])),
        "scale": data.draw(st.sampled_from([None, "standard"])),
    }
    with dask.config.set(scheduler="synchronous"):
        distributed = nearleaf.dask.KNeighborsClassifier(**parameters).fit(da.from_array(X, (lengths, 1)), y, weights)
        local = nearleaf.KNeighborsClassifier(**parameters).fit(X, y, weights)
        assert_same_results(distributed, local, da.from_array(queries, 4), queries)


def test_partitions_are_balanced_indexed_once_and_not_moved(client):
    X = da.random.default_rng(0).random((800, 3), chunks=(100, 3))
    model = nearleaf.dask.KNeighborsClassifier(ties="include").fit(X, X[:, 0] > 0.5)
    shards = futures_of(model.model_.data.partitions)
    worker_addresses = dict(client.who_has(shards))
    with get_task_stream() as stream:
        model.predict(X).compute()
    assert sorted(np.unique([*worker_addresses.values()], return_counts=True)[1]) == [4, 4]
    assert dict(client.who_has(shards)) == worker_addresses
    assert {"search_partition", "index_partition"} & {dask.utils.key_split(t["key"]) for t in stream.data} == {
        "search_partition"
    }


def test_saved_cluster_model_loads_as_local_model(client, customer_data, split_frame, tmp_path):
    X, y = customer_data
    weights = np.arange(120) % 3
    nearleaf.save(nearleaf.dask.KNeighborsClassifier().fit(split_frame(X, 50, 90), y, weights), tmp_path / "model")
    loaded, local = nearleaf.load(tmp_path / "model"), nearleaf.KNeighborsClassifier().fit(X, y, weights)
    assert_array_equal(loaded.predict_proba(X), local.predict_proba(X))
    assert_array_equal(loaded.kneighbors(X), local.kneighbors(X))


def test_local_queries_return_numpy_arrays(client):
    model = nearleaf.dask.KNeighborsClassifier(1).fit(da.arange(6, chunks=2)[:, None], list("aabbcc"))
    assert_array_equal(model.predict([[4.2], [-1]]), np.array(["c", "a"]), strict=True)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.array([[0], [1], [2], [np.inf]]), [0, 1, 0, 1], "partition after row 2.*infinity"),
        (np.ones((4, 1)), [0, 1, 0, np.nan], "missing in 1 row"),
        (np.ones((4, 1)), [0, 1, 0], "4 rows and 3 labels"),
        (np.ones((0, 1)), [], "no rows"),
        (np.ones((4, 1)), [0, 1, 0, 1], "n_neighbors = 5, n_samples_fit = 4"),
    ],
)
def test_bad_input_names_its_cause(client, X, y, message):
    with pytest.raises(nearleaf.InputError, match=message):
        nearleaf.dask.KNeighborsClassifier().fit(da.from_array(X, 2), y).predict(X)


def test_rows_keep_their_labels_when_each_computation_would_order_them_differently(client):
    """A join or a shuffle has this effect, because its row order depends on when partitions arrive."""
    table = pd.DataFrame({"x": np.arange(60.0), "label": np.arange(60) % 3})
    frame = dd.from_pandas(table, 3).map_partitions(lambda rows: rows.sample(frac=1), meta=table[:0])
    model = nearleaf.dask.KNeighborsClassifier(1).fit(frame[["x"]], frame["label"])
    assert model.score(table[["x"]], table["label"]) == model.score(frame[["x"]], frame["label"]) == 1


def test_mahalanobis_rounding_is_independent_of_partitioning(client):
    X, y = np.random.default_rng(0).integers(0, 9, (40, 3)) / 10, np.arange(40) % 3
    parameters = {"metric": "mahalanobis", "metric_params": {"VI": np.eye(3) + 0.3}, "class_weight": [{0: 2}]}
    distributed = nearleaf.dask.KNeighborsClassifier(**parameters).fit(da.from_array(X, ((2, 30, 8), 3)), y)
    assert_same_results(distributed, nearleaf.KNeighborsClassifier(**parameters).fit(X, y), da.from_array(X, 25), X)


def test_cluster_model_supports_repr_and_pickle_and_rejects_export(client, customer_data, split_frame, tmp_path):
    X, y = customer_data
    model = nearleaf.dask.KNeighborsClassifier().fit(split_frame(X, 50), y)
    nearleaf.save(model, tmp_path / "model")
    assert "KNeighborsClassifier" in model._repr_html_()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert model.kneighbors_graph(split_frame(X, 7)).shape == (120, 120)
    with pytest.raises(nearleaf.InputError, match="To export it"):
        nearleaf.export(model, "html")
    with pytest.raises(nearleaf.InputError, match="no rows to score"):
        model.score(split_frame(X[:0]), y[:0])
