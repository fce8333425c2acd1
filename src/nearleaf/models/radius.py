"""Predictions from all training rows within a radius of each query."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nearleaf.data.table import Matrix
from nearleaf.errors import InputError
from nearleaf.models.search import SearchModel
from nearleaf.neighbors.results import RaggedNeighbors
from nearleaf.neighbors.voting import MAX_SAFE_DISTANCE, Weights

FIRST_BATCH_SIZE = 1 << 12
NEIGHBORS_PER_BATCH = 1 << 24  # bounds the memory of one search


def check_radius_weights(weights: Weights) -> None:
    if not callable(weights) and weights not in ("uniform", "distance", None):
        raise InputError(f"weights must be 'uniform', 'distance' or a function for a radius, not {weights!r}.")


def sum_class_votes(model: SearchModel, queries: Matrix | None, radius: float, thread_count: int) -> list[np.ndarray]:
    """Return the votes by query and class, for each output. They are all 0 for a query without neighbors."""
    targets = model.dataset.targets
    totals: list[list[np.ndarray]] = [[] for _ in targets]
    for neighbors, votes in _iterate_batches(model, queries, radius, thread_count):
        query_indices, query_count = neighbors.query_indices, len(neighbors.counts)
        for target, batches in zip(targets, totals, strict=True):
            bins = query_indices * len(target.classes) + target.codes[neighbors.indices]
            batches.append(np.bincount(bins, votes, query_count * len(target.classes)).reshape(query_count, -1))
    return [np.concatenate(batches, dtype=np.float64) for batches in totals]


def average_targets(model: SearchModel, queries: Matrix | None, radius: float, thread_count: int) -> np.ndarray:
    """Return the weighted mean target of each query's neighbors, or NaN if it has none."""
    assert model.dataset.numeric_target is not None
    values, means = model.dataset.numeric_target.values, []
    for neighbors, votes in _iterate_batches(model, queries, radius, thread_count):
        query_indices, query_count = neighbors.query_indices, len(neighbors.counts)
        terms = (votes * column[neighbors.indices] for column in values.reshape(len(values), -1).T)
        sums = np.column_stack([np.bincount(query_indices, column, query_count) for column in terms])
        with np.errstate(invalid="ignore"):
            means.append(sums / np.bincount(query_indices, votes, query_count)[:, None])
    return np.concatenate(means).reshape(-1, *values.shape[1:])


def _iterate_batches(
    model: SearchModel, queries: Matrix | None, radius: float, thread_count: int
) -> Iterator[tuple[RaggedNeighbors, np.ndarray]]:
    """Yield the neighbors and votes of consecutive batches of queries, each sized by the results of the last."""
    query_count, weights = len(model.dataset) if queries is None else queries.shape[0], model.params.weights
    check_radius_weights(weights)
    start, size = 0, min(FIRST_BATCH_SIZE, 1 + 4 * NEIGHBORS_PER_BATCH // len(model.dataset))
    if callable(weights):  # it receives all distances in one call, as in scikit-learn
        size = query_count
    while start < query_count:
        neighbors = model.neighbors.search_radius(queries, slice(start, start + size), radius, thread_count)
        yield neighbors, _compute_votes(neighbors, weights)
        start, size = (
            start + size,
            1 + size * NEIGHBORS_PER_BATCH // (len(neighbors.indices) + NEIGHBORS_PER_BATCH // 16),
        )


def _compute_votes(neighbors: RaggedNeighbors, weights: Weights) -> np.ndarray:
    """Return the vote of each neighbor. Rows at distance 0 take the whole vote by distance."""
    distances = neighbors.distances
    if callable(weights):
        return _compute_custom_votes(neighbors, weights)
    if weights != "distance":
        return np.ones(len(distances))
    nearest = distances[neighbors.offsets[neighbors.query_indices]]
    unit = np.where((np.abs(nearest) > 1 / MAX_SAFE_DISTANCE) & (nearest < MAX_SAFE_DISTANCE), 1.0, nearest)
    return np.divide(unit, distances, out=np.ones(len(distances)), where=distances != unit)


def _compute_custom_votes(neighbors: RaggedNeighbors, function: Callable[[np.ndarray], object]) -> np.ndarray:
    """Call `function` as scikit-learn does, on an object array with one array of distances for each query."""
    result: Any = function(neighbors.split_by_query(neighbors.distances.copy()))
    by_query = [np.asarray(votes, np.float64) for votes in result]
    if [votes.shape for votes in by_query] != [(count,) for count in neighbors.counts.tolist()]:
        raise InputError("The weights function must return one weight for each distance, with one array per query.")
    votes, query_indices = np.concatenate(by_query), neighbors.query_indices
    if np.isnan(votes).any():
        raise InputError("The weights function returned NaN.")
    is_infinite = np.isposinf(votes)  # such as 1 / d ** 2 at distance 0
    return np.where(np.bincount(query_indices, is_infinite, len(by_query))[query_indices] > 0, is_infinite, votes)
