"""Density contours of a class that reveal no individual row."""

import numpy as np

GRID_SIZE = 96  # grid points per axis
MIN_BANDWIDTH, MAX_BANDWIDTH = 0.022, 0.07  # as fractions of the axis range
MIN_CONTOUR_DENSITY = 2.2  # a row adds at most 1 to the density, so one or two rows produce no contour


def find_dense_regions(points: np.ndarray, fractions: tuple[float, ...]) -> list[list[np.ndarray]]:
    """Return, for each of `fractions`, closed contours in the unit square that enclose that fraction of `points`."""
    # Scott's rule, with a percentile spread that is robust to outliers.
    spread = np.subtract(*np.percentile(points, [84, 16], axis=0)) / 2
    bandwidth = np.clip(spread * len(points) ** (-1 / 6), MIN_BANDWIDTH, MAX_BANDWIDTH)
    centers = (np.arange(GRID_SIZE) + 0.5) / GRID_SIZE
    x_kernels, y_kernels = (np.exp(-0.5 * ((points[:, [axis]] - centers) / bandwidth[axis]) ** 2) for axis in (0, 1))
    density = x_kernels.T @ y_kernels
    descending = np.sort(density, axis=None)[::-1]
    levels = descending[np.searchsorted(descending.cumsum(), np.multiply(fractions, descending.sum()))]
    return [
        [(loop + 0.5) / GRID_SIZE for loop in trace_contours(density, max(level, MIN_CONTOUR_DENSITY))]
        for level in levels
    ]


def trace_contours(heights: np.ndarray, level: float) -> list[np.ndarray]:
    """Return the closed contours of non-negative `heights` at `level`, in grid coordinates (marching squares)."""
    heights = np.pad(heights, 1)  # zero padding closes every contour
    inside = heights > level
    corners_inside = inside[:-1, :-1] * 1 + inside[1:, :-1] + inside[1:, 1:] + inside[:-1, 1:]
    next_edges = {}  # an edge is (inside corner, outside corner), identical for both adjacent squares
    for i, j in np.argwhere(corners_inside % 4).tolist():
        corners = [(i, j), (i + 1, j), (i + 1, j + 1), (i, j + 1)]
        for k in range(4):
            if inside[corners[k]] and not inside[corners[k - 1]]:
                exit_corner = next(m for m in range(k + 1, k + 4) if not inside[corners[m % 4]])
                next_edges[corners[k], corners[k - 1]] = corners[(exit_corner - 1) % 4], corners[exit_corner % 4]
    loops = []
    while next_edges:
        edge, loop = next(iter(next_edges)), []
        while edge in next_edges:
            high, low = edge
            fraction = (heights[high] - level) / (heights[high] - heights[low])
            loop.append(np.add(high, fraction * np.subtract(low, high)) - 1)
            edge = next_edges.pop(edge)
        loops.append(np.array(loop))
    return loops
