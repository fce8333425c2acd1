"""Sort each column once, into the sort keys that `kernels.trees.runs` describes.

Ranks must preserve order and equality, but need not be dense. A rank is therefore the value itself, scaled to the
key's upper bits, so that NumPy's vectorized integer sort applies.
"""

import numpy as np

from nearleaf.errors import InputError
from nearleaf.kernels.trees.runs import KeyLayout
from nearleaf.runtime.threads import make_slices, map_threaded
from nearleaf.trees.node_buffer import concatenate_ranges
from nearleaf.trees.training_data import TrainingData

ELEMENTS_PER_BLOCK = 1 << 16  # short columns are sorted several at a time
MIN_ELEMENTS_FOR_THREADS = 50_000
MIN_ROWS_PER_BLOCK = 256  # of the transposition
PROBE_SIZE = 32  # values that reveal most non-integer columns without a full pass
MAX_RANK_BITS = 52  # ranks are computed in float64


def make_key_layout(data: TrainingData) -> KeyLayout:
    """Return the bit layout for this many rows and classes, or raise InputError if they exceed 63 bits."""
    class_shift = len(data).bit_length()
    rank_shift = class_shift + (data.class_count - 1).bit_length()
    rank_bits = min(63 - rank_shift, MAX_RANK_BITS)
    if rank_bits <= class_shift or class_shift > 30:
        raise InputError(
            f"Cannot fit a tree on {len(data):,} rows with {data.class_count:,} classes: "
            "rows x rows x classes must be below 10**18. Fit on a sample."
        )
    return KeyLayout(class_shift, rank_shift, ((1 << rank_bits) - 1) << rank_shift)


def sort_columns(data: TrainingData, layout: KeyLayout, out: np.ndarray, thread_count: int) -> None:
    """Write the sorted keys to `out`, of shape (feature_count, row_count)."""
    low_bits = data.samples.class_codes.astype(np.int64) << layout.class_shift | np.arange(len(data))
    thread_count, values = thread_count if out.size > MIN_ELEMENTS_FOR_THREADS else 1, out.view(np.float64)
    row_blocks = make_slices(len(data), max(MIN_ROWS_PER_BLOCK, ELEMENTS_PER_BLOCK // len(out)))
    map_threaded(lambda rows: np.copyto(values[:, rows], data.matrix[rows].T), row_blocks, thread_count)
    blocks = make_slices(len(out), max(1, ELEMENTS_PER_BLOCK // len(data)))
    map_threaded(lambda block: _sort_block(data.matrix[:, block].T, low_bits, layout, out[block]), blocks, thread_count)


def _sort_block(columns: np.ndarray, low_bits: np.ndarray, layout: KeyLayout, keys: np.ndarray) -> None:
    """Convert `keys` in place, from the float64 values of `columns` to sorted keys."""
    missing_rank, values = layout.min_missing_key >> layout.rank_shift, keys.view(np.float64)
    minimum, maximum = (ufunc.reduce(values, axis=1, keepdims=True) for ufunc in (np.fmin, np.fmax))
    half_range = maximum / 2 - minimum / 2
    # A power of two scales without rounding. This one maps the range to at most half of the available ranks.
    exponents = np.minimum(missing_rank.bit_length() - 2 - np.frexp(half_range)[1], 1000)
    scale = np.where(half_range > 0, np.ldexp(1.0, exponents), 0.0)
    values *= scale
    has_exact_ranks = scale[:, 0] >= 1
    for sample in (values[:, :PROBE_SIZE], values):
        if has_exact_ranks.any():
            has_exact_ranks &= ~(np.floor(sample) < sample).any(axis=1)
    values -= minimum * scale
    np.fmin(values, missing_rank, out=keys, casting="unsafe")
    keys <<= layout.rank_shift
    keys |= low_bits
    keys.sort(axis=1)
    for index in np.flatnonzero(~has_exact_ranks).tolist():
        _resolve_rank_collisions(columns[index], layout, keys[index])


def _resolve_rank_collisions(column: np.ndarray, layout: KeyLayout, keys: np.ndarray) -> None:
    """Sort the keys of each rank that holds distinct values, and shift the later ranks into the unused upper half."""
    keys = keys[: keys.searchsorted(layout.min_missing_key)]
    row_mask, rank_unit = (1 << layout.class_shift) - 1, 1 << layout.rank_shift
    tied = np.flatnonzero(keys[1:] ^ keys[:-1] < rank_unit)
    tied = tied[column[keys[tied] & row_mask] != column[keys[tied + 1] & row_mask]]
    if not len(tied):
        return
    rank_keys = np.unique(keys[tied] & -rank_unit)
    starts = keys.searchsorted(rank_keys)
    indices = concatenate_ranges(starts, keys.searchsorted(rank_keys + rank_unit) - starts)
    values = column[keys[indices] & row_mask]
    order = values.argsort(kind="stable")  # keeps equal values grouped by class
    keys[indices], values = keys[indices[order]], values[order]
    steps = indices[1:][values[1:] != values[:-1]]
    keys[steps[0] :] += (np.arange(1, len(steps) + 1) * rank_unit).repeat(np.diff(steps, append=len(keys)))
