"""The linear algebra behind the quantized engine's clusters and principal components."""

from typing import Annotated

import numpy as np
from numpy import ndarray

from nearleaf.kernels.quantized.codes import CenteringTransform, center_lanes
from nearleaf.kernels.simd import vector
from nearleaf.kernels.simd.intrinsics import store_lanes
from nearleaf.kernels.simd.tile_loops import get_strip_size, multiply_tile
from nearleaf.kernels.simd.tiles import INSTRUCTION_SETS, Tile
from nearleaf.kernels.simd.vector import LANES, load
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import ArrayType, ByLevel, DynamicMatrix, Float32Matrix, Float64Array, Float64Matrix

FloatTile = Annotated[Tile, ByLevel(lambda level: INSTRUCTION_SETS[level].floats)]


@kernel
def center_points(
    transform: CenteringTransform, points: DynamicMatrix, out: Float32Matrix, squares: Float64Array
) -> None:
    """Center `points` on the first centroid, and write them to `out` and their squared norms to `squares`."""
    for i in range(len(points)):
        sums = vector.make_zeros()
        for first in range(0, points.shape[1], LANES):
            values = center_lanes(transform, 0, points, i, first)
            store_lanes(out, i, first, values)
            sums = sums + values * values
        squares[i] = vector.reduce_sum(sums)


@kernel
def multiply_matrices(
    tile: FloatTile,
    points: Float32Matrix,
    packed: Annotated[ndarray, ArrayType(np.float32, 3)],
    out: Annotated[ndarray, ArrayType(np.float32, 3)],
) -> None:
    """`packed` has shape (tiles, columns, tile rows) and `out` (points, tiles, tile rows). `points` is whole strips."""
    for tile_index in range(len(packed)):
        for first in range(0, len(points), get_strip_size(tile)):
            multiply_tile(tile, packed, tile_index, points, first, out)


@kernel
def orthonormalize_rows(vectors: Float64Matrix) -> None:
    """Apply Gram-Schmidt in place to rows padded to a multiple of LANES. A linearly dependent row becomes zero."""
    width = vectors.shape[1]
    for i in range(len(vectors)):
        before = _compute_dot(vectors, i, i)
        for j in range(i):
            projection = _compute_dot(vectors, i, j)
            for first in range(0, width, LANES):
                residual = load(vectors, i, first, width) - load(vectors, j, first, width) * projection
                store_lanes(vectors, i, first, residual)
        after = _compute_dot(vectors, i, i)
        scale = 1 / np.sqrt(after) if after > 1e-12 * before else 0.0
        for first in range(0, width, LANES):
            store_lanes(vectors, i, first, load(vectors, i, first, width) * scale)


@jitable(forceinline=True)
def _compute_dot(vectors: ndarray, i: int, j: int) -> float:
    sums = vector.make_zeros()
    for first in range(0, vectors.shape[1], LANES):
        sums = sums + load(vectors, i, first, first + LANES) * load(vectors, j, first, first + LANES)
    return vector.reduce_sum(sums)
