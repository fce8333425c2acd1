"""Divide a sorted column into runs. This step does not depend on the split criterion.

A sorted column has one int64 *sort key* for each of the node's entries:

    | rank of the value, maximal if it is missing | class code | row index |

Equal values are thus grouped by class, and the column consists of *runs* that each hold one class. For a categorical
feature, the runs are the nonzero elements of the contingency table. For a numeric feature, a run also spans adjacent
values of one class, since the best threshold never lies between those (Fayyad and Irani, 1992):

    value   1  2  3  4  4  4  5  6  7
    class   a  a  a  a  b  b  b  b  b
    runs   [       ][ ][    ][       ]      thresholds are scored after 3 and after 4
"""

from typing import NamedTuple

import numpy as np

from nearleaf.kernels.trees.arithmetic import to_unsigned
from nearleaf.runtime.jit import jitable
from nearleaf.runtime.signatures import BoolArray, Float64Array, Int32Array


class KeyLayout(NamedTuple):
    """The bit layout of a sort key."""

    class_shift: int
    rank_shift: int
    min_missing_key: int


class Runs(NamedTuple):
    """One thread's buffers for the runs of one column."""

    is_end: BoolArray  # per entry: whether a run ends there
    ends: Int32Array  # per run: the index of its last entry
    cumulative_weights: Float64Array  # per run: the weight of all entries up to its end


@jitable
def mark_runs(keys: np.ndarray, layout: KeyLayout, all_thresholds: bool, is_end: np.ndarray) -> int:
    """Set `is_end` for all but the last of a numeric column's `keys`, and return the number of thresholds."""
    last, rank_unit = len(keys) - 2, 1 << layout.rank_shift
    class_mask = rank_unit - (1 << layout.class_shift)
    threshold_count = int(keys[0] ^ keys[1] >= rank_unit) + int(last > 0 and keys[last] ^ keys[last + 1] >= rank_unit)
    is_end[0] = is_end[last] = True
    for i in range(1, last):
        key, next_key = keys[to_unsigned(i)], keys[to_unsigned(i + 1)]
        is_threshold = key ^ next_key >= rank_unit
        has_tie = min(keys[to_unsigned(i - 1)] ^ key, next_key ^ keys[to_unsigned(i + 2)]) < rank_unit
        is_end[to_unsigned(i)] = ((key ^ next_key) & class_mask != 0) | is_threshold & (has_tie | all_thresholds)
        threshold_count += is_threshold
    return threshold_count


@jitable
def collect_runs(keys: np.ndarray, weights: np.ndarray, has_unit_weights: bool, class_shift: int, runs: Runs) -> int:
    """Fill `runs.ends` and `runs.cumulative_weights` from `runs.is_end`, and return the number of runs.

    The loops are branch-free: each entry overwrites the current run's end, and `is_end` advances to the next run.
    """
    (is_end, ends, cumulative_weights), run_count = runs, 0
    if has_unit_weights:
        for i in range(len(keys)):
            ends[to_unsigned(run_count)] = i
            run_count += is_end[i]
        for run in range(run_count):
            cumulative_weights[run] = ends[run] + 1
        return run_count
    weight, row_mask = 0.0, (1 << class_shift) - 1
    for i in range(len(keys)):
        weight += weights[to_unsigned(keys[i] & row_mask)]
        ends[to_unsigned(run_count)], cumulative_weights[to_unsigned(run_count)] = i, weight
        run_count += is_end[i]
    return run_count
