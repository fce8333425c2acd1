"""A corrupt file is rejected or gives a valid model. Kernels are interpreted, so NumPy checks their indices."""

import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from nearleaf import InputError, KNeighborsClassifier, explain, export, load, save
from nearleaf.modelfile.archive import read_archive, write_archive
from nearleaf.runtime.jit import use_compile_mode

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")

RELEASED = Path(__file__).parent / "released"
INVALID_VALUES = [None, True, -1, 0, 1, 3, 2**40, 0.5, np.nan, np.inf, "", "x", [], [1], {}, {"a": 1}, np.zeros(2)]
MORE_EXAMPLES = settings(max_examples=10 * settings().max_examples)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "sparse"
    with warnings.catch_warnings(action="ignore"):
        save(KNeighborsClassifier(2).fit(sparse.eye_array(4), [0, 1, 0, 1]), path)
    return [*sorted(RELEASED.glob("*-1.nearleaf")), path]


def make_query(model):
    values_by_type = {"date": np.datetime64("2020-01-01"), "category": "red"}
    return {feature.name: [values_by_type.get(feature.type, 1.0)] for feature in model.model_.schema.features}


def iterate_entries(contents):
    for key, value in contents.items() if isinstance(contents, dict) else enumerate(contents):
        yield contents, key
        if isinstance(value, dict | list):
            yield from iterate_entries(value)


def corrupt_array(array, data):
    if not array.size or array.dtype.kind not in "iuf" or data.draw(st.integers(0, 3)) == 0:
        return data.draw(st.sampled_from([array[:-1], array[::-1], array[None], array.repeat(2, 0), array == 1]))
    with np.errstate(all="ignore"):
        value = np.array(data.draw(st.sampled_from([-2, -1, 0, 1, 2, 5, 1e9, 0.5, np.nan, np.inf]))).astype(array.dtype)
    array.flat[data.draw(st.integers(0, array.size - 1))] = value
    return array


@MORE_EXAMPLES
@given(st.data())
def test_corrupt_bytes_are_rejected_or_leave_predictions_unchanged(originals, tmp_path_factory, data):
    original, path = data.draw(st.sampled_from(originals)), tmp_path_factory.getbasetemp() / "corrupt"
    content = original.read_bytes()
    offset = data.draw(st.integers(0, len(content) - 1))
    suffix = data.draw(st.sampled_from([content[offset + 1 :], content[offset:], b""]))
    path.write_bytes(content[:offset] + data.draw(st.binary(max_size=2)) + suffix)
    try:
        model = load(path)
    except InputError:
        return
    assert_array_equal(model.predict_proba(make_query(model)), load(original).predict_proba(make_query(model)))


@MORE_EXAMPLES
@given(st.data())
def test_edited_contents_are_rejected_or_give_a_valid_model(originals, tmp_path_factory, data):
    original, path = data.draw(st.sampled_from(originals)), tmp_path_factory.getbasetemp() / "edited"
    with zipfile.ZipFile(original) as archive:
        contents = read_archive(archive, original.stat().st_size)
    container, key = data.draw(st.sampled_from(list(iterate_entries(contents))))
    is_array = isinstance(container[key], np.ndarray) and data.draw(st.integers(0, 5))
    container[key] = corrupt_array(container[key], data) if is_array else data.draw(st.sampled_from(INVALID_VALUES))
    write_archive(contents, path)
    try:
        with use_compile_mode("never"):
            model = load(path)
            probabilities = model.predict_proba(make_query(model))
            outputs = [str(*explain(model, make_query(model))), export(model, "text") if "tree" in contents else "rows"]
    except InputError:
        return
    assert probabilities.sum() == pytest.approx(1)
    assert all(outputs)


def test_object_array_is_never_unpickled(tmp_path):
    class SideEffect:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("model.json", '{"$array": "0.npy"}')
        with archive.open("0.npy", "w") as member:
            np.save(member, np.array([SideEffect()]))
    with pytest.raises(InputError, match="corrupt"):
        load(tmp_path / "model")
    assert not (tmp_path / "unpickled").exists()


def test_compressed_file_is_rejected_before_decompression(tmp_path):
    with zipfile.ZipFile(tmp_path / "model", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", " " * 10**7)
    with pytest.raises(InputError, match="recompressed"):
        load(tmp_path / "model")


def test_boolean_n_neighbors_is_rejected():
    with pytest.raises(InputError, match=r"n_neighbors must be .* of at least 1, not True"):
        KNeighborsClassifier(True).fit([[0], [1]], [0, 1])
