"""End-to-end command times, from process start to exit, against equivalent pandas and scikit-learn scripts."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import (
    NEARLEAF_NAME,
    ResultTable,
    compare_runtimes,
    format_duration,
    format_megabytes,
    run_command,
)

NEARLEAF = Path(sys.executable).with_name("nearleaf")
SCRIPT = Path(__file__).with_name("analyst_script.py")
EXAMPLES = Path(__file__).parent.parent / "examples"


def make_customers(row_count: int) -> pd.DataFrame:
    """Return six numeric columns (one with missing values), four categorical columns and a noisy target."""
    rng = np.random.default_rng(row_count)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 90, row_count),
            "income": rng.lognormal(10, 0.6, row_count).round(2),
            "months": rng.integers(0, 120, row_count),
            "calls": rng.poisson(2, row_count),
            "balance": rng.normal(0, 900, row_count).round(2),
            "rating": np.where(rng.random(row_count) < 0.05, np.nan, rng.integers(1, 11, row_count)),
            "plan": rng.choice(["basic", "plus", "family", "business"], row_count),
            "region": rng.choice([f"region {i}" for i in range(25)], row_count),
            "payment": rng.choice(["card", "transfer", "cash"], row_count),
            "paperless": rng.choice(["yes", "no"], row_count),
        }
    )
    risk = (
        table.calls - table.months / 30 + 2 * (table.plan == "basic") - np.log(table.income / 22_000) * (table.age > 50)
    )
    return table.assign(outcome=np.where(risk + rng.normal(0, 1, row_count) > 1, "left", "stayed"))


def measure_training(directory: Path, name_filter: str) -> None:
    results = ResultTable("`nearleaf train`, against a pandas and scikit-learn script")
    jobs: dict[str, tuple[Callable[[], pd.DataFrame], str, float]] = {
        "1,000,000 rows, `--model c45`": (lambda: make_customers(1_000_000), "c45", 5)
    }
    if reference := os.environ.get("NEARLEAF_REFERENCE_DIR"):
        jobs["adult, no flags"] = (lambda: pd.read_parquet(Path(reference, "data", "adult.parquet")), "auto", 10)
    for name, (make, model, goal) in jobs.items():
        if name_filter in f"train {name}":
            make().to_csv(data := directory / "train.csv", index=False)
            commands = {
                NEARLEAF_NAME: (NEARLEAF, "train", data, "--model", model, "-o", directory / "model"),
                "script": (sys.executable, SCRIPT, data, model, directory / "script.pickle"),
            }
            comparison = compare_runtimes(
                {library: partial(run_command, *command) for library, command in commands.items()}, 2
            )
            memory = {
                f"{library}'s memory": format_megabytes(peak) for library, (_, peak) in comparison.outputs.items()
            }
            results.add_row(job=name, **comparison.format_cells(goal), **memory)


def measure_prediction(directory: Path) -> None:
    results = ResultTable("`nearleaf predict` as the file grows")
    make_customers(20_000).to_csv(directory / "small.csv", index=False)
    for model in ("c45", "knn"):
        run_command(NEARLEAF, "train", directory / "small.csv", "--model", model, "-o", directory / model)
    block = make_customers(200_000)
    for repeats in (1, 10):
        block.to_csv(data := directory / "new.csv", index=False)
        header, rows = data.read_bytes().split(b"\n", 1)
        data.write_bytes(header + b"\n" + rows * repeats)
        for model in ("c45", "knn"):
            command = NEARLEAF, "predict", directory / model, data, "-o", directory / "out.csv"
            if repeats == 1:
                run_command(*command)  # compiles
            seconds, peak = run_command(*command)
            results.add_row(
                model=model,
                rows=f"{len(block) * repeats:,}",
                time=format_duration(seconds),
                memory=format_megabytes(peak),
            )


def measure_reasons(directory: Path) -> None:
    results = ResultTable("`nearleaf predict --reasons` with a tree, on 1,000,000 rows")
    make_customers(20_000).to_csv(training := directory / "small.csv", index=False)
    header, rows = make_customers(200_000).to_csv(index=False).encode().split(b"\n", 1)
    (data := directory / "new.csv").write_bytes(header + b"\n" + rows * 5)
    for model in ("cart", "c45"):
        run_command(NEARLEAF, "train", training, "--model", model, "-o", directory / model)
        command = NEARLEAF, "predict", directory / model, data, "-o", directory / "out.csv"
        times = [[run_command(*command, *flags)[0] for flags in ([], ["--reasons"])] for _ in range(3)]
        plain, with_reasons = np.min(times, axis=0)
        results.add_row(
            model=model,
            predict=format_duration(plain),
            reasons=format_duration(with_reasons),
            ratio=f"{with_reasons / plain:.2f}",
            goal="at most 2" + ("" if with_reasons <= 2 * plain else " **missed**"),
        )


def measure_cold_start(directory: Path) -> None:
    """The kernels and Python's bytecode are compiled beforehand, as they are after an installation."""
    results = ResultTable("Cold start, as a fraction of `import sklearn.neighbors`")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def measure_min_seconds(*command: str | Path) -> float:
        return min(run_command(*command, env=environment)[0] for _ in range(3))

    run_command(NEARLEAF, "warmup")
    baseline = measure_min_seconds(sys.executable, "-c", "import sklearn.neighbors")
    iris, tennis = EXAMPLES / "iris.csv", EXAMPLES / "play_tennis.csv"
    jobs = {
        "train play_tennis.csv": (2, "train", tennis, "-o", directory / "tree"),
        "train iris.csv": (2, "train", iris),
        "train iris.csv --model knn": (2, "train", iris, "--model", "knn", "-o", directory / "knn"),
        "--help": (0.5, "--help"),
        "predict, tree": (0.5, "predict", directory / "tree", tennis),
        "predict, k-NN": (0.5, "predict", directory / "knn", iris),
        "explain, tree": (0.5, "explain", directory / "tree", tennis, "--row", "1"),
        "explain, k-NN": (0.5, "explain", directory / "knn", iris, "--row", "1"),
        "steps play_tennis.csv": (0.5, "steps", tennis),
    }
    for name, (goal, *arguments) in jobs.items():
        seconds = measure_min_seconds(NEARLEAF, *arguments)
        status = f"under {goal:g}" + ("" if seconds < goal * baseline else " **missed**")
        fraction = f"{seconds / baseline:.2f} of {format_duration(baseline)}"
        results.add_row(command=name, time=format_duration(seconds), fraction=fraction, goal=status)


def main(name_filter: str) -> None:
    with TemporaryDirectory() as directory:
        measure_training(Path(directory), name_filter)
        for name, table in {
            "predict": measure_prediction,
            "reasons": measure_reasons,
            "cold": measure_cold_start,
        }.items():
            if name_filter in name:
                table(Path(directory))
