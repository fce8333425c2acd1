"""Approximate sums of distance terms in 16-bit integers, for neighbors/engines/column_filter.py."""

from typing import NamedTuple

import numpy as np
from numpy import int16, ndarray, uint16

from nearleaf.kernels.neighbors.distance import MetricParams, compute_expected_difference
from nearleaf.runtime.jit import jitable, kernel
from nearleaf.runtime.signatures import Float64Matrix, Int16Array, Int16Matrix, Int64Array

MISSING_CODE, MAX_TOTAL = -(1 << 15), (1 << 15) - 1
ABSOLUTE, SQUARED = -1, -2  # in place of the mismatch term of a numeric column
SQUARE_SHIFT = 16


class CodedValues(NamedTuple):
    """Both arrays have shape (columns, rows or queries)."""

    codes: Int16Matrix  # quantized numbers, category codes, or MISSING_CODE
    missing_terms: Int16Matrix  # the term between each value and a missing value


@kernel
def fill_totals(
    rows: CodedValues, queries: CodedValues, mismatch_terms: Int16Array, block_size: int, totals: Int16Matrix
) -> None:
    """Write the sum of the terms of each query and row to `totals`, saturating at MAX_TOTAL."""
    for start in range(0, rows.codes.shape[1], block_size):
        stop = min(start + block_size, rows.codes.shape[1])
        for q in range(len(totals)):
            sums = totals[q][start:stop]
            for i in range(len(sums)):
                sums[i] = 0
            for j in range(len(mismatch_terms)):
                code, mismatch_term = queries.codes[j, q], mismatch_terms[j]
                if code == MISSING_CODE:
                    terms = rows.missing_terms[j][start:stop]
                    for i in range(len(sums)):
                        sums[i] = _add_saturating(sums[i], terms[i])
                else:
                    _add_terms(rows.codes[j][start:stop], code, queries.missing_terms[j, q], mismatch_term, sums)


@jitable(forceinline=True)
def _add_terms(codes: ndarray, code: int16, missing_term: int16, mismatch_term: int16, sums: ndarray) -> None:
    """The casts keep each loop in 16-bit vector lanes."""
    if mismatch_term == ABSOLUTE:
        for i in range(len(sums)):
            term = int16(max(codes[i], code) - min(codes[i], code))
            sums[i] = _add_saturating(sums[i], missing_term if codes[i] == MISSING_CODE else term)
    elif mismatch_term == SQUARED:
        for i in range(len(sums)):
            difference = int16(codes[i] - code)
            term = int16(np.int32(np.int32(difference) * np.int32(difference)) >> SQUARE_SHIFT)
            sums[i] = _add_saturating(sums[i], missing_term if codes[i] == MISSING_CODE else term)
    else:
        for i in range(len(sums)):
            term = int16(0) if codes[i] == code else mismatch_term
            sums[i] = _add_saturating(sums[i], missing_term if codes[i] == MISSING_CODE else term)


@jitable(forceinline=True)
def _add_saturating(total: int16, term: int16) -> uint16:
    return min(uint16(uint16(total) + uint16(term)), uint16(MAX_TOTAL))


@kernel
def replace_by_expected_differences(metric: MetricParams, columns: Int64Array, values: Float64Matrix) -> None:
    """Replace values[n], which belong to columns[n], by their unscaled differences from a missing value."""
    for n in range(len(columns)):
        for i in range(values.shape[1]):
            values[n, i] = compute_expected_difference(metric, columns[n], values[n, i])
