"""Center points in the filter's units, and multiply them in float32.

The products use the engine's own tiles, because BLAS threads would ignore `n_jobs` and compete with the thread pool.
"""

import math

import numpy as np

from nearleaf.kernels.quantized.codes import CenteringTransform
from nearleaf.kernels.quantized.linear_algebra import center_points, multiply_matrices
from nearleaf.kernels.simd.tiles import Tile
from nearleaf.kernels.simd.vector import LANES
from nearleaf.runtime.threads import make_slices, map_threaded

STRIP_ROWS = 12  # a multiple of every tile's strip size
CACHE_LINE = 64
MAX_FLOAT = np.finfo(np.float64).max


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def allocate_aligned(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return an uninitialized array aligned to a cache line, so that no vector load spans two lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


def fit_centering(sample: np.ndarray, multipliers: np.ndarray) -> tuple[CenteringTransform, float]:
    """Return a transform around the sample's medians, and its unit: the power of two that scales a median row to 1."""
    halves = sample.astype(np.float64) / 2
    centroid = np.sort(halves, axis=0)[len(halves) // 2].copy()
    with np.errstate(over="ignore"):
        magnitudes = np.sort(np.minimum((np.abs(halves - centroid) * multipliers).max(axis=1), MAX_FLOAT))
        magnitudes = magnitudes[magnitudes > 0]
        median = magnitudes[len(magnitudes) // 2] if len(magnitudes) else 1.0
        unit = 2.0 ** -int(np.clip(np.frexp(median)[1], -1000, 1000))
        double_multipliers = np.minimum(multipliers * (2 * unit), MAX_FLOAT)  # clamping only weakens the bound
    return CenteringTransform(centroid[None, :], double_multipliers[None, :]), unit


def center_as_float32(transform: CenteringTransform, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `points` centered on the first centroid and zero-padded to whole strips, and their squared norms."""
    centered = np.empty((round_up(len(points), STRIP_ROWS), round_up(points.shape[1], LANES)), np.float32)
    centered[len(points) :] = 0
    squares = np.empty(len(points))
    center_points.compiled(transform, np.ascontiguousarray(points), centered, squares)
    return centered, squares


class PackedMatrix:
    """The matrix `vectors` in the memory layout of a float32 tile."""

    def __init__(self, tile: Tile, vectors: np.ndarray) -> None:
        self._tile, self._count = tile, len(vectors)
        padded = np.zeros((round_up(len(vectors), tile.rows), vectors.shape[1]), np.float32)
        padded[: len(vectors)] = vectors
        self._packed = allocate_aligned((len(padded) // tile.rows, vectors.shape[1], tile.rows), np.float32)
        self._packed[:] = padded.reshape(-1, tile.rows, vectors.shape[1]).transpose(0, 2, 1)

    def multiply_points(self, points: np.ndarray, thread_count: int = 1) -> np.ndarray:
        """Return points @ vectors.T."""
        count = len(points)
        if count % STRIP_ROWS:
            points = np.concatenate([points, np.zeros((-count % STRIP_ROWS, points.shape[1]), np.float32)])
        products = np.empty((len(points), len(self._packed), self._tile.rows), np.float32)

        def multiply_chunk(chunk: slice) -> None:
            operand = np.ascontiguousarray(points[chunk], np.float32)
            multiply_matrices.compiled(self._tile, operand, self._packed, products[chunk])

        chunk_size = round_up(1 + len(points) // thread_count, STRIP_ROWS)
        map_threaded(multiply_chunk, make_slices(len(points), chunk_size), thread_count)
        return products.reshape(len(points), -1)[:count, : self._count]
