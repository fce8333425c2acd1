"""Extract the formulas and tables of a document, and evaluate the formulas."""

import math
import re

import pandas as pd
import pytest

from nearleaf.document import Formula, Table, Word, to_plain_text

NUMBER = r"\d[\d.]*(?:e[-+]\d+)?"
TO_PYTHON = [
    (r"(?<=\d),(?=\d)", ""),
    (rf" log₂ ({NUMBER}/{NUMBER})", r" * log2(\1)"),
    (rf"log₂ ({NUMBER})", r"log2(\1)"),
    (rf"√({NUMBER})", r"√(\1)"),
    (r"\|([^|]+)\|", r"abs(\1)"),
    *[("√", "sqrt"), ("−", "-"), ("×", "*"), ("²", "**2"), (r"\^", "**")],
]


def read_csv(path):
    table = pd.read_csv(path)
    return table.iloc[:, :-1], table.iloc[:, -1]


def find_formulas(result):
    blocks = result.to_document().blocks
    cells = [cell for block in blocks if isinstance(block, Table) for row in block.rows for cell in row]
    return [item for item in [*blocks, *cells] if isinstance(item, Formula)]


def evaluate_expression(expression):
    for pattern, replacement in TO_PYTHON:
        expression = re.sub(pattern, replacement, expression)
    return eval(expression, {"log2": math.log2, "sqrt": math.sqrt, "max": lambda *numbers: max(numbers)})


def check_arithmetic(result, tolerance=1e-6):
    """Assert that both sides of every printed equals sign are equal, and return the number checked."""
    checked = 0
    for formula in find_formulas(result):
        stages = "".join("NAME" if isinstance(part, Word) else to_plain_text(part) for part in formula.parts).split(
            " = "
        )
        *intermediates, expected = (
            evaluate_expression(stage) for stage in stages if "NAME" not in stage and "…" not in stage
        )
        assert intermediates == pytest.approx([expected] * len(intermediates), abs=tolerance, rel=tolerance), (
            to_plain_text(formula)
        )
        checked += len(intermediates)
    return checked


def find_table(result, heading):
    """Return the first table whose header contains `heading`, as one dict per row."""
    for block in result.to_document().blocks:
        if isinstance(block, Table) and heading in (header := [*map(to_plain_text, block.header)]):
            return [dict(zip(header, map(to_plain_text, row), strict=True)) for row in block.rows]
    raise AssertionError(f"No table has the heading {heading!r}.")
