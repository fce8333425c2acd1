"""Fixed-point sums, which are exact and therefore independent of the order of addition."""

import numpy as np
from numpy import ndarray

from nearleaf.runtime.jit import kernel
from nearleaf.runtime.signatures import Float64Array, Float64Matrix, Int64Matrix

RADIX = 2.0**30  # a value in [-1, 1] has three digits, and an int64 holds the sum of 2**33 digits


def to_fixed_point(values: ndarray) -> ndarray:
    """Return the three digits of `values`, which must be in [-1, 1], along a new first axis."""
    digits = np.empty((3, *values.shape))
    for digit in digits:
        values = values * RADIX
        values -= np.rint(values, out=digit)
    return digits.astype(np.int64)


def from_fixed_point(digits: ndarray) -> ndarray:
    return (digits[0] + (digits[1] + digits[2] / RADIX) / RADIX) / RADIX


@kernel
def accumulate_moments(
    values: Float64Matrix,
    weights: Float64Array,
    scale: Float64Array,
    center: Float64Array,
    power: int,
    totals: Int64Matrix,
) -> None:
    """Add the digits of (value * scale - center) ** power * weight to `totals`, skipping missing values.

    `values` has shape (columns, rows) and `totals` (digits, columns). `power` is 0, 1 or 2.
    """
    for j in range(len(values)):
        high = middle = low = np.int64(0)
        for i in range(len(weights)):
            offset = values[j, i] * scale[j] - center[j]
            term = (offset if power > 0 else 1.0) * (offset if power > 1 else 1.0) * weights[i]
            first = (term if offset == offset else 0.0) * RADIX
            second = (first - np.rint(first)) * RADIX
            high += np.int32(np.rint(first))
            middle += np.int32(np.rint(second))
            low += np.int32(np.rint((second - np.rint(second)) * RADIX))
        totals[0, j] += high
        totals[1, j] += middle
        totals[2, j] += low


@accumulate_moments.register_fallback
def _accumulate_moments_numpy(
    values: ndarray, weights: ndarray, scale: ndarray, center: ndarray, power: int, totals: ndarray
) -> None:
    offsets = values * scale[:, None] - center[:, None]
    totals += to_fixed_point(np.where(offsets == offsets, offsets**power * weights, 0)).sum(axis=2)
