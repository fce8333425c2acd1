"""State that growing and pruning share: the training samples, and the buffer to which both append their nodes."""

from typing import Annotated, NamedTuple

import numpy as np

from nearleaf.kernels.trees.arithmetic import to_int64, to_unsigned
from nearleaf.runtime.jit import jitable
from nearleaf.runtime.signatures import ArrayType, BoolArray, Float64Array, Int32Array

LEAF = -1  # sentinel for a node's split or feature
NO_PARENT, DETACHED = -1, -2  # sentinels for a node's parent
ACCUMULATOR_COUNT = 4  # per class; used in rotation, which breaks the dependency chain between additions

# "split" is the feature when growing, and the node of the unpruned tree that supplies the split when pruning.
# Only `binary` sets the fields after "class_count", from those of `grow.STACK_RECORD`.
NODE = np.dtype(
    [(name, "i8") for name in ("parent", "branch", "split", "class_count")]
    + [(name, "i4") for name in ("start", "size", "side", "has_missing")]
    + [(name, "f8") for name in ("row_count", "score")]
)
CLASS_SUM = np.dtype([("code", "i8"), ("weight", "f8")])
BUFFER_HEADER = np.dtype([("node_count", "i8"), ("sum_count", "i8"), ("first_id", "i8")])


class Samples(NamedTuple):
    """Arrays indexed by training row. An *entry* is a row at a node, with its weight at that node."""

    class_codes: Int32Array
    repeat_counts: Float64Array
    quantum: float


class NodeBuffer(NamedTuple):
    """The output of one task. Node i has the ID first_id + i, which its children store as their parent."""

    nodes: Annotated[np.ndarray, ArrayType(NODE)]  # NODE
    class_sums: Annotated[np.ndarray, ArrayType(CLASS_SUM)]  # CLASS_SUM: class_count consecutive records for each node
    header: Annotated[np.ndarray, ArrayType(BUFFER_HEADER)]  # one BUFFER_HEADER
    accumulators: Float64Array  # ACCUMULATOR_COUNT per class; all zero between calls
    is_seen: BoolArray  # per class; all False between calls


@jitable
def can_append(buffer: NodeBuffer) -> bool:
    """Return True if the buffer has capacity for one more node with every class."""
    node_count, sum_count = buffer.header[0]["node_count"], buffer.header[0]["sum_count"]
    return node_count < len(buffer.nodes) and sum_count + len(buffer.is_seen) < len(buffer.class_sums)


@jitable
def sum_classes(buffer: NodeBuffer, class_codes: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> int:
    """Write each class's weight sum after the buffer's end, for `append_node`, and return the number of classes."""
    class_sums, accumulators = buffer.class_sums[buffer.header[0]["sum_count"] :], buffer.accumulators
    is_seen, class_count = buffer.is_seen, 0
    for i in range(len(rows)):
        code = to_int64(class_codes[to_unsigned(rows[i])])
        if not is_seen[to_unsigned(code)]:
            is_seen[code], class_sums[class_count]["code"] = True, code
            class_count += 1
        accumulators[to_unsigned(ACCUMULATOR_COUNT * code + i % ACCUMULATOR_COUNT)] += weights[i]
    for i in range(class_count):
        code, weight = class_sums[i]["code"], 0.0
        for j in range(ACCUMULATOR_COUNT * code, ACCUMULATOR_COUNT * code + ACCUMULATOR_COUNT):
            weight += accumulators[to_unsigned(j)]
            accumulators[to_unsigned(j)] = 0.0
        class_sums[i]["weight"], is_seen[code] = weight, False
    return class_count


@jitable
def append_node(buffer: NodeBuffer, parent: int, branch: int, class_count: int) -> int:
    """Append a leaf with the sums from the last `sum_classes` call, and return its index in the buffer."""
    header = buffer.header[0]
    node = buffer.nodes[header["node_count"]]
    node["parent"], node["branch"], node["split"], node["class_count"] = parent, branch, LEAF, class_count
    header["node_count"] += 1
    header["sum_count"] += class_count
    return header["node_count"] - 1
