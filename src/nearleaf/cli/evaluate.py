"""`nearleaf evaluate`: the flags of `evaluate_model`."""

from typing import Any

from nearleaf.cli import options
from nearleaf.cli.options import add_flag_groups
from nearleaf.cli.output import print_document, print_json, print_written_paths, serialize_diagnostics, show_progress
from nearleaf.cli.read_flags import parse_read_flags


@add_flag_groups(read_options=parse_read_flags)
def run_evaluate_command(
    model_file: options.ModelFile,
    file: options.DataFile,
    read_options: dict[str, Any],
    target: options.Target = None,
    positive: options.Positive = None,
    report: options.Report = None,
    show_rows: options.ShowRows = False,
    lang: options.Language = "en",
    as_json: options.AsJson = False,
    jobs: options.Jobs = None,
) -> None:
    """Measure a saved model on a file whose classes are known.

    \b
    Examples:
      nearleaf evaluate churn.nearleaf last_month.csv
      nearleaf evaluate churn.nearleaf last_month.xlsx --report check.html
    """
    from nearleaf.document import Document
    from nearleaf.explanation.translator import Translator
    from nearleaf.report.json_output import serialize_evaluation
    from nearleaf.report.metrics import build_metrics_section
    from nearleaf.workflows.evaluation import evaluate_model

    with show_progress():
        evaluation = evaluate_model(
            model_file,
            file,
            target=target,
            positive=positive,
            report=report,
            show_rows=show_rows,
            lang=lang,
            n_jobs=jobs,
            **read_options,
        )
    if as_json:
        print_json(serialize_evaluation(evaluation) | serialize_diagnostics(evaluation.diagnostics))
    else:
        print_document(Document(build_metrics_section(evaluation, Translator(lang))))
    print_written_paths(report)
