"""The keys and values of --json are a public format. The files in json_samples/ were written by release 0.1.0."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

SAMPLE_DIRECTORY = Path(__file__).with_name("json_samples")
TRAIN_TREE = "train customers.csv --model c45 --confidence 0.5 --min-samples-leaf 2 --positive yes -o model.nearleaf"
TRAIN_KNN = "train customers.csv --model knn -k 2 --weights uniform --metric euclidean -o model.nearleaf"
TRAIN_KNN += " --scoring accuracy"
QUERY = "age=? plan=basic member=true since=2024-02-01"

# Sample name -> commands. The last command's output is the sample.
COMMANDS = {
    "train_tree": [TRAIN_TREE],
    "train_knn": [TRAIN_KNN],
    "evaluate": [TRAIN_TREE, "evaluate model.nearleaf customers.csv --positive yes"],
    "predict": [TRAIN_TREE, f"predict model.nearleaf {QUERY} --proba"],
    "export_rules": [TRAIN_TREE, "export model.nearleaf --to rules --top 2"],
    "explain_tree": [TRAIN_TREE, "explain model.nearleaf customers.csv --row 6"],
    "explain_knn": [TRAIN_KNN, "explain model.nearleaf customers.csv --row 6"],
    "steps_id3": [f"steps customers.csv {QUERY} --model id3 --depth 1"],
    "steps_c45": ["steps customers.csv --model c45 --depth 3"],
    "steps_knn": [f"steps customers.csv {QUERY} -k 1 --scale range"],
}


def assert_contains(actual, expected, path="$"):
    """Assert that `actual` has every key and value of `expected`. New keys are allowed."""
    if isinstance(expected, dict):
        assert [key for key in actual if key in expected] == list(expected), path
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert type(actual) is type(expected), path
        assert actual == (pytest.approx(expected, rel=1e-9) if isinstance(expected, float) else expected), path


@pytest.mark.parametrize("name", COMMANDS)
def test_json_output_matches_released_sample(cli, name):
    shutil.copy(SAMPLE_DIRECTORY / "customers.csv", ".")
    results = [cli(*shlex.split(command), "--json") for command in COMMANDS[name]]
    assert_contains(results[-1].json, json.loads((SAMPLE_DIRECTORY / f"{name}.json").read_text("utf-8")))
