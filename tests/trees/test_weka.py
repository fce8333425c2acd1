"""Compare with Weka's J48 and Id3 on real tables: by recorded results and, if Weka is installed, row by row."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nearleaf import C45Classifier
from nearleaf.data.dataset import make_dataset
from nearleaf.data.encoding import encode_table
from nearleaf.models.tree import TreeParams, fit_tree, trace_tree
from nearleaf.trees.prediction import find_decision_path
from nearleaf.trees.tree import LEAF

pytestmark = pytest.mark.filterwarnings("ignore::nearleaf.NearleafWarning")

WEKA_JAR = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
CATEGORICAL = ["watermelon-2.0", "contact-lenses", "tic-tac-toe", "car", "splice", "kr-vs-kp", "nursery"]
NUMERIC_OR_INCOMPLETE = [
    *("watermelon-3.0", "labor", "glass", "breast-cancer", "vote", "soybean", "diabetes", "credit-g", "dating"),
    *("hypothyroid", "mushroom", "letter", "poker-hand-train", "adult"),
]


def load_table(reference_dir, name):
    """Return the table, the mask of its test rows, and Weka's recorded results."""
    recorded = json.loads((reference_dir / "reference/weka.json").read_text())["tables"][name]
    path = reference_dir / "data" / recorded["file"]
    if path.suffix == ".parquet":
        table = pd.read_parquet(path)
    else:
        nominal = dict.fromkeys([*recorded["nominal"], recorded["target"]], str)
        table = pd.read_csv(path, dtype=nominal, keep_default_na=False, na_values=[""])
    return table, np.arange(len(table)) % 3 == 0, recorded


def fit_and_predict(model, table, test_mask):
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    return model.fit(X[~test_mask], y[~test_mask]).predict(X[test_mask])


def run_weka(learner, table, test_mask, directory):
    """Return Weka's predictions, with None for a row that it leaves unclassified."""
    categories = {
        name: sorted(column.dropna().unique()) for name, column in table.select_dtypes(exclude="number").items()
    }
    coded = table.assign(**{name: pd.Categorical(table[name], values).codes for name, values in categories.items()})
    coded = coded.astype(str).mask(table.isna())
    attribute_types = [
        "{" + ",".join(map(str, range(len(categories[name])))) + "}" if name in categories else "real" for name in table
    ]
    header = (
        "@relation r\n"
        + "".join(f"@attribute x{j} {attribute_type}\n" for j, attribute_type in enumerate(attribute_types))
        + "@data\n"
    )
    for name, rows in (("train", ~test_mask), ("test", test_mask)):
        (directory / f"{name}.arff").write_text(header + coded[rows].to_csv(header=False, index=False, na_rep="?"))
    command = ["java", "-cp", WEKA_JAR, f"weka.classifiers.trees.{learner}", "-t", "train.arff", "-T", "test.arff"]
    printed = subprocess.run([*command, "-p", "0"], cwd=directory, capture_output=True, text=True, check=True).stdout
    codes = re.findall(r"^\s*\d+\s+\d+:\d+\s+(?:\d+:(\d+)|\?)", printed, re.MULTILINE)
    return np.array([categories[table.columns[-1]][int(code)] if code else None for code in codes])


@pytest.mark.parametrize("name", CATEGORICAL + NUMERIC_OR_INCOMPLETE)
@pytest.mark.parametrize(("key", "confidence"), [("j48", 0.25), ("j48_unpruned", None)])
def test_c45_matches_j48_split_count_and_score(compiled, reference_dir, name, key, confidence):
    table, test_mask, recorded = load_table(reference_dir, name)
    model = C45Classifier(confidence=confidence, categorical_features=recorded["nominal"])
    predicted = fit_and_predict(model, table, test_mask)
    assert (predicted == table.iloc[test_mask, -1]).sum() == recorded[key]["correct"]
    assert (model.model_.tree.feature != LEAF).sum() == recorded[key]["tree_size"] - recorded[key]["leaves"]


needs_weka = pytest.mark.skipif(not WEKA_JAR.exists(), reason="Weka is not installed")


@needs_weka
@pytest.mark.parametrize("name", ["labor", "glass", "vote", "soybean", "credit-g", "hypothyroid"])
def test_c45_predictions_match_j48(compiled, reference_dir, name, tmp_path):
    table, test_mask, _ = load_table(reference_dir, name)
    if name == "glass":
        table["RI"] *= 1000  # J48 treats values within 0.00001 as equal
    expected = run_weka("J48", table, test_mask, tmp_path)
    np.testing.assert_array_equal(fit_and_predict(C45Classifier(), table, test_mask), expected)


@needs_weka
@pytest.mark.parametrize("name", CATEGORICAL)
def test_id3_predictions_match_weka_except_for_ties(compiled, reference_dir, name, tmp_path):
    table, _, _ = load_table(reference_dir, name)
    test_mask = np.arange(len(table)) % 7 == 0
    expected = run_weka("Id3", table, test_mask, tmp_path)
    is_classified = ~pd.isna(expected)
    assert is_classified.mean() > 0.5
    dataset = make_dataset(table.iloc[~test_mask, :-1], table.iloc[~test_mask, -1])
    model, queries = fit_tree(dataset, TreeParams("id3")), encode_table(dataset.schema, table[test_mask])
    for row in queries[is_classified & (model.classes[model.predict_codes(queries)] != expected)]:
        path = [visit.node for visit in find_decision_path(model.tree, row)]
        nodes = trace_tree(dataset, model.params, len(path))[1].nodes
        assert any(nodes[node].tied_features for node in path)  # Weka breaks ties between gains by rounding error
