"""The other tree learners, each set to grow a full tree from a data frame as fast as it can."""

import logging
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

from nearleaf.runtime.threads import count_usable_cores

C50_PROGRAM = """
table <- read.csv(commandArgs(TRUE)[1], na.strings = "", stringsAsFactors = TRUE)
cat(C50::C5.0(table[-ncol(table)], factor(table[[ncol(table)]]))$output)
"""


def make_sklearn_tree(X):
    """Return scikit-learn's tree, after an encoder if X has text. It fits faster on ordinal than on one-hot codes."""
    tree = DecisionTreeClassifier(criterion="entropy", random_state=0)
    text = list(X.select_dtypes(exclude="number"))
    if not text:
        return tree
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, dtype="float32")
    return make_pipeline(make_column_transformer((encoder, text), remainder="passthrough"), tree)


def fit_ydf(X, y):
    """Fit ydf's CART. With validation_ratio=0 it skips pruning."""
    import ydf

    logging.getLogger("absl").setLevel(logging.ERROR)
    learner = ydf.CartLearner(
        label="label", max_depth=-1, min_examples=2, validation_ratio=0.0, num_threads=count_usable_cores()
    )
    return learner.train(X.assign(label=y), verbose=0)


def measure_c50_seconds(X, y):
    """The time that C5.0 prints, to a tenth of a second; None without R's package C50."""
    if not shutil.which("Rscript"):
        return None
    # C5.0 parses a text file, so names and values are replaced with safe tokens.
    sanitized = {
        f"x{j}": values
        if pd.api.types.is_numeric_dtype(values)
        else "c" + values.astype("category").cat.codes.astype(str)
        for j, (_, values) in enumerate(X.assign(label=y).items())
    }
    table = pd.DataFrame(sanitized).replace("c-1", None)
    with tempfile.TemporaryDirectory() as directory:
        table.to_csv(path := Path(directory, "table.csv"), index=False, float_format="%.7g")
        process = subprocess.run(["Rscript", "-e", C50_PROGRAM, path], capture_output=True, text=True)
    printed = re.search(r"Time: ([\d.]+) secs", process.stdout)
    return max(float(printed[1]), 0.05) if printed else None
