"""Native lowerings of the functions in `kernels.trees.arithmetic`.

numba requires the parameter annotations of an overload to equal those of the implementation that it returns.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from nearleaf.kernels.trees import arithmetic

_INLINE: dict[str, Any] = {"forceinline": True}
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_FRACTION_BITS = 52
# log2(m) = 2 / ln 2 * (s + s**3 / 3 + s**5 / 5 + ...), where s = (m - 1) / (m + 1). For m between sqrt(1/2) and
# sqrt(2), s**2 < 0.03, so the truncation error after ten terms is below the rounding error.
_SERIES = tuple(2 / math.log(2) / power for power in range(19, 0, -2))


@overload(arithmetic.xlogx, jit_options=_INLINE | {"fastmath": {"contract"}, "error_model": "numpy"})
def _lower_xlogx(weight: float) -> Callable[[float], float]:
    """Use no branch and no call to libm, so that loops over xlogx vectorize."""

    def xlogx(weight: float) -> float:
        bits = np.float64(weight).view(np.int64)
        exponent = (bits - _SQRT_HALF_BITS) >> _FRACTION_BITS
        mantissa = np.int64(bits - (exponent << _FRACTION_BITS)).view(np.float64)
        s = (mantissa - 1) / (mantissa + 1)
        square, series = s * s, _SERIES[0]
        for coefficient in _SERIES[1:]:
            series = series * square + coefficient
        return weight * (series * s + np.int32(exponent))

    return xlogx


@overload(arithmetic.to_int64, jit_options=_INLINE)
def _lower_to_int64(number: int) -> Callable[[int], np.int64]:
    def to_int64(number: int) -> np.int64:
        return np.int64(number)

    return to_int64


@overload(arithmetic.to_unsigned, jit_options=_INLINE)
def _lower_to_unsigned(index: int) -> Callable[[int], np.uint64]:
    def to_unsigned(index: int) -> np.uint64:
        return np.uint64(index)

    return to_unsigned


@overload(arithmetic.pad_length, jit_options=_INLINE)
def _lower_pad_length(length: int) -> Callable[[int], int]:
    def pad_length(length: int) -> int:
        return (length + arithmetic.MAX_PADDING - 1) & -arithmetic.MAX_PADDING

    return pad_length


@intrinsic
def _move_memory(typing_context: Any, target: types.Array, source: types.Array) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arrays: Any) -> Any:
        output, values = (context.make_array(signature.args[i])(context, builder, arrays[i]) for i in range(2))
        cgutils.raw_memmove(builder, output.data, values.data, values.nitems, values.itemsize)
        return context.get_dummy_value()

    is_supported = target.dtype == source.dtype and target.layout == source.layout == "C"
    return (types.none(target, source), generate_code) if is_supported else None


@overload(arithmetic.copy_array, jit_options=_INLINE)
def _lower_copy_array(target: np.ndarray, source: np.ndarray) -> Callable[[np.ndarray, np.ndarray], None]:
    def copy_array(target: np.ndarray, source: np.ndarray) -> None:
        _move_memory(target, source)  # type: ignore[call-arg]

    return copy_array
