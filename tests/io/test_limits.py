"""Small files that decode to gigabytes are rejected first. The reading process has capped memory and CPU time."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")

MAX_PEAK_MIB = 600
READ_FILES = r"""
import json, re, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (5 << 29, 5 << 29))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from nearleaf import InputError
from nearleaf.io import read_file
results = {}
for path in sys.argv[1:]:
    try:
        result = f"read {read_file(path).shape}"
    except InputError as error:
        result = str(error)
    results[path] = result, int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]) >> 10
print(json.dumps(results))
"""


def write_repeated(path, column, count, **options):
    table = pa.table({"x": column})
    with parquet.ParquetWriter(path, table.schema, compression="zstd", write_statistics=False, **options) as writer:
        for _ in range(count):
            writer.write_table(table, len(table))


def write_delta_text(path):
    column = pa.chunked_array([pa.array(["x" * 100_000] * 100)] * 150)
    write_repeated(path, column, 1, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")


def write_constant_numbers(path):
    write_repeated(path, np.zeros(1 << 22, np.int64), 33, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED")


def write_constant_binary(path):
    write_repeated(path, pa.array([b"x" * 10_000] * 1000, pa.binary(10_000)), 110)


def write_sparse_arff(path):
    attributes = "".join(f"@attribute a{j} numeric\n" for j in range(50_000))
    path.write_text(f"@relation r\n{attributes}@data\n" + "{7 1}\n" * 20_000)


def write_stray_cell(path, cell, is_on_first_sheet=True):
    workbook = openpyxl.Workbook()
    for row in [["x", "y"], *([i, i % 2] for i in range(9))]:
        workbook.active.append(row)
    sheet = workbook.active if is_on_first_sheet else workbook.create_sheet("other")
    sheet["A1"], sheet[cell] = "x", "stray"
    workbook.save(path)


def write_ods_stray_cell(path):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    rows = (
        f'<table:table-row>{cell}</table:table-row><table:table-row table:number-rows-repeated="999998"/>'
        f'<table:table-row><table:table-cell table:number-columns-repeated="51"/>{cell}</table:table-row>'
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<document><table:table table:name="s">{rows}</table:table></document>')


CASES = {
    "delta text": (write_delta_text, "decompresses to more than the limit"),
    "constant numbers": (write_constant_numbers, "decompresses to more than the limit"),
    "constant binary": (write_constant_binary, "decompresses to more than the limit"),
    "sparse arff": (write_sparse_arff, "sparse rows would be read as dense"),
    "stray last row": (lambda path: write_stray_cell(path, "AX1048576"), "extends to AX1048576"),
    "stray last column": (lambda path: write_stray_cell(path, "XFD3000"), "extends to XFD3000"),
    "stray on other sheet": (lambda path: write_stray_cell(path, "AX1048576", False), "read (9, 2)"),
    "stray in ods": (write_ods_stray_cell, "extends to AZ1000000"),
}


def test_expanding_files_are_handled_within_memory_limit(tmp_path):
    for name, (write_case, _) in CASES.items():
        write_case(tmp_path / name)
    output = subprocess.run([sys.executable, "-c", READ_FILES, *CASES], cwd=tmp_path, capture_output=True, check=False)
    assert output.returncode == 0, output.stderr.decode()
    for name, (result, peak_mib) in json.loads(output.stdout).items():
        assert CASES[name][1] in result, name
        assert peak_mib < MAX_PEAK_MIB, name
