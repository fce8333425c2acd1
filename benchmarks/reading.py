"""`read_table` against `pandas.read_csv`, on a million rows."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import NEARLEAF_NAME, ResultTable, compare_runtimes, format_duration
from nearleaf import read_table

ROW_COUNT = 1_000_000


def make_tables() -> dict[str, pa.Table]:
    rng = np.random.default_rng(0)
    numbers = {f"x{j}": rng.random(ROW_COUNT).round(5) for j in range(10)}
    mixed = {name: numbers[name] for name in ("x0", "x1")}
    mixed |= {name: rng.integers(0, 90, ROW_COUNT) for name in ("age", "visits")}
    mixed |= {name: rng.choice(["north", "south", "east", "west"], ROW_COUNT) for name in ("home", "work", "y")}
    mixed["joined"] = np.datetime64("2020-01-01") + rng.integers(0, 1500, ROW_COUNT)
    return {"10 numbers": pa.table(numbers), "4 numbers, 3 categories and a date": pa.table(mixed)}


def main(name_filter: str = "") -> None:
    results = ResultTable("Reading a CSV of 1,000,000 rows")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for name, table in make_tables().items():
            if name_filter in name:
                csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
                readers = {NEARLEAF_NAME: partial(read_table, path), "pandas": partial(pd.read_csv, path)}
                seconds = compare_runtimes(readers).seconds
                times = {library: format_duration(seconds[library]) for library in readers}
                ratio = seconds["pandas"] / seconds[NEARLEAF_NAME]
                results.add_row(table=name, **times, ratio=f"{ratio:.1f}x", goal="2x")
