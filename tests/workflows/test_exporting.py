"""Options and errors of `export` and `nearleaf export`."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from nearleaf import ID3Classifier, InputError, export
from nearleaf.modelfile import write_model
from nearleaf.workflows.exporting import FORMATS
from tests.exports.cases import fit_knn_model, fit_tree_model, read_features_and_target

WITHOUT_HEAVY_IMPORTS = """
import sys
sys.modules.update(sklearn=None, numba=None)
from nearleaf.cli.export import FORMATS, run_export_command

for to in FORMATS:
    run_export_command("tennis.nearleaf", to)
run_export_command("near.nearleaf", "html")
"""


@pytest.fixture(scope="module")
def tennis(examples):
    return fit_tree_model(*read_features_and_target(examples / "play_tennis.csv"), target="Play")


@pytest.fixture
def run_export(cli, tennis, tmp_path):
    write_model(tennis, tmp_path / "tennis.nearleaf")
    return partial(cli, "export", "tennis.nearleaf")


@pytest.mark.parametrize("to", FORMATS)
def test_command_output_matches_function(run_export, tennis, to):
    result = run_export("--to", to)
    assert (result.out, result.err) == (export(tennis, to), "")


def test_exports_do_not_import_sklearn_or_numba(run_export, tmp_path):
    write_model(fit_knn_model({"x": np.arange(12), "y": [0, 1] * 6}, list("aaaaaabbbbbb")), tmp_path / "near.nearleaf")
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_HEAVY_IMPORTS], cwd=tmp_path, timeout=60)
    assert b"digraph" in printed
    assert b"Accuracy against k" in printed


def test_output_suffix_selects_format(run_export, tennis, tmp_path):
    run_export("-o", "tree.SQL", "--dialect", "Postgres", "--table", "days")
    assert (tmp_path / "tree.SQL").read_text("utf-8") == export(tennis, "sql", dialect="postgresql", table="days")


def test_json_output_file_matches_json_flag(run_export, tmp_path):
    run_export("--to", "rules", "-o", "rules.json")
    assert json.loads((tmp_path / "rules.json").read_text("utf-8")) == run_export("--to", "rules", "--json").json


def test_rules_json_keys_and_values(run_export):
    (rule,) = run_export("--to", "rules", "--top", "1", "--predicting", "yes", "--json").json["rules"]
    assert rule == {
        "conditions": ["Outlook = Overcast"],
        "prediction": "Yes",
        "rows": 4,
        "rate": 1,
        "lift": pytest.approx(14 / 9),
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to", "sql", "--top", "3"], "--top goes with --to rules, not with --to sql"),
        (["--to", "sql", "--dialect", "oracle"], "no SQL dialect 'oracle'"),
        (["-o", "tree.png"], "write OUT.svg"),
        (["-o", "tennis.nearleaf"], "would overwrite"),
    ],
)
def test_invalid_flags_print_one_error_line(run_export, arguments, message):
    result = run_export(*arguments, status=1)
    assert (result.out, result.err.count("\n")) == ("", 1)
    assert message in result.err


@pytest.mark.parametrize("to", [to for to in FORMATS if to != "html"])
def test_knn_model_rejects_tree_formats(to):
    with pytest.raises(InputError, match=f"k-NN model cannot be exported to {to}.*train a tree"):
        export(fit_knn_model([[1], [2]], ["a", "b"], n_neighbors=1), to)


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        ("png", {}, "Cannot export to 'png'. The formats are 'text', "),
        ("sql", {"tabel": "t"}, "no option 'tabel'. It takes 'table', "),
        ("sql", {"table": ""}, "not a valid SQL identifier"),
        ("rules", {"top": 0}, "top must be an integer"),
        ("svg", {"max_nodes": 2.5}, "max_nodes must be an integer"),
    ],
)
def test_error_names_invalid_option(tennis, to, options, message):
    with pytest.raises(InputError, match=message):
        export(tennis, to, **options)


def test_unfitted_estimator_is_rejected():
    with pytest.raises(InputError, match="not fitted"):
        export(ID3Classifier())
    assert "x0 <= 1.5: a" in export(ID3Classifier().fit([[1], [2]], ["a", "b"]))
