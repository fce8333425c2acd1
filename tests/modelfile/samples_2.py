"""The models behind the format 2 files in `released/`. `python -m tests.modelfile.samples_2` writes missing ones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import nearleaf

RELEASED = Path(__file__).parent / "released"
QUERIES = {
    "price": ["$1,500", None, "$20"],
    "color": ["red", "pink", None],
    "size": ["large", "small", None],
    "born": ["25/03/55", None, "01/02/99"],
    "month": ["2024-03", "2023-12", None],
    "time": ["16:30", None, "08:00"],
    "wait": ["59:30", "1:10:00", None],
    "member": [1, 0, None],
}


def make_training_table():
    """Return (X, y) with a column of every type."""
    rng, row_count = np.random.default_rng(0), 90
    draws = {name: rng.integers(3, size=row_count) for name in QUERIES}
    values = {
        "price": ["$25.50", "$1,000", "$2,000"],
        "color": ["red", "green", None],
        "size": ["small", "medium", "large"],
        "born": ["25/03/55", "14/07/70", "30/05/88"],
        "month": ["2024-01", "2024-02", "2024-03"],
        "time": ["9:05", "12:00", "18:45"],
        "wait": ["12:30", "59:30", "1:00:10"],
        "member": [0, 1, 1],
    }
    X = pd.DataFrame({name: [values[name][index] for index in draws[name]] for name in QUERIES})
    X["size"] = pd.Categorical(X["size"], values["size"], ordered=True)
    return X, np.where(sum(draws.values()) + draws["color"] % 2 + draws["member"] > 10, "yes", "no")


def fit_samples():
    """Return {file name: fitted estimator}."""
    X, y = make_training_table()
    return {
        "cart-2": nearleaf.train_model(X.assign(y=y), target="y", model="cart", threshold=0.3, positive="yes").model,
        "tree-2": nearleaf.train_model(X.assign(y=y), target="y", model="id3", cost={"yes": 3}).model,
        "knn-2": nearleaf.KNeighborsClassifier(feature_weights="learned", weights="gaussian", n_jobs=1).fit(X, y),
        "knn-regressor-2": nearleaf.KNeighborsRegressor().fit(X, np.arange(len(X)) / 2),
        "neighbors-2": nearleaf.NearestNeighbors(n_neighbors=3).fit(X),
    }


def compute_answers(estimator):
    """Return the result of each query method that `estimator` has."""
    answers = {
        name: getattr(estimator, name)(QUERIES) for name in ("predict", "predict_proba") if hasattr(estimator, name)
    }
    if hasattr(estimator, "kneighbors"):
        answers["distances"], answers["indices"] = estimator.kneighbors(QUERIES)
    return {name: array.tolist() for name, array in answers.items()}


if __name__ == "__main__":
    for name, estimator in fit_samples().items():
        if not (path := RELEASED / f"{name}.nearleaf").exists():
            nearleaf.save(estimator, path)
            path.with_suffix(".json").write_text(json.dumps(compute_answers(estimator)) + "\n")
