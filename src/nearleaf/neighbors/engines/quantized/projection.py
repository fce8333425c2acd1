"""Project wide rows onto their principal components when that reduces the cost of the search.

For any W with spectral norm at most 1, the map x -> (Wx, sqrt(|x|² - |Wx|²)) never increases a distance: its last
coordinate is the norm of the residual sqrt(I - WᵀW) x. So the bound holds however inaccurate the components in W are.
"""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from nearleaf.kernels.quantized.codes import CenteringTransform
from nearleaf.kernels.quantized.linear_algebra import orthonormalize_rows
from nearleaf.kernels.simd.tiles import Tile
from nearleaf.neighbors.engines.quantized.centering import PackedMatrix, allocate_aligned, center_as_float32
from nearleaf.runtime.threads import map_threaded

WIDTHS = 16, 32, 64, 96, 128, 192, 256  # of the projected rows, including the residual coordinate
PROBE_COUNT = 96
ROUNDS = 2
FLOAT32_ROUNDING = 2.0**-24
UNDERFLOW = 1e-12  # exceeds a point's underflow error, even after a square root

# Maps (width, the fraction of rows that pass the filter) to the job's cost.
CostModel = Callable[[int, float], float]


class Projection:
    def __init__(self, tile: Tile, transform: CenteringTransform, directions: ndarray) -> None:
        wide = directions.astype(np.float32).astype(np.float64)
        gram = np.vecdot(wide[:, None], wide)
        spectral_bound = np.sqrt(max(1.0, np.abs(gram).sum(axis=1).max()))  # Gershgorin
        rounding = 1 + 2 * len(directions) ** 0.5 * FLOAT32_ROUNDING  # covers storing the quotient as float32
        self.width, self._tile, self._transform = len(directions) + 1, tile, transform
        self._components = PackedMatrix(tile, wide / (spectral_bound * rounding))

    def project_points(self, points: ndarray) -> tuple[ndarray, ndarray]:
        """Return the projected points, and a bound on each one's distance from the result of exact arithmetic."""
        centered, squares = center_as_float32(self._transform, points)
        components = self._components.multiply_points(centered)[: len(points)]
        return _append_residual(self._tile, components, squares, points.shape[1])


def _append_residual(tile: Tile, components: ndarray, squares: ndarray, column_count: int) -> tuple[ndarray, ndarray]:
    """Return `components` with the residual norm appended, and a bound on each point's rounding error."""
    projected = np.empty((len(components), components.shape[1] + 1), np.float32)
    projected[:, :-1] = components
    projected[:, -1] = residual = np.sqrt(np.maximum(0, squares - np.einsum("ij,ij->i", components, components)))
    # A value is rounded once, then passes through one segment's additions and one addition per segment.
    segment, count = tile.segment_columns // tile.word_bytes, components.shape[1]
    error = count**0.5 * (segment + column_count / segment + 8) * FLOAT32_ROUNDING  # relative to the norm
    square_error = (3 * error + 2 * count * FLOAT32_ROUNDING) * squares + UNDERFLOW**2  # of residual**2
    residual_error = square_error / np.maximum(residual, np.sqrt(square_error))
    return projected, 2 * error * np.sqrt(squares) + residual_error + UNDERFLOW


def fit_projection(
    tile: Tile,
    transform: CenteringTransform,
    sample: ndarray,
    selectivity: float,
    estimate_cost: CostModel,
    thread_count: int,
) -> Projection | None:
    """Return the cheapest projection, or None if full rows cost less. `selectivity` is k / row_count."""
    column_count = sample.shape[1]
    widths = [width for width in WIDTHS if width <= min(column_count, len(sample)) // 3]
    if not widths:
        return None
    units = _normalize_rows(transform, sample[:PROBE_COUNT])
    cosines = PackedMatrix(tile, units).multiply_points(units)[np.triu_indices(len(units), 1)]
    if np.mean(cosines**2) < 3 / column_count:  # the mean is 1 / rank when `rank` directions have equal variance
        return None
    fitted, held_out = sample[::2], sample[1::2]
    directions = _find_principal_directions(tile, _normalize_rows(transform, fitted), widths[-1], thread_count)
    pass_rates = _estimate_pass_rates(tile, transform, held_out, directions, widths, selectivity, thread_count)
    costs = [estimate_cost(width, pass_rate) for width, pass_rate in zip(widths, pass_rates, strict=True)]
    if min(costs) > estimate_cost(column_count, selectivity):
        return None
    kept = directions[: widths[int(np.argmin(costs))] - 1]
    # A table of lower rank leaves zero directions. Rotated with the others, they would inflate the spectral bound.
    if not len(kept := kept[kept.any(axis=1)]):
        return None
    return Projection(tile, transform, PackedMatrix(tile, kept.T).multiply_points(_make_rotation(len(kept))))


def _normalize_rows(transform: CenteringTransform, points: ndarray) -> ndarray:
    """Return the centered points at unit norm, so that outliers cannot dominate the components."""
    centered, squares = center_as_float32(transform, points)
    return centered[: len(points)] / np.sqrt(squares + UNDERFLOW**2).astype(np.float32)[:, None]


def _find_principal_directions(tile: Tile, rows: ndarray, count: int, thread_count: int) -> ndarray:
    """Run subspace iteration. Gram-Schmidt preserves order, so each prefix of the directions converges on its own."""
    by_row, by_column = PackedMatrix(tile, rows), PackedMatrix(tile, rows.T)
    directions = rows[:count]
    for _ in range(ROUNDS):
        products = by_column.multiply_points(by_row.multiply_points(directions, thread_count), thread_count)
        directions = allocate_aligned(products.shape, np.float64)
        directions[:] = products
        orthonormalize_rows.compiled(directions)
    return directions


def _make_rotation(size: int) -> ndarray:
    """Return the Hartley matrix. It spreads large components over all columns, which reduces quantization error."""
    angles = 2 * np.pi / size * np.outer(np.arange(size), np.arange(size))
    return ((np.cos(angles) + np.sin(angles)) / np.sqrt(size)).astype(np.float32)


def _estimate_pass_rates(
    tile: Tile,
    transform: CenteringTransform,
    points: ndarray,
    directions: ndarray,
    widths: list[int],
    selectivity: float,
    thread_count: int,
) -> list[float]:
    """Return, for each of `widths`, the fraction of rows that would pass the filter, estimated on `points`.

    A sample's nearest neighbor is more distant than the table's k-th. So count the rows that pass at the sample's first
    and fourth neighbor distances, and extrapolate by a power law.
    """
    centered, squares = center_as_float32(transform, points)
    centered, probes, others = centered[: len(points)], slice(len(points) // 10), slice(len(points) // 10, None)

    def compute_distances(rows: ndarray) -> ndarray:
        products = PackedMatrix(tile, rows[others]).multiply_points(rows[probes])
        return np.sqrt(np.maximum(0, (squares[probes, None] + squares[others]).astype(np.float32) - 2 * products))

    nearest = np.sort(compute_distances(centered), axis=1)[:, :4]
    components, other_count = (
        PackedMatrix(tile, directions).multiply_points(centered, thread_count),
        len(squares[others]),
    )

    def estimate_pass_rate(width: int) -> float:
        projected, error_bounds = _append_residual(tile, components[:, : width - 1], squares, points.shape[1])
        bounds = compute_distances(projected) - 4 * error_bounds[probes, None].astype(np.float32)
        first, fourth = (max(1.0, np.count_nonzero(bounds <= nearest[:, [n]]) / len(nearest)) for n in (0, 3))
        exponent = min(1.0, np.log(fourth / first) / np.log(4))
        return float(first / other_count * (selectivity * other_count) ** exponent)

    return map_threaded(estimate_pass_rate, widths, thread_count)
