"""Scan the XML of an xlsx or ods workbook for what calamine cannot report.

calamine allocates a worksheet as a full rectangle, so its extent must be known first. It also returns a formula
without a saved result as an empty cell.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from posixpath import basename
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from nearleaf.io.limits import MAX_LINE_CHARACTERS, MAX_WORKSHEET_CELLS

ODS_MEMBER = "content.xml"
BLOCK_BYTES = 1 << 20
# A worksheet is rejected as nearly empty only if its rectangle exceeds both.
MAX_SPARSE_CELLS = 1_000_000
MAX_CELLS_PER_VALUE = 100

_CELL_TAG = rb"""<(?:\w+:)?c (?:[^<>]*? )??r=["']([A-Z]{1,3})(\d{1,10})["']"""
_FILLED_CELL = re.compile(_CELL_TAG + rb"[^<>/]*+>\s*+<(?!/)")
_FORMULA_WITHOUT_RESULT = re.compile(
    rb"""(?!<[^<>]*t=["']str["'])"""  # a string result may be empty
    + _CELL_TAG
    + rb"[^<>/]*+><(?:\w+:)?f\b[^<>]*+>(?:[^<>]*+</(?:\w+:)?f>)?+(?:<(?:\w+:)?v ?(?:/>|></(?:\w+:)?v>))?</(?:\w+:)?c>"
)


@dataclass
class WorksheetScan:
    """Rows and columns count from 0."""

    value_count: int = 0
    first_row: int = 1 << 62
    first_column: int = 1 << 62
    lowest_cell: tuple[int, int] = (0, 0)  # (row, column)
    rightmost_cell: tuple[int, int] = (0, 0)
    formulas_without_result: list[tuple[int, int]] = field(default_factory=list)

    def add_cell(self, row: int, column: int) -> None:
        self.first_row, self.first_column = min(self.first_row, row), min(self.first_column, column)
        self.lowest_cell = max(self.lowest_cell, (row, column))
        self.rightmost_cell = max(self.rightmost_cell, (row, column), key=lambda cell: cell[1])

    @property
    def shape(self) -> tuple[int, int]:
        if not self.value_count:
            return 0, 0
        return self.lowest_cell[0] - self.first_row + 1, self.rightmost_cell[1] - self.first_column + 1

    @property
    def is_oversized(self) -> bool:
        limit = min(MAX_WORKSHEET_CELLS, max(MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE * self.value_count))
        return self.shape[0] * self.shape[1] > limit


def format_cell(row: int, column: int) -> str:
    """Return a reference such as B7."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def scan_worksheets(archive: ZipFile) -> dict[str, WorksheetScan]:
    """Return the scan of each worksheet by name, or nothing for the binary format xlsb."""
    members = archive.namelist()
    if ODS_MEMBER in members:
        return _scan_ods(archive)
    by_file_name = {basename(member).lower(): member for member in members}
    if not by_file_name.keys() >= {"workbook.xml", "workbook.xml.rels"}:
        return {}
    workbook, links = (
        ElementTree.fromstring(archive.read(by_file_name[f"workbook.xml{end}"])) for end in ("", ".rels")
    )
    targets = {link.get("Id"): "/" + link.get("Target", "").lstrip("./").lower() for link in links}
    scans = {}
    for sheet in workbook.iterfind(".//{*}sheet"):
        target = next((targets.get(value) for key, value in sheet.items() if key.endswith("}id")), None)
        if member := next((member for member in members if target and f"/{member.lower()}".endswith(target)), None):
            scans[sheet.get("name", "")] = _scan_xlsx_member(archive, member)
    return scans


def _scan_xlsx_member(archive: ZipFile, member: str) -> WorksheetScan:
    scan = WorksheetScan()
    for block in _iterate_whole_cells(archive, member):
        if cells := _FILLED_CELL.findall(block):
            scan.value_count += len(cells)
            # The first and last row of each column suffice, since cells are stored in row order.
            for letters, row in (*dict(cells).items(), *dict(reversed(cells)).items()):
                scan.add_cell(*_parse_cell(letters, row))
        if b"f>" in block:
            scan.formulas_without_result += [_parse_cell(*cell) for cell in _FORMULA_WITHOUT_RESULT.findall(block)]
    return scan


def _iterate_whole_cells(archive: ZipFile, member: str) -> Iterator[bytes]:
    with archive.open(member) as file:
        rest = b""
        while block := file.read(BLOCK_BYTES):
            whole, end_tag, rest = (rest[-MAX_LINE_CHARACTERS:] + block).rpartition(b"c>")
            yield whole + end_tag


def _parse_cell(letters: bytes, row: bytes) -> tuple[int, int]:
    return int(row) - 1, sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1])) - 1


def _scan_ods(archive: ZipFile) -> dict[str, WorksheetScan]:
    """In this format an element can stand for any number of equal rows or cells."""
    scans: dict[str, WorksheetScan] = {}
    scan, rows, columns = WorksheetScan(), range(0), range(0)

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal scan, rows, columns
        if tag == "table:table":
            scan, rows = scans.setdefault(attributes.get("table:name", ""), WorksheetScan()), range(0)
        elif tag == "table:table-row":
            rows, columns = range(rows.stop, rows.stop + int(attributes.get("table:number-rows-repeated", 1))), range(0)
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            columns = range(columns.stop, columns.stop + int(attributes.get("table:number-columns-repeated", 1)))
            if "office:value-type" in attributes:
                scan.value_count += len(rows) * len(columns)
                scan.add_cell(rows.start, columns.start)
                scan.add_cell(rows.stop - 1, columns.stop - 1)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start_element
    with archive.open(ODS_MEMBER) as file:
        parser.ParseFile(file)
    return scans
