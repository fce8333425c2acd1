"""Check and write the files that workflows produce."""

import os
from collections.abc import Sequence

from nearleaf.document import Document
from nearleaf.io.atomic import check_output_path, restrict_output_mode, write_atomically
from nearleaf.workflows.options import FilePath


def check_output_paths(outputs: Sequence[FilePath | None], inputs: Sequence[object]) -> None:
    """Reject an output that cannot be written, or that is another output or one of the paths among `inputs`."""
    input_paths = [path for path in inputs if isinstance(path, str | os.PathLike)]
    for index, path in enumerate(outputs):
        check_output_path(path, *input_paths, *outputs[:index])


def write_report(path: FilePath, report: Document, row_sources: Sequence[object]) -> None:
    """Write the HTML page. It is no more readable than the paths among `row_sources`, whose rows it may show."""
    with restrict_output_mode(*row_sources), write_atomically(path) as temporary_path:
        temporary_path.write_text(report.render("html"), encoding="utf-8", newline="")
