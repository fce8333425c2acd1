"""Vectors of eight float64 lanes, one for each of eight consecutive columns.

In compiled code `Lanes` is a vector register and `row` is an integer (see vector_lowering.py). In interpreted code
`Lanes` is an array whose first axis is the lane, and `row` may be a 2-D array of row indices. So one source computes
either one distance with SIMD instructions or a distance matrix with NumPy, with identical rounding.
"""

from typing import Any

import numpy as np

from nearleaf.runtime.jit import jitable, register_lowering_module

LANES = 8
Lanes = Any  # supports + - * /, abs and comparisons, with Lanes or scalars

register_lowering_module("nearleaf.kernels.simd.vector_lowering")


def load(array: np.ndarray, row: Any, first: int, column_count: int) -> Lanes:
    """Return array[row, first : first + LANES] as float64. Lanes at or beyond `column_count` are zero."""
    values = array[row, first : first + LANES]
    values = values[:, None, None] if values.ndim == 1 else values.transpose(2, 0, 1)
    width = min(LANES, 1 << (column_count - 1).bit_length())  # lanes that are always zero change no result
    if len(values) == width:
        return values.astype(np.float64, order="C")
    lanes = np.zeros((width, *values.shape[1:]))
    lanes[: len(values)] = values
    return lanes


def make_zeros() -> Lanes:
    return 0.0


def get_lane(lanes: Lanes, position: int) -> Any:
    return lanes[position]


def set_lane(lanes: Lanes, position: int, value: Any) -> Lanes:
    lanes[position] = value
    return lanes


def reduce_sum(lanes: Lanes) -> Any:
    """Return the sum of the lanes, in the order ((0 + 4) + (2 + 6)) + ((1 + 5) + (3 + 7))."""
    while half := len(lanes) // 2:
        lanes = lanes[:half] + lanes[half:]
    return lanes[0]


def reduce_max(lanes: Lanes) -> Any:
    return lanes.max(axis=0)


# The remaining functions also accept scalars. The elementwise ones have NumPy's names.


def reduce_any(condition: Any) -> bool:
    return bool(condition.any())


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    return np.where(condition, if_true, if_false)


def minimum(values: Any, upper_bound: Any) -> Any:
    """Return the elementwise minimum. NaN in `values` propagates."""
    return np.minimum(values, upper_bound)


def maximum(values: Any, lower_bound: Any) -> Any:
    """Return the elementwise maximum. NaN in `values` propagates."""
    return np.maximum(values, lower_bound)


@jitable(forceinline=True)
def clamp_magnitude(values: Any, max_magnitude: float) -> Any:
    return minimum(maximum(values, -max_magnitude), max_magnitude)


def power(values: Any, exponent: float) -> Any:
    """Return the C library's pow. `np.power` has SIMD implementations that round differently."""
    return np.float_power(values, exponent)
