import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def split_frame():
    """Return a function that splits a frame or series at given row indices, into possibly empty partitions."""

    def split_frame(rows, *boundaries):
        partitions = [
            rows.iloc[start:stop] for start, stop in zip([0, *boundaries], [*boundaries, len(rows)], strict=True)
        ]
        return dd.from_delayed([dask.delayed(part) for part in partitions], meta=rows.iloc[:0])

    return split_frame


@pytest.fixture(scope="session")
def customer_data():
    """Return data with ties, duplicates, missing values and an ID. One category and class are only in the last rows."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "customer": [f"c{i}" for i in range(120)],
            "visits": rng.integers(0, 4, 120),
            "spent": rng.choice([0.1, 0.2, 0.3, np.nan], 120),
            "town": [*rng.choice(["Oslo", "Bergen", None], 117), *["Tromsø"] * 3],
            "member": rng.random(120) < 0.5,
        }
    )
    likely = np.where(X.visits + rng.integers(0, 2, 120) > 2, "stays", "leaves")
    return X, pd.Series([*likely[:-2], "new", "new"], name="outcome")
