"""Distances and neighbors as docs/distance.md defines them, one float at a time."""

import math

import numpy as np

TIE_TOLERANCE = 1e-9
POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": 1}


def sum_in_lanes(terms):
    sums = [0.0] * 8
    for column, term in enumerate(terms):
        sums[column % 8] += term
    return ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]))


def is_safe(total):
    return 2.0**-900 <= total < math.inf


def raise_to_power(base, exponent):
    if exponent in range(1, 9):
        return math.prod([base] * int(exponent))
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return math.inf


def compute_norm(differences, p, overflowed):
    def take_root(total):
        return math.sqrt(total) if p == 2 else total if p == 1 else math.pow(total, 1 / p)

    total, unit = sum_in_lanes(raise_to_power(difference, p) for difference in differences), max(differences)
    if is_safe(total) and not overflowed:
        return take_root(total)
    return (
        unit * take_root(sum_in_lanes(raise_to_power(difference / unit, p) for difference in differences))
        if 0 < unit < math.inf
        else unit
    )


def compute_cosine_distance(a, b):
    if not any(a) or not any(b):
        return 1.0
    if not all(is_safe(sum_in_lanes(value * value for value in row)) for row in (a, b)):
        a, b = ([value / max(map(abs, row)) for value in row] for row in (a, b))
    a_scale, b_scale = (1 / math.sqrt(sum_in_lanes(value * value for value in row)) for row in (a, b))
    result = sum_in_lanes(raise_to_power(x * a_scale - y * b_scale, 2) for x, y in zip(a, b, strict=True)) / 2
    return 0.0 if result < 1e-28 else 1.0 if abs(result - 1) < 1e-14 else min(result, 2.0)


def compute_difference(a, b, multiplier, categorical):
    if categorical or not multiplier:
        return multiplier * (a != b)
    return abs(a - b) * multiplier if abs(a - b) * multiplier < math.inf else abs(a / 2 - b / 2) * multiplier * 2


def compute_expected_difference(a, b, multiplier, categorical, values, weights, p):
    """Return the difference whose term is the mean term over all draws of the missing values from the column."""
    known = [(value, weight) for value, weight in zip(values, weights, strict=True) if not math.isnan(value)]
    outcomes = [
        (compute_difference(x, y, multiplier, categorical) ** p, x_weight * y_weight)
        for x, x_weight in (known if math.isnan(a) else [(a, 1)])
        for y, y_weight in (known if math.isnan(b) else [(b, 1)])
    ]
    return (
        (sum(term * weight for term, weight in outcomes) / sum(weight for _, weight in outcomes)) ** (1 / p)
        if outcomes
        else 0.0
    )


def compute_distances(rows, queries, metric="euclidean", *, p=2, multipliers=None, categorical=None, weights=None):
    """Return the (query_count, row_count) matrix. It is bit-exact unless values are missing."""
    rows, queries = np.asarray(rows, np.float64).tolist(), np.asarray(queries, np.float64).tolist()
    columns = list(zip(*rows, strict=True))
    multipliers = [1.0] * len(columns) if multipliers is None else list(map(float, multipliers))
    categorical = [False] * len(columns) if categorical is None else list(categorical)
    weights = [1.0] * len(rows) if weights is None else list(weights)
    p = POWERS.get(metric, p)
    if metric == "cosine" and max(multipliers) > 1:
        multipliers = [math.ldexp(multiplier, -math.frexp(max(multipliers))[1]) for multiplier in multipliers]

    def compute_distance(row, query):
        if metric == "cosine":
            return compute_cosine_distance(
                *(
                    [value * multiplier for value, multiplier in zip(values, multipliers, strict=True)]
                    for values in (row, query)
                )
            )
        differences = [
            compute_expected_difference(a, b, multiplier, is_category, values, weights, p)
            if math.isnan(a) or math.isnan(b)
            else compute_difference(a, b, multiplier, is_category or metric == "hamming")
            for a, b, multiplier, is_category, values in zip(row, query, multipliers, categorical, columns, strict=True)
        ]
        if metric == "hamming":
            return sum_in_lanes(differences) / (math.fsum(multipliers) or 1)
        overflowed = any(
            multiplier and math.isinf(a - b) for a, b, multiplier in zip(row, query, multipliers, strict=True)
        )
        return max(differences) if metric == "chebyshev" else compute_norm(differences, p, overflowed)

    return np.array([[compute_distance(row, query) for row in rows] for query in queries])


def find_neighbors(matrix, k, excluded_indices=None):
    """Return each query's k smallest distances, their indices, and the other indices tied with the k-th."""
    neighbor_distances, neighbor_indices, tied_rows = [], [], []
    for query, row_distances in enumerate(matrix.tolist()):
        ordered = sorted(
            (d, row)
            for row, d in enumerate(row_distances)
            if excluded_indices is None or row != excluded_indices[query]
        )
        neighbor_distances.append([d for d, _ in ordered[:k]])
        neighbor_indices.append([row for _, row in ordered[:k]])
        tied_rows.append([row for d, row in ordered[k:] if d <= ordered[k - 1][0] * (1 + TIE_TOLERANCE)])
    return np.array(neighbor_distances), np.array(neighbor_indices), tied_rows
