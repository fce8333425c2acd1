"""Lazy predictions over a Dask collection, from any fitted model."""

from collections.abc import Callable
from typing import Any

import dask.array
import distributed
import numpy as np
from dask.delayed import Delayed

from nearleaf.dask import collections
from nearleaf.dask.collections import concatenate_blocks, get_partition_lengths, make_constant, make_task
from nearleaf.dask.knn import ClusterSearchModel
from nearleaf.dask.scheduling import compute_tasks
from nearleaf.data.encoding import EncodingWarnings, encode_table
from nearleaf.data.schema import Schema
from nearleaf.errors import InputError, NearleafWarning
from nearleaf.model_selection.metrics import compute_correct_fraction, sum_correct_weights
from nearleaf.models.neighbors import check_radius
from nearleaf.neighbors.radius import ResultTooLargeError
from nearleaf.neighbors.results import RaggedNeighbors
from nearleaf.runtime.threads import resolve_thread_count


def predict(model: Any, X: Any, n_jobs: int | None) -> dask.array.Array:
    if model.model_type == "knn_regressor":
        meta = _get_empty_values(model)
        return concatenate_blocks(_predict_blocks(model, "predict", X, n_jobs), get_partition_lengths(X), meta)
    code_blocks = _predict_blocks(model, "predict_codes", X, n_jobs)
    blocks = collections.map_tasks(_decode_labels, code_blocks, classes=model.classes)
    return concatenate_blocks(blocks, get_partition_lengths(X), model.classes[:0])


def predict_proba(model: Any, X: Any, n_jobs: int | None) -> dask.array.Array:
    blocks = _predict_blocks(model, "predict_proba", X, n_jobs)
    return concatenate_blocks(blocks, get_partition_lengths(X), np.empty((0, len(model.classes))))


def kneighbors(
    model: ClusterSearchModel, X: Any, k: int, n_jobs: int | None
) -> tuple[dask.array.Array, dask.array.Array]:
    results = [model.find_neighbors(block, k, resolve_task_threads(n_jobs)) for block in _encode_partitions(model, X)]
    lengths = get_partition_lengths(X)
    return (
        concatenate_blocks([result.distances for result in results], lengths, np.empty((0, k))),
        concatenate_blocks([result.indices for result in results], lengths, np.empty((0, k), np.int64)),
    )


def search_radius(model: ClusterSearchModel, X: Any, radius: Any, n_jobs: int | None) -> RaggedNeighbors:
    """Return the rows within `radius` of each query. The result is local, so the queries are gathered first."""
    matrix = np.concatenate(compute_tasks(_encode_partitions(model, X)))
    radii = check_radius(radius, len(matrix))
    try:
        return compute_tasks([model.search_radius(make_constant(matrix), radii, resolve_task_threads(n_jobs))])[0]
    except ResultTooLargeError as error:
        raise error.to_input_error(float(radii.max())) from None


def compute_accuracy(classify: Callable[[Any], Any], X: Any, y: Any, sample_weight: Any) -> float:
    """Return the accuracy, computed on the workers. `X`, `y` and `sample_weight` may be partitioned differently."""
    X, y, sample_weight = collections.persist_together(X, y, sample_weight)
    blocks = collections.align_partitions(collections.split_partitions(classify(X)), y, sample_weight)
    counts = compute_tasks([make_task(sum_correct_weights, *inputs) for inputs in blocks.values()])
    return compute_correct_fraction(sum(correct for correct, _ in counts), sum(total for _, total in counts))


def resolve_task_threads(n_jobs: int | None) -> int:
    """Return the thread count per task: 1 by default, because Dask already runs one task per core."""
    return 1 if n_jobs is None else resolve_thread_count(n_jobs)


def _predict_blocks(model: Any, method: str, X: Any, n_jobs: int | None) -> list[Delayed]:
    if isinstance(getattr(model, "classes", None), list):
        raise InputError("A multi-output model cannot predict on a Dask collection.")
    blocks, thread_count = _encode_partitions(model, X), resolve_task_threads(n_jobs)
    if not model.is_local:
        return [getattr(model, method)(block, thread_count) for block in blocks]
    shared_model = make_constant(model)
    return [
        make_task(_predict_block, shared_model, block, method=method, thread_count=thread_count) for block in blocks
    ]


def _encode_partitions(model: Any, X: Any) -> list[Delayed]:
    """Return one encoded block per partition of `X`, so that results align in `frame.assign(prediction=...)`."""
    if X is None:
        raise InputError("X=None is not supported by nearleaf.dask. Pass the rows to predict.")
    schema, blocks = make_constant(model.schema), collections.split_partitions(X, fuse=False)
    return [make_task(_encode_block, block, schema, required_mask=model.required_features) for block in blocks]


def _encode_block(block: Any, schema: Schema, required_mask: np.ndarray | None) -> Any:
    if getattr(block, "shape", (1,))[0] == 0:
        return np.empty((0, len(schema)))
    encoding_warnings = EncodingWarnings()
    matrix = encode_table(schema, block, required_mask=required_mask, encoding_warnings=encoding_warnings)
    for diagnostic in encoding_warnings.get_diagnostics():
        distributed.warn(str(diagnostic), NearleafWarning)  # forwarded from the worker to the client
    return matrix


def _predict_block(model: Any, matrix: Any, method: str, thread_count: int) -> np.ndarray:
    if matrix.shape[0]:
        return getattr(model, method)(matrix, thread_count)  # type: ignore[no-any-return]
    if method == "predict":
        return _get_empty_values(model)
    return np.empty((0, len(model.classes))) if method == "predict_proba" else np.empty(0, np.intp)


def _get_empty_values(model: Any) -> np.ndarray:
    """Return a regressor's predictions for no queries."""
    return (model.dataset if model.is_local else model.data.template).numeric_target.values[:0]


def _decode_labels(codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return classes[codes]
