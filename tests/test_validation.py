import numpy as np
import pytest

from nearleaf import InputError
from nearleaf.validation import check_positive_integer, make_read_only


@pytest.mark.parametrize(
    ("valid", "invalid", "options", "expected"),
    [
        (1, 0, {}, "an integer of at least 1, not 0"),
        (np.int8(2), 2.0, {}, "an integer of at least 1, not 2.0"),
        (10**400, True, {}, "an integer of at least 1, not True"),
        (1, None, {}, "an integer of at least 1, not None"),
        (None, "3", {"allow_none": True}, "None or an integer of at least 1, not '3'"),
        (9, 10, {"max_value": 9}, "an integer from 1 to 9, not 10"),
    ],
)
def test_check_positive_integer_names_parameter_and_value(valid, invalid, options, expected):
    check_positive_integer(valid, "depth", **options)
    with pytest.raises(InputError) as error:
        check_positive_integer(invalid, "depth", **options)
    assert str(error.value) == f"depth must be {expected}."


def test_make_read_only_shares_memory_and_leaves_source_writable():
    array = np.zeros(3)
    view = make_read_only(array)
    array[0] = 1
    assert (view[0], view.flags.writeable) == (1, False)
