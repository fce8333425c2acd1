"""The whole k-NN classifier against scikit-learn: sparse text, mixed tables, tuning, one row, and accuracy.

The accuracy table needs the real tables in $NEARLEAF_REFERENCE_DIR/data.
"""

import os
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris, make_classification
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.harness import NEARLEAF_NAME, ResultTable, compare_runtimes
from nearleaf import KNeighborsClassifier, KNeighborsClassifierCV
from nearleaf.runtime.threads import count_usable_cores

PEER = "scikit-learn"
ACCURACY_TABLES = (
    *("breast-cancer", "car", "credit-g", "dating", "diabetes", "glass", "hypothyroid", "kr-vs-kp", "labor"),
    *("soybean", "splice", "tic-tac-toe", "vote"),
)


def make_tfidf_rows(row_count: int, words_per_text: int, stop_words: int) -> tuple[sparse.csr_array, np.ndarray]:
    """TF-IDF rows over 50,000 words drawn by Zipf's law, a fifth of them by the law of one of 20 topics."""
    random, vocabulary = np.random.default_rng(0), 50_000
    topics = random.integers(20, size=row_count)
    rows = np.arange(row_count).repeat(1 + random.poisson(words_per_text * random.lognormal(-0.125, 0.5, row_count)))
    frequencies = 1 / np.arange(1 + stop_words, 1 + stop_words + vocabulary)
    words = random.choice(vocabulary, len(rows), p=frequencies / frequencies.sum())
    words = np.where(random.random(len(rows)) < 0.2, (words + 1000 * (1 + topics[rows])) % vocabulary, words)
    counts = sparse.csr_array((np.ones(len(rows)), (rows, words)), shape=(row_count, vocabulary))
    return sparse.csr_array(TfidfTransformer().fit_transform(counts)), topics


def make_customers(row_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return six numeric and eight categorical columns, some skewed and some with missing values."""
    random = np.random.default_rng(0)
    numbers, labels = make_classification(row_count, 14, n_informative=8, random_state=0)
    table = pd.DataFrame({f"number {j}": np.exp(numbers[:, j] / 2) if j % 2 else numbers[:, j] for j in range(6)})
    for j, category_count in enumerate((2, 3, 5, 6, 7, 9, 15, 40), start=6):
        quantiles = numbers[:, j].argsort().argsort() / row_count
        table[f"word {j}"] = [f"w{code}" for code in (quantiles**2 * category_count).astype(int)]
    for name in ("number 1", "word 9", "word 12"):
        table[name] = table[name].mask(random.random(row_count) < 0.05)
    return table, labels


def make_preprocessor() -> Pipeline:
    """Impute, one-hot encode and scale, into a dense matrix, on which scikit-learn's k-NN is fastest."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (words, make_column_selector(dtype_exclude="number")),
        sparse_threshold=0,
    )


def bind_fit_predict(estimator, rows, labels, train_count: int):
    train, train_labels, queries = rows[:train_count], labels[:train_count], rows[train_count:]
    return lambda: estimator.fit(train, train_labels).predict(queries)


def compare_sparse_text(results: ResultTable, words_per_text: int, stop_words: int, metric: str, goal: float) -> None:
    rows, topics = make_tfidf_rows(22_000, words_per_text, stop_words)
    estimators = {
        NEARLEAF_NAME: KNeighborsClassifier(metric=metric),
        PEER: neighbors.KNeighborsClassifier(metric=metric),
        f"{PEER}, n_jobs": neighbors.KNeighborsClassifier(metric=metric, n_jobs=count_usable_cores()),
    }
    comparison = compare_runtimes(
        {name: bind_fit_predict(estimator, rows, topics, 20_000) for name, estimator in estimators.items()}, 2
    )
    expected = np.sort(pairwise_distances(rows[-50:], rows[:20_000], metric), axis=1)[:, :5]
    np.testing.assert_allclose(estimators[NEARLEAF_NAME].kneighbors(rows[-50:])[0], expected, atol=1e-7)
    results.add_row(
        job=f"sparse, {metric}: 20,000 texts of {words_per_text} words, 2,000 queries", **comparison.format_cells(goal)
    )


def compare_mixed_table(results: ResultTable, name: str, rows: pd.DataFrame, labels: np.ndarray) -> None:
    train_count = len(rows) - 8000
    estimators = {
        NEARLEAF_NAME: KNeighborsClassifier(),
        PEER: make_pipeline(make_preprocessor(), neighbors.KNeighborsClassifier()),
    }
    comparison = compare_runtimes(
        {name: bind_fit_predict(estimator, rows, labels, train_count) for name, estimator in estimators.items()}
    )
    accuracies = {name: np.mean(predicted == labels[train_count:]) for name, predicted in comparison.outputs.items()}
    assert accuracies[NEARLEAF_NAME] > accuracies[PEER] - 0.02, accuracies
    results.add_row(
        job=f"mixed, {name}: {train_count:,} x {rows.shape[1]}, 8,000 queries", **comparison.format_cells(10)
    )


def compare_k_search(results: ResultTable) -> None:
    rows, labels = make_classification(10_000, 20, n_informative=10, n_classes=3, random_state=0)
    grid = {"n_neighbors": range(1, 31)}
    model = KNeighborsClassifierCV(**grid, weights="uniform", metric="euclidean", scale=None, feature_weights=None)
    search = GridSearchCV(neighbors.KNeighborsClassifier(), grid)
    comparison = compare_runtimes(
        {NEARLEAF_NAME: partial(model.fit, rows, labels), "GridSearchCV": partial(search.fit, rows, labels)}, 2
    )
    assert model.best_score_ == search.estimator.set_params(**model.best_params_).fit(rows, labels).score(None, labels)
    results.add_row(job="choosing among 30 values of k: 10,000 x 20", **comparison.format_cells(50))


def compare_single_row(results: ResultTable, as_frame: bool) -> None:
    rows, labels = load_iris(return_X_y=True, as_frame=as_frame)
    estimators = {NEARLEAF_NAME: KNeighborsClassifier(), PEER: neighbors.KNeighborsClassifier()}
    jobs = {name: partial(estimator.fit(rows, labels).predict, rows[60:61]) for name, estimator in estimators.items()}
    comparison = compare_runtimes(jobs, repeat_count=7, call_count=200)
    assert comparison.outputs[NEARLEAF_NAME] == comparison.outputs[PEER]
    results.add_row(job=f"one row: iris, {'pandas' if as_frame else 'NumPy'}", **comparison.format_cells(10))


def compare_accuracy(directory: Path) -> None:
    """Five outer folds. The peer's k and weights are grid-searched within each, on columns prepared once."""
    results, means = ResultTable("Accuracy on raw tables, by outer cross-validation"), []
    grid = {"n_neighbors": [1, 3, 5, 7, 9, 11, 15, 21, 31], "weights": ["uniform", "distance"]}
    for name in ACCURACY_TABLES:
        table = pd.read_csv(directory / f"{name}.csv", keep_default_na=False, na_values=[""])
        rows, labels = table.iloc[:, :-1].dropna(axis=1, how="all"), table.iloc[:, -1].to_numpy()
        rows = rows.astype(dict.fromkeys(rows.select_dtypes(bool), int))
        search = GridSearchCV(neighbors.KNeighborsClassifier(), grid, cv=StratifiedKFold(shuffle=True, random_state=0))
        estimators, scores = (KNeighborsClassifierCV(), make_pipeline(make_preprocessor(), search)), []
        for train, test in StratifiedKFold(shuffle=True, random_state=1).split(rows, labels):
            fitted = (estimator.fit(rows.iloc[train], labels[train]) for estimator in estimators)
            scores.append([estimator.score(rows.iloc[test], labels[test]) for estimator in fitted])
        means.append(np.mean(scores, axis=0))
        results.add_row(table=name, **_format_accuracy_cells(*means[-1]))
    results.add_row(table="mean", **_format_accuracy_cells(*np.mean(means, axis=0)))


def _format_accuracy_cells(accuracy: float, peer_accuracy: float) -> dict[str, str]:
    gain = f"{100 * (accuracy - peer_accuracy):+.1f}"
    return {NEARLEAF_NAME: f"{accuracy:.3f}", "pipeline": f"{peer_accuracy:.3f}", "points gained": gain}


def main(name_filter: str = "") -> None:
    warnings.simplefilter("ignore", UserWarning)  # rare classes and unseen categories in the folds
    results = ResultTable("k-NN against scikit-learn")
    jobs = {
        "sparse long": partial(compare_sparse_text, results, 150, 0, "cosine", 4),
        "sparse short": partial(compare_sparse_text, results, 10, 100, "cosine", 4),
        "sparse euclidean": partial(compare_sparse_text, results, 150, 0, "euclidean", 1),
        "mixed generated": lambda: compare_mixed_table(results, "generated", *make_customers(48_000)),
        "choosing k": partial(compare_k_search, results),
        "one row NumPy": partial(compare_single_row, results, False),
        "one row pandas": partial(compare_single_row, results, True),
    }
    if reference := os.environ.get("NEARLEAF_REFERENCE_DIR"):
        adult = pd.read_parquet(Path(reference) / "data/adult.parquet")
        jobs["mixed adult"] = partial(
            compare_mixed_table, results, "adult", adult.iloc[:, :-1], adult.iloc[:, -1].to_numpy()
        )
        jobs["accuracy"] = partial(compare_accuracy, Path(reference) / "data")
    for name, job in jobs.items():
        if name_filter in name:
            job()
