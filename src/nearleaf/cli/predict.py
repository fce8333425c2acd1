"""`nearleaf predict`: the flags of `predict_file`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nearleaf.cli import options
from nearleaf.cli.options import add_flag_groups
from nearleaf.cli.output import print_written_paths, show_progress
from nearleaf.cli.read_flags import parse_read_flags


@add_flag_groups(read_options=parse_read_flags)
def run_predict_command(
    model_file: options.ModelFile,
    source: Annotated[
        list[str], Argument(metavar="FILE | COL=VALUE...", help="A file (- for stdin), or one typed row.")
    ],
    read_options: dict[str, Any],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="Write .csv, .tsv, .csv.gz, .json, .parquet or .xlsx."),
    ] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    rank: Annotated[
        str | None, Option(metavar="CLASS", help="Sort by this class's probability, highest first.")
    ] = None,
    top: Annotated[int | None, Option(metavar="N", help="Keep only the first N rows of the ranking.")] = None,
    reasons: Annotated[
        bool, Option("--reasons", help="Add each row's rule, or its nearest rows' votes and main columns.")
    ] = False,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict the positive class from this probability.  [default: as saved]")
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class of --threshold.  [default: as saved, or the rarer of two]")
    ] = None,
    lang: options.Language = "en",
    cluster: options.Cluster = None,
    as_json: options.AsJson = False,
    jobs: options.Jobs = None,
) -> None:
    """Classify rows with a saved model. Prints CSV: the input's columns, then `prediction`.

    \b
    Examples:
      nearleaf predict churn.nearleaf new.csv -o scored.xlsx
      nearleaf predict churn.nearleaf new.csv --rank yes --top 100 --reasons
      nearleaf predict tennis.nearleaf Outlook=Sunny Humidity=High Wind=Weak --proba
    """
    from nearleaf.workflows.prediction import predict_file

    rows, output = options.parse_source(source), None if output == Path("-") else output
    streams_to_terminal = not (output or rank or top) and sys.stdout.isatty()  # a progress bar would overwrite the rows
    with nullcontext() if streams_to_terminal else show_progress():
        predict_file(
            model_file,
            rows,
            output,
            proba=proba,
            rank=rank,
            top=top,
            reasons=reasons,
            threshold=threshold,
            positive=positive,
            lang=lang,
            cluster=cluster,
            as_json=as_json,
            n_jobs=jobs,
            **read_options,
        )
    print_written_paths(output)
