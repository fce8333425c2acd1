"""Cluster the rows. Each cluster is quantized around its own centroid, and a query skips clusters outside its radius.

Search results are exact for any clustering, so the clustering itself is approximate.
"""

from typing import NamedTuple

import numpy as np

from nearleaf.kernels.quantized.codes import CenteringTransform
from nearleaf.kernels.simd.tiles import Tile
from nearleaf.neighbors.engines.quantized.centering import MAX_FLOAT, PackedMatrix, center_as_float32
from nearleaf.runtime.threads import make_slices

SEEDING_ROUNDS, ROUNDS = 8, 2
SAMPLE_ROWS_PER_CLUSTER = 16
MAX_DISTANCE_RATIO = 0.4  # of a row's squared distance from its centroid, with and without clustering


class Clusters(NamedTuple):
    global_transform: CenteringTransform  # around the median of all rows
    transform: CenteringTransform  # around each cluster's centroid
    centroids: PackedMatrix | None  # under global_transform; None for one cluster
    half_squares: np.ndarray  # half of each centroid's squared norm

    def assign_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each point's nearest centroid, its squared distance, and a score per centroid (higher is nearer)."""
        centered, squares = center_as_float32(self.global_transform, points)
        if self.centroids is None:
            return np.zeros(len(points), np.int64), squares, np.zeros((len(points), 1))
        scores = self.centroids.multiply_points(centered)[: len(points)] - self.half_squares
        labels = scores.argmax(axis=1)
        return labels, squares - 2 * scores[np.arange(len(labels)), labels], scores


def fit_clusters(tile: Tile, transform: CenteringTransform, sample: np.ndarray, count: int) -> Clusters:
    """Return up to `count` clusters of a shuffled `sample`, or one if more do not reduce the distances enough."""
    single = Clusters(transform, transform, None, np.zeros(1))
    if count < 2 or len(sample) < 4 * count:
        return single
    fit_count = min(count * SAMPLE_ROWS_PER_CLUSTER, len(sample) * 3 // 4)
    sample, held_out = sample[:fit_count], sample[fit_count:][:fit_count]
    halves = sample.astype(np.float64) / 2
    clusters = _make_clusters(tile, transform, halves[_choose_seeds(tile, transform, sample, count)])
    for _ in range(ROUNDS):
        labels = clusters.assign_points(sample)[0]
        sizes = np.bincount(labels)
        sizes = sizes[sizes > 0]
        members, starts = halves[labels.argsort(kind="stable")], sizes.cumsum() - sizes
        origins = members[starts]  # averaging offsets from these preserves precision far from the origin
        offsets = np.add.reduceat((members - origins.repeat(sizes, axis=0)) / sizes.repeat(sizes)[:, None], starts)
        clusters = _make_clusters(tile, transform, origins + offsets)
    before, after = single.assign_points(held_out)[1], clusters.assign_points(held_out)[1]
    return clusters if np.mean(after < MAX_DISTANCE_RATIO * before) > 0.3 else single


def _choose_seeds(tile: Tile, transform: CenteringTransform, sample: np.ndarray, count: int) -> np.ndarray:
    """Return seed indices by batched k-means++: rows are sampled by their squared distance from earlier seeds."""
    centered, squares = center_as_float32(transform, sample)
    rng, min_squares, seeds = np.random.default_rng(0), np.full(len(sample), 1e40), []
    for span in make_slices(count, -(-count // SEEDING_ROUNDS)):
        drawn = (-min_squares / rng.exponential(size=len(sample))).argsort()[: span.stop - span.start]
        products = PackedMatrix(tile, centered[drawn]).multiply_points(centered)[: len(sample)].T
        min_squares = np.minimum(min_squares, squares + (squares[drawn, None] - 2 * products).min(axis=0))
        seeds.append(drawn)
    return np.concatenate(seeds)


def _make_clusters(tile: Tile, transform: CenteringTransform, half_centroids: np.ndarray) -> Clusters:
    by_cluster = transform._replace(half_centroids=np.clip(half_centroids, -MAX_FLOAT / 2, MAX_FLOAT / 2))
    centered, squares = center_as_float32(transform, 2 * by_cluster.half_centroids)
    centroids = PackedMatrix(tile, centered[: len(squares)])
    return Clusters(transform, by_cluster, centroids, (squares / 2).astype(np.float32))
