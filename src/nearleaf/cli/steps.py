"""`nearleaf steps`: the flags of `build_file_steps`."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

from nearleaf.cli import options
from nearleaf.cli.document_flags import DocumentOptions, parse_document_flags
from nearleaf.cli.options import add_flag_groups, parse_knn_flags, parse_tree_flags
from nearleaf.cli.output import show_progress
from nearleaf.cli.read_flags import parse_read_flags

ModelName = Literal["id3", "c45", "cart", "knn"]


@add_flag_groups(
    document=parse_document_flags, knn=parse_knn_flags, tree=parse_tree_flags, read_options=parse_read_flags
)
def run_steps_command(
    file: options.DataFile,
    document: DocumentOptions,
    knn: dict[str, Any],
    tree: dict[str, Any],
    read_options: dict[str, Any],
    query: Annotated[
        list[str] | None,
        Argument(metavar="COL=VALUE", help="A row to classify.  [default: the one row of FILE with no class]"),
    ] = None,
    target: options.Target = None,
    model: Annotated[
        ModelName | None,
        Option("--model", "-m", case_sensitive=False, help="[default: id3, or knn if given a flag of k-NN's]"),
    ] = None,
    depth: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Trees: levels to work through.  [default: all, or the top of a large tree]"),
    ] = None,
    validation: Annotated[
        str | None, Option(metavar="FILE", help="Trees: show pre-pruning and post-pruning on these labeled rows.")
    ] = None,
    jobs: options.Jobs = None,
) -> None:
    """Write out the arithmetic of ID3, C4.5, CART or k-NN on a table, to check by hand.

    Nothing is scaled or tuned unless a flag says so. k is 5 unless given.

    \b
    Examples:
      nearleaf steps examples/play_tennis.csv
      nearleaf steps examples/play_tennis.csv --model c45 --lang zh -o steps.html
      nearleaf steps examples/play_tennis.csv Outlook=Sunny Temperature=Cool Humidity=High Wind=Strong -k 3
    """
    from nearleaf.io.atomic import check_output_path, restrict_output_mode
    from nearleaf.workflows.steps import build_file_steps

    check_output_path(document.output, file, validation)
    with show_progress():
        steps = build_file_steps(
            file, query, target, model, knn | tree | read_options, depth, document.make_translator(), jobs, validation
        )
    with restrict_output_mode(file, validation):
        document.write_document(steps)
