import re

import pytest

from nearleaf import InputError
from nearleaf.document import to_plain_text
from nearleaf.explanation.translator import LANGUAGES, Translator, load_messages


@pytest.mark.parametrize("lang", LANGUAGES[1:])
def test_languages_have_same_keys_and_placeholders(lang):
    def get_placeholders(lang):
        return {key: set(re.findall(r"{(\w+)}", message)) for key, message in load_messages(lang).items()}

    assert get_placeholders(lang) == get_placeholders("en")


def test_format_fixed_rounds_half_up():
    assert [*map(Translator().format_fixed, [0.0625, 0.1245, 1 - 0.8755, -1e-17, -0.25])] == [
        *["0.063", "0.125", "0.125", "0.000", "−0.250"]
    ]


def test_format_real_preserves_significant_digits():
    numbers = [0, 5, 1200, 20.5183, 0.0012345, 1.23456e-9, 3e200, float("inf")]
    assert [*map(Translator().format_real, numbers)] == [
        "0",
        "5",
        "1200",
        "20.518",
        "0.00123",
        "1.235e-09",
        "3e+200",
        "∞",
    ]
    assert Translator().format_aligned([1, 10.25]) == ["1.00", "10.25"]


def test_format_quantity_pluralizes_noun():
    assert [Translator().format_quantity("row", n) for n in (1, 1000, 7 / 15)] == ["1 row", "1,000 rows", "0.467 rows"]


def test_format_list_joins_and_truncates():
    lists = [to_plain_text(Translator().format_list([*"abcde"[:n]], max_count=3)) for n in (1, 2, 3, 5)]
    assert lists == ["a", "a and b", "a, b and c", "a, b, c and 2 more"]


@pytest.mark.parametrize("given", [{"lang": "fr"}, {"digits": 0}, {"digits": 2.5}])
def test_error_names_invalid_argument(given):
    with pytest.raises(InputError, match=next(iter(given))):
        Translator(**given)
