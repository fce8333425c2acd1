"""Saving and loading of the neighbors estimators, memory mapping, narrow dtypes and `build_index`."""

import gzip
import io
import mmap

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nearleaf
from nearleaf import InputError, KNeighborsClassifier, KNeighborsClassifierCV, NearestNeighbors, load, save
from nearleaf.neighbors.engines.kd_tree import KdTreeEngine
from nearleaf.neighbors.engines.quantized.table import QuantizedTable

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")

RANDOM = np.random.default_rng(0)
ROWS, LABELS = RANDOM.normal(size=(300, 20)), RANDOM.integers(3, size=300)
TABLE = pd.DataFrame({"size": [1, 2, np.nan, 4] * 5, "color": ["red", None, "blue", "red", "red"] * 4})


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


@pytest.mark.parametrize("X", [TABLE, sparse.csr_array(ROWS[:20].clip(0))], ids=["table", "sparse"])
@pytest.mark.parametrize("use_mmap", [False, True])
@pytest.mark.parametrize(
    ("class_name", "params", "method"),
    [
        ("NearestNeighbors", {"radius": 3, "n_neighbors": 2}, "radius_neighbors_graph"),
        ("KNeighborsTransformer", {"mode": "connectivity"}, "transform"),
        ("RadiusNeighborsTransformer", {"radius": 3, "metric": "manhattan"}, "transform"),
        ("KNeighborsRegressor", {"ties": "include", "n_jobs": 1}, "predict"),
        ("RadiusNeighborsRegressor", {"radius": 4, "weights": "distance"}, "predict"),
        ("RadiusNeighborsClassifier", {"outlier_label": -1}, "predict"),
    ],
)
def test_loaded_estimator_equals_saved_estimator(tmp_path, class_name, params, method, use_mmap, X):
    model = getattr(nearleaf, class_name)(**params).fit(X, LABELS[:20])
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model", mmap=use_mmap)
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    actual, expected = (getattr(each, method)(X) for each in (loaded, model))
    np.testing.assert_array_equal(*(each.toarray() if sparse.issparse(each) else each for each in (actual, expected)))


def test_commands_reject_a_model_that_is_not_a_classifier(cli):
    save(nearleaf.RadiusNeighborsClassifier().fit(TABLE, LABELS[:20]), "model.nearleaf")
    TABLE.to_csv("rows.csv", index=False)
    assert "holds a RadiusNeighborsClassifier" in cli("predict", "model.nearleaf", "rows.csv", status=1).err


def test_mapped_rows_are_aligned_and_survive_updates_and_saving(tmp_path):
    save(NearestNeighbors().fit(ROWS), path := tmp_path / "model")
    model = load(path, mmap=True)
    matrix = model.model_.dataset.matrix
    assert is_mapped(matrix)
    assert matrix.ctypes.data % 64 == 0
    save(model.remove_rows(0).partial_fit(ROWS[:1]), path)
    for each in (model, load(path)):
        assert each.kneighbors(ROWS[:2], 1)[1].tolist() == [[300], [1]]


def test_mapping_verifies_checksums(tmp_path):
    save(NearestNeighbors().fit(ROWS), path := tmp_path / "model")
    path.write_bytes(path.read_bytes().replace(ROWS[150, :1].tobytes(), bytes(8)))
    with pytest.raises(InputError, match="corrupt"):
        load(path, mmap=True)


def test_file_objects_round_trip(tmp_path):
    model, buffer = KNeighborsClassifier().fit(ROWS, LABELS), io.BytesIO()
    buffer.write(b"header")
    save(model, buffer)
    buffer.seek(6)
    with gzip.open(tmp_path / "model.gz", "wb") as file:
        save(model, file)
    with (tmp_path / "model").open("wb") as file:
        save(model, file)
    with gzip.open(tmp_path / "model.gz") as compressed, (tmp_path / "model").open("rb") as plain:
        with pytest.raises(InputError, match="not this GzipFile"):
            load(compressed, mmap=True)
        copies = load(buffer), load(compressed), load(plain, mmap=True)
    assert is_mapped(copies[-1].model_.dataset.matrix)
    for copy in copies:
        np.testing.assert_array_equal(copy.predict_proba(ROWS), model.predict_proba(ROWS))
    with pytest.raises(InputError, match="mode 'wb'"):
        save(model, io.StringIO())
    with pytest.raises(InputError, match="not a nearleaf model"):
        load(io.BytesIO(b"text"))


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
@pytest.mark.parametrize(
    "params",
    [{"algorithm": "kd_tree", "scale": "standard"}, {"metric": "cosine"}, {"feature_weights": "gain", "p": 1}],
)
def test_narrow_rows_keep_their_width_and_their_results(each_compile_mode, dtype, params):
    rows = (ROWS * 30).clip(-128, 127).astype(dtype)
    model = KNeighborsClassifier(**params).fit(rows[:-1], LABELS[:-1]).partial_fit(rows[-1:], LABELS[-1:])
    save(model, file := io.BytesIO())
    expected = KNeighborsClassifier(**params).fit(rows.astype(np.float64), LABELS)
    for each in (model.build_index(), load(io.BytesIO(file.getvalue()))):
        assert each.model_.dataset.matrix.dtype == dtype
        for queries in (ROWS[:20] * 30, None):
            np.testing.assert_equal(each.kneighbors(queries), expected.kneighbors(queries))


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_narrow_rows_are_tuned_and_explained_like_wide_rows(dtype):
    rows = (ROWS[:60, :4] * 30).clip(-128, 127).astype(dtype)
    narrow, wide = (KNeighborsClassifierCV().fit(X, LABELS[:60]) for X in (rows, rows.astype(np.float32)))
    assert narrow.best_params_ == wide.best_params_
    assert nearleaf.explain(narrow, rows[:2]).to_data() == nearleaf.explain(wide, rows[:2]).to_data()


@pytest.mark.parametrize(("column_count", "repeat_count"), [(3, 1), (64, 1), (3, 10)])
def test_no_query_builds_an_engine_after_build_index(monkeypatch, column_count, repeat_count):
    builds = []
    for owner, name in [(QuantizedTable, "_pack_rows"), (KdTreeEngine, "_pack_leaves")]:
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, original=original: builds.append(1) or original(*args))
    rows = np.random.default_rng(0).normal(size=(6000, column_count))
    model = NearestNeighbors().fit(rows.repeat(repeat_count, axis=0)).build_index()
    assert builds
    builds.clear()
    for queries in (*rows[:30, None], rows[:3000], rows[:1]):
        model.kneighbors(queries)
        model.radius_neighbors(queries, 0.1)
    assert not builds
