"""Every feature and interface on small, medium and large inputs, sorted by the speedup over the fastest peer."""

import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import nearleaf.dask
from benchmarks import data, knn_peers
from benchmarks.commands import NEARLEAF, SCRIPT, make_customers
from benchmarks.harness import NEARLEAF_NAME, Comparison, ResultTable, compare_runtimes, format_duration, run_command

QUERY_COUNTS = {100: 30, 10_000: 2_000, 1_000_000: 1_000}  # by training rows
LARGE = 1_000_000
FRAMES = {"pandas": pd.DataFrame, "Polars": pl.from_pandas, "Arrow": pa.Table.from_pandas}

Functions = dict[str, Callable[[], Any]]
Case = tuple[str, Callable[[], Functions]]  # (name, setup function)


def iter_dense_knn_cases(row_count: int) -> Iterator[Case]:
    wide = 48 if row_count == LARGE else 600

    def set_up(distribution: str, columns: int, dtype: type, k: int, metric: str) -> Functions:
        workload = data.make_workload(distribution, row_count, columns, QUERY_COUNTS[row_count], dtype, seed=7)
        peers = {NEARLEAF_NAME: knn_peers.fit_nearleaf} | knn_peers.get_peers(columns, metric)
        indices = knn_peers.bind_fit_search(knn_peers.fit_nearleaf, workload, k, metric)()
        assert not knn_peers.count_mismatches(workload, indices, metric, sample=5)
        if row_count == LARGE:  # both are several times slower than the other peers at this size
            peers = {name: peer for name, peer in peers.items() if "scikit-learn" not in name}
        return {name: knn_peers.bind_fit_search(peer, workload, k, metric) for name, peer in peers.items()}

    for distribution, columns, dtype, k, metric in [
        ("uniform", 2, np.float64, 1, "euclidean"),
        ("heavy-tailed", 5, np.float32, 500, "euclidean"),
        ("duplicated", 4, np.float64, 7, "euclidean"),
        ("drifting", 11, np.float32, 15, "euclidean"),
        ("uniform", 3, np.float32, 9, "chebyshev"),
        ("heavy-tailed", 24, np.float64, 7, "euclidean"),
        ("uniform", 20, np.float32, 500, "euclidean"),
        ("duplicated", 30, np.float32, 7, "euclidean"),
        ("binary", 40, np.uint8, 7, "euclidean"),
        ("log-normal", 18, np.int64, 3, "manhattan"),
        ("correlated", wide, np.float32, 10, "cosine"),
        ("one wide column", wide, np.float64, 3, "euclidean"),
    ]:
        width = "wide" if columns == wide else f"{columns} columns"
        name = f"k-NN, {metric}, k = {k}: {distribution}, {width}, {np.dtype(dtype)}"
        yield name, partial(set_up, distribution, columns, dtype, min(k, row_count // 2), metric)


def iter_sparse_knn_cases(row_count: int) -> Iterator[Case]:
    def set_up() -> Functions:
        rng, total_count = (
            np.random.default_rng(7),
            row_count + QUERY_COUNTS[row_count] // (5 if row_count == LARGE else 1),
        )
        words = rng.zipf(1.3, (total_count, 12)) % 30_000
        rows = sparse.csr_array(
            (rng.random(words.size), (np.arange(total_count).repeat(12), words.ravel())), (total_count, 30_000)
        )
        return bind_fit_predict(rows[:row_count], rng.integers(5, size=row_count), rows[row_count:], metric="cosine")

    yield "k-NN, cosine: sparse, 30,000 columns", set_up


def iter_many_class_cases(row_count: int) -> Iterator[Case]:
    def set_up() -> Functions:
        workload = data.make_workload("clustered", row_count, 6, QUERY_COUNTS[row_count], seed=7)
        return bind_fit_predict(
            workload.train, np.arange(row_count) % min(3000, row_count // 4), workload.queries, weights="distance"
        )

    yield "k-NN, distance weights: up to 3,000 classes", set_up


def bind_fit_predict(X: Any, y: Any, queries: Any, **parameters: Any) -> Functions:
    import sklearnex.neighbors

    estimator_classes = {
        NEARLEAF_NAME: nearleaf.KNeighborsClassifier,
        "scikit-learn": KNeighborsClassifier,
        "intelex": sklearnex.neighbors.KNeighborsClassifier,
    }
    return {
        name: lambda cls=cls: cls(n_jobs=-1, **parameters).fit(X, y).predict(queries)
        for name, cls in estimator_classes.items()
    }


def add_preprocessing(table: pd.DataFrame, model: Any) -> Any:
    """Return a pipeline of the preprocessing that `table` needs and the scikit-learn `model`."""
    numbers, words = (list(table.select_dtypes(**{how: "number"})) for how in ("include", "exclude"))
    if isinstance(model, DecisionTreeClassifier):
        steps = [
            (FunctionTransformer(np.asarray), numbers),
            (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), words),
        ]
    else:
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        steps = [(make_pipeline(SimpleImputer(), StandardScaler()), numbers), (encoder, words)]
    return make_pipeline(make_column_transformer(*steps), model)


def split_customers(row_count: int) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    table = make_customers(row_count + QUERY_COUNTS[row_count])
    y = table.pop("outcome").to_numpy()
    return table[:row_count], y[:row_count], table[row_count:]


def iter_frame_cases(row_count: int) -> Iterator[Case]:
    def set_up_knn(library: str) -> Functions:
        table, y, query_table = split_customers(row_count)
        X, queries, peer = (
            FRAMES[library](table),
            FRAMES[library](query_table),
            add_preprocessing(table, KNeighborsClassifier()),
        )
        return {
            NEARLEAF_NAME: lambda: nearleaf.KNeighborsClassifier().fit(X, y).predict(queries),
            "scikit-learn": lambda: peer.fit(X, y).predict(queries),
        }

    def set_up_tree(library: str) -> Functions:
        table, y, _ = split_customers(row_count)
        X, part = FRAMES[library](table), slice(20_000)
        peer = add_preprocessing(table, DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2)).fit(
            X[part], y[part]
        )
        model = nearleaf.C45Classifier().fit(X[part], y[part])
        return {NEARLEAF_NAME: partial(model.predict, X), "scikit-learn": partial(peer.predict, X)}

    for library in FRAMES:
        yield f"k-NN: mixed {library} table", partial(set_up_knn, library)
        yield f"C4.5 predict: mixed {library} table", partial(set_up_tree, library)


def iter_tree_fit_cases(row_count: int) -> Iterator[Case]:
    def set_up(estimator_class: type, make: Callable[[], tuple[pd.DataFrame, np.ndarray]]) -> Functions:
        import ydf

        X, y = make()
        peer, whole = add_preprocessing(X, DecisionTreeClassifier(criterion="entropy")), X.assign(label=y)
        forest = ydf.CartLearner(label="label", max_depth=-1, min_examples=2, max_vocab_count=-1, min_vocab_frequency=1)
        peers = {"scikit-learn": lambda: peer.fit(X, y), "ydf": lambda: forest.train(whole, verbose=0)}
        if len(np.unique(y)) > 100:
            del peers["ydf"]  # it would take many minutes
        return {NEARLEAF_NAME: lambda: estimator_class().fit(X, y)} | peers

    def make_numeric(distribution: str, columns: int, class_count: int, dtype: type) -> tuple[pd.DataFrame, np.ndarray]:
        X = data.make_workload(distribution, row_count, columns, 1, dtype, seed=7).train
        signal = X[:, :3].sum(axis=1)
        ranks = np.argsort(np.argsort(signal)) + np.random.default_rng(7).normal(
            0, row_count / class_count / 5, row_count
        )
        y = (ranks * class_count // row_count).clip(0, class_count - 1).astype(int)
        return pd.DataFrame(X).add_prefix("x"), y

    def make_postcodes() -> tuple[pd.DataFrame, np.ndarray]:
        X, y, _ = split_customers(row_count)
        codes = np.random.default_rng(7).integers(min(5000, row_count // 4), size=row_count)
        return X[["calls", "months", "plan"]].assign(postcode=[f"p{code}" for code in codes]), y

    wide, classes = (6, 50) if row_count == LARGE else (300, min(2000, row_count // 5))
    for name, estimator_class, make in [
        (
            "C4.5 fit: heavy-tailed, wide",
            nearleaf.C45Classifier,
            partial(make_numeric, "heavy-tailed", wide, 3, np.float32),
        ),
        ("ID3 fit: sorted, 3 columns", nearleaf.ID3Classifier, partial(make_numeric, "drifting", 3, 2, np.float64)),
        (
            "ID3 fit: duplicated, 8 columns",
            nearleaf.ID3Classifier,
            partial(make_numeric, "duplicated", 8, 4, np.float64),
        ),
        (
            "C4.5 fit: up to 2,000 classes",
            nearleaf.C45Classifier,
            partial(make_numeric, "uniform", 3, classes, np.float64),
        ),
        ("C4.5 fit: up to 5,000 categories", nearleaf.C45Classifier, make_postcodes),
    ]:
        yield name, partial(set_up, estimator_class, make)


def iter_tuning_cases(row_count: int) -> Iterator[Case]:
    def set_up(estimator_class: type, peer: Any, grid: dict[str, list[Any]]) -> Functions:
        X, y, _ = split_customers(row_count)
        step = type(peer).__name__.lower()
        search = GridSearchCV(
            add_preprocessing(X, peer), {f"{step}__{name}": values for name, values in grid.items()}, n_jobs=-1
        )
        return {NEARLEAF_NAME: lambda: estimator_class().fit(X, y), "GridSearchCV": lambda: search.fit(X, y)}

    if row_count < LARGE:  # the peer would take hours
        grid: dict[str, list[Any]] = {"n_neighbors": [1, 5, 15, 31], "weights": ["uniform", "distance"]}
        yield (
            "KNeighborsClassifierCV",
            partial(set_up, nearleaf.KNeighborsClassifierCV, KNeighborsClassifier(), grid),
        )
        grid = {"min_samples_leaf": [2, 5, 20], "ccp_alpha": [0, 1e-3, 1e-2]}
        yield "C45ClassifierCV", partial(set_up, nearleaf.C45ClassifierCV, DecisionTreeClassifier(), grid)


def iter_file_cases(row_count: int, directory: Path) -> Iterator[Case]:
    def write_table() -> Path:
        make_customers(row_count).to_csv(path := directory / "table.csv", index=False)
        return path

    def set_up_training() -> Functions:
        path = write_table()
        return {
            NEARLEAF_NAME: partial(run_command, NEARLEAF, "train", path, "--model", "c45", "-o", directory / "model"),
            "script": partial(run_command, sys.executable, SCRIPT, path, "c45", directory / "pickle"),
        }

    def set_up_prediction() -> Functions:
        table, path = make_customers(min(row_count, 20_000)), write_table()
        y = table.pop("outcome")
        nearleaf.save(nearleaf.C45Classifier().fit(table, y), directory / "model")
        (directory / "pickle").write_bytes(
            pickle.dumps(add_preprocessing(table, DecisionTreeClassifier()).fit(table, y))
        )
        script = (
            "import pandas, sys; _, model, path, out = sys.argv; table = pandas.read_csv(path);"
            "table.assign(prediction=pandas.read_pickle(model).predict(table)).to_csv(out, index=False)"
        )
        return {
            NEARLEAF_NAME: partial(
                run_command, NEARLEAF, "predict", directory / "model", path, "-o", directory / "out.csv"
            ),
            "script": partial(
                run_command, sys.executable, "-c", script, directory / "pickle", path, directory / "out.csv"
            ),
        }

    yield "`nearleaf train --model c45`: CSV", set_up_training
    yield "`nearleaf predict`, C4.5: CSV", set_up_prediction


def iter_dask_cases(row_count: int, stack: ExitStack) -> Iterator[Case]:
    """No peer fits these models on Dask. What users do instead is fit on one machine and map `predict` over blocks."""

    def set_up() -> Functions:
        import dask
        import dask.array as da

        from benchmarks.cluster import start_cluster

        stack.enter_context(start_cluster(2))
        workload = data.make_workload("log-normal", row_count, 24, QUERY_COUNTS[row_count], seed=7)
        X, y, queries = dask.persist(*(da.from_array(rows, (len(rows) // 2, *rows.shape[1:])) for rows in workload))

        def run_peer() -> np.ndarray:
            model = dask.delayed(KNeighborsClassifier().fit)(X, y)
            return np.concatenate(dask.compute(*(model.predict(block) for block in queries.to_delayed().ravel())))

        def run_nearleaf() -> np.ndarray:
            return nearleaf.dask.KNeighborsClassifier().fit(X, y).predict(queries).compute()

        return {NEARLEAF_NAME: run_nearleaf, "scikit-learn on Dask": run_peer}

    yield "k-NN on two Dask workers: log-normal, 24 columns", set_up


def main(name_filter: str) -> None:
    warnings.simplefilter("ignore")
    comparisons: dict[str, dict[int, Comparison]] = {}
    for row_count in QUERY_COUNTS:
        with TemporaryDirectory() as directory, ExitStack() as stack:
            groups = [
                iter_dense_knn_cases,
                iter_sparse_knn_cases,
                iter_many_class_cases,
                iter_frame_cases,
                iter_tree_fit_cases,
                iter_tuning_cases,
            ]
            groups += [partial(iter_file_cases, directory=Path(directory)), partial(iter_dask_cases, stack=stack)]
            for name, set_up in (case for group in groups for case in group(row_count)):
                if name_filter in f"{name} n={row_count} ":
                    comparison = compare_runtimes(
                        set_up(), repeat_count=1 if row_count == LARGE else 3, min_seconds=0.02
                    )
                    comparison.outputs.clear()
                    comparisons.setdefault(name, {})[row_count] = comparison
                    print(
                        f"{comparison.ratio:6.1f}x  {row_count:>9,}  {name}  {comparison.format_cells()}",
                        file=sys.stderr,
                    )
    results = ResultTable("The sweep: our time, and its ratio to the fastest peer's, worst first")
    for name, by_size in sorted(comparisons.items(), key=lambda entry: min(each.ratio for each in entry[1].values())):
        cells = {
            f"{row_count:,} rows": _format_cell(by_size[row_count]) if row_count in by_size else ""
            for row_count in QUERY_COUNTS
        }
        results.add_row(job=name, **cells)


def _format_cell(comparison: Comparison) -> str:
    decimals = 1 if comparison.ratio >= 0.05 else 2
    duration = format_duration(comparison.seconds[NEARLEAF_NAME])
    return f"**{comparison.ratio:.{decimals}f}x** {comparison.fastest_peer} ({duration})"
