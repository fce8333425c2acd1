"""k-NN on a local Dask cluster: speed, memory and network traffic."""

from functools import partial

import dask.array as da
import numpy as np
from distributed import Client, get_task_stream, wait

import nearleaf
import nearleaf.dask
from benchmarks.harness import ResultTable, compare_runtimes, format_duration, format_megabytes, measure_peak_memory
from nearleaf.runtime.threads import count_usable_cores

COLUMN_COUNT, QUERY_COUNT, K = 64, 10_000, 5
ROWS_PER_PARTITION = 250_000
BYTES_PER_NEIGHBOR = 20  # a distance, a row and a class


def start_cluster(worker_count: int, memory_limit: str = "8GB") -> Client:
    return Client(
        n_workers=worker_count,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
    )


def make_table(row_count: int, rows_per_partition: int = ROWS_PER_PARTITION) -> tuple[da.Array, da.Array]:
    rng = da.random.default_rng(row_count)
    X = rng.standard_normal((row_count, COLUMN_COUNT), dtype=np.float32, chunks=(rows_per_partition, COLUMN_COUNT))
    return X, X[:, 0] + X[:, 1] > 0


def predict_on_cluster(X: da.Array, y: da.Array, queries: da.Array) -> np.ndarray:
    return nearleaf.dask.KNeighborsClassifier(K).fit(X, y).predict(queries).compute()


def get_transferred_bytes(client: Client) -> int:
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def measure_speed() -> None:
    with start_cluster(2) as client:
        X, y, queries = client.persist([*make_table(2_000_000), make_table(QUERY_COUNT)[0]])
        wait([X, y, queries])
        rows, labels, local_queries = X.compute(), y.compute(), queries.compute()
        local = nearleaf.KNeighborsClassifier(K, n_jobs=2)
        functions = {
            "nearleaf": lambda: local.fit(rows, labels).predict(local_queries),
            "cluster": partial(predict_on_cluster, X, y, queries),
        }
        functions["cluster"]()  # the workers load their kernels
        comparison = compare_runtimes(functions)
        assert np.array_equal(*comparison.outputs.values())
        threads, workers = comparison.seconds.values()
        ResultTable(
            f"Two one-thread workers, 2,000,000 x {COLUMN_COUNT}, {QUERY_COUNT:,} queries, fit plus predict"
        ).add_row(
            **{"two threads": format_duration(threads), "two workers": format_duration(workers)},
            speed=f"{threads / workers:.0%}",
            goal="70%" + ("" if threads / workers >= 0.7 else " **missed**"),
        )


def measure_traffic() -> None:
    results = ResultTable("Bytes between workers in one predict, against (W - 1) Q (d b + 20 k)")
    for worker_count, row_count, query_count in (
        (2, 500_000, QUERY_COUNT),
        (2, 2_000_000, QUERY_COUNT),
        (4, 1_000_000, 2 * QUERY_COUNT),
    ):
        with start_cluster(worker_count) as client:
            model = nearleaf.dask.KNeighborsClassifier(K).fit(*make_table(row_count, 125_000))
            queries = client.persist(make_table(query_count)[0])
            model.predict(queries[:2000]).compute()  # builds the engines
            before = get_transferred_bytes(client)
            with get_task_stream() as stream:
                model.predict(queries).compute()
            transferred = get_transferred_bytes(client) - before
        search_seconds = sum(
            step["stop"] - step["start"]
            for task in stream.data
            for step in task["startstops"]
            if "search_partition" in str(task["key"]) and step["action"] == "compute"
        )
        formula = (worker_count - 1) * query_count * (COLUMN_COUNT * 4 + BYTES_PER_NEIGHBOR * K)
        cores = min(1, count_usable_cores() / worker_count)  # CPU fraction per worker
        results.add_row(
            workers=worker_count,
            rows=f"{row_count:,}",
            queries=f"{query_count:,}",
            formula=f"{formula / 1e6:.2f} MB",
            measured=f"{transferred / 1e6:.2f} MB",
            **{"values per core-second": f"{row_count * query_count * COLUMN_COUNT / (search_seconds * cores):.2g}"},
        )


def measure_memory() -> None:
    results = ResultTable("Four workers limited to 1,000 MB each, 40 partitions")
    with start_cluster(4, "1000MB"):
        queries = make_table(1000)[0]
        predict_on_cluster(*make_table(500_000, 62_500), queries)
        for row_count in (500_000, 5_000_000):
            predictions: list[np.ndarray] = []
            job = partial(predict_on_cluster, *make_table(row_count, row_count // 40), queries)
            peak = measure_peak_memory(lambda job=job, predictions=predictions: predictions.append(job()))
            accuracy = np.mean(predictions[0] == make_table(1000)[1].compute())
            results.add_row(
                rows=f"{row_count:,}",
                table=format_megabytes(row_count * COLUMN_COUNT * 4),
                accuracy=f"{accuracy:.3f}",
                **{"client's extra memory": format_megabytes(peak)},
            )


def main(name_filter: str) -> None:
    for name, measure in {"speed": measure_speed, "traffic": measure_traffic, "memory": measure_memory}.items():
        if name_filter in name:
            measure()
