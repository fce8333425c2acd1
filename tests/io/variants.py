"""One table in many file formats, dialects and layouts."""

import csv
import gzip
import io
from datetime import date, timedelta
from unicodedata import normalize

import numpy as np
import openpyxl
import pyarrow as pa
from pyarrow import parquet

NAMES = ["income", "rate", "joined", "city", "repaid"]
BOX_RULE = "+--------+------+--------+------+--------+\n"
CITIES = ["Zürich", "Paris", "Orléans"]


def make_rows(row_count):
    rng = np.random.default_rng(0)
    return [
        [
            None if i == 3 else int(rng.integers(-2000, 90_000)) + 0.5,
            int(rng.integers(1, 99)) / 100,
            date(2024, 1, 13) + timedelta(int(rng.integers(300)) * (i > 0)),
            CITIES[i % 3],
            ["yes", "no"][int(rng.integers(2))],
        ]
        for i in range(row_count)
    ]


def format_csv(
    rows,
    separator=",",
    *,
    format_number=str,
    format_date=str,
    format_string=str,
    na_value="",
    names=NAMES,
    end="\n",
    prefix="",
    suffix="",
):
    def format_value(value):
        return (
            na_value
            if value is None
            else {float: format_number, date: format_date, str: format_string}[type(value)](value)
        )

    lines = [names, *(map(format_value, row) for row in rows)]
    return prefix + "".join(separator.join(line) + end for line in lines) + suffix


def insert_line(rows, line, index=5):
    lines = format_csv(rows).splitlines()
    return "\n".join([*lines[:index], line, *lines[index:]])


def transform_cities(rows, transform):
    return format_csv([[*row[:3], transform(row[3]) if i in (6, 7) else row[3], row[4]] for i, row in enumerate(rows)])


def format_quoted(rows):
    output = io.StringIO()
    csv.writer(output, quoting=csv.QUOTE_ALL).writerows([NAMES, *rows])
    return output.getvalue()


def format_with_row_names(rows, header, separator=","):
    lines = format_csv(rows, separator, format_string='"{}"'.format, na_value="NA").splitlines()[1:]
    return "\n".join([header, *(f'"{i}"{separator}{line}' for i, line in enumerate(lines, 1))])


def format_boxed(rows, top="", rule="", suffix=""):
    header, *lines = (f"| {line} |\n" for line in format_csv(rows, " | ", na_value="NULL").splitlines())
    return top + header + rule + "".join(lines) + suffix


def format_accounting(number):
    return f'" $ ({-number:,}) "' if number < 0 else f'" $ {number:,} "'


def format_german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def make_workbook(*sheets):
    workbook, output = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for number, rows in enumerate(sheets, 1):
        sheet = workbook.create_sheet(f"Page {number}")
        for row in rows:
            sheet.append(row)
    workbook.save(output)
    return output.getvalue()


def to_parquet(rows, **types):
    output = io.BytesIO()
    columns = {name: pa.array(values) for name, values in zip(NAMES, zip(*rows, strict=True), strict=True)}
    parquet.write_table(
        pa.table(columns | {name: columns[name].cast(arrow_type) for name, arrow_type in types.items()}), output
    )
    return output.getvalue()


def to_npy(rows):
    output, dtypes = io.BytesIO(), ["f8", ">f8", "M8[D]", "U9", "S3"]
    np.save(output, np.array(list(map(tuple, rows)), list(zip(NAMES, dtypes, strict=True))))
    return output.getvalue()


def to_arff(rows):
    header = (
        "% loans\n@RELATION loans\n@attribute income numeric\n@attribute 'rate' REAL\n"
        f"@attribute joined date yyyy-MM-dd\n@attribute city {{{', '.join(CITIES)}}}\n"
        "@attribute repaid{yes,no}\n\n@data"
    )
    return format_csv(rows, ", ", format_string="'{}'".format, na_value="?", names=[header], suffix="% the end")


VARIANTS = {
    "byte order mark": lambda rows: format_csv(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: format_csv(rows, "\t", end="\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda rows: format_csv(rows).encode("utf-16-le"),
    "windows-1252": lambda rows: format_csv(rows).encode("cp1252"),
    "gzip": lambda rows: gzip.compress(format_csv(rows).encode()),
    "tabs": lambda rows: format_csv(rows, "\t"),
    "pipes": lambda rows: format_csv(rows, "|"),
    "decimal commas": lambda rows: format_csv(rows, ";", format_number=lambda n: str(n).replace(".", ",")),
    "thousands points": lambda rows: format_csv(rows, ";", format_number=format_german),
    "thousands spaces": lambda rows: format_csv(
        rows, ";", format_number=lambda n: format_german(n).replace(".", "\u202f")
    ),
    "thousands commas": lambda rows: format_csv(rows, format_number='"{:,}"'.format),
    "currency": lambda rows: format_csv(rows, format_number=lambda n: f'"(${-n:,})"' if n < 0 else f'"${n:,}"'),
    "accounting": lambda rows: format_csv(rows, format_number=format_accounting),
    "currency names": lambda rows: format_csv(rows, ";", format_number=lambda n: f"{format_german(n)} EUR"),
    "markdown": lambda rows: format_boxed(rows, rule="|:---|---:|:-:|---|---|\n"),
    "mysql": lambda rows: format_boxed(rows, BOX_RULE, BOX_RULE, BOX_RULE + "12 rows in set (0.00 sec)\n"),
    "psql": lambda rows: format_csv(rows, " | ", suffix="(12 rows)\n\n").replace("\n", "\n---+---+---+---+---\n", 1),
    "remarks below a rule": lambda rows: format_csv(rows, suffix="--------\n共12笔记录\n已收入:3笔,100.00元\n"),
    "dates as SAS writes them": lambda rows: format_csv(rows, format_date=lambda day: f"{day:%d%b%Y}:00:00:00".upper()),
    "percent": lambda rows: format_csv(rows, format_number=lambda n: f"{round(n * 100)}%"),
    "exponents": lambda rows: format_csv(rows, format_number="{:.8E}".format),
    "full-width digits": lambda rows: format_csv(
        rows, format_number=lambda n: "".join(chr(ord(c) + 0xFEE0) for c in str(n))
    ),
    "runs of spaces": lambda rows: format_csv(rows, "   ", na_value="?"),
    "single spaces": lambda rows: format_csv(rows, " ", na_value="NA"),
    "ragged spaces and tabs": lambda rows: format_csv(rows, " ", format_string="\t {}".format, na_value="-"),
    "full-width commas": lambda rows: format_csv(rows, "，"),
    "mixed commas": lambda rows: format_csv(rows).replace(",", "，", 7),
    "stray spaces": lambda rows: format_csv(rows, " , ", end=" \n"),
    "spaces before quotes": lambda rows: format_csv(rows, ", ", format_string='"{}"'.format),
    "all quoted": format_quoted,
    "old Mac line ends": lambda rows: format_csv(rows, end="\r"),
    "mixed line ends": lambda rows: format_csv(rows).replace("\n", "\r\n", 3).replace("s\n", "s\r"),
    "title": lambda rows: format_csv(rows, prefix="Loans, by branch\n\n"),
    "long title above spaces": lambda rows: format_csv(
        rows, " ", na_value="?", prefix="The loans of all our branches this year\n"
    ),
    "padded title": lambda rows: format_csv(rows, prefix=",,,,\nLoans,,,,\nExported:,2024-05-01,,,\n,,,,\n"),
    "group names": lambda rows: format_csv(rows, prefix="Money,,Person,,\n"),
    "units": lambda rows: insert_line(rows, "EUR,per year,,,", index=1),
    "comments": lambda rows: format_csv(rows, prefix="# one\n# two, three\n", suffix="# end\n"),
    "code fence": lambda rows: format_csv(rows, prefix="```csv\n", suffix="```\n"),
    "sep line": lambda rows: format_csv(rows, ";", prefix="sep=;\n"),
    "empty rows": lambda rows: insert_line(rows, ",,,,\n\n   ") + "\n,,,,\n,,,,\n\n",
    "empty columns": lambda rows: "".join(f",{line},,\n" for line in format_csv(rows).splitlines()),
    "spare separators": lambda rows: format_csv(rows).replace("yes\n", "yes,\n"),
    "repeated header": lambda rows: insert_line(rows, ",".join(NAMES)),
    "totals": lambda rows: format_csv(rows, suffix="Total,12.5,,,\n"),
    "footnote": lambda rows: format_csv(rows, suffix="\nSource: the bank\n"),
    "padded footnote": lambda rows: format_csv(rows, suffix=",,,,\nSource: the bank,,,,\n"),
    "R's write.csv": lambda rows: format_with_row_names(rows, ",".join(f'"{name}"' for name in ["", *NAMES])),
    "R's write.table": lambda rows: format_with_row_names(rows, " ".join(f'"{name}"' for name in NAMES), " "),
    "capitals": lambda rows: transform_cities(rows, str.upper),
    "separate accents": lambda rows: transform_cities(rows, lambda city: normalize("NFD", city)),
    "no-break spaces": lambda rows: transform_cities(rows, "\u00a0{}\u200b".format),
    **{
        f"missing as {na_value}": lambda rows, na_value=na_value: format_csv(rows, na_value=na_value)
        for na_value in ("?", "NA", "n/a", "NaN", "#DIV/0!")
    },
    **{
        f"dates as {pattern}": lambda rows, pattern=pattern: format_csv(
            rows, ";", format_date=lambda day: day.strftime(pattern)
        )
        for pattern in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z")
    },
    "xlsx": lambda rows: make_workbook([NAMES, *rows]),
    "xlsx with a title and margins": lambda rows: make_workbook(
        [[], [None, "Loans"], *([None, *r] for r in [NAMES, *rows])]
    ),
    "xlsx after notes": lambda rows: make_workbook([["Read me"], ["by", "the bank"]], [NAMES, *rows]),
    "xlsx of text": lambda rows: make_workbook(line.split(",") for line in format_csv(rows).splitlines()),
    "xlsx with errors": lambda rows: make_workbook([NAMES, *([row[0] or "#N/A", *row[1:]] for row in rows)]),
    "parquet": to_parquet,
    "parquet of other types": lambda rows: to_parquet(
        rows,
        rate=pa.decimal128(4, 2),
        joined=pa.timestamp("ns", "UTC"),
        city=pa.dictionary(pa.int32(), pa.string()),
        repaid=pa.large_string(),
    ),
    "npy": to_npy,
    "arff": to_arff,
}
