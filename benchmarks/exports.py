"""Export time beyond model loading, its scaling with the leaf count, and the execution time of exported SQL."""

import gc
import math
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import ResultTable, format_duration, run_command
from nearleaf import export
from nearleaf.modelfile import write_model
from nearleaf.models.tree import TreeModel
from nearleaf.workflows.exporting import FORMATS
from tests.exports import cases, databases

MAX_EXTRA_SECONDS = 1.0
MAX_EXPONENT = 1.15  # 1 is linear; the largest tree is twice as deep, so its indents and rules are longer


def main(name_filter: str = "") -> None:
    if directory := os.environ.get("NEARLEAF_REFERENCE_DIR"):
        X, y = cases.read_features_and_target(Path(directory, "data", "adult.parquet"))
        adult = cases.fit_tree_model(X, y, "c45")
        if name_filter in "commands":
            measure_commands(adult)
        if name_filter in "databases":
            measure_databases(adult, X)
    else:
        print("\nSet NEARLEAF_REFERENCE_DIR to measure the exports of adult's tree.")
    if name_filter in "growth":
        measure_scaling()


def measure_commands(model: TreeModel) -> None:
    results = ResultTable(f"`nearleaf export` on adult's C4.5 tree, of {model.tree.leaf_count:,} leaves")
    with tempfile.TemporaryDirectory() as directory:
        write_model(model, path := Path(directory, "adult.nearleaf"))

        def time_python(*arguments: str | Path) -> float:
            return min(run_command(sys.executable, *arguments)[0] for _ in range(3))

        load_seconds = time_python("-c", "import sys, nearleaf.modelfile as m; m.read_model(sys.argv[1])", path)
        for to in FORMATS:
            extra = time_python("-m", "nearleaf", "export", path, "--to", to) - load_seconds
            results.add_row(
                export=to,
                command=format_duration(load_seconds + extra),
                **{"beyond loading the model": format_duration(extra)},
                goal=f"under {MAX_EXTRA_SECONDS:g} s" + ("" if extra < MAX_EXTRA_SECONDS else " **missed**"),
            )


def measure_scaling() -> None:
    results = ResultTable("Each export's time for one leaf, as the tree grows")
    models = [cases.fit_wide_tree(leaf_count) for leaf_count in (300, 3_000, 30_000)]
    for to in FORMATS:
        leaf_seconds = [measure_min_seconds(partial(export, model, to), 2) / model.tree.leaf_count for model in models]
        cells = {
            f"{model.tree.leaf_count:,} leaves": format_duration(t)
            for model, t in zip(models, leaf_seconds, strict=True)
        }
        exponent = 1 + math.log(
            leaf_seconds[-1] / leaf_seconds[0], models[-1].tree.leaf_count / models[0].tree.leaf_count
        )
        goal = f"under {MAX_EXPONENT:g}" + ("" if exponent < MAX_EXPONENT else " **missed**")
        results.add_row(export=to, **cells, **{"time grows as leaves to the power": f"{exponent:.2f}"}, goal=goal)


def measure_databases(model: TreeModel, table) -> None:
    results = ResultTable(f"The exported SQL on adult's {len(table):,} rows")
    inputs = {"unmodified": table, "10% of values missing": cases.perturb_table(table, len(table))}
    with ExitStack() as stack:
        servers = [stack.enter_context(databases.start_postgresql())] if databases.find_postgresql_directory() else []
        for database in [databases.SQLite(), databases.DuckDB(), *servers]:
            sql, cells = export(model, "sql", dialect=database.dialect), {}
            for name, rows in inputs.items():
                database.load_table(rows.append_column("row_index", [np.arange(len(rows))]))
                start = time.perf_counter()
                predicted = database.run_query(f"SELECT prediction FROM ({sql}) AS scored ORDER BY row_index")[1]
                cells[name] = format_duration(time.perf_counter() - start)
                assert np.ravel(predicted).tolist() == cases.predict_expected(model, rows)[0]
            results.add_row(database=database.dialect, **cells)


def measure_min_seconds(function: Callable[[], object], repeat_count: int) -> float:
    return min(timeit.repeat(function, gc.enable, repeat=repeat_count, number=1))
