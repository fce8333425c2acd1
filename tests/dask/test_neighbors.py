import io

import dask.array as da
import numpy as np
import pytest

import nearleaf
import nearleaf.dask

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")


def reload_model(model):
    nearleaf.save(model, file := io.BytesIO())
    return nearleaf.load(io.BytesIO(file.getvalue()))


def test_search_matches_local_model(client, customer_data, split_frame):
    X, _ = customer_data
    queries = X.head(9).assign(visits=[np.nan, 1, 2] * 3)
    distributed, local = (
        nearleaf.dask.NearestNeighbors().fit(split_frame(X, 0, 2, 70)),
        nearleaf.NearestNeighbors().fit(X),
    )
    lazy = distributed.kneighbors(split_frame(queries, 0, 4))
    np.testing.assert_equal(da.compute(*lazy), local.kneighbors(queries))
    np.testing.assert_equal(reload_model(distributed).kneighbors(queries), local.kneighbors(queries))
    actual, expected = distributed.radius_neighbors(split_frame(queries, 4), 1.5), local.radius_neighbors(queries, 1.5)
    assert sum(map(len, expected[1])) > 20
    np.testing.assert_equal([*map(list, actual)], [*map(list, expected)])
    with pytest.raises(nearleaf.InputError, match="cannot be updated"):
        distributed.remove_rows(0)


@pytest.mark.parametrize(("shape", "params"), [((120,), {}), ((120, 2), {"ties": "include", "weights": "distance"})])
def test_regressor_matches_local_model(client, customer_data, split_frame, shape, params):
    X, rng = customer_data[0], np.random.default_rng(0)
    y, weights, queries = rng.normal(size=shape), rng.choice([0, 1, 3.5], 120), X.head(20)
    distributed = nearleaf.dask.KNeighborsRegressor(**params).fit(split_frame(X, 2, 70), da.from_array(y, 50), weights)
    local = nearleaf.KNeighborsRegressor(**params).fit(X, y, weights)
    for model in (distributed, local, reload_model(distributed)):
        lazy = model.predict(split_frame(queries, 0, 11))
        np.testing.assert_array_equal(lazy.compute(), local.predict(queries), strict=True)
