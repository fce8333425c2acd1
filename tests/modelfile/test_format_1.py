"""Format 1 is frozen. The sample files were written by release 0.1.0 and are never regenerated."""

import json
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from nearleaf import load, save
from nearleaf.modelfile import FORMAT_VERSION
from nearleaf.modelfile.migrations import migrate_contents
from tests.modelfile.contents import assert_contains, read_contents
from tests.modelfile.samples import fit_samples

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")

RELEASED = Path(__file__).parent / "released"
SAMPLE_NAMES = ["tree-weighted-1", "knn-weighted-1", "knn-sparse-1"]
STORED_KEYS = {
    "": "format version written_by parameters schema settings classes target tree feature_weights training_set",
    "parameters": "categorical_features",
    "schema": "n_inputs input_names positions complete kinds categories left_out conventions",
    "schema.conventions": "decimal date_order encoding missing missing_words empty_columns unnamed_columns",
    "settings": "algorithm max_depth min_samples_leaf confidence class_weight n_neighbors weights leaf_size p metric "
    "metric_params scale feature_weights ties",
    "tree": "feature threshold low high branch child_start class_start class_codes class_totals class_factors",
    "training_set": "matrix outputs weights rows identifiers",
    "training_set.matrix": "data indices indptr",
    "training_set.outputs": "classes codes name",
    "training_set.identifiers": "name kind values levels declared text exact",
}
USER_MAPPINGS = {"schema.left_out", "settings.class_weight", "settings.feature_weights"}  # keyed by column or class


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return fit_samples(tmp_path_factory.mktemp("samples"))


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return members | {"model.json": json.loads(members["model.json"]) | {"written_by": None}}


def collect_keys(value, parent=""):
    """Yield (parent path, key) for each key below `value`."""
    if isinstance(value, list):
        for element in value:
            yield from collect_keys(element, parent)
    elif isinstance(value, dict) and parent not in USER_MAPPINGS:
        for key, child in value.items():
            yield parent, key
            yield from collect_keys(child, f"{parent}.{key}".lstrip("."))


def collect_stored_keys(path):
    return set(collect_keys(read_members(path)["model.json"]))


def test_sample_files_contain_every_key_and_tag():
    keys = set().union(*(collect_stored_keys(RELEASED / f"{name}.nearleaf") for name in SAMPLE_NAMES))
    tags = {(parent, key) for parent, key in keys if key.startswith("$")}
    assert keys - tags == {(parent, key) for parent, names in STORED_KEYS.items() for key in names.split()}
    assert {key for _, key in tags} == {"$array", "$objects", "$pairs", "$float"}


@pytest.mark.parametrize("name", [*SAMPLE_NAMES, "tree-1", "knn-1"])
def test_loading_and_saving_preserves_every_migrated_value(tmp_path, name):
    save(load(RELEASED / f"{name}.nearleaf"), tmp_path / "model")
    migrated = migrate_contents(read_contents(RELEASED / f"{name}.nearleaf"))
    assert (migrated["version"], migrated["model_type"]) == (FORMAT_VERSION, name.split("-")[0])
    assert_contains(read_contents(tmp_path / "model"), migrated)


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_sample_file_gives_its_released_probabilities(samples, name):
    estimator, queries = samples[name]
    loaded = load(RELEASED / f"{name}.nearleaf")
    assert loaded.get_params() == estimator.get_params()
    expected = json.loads((RELEASED / "probabilities.json").read_text())[name]
    assert_allclose(loaded.predict_proba(queries), expected, rtol=1e-12)
