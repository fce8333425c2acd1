from typing import Annotated, NamedTuple

import numpy as np
import pytest

from nearleaf.kernels.simd.vector import LANES, get_lane, load
from nearleaf.runtime.build import list_kernels
from nearleaf.runtime.cpu_levels import CPU_LEVELS
from nearleaf.runtime.jit import kernel
from nearleaf.runtime.signatures import (
    DYNAMIC_DTYPES,
    ArrayType,
    DynamicMatrix,
    Float64Array,
    Float64Matrix,
    UndeclaredTypeError,
    infer_signature,
    list_signatures,
)

FLOAT_DTYPES = np.float32, np.float64


class Scaling(NamedTuple):
    values: Float64Array
    factor: float


@kernel
def sum_scaled(scaling: Scaling, count: int, is_negated: bool) -> tuple[float, int, bool]:
    total = 0.0
    for i in range(min(count, len(scaling.values))):
        total += scaling.values[i] * scaling.factor
    return -total if is_negated else total, count, is_negated


@kernel
def widen_rows(rows: DynamicMatrix, by_element: Float64Matrix, by_lane: Float64Matrix) -> None:
    for i in range(len(rows)):
        for j in range(by_lane.shape[1]):
            by_lane[i, j] = get_lane(load(rows, i, j // LANES * LANES, rows.shape[1]), j % LANES)
        for j in range(rows.shape[1]):
            by_element[i, j] = rows[i, j]


def copy_floats(
    source: Annotated[np.ndarray, ArrayType(FLOAT_DTYPES)], out: Annotated[np.ndarray, ArrayType(FLOAT_DTYPES, 2)]
):
    out[:] = source


def copy_any(source: np.ndarray, out: Float64Array):
    out[:] = source


@pytest.mark.parametrize("declared", list_kernels(), ids=lambda declared: declared.function.__name__)
def test_every_kernel_declares_its_signatures_for_every_level(declared):
    assert all(list_signatures(declared.function, level.name) for level in CPU_LEVELS)


def test_dtype_choices_vary_together():
    expected = [infer_signature(copy_floats, (np.ones(1, dtype), np.ones((1, 1), dtype))) for dtype in FLOAT_DTYPES]
    assert list_signatures(copy_floats, "portable") == expected


def test_bare_array_annotation_declares_no_signature():
    with pytest.raises(UndeclaredTypeError, match="ndarray"):
        list_signatures(copy_any, "portable")


def test_read_only_arrays_and_numpy_scalars_match_the_declared_signature():
    arguments = Scaling(np.frombuffer(np.arange(4.0).tobytes()), 2), np.int32(3), np.True_
    assert [infer_signature(sum_scaled.function, arguments)] == list_signatures(sum_scaled.function, "portable")
    assert sum_scaled.compiled(*arguments) == (-6.0, 3, True)


def test_arguments_of_other_types_get_their_own_code():
    values = np.arange(8.0)
    assert sum_scaled.compiled(Scaling(values, 1.0), 4, False) == (6.0, 4, False)
    assert sum_scaled.compiled(Scaling(values[::2], 1.0), 4, False) == (12.0, 4, False)
    assert sum_scaled.compiled(Scaling(values.astype(np.int64), 1.0), 4, False) == (6.0, 4, False)
    with pytest.raises(OverflowError):
        sum_scaled.compiled(Scaling(values, 1.0), 1 << 64, False)


@pytest.mark.parametrize("dtype", DYNAMIC_DTYPES, ids=str)
def test_dynamic_matrix_reads_every_bit_pattern_as_numpy_does(dtype):
    """The 16-bit patterns cover every value of the three narrow dtypes. Rows end in a partial vector."""
    patterns = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    rows = np.resize(patterns, (len(patterns) // 13 + 1, 13))
    by_element, by_lane = np.empty(rows.shape), np.empty((len(rows), 2 * LANES))
    widen_rows.compiled(rows, by_element, by_lane)
    with np.errstate(invalid="ignore"):
        expected = rows.astype(np.float64)
    np.testing.assert_array_equal(by_element, expected)
    np.testing.assert_array_equal(by_lane, np.pad(expected, [(0, 0), (0, 3)]))
