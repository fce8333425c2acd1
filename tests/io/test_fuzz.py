"""Valid input is accepted, any input gives a table or an InputError, and vectorized parsing matches scalar."""

import re
from contextlib import suppress
from datetime import datetime
from io import BytesIO
from types import SimpleNamespace
from unittest.mock import patch
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf.data.encoding import EncodingWarnings, encode_table
from nearleaf.data.parsing.dates import parse_date
from nearleaf.data.parsing.numbers import parse_number
from nearleaf.errors import InputError
from nearleaf.io import ReadOptions, raw_column, read_file, read_for_model, read_query
from nearleaf.workflows.target import build_training_set
from tests.io.variants import NAMES, VARIANTS, format_csv, make_rows

FRAGMENTS = [
    *",,;\t |\"'\n\n\r\0#?-+.%$(){}=，é年\ufeff",
    *"1 02 1e999 1,234 NA a 1/2/24 Total 2024-01-31 city rate income joined".split(),
    *("@relation r\n", "@attribute a {a}\n", "@data\n", "sep=;\n"),
]
RANDOM_TEXT = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)
ROWS = make_rows(6)
RATES = [row[1] for row in ROWS]


@pytest.fixture
def model(read_content):
    schema = build_training_set(read_content(format_csv(make_rows(12))), None)[0].schema
    return SimpleNamespace(schema=schema, required_features=np.array([False, True, False, False]))


def read_rates(path, model, options=None):
    """Return the column "rate" as `read_for_model` reads it, or None for an InputError. Other errors propagate."""
    with suppress(InputError):
        table = read_for_model(path, model, options)
        matrix = encode_table(
            model.schema, table, required_mask=model.required_features, encoding_warnings=EncodingWarnings()
        )
        assert matrix.shape == (len(table), 4)
        return matrix[:, 1].tolist()
    return None


def check_valid_or_rejected(path, model):
    with suppress(InputError):
        table = read_file(path)
        assert len(table) > 0
        assert {len(column) for column in table.columns} == {len(table)}
    read_rates(path, model)


def check_accepted(path, model, options=None):
    assert read_file(path, options)["rate"].tolist() == read_rates(path, model, options) == RATES


@given(content=RANDOM_TEXT | st.binary(max_size=60))
def test_random_content_is_valid_or_rejected_and_is_accepted_inside_quotes(write_file, model, content):
    check_valid_or_rejected(write_file(content), model)
    field = (content if isinstance(content, str) else content.decode("latin-1")).replace('"', '""')
    rows = [[*row, f'"{field}"' if i == 4 else "none"] for i, row in enumerate(ROWS)]
    path = write_file(format_csv(rows, names=[*NAMES, "comment"]))
    check_accepted(path, model, ReadOptions(separator=",", ignore="comment"))


@pytest.mark.parametrize("variant", ["title", "utf-16", "gzip", "R's write.table", "xlsx", "parquet", "npy", "arff"])
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=4))
def test_file_is_accepted_intact_and_is_valid_or_rejected_when_corrupt(write_file, model, variant, edits):
    check_accepted(path := write_file(VARIANTS[variant](ROWS)), model)
    content = bytearray(path.read_bytes())
    for fraction, length, replacement in edits:
        start = int(fraction * len(content))
        content[start : start + length] = replacement
    check_valid_or_rejected(path := write_file(bytes(content)), model)
    if variant == "gzip":  # its checksum detects any change to the data
        assert read_rates(path, model) in (None, RATES)


def edit_worksheet(edits):
    """Return an xlsx file in whose worksheet XML each (fraction, replacement) replaces a number or a cell type."""
    with ZipFile(BytesIO(VARIANTS["xlsx"](ROWS))) as original, ZipFile(output := BytesIO(), "w") as archive:
        for name in original.namelist():
            content = original.read(name).decode()
            for fraction, replacement in edits if "worksheets" in name else ():
                spans = [match.span() for match in re.finditer(r"\d+|(?<=t=\")\w+", content)]
                start, end = spans[int(fraction * (len(spans) - 1))]
                content = content[:start] + replacement + content[end:]
            archive.writestr(name, content)
    return output.getvalue()


XML_EDITS = st.tuples(st.floats(0, 1), st.sampled_from(["", "9", "-1", "Z", "1e999", "9" * 12, '"']))


@given(edits=st.lists(XML_EDITS, min_size=1, max_size=3))
def test_worksheet_is_accepted_intact_and_is_valid_or_rejected_when_corrupt(write_file, model, edits):
    check_accepted(write_file(edit_worksheet([])), model)
    check_valid_or_rejected(write_file(edit_worksheet(edits)), model)


@given(rate=st.floats(0, 1), arguments=st.lists(RANDOM_TEXT, min_size=1, max_size=3))
def test_query_is_accepted_alone_and_is_valid_or_rejected_with_random_arguments(model, rate, arguments):
    assert read_query([f"rate={rate!r}"], model.schema)["rate"].tolist() == [rate]
    with suppress(InputError):
        assert len(read_query(["rate=1", *arguments], model.schema)) == 1


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_round_trip_exactly(number):
    assert parse_number(repr(number))[0] == parse_number(f"{number:,}")[0] == number
    assert parse_number(f"{number:,}".translate(str.maketrans(",.", ".,")))[1] == number


@given(st.datetimes(datetime(1000, 1, 1)).map(lambda timestamp: timestamp.replace(microsecond=0)))
def test_dates_round_trip(timestamp):
    days = (timestamp - datetime(1970, 1, 1)).total_seconds() / 86_400
    assert parse_date(timestamp.strftime("%d/%m/%Y %H:%M:%S"))[0] == days
    assert parse_date(timestamp.strftime("%m-%d-%Y %I:%M:%S %p"))[1] == days
    assert parse_date(timestamp.strftime("%A, %d %B %Y %H:%M:%S")) == (days, days)


NUMBER_STRINGS = st.floats(allow_infinity=False).map(repr) | st.from_regex(
    r" ?[+-]?[0-9]{1,4}([.,][0-9]{0,3})?", fullmatch=True
)
NUMBER_STRINGS |= st.from_regex(r"-?[$€]?[0-9]{1,3}([.,][0-9]{3}){0,2}([.,][0-9])?", fullmatch=True)
DATE_STRINGS = st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1)).map(str) | st.dates().map(str)
NA_STRINGS = st.sampled_from(["", " ", "NA", "?", "-", "None", "n/a"])


@given(
    texts=st.lists(NUMBER_STRINGS | NA_STRINGS, min_size=1, max_size=5)
    | st.lists(DATE_STRINGS | NA_STRINGS, min_size=1, max_size=5)
)
def test_arrow_conversion_matches_scalar_parser(read_content, texts):
    def parse_column(min_rows):
        with patch.object(raw_column, "MIN_ROWS_FOR_ARROW", min_rows):
            try:
                column = read_content(
                    "x;y\n" + "".join(f"{value};k\n" for value in texts), separator=";", header=True
                ).columns[0]
            except InputError as error:
                return str(error)
        return column.type, repr(np.asarray(column).tolist())

    assert parse_column(0) == parse_column(1000)
