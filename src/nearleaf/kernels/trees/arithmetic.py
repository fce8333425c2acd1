"""Arithmetic on weights and entropies, and scalar primitives that have a native lowering.

Every weight is a multiple of one quantum: a power of two chosen so that the total weight is below 2**53 quanta.
Sums and differences of weights are therefore exact and independent of row order.
"""

import math

import numpy as np

from nearleaf.runtime.jit import jitable, register_lowering_module

GAIN_TOLERANCE = 1e-10  # gains and gain ratios within this of the maximum are tied
WEIGHT_TOLERANCE = 1e-6  # absorbs quantization error, so that three weights of 1/3 count as 1

MAX_PADDING = 8  # vector width, in elements, that `pad_length` rounds up to

register_lowering_module("nearleaf.kernels.simd.tree_arithmetic_lowering")


def xlogx(weight: float) -> float:
    """Return weight * log2(weight). For class weights w with sum W, W * entropy = xlogx(W) - sum(xlogx(w))."""
    return weight * math.log2(weight) if weight else 0.0


def to_int64(number: int) -> int:
    """Widen a narrow integer to 64 bits, so that sums and products cannot overflow."""
    return int(number)


def to_unsigned(index: int) -> int:
    """Mark an index as non-negative, which removes the wraparound check from compiled code."""
    return index


def pad_length(length: int) -> int:
    """When compiled, round up to a multiple of MAX_PADDING: the scalar remainder dominates a short vector loop."""
    return length


def copy_array(target: np.ndarray, source: np.ndarray) -> None:
    """Copy `source` to the start of `target`. Compiles to one call to memmove."""
    target[: len(source)] = source


@jitable
def scale_weight(weight: float, repeat_count: float, fraction: float, quantum: float) -> float:
    """Return weight * fraction, quantized per repeat so that a weighted row equals the sum of its copies."""
    return math.floor(weight / repeat_count * fraction / quantum + 0.5) * quantum * repeat_count
