"""`python -m benchmarks [SUITE[:FILTER] ...]` runs each suite in a subprocess and prints Markdown tables.

A suite is a module with `main(name_filter)`, which runs the cases whose names contain `name_filter`.
"""

import subprocess
import sys

from benchmarks.harness import describe_machine

SUITES = [
    "first_call",
    "euclidean",
    "few_columns",
    "knn",
    "neighbors",
    "missing_values",
    "trees",
    "cart",
    "quality",
    "validation",
    "reading",
    "commands",
    "exports",
    "cluster",
    "sweep",
]

print(f"Measured on {describe_machine()}.", flush=True)
failed = False
for argument in sys.argv[1:] or SUITES:
    suite, _, name_filter = argument.partition(":")
    if suite not in SUITES:
        sys.exit(f"There is no suite {suite!r}. Choose from {', '.join(SUITES)}.")
    program = f"from benchmarks.{suite} import main; main({name_filter!r})"
    failed |= subprocess.run([sys.executable, "-c", program]).returncode != 0
sys.exit(failed)
