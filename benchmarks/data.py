"""Seeded numeric data sets for the k-NN benchmarks.

Each generator returns float64 data of shape (row_count, column_count). `make_workload` splits it and adds labels.
"""

import gzip
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

FASHION_DIRECTORY = Path(os.environ.get("FASHION_MNIST_DIR", "/usr/share/datasets/fashion-mnist"))


class Workload(NamedTuple):
    train: np.ndarray
    labels: np.ndarray
    queries: np.ndarray

    @property
    def shape(self) -> str:
        return f"{len(self.train):,} x {self.train.shape[1]:,}, {len(self.queries):,} queries"


def make_gaussian(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    return random.standard_normal((row_count, column_count))


def make_uniform(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    return random.random((row_count, column_count))


def make_clustered(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    """Return 50 unit-variance clusters, with centers drawn as in scikit-learn's `make_blobs`."""
    centers = random.uniform(-10, 10, (50, column_count))
    return centers[random.integers(len(centers), size=row_count)] + make_gaussian(random, row_count, column_count)


def make_log_normal(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    return np.exp(make_gaussian(random, row_count, column_count))


def make_heavy_tailed(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    return random.standard_t(2, (row_count, column_count))


def make_correlated(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    """Return rows whose n-th principal component has variance 1/n, as in text embeddings."""
    rotation = np.linalg.qr(make_gaussian(random, column_count, column_count)).Q
    return make_gaussian(random, row_count, column_count) / np.sqrt(np.arange(1, column_count + 1)) @ rotation


def make_wide_column(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    """Return standardized columns and one unscaled log-normal column, such as an income."""
    table = make_gaussian(random, row_count, column_count)
    table[:, 0] = 40_000 * np.exp(table[:, 0] / 2)
    return table


def make_timestamped(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    """Return standardized columns and one of Unix timestamps within a day, which float32 cannot represent."""
    table = make_gaussian(random, row_count, column_count)
    table[:, 0] = 1.7e9 + random.uniform(0, 86_400, row_count)
    return table


def make_binary(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    return (random.random((row_count, column_count)) < 0.2).astype(float)


def make_duplicated(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    """Return rows sampled with replacement from 100 unique rows."""
    return make_gaussian(random, 100, column_count)[random.integers(100, size=row_count)]


def make_random_walk(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    """Return a random walk, in which consecutive rows are close."""
    return make_gaussian(random, row_count, column_count).cumsum(axis=0)


GENERATORS: dict[str, Callable[[np.random.Generator, int, int], np.ndarray]] = {
    "Gaussian": make_gaussian,
    "uniform": make_uniform,
    "clustered": make_clustered,
    "log-normal": make_log_normal,
    "heavy-tailed": make_heavy_tailed,
    "correlated": make_correlated,
    "one wide column": make_wide_column,
    "timestamped": make_timestamped,
    "binary": make_binary,
    "duplicated": make_duplicated,
    "drifting": make_random_walk,
}


def make_workload(
    distribution: str, row_count: int, column_count: int, query_count: int, dtype: DTypeLike = np.float32, seed: int = 0
) -> Workload:
    """Return training rows in generation order, labels of 10 random classes, and held-out queries."""
    random = np.random.default_rng(seed)
    table = GENERATORS[distribution](random, row_count + query_count, column_count).astype(dtype)
    held_out = random.choice(len(table), query_count, replace=False)
    return Workload(np.delete(table, held_out, axis=0), random.integers(10, size=row_count), table[held_out])


@cache
def _read_fashion_file(name: str, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((FASHION_DIRECTORY / name).read_bytes()), np.uint8, offset=header_bytes)


def load_fashion_mnist(
    dtype: DTypeLike = np.float32, *, standardized: bool = False, query_count: int = 10_000
) -> Workload:
    """Load Zalando's 60,000 x 784 images from Debian's dataset-fashion-mnist or from $FASHION_MNIST_DIR."""
    train, test = (
        _read_fashion_file(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784) for part in ("train", "t10k")
    )
    test = test[:query_count]
    if standardized:
        mean, deviation = train.mean(axis=0), train.std(axis=0)
        train, test = (train - mean) / deviation, (test - mean) / deviation
    labels = _read_fashion_file("train-labels-idx1-ubyte.gz", 8).astype(np.int64)
    return Workload(train.astype(dtype), labels, test.astype(dtype))
