"""The format 2 sample files keep loading with the same answers. They are never regenerated."""

import json

import pytest
from numpy.testing import assert_allclose

from nearleaf import load, save
from nearleaf.data.table import ColumnType
from tests.modelfile.contents import assert_contains, read_contents
from tests.modelfile.samples_2 import RELEASED, compute_answers

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")

PATHS = sorted(RELEASED.glob("*-2.nearleaf"))


def test_sample_files_cover_every_model_type_and_new_column_type():
    contents = [read_contents(path) for path in PATHS]
    assert {each["version"] for each in contents} == {2}
    assert {each["model_type"] for each in contents} == {"tree", "knn", "knn_regressor", "neighbors"}
    column_types = {name for each in contents for name in each["schema"]["column_types"].values()}
    assert column_types == set(ColumnType) - {ColumnType.NUMBER, ColumnType.BOOLEAN}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_sample_file_gives_its_released_answers(path):
    answers = compute_answers(load(path))
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        if isinstance(expected[0], str):
            assert answers[name] == expected
        else:
            assert_allclose(answers[name], expected, rtol=1e-12)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_loading_and_saving_preserves_every_stored_value(path, tmp_path):
    save(load(path), tmp_path / "model")
    assert_contains(read_contents(tmp_path / "model"), read_contents(path))
