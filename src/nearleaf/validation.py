"""Argument checks and array conversions that several layers share."""

import math
from numbers import Integral
from typing import TYPE_CHECKING

from nearleaf.errors import InputError

if TYPE_CHECKING:
    import numpy as np


def check_positive_integer(value: object, name: str, *, allow_none: bool = False, max_value: int | None = None) -> None:
    """Raise InputError, naming the parameter `name`, unless `value` is an integer from 1 to `max_value`.

    Booleans are rejected, although `bool` is a subclass of `int`.
    """
    if allow_none and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= (max_value or math.inf):
        prefix, bounds = "None or " if allow_none else "", f"from 1 to {max_value}" if max_value else "of at least 1"
        raise InputError(f"{name} must be {prefix}an integer {bounds}, not {value!r}.")


def make_read_only(array: "np.ndarray") -> "np.ndarray":
    """Return a read-only view of `array`."""
    view = array.view()
    view.flags.writeable = False
    return view
