"""Explain a saved model's prediction for one row: `nearleaf explain`."""

from collections.abc import Mapping
from typing import Any

from nearleaf.errors import InputError, format_count, warn
from nearleaf.explanation.predictions.api import explain_rows
from nearleaf.explanation.predictions.base import Explanation
from nearleaf.explanation.translator import Translator
from nearleaf.io import read_for_model, read_query
from nearleaf.modelfile import read_model
from nearleaf.runtime.threads import resolve_thread_count
from nearleaf.workflows.options import FilePath, make_read_options


def explain_file_row(
    model_path: FilePath,
    source: str | list[str],
    row: int | None,
    options: Mapping[str, Any],
    translator: Translator,
    n_jobs: int | None,
) -> Explanation:
    """Return the explanation for `row` (from 1) of the file `source`, or for a row of "COLUMN=VALUE" strings."""
    read_options, model = make_read_options(options), read_model(model_path)
    if isinstance(source, str):
        table = read_for_model(source, model, read_options, include_identifiers=True)
        size = format_count(len(table), "row")
        if row is None and len(table) > 1:
            raise InputError(f"{source} has {size}. Say which to explain: `row=1` is the first.")
        if row is not None and not 1 <= row <= len(table):
            raise InputError(f"There is no row {row:,} in {source}: it has {size}, counted from 1.")
    elif row is None:
        table = read_query(source, model.schema, read_options)
    else:
        raise InputError("`row=` selects a row of a file. Omit it when the row is given as COL=VALUE.")
    warn(*table.diagnostics)
    return explain_rows(model, table.take([(row or 1) - 1]), translator, resolve_thread_count(n_jobs), row)[0]
