"""The models behind the sample files in `released/`. Between them they store every key and tag of format 1."""

import numpy as np
from scipy import sparse

from nearleaf import C45Classifier, KNeighborsClassifier, read_table

ROW_COUNT = 24
QUERIES = {
    "size": [1.5, None, 30],
    "color": ["grün", "pink", None],
    "day": ["2024-01-15", "2024-02-01", None],
    "spare": [None] * 3,
}
SPARSE_QUERIES = [[1, 0, 0], [0, 2, 1]]


def read_training_table(directory):
    """Return (X, y) from a file with an identifier, an empty column and non-default parse settings."""
    colors = ["grün", "rot", "NA", "weiß"]
    lines = [
        f"P{i:03};{'NA' if i == 5 else f'{i * 7 % 11},5'};{colors[i % 4]};{13 + i % 9}/01/2024;-;{'ab'[i % 3 == 0]}"
        for i in range(ROW_COUNT)
    ]
    (path := directory / "training.csv").write_bytes(
        "\n".join(["id;size;color;day;spare;label", *lines]).encode("cp1252")
    )
    table = read_table(path, encoding="cp1252", missing=["-"])
    return table.drop("label"), table.column("label")


def fit_samples(directory):
    """Return {file name: (fitted estimator, queries)}."""
    X, y = read_training_table(directory)
    sample_weight = np.arange(ROW_COUNT) % 5 / 2
    class_weight = {"a": 1, "b": 2.5}
    tree = C45Classifier(
        max_depth=4, min_samples_leaf=1, confidence=0.4, class_weight=class_weight, categorical_features=["color"]
    )
    dense_knn = KNeighborsClassifier(
        3,
        weights="distance",
        algorithm="brute",
        leaf_size=7,
        p=1,
        scale="range",
        feature_weights={"size": 2, "day": 0.5},
        ties="include",
        class_weight=class_weight,
    )
    sparse_rows = sparse.csr_array(np.arange(18.0).reshape(6, 3) % 4)
    return {
        "tree-weighted-1": (tree.fit(X, y, sample_weight), QUERIES),
        "knn-weighted-1": (dense_knn.fit(X, y, sample_weight), QUERIES),
        "knn-sparse-1": (
            KNeighborsClassifier(2, p=np.inf, metric="cosine").fit(sparse_rows, np.arange(6) % 2),
            SPARSE_QUERIES,
        ),
    }
