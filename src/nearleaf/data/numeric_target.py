"""The target of a regressor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearleaf.data.frames import is_sparse
from nearleaf.data.table import RowSelector
from nearleaf.errors import InputError, format_count


@dataclass(frozen=True, eq=False)
class NumericTarget:
    values: np.ndarray  # finite float64, in the shape of y: (row_count,) or (row_count, output_count)
    name: str | None = None

    def take(self, rows: RowSelector) -> "NumericTarget":
        return NumericTarget(self.values[rows], self.name)


def make_numeric_target(y: Any) -> NumericTarget:
    """Validate `y`, and return a copy of it."""
    if y is None:
        raise InputError("This regressor requires y to be passed, but the target y is None.")
    array = np.asarray(y.toarray() if is_sparse(y) else y)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise InputError(f"y must hold one number or one vector for each row, but its shape is {array.shape}.")
    if array.dtype.kind in "cmM":
        raise InputError(f"y must hold real numbers, but its dtype is {array.dtype}.")
    try:
        values = np.array(array, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers: {error}. For class labels, use a classifier.") from None
    if count := np.count_nonzero(~np.isfinite(values)):
        raise InputError(f"Input y contains NaN or infinity in {format_count(int(count), 'value')}. Drop those rows.")
    name = getattr(y, "name", None)
    return NumericTarget(values, name if isinstance(name, str) and name else None)
