"""Allocate the buffers that the kernels write to, and sort the nodes in them into level order."""

import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from nearleaf.kernels.trees import node_buffer as kernel
from nearleaf.kernels.trees.node_buffer import DETACHED, LEAF, NO_PARENT, NodeBuffer

Value = TypeVar("Value")

IDS_PER_TASK = 1 << 32


class UnorderedNodes(NamedTuple):
    """Nodes in any order. Some may be detached from the root, or be descendants of a leaf."""

    parents: np.ndarray  # indices into these arrays; or NO_PARENT for the root, or DETACHED
    branches: np.ndarray
    splits: np.ndarray
    class_start: np.ndarray
    class_codes: np.ndarray
    class_weight_sums: np.ndarray


def make_node_buffer(task_id: int, row_count: int, class_count: int) -> NodeBuffer:
    """Return an empty buffer whose node IDs are distinct from those of every other `task_id`."""
    header, capacity = np.zeros(1, kernel.BUFFER_HEADER), 16 + row_count // 4
    header["first_id"] = task_id * IDS_PER_TASK
    nodes, class_sums = np.empty(capacity, kernel.NODE), np.empty(3 * capacity + 2 * class_count, kernel.CLASS_SUM)
    accumulators = np.zeros(kernel.ACCUMULATOR_COUNT * class_count)
    return NodeBuffer(nodes, class_sums, header, accumulators, np.zeros(class_count, bool))


def grow_array(array: np.ndarray, factor: float = 2) -> np.ndarray:
    """Return a copy with more capacity along the last axis. The added elements are uninitialized."""
    larger = np.empty((*array.shape[:-1], int(array.shape[-1] * factor) + 16), array.dtype)
    larger[..., : array.shape[-1]] = array
    return larger


def cache_per_thread(factory: Callable[[], Value]) -> Callable[[], Value]:
    """Return a function that calls `factory` once per thread, and returns that thread's value."""
    local = threading.local()

    def get_value() -> Value:
        if not hasattr(local, "value"):
            local.value = factory()
        return local.value

    return get_value


def grow_buffer(buffer: NodeBuffer) -> NodeBuffer:
    """Return the buffer with more capacity in whichever of its arrays is full."""
    if buffer.header[0]["node_count"] == len(buffer.nodes):
        return buffer._replace(nodes=grow_array(buffer.nodes))
    return buffer._replace(class_sums=grow_array(buffer.class_sums))


def trim_buffer(buffer: NodeBuffer) -> NodeBuffer:
    """Return a copy of the buffer without its unused capacity."""
    node_count, sum_count, _ = buffer.header[0].item()
    return buffer._replace(nodes=buffer.nodes[:node_count].copy(), class_sums=buffer.class_sums[:sum_count].copy())


def concatenate_buffers(buffers: Iterable[NodeBuffer]) -> UnorderedNodes:
    """Join trimmed buffers, and convert their parent IDs to indices."""
    buffers = sorted(buffers, key=lambda buffer: buffer.header[0]["first_id"])
    first_ids = np.array([buffer.header[0]["first_id"] for buffer in buffers])
    node_offsets = compute_offsets(np.array([len(buffer.nodes) for buffer in buffers]))
    shifts = np.zeros(first_ids[-1] // IDS_PER_TASK + 1, np.int64)  # per task ID: index minus node ID
    shifts[first_ids // IDS_PER_TASK] = node_offsets[:-1] - first_ids
    fields = "parent", "branch", "split", "class_count"
    parents, branches, splits, sizes = (np.concatenate([buffer.nodes[field] for buffer in buffers]) for field in fields)
    class_sums = (np.concatenate([buffer.class_sums[field] for buffer in buffers]) for field in ("code", "weight"))
    parents = np.where(parents < 0, parents, parents + shifts[parents // IDS_PER_TASK])
    return UnorderedNodes(parents, branches, splits, compute_offsets(sizes), *class_sums)


def sort_nodes(nodes: UnorderedNodes) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Return the level order of the nodes reachable from the root, and the `Tree` arrays that follow from that order.

    Those are `child_start` and (`class_start`, `class_codes`, `class_weight_sums`).
    """
    groups = nodes.parents - DETACHED  # of siblings; non-negative
    group_order = (groups << 32 | nodes.branches).argsort()
    group_sizes = np.bincount(groups, minlength=len(groups) - DETACHED)
    group_start = compute_offsets(group_sizes)[-DETACHED:]
    child_counts = np.where(nodes.splits == LEAF, 0, group_sizes[-DETACHED:])
    levels = [np.flatnonzero(nodes.parents == NO_PARENT)]
    while len(level := levels[-1]):
        levels.append(group_order[concatenate_ranges(group_start[level], child_counts[level])])
    order = np.concatenate(levels)

    class_counts = nodes.class_start[order + 1] - nodes.class_start[order]
    indices = concatenate_ranges(nodes.class_start[order], class_counts)
    keys = np.arange(len(order)).repeat(class_counts) << 32 | nodes.class_codes[indices]
    indices = indices[keys.argsort(kind="stable")]
    class_arrays = compute_offsets(class_counts), nodes.class_codes[indices], nodes.class_weight_sums[indices]
    return order, 1 + compute_offsets(child_counts[order]), class_arrays


def compute_offsets(sizes: np.ndarray) -> np.ndarray:
    """Return the cumulative sums of `sizes`, preceded by 0."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets


def concatenate_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the concatenation of range(start, start + size) for each pair."""
    shifts = (starts + sizes - sizes.cumsum()).repeat(sizes)
    return shifts + np.arange(len(shifts))
