import csv
import gzip
import io
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearleaf.errors import InputError
from nearleaf.io import ReadOptions, limits, read_file, source
from nearleaf.io.options import SchemaHints
from nearleaf.io.readers import delimited
from nearleaf.io.readers.dispatch import open_source

ROWS = "".join(f"{i},{i % 7},k{i % 2}\n" for i in range(300))


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("1,2\n", "line 302 has 2 fields, but the table has 3 columns"),
        ("1\n", "line 302 has 1 field"),
        ("#fff,2\n", "line 302 has 2 fields"),
        ("1,2,3,4\n", "line 302 has 4 fields"),
        ('1,2,"k0\n', "line 302: a field opens with a quote"),
        ('1,"2,k0\n1,"3,k1\n', "line 302: a field opens with a quote"),
        ("\nsee the notes\n", "line 303 has 1 field"),
    ],
)
def test_invalid_row_is_reported_with_line_number(read_content, line, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_content("a,b,c\n" + ROWS + line + ROWS)


def test_ragged_row_in_short_file_is_rejected(read_content):
    with pytest.raises(InputError, match="line 3 has 2 fields"):
        read_content("a,b,c\n1,2,x\n1,y\n")
    with pytest.raises(InputError, match="line 2 has 4 fields"):
        read_content("a,b,c\n1,2,3,x\n1,2,y\n3,4,y\n")
    with pytest.raises(InputError, match="line 3 has 2 fields, but the table has 1 column"):
        read_content("name\nAnn\nLee, Bo\nCy\n")


def test_line_numbers_count_titles_blank_lines_and_quoted_newlines(read_content):
    with pytest.raises(InputError, match="line 8, column 'n'"):
        read_content('Title\n\nn,c\n1.5,"two\nlines"\n\n2.5,b\noops,b\n3.5,b\n')


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("5.1,3.5,a\n4.9,3.0,a\n6.2,2.9,b\n", ("x0", "x1", "x2")),
        ("1,2,0\n3,4,1\n", ("x0", "x1", "x2")),
        ("low,big,no\nlow,small,no\nhigh,big,yes\n", ("x0", "x1", "x2")),
        ("2019,2020,class\n1,2,a\n3,4,a\n5,6,b\n", ("2019", "2020", "class")),
        ("0,1,2\n5,7,1\n3,2,0\n", ("0", "1", "2")),
        ("a,b,class\na,b,x\nb,a,y\na,a,x\n", ("a", "b", "class")),
        ("#,n,class\n1,2,a\n2,4,b\n", ("#", "n", "class")),
        ("a,a,a_2\n1,2,3\n", ("a", "a_3", "a_2")),
        ("sepal length  kind\n5.1  iris setosa\n4.9  iris setosa\n", ("sepal length", "kind")),
        ("a\tb\tc\n1\t\t2\tx\n3\t4\t\ty\n", ("a", "b", "c")),
        ("| n | kind |\n|---|---|\n| 1 | a |\n| 2 | b |\n", ("n", "kind")),
    ],
)
def test_header_is_detected(read_content, content, names):
    assert read_content(content).names == names


def test_options_override_detection(read_content):
    assert read_content("1,2\n3,4\n5,6\n", header=True).names == ("1", "2")
    assert len(read_content("a,b\nc,d\n", header=False)) == 2
    assert read_content("x,y\na,b\n1,2\n", skip=1).names == ("a", "b")
    assert read_content("a:b,c\n1:2,3\n", separator=":").names == ("a", "b,c")
    assert read_content("á,b\n1,2\n".encode("mac-roman"), encoding="mac-roman").names == ("á", "b")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gb18030", "男 女"),
        ("gb18030", "好"),
        ("cp1252", "5€"),
        ("cp1252", "Größe"),
        ("cp1251", "мужской женский"),
        ("cp932", "晴れ 曇り 雨"),
    ],
)
def test_encoding_is_detected_from_few_words(read_content, encoding, words):
    content = "n,word\n" + "".join(f"{i}.5,x {word}\n" for i, word in enumerate(words.split() * 9))
    table = read_content(content.encode(encoding))
    assert table["word"][0] == f"x {words.split()[0]}"
    assert f"as {encoding} text" in table.notes[0]


def test_encoding_is_detected_beyond_first_block(read_content):
    table = read_content(("n,city\n" + "1,Paris\n" * 50_000 + "2,Zürich\n").encode("cp1252"))
    assert table["city"][-1] == "Zürich"


def test_corrupt_utf8_is_rejected_with_line_number(read_content):
    with pytest.raises(InputError, match="line 22: this is not utf-8"):
        read_content(("编号,色泽\n" + "1,青绿\n" * 20).encode() + b"2,\xff\n")


def test_training_encoding_is_used_where_it_decodes_the_file(write_file):
    def detect_with_hint(content, encoding):
        with open_source(write_file(content), ReadOptions(), SchemaHints(encoding=encoding)) as table_source:
            return table_source.encoding

    assert detect_with_hint("n,city\n1,Zürich\n".encode("mac-roman"), "mac-roman") == "mac-roman"
    assert detect_with_hint("n,price\n1,5€\n".encode("cp1252"), "gb18030") == "cp1252"


def test_options_accept_a_string_or_any_iterable():
    options = ReadOptions(missing=[-999], categorical="a,b", ignore=iter("xy"), date_order="DMY")
    assert options == ReadOptions(missing=("-999",), categorical=("a,b",), ignore=("x", "y"), date_order="dmy")
    assert (options.missing, options.categorical, options.ignore) == (("-999",), ("a,b",), ("x", "y"))


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a;b\n1,5;x\n"))))
    assert read_file("-")["a"].tolist() == [1.5]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows below its header"),
        ('[{"a": 1}]', "is JSON"),
        (bytes(range(256)) * 9, "is not text"),
        (gzip.compress(ROWS.encode())[:-20], "cannot be read as gzip"),
        ("a," * limits.MAX_COLUMNS + "a\n", "100,001 columns, and the limit is 100,000"),
        ("a,b\n1," + "x" * 140_000, "line 2: a field is longer than the limit"),
        ("a,b,c\n" + ROWS + "1,2," + "x" * 140_000, "line 302.*a field is longer than the limit"),
        ("x" * (limits.MAX_LINE_CHARACTERS + 1), "line 1 is longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_invalid_file_is_rejected(read_content, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_content(content)


def test_decompression_bomb_is_rejected(read_content, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 1 << 20)
    with pytest.raises(InputError, match="decompresses to more than the limit"):
        read_content(gzip.compress(b"1,2\n" * (1 << 20)))


def read_raw_rows(path, read_all, **options):
    with open_source(path, ReadOptions(**options), SchemaHints()) as table_source:
        batches = [[column.to_pylist() for column in batch.columns] for batch in table_source.iterate_batches(read_all)]
    return [list(row) for columns in batches for row in zip(*columns, strict=True)]


@given(
    rows=st.lists(st.lists(st.text('a1é,;"\n\r \t#', max_size=5), min_size=2, max_size=2), min_size=1, max_size=30),
    separator=st.sampled_from(",;\t"),
    read_all=st.booleans(),
)
def test_fields_written_by_csv_module_round_trip(tmp_path, rows, separator, read_all):
    rows = [[str(i), *row] for i, row in enumerate(rows)]
    with (path := tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([["n", "x", "y"], *rows])
    assert read_raw_rows(path, read_all, separator=separator) == rows


def test_csv_module_resumes_where_arrow_stopped(write_file, monkeypatch):
    monkeypatch.setattr(delimited, "STREAM_BLOCK_BYTES", 1 << 10)
    monkeypatch.setattr(source, "ELEMENTS_PER_BATCH", 1)
    rows = read_raw_rows(write_file("a,b,c\n" + ROWS * 20 + "\n  \n# remark\n" + ROWS), read_all=False)
    assert rows == [line.split(",") for line in ROWS.splitlines()] * 21
