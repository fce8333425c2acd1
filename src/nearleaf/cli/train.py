"""`nearleaf train`: the flags of `train_model`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from nearleaf.cli import options
from nearleaf.cli.options import add_flag_groups, make_choice_option, parse_knn_flags, parse_tree_flags
from nearleaf.cli.output import (
    print_document,
    print_json,
    print_message,
    print_written_paths,
    serialize_diagnostics,
    show_progress,
)
from nearleaf.cli.read_flags import parse_read_flags
from nearleaf.errors import InputError

ModelName = Literal["auto", "knn", "id3", "c45", "cart"]
Scoring = Literal["accuracy", "balanced_accuracy", "f1_macro", "roc_auc", "neg_brier_score"]


@add_flag_groups(knn=parse_knn_flags, tree=parse_tree_flags, read_options=parse_read_flags)
def run_train_command(
    file: options.DataFile,
    knn: dict[str, Any],
    tree: dict[str, Any],
    read_options: dict[str, Any],
    target: options.Target = None,
    model: Annotated[
        ModelName, Option("--model", "-m", case_sensitive=False, help="auto keeps CART unless k-NN is clearly better.")
    ] = "auto",
    max_leaves: Annotated[int | None, Option(min=2, metavar="N", help="CART: the most leaves.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")] = None,
    report: options.Report = None,
    show_rows: options.ShowRows = False,
    scores: Annotated[
        Path | None, Option(metavar="OUT", help="Write each row's probabilities, from models that did not see it.")
    ] = None,
    positive: options.Positive = None,
    scoring: Annotated[
        Scoring | None, make_choice_option("What tuning seeks.  [default: neg_brier_score; accuracy for c45]")
    ] = None,
    class_weight: Annotated[
        str | None, Option(metavar="HOW", help="none, balanced, or CLASS=WEIGHT,CLASS=WEIGHT.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict the positive class from this probability upward.")
    ] = None,
    cost: Annotated[
        str | None, Option(metavar="CLASS=COST,...", help="What it costs to misclassify a row of each class.")
    ] = None,
    group: Annotated[
        str, Option(metavar="COL", help="Keep rows with the same value in one fold; none for random folds.")
    ] = "auto",
    time: Annotated[str, Option(metavar="COL", help="Test on the latest rows; none for random folds.")] = "auto",
    test: Annotated[Path | None, Option(metavar="FILE", help="Report the scores on this file's rows.")] = None,
    cluster: options.Cluster = None,
    sample: Annotated[
        float, Option(metavar="SHARE", show_default=False, help="With --cluster: grow a tree on this share of rows.")
    ] = 1.0,
    lang: options.Language = "en",
    as_json: options.AsJson = False,
    jobs: options.Jobs = None,
) -> None:
    """Learn a model from a table, and measure it on rows that it did not learn from.

    Settings that no flag fixes are tuned.

    \b
    Examples:
      nearleaf train customers.xlsx
      nearleaf train loans.csv --target defaulted -o loans.nearleaf --report loans.html
      nearleaf train examples/iris.csv --model knn -k 5
    """
    from nearleaf.report.json_output import serialize_training
    from nearleaf.report.training_summary import build_training_summary
    from nearleaf.workflows.training import train_model

    keywords = knn | tree | read_options
    if class_weight is not None:
        keywords["class_weight"] = options.parse_weights(class_weight, "--class-weight", "balanced")
    # Files are written before any output, so the model is saved even if a reader such as `head` closes the pipe.
    with show_progress():
        result = train_model(
            file,
            target=target,
            model=model,
            max_leaves=max_leaves,
            output=output,
            report=report,
            show_rows=show_rows,
            scores=scores,
            positive=positive,
            scoring=scoring,
            threshold=threshold,
            cost=None if cost is None else _parse_costs(cost),
            group=group,
            time=time,
            test=test,
            cluster=cluster,
            sample=sample,
            lang=lang,
            n_jobs=jobs,
            **keywords,
        )
    if as_json:
        print_json(
            serialize_training(result.dataset, result.config, result.run) | serialize_diagnostics(result.diagnostics)
        )
    else:
        print_document(
            build_training_summary(result.dataset, result.config, result.run, result.report_options.translator)
        )
    print_written_paths(output, scores, report)
    if output is None and not as_json:
        print_message("The model was not saved. To keep it for `nearleaf predict`, add -o MODEL.")


def _parse_costs(text: str) -> Any:
    if not all(part.rpartition("=")[0] for part in text.split(",")):
        raise InputError(f"--cost takes CLASS=COST,CLASS=COST, not {text!r}.")
    return options.parse_weights(text, "--cost")
