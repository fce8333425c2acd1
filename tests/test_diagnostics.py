import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf.diagnostics import convert_options_to_flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("If not, use `date_order=`.", "If not, use --date-order."),
        ("Use `decimal='.'` or `decimal=','`", "Use --decimal . or --decimal ,"),
        ("Use `ignore='unit price'`.", "Use --ignore 'unit price'."),
        ("`header=True` or `header=False`", "--header or --no-header"),
        ("`n_neighbors=3` with `sample=0.25` and `scores=PATH`", "-k 3 with --sample 0.25 and --scores PATH"),
        ("Call `fit` on the column 'x=1'.", "Call `fit` on the column 'x=1'."),
    ],
)
def test_options_convert_to_flags(message, expected):
    assert convert_options_to_flags(message) == expected


@given(st.text("a '\"`\\=$价", min_size=1))
def test_option_value_is_one_shell_argument(value):
    assert shlex.split(convert_options_to_flags(f"`ignore={value!r}`")) == ["--ignore", value]
