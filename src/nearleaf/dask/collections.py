"""Split Dask collections into partitions, and concatenate results into a lazy array."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array
import numpy as np
import pandas
from dask.delayed import Delayed, delayed

from nearleaf.dask.scheduling import compute_tasks, persist_tasks
from nearleaf.data.dataset import check_label_count
from nearleaf.data.targets import make_class_targets
from nearleaf.errors import InputError


def make_task(function: Callable[..., Any], *inputs: Any, **constants: Any) -> Delayed:
    """Return a delayed call. `constants` are bound with `partial`, since Dask would traverse dataclasses and tuples."""
    return delayed(partial(function, **constants), pure=False)(*inputs)


def map_tasks(function: Callable[..., Any], inputs: Sequence[Delayed], **constants: Any) -> list[Delayed]:
    """Return one task for each of `inputs`."""
    return [make_task(function, argument, **constants) for argument in inputs]


def make_constant(value: Any) -> Delayed:
    """Return `value` as a task that is transferred once. Unlike scattered data, it survives the loss of a worker."""
    return delayed(value, name=f"nearleaf-constant-{uuid4().hex}", traverse=False)


def split_partitions(data: Any, fuse: bool = True) -> list[Delayed]:
    """Return the row blocks of `data` in order; local data is one block. `fuse` lets Dask merge frame partitions."""
    if isinstance(data, dask.array.Array):
        return list(data.rechunk(dict.fromkeys(range(1, data.ndim), -1)).to_delayed().ravel())
    return data.to_delayed(optimize_graph=fuse) if dask.is_dask_collection(data) else [make_constant(data)]


def get_partition_lengths(data: Any) -> tuple[float, ...]:
    """Return the row count of each partition, or NaN where it is unknown without computing."""
    if isinstance(data, dask.array.Array):
        return data.chunks[0]
    return (np.nan,) * (data.npartitions if dask.is_dask_collection(data) else 1)


def concatenate_blocks(blocks: Sequence[Delayed], lengths: Sequence[float], meta: np.ndarray) -> dask.array.Array:
    """Return row blocks as one lazy array. `meta` is an empty block that gives the dtype and trailing shape."""
    return dask.array.concatenate(
        [
            dask.array.from_delayed(block, (length, *meta.shape[1:]), meta=meta)
            for block, length in zip(blocks, lengths, strict=True)
        ]
    )


def persist_together(*inputs: Any) -> tuple[Any, ...]:
    """Persist frames and series in one graph. Separately, each would rerun a shuffle with another row order."""
    frame_indices = [
        i
        for i, collection in enumerate(inputs)
        if dask.is_dask_collection(collection) and hasattr(collection, "divisions")
    ]
    persisted = dict(zip(frame_indices, dask.persist(*(inputs[i] for i in frame_indices)), strict=True))
    return tuple(persisted.get(i, collection) for i, collection in enumerate(inputs))


def index_partitions(rows: Sequence[Delayed]) -> dict[int, Delayed]:
    """Return each nonempty block of `rows`, keyed by row offset."""
    blocks = persist_tasks(rows)
    lengths = compute_tasks(map_tasks(len, blocks))
    starts = np.cumsum([0, *lengths[:-1]]).tolist()
    return {start: block for start, length, block in zip(starts, lengths, blocks, strict=True) if length}


def align_partitions(rows: Sequence[Delayed], y: Any, sample_weight: Any) -> dict[int, tuple[Any, ...]]:
    """Return (block, labels, weights) for each nonempty block of `rows`, keyed by row offset.

    `y` and `sample_weight` may be local, or partitioned differently from `rows`.
    """
    if y is None:
        make_class_targets(y)  # raises InputError
    row_vectors = [y] if sample_weight is None or np.isscalar(sample_weight) else [y, sample_weight]
    blocks = [persist_tasks(rows), *(persist_tasks(split_partitions(vector)) for vector in row_vectors)]
    lengths = compute_tasks([map_tasks(len, vector_blocks) for vector_blocks in blocks])
    check_label_count(sum(lengths[0]), sum(lengths[1]))
    if sum(lengths[-1]) != sum(lengths[0]):
        raise InputError(f"sample_weight has {sum(lengths[-1]):,} weights, but there are {sum(lengths[0]):,} rows.")
    aligned_blocks = [
        _split_to_lengths(vector_blocks, vector_lengths, lengths[0])
        for vector_blocks, vector_lengths in zip(blocks[1:], lengths[1:], strict=True)
    ]
    scalar_weight = [sample_weight] * (len(row_vectors) == 1)
    starts = np.cumsum([0, *lengths[0][:-1]]).tolist()
    return {
        start: (*inputs, *scalar_weight)
        for start, length, *inputs in zip(starts, lengths[0], blocks[0], *aligned_blocks, strict=True)
        if length
    }


def _split_to_lengths(
    blocks: Sequence[Delayed], lengths: Sequence[int], target_lengths: Sequence[int]
) -> list[Delayed | None]:
    """Return the values of `blocks` in blocks of `target_lengths`, with None for an empty block."""
    starts, stops = np.cumsum([0, *lengths[:-1]]), np.cumsum(lengths)
    result = []
    for length, stop in zip(target_lengths, np.cumsum(target_lengths), strict=True):
        overlapping = np.flatnonzero(np.minimum(stops, stop) > np.maximum(starts, stop - length)).tolist()
        slices = [slice(max(0, stop - length - starts[i]), stop - starts[i]) for i in overlapping]
        result.append(
            make_task(_concatenate_slices, *(blocks[i] for i in overlapping), slices=slices) if length else None
        )
    return result


def _concatenate_slices(*blocks: Any, slices: Sequence[slice]) -> Any:
    if isinstance(blocks[0], pandas.Series | pandas.DataFrame):
        return pandas.concat([block.iloc[rows] for block, rows in zip(blocks, slices, strict=True)])
    sliced_blocks = [block[rows] for block, rows in zip(blocks, slices, strict=True)]
    return sliced_blocks[0] if len(sliced_blocks) == 1 else np.concatenate(sliced_blocks)
