"""Find duplicate rows, and expand the nearest groups of duplicates back into rows."""

from typing import Annotated

import numpy as np
from numpy import ndarray

from nearleaf.kernels.neighbors.top_k import TopK, push_candidate, sort_top_k
from nearleaf.runtime.jit import kernel
from nearleaf.runtime.signatures import ArrayType, Int32Array, Int64Array, UInt32Array

BIT_DTYPES = np.uint8, np.uint16, np.uint32, np.uint64
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def find_first_occurrences(
    rows: Annotated[ndarray, ArrayType(BIT_DTYPES, 2)],
    start: int,
    stop: int,
    table: Int32Array,
    first_indices: Int32Array,
) -> None:
    """Set first_indices[start:stop] to the index of the first row with identical bits.

    `table` is an open-addressing hash table of such indices, with -1 in empty slots. Process the ranges in order.
    """
    mask = np.uint64(len(table) - 1)
    for i in range(start, stop):
        row_hash = np.uint64(0)
        for value in rows[i]:
            row_hash = (row_hash ^ np.uint64(value)) * HASH_MULTIPLIER
            row_hash ^= row_hash >> np.uint64(32)
        slot = (row_hash * HASH_MULTIPLIER >> np.uint64(24)) & mask
        while table[slot] >= 0:
            different = False
            for j in range(rows.shape[1]):
                different |= rows[table[slot], j] != rows[i, j]
            if not different:
                break
            slot = (slot + np.uint64(1)) & mask
        if table[slot] < 0:
            table[slot] = i
        first_indices[i] = table[slot]


@kernel
def expand_duplicates(groups: TopK, starts: Int64Array, members: UInt32Array, top_k: TopK) -> None:
    """Push the rows of each query's nearest `groups`. Group g is members[starts[g] : starts[g + 1]], ascending."""
    for q in range(len(top_k.distance_bounds)):
        for slot in range(groups.k):
            group, distance = groups.indices[q, slot], groups.distances[q, slot]
            if distance > top_k.distance_bounds[q]:
                break
            for row in members[starts[group] : min(starts[group] + top_k.k, starts[group + 1])]:
                push_candidate(top_k, q, int(row), distance)
        sort_top_k(top_k, q)
