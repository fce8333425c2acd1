"""Insert into a sorted list of (distance, row) entries, stored as the arrays `distances` and `rows`.

The compiled implementation (insertion_lowering.py) is branchless: each slot selects its own entry, the new one or its
predecessor's. Slots past the end of the list are read and written back, so both arrays need LANES slots of padding.
"""

from numpy import ndarray

from nearleaf.kernels.simd.vector import LANES
from nearleaf.runtime.jit import register_lowering_module

MAX_REGISTER_SLOTS = 32  # the longest list that fits in vector registers

register_lowering_module("nearleaf.kernels.simd.insertion_lowering")


def shift_and_insert(distances: ndarray, rows: ndarray, length: int, first: int, distance: float, row: int) -> None:
    """Apply an insertion to the LANES slots from `first`. Call it for each such group, from the end of the list."""
    for slot in reversed(range(first, min(first + LANES, length))):
        if slot > 0 and (distance, row) < (distances[slot - 1], rows[slot - 1]):
            distances[slot], rows[slot] = distances[slot - 1], rows[slot - 1]
        elif (distance, row) < (distances[slot], rows[slot]):
            distances[slot], rows[slot] = distance, row


def insert_entries(distances: ndarray, rows: ndarray, length: int, new_distances: ndarray, new_rows: ndarray) -> None:
    """Insert each new entry into a list of `length` <= MAX_REGISTER_SLOTS, evicting the last entry."""
    for distance, row in zip(new_distances, new_rows, strict=True):
        for first in reversed(range(0, length, LANES)):
            shift_and_insert(distances, rows, length, first, distance, row)
