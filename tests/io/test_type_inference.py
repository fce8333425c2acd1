import numpy as np
import pytest

from nearleaf import NearleafWarning, read_table
from nearleaf.errors import InputError
from nearleaf.workflows.target import build_training_set


def get_values(table, name="x"):
    return [None if value != value else value for value in table[name].tolist()]


def get_dates(table):
    return np.datetime_as_string(table["x"], "m").tolist()


@pytest.mark.parametrize(
    "texts", [("NA", "DE", "FR"), ("None", "Mild"), ("02134", "2134"), ("+", "-"), ("1.2.10", "1.3.11")]
)
def test_strings_resembling_na_values_or_numbers_are_categories(read_column, texts):
    table = read_column(*texts)
    assert get_values(table) == list(texts)
    assert ("`missing='NA'`" in " ".join(table.notes)) == ("NA" in texts)


@pytest.mark.parametrize("na_value", ["", " ", "?", "NA", "n/a", "NULL", "nan", "-", "#N/A", "Unknown"])
def test_na_values_in_numeric_column(read_column, na_value):
    table = read_column("1.5", na_value, "-2")
    assert get_values(table) == [1.5, None, -2]
    assert bool(table.notes) == bool(na_value.strip())


def test_na_values_in_text_column(read_column):
    assert get_values(read_column("red", "?", "", "n/a", "blue")) == ["red", None, None, None, "blue"]
    assert get_values(read_column("red", "?", "null", categorical=("x",))) == ["red", None, "null"]
    assert get_values(read_column("NA", "DE", missing=("NA",))) == [None, "DE"]


def test_na_in_text_column_is_missing_if_numeric_column_has_it(read_content):
    table = read_content("n,x,class\n1,DE,a\nNA,NA,b\n3,FR,a\n")
    assert get_values(table) == ["DE", None, "FR"]


def test_missing_option_accepts_number(read_column):
    assert get_values(read_column("1", "-999", "-999.0", missing=("-999",))) == [1, None, None]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (("yes", "Yes", "yes", "no", "no", "NO"), ["yes", "yes", "yes", "no", "no", "no"]),
        ((">50K", ">50K", ">50K."), [">50K"] * 3),
        (("AA", "Aa", "aa"), ["AA", "Aa", "aa"]),
        (("AaBb", "aabb"), ["AaBb", "aabb"]),
    ],
)
def test_case_variants_merge_except_short_codes(read_column, texts, expected):
    table = read_column(*texts)
    assert get_values(table) == expected
    assert len(table.notes) == 1


def test_digits_that_a_float_would_round_are_categories(read_column):
    assert get_values(read_column("9007199254740993", "9007199254740992")) == ["9007199254740993", "9007199254740992"]


def test_options_override_inferred_type(read_column):
    assert get_values(read_column("007", "12", numeric=("X",))) == [7, 12]
    assert get_values(read_column("10", "2", "2.0", "NA", categorical=("x",))) == [10, 2, 2, None]
    assert read_column("1", "two", ignore=("x",)).names == ("class",)
    with pytest.raises(InputError, match=r"line 3, column 'x': 'two' is not a number"):
        read_column("1", "two", numeric=("x",))
    with pytest.raises(InputError, match=r"`ignore=` names no column .* Did you mean 'class'\?"):
        read_column("1", "2", ignore=("x,clas",))


@pytest.mark.parametrize("distinct_count", [5, 1000])
def test_type_inference_uses_every_row(read_content, distinct_count):
    lines = [f"{i % distinct_count},k{i % 2}" for i in range(60_000)]
    lines[49_999] = "many,k1"
    content = "\n".join(["x,class", *lines])
    if distinct_count == 5:
        table = read_content(content)
        assert sorted(table.column("x").categories) == ["0", "1", "2", "3", "4", "many"]
        assert "'many'" in table.notes[0]
    else:
        with pytest.raises(InputError, match=r"line 50,001, column 'x': 'many' is not a number.*`missing="):
            read_content(content)


def test_frequent_strings_make_column_categorical(read_column):
    tickets = [*map(str, range(1000, 1030)), *(f"PC {n}" for n in range(10))]
    assert get_values(read_column(*tickets)) == tickets


def test_infinity_error_names_line(read_column):
    with pytest.raises(InputError, match="line 3, column 'x': the number is infinite"):
        read_column("1", "-inf")


@pytest.mark.parametrize(
    ("texts", "separator", "expected"),
    [
        (("1,234", "2,5"), "\t", [1.234, 2.5]),
        (("1,234", "2.5"), "\t", [1234, 2.5]),
        (("1.234", "1.000.000"), "\t", [1234, 1e6]),
        (("1.234", "7"), "\t", [1.234, 7]),
        (("1,234", "7"), ";", [1.234, 7]),
        (("1,234", "7"), ",", [1234, 7]),
        (("1.5", "2,5"), ";", [1.5, 2.5]),
        (("12-", "−3", "1'200", "12,34,567", "5 €"), ",", [-12, -3, 1200, 1234567, 5]),
    ],
)
def test_decimal_and_thousands_marks(read_column, texts, separator, expected):
    assert get_values(read_column(*texts, separator=separator)) == expected


def test_ambiguous_decimal_mark_error_names_option(read_column):
    with pytest.raises(InputError, match=r"line 2, column 'x': '1,234' .* `decimal="):
        read_column("1,234", "7", separator="\t")
    with pytest.raises(InputError, match="`decimal="):
        read_column("2.500", "950", separator=";")
    assert get_values(read_column("1,234", "7", separator="\t", decimal=".")) == [1234, 7]
    assert get_values(read_column("1.234", "7", decimal=",")) == [1234, 7]


def test_ambiguous_date_order_error_names_option(read_column):
    with pytest.raises(InputError, match=r"line 2, column 'x': '01/02/2024' .* `date_order='dmy'`"):
        read_column("01/02/2024", "03/04/2024")
    with pytest.raises(InputError, match="`date_order="):
        read_column("13/02/2024", "02/13/2024", "03/04/2024")
    assert get_dates(read_column("01/02/2024", date_order="mdy")) == ["2024-01-02T00:00"]


def test_other_columns_resolve_ambiguous_format(read_content):
    table = read_content("x\tlast\tn\tm\n01/02/2024\t25/12/2024\t1.234\t0,5\n03/04/2024\t01/01/2024\t2.000\t7\n")
    assert get_dates(table) == ["2024-02-01T00:00", "2024-04-03T00:00"]
    assert get_values(table, "n") == [1234, 2000]


@pytest.mark.parametrize(
    "texts",
    [
        "2024-01-31 14:05",
        "2024-01-31T15:05:00+01:00",
        "1/31/2024 2:05 PM",
        "2024年1月31日 14:05",
        "Wed, 31 Jan 2024 14:05:00 GMT",
    ],
)
def test_timestamp_formats(read_column, texts):
    assert get_dates(read_column(texts, "")) == ["2024-01-31T14:05", "NaT"]


def test_invalid_date_raises_error(read_column):
    with pytest.raises(InputError, match="line 4, column 'x': '2024-02-30' is not a date"):
        read_column("2024-01-30", "2024-01-31", "2024-02-30")


@pytest.mark.parametrize(
    ("content", "dropped_name"),
    [
        ("编号,色泽,好瓜\n1,青绿,是\n2,乌黑,是\n3,乌黑,是\n6,青绿,否\n7,浅白,否\n10,青绿,否\n", "编号"),
        ("电影名称,打斗,类型\n甲,3,爱情\n乙,2,爱情\n丙,1,爱情\n丁,101,动作\n戊,99,动作\n己,98,动作\n", "电影名称"),
        (",x,class\n0,5,a\n1,3,b\n2,5,a\n", "row names"),
    ],
)
def test_identifiers_are_dropped(read_content, content, dropped_name):
    assert list(build_training_set(read_content(content), None)[0].schema.dropped_columns) == [dropped_name]


def test_read_table_warns_of_its_notes(write_file):
    with pytest.warns(NearleafWarning, match="read '-1' as missing"):
        table = read_table(write_file("x,class\n5,0\n-1,1\n"), missing="-1")
    assert get_values(table) == [5, None]
    assert table["class"].dtype == np.int64


def test_accounting_format(read_column):
    assert get_values(read_column(" $ 1,200.50 ", " $ (3.25)", " $ -   ", "$(4)")) == [1200.5, -3.25, 0, -4]


def test_mixed_currencies_are_reported(read_column):
    assert "amounts in '$', '€' as if" in " ".join(read_column("$1.50", "€2.25", decimal=".").notes)


def test_code_with_currency_prefix_is_category(read_column):
    assert get_values(read_column("CAD1", "CAD2", "3kr")) == ["CAD1", "CAD2", "3kr"]
