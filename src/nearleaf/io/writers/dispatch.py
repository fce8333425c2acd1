"""Select the output format by the file extension, and call its writer."""

import gzip
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from enum import Enum
from itertools import chain
from pathlib import Path
from typing import Any

from nearleaf.diagnostics import Diagnostic
from nearleaf.errors import InputError
from nearleaf.io.arrow import Batches
from nearleaf.io.atomic import write_atomically
from nearleaf.io.writers.text import write_csv, write_json

OutputPath = str | os.PathLike[str] | None


class OutputFormat(Enum):
    CSV = ".csv"
    TSV = ".tsv"
    JSON = ".json"
    PARQUET = ".parquet"
    XLSX = ".xlsx"

    @property
    def is_typed(self) -> bool:
        return self not in (OutputFormat.CSV, OutputFormat.TSV)


_FORMATS_BY_SUFFIX = {member.value: member for member in OutputFormat} | {".pq": OutputFormat.PARQUET}
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsm", ".xlsb", ".ods", ".arff", ".npy", ".npz", ".feather", ".html", ".pdf", ".zip")


def select_output_format(path: OutputPath, as_json: bool = False) -> OutputFormat:
    """Return the format that the extension of `path` names, or CSV. A text format may have a further .gz."""
    name = Path(path or "").name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    output_format = _FORMATS_BY_SUFFIX.get(suffix, OutputFormat.CSV)
    is_binary = output_format in (OutputFormat.PARQUET, OutputFormat.XLSX)
    if suffix in _UNSUPPORTED_SUFFIXES or (is_binary and name.endswith(".gz")):
        raise InputError(f"Cannot write {path}. End its name in .csv, .tsv, .csv.gz, .json, .parquet or .xlsx.")
    if as_json and (is_binary or suffix in (".csv", ".tsv")):
        raise InputError(f"`json=True` would write JSON to {path}. Leave out `json=True`, or end the name in .json.")
    return OutputFormat.JSON if as_json else output_format


def write_batches(
    path: OutputPath, file_format: OutputFormat, names: Sequence[str], batches: Batches
) -> list[Diagnostic]:
    """Write to `path`, or to standard output if it is None, and return diagnostics on any altered values."""
    batches = iter(batches)
    batches = chain([next(batches)], batches)  # an error in the first batch is raised before any output
    with ExitStack() as stack:
        if path is None:
            sys.stdout.flush()
            file: Any = sys.stdout.buffer
        else:
            file = stack.enter_context(stack.enter_context(write_atomically(path)).open("wb"))
            if os.fspath(path).lower().endswith(".gz"):
                file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0))
        if file_format is OutputFormat.XLSX:
            from nearleaf.io.writers.workbook import write_workbook

            write_workbook(file, names, batches)
        elif file_format is OutputFormat.PARQUET:
            from nearleaf.io.writers.parquet import write_parquet

            write_parquet(file, names, batches)
        elif file_format is OutputFormat.JSON:
            write_json(file, names, batches)
        else:
            return write_csv(file, names, batches, "\t" if file_format is OutputFormat.TSV else ",")
    return []
