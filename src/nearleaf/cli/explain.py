"""`nearleaf explain`: the flags of `explain_file_row`."""

from typing import Annotated, Any

from typer import Argument, Option

from nearleaf.cli import options
from nearleaf.cli.document_flags import DocumentOptions, parse_document_flags
from nearleaf.cli.options import add_flag_groups
from nearleaf.cli.output import show_progress
from nearleaf.cli.read_flags import parse_read_flags


@add_flag_groups(document=parse_document_flags, read_options=parse_read_flags)
def run_explain_command(
    model_file: options.ModelFile,
    source: Annotated[list[str], Argument(metavar="FILE|COL=VALUE", help="A table, or one row typed out.")],
    document: DocumentOptions,
    read_options: dict[str, Any],
    row: Annotated[
        int | None, Option(metavar="N", help="Which row of FILE, counting from 1 and not counting the header.")
    ] = None,
    jobs: options.Jobs = None,
) -> None:
    """Say why a saved model gives a row its class.

    For a tree, that is the path with the counts behind it. For k-NN, it is the neighbours, their votes, and each
    column's share of the distance.

    \b
    Examples:
      nearleaf explain churn.nearleaf new.csv --row 3
      nearleaf explain tennis.nearleaf Outlook=Sunny Humidity=High Wind=Weak
    """
    from nearleaf.io.atomic import check_output_path, restrict_output_mode
    from nearleaf.workflows.explanation import explain_file_row

    check_output_path(document.output, model_file, source[0])
    rows = options.parse_source(source)
    with show_progress():
        explanation = explain_file_row(model_file, rows, row, read_options, document.make_translator(), jobs)
    with restrict_output_mode(model_file, source[0]):
        document.write_document(explanation)
